//! Follows a table, and commits a batch whenever one is due.

use std::sync::Arc;
use std::time::Duration;

use dorsal_cluster::{CommitLog, Membership, Snapshot};
use dorsal_error::{Failure, FailureKind, Result, brief};
use dorsal_model::{Attempted, Stream, StreamMode, StreamProgress, Versions, Wait};
use dorsal_runtime::Platform;
use dorsal_storage::{
    Catalog, Configuration, MergePolicy, Outcome, StoredStream, StreamBatch, StreamChange, StreamStep,
};
use dorsal_telemetry::Scrape;
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::append::AppendBatch;
use super::configure::{configuration, is_edited, mode_of};
use super::metrics::StreamMetrics;
use super::query::StreamQuery;
use super::spec::StreamSpec;
use super::update_rows;
use super::update_windows::WindowBatch;
use crate::jobs::order::JobOrder;
use crate::registry::RunningJob;
use crate::transaction::{Transaction, Transactions};

/// After a batch, a stream rests this long for each other stream on its table, and twice as long if the batch wrote
/// rows. So the streams of one table make 50 batches a second at most, however many they are, and leave the pool to the writers.
const REST_PER_STREAM: Duration = Duration::from_millis(20);

pub(crate) struct StreamRunner {
    pub transactions: Arc<Transactions>,
    pub log: Arc<CommitLog>,
    pub membership: Arc<Membership>,
    pub platform: Arc<dyn Platform>,
    /// About how many rows one batch covers while a stream is behind.
    pub batch_rows: u64,
    pub merge_policy: MergePolicy,
    pub metrics: StreamMetrics,
}

type Ended = Attempted<Arc<Outcome>>;

impl StreamRunner {
    /// `None` unless the log has a running stream for this very Job, as the Job now wants it.
    pub fn progress(&self, order: &JobOrder) -> Option<StreamProgress> {
        let catalog = self.log.catalog();
        let is_current = |stream: &&StoredStream| {
            let work = stream.settings.as_ref().map(|settings| settings.work);
            stream.job == order.id
                && stream.is_suspended() == order.is_suspended
                && work.is_none_or(|work| work == order.fingerprint())
        };
        Some(catalog.stream(&order.name).filter(is_current)?.progress(self.platform.now()))
    }

    pub fn add_metrics(&self, scrape: &Scrape) -> prometheus::Result<()> {
        self.metrics.add_to(scrape, &self.log.catalog(), self.platform.now())
    }

    /// Returns only once the log has ended the Job, or when it must wait or fail. Once `flush` is cancelled, open windows
    /// are written without waiting for `window.idle`.
    pub async fn follow(
        &self,
        job: &Arc<RunningJob>,
        order: &JobOrder,
        stream: &Stream,
        flush: &CancellationToken,
    ) -> Result<Ended> {
        self.log.read_head().await?;
        let ended = match self.prepare(job, order, stream).await {
            Ok(Attempted::Done(query)) => self.run(job, Arc::new(query), flush).await,
            Ok(Attempted::MustWait(wait)) => Ok(Attempted::MustWait(wait)),
            Err(failure) => Err(failure),
        };
        // A slip in an edit must not cost a running stream its place.
        let is_unapplied = |stored: &StoredStream| {
            let work = stored.settings.as_ref().map(|settings| settings.work);
            stored.job == order.id && work != Some(order.fingerprint())
        };
        match ended {
            Err(failure @ Failure { kind: FailureKind::Invalid | FailureKind::NotFound, .. })
                if self.log.catalog().stream(&order.name).is_some_and(is_unapplied) =>
            {
                let message =
                    if job.progress().has_seen_rows { failure.public() } else { Some(&*failure.message) };
                Ok(Attempted::MustWait(Wait::Edit(brief(message.unwrap_or("its query fails")))))
            }
            ended => ended,
        }
    }

    async fn prepare(
        &self,
        job: &Arc<RunningJob>,
        order: &JobOrder,
        stream: &Stream,
    ) -> Result<Attempted<StreamQuery>> {
        job.renew();
        let (order, stream) = (order.clone(), stream.clone());
        let spec = Arc::new(job.run(async move { StreamSpec::parse(order, stream) }).await?);
        let transaction = self.transactions.begin(job.clone(), self.log.local_snapshot());
        if let Some(wait) = missing_tables(&spec, &transaction)? {
            return Ok(Attempted::MustWait(wait));
        }
        let mode = mode_of(&spec, transaction.snapshot().stream(&spec.name));
        job.run(async move { StreamQuery::check(spec, mode, &transaction).await }.boxed())
            .await
            .map(Attempted::Done)
    }

