//! Moves a write from the state of its table that it knows onto a later one.

use std::collections::BTreeSet;
use std::sync::Arc;

use dorsal_error::{Failure, FailureKind, Result};
use dorsal_model::{Keep, PartitionKey};
use dorsal_storage::{Catalog, KeyChange, RowSet, Segment, StoredTable};
use roaring::RoaringBitmap;

use super::reads::Seen;
use super::table_write::{Author, Rewrite, TableWrite};
use crate::rows::RowFinder;

impl TableWrite {
    pub(super) async fn rebased(mut self, onto: &Catalog, finder: &RowFinder) -> Result<Self> {
        if onto.head().sequence < self.base.sequence {
            // The pool's head has moved on as well, so no commit on top of `onto` can win.
            return Ok(self);
        }
        self.table.check_shape(onto)?;
        let Some(now) = onto.table(&self.table.name) else {
            return if self.base.table.is_some() {
                Err(Failure::no_such_table(&self.table.name))
            } else {
                Ok(self)
            };
        };
        let has_other_key = now.key.as_deref() != self.table.layout.key()
            && (now.key.is_some() || !now.partitions.is_empty());
        if has_other_key && !self.appended.is_empty() {
            return Err(self.conflict("its key has changed"));
        }
        let deleted = finder.follow(std::mem::take(&mut self.deleted), &now.partitions).await?;
        (self.is_crossed, self.deleted) = (self.is_crossed || deleted.has_lost_rows(), deleted.found);
        let kept = finder.follow(std::mem::take(&mut self.kept_first), &now.partitions).await?;
        if kept.has_lost_rows() {
            return Err(self.conflict("a row has gone that had the key of a new row"));
        }
        self.kept_first = kept.found;
        for rewrite in std::mem::take(&mut self.rewrites) {
            self.rewrites.extend(rewrite.rebased(now, &self.deleted, finder).await?);
        }
        match self.key_change {
            Some(KeyChange::Set(_)) => self.check_newer_rows(now, finder).await?,
            _ => self.meet_newer_rows(now, finder).await?,
        }
        self.check_owners(onto, finder).await?;
        self.check_is_purged(now)?;
        self.base = Seen::new(onto, &self.table.name);
        Ok(self)
    }

    /// A stream would not notice a change to its rows, so its output would no longer be its query's result.
    async fn check_owners(&self, now: &Catalog, finder: &RowFinder) -> Result<()> {
        let table = &self.table.name;
        for (stream, writer) in now.owners(table).into_iter().filter(|_| self.author == Author::User) {
            let deleted = self.deleted.iter().map(|(segment, positions)| segment.only(positions)).collect();
            if !finder.written_by(writer.id, deleted, Vec::new(), |_, _, _| Ok(true)).await?.is_empty() {
                let message = format!(
                    "cannot change rows of table {table} that stream {stream} wrote; correct table {}, and the stream \
                     will follow",
                    writer.source
                );
                return Err(Failure::refusal(message));
            }
        }
        Ok(())
    }

    /// A merge that began before the purge may have copied deleted rows into its new file.
    fn check_is_purged(&self, now: &StoredTable) -> Result<()> {
        let Some(before) = &self.purged else { return Ok(()) };
        let rewritten: BTreeSet<_> =
            self.rewrites.iter().flat_map(|rewrite| &rewrite.old).map(|old| old.file.id).collect();
        let is_missed = |segment: &Arc<Segment>| {
            let left = self.remainder(segment);
            let then = || before.of(&segment.partition).find(|then| then.file.id == segment.file.id);
            left.has_leftovers()
                && left.live_rows() > 0
                && !rewritten.contains(&segment.file.id)
                && then()
                    .map_or(segment.rewritten_from.is_some(), |then| self.remainder(then).has_leftovers())
        };
        match now.segments().any(is_missed) {
            true => Err(self.conflict("a file with deleted rows has been merged")),
            false => Ok(()),
        }
    }

