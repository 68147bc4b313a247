//! The catalog's tables, and how a change applies to one.

use std::num::NonZero;
use std::sync::Arc;

use dorsal_model::{Key, Scalar, TableDefinition, TableSettings};
use rpds::RedBlackTreeMapSync as Map;

use super::Catalog;
use crate::{ExpiredRows, KeyChange, LoadTrace, Partitions, RowIds, Segment, TableChange, Writer};

#[derive(Clone, Debug, PartialEq)]
pub struct StoredTable {
    pub definition: Arc<TableDefinition>,
    /// Present if SQL has made the table. Otherwise the table belongs to a manifest, whether or not that exists.
    pub settings: Option<Arc<TableSettings>>,
    /// The sequence number of the last record that created or renamed the table in SQL, or that dropped, renamed or widened
    /// a column. Segment entries from before that record may not fit the table.
    pub shape: u64,
    pub partitions: Partitions,
    /// Every committed load that had an id. Loads written in format 1 have no trace.
    pub loads: Map<String, Option<Arc<LoadTrace>>>,
    /// No two rows have the same values in this key.
    pub key: Option<Arc<Key>>,
    /// Whether every segment has [ids](Segment::row_ids). Otherwise none has.
    pub has_row_ids: bool,
    pub expired: Option<ExpiredRows>,
    /// The streams that have written to the table, by name. None is ever removed.
    pub writers: Map<String, Writer>,
}

impl StoredTable {
    pub(super) fn new(definition: Arc<TableDefinition>) -> Self {
        let (settings, shape, partitions, loads, key, has_row_ids, expired, writers) = Default::default();
        Self { definition, settings, shape, partitions, loads, key, has_row_ids, expired, writers }
    }

    /// For a table that is partitioned by rows: how many rows would come before a new row if every partition but the last
    /// were full.
    pub fn next_row(&self) -> u64 {
        let next = || {
            let (size, (key, segments)) =
                (u64::from(self.definition.partition_rows?), self.partitions.last()?);
            let [Scalar::Int(number)] = key.0[..] else { return None };
            Some(number as u64 * size + size.min(segments.iter().map(|segment| segment.live_rows()).sum()))
        };
        next().unwrap_or_default()
    }

    pub fn segments(&self) -> impl Iterator<Item = &Arc<Segment>> {
        self.partitions.segments()
    }

    /// The latest time in a column, by the segments' statistics. A time after `now` counts as `now`, since it is
    /// probably a mistake.
    pub fn latest_time(&self, column: &str, now: i64) -> Option<i64> {
        let column = self.definition.column_index(column)?;
        self.segments().filter_map(|segment| Some(segment.times(column)?.1.min(now))).max()
    }

    /// Whether this load was committed to the table, and all its rows are known to have been deleted since.
    pub fn has_lost(&self, load: &str) -> bool {
        self.loads.get(load).is_some_and(|trace| match trace {
            Some(trace) => trace.is_gone_from(self.segments()),
            None => self.segments().next().is_none(),
        })
    }

    /// The change that makes the whole table.
    pub(super) fn as_change(&self) -> TableChange {
        TableChange {
            definition: Some(TableDefinition::clone(&self.definition)),
            settings: self.settings.clone(),
            shape: NonZero::new(self.shape),
            added: self.segments().cloned().collect(),
            loads: self.loads.keys().cloned().collect(),
            traces: self.loads.iter().filter_map(|(id, trace)| Some((id.clone(), trace.clone()?))).collect(),
            numbers_rows: self.has_row_ids,
            expired: self.expired.clone(),
            writers: self.writers.iter().map(|(name, writer)| (name.clone(), writer.clone())).collect(),
            key: self.key.as_deref().cloned().map(KeyChange::Set),
            ..TableChange::default()
        }
    }
}

impl Catalog {
    /// Changes a table without advancing the head, which is how a job sees its own writes. The first change to a table
    /// carries its definition.
    pub fn change(&mut self, name: &str, change: &TableChange) {
        if let Some(definition) = change.definition.clone().map(Arc::new) {
            let table = match self.table(name) {
                Some(table) => StoredTable { definition, ..table.clone() },
                None => StoredTable {
                    settings: change.settings.clone(),
                    shape: change.shape.map_or(0, NonZero::get),
                    ..StoredTable::new(definition)
                },
            };
            self.tables.insert_mut(name.into(), table);
        }
        let table = self.tables.get_mut(name).expect("a table is defined before it has segments");
        change.forgotten_loads.iter().for_each(|id| _ = table.loads.remove_mut(id));
        change.loads.iter().for_each(|id| table.loads.insert_mut(id.clone(), change.traces.get(id).cloned()));
        change
            .writers
            .iter()
            .for_each(|(name, writer)| table.writers.insert_mut(name.clone(), writer.clone()));
        if let Some(expired) = &change.expired {
            table.expired.get_or_insert_default().include(expired);
        }
        match &change.key {
            Some(KeyChange::Set(key)) => table.key = Some(Arc::new(key.clone())),
            Some(KeyChange::Removed) => table.key = None,
            None => {}
        }
        let numbered = |segment| with_ids(segment, &mut self.next_row_id);
        if table.has_row_ids {
            table.partitions.change(&TableChange {
                added: change.added.iter().map(numbered).collect(),
                ..change.clone()
            });
            return;
        }
        table.partitions.change(change);
        if change.numbers_rows {
            table.has_row_ids = true;
            let all: Vec<_> = table.segments().cloned().collect();
            table.partitions =
                all.iter().map(|segment| with_ids(segment, &mut self.next_row_id)).collect::<Vec<_>>().into();
        }
    }

    /// Makes the table seem to have only these segments, which is how a job sees a part of it.
    pub fn narrow(&mut self, name: &str, partitions: Partitions) {
        if let Some(table) = self.tables.get_mut(name) {
            table.partitions = partitions;
        }
    }

    /// Makes the table as it is in `snapshot`, which is how a job takes back its changes.
    pub fn reset(&mut self, name: &str, snapshot: &Self) {
        match snapshot.table(name) {
            Some(table) => self.tables.insert_mut(name.into(), table.clone()),
            None => _ = self.tables.remove_mut(name),
        }
    }
}

fn with_ids(segment: &Arc<Segment>, next_row_id: &mut u64) -> Arc<Segment> {
    if segment.row_ids.is_some() {
        return segment.clone();
    }
    let row_ids = Some(RowIds::From(*next_row_id));
    *next_row_id += segment.rows;
    Arc::new(Segment { row_ids, ..Segment::clone(segment) })
}
