//! Follows a table, and commits a batch whenever one is due.

use std::sync::Arc;

use dorsal_cluster::CommitLog;
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_model::{Attempted, Stream, StreamProgress, table_name};
use dorsal_runtime::Platform;
use dorsal_sql::{Parameters, Script};
use dorsal_storage::{MergePolicy, Outcome, StreamBatch, StreamChange, StreamDefinition, StreamStep};
use dorsal_telemetry::Scrape;
use prometheus::IntCounter;

use super::batch::StreamQuery;
use super::windows::Windows;
use crate::jobs::order::JobOrder;
use crate::registry::RunningJob;
use crate::transaction::Transactions;

pub(crate) struct StreamRunner {
    pub transactions: Arc<Transactions>,
    pub log: Arc<CommitLog>,
    pub platform: Arc<dyn Platform>,
    pub batch_rows: u64,
    pub merge_policy: MergePolicy,
    pub metrics: StreamMetrics,
}

pub(crate) struct StreamMetrics {
    batches: IntCounter,
    written_rows: IntCounter,
    late_rows: IntCounter,
}

impl StreamMetrics {
    pub fn new() -> prometheus::Result<Self> {
        Ok(Self {
            batches: IntCounter::new(
                "dorsal_stream_batches_total",
                "Streams' batches that this coordinator committed.",
            )?,
            written_rows: IntCounter::new("dorsal_stream_written_rows_total", "The rows that those wrote.")?,
            late_rows: IntCounter::new(
                "dorsal_stream_late_rows_total",
                "The rows that those left out as late.",
            )?,
        })
    }

    fn count(&self, committed: &StreamBatch) {
        self.batches.inc();
        self.written_rows.inc_by(committed.written_rows);
        self.late_rows.inc_by(committed.late_rows);
    }
}

impl StreamRunner {
    /// `None` unless the log has a running stream for this very Job.
    pub fn progress(&self, order: &JobOrder) -> Option<StreamProgress> {
        let catalog = self.log.catalog();
        Some(
            catalog
                .stream(&order.name)
                .filter(|stream| stream.job == order.id)?
                .progress(self.platform.now()),
        )
    }

    /// The gauges come from the log, so that a stream which has no coordinator still shows.
    pub fn add_metrics(&self, scrape: &Scrape) -> prometheus::Result<()> {
        let StreamMetrics { batches, written_rows, late_rows } = &self.metrics;
        [batches, written_rows, late_rows].into_iter().try_for_each(|counter| scrape.add(counter))?;
        let (snapshot, now) = (self.log.catalog(), self.platform.now());
        let all: Vec<_> = snapshot.streams().map(|(_, stream)| stream.progress(now)).collect();
        let seconds = all.iter().map(|stream| stream.lag_seconds).max().unwrap_or_default();
        let rows: u64 = all.iter().map(|stream| stream.lag_rows).sum();
        scrape.gauge("dorsal_streams", "The pool's streams that have not ended.", all.len() as f64)?;
        scrape.gauge(
            "dorsal_stream_lag_seconds",
            "The lag of the one that is furthest behind.",
            seconds as f64,
        )?;
        scrape.gauge("dorsal_stream_lag_rows", "The appended rows that they have yet to read.", rows as f64)
    }

    /// Returns only once the log has ended the Job, or when it must wait or fail.
    pub async fn follow(
        &self,
        job: &Arc<RunningJob>,
        name: &str,
        stream: &Stream,
        parameters: &Parameters,
    ) -> Result<Attempted<Arc<Outcome>>> {
        let (mut commits, batch_rows, merge_policy) =
            (self.log.subscribe(), self.batch_rows, self.merge_policy);
        let (spec, values) = (stream.clone(), parameters.clone());
        let query = Arc::new(job.run(async move { parse(&spec, &values, batch_rows, merge_policy) }).await?);
        self.log.read_head().await?;
        loop {
            commits.mark_unchanged();
            let snapshot = self.log.local_snapshot();
            if let Some(outcome) = snapshot.catalog.outcome(job.id()) {
                return Ok(Attempted::Done(outcome.clone()));
            }
            let stored = snapshot.catalog.stream(name).filter(|stored| stored.job == *job.id()).cloned();
            job.progress().is_following = stored.is_some();
            if stored.as_ref().is_some_and(|stored| stored.due_since().is_none()) {
                drop(snapshot);
                job.progress().has_advanced = true;
                let _ = job.unless_cancelled(commits.changed()).await?;
                continue;
            }
            let transaction = self.transactions.begin(job.clone(), snapshot);
            if let Some(wait) =
                transaction.missing_tables(query.script.tables().iter().chain([&query.definition.into]))?
            {
                return Ok(Attempted::MustWait(wait));
            }
            job.renew();
            let (working, shared) = (transaction.clone(), query.clone());
            let step = match stored {
                Some(stored) => {
                    job.progress().has_seen_rows = true;
                    StreamStep::Batch(
                        job.run(async move { shared.run(&working, stored).await }).await?.into(),
                    )
                }
                None => {
                    job.run(async move { shared.check(&working).await }).await?;
                    StreamStep::Start { definition: query.definition.clone(), start: stream.start }
                }
            };
            transaction.change_stream(StreamChange { name: name.into(), step: step.clone() });
            match (transaction.commit(None).await, step) {
                (Ok(Some(outcome)), _) => return Ok(Attempted::Done(outcome)),
                (Ok(None), StreamStep::Batch(batch)) => {
                    job.progress().has_advanced = true;
                    self.metrics.count(&batch);
                }
                (Ok(None), StreamStep::Start { .. }) => {}
                (Err(failure), _) => return Err(failure),
            }
        }
    }
}

/// Whether a failure may pass by itself. Such a failure makes a stream wait, and does not end it.
pub(crate) fn may_pass(failure: &Failure) -> bool {
    use FailureKind::{Conflict, Damaged, OutOfMemory, SnapshotExpired, Unavailable, Unknown};
    matches!(failure.kind, Conflict | Damaged | OutOfMemory | SnapshotExpired | Unavailable | Unknown)
}

fn parse(
    stream: &Stream,
    parameters: &Parameters,
    batch_rows: u64,
    merge_policy: MergePolicy,
) -> Result<StreamQuery> {
    let (table, into) = (table_name(&stream.table), table_name(&stream.into));
    let script = Script::parse_query(&stream.sql, parameters, "stream.sql")?;
    if !script.tables().contains(&table) {
        return Err(
            FailureKind::Invalid.because(format!("stream.sql must read {table}, the table that it follows"))
        );
    }
    let windows = stream.window.as_ref().map(|window| {
        Windows::of(window)
            .ok_or_else(|| FailureKind::Invalid.because("stream.window has a length that cannot be used"))
    });
    let windows = windows.transpose()?;
    let window = windows.as_ref().map(|windows| (windows.column.clone(), windows.size));
    Ok(StreamQuery {
        batch_rows,
        merge_policy,
        definition: StreamDefinition { table, into, window },
        script,
        windows,
    })
}
