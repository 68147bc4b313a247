//! Queues each change of a table for the streams that follow it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dorsal_model::{PartitionKey, StreamMode};
use jiff::Timestamp;

use super::{Catalog, StoredTable};
use crate::{FileId, Partitions, QueuedChange, Segment, TableChange, Writer};

/// A batch reads whole queued changes, so a larger change is queued in parts of about this many rows.
const PART_ROWS: u64 = 4 << 20;

impl Catalog {
    /// Whether a stream or a subscriber needs to know which rows a commit removes from the table.
    pub fn is_followed(&self, table: &str) -> bool {
        self.leases.since(table).is_some()
            || self
                .streams
                .values()
                .any(|stream| stream.definition.table == table && stream.mode() == StreamMode::Update)
    }

    pub(super) fn followers(&self, table: &str) -> Vec<String> {
        let followers = self.streams.iter().filter(|(_, stream)| stream.definition.table == table);
        followers.map(|(name, _)| name.clone()).collect()
    }

    /// What other tables remember of the streams that have read `source`: each output table, stream and writer.
    pub(super) fn writers_from(&self, source: &str) -> Vec<(String, String, Writer)> {
        let writers = self.tables.iter().flat_map(|(output, table)| {
            let own = table.writers.iter().filter(|(_, writer)| writer.source == source);
            own.map(|(stream, writer)| (output.clone(), stream.clone(), writer.clone()))
        });
        writers.collect()
    }

    /// Call it once the change has been applied to the table.
    pub(super) fn tell_followers(
        &mut self,
        table: &str,
        change: &TableChange,
        sequence: u64,
        time: Timestamp,
    ) {
        let followers = self.followers(table);
        if followers.is_empty() {
            return;
        }
        let added = self.as_stored(table, change.appended().collect()).into();
        let append = QueuedChange { time, added, removed: Arc::default() };
        let updates = match change.expired {
            Some(_) => Vec::new(),
            None => in_parts(&change.retracted, &self.as_stored(table, change.arrived().collect()), time),
        };
        self.queue_for(followers, Some(append), &updates, sequence);
    }

    /// A stream in the mode `Append` has counted the restored rows once, and is not told again.
    pub(super) fn tell_of_restore(
        &mut self,
        table: &str,
        before: &Partitions,
        after: &StoredTable,
        sequence: u64,
        time: Timestamp,
    ) {
        let followers = self.followers(table);
        if followers.is_empty() {
            return;
        }
        let (mut removed, added) =
            (rows_only_in(before, &after.partitions), rows_only_in(&after.partitions, before));
        if after.expired.is_some() {
            // The output of an expired row has stayed, and must not be there twice once that row is back.
            removed.extend(added.iter().cloned());
        }
        self.queue_for(followers, None, &in_parts(&removed, &added, time), sequence);
    }

    fn queue_for(
        &mut self,
        followers: Vec<String>,
        append: Option<QueuedChange>,
        updates: &[QueuedChange],
        sequence: u64,
    ) {
        for name in followers {
            let Some(stream) = self.streams.get_mut(&name) else { continue };
            match stream.mode() {
                StreamMode::Append => append.iter().for_each(|append| stream.queue(append.clone())),
                StreamMode::Update => updates.iter().for_each(|part| {
                    stream.queue(part.clone());
                    stream.last_change = Some(sequence);
                }),
            }
        }
    }

    /// The table's entries for segments that have just been added. Only those have their rows' ids.
    fn as_stored(&self, table: &str, added: Vec<&Arc<Segment>>) -> Vec<Arc<Segment>> {
        let mut wanted = BTreeMap::<&PartitionKey, usize>::new();
        added.iter().for_each(|segment| *wanted.entry(&segment.partition).or_default() += 1);
        let ids: BTreeSet<_> = added.iter().map(|segment| segment.file.id).collect();
        let partitions = &self.tables[table].partitions;
        let stored: BTreeMap<_, _> = (wanted.into_iter())
            .flat_map(|(key, count)| {
                let newest_first = partitions.get(key).into_iter().flat_map(|segments| segments.iter().rev());
                newest_first.filter(|segment| ids.contains(&segment.file.id)).take(count)
            })
            .map(|segment| (segment.file.id, segment))
            .collect();
        added
            .into_iter()
            .map(|segment| Arc::clone(stored.get(&segment.file.id).unwrap_or(&segment)))
            .collect()
    }

    /// Call it before the table is dropped. The output that was made of its rows may be the only copy from now on, so
    /// the rows of a later table of the same name must not replace it. Returns the files that streams no longer need.
    pub(super) fn tell_of_drop(&mut self, table: &str, time: Timestamp) -> Vec<FileId> {
        let (source, now) = (self.table(table).cloned(), time.as_nanosecond() as i64);
        for (output, name, mut writer) in self.writers_from(table) {
            match writer.window.as_ref().zip(source.as_ref()) {
                Some((window, source)) => {
                    let expired =
                        source.expired.as_ref().and_then(|rows| rows.times.get(&window.column).copied());
                    writer.dropped_until =
                        writer.dropped_until.max(expired).max(source.latest_time(&window.column, now));
                }
                None if writer.window.is_none() => writer.floor = self.next_row_id.cast_signed(),
                None => {}
            }
            self.set_writer(&name, &output, writer);
        }
        let mut freed = Vec::new();
        for name in self.followers(table) {
            let Some(stream) = self.streams.get_mut(&name) else { continue };
            // A batch that is under way then fails to commit.
            stream.version += 1;
            freed.extend(stream.clear());
        }
        freed
    }
}

/// The rows of `own` that `other` does not have in the same file.
fn rows_only_in(own: &Partitions, other: &Partitions) -> Vec<Arc<Segment>> {
    let mut rows = Vec::new();
    for (key, segments) in own.unlike(other) {
        let others: BTreeMap<_, _> = other.of(key).map(|segment| (segment.file.id, segment)).collect();
        rows.extend(segments.iter().map(|segment| match others.get(&segment.file.id) {
            Some(same) if same.row_ids == segment.row_ids => segment.only(&same.deleted),
            _ => segment.clone(),
        }));
    }
    rows.retain(|segment| segment.live_rows() > 0);
    rows
}

/// The removed rows come first.
pub(super) fn in_parts(
    removed: &[Arc<Segment>],
    added: &[Arc<Segment>],
    time: Timestamp,
) -> Vec<QueuedChange> {
    let (mut parts, mut rows) = (Vec::<[Vec<_>; 2]>::new(), PART_ROWS);
    for (side, segments) in [removed, added].into_iter().enumerate() {
        for segment in segments {
            if rows >= PART_ROWS {
                parts.push(Default::default());
                rows = 0;
            }
            rows += segment.live_rows();
            parts.last_mut().expect("a part has been begun")[side].push(segment.clone());
        }
    }
    let queued =
        |[removed, added]: [Vec<_>; 2]| QueuedChange { time, added: added.into(), removed: removed.into() };
    parts.into_iter().map(queued).collect()
}
