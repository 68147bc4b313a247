//! One attempt at a Job resource, from its start to its entry in the log.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use dorsal_cluster::{CommitLog, Committer, Membership};
use dorsal_error::{Failure, FailureKind, Result, brief};
use dorsal_model::{Attempted, CANCELLED, LoadCounts, Share, StreamProgress, SubtaskCounts, Wait, Work};
use dorsal_runtime::Platform;
use dorsal_storage::{Commit, Ending, Outcome};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::adoption::{Adoption, earlier_job};
use super::order::JobOrder;
use super::stream::{StreamRunner, may_pass};
use super::work::WorkRunner;
use crate::backup::RestoreGate;
use crate::registry::{JobRegistry, RunningJob, SetShare, State};
use crate::transaction::Transactions;

const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Starts attempts.
pub(crate) struct JobRunner {
    pub registry: Arc<JobRegistry>,
    pub transactions: Arc<Transactions>,
    pub membership: Arc<Membership>,
    pub log: Arc<CommitLog>,
    pub committer: Arc<Committer>,
    pub work: Arc<WorkRunner>,
    pub streams: StreamRunner,
    pub adoption: Adoption,
    pub gate: RestoreGate,
    pub platform: Arc<dyn Platform>,
}

impl JobRunner {
    pub fn start(self: &Arc<Self>, order: JobOrder) -> JobAttempt {
        let job = self.registry.start_job(order.id.clone(), order.name.clone(), order.share);
        JobAttempt {
            runner: self.clone(),
            order,
            job,
            writes: Arc::default(),
            flush: CancellationToken::new(),
        }
    }
}

pub struct JobAttempt {
    runner: Arc<JobRunner>,
    order: JobOrder,
    job: Arc<RunningJob>,
    writes: Arc<OnceLock<bool>>,
    flush: CancellationToken,
}

impl JobAttempt {
    pub fn subtasks(&self) -> SubtaskCounts {
        self.job.progress().subtasks.clone()
    }

    pub fn load_counts(&self) -> Option<LoadCounts> {
        self.job.progress().load.clone()
    }

    /// How far a stream has come, from its start to its end.
    pub fn stream_progress(&self) -> Option<StreamProgress> {
        self.runner.streams.progress(&self.order)
    }

    /// From now on, a stream writes its open windows without waiting for its table to be quiet.
    pub fn flush_stream(&self) {
        self.flush.cancel();
    }

    /// Whether this attempt at a stream has committed a batch, or has found none to do.
    pub fn has_advanced(&self) -> bool {
        self.job.progress().has_advanced
    }

    /// Whether its script changes a table, once that has been parsed.
    pub fn writes(&self) -> Option<bool> {
        self.writes.get().copied()
    }

    /// Takes effect on every worker that answers, also for subtasks that are running.
    pub async fn set_share(&self, share: Share) {
        if std::mem::replace(&mut self.job.progress().share, share) != share {
            let _ = self.runner.membership.ask_all(&SetShare { job: self.order.id.clone(), share }).await;
        }
    }

