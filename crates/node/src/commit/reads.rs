//! What a job has read, and whether later commits have changed it.

use std::collections::BTreeSet;
use std::sync::Arc;

use dorsal_model::PartitionKey;
use dorsal_sql::TableRead;
use dorsal_storage::{Catalog, Dependencies, Segment, StoredTable};

/// Past this many scans of one table, a job counts as having read all of it.
const MOST_READS_PER_TABLE: usize = 64;

/// One table as it was at some commit. It keeps no file from being collected.
#[derive(Clone)]
pub(super) struct Seen {
    pub sequence: u64,
    pub table: Option<StoredTable>,
    next_row_id: u64,
}

impl Seen {
    pub fn new(catalog: &Catalog, table: &str) -> Self {
        Self {
            sequence: catalog.head().sequence,
            table: catalog.table(table).cloned(),
            next_row_id: catalog.next_row_id(),
        }
    }

    pub fn of(&self, partition: &PartitionKey) -> impl Iterator<Item = &Arc<Segment>> + use<'_> {
        self.table.as_ref().map(|table| table.partitions.of(partition)).into_iter().flatten()
    }

    /// A test for the segments of a later state, of whether one may have rows that have been added since.
    pub fn is_newer(&self) -> impl Fn(&Segment) -> bool + use<> {
        let unnumbered = self.table.iter().filter(|table| !table.has_row_ids).flat_map(StoredTable::segments);
        let known: BTreeSet<_> = unnumbered.map(|segment| segment.file.id).collect();
        let next = self.table.as_ref().filter(|table| table.has_row_ids).map_or(0, |_| self.next_row_id);
        move |segment| {
            !known.contains(&segment.file.id) && segment.id_range().is_none_or(|ids| *ids.end() >= next)
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct ReadLog(Vec<(TableRead, Seen)>);

impl ReadLog {
    pub fn note(&mut self, mut read: TableRead, snapshot: &Catalog) {
        let mut seen = Seen::new(snapshot, &read.table);
        if self.0.iter().filter(|(known, _)| known.table == read.table).count() >= MOST_READS_PER_TABLE {
            for (known, then) in
                self.0.extract_if(.., |(known, _)| known.table == read.table).collect::<Vec<_>>()
            {
                read.is_target &= known.is_target;
                seen = std::cmp::min_by_key(seen, then, |seen| seen.sequence);
            }
            read.may_match = Arc::new(|_| true);
        }
        self.0.push((read, seen));
    }

    /// Whether the job has read `table`, and any of that table's rows has come or gone since.
    pub(super) fn is_outdated(&self, table: &str, now: &Catalog) -> bool {
        let count = |table: Option<&StoredTable>| -> u64 {
            table.into_iter().flat_map(StoredTable::segments).map(|segment| segment.live_rows()).sum()
        };
        let now = now.table(table);
        self.0.iter().filter(|(read, _)| read.table == table).any(|(_, seen)| {
            let is_newer = seen.is_newer();
            now.into_iter().flat_map(StoredTable::segments).any(|segment| is_newer(segment))
                || count(now) != count(seen.table.as_ref())
        })
    }

    /// What the reads depend on among the commits up to `now`.
    pub(super) fn dependencies(&self, now: &Catalog) -> Dependencies {
        let mut found = Dependencies { since: now.head().sequence, ..Dependencies::default() };
        for (read, seen) in &self.0 {
            found.reads.insert(read.table.clone());
            if has_changed(read, seen, now.table(&read.table)) {
                found.since = found.since.min(seen.sequence);
                if read.is_target { &mut found.changed_targets } else { &mut found.changed }
                    .insert(read.table.clone());
            }
        }
        found
    }
}

/// A merge may count as a change. For a target, only new rows count: the write itself notices if it has lost a row.
fn has_changed(read: &TableRead, seen: &Seen, now: Option<&StoredTable>) -> bool {
    let [shape_before, shape_after] =
        [seen.table.as_ref(), now].map(|table| table.map_or(0, |table| table.shape));
    if shape_before != shape_after {
        return true;
    }
    let [mut before, mut after] = [seen.table.as_ref(), now].map(|table| {
        table.into_iter().flat_map(StoredTable::segments).filter(|segment| (read.may_match)(segment))
    });
    if read.is_target {
        let is_newer = seen.is_newer();
        return after.any(|segment| is_newer(segment));
    }
    let rows = |segment: &Arc<Segment>| (segment.file.id, segment.deleted.len());
    !before.by_ref().map(rows).eq(after.map(rows))
}