    fn conflict(&self, cause: &str) -> Failure {
        FailureKind::Conflict.because(format!("another job has changed table {}: {cause}", self.table.name))
    }

    /// Applies the key to the rows that have been committed since `base`. Inserted rows come after those. Updated rows
    /// come before, since an update takes effect as of its snapshot.
    async fn meet_newer_rows(&mut self, now: &StoredTable, finder: &RowFinder) -> Result<()> {
        let Some(keep) = self.table.layout.key().map(|key| key.keep) else { return Ok(()) };
        let (is_newer, layout) = (self.base.is_newer(), self.table.layout.clone());
        let newer = |partition: &PartitionKey| {
            now.partitions
                .of(partition)
                .filter(|segment| is_newer(segment))
                .map(|segment| self.remainder(segment))
                .collect()
        };
        let (updated, inserted) =
            self.appended.iter().cloned().partition(|own| self.updated.contains(&own.file.id));
        let (updated, inserted) = (
            finder.collisions(&layout, updated, newer).await?,
            finder.collisions(&layout, inserted, newer).await?,
        );
        if keep == Keep::First && !updated.is_empty() {
            return Err(self.conflict("the new key of an updated row has been taken"));
        }
        self.is_crossed |= !updated.is_empty();
        self.is_contested |= !inserted.is_empty();
        self.delete(updated.new);
        self.settle(keep, inserted.new, inserted.old);
        Ok(())
    }

    /// A table can take a key only if the rows that have been committed since the check keep to it too.
    async fn check_newer_rows(&self, now: &StoredTable, finder: &RowFinder) -> Result<()> {
        let (is_newer, layout) = (self.base.is_newer(), &self.table.layout);
        let newer: Vec<_> = now.segments().filter(|segment| is_newer(segment)).cloned().collect();
        let has_null = |segment: &Arc<Segment>| {
            layout
                .key_columns()
                .iter()
                .any(|&at| segment.columns.get(at).is_none_or(|statistics| statistics.nulls > 0))
        };
        let older = |partition: &PartitionKey| {
            now.partitions.of(partition).filter(|segment| !is_newer(segment)).cloned().collect()
        };
        match newer.iter().any(has_null) || finder.has_equal_keys(layout, newer, older).await? {
            true => Err(self.conflict("its new rows do not keep to the key")),
            false => Ok(()),
        }
    }
}

impl Rewrite {
    /// Takes the place of whichever segments have its rows now. `None` if those have other rows too, apart from the ones
    /// that the job has `deleted`.
    async fn rebased(self, now: &StoredTable, deleted: &RowSet, finder: &RowFinder) -> Result<Option<Self>> {
        let segments = now.partitions.of(&self.new.partition);
        let is_old = |segment: &Arc<Segment>| self.old.iter().any(|old| old.file.id == segment.file.id);
        if self.new.row_ids.is_none() {
            // Its rows have no ids, so a job that knows them by their ids could not follow them.
            let is_intact =
                !now.has_row_ids && segments.filter(|segment| is_old(segment)).count() == self.old.len();
            return Ok(is_intact.then_some(self));
        }
        let followed = finder.follow(self.rows.clone(), &now.partitions).await?;
        let old: Vec<_> = segments
            .filter(|segment| is_old(segment) || followed.found.of(segment).is_some())
            .cloned()
            .collect();
        let has_others = |segment: &Arc<Segment>| {
            let own = [&followed.found, deleted].into_iter().filter_map(|rows| rows.of(segment));
            own.map(RoaringBitmap::len).sum::<u64>() < segment.live_rows()
        };
        if old.is_empty() || old.iter().any(has_others) {
            return Ok(None);
        }
        let new = self.new.without(&finder.lost_positions(&followed, &self.new).await?);
        Ok(Some(Self { old, rows: followed.found, new }))
    }
}
