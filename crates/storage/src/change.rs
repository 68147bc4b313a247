//! What one commit does to one table.
//!
//! A partition's segments are in the order in which their rows arrived, and a rewrite keeps that.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZero;
use std::sync::Arc;

use dorsal_model::{HistoryLength, Key, PartitionKey, TableDefinition, TableSettings};
use serde::{Deserialize, Serialize};

use crate::{ExpiredRows, FileId, LoadTrace, Positions, Segment, Writer};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TableChange {
    /// Present when the table is new or its definition grows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub definition: Option<TableDefinition>,
    /// Only a checkpoint and a [`TableDelta`] have the settings, the shape and the history of a `StoredTable`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settings: Option<Arc<TableSettings>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shape: Option<NonZero<u64>>,
    #[serde(default, skip_serializing_if = "HistoryLength::is_default")]
    pub history: HistoryLength,
    pub added: Vec<Arc<Segment>>,
    /// The existing segments that this change removes, each with its partition.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub removed: BTreeMap<FileId, PartitionKey>,
    /// Maps a removed segment to the added segment that takes its position in the partition. Added segments that
    /// replace nothing go at the partition's end.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub successors: BTreeMap<FileId, FileId>,
    /// The removed segments whose rows go on in a successor, each with the rows that do not. `None` stands for more rows
    /// than a record has room to list. All rows of the other removed segments leave the table.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub rewritten: BTreeMap<FileId, Option<Positions>>,
    /// How many rows leave the table.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub removed_rows: Option<NonZero<u64>>,
    /// The rows that this change deletes from segments that stay.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub deleted: BTreeMap<FileId, DeletedRows>,
    /// The rows that leave the table, as the live rows of their segments. It is stored only if a stream or a subscriber
    /// [follows](crate::Catalog::is_followed) the table.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retracted: Vec<Arc<Segment>>,
    /// The successors whose rows count as added again. All the rows of the segments that they replace are `retracted`,
    /// because a record has no room to list the deleted ones.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub restated: BTreeSet<FileId>,
    /// Present if retention deletes the rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expired: Option<ExpiredRows>,
    /// The streams that have written to the table, by name. Only a checkpoint has them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub writers: BTreeMap<String, Writer>,
    /// Gives an id to each of the table's rows, and to each row that is added later. A table's first commit in format 2
    /// has it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub numbers_rows: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<KeyChange>,
    /// The load ids that `TRUNCATE` frees. They go before `loads` are added.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub forgotten_loads: BTreeSet<String>,
    /// The ids that users gave to loads.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub loads: BTreeSet<String>,
    /// The trace of each load in `loads`. Format 1 has no traces.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub traces: BTreeMap<String, Arc<LoadTrace>>,
    /// Whether the change drops the whole table, including its definition.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dropped: bool,
}

/// One state of a table, as its difference from another state or from nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TableDelta {
    /// All that describes the table, with only the loads and the whole partitions that differ. `None` if nothing differs.
    pub table: Option<Box<TableChange>>,
    /// The other state's partitions that this one lacks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub absent: Vec<PartitionKey>,
}

impl TableDelta {
    pub fn segments(&self) -> impl Iterator<Item = &Arc<Segment>> {
        self.table.iter().flat_map(|table| &table.added)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeletedRows {
    pub partition: PartitionKey,
    pub positions: Positions,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum KeyChange {
    Set(Key),
    Removed,
}

impl TableChange {
    /// Takes out the segments.
    pub fn remove<'a>(&mut self, segments: impl IntoIterator<Item = &'a Arc<Segment>>) {
        self.removed.extend(segments.into_iter().map(|segment| (segment.file.id, segment.partition.clone())));
    }

    /// Whether format 1 can hold it.
    pub(crate) fn is_plain(&self) -> bool {
        let is_plain = |segment: &Arc<Segment>| {
            segment.rewritten_from.is_none()
                && segment.row_ids.is_none()
                && segment.deleted.is_empty()
                && segment.traced.is_none()
                && segment.dropped_columns.is_empty()
        };
        self.traces.is_empty()
            && self.definition.as_ref().is_none_or(|definition| definition.partition_rows.is_none())
            && self.forgotten_loads.is_empty()
            && self.deleted.is_empty()
            && self.rewritten.is_empty()
            && self.removed_rows.is_none()
            && self.retracted.is_empty()
            && self.restated.is_empty()
            && self.expired.is_none()
            && self.writers.is_empty()
            && self.key.is_none()
            && !self.numbers_rows
            && self.added.iter().all(is_plain)
    }

    /// Replaces `old` with `new`, at the same position in the partition.
    pub fn replace(&mut self, old: &Arc<Segment>, new: Arc<Segment>) {
        self.remove([old]);
        self.successors.insert(old.file.id, new.file.id);
        self.added.push(new);
    }

    /// The added segments whose rows are new to the table.
    pub(crate) fn appended(&self) -> impl Iterator<Item = &Arc<Segment>> {
        let rewritten: BTreeSet<_> = self.successors.values().collect();
        self.added.iter().filter(move |segment| !rewritten.contains(&segment.file.id))
    }

    /// With `retracted`, these segments give the whole effect of the change on the table's rows.
    pub fn arrived(&self) -> impl Iterator<Item = &Arc<Segment>> {
        self.added.iter().filter(|segment| self.restated.contains(&segment.file.id)).chain(self.appended())
    }

    /// The partitions that lose rows or segments.
    pub(crate) fn shrunk_partitions(&self) -> BTreeSet<&PartitionKey> {
        self.removed.values().chain(self.deleted.values().map(|rows| &rows.partition)).collect()
    }

    pub(crate) fn added_by_id(&self) -> BTreeMap<FileId, Arc<Segment>> {
        self.added.iter().map(|segment| (segment.file.id, segment.clone())).collect()
    }
}
