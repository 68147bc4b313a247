//! A job on its coordinator: its threads, its progress, and the signal that cancels it.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use dorsal_error::{FailureKind, Result};
use dorsal_model::JobId;
use dorsal_protocol::Caller;
use dorsal_runtime::JobThreads;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};
use tracing::{Instrument, Span};

use super::entries::{Entries, Entry, Progress, State};
use super::metrics::JobMetrics;

/// A job on its coordinator. It is listed as running until it ends or is dropped.
pub(crate) struct RunningJob {
    pub threads: Arc<JobThreads>,
    pub span: Span,
    entry: Arc<Entry>,
    entries: Arc<Entries>,
    metrics: Arc<JobMetrics>,
    max_snapshot_age: Duration,
    /// When it took its snapshot.
    since: Mutex<Instant>,
    /// A query's place among its user's running queries, which it keeps until it ends.
    place: Mutex<Option<Box<dyn Send>>>,
    /// When a query's time is up, and the limit that it had.
    timeout: OnceLock<(Instant, Duration)>,
    /// The state in which the job is listed if it is dropped before it ends.
    unfinished: Mutex<State>,
}

impl RunningJob {
    pub(super) fn new(
        entry: Entry,
        threads: Arc<JobThreads>,
        entries: Arc<Entries>,
        metrics: Arc<JobMetrics>,
        max_snapshot_age: Duration,
    ) -> Self {
        let (span, entry) =
            (tracing::info_span!("job", id = %entry.id, kind = entry.origin.kind()), Arc::new(entry));
        entries.add(entry.clone());
        let (since, unfinished) = (Mutex::new(Instant::now()), Mutex::new(State::Cancelled));
        Self {
            threads,
            span,
            entry,
            entries,
            metrics,
            max_snapshot_age,
            since,
            place: Mutex::default(),
            timeout: OnceLock::new(),
            unfinished,
        }
    }

    pub fn id(&self) -> &JobId {
        &self.entry.id
    }

    pub fn caller(&self) -> Caller {
        self.entry.client.as_ref().map_or_else(Caller::jobs, |client| client.caller.clone())
    }

    /// `None` for a worker's own job.
    pub fn user(&self) -> Option<String> {
        self.entry.origin.owner().map(String::from)
    }

    pub fn is_interactive(&self) -> bool {
        self.entry.origin.user().is_some()
    }

    pub fn progress(&self) -> parking_lot::MutexGuard<'_, Progress> {
        self.entry.progress.lock()
    }

    /// Runs `work` on the job's threads, until it is cancelled or too old. A commit must stay outside
    /// of this, since only its own answer can say whether it happened.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let expires = *self.since.lock() + self.max_snapshot_age;
        let work = async { self.threads.run(work).await }.instrument(self.span.clone());
        let timeout = self.timeout.get().filter(|(deadline, _)| *deadline < expires);
        match (timeout_at(timeout.map_or(expires, |(deadline, _)| *deadline), self.unless_cancelled(work)).await, timeout) {
            (Ok(ended), _) => ended?,
            (Err(_), Some((_, limit))) => Err(FailureKind::TimedOut.because(format!(
                "the query ran for {} s, which is the pool's queryTimeoutSeconds for {}; nothing was written",
                limit.as_secs(),
                self.threads.owner.user
            ))),
            (Err(_), None) => Err(FailureKind::SnapshotExpired.because(format!(
                "a job may keep its snapshot for {} s at most; nothing was written, so split it into shorter ones",
                self.max_snapshot_age.as_secs()
            ))),
        }
    }

    pub async fn unless_cancelled<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let ended = self.entry.stop.run_until_cancelled(work).await;
        ended.ok_or_else(|| FailureKind::Cancelled.because("cancelled by a user; nothing was written"))
    }

    /// Lets a query begin. Its user's timeout counts from now.
    pub fn admit(&self, place: Option<Box<dyn Send>>) {
        *self.place.lock() = place;
        self.renew();
        if let Some(limit) = self.caller().limits.query_timeout {
            self.timeout.get_or_init(|| (Instant::now() + limit, limit));
        }
        let mut progress = self.progress();
        progress.admit_time = std::mem::take(&mut progress.is_queued).then(Timestamp::now);
    }

    /// Restarts the limit on the age of the snapshot, for a job that takes a new one.
    pub fn renew(&self) {
        *self.since.lock() = Instant::now();
    }

    /// The first call decides. A job that may have committed is never listed as cancelled.
    pub fn end(&self, state: State) {
        self.place.lock().take();
        let mut progress = self.progress();
        let is_in_doubt = state == State::Cancelled && progress.may_have_committed;
        progress.end.get_or_insert((if is_in_doubt { State::Failed } else { state }, Timestamp::now()));
    }

    /// Notes that this attempt at a Job cannot go on. The Job itself has not ended, so nothing is reported.
    pub fn hand_back(&self) {
        *self.unfinished.lock() = State::Failed;
    }

    /// Notes how a job ended, and passes that on.
    pub fn end_with<T>(&self, ended: Result<T>) -> Result<T> {
        self.end(match &ended {
            Ok(_) => State::Succeeded,
            Err(failure) if failure.kind == FailureKind::Cancelled => State::Cancelled,
            Err(_) => State::Failed,
        });
        ended
    }
}

impl Drop for RunningJob {
    fn drop(&mut self) {
        // A Job that has not ended goes on in another attempt.
        let is_over = self.entry.origin.job_name().is_none() || self.progress().end.is_some();
        self.end(*self.unfinished.lock());
        if is_over {
            self.threads.refresh_meter();
            self.metrics.report_end(&self.entry.summary());
        }
        self.entries.retire(&self.entry);
    }
}
