//! What one job does to one table, in terms of one state of that table.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZero;
use std::sync::Arc;

use dorsal_error::{Failure, Result};
use dorsal_model::{ColumnChange, Keep, PartitionKey};
use dorsal_storage::{
    Catalog, DeletedRows, ExpiredRows, FileId, KeyChange, LoadTrace, Partitions, Positions, RowSet, Segment,
    StoredTable, TableChange,
};

use super::reads::Seen;
use crate::rows::RowFinder;
use crate::tables::KnownTable;

/// One commit holds at most this much of the positions of deleted rows. It rewrites the other segments.
const MOST_POSITION_BYTES: usize = 1 << 20;
/// A `DELETE` rewrites a segment at once if it takes more than one in this many of the rows.
const REWRITE_SHARE: u64 = 16;

/// How rows come into a table that has a key.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Arrival {
    /// The key's `keep` decides between a new row and an old one.
    Insert,
    /// The rows take the place of deleted ones, and their keys must be free.
    Update,
}

/// Only a stream and retention may remove the rows that a running stream has written.
#[derive(Clone, Default, PartialEq)]
pub(crate) enum Author {
    #[default]
    User,
    Stream,
    /// With the latest value that the deleted rows have in each timestamp column.
    Retention(BTreeMap<String, i64>),
}

#[derive(Clone)]
pub(crate) struct TableWrite {
    /// Its layout has the key that the new rows keep to.
    pub table: KnownTable,
    pub(super) base: Seen,
    /// The job's new segments. Each has the rows that the job has deleted from it again.
    pub(super) appended: Vec<Arc<Segment>>,
    /// Those that came by [`Arrival::Update`].
    pub(super) updated: BTreeSet<FileId>,
    /// The rows to delete from `base`.
    pub(super) deleted: RowSet,
    /// The rows of `base` in favour of which new rows were dropped.
    pub(super) kept_first: RowSet,
    pub(super) rewrites: Vec<Rewrite>,
    pub(super) key_change: Option<KeyChange>,
    loads: BTreeMap<String, Arc<LoadTrace>>,
    forgotten_loads: BTreeSet<String>,
    /// Whether the job has run a `DELETE`, whose user expects to get the space back.
    pub frees_space: bool,
    pub author: Author,
    /// If the job purges the table, the segments that it had when the job began to.
    pub(super) purged: Option<Partitions>,
    /// Whether the table must give its rows ids, even if this job removes none.
    pub needs_row_ids: bool,
    /// Whether another job has since removed a row that this one deletes, or taken a key that it updates a row to.
    pub(super) is_crossed: bool,
    /// Whether another job has since written a key that this one inserts.
    pub(super) is_contested: bool,
}

/// A segment that has the live rows of some neighbours.
#[derive(Clone)]
pub(super) struct Rewrite {
    pub old: Vec<Arc<Segment>>,
    /// The rows of `old` that are in `new`.
    pub rows: RowSet,
    pub new: Arc<Segment>,
}

impl TableWrite {
    pub fn new(table: KnownTable, snapshot: &Catalog) -> Self {
        let (appended, updated, deleted, kept_first, rewrites, key_change, loads) = Default::default();
        let (base, (frees_space, author, purged, needs_row_ids, is_crossed, is_contested)) =
            (Seen::new(snapshot, &table.name), Default::default());
        Self {
            table,
            base,
            appended,
            updated,
            deleted,
            kept_first,
            rewrites,
            key_change,
            loads,
            forgotten_loads: BTreeSet::new(),
            frees_space,
            author,
            purged,
            needs_row_ids,
            is_crossed,
            is_contested,
        }
    }

    pub fn changes_rows(&self) -> bool {
        !self.deleted.is_empty() || self.appended.iter().any(|segment| segment.live_rows() > 0)
    }

    pub fn appended_partitions(&self) -> Vec<PartitionKey> {
        self.appended.iter().map(|segment| segment.partition.clone()).collect()
    }

    /// The rows may be the table's or the job's own.
    pub fn delete(&mut self, mut rows: RowSet) {
        for segment in &mut self.appended {
            if let Some((_, positions)) = rows.take(segment) {
                *segment = segment.without(&positions);
            }
        }
        self.deleted.append(rows);
    }

