//! Appends commits to the log.
//!
//! For each record, the committer syncs it on enough workers, swaps the head, notes the commit in its own log, and
//! answers. A crash before the swap leaves a proposal that nothing points to. A crash after the swap leaves a head
//! whose record other workers hold, and the next worker to read the head finishes the commit.

use std::iter;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_model::Head;
use dorsal_runtime::{Disk, Platform};
use dorsal_storage::{Commit, Outcome, Record, SealedRecord};
use dorsal_telemetry::Scrape;
use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout};

use super::batch::Preconditions;
use super::calls::{AnnounceHead, ProposeRecord};
use super::commit_log::CommitLog;
use super::head::HeadVersion;
use super::metrics::{CommitMetrics, Conflict};
use super::pending::{Answer, AppendRequest, Pending, Selection, select};
use super::turns::{Turn, TurnQueue, wait_for_turn};
use super::writes::Writes;
use crate::membership::{Membership, Pool};
use crate::rpc::Router;

const MAX_COMMITS_PER_RECORD: usize = 256;
/// How long faults may hold up a record, and again how long a swap may stay unanswered.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long a job's writes may hold up a record on their first try.
const FIRST_PATIENCE: Duration = Duration::from_millis(100);
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// How long a slow peer may delay the answer. It learns of the commit by heartbeat in any case.
const ANNOUNCE_WAIT: Duration = Duration::from_secs(1);
const CONFLICT_TRIES: u32 = 8;
const FIRST_CONFLICT_PAUSE: Duration = Duration::from_millis(10);

pub struct Committer {
    log: Arc<CommitLog>,
    membership: Arc<Membership>,
    disk: Disk,
    platform: Arc<dyn Platform>,
    queue: mpsc::UnboundedSender<Pending>,
    _turns: Arc<TurnQueue>,
    metrics: CommitMetrics,
}

/// The commits on their way to [`Committer::run`].
pub struct CommitQueue(mpsc::UnboundedReceiver<Pending>);

impl Committer {
    pub fn new(
        log: Arc<CommitLog>,
        membership: Arc<Membership>,
        disk: Disk,
        platform: Arc<dyn Platform>,
        router: &Router,
    ) -> prometheus::Result<(Arc<Self>, CommitQueue)> {
        let ((queue, waiting), turns) =
            (mpsc::unbounded_channel(), Arc::new(TurnQueue::new(log.head_store.least_interval())));
        router.streaming(&turns, TurnQueue::give_turn);
        let metrics = CommitMetrics::new()?;
        Ok((
            Arc::new(Self { log, membership, disk, platform, queue, _turns: turns, metrics }),
            CommitQueue(waiting),
        ))
    }

    /// For a Job, gives the outcome that the log holds, which may be another attempt's.
    ///
    /// Writes that need long to catch up do so outside the turn, where they hold up no other commit.
    pub async fn commit(
        &self,
        writes: Arc<dyn Writes>,
        preconditions: Preconditions,
    ) -> Result<Option<Arc<Outcome>>> {
        let (_timer, mut patience) = (self.metrics.seconds.start_timer(), FIRST_PATIENCE);
        loop {
            let request = AppendRequest::Commit(writes.clone(), patience);
            match self.wait_for_record(request, preconditions.clone()).await? {
                Answer::Decided(outcome) => return Ok(outcome),
                Answer::TooSlow => writes.catch_up(&self.log.catalog()).await?,
            }
            patience = PATIENCE.min(patience * 2);
        }
    }

    /// For a commit that has no new files and no preconditions.
    pub async fn record(&self, commit: Commit) -> Result<Option<Arc<Outcome>>> {
        self.commit(Arc::new(commit), Preconditions::default()).await
    }

    /// Makes the log longer than `sequence`, with an empty record if need be.
    pub async fn commit_past(&self, sequence: u64) -> Result<()> {
        self.wait_for_record(AppendRequest::RecordAfter(sequence), Preconditions::default()).await.map(drop)
    }

