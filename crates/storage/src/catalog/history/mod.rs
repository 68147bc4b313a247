//! The earlier states of the pool's tables.
//!
//! History keeps rows, and not files. Each row has an id, and later commits give higher ids. So a table as of some record
//! is its present rows, plus the rows that later records removed, minus the rows whose ids were given out later.
//! Compaction changes none of those three, and so costs history nothing.
//!
//! - `era` has the removed rows of one stretch of time in which a table's columns and key stayed the same.
//! - `table` has all the eras of one name.
//! - `changes` brings history up to date with each commit, and `reading` answers questions about it.
//! - `archiving` decides when removed rows are copied out of files that mostly hold other rows.

mod archiving;
mod changes;
mod era;
mod reading;
mod table;

use std::collections::BTreeMap;

use dorsal_model::Checksum;
use rpds::RedBlackTreeMapSync as Map;
use serde::{Deserialize, Serialize};

pub use self::archiving::ArchivePlan;
pub use self::era::{Removals, Removed};
pub use self::reading::Kept;
use self::table::TableHistory;
use super::StoredTable;
use crate::{Point, TableDelta, Timeline};

/// In a checkpoint, each `Table` is a delta.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct History<Table = StoredTable> {
    /// It begins with the first record in format 2.
    timeline: Timeline,
    tables: Map<String, TableHistory<Table>>,
    /// A name that is not in `tables` has stood for no table since this point. Nothing is known of it before.
    forgotten: Point,
    snapshots: Map<String, NamedSnapshot<Table>>,
    erasure: Erasure,
    /// By folder and then by name, the sequence number of each backup's snapshot.
    backups: Map<String, BTreeMap<String, u64>>,
    /// See [`Resumption::backup`](crate::Resumption::backup).
    restored_from: Option<(String, Checksum)>,
}

/// All of a pool's tables at one commit. It keeps their files themselves, so it needs no other history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NamedSnapshot<Table = StoredTable> {
    pub at: Point,
    /// The record that made it.
    pub made: Point,
    pub creator: String,
    pub tables: Map<String, Table>,
}

/// A record has each segment's least and greatest values, so a purge must do away with old records too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Erasure {
    /// The last record with a purge, or 0.
    pub asked: u64,
    /// Workers keep no record up to this one. It follows `asked` once the horizon has passed that.
    pub done: u64,
}

impl<Table> Default for History<Table> {
    fn default() -> Self {
        let (timeline, tables, forgotten, snapshots, erasure, backups, restored_from) = Default::default();
        Self { timeline, tables, forgotten, snapshots, erasure, backups, restored_from }
    }
}

impl<Table> History<Table> {
    pub fn has_begun(&self) -> bool {
        self.timeline.first().is_some()
    }

    /// Visits the tables in the same order every time.
    fn map<Other>(&self, mut change: impl FnMut(&str, &Table) -> Other) -> History<Other> {
        let tables =
            self.tables.iter().map(|(name, past)| (name.clone(), past.map(|table| change(name, table))));
        let tables = tables.collect();
        let snapshots = self.snapshots.iter().map(|(name, NamedSnapshot { at, made, creator, tables })| {
            let tables = tables.iter().map(|(name, table)| (name.clone(), change(name, table))).collect();
            (name.clone(), NamedSnapshot { at: *at, made: *made, creator: creator.clone(), tables })
        });
        History {
            timeline: self.timeline.clone(),
            tables,
            forgotten: self.forgotten,
            snapshots: snapshots.collect(),
            erasure: self.erasure,
            backups: self.backups.clone(),
            restored_from: self.restored_from.clone(),
        }
    }
}

impl History {
    /// States of one table are much alike, so each is stored as its difference from the one before, or from the present.
    pub fn as_deltas(&self, present: &Map<String, StoredTable>) -> History<TableDelta> {
        let mut last = BTreeMap::new();
        self.map(|name, table| {
            let base = last.insert(name.to_owned(), table.clone());
            TableDelta::between(base.as_ref().or(present.get(name)), table)
        })
    }
}

impl History<TableDelta> {
    pub fn with_tables(&self, present: &Map<String, StoredTable>) -> History {
        let mut last = BTreeMap::new();
        self.map(|name, delta| {
            let table =
                delta.applied_to(last.get(name).or(present.get(name))).expect("a delta follows its base");
            last.insert(name.to_owned(), table.clone());
            table
        })
    }
}