    /// Runs the Job, unless the log has ended it already. Dropping the future stops the work.
    pub async fn run(&self) -> Result<Arc<Outcome>, Wait> {
        // After a swap with no answer the attempt cannot be handed back as if it had done nothing.
        let (mut may_have_committed, is_stream) = (false, matches!(self.order.work, Work::Stream(_)));
        loop {
            let wait = match self
                .runner
                .committer
                .retry_on_conflict(|| Box::pin(self.try_once()))
                .instrument(self.job.span.clone())
                .await
            {
                Ok(Attempted::Done(outcome)) => return Ok(self.ended(outcome)),
                Ok(Attempted::MustWait(wait)) => wait,
                Err(failure) if is_stream && may_pass(&failure) => wait_for_workers(&failure),
                Err(Failure { kind: FailureKind::Cancelled, .. }) => {
                    let message = format!("cancelled by a user; {}", self.order.work.what_stays());
                    return Ok(self.abort(CANCELLED, &message).await);
                }
                Err(Failure { kind: FailureKind::RunnerLost, message, .. }) => Wait::Runner(message),
                Err(failure @ Failure { kind: FailureKind::Unavailable | FailureKind::Unknown, .. }) => {
                    may_have_committed |= failure.kind == FailureKind::Unknown;
                    wait_for_workers(&failure)
                }
                Err(failure) => return Ok(self.fail(&failure).await),
            };
            if !may_have_committed {
                self.job.hand_back();
                return Err(wait);
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// Ends the Job with nothing more written, unless an attempt has committed first. It tries until the
    /// log has one or the other, since only then is it safe to say that the Job failed. `message` must quote no row.
    pub async fn abort(&self, reason: &str, message: &str) -> Arc<Outcome> {
        self.record_abort(Ending::aborted(reason, message)).await
    }

    /// An error from before the first row can quote only the Job's own spec, which anyone who sees its status sees too.
    async fn fail(&self, failure: &Failure) -> Arc<Outcome> {
        let summary =
            if self.job.progress().has_seen_rows { failure.public() } else { Some(&*failure.message) };
        let reason = self.order.failure_reason(failure.kind).into();
        self.record_abort(Ending::Aborted { reason, message: failure.brief(), summary: summary.map(brief) })
            .await
    }

    async fn record_abort(&self, ending: Ending) -> Arc<Outcome> {
        let outcome = self.signed(Outcome::new(self.order.name.clone(), ending));
        let commit = Commit::new(self.order.id.clone(), Default::default(), Some(outcome));
        loop {
            match self.runner.committer.record(commit.clone()).await.and_then(expect_outcome) {
                Ok(outcome) => return self.ended(outcome),
                Err(cause) => tracing::warn!(job = %self.order.id, %cause, "cannot record an abort yet"),
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    async fn try_once(&self) -> Result<Attempted<Arc<Outcome>>> {
        self.runner.gate.check_is_open()?;
        let (since, snapshot) = (self.runner.platform.now(), self.runner.log.fresh_snapshot().await?);
        if let Some(outcome) = snapshot.catalog.outcome(&self.order.id) {
            return Ok(Attempted::Done(outcome.clone()));
        }
        if earlier_job(&snapshot.catalog, &self.order).is_some() {
            let order = self.order.clone();
            if self.job.run(async move { order.writes() }).await?
                && let Some(outcome) = self.runner.adoption.adopt(&self.order).await?
            {
                self.writes.get_or_init(|| true);
                return Ok(Attempted::Done(outcome));
            }
        }
        if let Work::Stream(stream) = &self.order.work {
            drop(snapshot);
            self.writes.get_or_init(|| true);
            return self.runner.streams.follow(&self.job, &self.order, stream, &self.flush).await;
        }
        self.job.progress().subtasks = SubtaskCounts::default();
        let transaction = self.runner.transactions.begin(self.job.clone(), snapshot);
        let work =
            self.runner.work.clone().run(transaction.clone(), self.order.clone(), self.writes.clone(), since);
        // If this attempt is dropped or handed back, the next one can take over what its subtasks have made.
        transaction.ledger.identify(&self.order.id);
        transaction.ledger.set_outlives(true);
        let ended = self.job.run(Box::pin(work)).await;
        transaction
            .ledger
            .set_outlives(ended.as_ref().is_err_and(|failure| failure.kind == FailureKind::Unavailable));
        match ended? {
            Attempted::Done(outcome) => {
                expect_outcome(transaction.commit(Some(self.signed(outcome))).await?).map(Attempted::Done)
            }
            Attempted::MustWait(wait) => Ok(Attempted::MustWait(wait)),
        }
    }

    /// Adds what every outcome of this Job has.
    fn signed(&self, outcome: Outcome) -> Outcome {
        Outcome {
            fingerprint: Some(self.order.fingerprint()),
            printed: self.job.progress().printed.clone(),
            ..outcome
        }
    }

    fn ended(&self, outcome: Arc<Outcome>) -> Arc<Outcome> {
        self.job.end(match &outcome.ending {
            Ending::Succeeded { .. } => State::Succeeded,
            Ending::Aborted { reason, .. } if reason == CANCELLED => State::Cancelled,
            Ending::Aborted { .. } => State::Failed,
            Ending::Deleted => State::Cancelled,
        });
        outcome
    }
}

fn wait_for_workers(failure: &Failure) -> Wait {
    Wait::Workers(brief(failure.public().unwrap_or_default()))
}

fn expect_outcome(outcome: Option<Arc<Outcome>>) -> Result<Arc<Outcome>> {
    outcome.ok_or_else(|| FailureKind::Internal.because("a Job's commit has no outcome"))
}