    /// Runs a transaction again while it fails with a conflict, a few times at most.
    pub async fn retry_on_conflict<T, F: Future<Output = Result<T>>>(
        &self,
        transact: impl Fn() -> F,
    ) -> Result<T> {
        let mut tries = 0;
        loop {
            tries += 1;
            let conflict = match transact().await {
                Err(failure) if failure.kind == FailureKind::Conflict => failure,
                ended => return ended,
            };
            self.metrics.count(Conflict::Rows);
            if tries == CONFLICT_TRIES {
                return Err(FailureKind::Conflict
                    .because(format!("gave up after {tries} tries, with nothing written: {conflict}")));
            }
            // The pause is random, or two transactions that conflict would meet again.
            let jitter = f64::from(self.platform.unique().as_u128() as u8) / 256.0;
            sleep((FIRST_CONFLICT_PAUSE * (1 << tries)).mul_f64(jitter)).await;
        }
    }

    pub fn add_metrics(&self, scrape: &Scrape) -> prometheus::Result<()> {
        self.metrics.add_to(scrape)
    }

    async fn wait_for_record(
        &self,
        request: AppendRequest,
        mut preconditions: Preconditions,
    ) -> Result<Answer> {
        let (answer, answered) = oneshot::channel();
        preconditions.copies = preconditions.copies.max(self.membership.pool()?.least_copies());
        let queued = self.queue.send(Pending { request, preconditions, answer });
        queued.map_err(|_| FailureKind::Unavailable.because("the worker is stopping"))?;
        answered.await.map_err(|_| FailureKind::Unknown.because("the worker stopped during the commit"))?
    }

    /// Group commit: all that arrive while the committer waits for its turn share one record. It never returns.
    pub async fn run(self: Arc<Self>, CommitQueue(mut queue): CommitQueue) {
        while let Some(first) = queue.recv().await {
            let turn = wait_for_turn(&self.membership, self.log.head_store.least_interval()).await;
            let later = iter::from_fn(|| queue.try_recv().ok());
            self.decide_all(iter::once(first).chain(later).take(MAX_COMMITS_PER_RECORD).collect(), turn)
                .await;
        }
    }

    async fn decide_all(&self, mut waiting: Vec<Pending>, mut turn: Option<Turn>) {
        let mut deadline = Instant::now() + PATIENCE;
        loop {
            match self.try_record(&mut waiting, turn).await {
                Ok(()) if waiting.is_empty() => return,
                // If a peer won the swap the pool is making progress, so that is no reason to give up.
                Ok(()) => deadline = Instant::now() + PATIENCE,
                Err(failure) if failure.kind == FailureKind::Unavailable && Instant::now() < deadline => {
                    sleep(RETRY_PAUSE).await;
                }
                Err(failure) => {
                    return waiting.into_iter().for_each(|pending| pending.answer(Err(failure.clone())));
                }
            }
            turn = wait_for_turn(&self.membership, self.log.head_store.least_interval()).await;
        }
    }