    /// Adds segments, which are in the order of their rows' arrival.
    pub async fn add(
        &mut self,
        mut segments: Vec<Arc<Segment>>,
        arrival: Arrival,
        finder: &RowFinder,
    ) -> Result<()> {
        let Some(key) = self.table.layout.key().cloned() else {
            self.appended.append(&mut segments);
            return Ok(());
        };
        let mut winners_first = segments.clone();
        if key.keep == Keep::Last {
            winners_first.reverse();
        }
        let own = |partition: &PartitionKey| {
            self.appended.iter().filter(|own| own.partition == *partition).cloned().collect::<Vec<_>>()
        };
        let old = |partition: &PartitionKey| {
            self.base.of(partition).map(|segment| self.remainder(segment)).chain(own(partition)).collect()
        };
        let found = finder.collisions(&self.table.layout, winners_first, old).await?;
        if arrival == Arrival::Update {
            if !found.is_empty() || segments.iter().any(|segment| !segment.deleted.is_empty()) {
                let (table, columns) = (&self.table.name, key.columns.join(", "));
                let message =
                    format!("cannot update table {table}: two rows would have the same key ({columns})");
                return Err(Failure::refusal(message));
            }
            self.updated.extend(segments.iter().map(|segment| segment.file.id));
        }
        self.appended.append(&mut segments);
        self.delete(found.repeated);
        self.settle(key.keep, found.new, found.old);
        Ok(())
    }

    /// Decides between inserted rows and the older rows that have their keys.
    pub(super) fn settle(&mut self, keep: Keep, new: RowSet, mut old: RowSet) {
        if keep == Keep::Last {
            return self.delete(old);
        }
        self.delete(new);
        self.appended.iter().for_each(|own| _ = old.take(own));
        self.kept_first.append(old);
    }

    /// A segment of `base`, without the rows that the job deletes.
    pub(super) fn remainder(&self, segment: &Arc<Segment>) -> Arc<Segment> {
        self.deleted.of(segment).map_or_else(|| segment.clone(), |positions| segment.without(positions))
    }

    /// Notes that `segments` come from the load with this id.
    pub fn name_load(&mut self, id: String, segments: &[Arc<Segment>]) {
        self.loads.insert(id, Arc::new(LoadTrace::of(segments)));
    }

    /// Frees the ids of the loads that the job can see. Those of later loads stay, as their rows do.
    pub fn forget_loads(&mut self) {
        self.loads.clear();
        self.forgotten_loads = self.base.table.iter().flat_map(|table| table.loads.keys()).cloned().collect();
    }

    /// Makes this a write to `table`, which is what the job has altered its table into. `base` has that alteration.
    pub fn carry_over(&mut self, table: KnownTable, change: Option<&ColumnChange>, base: &Catalog) {
        if let Some(change) = change {
            let before = self.table.layout.definition();
            self.appended.iter_mut().for_each(|segment| *segment = segment.after(change, before));
            self.loads.values_mut().for_each(|trace| *trace = Arc::new(trace.after(change, before)));
        }
        (self.base, self.table) = (Seen::new(base, &table.name), table);
    }

    /// `new` has the live rows of `old`, which are neighbours in `base`. The job must delete no more rows after this.
    pub fn replace(&mut self, old: Vec<Arc<Segment>>, new: Arc<Segment>) {
        self.rewrites.push(Rewrite { rows: RowSet::of_all(&old), old, new });
    }

    /// Has the commit rewrite every segment of `base` that holds deleted rows or a dropped column.
    pub fn purge(&mut self) {
        self.purged =
            Some(self.base.table.as_ref().map(|table| table.partitions.clone()).unwrap_or_default());
    }

    pub fn deletes_rows(&self) -> bool {
        !self.deleted.is_empty()
    }

    /// Makes the layout's key the table's. The rows of the snapshot must keep to it.
    pub fn adopt_key(&mut self) {
        self.key_change = Some(self.table.layout.key().cloned().map_or(KeyChange::Removed, KeyChange::Set));
    }

    /// The segments of `base` that lose rows, each with what is left of it.
    fn shrunk(&self) -> impl Iterator<Item = (&Arc<Segment>, Arc<Segment>)> {
        let segments = self.deleted.partitions().into_iter().flat_map(|partition| self.base.of(partition));
        segments
            .filter(|segment| self.deleted.of(segment).is_some())
            .map(|segment| (segment, self.remainder(segment)))
    }

