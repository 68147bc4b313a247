//! Reads one table's changes from the commit log.

use std::sync::Arc;
use std::time::Duration;

use dorsal_cluster::{CommitLog, Committer};
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_model::{Head, JobId};
use dorsal_runtime::{Disk, Platform};
use dorsal_storage::{Commit, DefinitionChange, Lease, SealedRecord, Segment, StorageError, Volume};

const MOST_RECORDS_PER_STEP: u64 = 256;

#[derive(Clone)]
pub(crate) struct ChangeReader {
    pub log: Arc<CommitLog>,
    pub committer: Arc<Committer>,
    pub disk: Disk,
    pub platform: Arc<dyn Platform>,
    /// How long after a commit a subscriber may still begin to read it.
    pub max_lag: Duration,
}

/// What some records did to a table.
pub(super) struct Step {
    pub changes: Vec<RowChange>,
    pub end: Head,
}

/// The rows were removed before the others were added.
#[derive(Default)]
pub(super) struct RowChange {
    pub removed: Vec<Arc<Segment>>,
    pub added: Vec<Arc<Segment>>,
}

impl ChangeReader {
    /// Makes sure that the changes after the record `from` can be read for `max_lag` more. A new lease lasts twice as long,
    /// so all the subscribers of a table make about one commit in that time.
    pub async fn keep(&self, job: &JobId, table: &str, from: u64) -> Result<()> {
        let lease = |span: Duration| Lease { table: table.into(), from, until: self.platform.now() + span };
        if !self.log.catalog().leases().covers(&lease(self.max_lag)) {
            let commit =
                Commit { lease: Some(lease(self.max_lag * 2)), ..Commit::new(job.clone(), [].into(), None) };
            self.committer.record(commit).await?;
        }
        Ok(())
    }

    /// The changes in the next records, of which there may be none. A subscriber that is too far behind gets no more time.
    pub(super) async fn advance(&self, job: &JobId, table: &str, from: Head) -> Result<Step> {
        let step = self.read(table, from).await?;
        self.keep(job, table, from.sequence).await.map(|()| step)
    }

    async fn read(&self, table: &str, from: Head) -> Result<Step> {
        let catalog = self.log.catalog();
        if catalog.head() == from {
            return Ok(Step { changes: Vec::new(), end: from });
        }
        if catalog.table(table).is_some_and(|stored| stored.shape > from.sequence) {
            return Err(altered(table));
        }
        let last = catalog.head().sequence.min(from.sequence + MOST_RECORDS_PER_STEP);
        let read = move |volume: &Volume| {
            (from.sequence + 1..=last)
                .map(|sequence| volume.log.record(sequence))
                .collect::<Result<_, StorageError>>()
        };
        let records: Option<Vec<SealedRecord>> = self.disk.run(read).await?;
        let records = records.ok_or_else(|| self.too_far_behind(table))?;
        let Some(first) = records.first().map(SealedRecord::record).filter(|first| first.parent == from)
        else {
            return Err(FailureKind::Invalid.because("the position is not from this pool's history"));
        };
        let is_kept =
            catalog.leases().since(table).is_some_and(|since| since.max(catalog.horizon()) <= from.sequence);
        if !is_kept || first.time + self.max_lag < self.platform.now() {
            return Err(self.too_far_behind(table));
        }
        step(table, from, &records)
    }

    pub fn too_far_behind(&self, table: &str) -> Failure {
        FailureKind::SnapshotExpired.because(format!(
            "the changes of table {table} after this position are no longer kept: a subscriber may be {} s and 10,000 \
             commits behind at most; begin again with a snapshot",
            self.max_lag.as_secs()
        ))
    }
}

pub(super) fn altered(table: &str) -> Failure {
    FailureKind::SnapshotExpired.because(format!(
        "table {table} has been altered, replaced, restored or purged after this position; begin again with a snapshot"
    ))
}

/// A commit that only appends joins the change before it, since each change costs a query.
fn step(table: &str, from: Head, records: &[SealedRecord]) -> Result<Step> {
    let mut step = Step { changes: Vec::new(), end: from };
    for record in records {
        let changes: Vec<_> =
            record.record().commits.iter().filter_map(|commit| commit.tables.get(table)).collect();
        let mut definitions = record.record().commits.iter().flat_map(|commit| &commit.definitions);
        let ends = |change: &DefinitionChange| change.name() == table && change.takes_a_name_away();
        if changes.iter().any(|change| change.dropped) || definitions.any(ends) {
            return if step.end == from { Err(Failure::no_such_table(table)) } else { Ok(step) };
        }
        for change in changes {
            let (removed, added) = (change.retracted.clone(), change.arrived().cloned().collect::<Vec<_>>());
            match step.changes.last_mut() {
                Some(last) if removed.is_empty() => last.added.extend(added),
                _ if removed.is_empty() && added.is_empty() => {}
                _ => step.changes.push(RowChange { removed, added }),
            }
        }
        step.end = record.head();
    }
    Ok(step)
}
