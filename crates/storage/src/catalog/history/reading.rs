//! What a catalog can tell about its tables' earlier states.

use dorsal_model::{Checksum, HistoryLength, Moment, TableDefinition};
use jiff::Timestamp;

use super::{Erasure, NamedSnapshot};
use crate::catalog::{Catalog, StoredTable};
use crate::{HistoryChange, Mark, Point, Segment, Timeline};

/// The files that one earlier state or era of a table needs. The present table may have some of them too.
pub struct Kept<'a> {
    pub name: &'a str,
    pub table: &'a StoredTable,
    /// Each comes with the point up to which history must be forgotten to let it go, or with `None` in a named snapshot.
    pub segments: Vec<(&'a Segment, Option<Point>)>,
}

impl Catalog {
    pub fn timeline(&self) -> &Timeline {
        &self.history.timeline
    }

    pub fn erasure(&self) -> Erasure {
        self.history.erasure
    }

    pub fn snapshots(&self) -> impl Iterator<Item = (&String, &NamedSnapshot)> {
        self.history.snapshots.iter()
    }

    /// Each backup's folder, name and snapshot, as of the last backup to that folder.
    pub fn backups(&self) -> impl Iterator<Item = (&String, &String, u64)> {
        let folders = self.history.backups.iter();
        folders.flat_map(|(folder, all)| all.iter().map(move |(name, &sequence)| (folder, name, sequence)))
    }

    /// The name of the backup that the pool began with, and the checksum of its image.
    pub fn restored_from(&self) -> Option<&(String, Checksum)> {
        self.history.restored_from.as_ref()
    }

    /// Whether a backup could be restored into the pool with nothing overwritten.
    pub fn is_blank(&self) -> bool {
        let history = &self.history;
        self.tables.is_empty()
            && self.views.is_empty()
            && history.tables.is_empty()
            && history.snapshots.is_empty()
            && history.restored_from.is_none()
    }

    /// The snapshot that has this name, or that pins this very commit.
    pub fn snapshot_for(&self, moment: &Moment) -> Option<&NamedSnapshot> {
        match moment {
            Moment::Snapshot(name) => self.history.snapshots.get(name),
            Moment::Commit(sequence) => {
                self.history.snapshots.values().find(|snapshot| snapshot.at.sequence == *sequence)
            }
            Moment::Time(_) => None,
        }
    }

    /// The tables that exist, and the dropped ones whose history is still there.
    pub fn names_with_history(&self) -> impl Iterator<Item = &String> {
        self.history.tables.keys()
    }

    /// Whether the history or a snapshot has a table of this name.
    pub fn remembers(&self, table: &str) -> bool {
        self.history.tables.contains_key(table)
            || self.snapshots().any(|(_, snapshot)| snapshot.tables.contains_key(table))
    }

    /// The earliest point at which it is known what the name stood for.
    pub fn floor(&self, table: &str) -> Point {
        let own = self.history.tables.get(table).map_or(self.history.forgotten, |past| past.floor);
        own.max(self.timeline().first().unwrap_or_default())
    }

    pub fn history_length(&self, table: &str) -> HistoryLength {
        self.history.tables.get(table).map(|past| past.length(self.table(table))).unwrap_or_default()
    }

    /// The table at a mark that is not before its [floor](Self::floor). `None` if there was no such table.
    pub fn table_at(&self, table: &str, mark: Mark) -> Option<StoredTable> {
        let view =
            self.history.tables.get(table)?.era_at(self.table(table), &Moment::Commit(mark.at.sequence))?;
        Some(view.era.table_at(view.table, mark))
    }

    /// It needs no page of the timeline, and does not check that the moment may be read.
    pub fn definition_at(&self, table: &str, moment: &Moment) -> Option<&TableDefinition> {
        let table = match self.snapshot_for(moment) {
            Some(snapshot) => snapshot.tables.get(table)?,
            None => self.history.tables.get(table)?.era_at(self.table(table), moment)?.table,
        };
        Some(&table.definition)
    }

    /// Whether a copy of the pool that was made at the record `sequence` may hold rows that the table has lost.
    pub fn may_have_lost_since(&self, table: &str, sequence: u64) -> bool {
        self.history.tables.get(table).and_then(|past| past.clean_since).is_none_or(|clean| sequence < clean)
    }

    /// The table's name, and those that it has had before.
    pub fn names_of<'a>(&'a self, table: &'a str) -> impl Iterator<Item = &'a str> {
        let former = self.history.tables.get(table).into_iter().flat_map(|past| past.former_names.keys());
        former.map(String::as_str).chain([table])
    }

    pub fn kept(&self) -> Vec<Kept<'_>> {
        // Most partitions of most states are the same as now.
        let unlike_now = |name: &str, table, until| -> Vec<_> {
            let table: &StoredTable = table;
            let now = self.table(name).map(|now| &now.partitions);
            let partitions = table
                .partitions
                .iter()
                .filter(|(key, segments)| now.and_then(|now| now.get(key)) != Some(segments));
            partitions.flat_map(|(_, segments)| segments).map(|segment| (&**segment, until)).collect()
        };
        let mut all = Vec::new();
        for (name, past) in &self.history.tables {
            for view in past.eras(self.table(name)) {
                let mut segments = view.end.map_or(Vec::new(), |end| unlike_now(name, view.table, Some(end)));
                segments.extend(
                    view.era.all_removed().map(|removed| (&*removed.segment, Some(removed.span().1))),
                );
                all.push(Kept { name, table: view.table, segments });
            }
        }
        for (name, table) in self.snapshots().flat_map(|(_, snapshot)| &snapshot.tables) {
            all.push(Kept { name, table, segments: unlike_now(name, table, None) });
        }
        all.retain(|kept| !kept.segments.is_empty());
        all
    }

    /// The changes that drop whatever is past its table's history at `now`.
    pub fn expired_history(&self, now: Timestamp) -> Vec<HistoryChange> {
        let (mut changes, mut longest) = (Vec::new(), HistoryLength::DEFAULT);
        for (name, past) in &self.history.tables {
            let length = past.length(self.table(name));
            longest = longest.max(length);
            let expiries = past.eras(self.table(name)).flat_map(|view| view.era.expiries().chain(view.end));
            // A name that stood for nothing between two renames has no era at all.
            let expiries = expiries.chain(past.is_empty().then_some(past.floor));
            let until = expiries.filter(|at| at.time <= length.start(now)).max();
            changes.extend(until.map(|until| HistoryChange::Forget {
                table: name.clone(),
                until,
                is_urgent: false,
            }));
        }
        changes.extend(self.timeline().expired_until(longest.start(now)).map(HistoryChange::TrimTimeline));
        changes
    }
}