    /// What is left of the segments that are better rewritten now than marked.
    pub fn worth_rewriting(&self) -> Vec<Arc<Segment>> {
        if self.purged.is_some() {
            let left =
                self.base.table.iter().flat_map(StoredTable::segments).map(|segment| self.remainder(segment));
            return left.filter(|left| left.has_leftovers() && left.live_rows() > 0).collect();
        }
        let mut shrunk: Vec<_> = self.shrunk().filter(|(_, left)| left.live_rows() > 0).collect();
        shrunk.sort_by_key(|(_, left)| left.deleted.serialized_size());
        let mut bytes = 0;
        shrunk.retain(|(whole, left)| {
            let is_much =
                self.frees_space && (whole.live_rows() - left.live_rows()) * REWRITE_SHARE > whole.rows;
            bytes += if is_much { 0 } else { left.deleted.serialized_size() };
            is_much || bytes > MOST_POSITION_BYTES
        });
        shrunk.into_iter().map(|(_, left)| left).collect()
    }

    /// The change to `base`.
    pub fn change(&self) -> TableChange {
        let mut change = TableChange {
            definition: Some(self.table.layout.definition().clone()),
            ..TableChange::default()
        };
        for Rewrite { old, new, .. } in &self.rewrites {
            change.remove(old);
            if new.live_rows() > 0 {
                change.replace(&old[0], new.clone());
            }
        }
        for (segment, left) in self.shrunk() {
            if left.live_rows() == 0 {
                change.remove([segment]);
            } else if !change.removed.contains_key(&segment.file.id) {
                let positions = Positions::from(&*left.deleted - &*segment.deleted);
                change
                    .deleted
                    .insert(segment.file.id, DeletedRows { partition: segment.partition.clone(), positions });
            }
        }
        self.note_retractions(&mut change);
        self.note_rewritten(&mut change);
        change.removed_rows = NonZero::new(self.deleted.len());
        change.added.extend(self.appended.iter().filter(|segment| segment.live_rows() > 0).cloned());
        change.forgotten_loads.clone_from(&self.forgotten_loads);
        (change.loads, change.traces) = (self.loads.keys().cloned().collect(), self.loads.clone());

        let base = self.base.table.as_ref();
        let brings_key = !self.appended.is_empty() && base.is_none_or(|base| base.key.is_none());
        let first_key = self.table.layout.key().filter(|_| brings_key).cloned().map(KeyChange::Set);
        change.key = self.key_change.clone().or(first_key);
        let needs_ids = self.needs_row_ids
            || change.key.is_some()
            || !self.deleted.is_empty()
            || !self.rewrites.is_empty();
        change.numbers_rows = needs_ids && !base.is_some_and(|base| base.has_row_ids);
        change
    }

    /// Tells the history which rows of the rewritten segments go.
    fn note_rewritten(&self, change: &mut TableChange) {
        let mut bytes = 0;
        for old in self
            .rewrites
            .iter()
            .filter(|rewrite| rewrite.new.live_rows() > 0)
            .flat_map(|rewrite| &rewrite.old)
        {
            let gone = Positions::from(self.deleted.of(old).cloned().unwrap_or_default());
            bytes += gone.serialized_size();
            change.rewritten.insert(
                old.file.id,
                Some(gone).filter(|gone| gone.is_empty() || bytes <= MOST_POSITION_BYTES),
            );
        }
    }

    /// Tells the table's followers which rows go. `change` must have its rewrites already.
    fn note_retractions(&self, change: &mut TableChange) {
        let mut bytes = 0;
        for (segment, left) in self.shrunk() {
            let gone = segment.only(&left.deleted);
            bytes += gone.deleted.serialized_size();
            match change.successors.get(&segment.file.id).filter(|_| bytes > MOST_POSITION_BYTES) {
                Some(&successor) => {
                    change.restated.insert(successor);
                    change.retracted.push(segment.clone());
                }
                None => change.retracted.push(gone),
            }
        }
        if let Author::Retention(times) = &self.author {
            let row_id = change.retracted.iter().filter_map(|segment| Some(*segment.id_range()?.end())).max();
            change.expired = Some(ExpiredRows { times: times.clone(), row_id });
        }
    }
}
