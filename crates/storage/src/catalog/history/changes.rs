//! Brings history up to date with each commit, and checks the commits that change history itself.

use std::collections::BTreeMap;

use dorsal_error::{FailureKind, Result};
use dorsal_model::HistoryLength;
use jiff::{SignedDuration, Timestamp};

use super::table::TableHistory;
use super::{History, NamedSnapshot};
use crate::catalog::{Catalog, StoredTable};
use crate::{Commit, DefinitionChange, FileId, HistoryChange, Mark, Point, Record, Resumption};

/// Every inventory and every checkpoint visits each snapshot's tables.
const MAX_SNAPSHOTS: usize = 256;

impl Catalog {
    /// Makes the head the first state that can be read, unless history has begun. The head's own time is not known any
    /// longer, so it counts as just before `next`.
    pub(in crate::catalog) fn begin_history(&mut self, next: Timestamp) {
        if !self.history.has_begun() {
            let at = Point { sequence: self.head.sequence, time: next - SignedDuration::from_nanos(1) };
            self.history.timeline.push(Mark { at, next_row_id: self.next_row_id }, []);
            self.history.forgotten = at;
            self.history.tables =
                self.tables.keys().map(|name| (name.clone(), TableHistory::new(at, true))).collect();
        }
    }

    /// Call it once all commits of the record have been applied.
    pub(in crate::catalog) fn mark(&mut self, record: &Record, parent: &Self) {
        let history = &mut self.history;
        if history.has_begun() {
            let at = parent.history.timeline.next_point(self.head.sequence, record.time);
            let notable = record.commits.iter().filter_map(Commit::notable);
            history.timeline.push(Mark { at, next_row_id: self.next_row_id }, notable);
        }
        if history.erasure.asked <= self.horizon {
            history.erasure.done = history.erasure.asked;
        }
    }

    /// Call it once the commit has changed the tables, which were as in `before`. Returns the files that it releases.
    pub(in crate::catalog) fn remember(
        &mut self,
        commit: &Commit,
        before: &BTreeMap<&str, Option<StoredTable>>,
        parent: &Self,
        time: Timestamp,
    ) -> Vec<FileId> {
        let (at, mut freed) =
            (parent.history.timeline.next_point(parent.head.sequence + 1, time), Vec::new());
        for (&name, before) in before.iter().filter(|_| parent.history.has_begun()) {
            let states = [before.as_ref(), self.tables.get(name)];
            if states.iter().any(Option::is_some) {
                let past = self.history.entry(name);
                past.follow(states, commit.tables.get(name), at);
                if past.length(states[1]) == HistoryLength::NONE {
                    freed.extend(self.history.forget(name, at));
                }
            }
        }
        for change in &commit.definitions {
            match change {
                DefinitionChange::RenameTable { name, to } => self.history.note_rename(name, to, at),
                DefinitionChange::PurgeTable { name } => {
                    freed.extend(self.history.purge(name, self.tables.get(name), at))
                }
                _ => {}
            }
        }
        for change in &commit.history {
            freed.extend(self.history.change(change, parent, at));
            if let HistoryChange::Resume(resumed) = change {
                self.resume(resumed);
            }
        }
        freed
    }

    fn resume(&mut self, Resumption { ended, streams, next_row_id, .. }: &Resumption) {
        self.next_row_id = self.next_row_id.max(*next_row_id);
        ended.iter().for_each(|(job, ended)| self.note_end(job.clone(), ended.clone()));
        streams.iter().for_each(|(name, stream)| self.streams.insert_mut(name.clone(), stream.clone()));
    }

    /// Fails unless the changes can be a part of the record after `parent`. `self` has that record's commits so far.
    pub fn check_history(mut self, changes: &[HistoryChange], parent: &Self) -> Result<()> {
        for change in changes {
            self.check(change, parent)?;
            self.history.change(change, parent, Point::default());
        }
        Ok(())
    }

    fn check(&self, change: &HistoryChange, parent: &Self) -> Result<()> {
        let (history, conflict) =
            (&self.history, || FailureKind::Conflict.because("the history has changed meanwhile"));
        match change {
            HistoryChange::CreateSnapshot { name, .. } if history.snapshots.contains_key(name) => {
                Err(FailureKind::AlreadyExists.because(format!("snapshot {name} exists already")))
            }
            HistoryChange::CreateSnapshot { .. } if history.snapshots.size() >= MAX_SNAPSHOTS => {
                Err(FailureKind::Invalid
                    .because(format!("a pool may have {MAX_SNAPSHOTS} snapshots; drop one first")))
            }
            HistoryChange::CreateSnapshot { at: Some(mark), .. } => {
                let floors =
                    parent.history.tables.iter().map(|(name, past)| (past.floor, format!("table {name}")));
                match floors.chain([(parent.history.forgotten, "a dropped table".into())]).max() {
                    Some((floor, table)) if floor > mark.at => Err(FailureKind::Invalid.because(format!(
                        "a snapshot has all tables, and the history of {table} begins at {} (commit {})",
                        floor.time, floor.sequence
                    ))),
                    _ => Ok(()),
                }
            }
            HistoryChange::DropSnapshot { name } if !history.snapshots.contains_key(name) => Err(conflict()),
            HistoryChange::Archive(archive) => {
                let past = history.tables.get(&archive.table).into_iter();
                let mut eras = past.flat_map(|past| past.eras(self.table(&archive.table)));
                let fits =
                    eras.any(|view| view.era.start.sequence == archive.era && view.era.can_take(archive));
                fits.then_some(()).ok_or_else(conflict)
            }
            HistoryChange::Resume(_) if !self.is_blank() => Err(FailureKind::AlreadyExists
                .because("the pool has tables or views, and a restore overwrites nothing")),
            HistoryChange::SealTimeline(page) if !history.timeline.is_next(page) => Err(conflict()),
            _ => Ok(()),
        }
    }
}