    async fn run(
        &self,
        job: &Arc<RunningJob>,
        query: Arc<StreamQuery>,
        flush: &CancellationToken,
    ) -> Result<Ended> {
        let (spec, mut commits, mut pool) = (&query.spec, self.log.subscribe(), self.membership.subscribe());
        let mut last_change = (None, Instant::now());
        loop {
            commits.mark_unchanged();
            let snapshot = self.log.local_snapshot();
            if let Some(outcome) = snapshot.catalog.outcome(job.id()) {
                return Ok(Attempted::Done(outcome.clone()));
            }
            let ended = match (
                self.configuration(&query, &snapshot.catalog)?,
                snapshot.catalog.stream(&spec.name).cloned(),
            ) {
                (Some(configuration), _) => self.configure(job, spec, snapshot, configuration).await?,
                (None, None) => {
                    return Err(FailureKind::Internal.because("a stream that is not there needs no start"));
                }
                (None, Some(stored)) => {
                    job.progress().is_following = true;
                    if stored.last_change != last_change.0 {
                        last_change = (stored.last_change, Instant::now());
                    }
                    let idle =
                        spec.windows.as_ref().filter(|_| !flush.is_cancelled()).map(|windows| windows.idle);
                    let until_quiet = idle.unwrap_or_default().saturating_sub(last_change.1.elapsed());
                    if stored.is_idle() || (stored.due_since().is_none() && !until_quiet.is_zero()) {
                        drop(snapshot);
                        job.progress().has_advanced = true;
                        let woken = async {
                            tokio::select! {
                                biased;
                                _ = commits.changed() => {}
                                _ = pool.changed() => {}
                                _ = flush.run_until_cancelled(sleep(until_quiet)), if !stored.is_idle() => {}
                            }
                        };
                        job.unless_cancelled(woken).await?;
                        continue;
                    }
                    self.batch(job, &query, snapshot, stored, until_quiet.is_zero()).await?
                }
            };
            if let Some(ended) = ended {
                return Ok(ended);
            }
        }
    }

    /// A stream from format 1 runs on as it is until every member can read its settings.
    fn configuration(&self, query: &StreamQuery, catalog: &Catalog) -> Result<Option<Configuration>> {
        let spec = &query.spec;
        let runs_as_it_is = |stored: &StoredStream| {
            stored.settings.is_none()
                && (&stored.job, stored.mode(), false) == (&spec.job, query.mode, spec.is_suspended)
                && !is_edited(spec, stored)
        };
        if catalog.stream(&spec.name).is_some_and(runs_as_it_is)
            && self.membership.pool()?.placement.member_behind(Versions::CURRENT.format).is_some()
        {
            return Ok(None);
        }
        configuration(spec, query.mode, catalog, self.platform.now())
    }

    async fn configure(
        &self,
        job: &Arc<RunningJob>,
        spec: &StreamSpec,
        snapshot: Snapshot,
        new: Configuration,
    ) -> Result<Option<Ended>> {
        let transaction = self.transactions.begin(job.clone(), snapshot);
        if let Some(wait) = missing_tables(spec, &transaction)? {
            return Ok(Some(Attempted::MustWait(wait)));
        }
        for table in [&spec.definition.table, &spec.definition.into] {
            let mut write = transaction.write_to(table)?;
            write.needs_row_ids = true;
            transaction.keep(write);
        }
        commit(&transaction, spec, StreamStep::Configure(new.into())).await
    }

    async fn batch(
        &self,
        job: &Arc<RunningJob>,
        query: &Arc<StreamQuery>,
        snapshot: Snapshot,
        stored: StoredStream,
        is_quiet: bool,
    ) -> Result<Option<Ended>> {
        let is_rival = |(_, other): &(_, &StoredStream)| {
            other.definition.table == stored.definition.table && !other.is_suspended()
        };
        let rest =
            REST_PER_STREAM * snapshot.catalog.streams().filter(is_rival).count().saturating_sub(1) as u32;
        let transaction = self.transactions.begin(job.clone(), snapshot);
        if let Some(wait) = missing_tables(&query.spec, &transaction)? {
            return Ok(Some(Attempted::MustWait(wait)));
        }
        query.check_is_current(&transaction)?;
        job.renew();
        job.progress().has_seen_rows = true;
        let batch = job.run(self.compute(query.clone(), transaction.clone(), stored, is_quiet)).await?;
        let ended = commit(&transaction, &query.spec, StreamStep::Batch(batch.clone().into())).await?;
        drop(transaction);
        if ended.is_none() {
            job.progress().has_advanced = true;
            self.metrics.count(&batch);
            let rest = if batch.written_rows > 0 { rest * 2 } else { rest };
            job.unless_cancelled(sleep(if batch.is_partial { Duration::ZERO } else { rest })).await?;
        }
        Ok(ended)
    }

    fn compute(
        &self,
        query: Arc<StreamQuery>,
        transaction: Arc<Transaction>,
        stored: StoredStream,
        is_quiet: bool,
    ) -> BoxFuture<'static, Result<StreamBatch>> {
        let (most_rows, merge_policy, now) = (self.batch_rows, self.merge_policy, self.platform.now());
        async move {
            let (query, transaction) = (&*query, &transaction);
            match (query.mode, &query.spec.windows) {
                (StreamMode::Append, _) => {
                    AppendBatch { query, transaction, most_rows, merge_policy }.run(stored).await
                }
                (StreamMode::Update, None) => update_rows::run(query, transaction, stored, most_rows).await,
                (StreamMode::Update, Some(windows)) => {
                    WindowBatch { query, windows, transaction, most_rows, now, is_quiet }.run(stored).await
                }
            }
        }
        .boxed()
    }
}

async fn commit(
    transaction: &Arc<Transaction>,
    spec: &StreamSpec,
    step: StreamStep,
) -> Result<Option<Ended>> {
    transaction.change_stream(StreamChange { name: spec.name.clone(), step });
    Ok(transaction.commit(None).await?.map(Attempted::Done))
}

fn missing_tables(spec: &StreamSpec, transaction: &Transaction) -> Result<Option<Wait>> {
    transaction.missing_tables(spec.script.tables().iter().chain([&spec.definition.into]))
}

/// Whether a failure may pass by itself. Such a failure makes a stream wait, and does not end it.
pub(crate) fn may_pass(failure: &Failure) -> bool {
    use FailureKind::{Conflict, Damaged, OutOfMemory, SnapshotExpired, Unavailable, Unknown};
    matches!(failure.kind, Conflict | Damaged | OutOfMemory | SnapshotExpired | Unavailable | Unknown)
}