    /// One try on the current head. It answers and removes the commits that it decides.
    #[tracing::instrument(name = "commit", skip_all, fields(commits = waiting.len(), sequence))]
    async fn try_record(&self, waiting: &mut Vec<Pending>, turn: Option<Turn>) -> Result<()> {
        let (head, version) = self.log.read_head().await?;
        let (parent, pool) = (self.log.catalog(), self.membership.pool()?);
        if parent.head() != head {
            return Ok(());
        }
        tracing::Span::current().record("sequence", head.sequence + 1);
        let Selection { commits, outcomes } = select(waiting, &parent, &pool).await;
        let Some(copies) = waiting.iter().map(|pending| pending.preconditions.copies).max() else {
            return Ok(());
        };
        let time = self.platform.now();
        let horizon = self.log.oldest_snapshot(&pool, time).min(head.sequence).max(parent.horizon());
        let record = Record { parent: head, time, horizon, commits };
        let record = self.disk.run(|_| Ok::<_, Failure>(SealedRecord::new(record))).await?;

        if let Err(failure) = self.propose(&pool, &record, copies).await {
            // A peer refuses a proposal when it knows a newer head, and that is only a lost race.
            if self.log.read_head().await?.0 == head {
                return Err(failure);
            }
            self.metrics.count(Conflict::Head);
            return Ok(());
        }
        waiting.iter().for_each(Pending::keep_files);
        if self.swap(&version, &record).await? {
            drop(turn);
            self.announce(&pool, record.head()).await;
            let jobs = record.record().commits.iter().map(|commit| commit.shared_by.len().max(1) as u64);
            self.metrics.commits.inc_by(jobs.sum());
            waiting
                .drain(..)
                .zip(outcomes)
                .for_each(|(pending, outcome)| pending.answer(Ok(Answer::Decided(outcome))));
        } else {
            self.metrics.count(Conflict::Head);
        }
        Ok(())
    }

    /// Syncs the record here, and on the first peers to answer until `copies` that stay have it.
    async fn propose(&self, pool: &Pool, record: &SealedRecord, copies: usize) -> Result<()> {
        let own = record.clone();
        self.disk.run(move |volume| volume.log.propose(&own)).await?;
        let peers = pool.others().filter(|peer| peer.is_live());
        let mut calls: FuturesUnordered<_> =
            peers.map(|peer| self.membership.ask(peer, &ProposeRecord, record.bytes().clone())).collect();
        let (mut synced, mut causes) =
            (usize::from(self.membership.check_is_staying().is_ok()), String::new());
        while synced < copies {
            match calls.next().await {
                Some(Ok(_)) => synced += 1,
                Some(Err(cause)) => causes = format!("{causes}; {cause}"),
                None => {
                    let message = format!(
                        "the commit must be stored on {copies} workers, but {synced} took it{causes}"
                    );
                    return Err(FailureKind::Unavailable.because(message));
                }
            }
        }
        Ok(())
    }

    /// Whether the record became the head.
    ///
    /// An unanswered swap may land at any later time, so reading the old head proves nothing. It is
    /// sent again until one is answered: from then on the version is spent, and the log tells who won.
    async fn swap(&self, version: &HeadVersion, record: &SealedRecord) -> Result<bool> {
        let (head, deadline) = (record.head(), Instant::now() + PATIENCE);
        let has_won = async || -> Result<bool> {
            self.log.read_head().await?;
            self.disk.run(move |volume| volume.log.contains(head)).await
        };
        let mut is_in_doubt = false;
        loop {
            let decided = match self.log.head_store.swap(version, head).await {
                Ok(true) => Ok(true),
                Ok(false) => has_won().await,
                Err(failure) => {
                    is_in_doubt |= failure.kind != FailureKind::Forbidden;
                    Err(failure)
                }
            };
            match decided {
                Ok(won) => return Ok(won),
                Err(refusal) if !is_in_doubt => return Err(FailureKind::Unavailable.because(refusal)),
                Err(_) if Instant::now() < deadline => sleep(RETRY_PAUSE).await,
                Err(cause) => {
                    return Err(FailureKind::Unknown.because(format!(
                    "the write may or may not have been committed ({cause}); look in system.commits before repeating it"
                )));
                }
            }
        }
    }

    /// The commit has happened, whatever fails from here on.
    async fn announce(&self, pool: &Pool, head: Head) {
        if let Err(cause) = self.log.catch_up(head).await {
            tracing::warn!(sequence = head.sequence, %cause, "cannot note a committed record in the local log");
        }
        let (peers, call) = (pool.others().filter(|peer| peer.is_live()), AnnounceHead { head });
        let calls = peers.map(|peer| timeout(ANNOUNCE_WAIT, self.membership.ask(peer, &call, Bytes::new())));
        join_all(calls).await;
    }
}