impl History {
    fn entry(&mut self, name: &str) -> &mut TableHistory {
        if !self.tables.contains_key(name) {
            self.tables.insert_mut(name.into(), TableHistory::new(self.forgotten, false));
        }
        self.tables.get_mut(name).expect("it has just been added")
    }

    fn forget(&mut self, name: &str, until: Point) -> Vec<FileId> {
        let Some(past) = self.tables.get_mut(name) else { return Vec::new() };
        let freed = past.forget(until);
        if past.is_empty() {
            self.forgotten = self.forgotten.max(past.floor);
            self.tables.remove_mut(name);
        }
        freed
    }

    fn note_rename(&mut self, from: &str, to: &str, at: Point) {
        let earlier = self.tables.get(from).map(|past| past.former_names.clone()).unwrap_or_default();
        // A script may rename a table several times, and the names between then have no entry of their own.
        let past = self.entry(to);
        past.former_names.extend(earlier.into_iter().chain([(from.into(), at)]));
        past.clean_since = None;
    }

    fn purge(&mut self, name: &str, present: Option<&StoredTable>, at: Point) -> Vec<FileId> {
        self.erasure.asked = at.sequence;
        let Some(past) = self.tables.get_mut(name) else { return Vec::new() };
        let is_clean =
            !present.into_iter().flat_map(StoredTable::segments).any(|segment| segment.has_leftovers());
        past.clean_since = is_clean.then_some(at.sequence);
        let names = past.former_names.clone().into_iter().chain([(name.into(), at)]);
        names.flat_map(|(name, until)| self.forget(&name, until)).collect()
    }

    fn change(&mut self, change: &HistoryChange, parent: &Catalog, at: Point) -> Vec<FileId> {
        match change {
            HistoryChange::CreateSnapshot { name, creator, at: mark } => {
                let past = |mark| {
                    parent
                        .history
                        .tables
                        .keys()
                        .filter_map(move |name| Some((name.clone(), parent.table_at(name, mark)?)))
                };
                let snapshot = NamedSnapshot {
                    at: mark.or(parent.history.timeline.last()).map_or(at, |mark| mark.at),
                    made: at,
                    creator: creator.clone(),
                    tables: mark.map_or_else(|| parent.tables.clone(), |mark| past(mark).collect()),
                };
                self.snapshots.insert_mut(name.clone(), snapshot);
                Vec::new()
            }
            HistoryChange::DropSnapshot { name } => {
                let tables =
                    self.snapshots.get(name).into_iter().flat_map(|snapshot| snapshot.tables.values());
                let freed = tables.flat_map(StoredTable::segments).map(|segment| segment.file.id).collect();
                self.snapshots.remove_mut(name);
                freed
            }
            HistoryChange::Forget { table, until, is_urgent } => {
                // A file that is not retired goes as soon as nothing names it.
                let freed = self.forget(table, *until);
                if *is_urgent { Vec::new() } else { freed }
            }
            HistoryChange::Archive(archive) => {
                let era = self.tables.get_mut(&archive.table).and_then(|past| past.era_mut(archive.era));
                era.map(|era| era.take(archive)).unwrap_or_default()
            }
            HistoryChange::SealTimeline(page) => {
                self.timeline.seal(page.clone());
                Vec::new()
            }
            HistoryChange::TrimTimeline(until) => self.timeline.trim(*until),
            HistoryChange::ListBackups { folder, backups } => {
                self.backups.insert_mut(folder.clone(), backups.clone());
                Vec::new()
            }
            HistoryChange::Resume(resumed) => {
                // The empty pool before this record is not a state that the tables ever had.
                self.forgotten = at;
                self.tables
                    .keys()
                    .cloned()
                    .collect::<Vec<_>>()
                    .iter()
                    .for_each(|name| _ = self.forget(name, at));
                self.restored_from = Some(resumed.backup.clone());
                Vec::new()
            }
        }
    }
}
