//! The catalog's tables, and how a change applies to one.

use std::num::NonZero;
use std::sync::Arc;

use dorsal_model::{HistoryLength, Key, Scalar, TableDefinition, TableSettings};
use rpds::RedBlackTreeMapSync as Map;

use super::Catalog;
use crate::{
    ExpiredRows, KeyChange, LoadTrace, Partitions, RowIds, Segment, TableChange, TableDelta, Writer,
};

#[derive(Clone, Debug, PartialEq)]
pub struct StoredTable {
    pub definition: Arc<TableDefinition>,
    /// Present if SQL has made the table. Otherwise the table belongs to a manifest, whether or not that exists.
    pub settings: Option<Arc<TableSettings>>,
    /// The sequence number of the last record that created, renamed, restored or purged the table, or that dropped,
    /// renamed or widened a column. Segment entries from before that record may not fit the table.
    pub shape: u64,
    pub history: HistoryLength,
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
    pub fn new(definition: Arc<TableDefinition>) -> Self {
        let (settings, shape, history, partitions, loads, key, has_row_ids, expired, writers) =
            Default::default();
        Self { definition, settings, shape, history, partitions, loads, key, has_row_ids, expired, writers }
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
            history: self.history,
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

impl TableDelta {
    pub fn between(base: Option<&StoredTable>, table: &StoredTable) -> Self {
        let Some(base) = base else {
            return Self { table: Some(table.as_change().into()), absent: Vec::new() };
        };
        if base == table {
            return Self { table: None, absent: Vec::new() };
        }
        let mut partitions = Partitions::default();
        table
            .partitions
            .unlike(&base.partitions)
            .for_each(|(key, segments)| partitions.set(key, segments.clone()));
        let loads = table.loads.iter().filter(|(id, trace)| base.loads.get(*id) != Some(trace));
        let loads = loads.map(|(id, trace)| (id.clone(), trace.clone())).collect();
        let change = TableChange {
            forgotten_loads: base.loads.keys().filter(|id| !table.loads.contains_key(*id)).cloned().collect(),
            ..StoredTable { partitions, loads, ..table.clone() }.as_change()
        };
        let absent =
            base.partitions.keys().filter(|key| !table.partitions.contains_key(key)).cloned().collect();
        Self { table: Some(change.into()), absent }
    }

    /// `base` must be the state that the delta was made from. The result shares its unchanged partitions with `base`.
    pub fn applied_to(&self, base: Option<&StoredTable>) -> Option<StoredTable> {
        let Some(change) = &self.table else { return base.cloned() };
        let (mut partitions, loads) =
            base.map(|base| (base.partitions.clone(), base.loads.clone())).unwrap_or_default();
        let replaced = change.added.iter().map(|segment| &segment.partition);
        self.absent.iter().chain(replaced).for_each(|key| partitions.set(key, Default::default()));
        partitions.extend(&change.added);
        let mut table = StoredTable {
            partitions,
            loads,
            has_row_ids: change.numbers_rows,
            ..StoredTable::described_by(Arc::new(change.definition.clone()?), change)
        };
        table.change_all_but_rows(change);
        Some(table)
    }
}

impl StoredTable {
    fn described_by(definition: Arc<TableDefinition>, change: &TableChange) -> Self {
        let (settings, shape) = (change.settings.clone(), change.shape.map_or(0, NonZero::get));
        Self { settings, shape, history: change.history, ..Self::new(definition) }
    }

    fn change_all_but_rows(&mut self, change: &TableChange) {
        change.forgotten_loads.iter().for_each(|id| _ = self.loads.remove_mut(id));
        change.loads.iter().for_each(|id| self.loads.insert_mut(id.clone(), change.traces.get(id).cloned()));
        change
            .writers
            .iter()
            .for_each(|(name, writer)| self.writers.insert_mut(name.clone(), writer.clone()));
        if let Some(expired) = &change.expired {
            self.expired.get_or_insert_default().include(expired);
        }
        match &change.key {
            Some(KeyChange::Set(key)) => self.key = Some(Arc::new(key.clone())),
            Some(KeyChange::Removed) => self.key = None,
            None => {}
        }
    }

    /// Gives ids to the rows that have none.
    pub(super) fn number_rows(&mut self, next_row_id: &mut u64) {
        if !std::mem::replace(&mut self.has_row_ids, true) {
            self.partitions =
                self.segments().map(|segment| with_ids(segment, next_row_id)).collect::<Vec<_>>().into();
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
                None => StoredTable::described_by(definition, change),
            };
            self.tables.insert_mut(name.into(), table);
        }
        let table = self.tables.get_mut(name).expect("a table is defined before it has segments");
        table.change_all_but_rows(change);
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
            table.number_rows(&mut self.next_row_id);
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
