//! The calls about kept outputs, and the loops that free them.
//!
//! A coordinator says when it no longer needs outputs. That call can be lost, and a dead coordinator makes none, so a
//! worker also asks each coordinator from time to time whether its run goes on.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use arrow::array::RecordBatch;
use bytes::Bytes;
use dorsal_cluster::{Call, Membership, Message, Peer, Replies, Router, Traffic};
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_exec::exchange::coalesced;
use dorsal_model::{JobId, Owner, Share};
use dorsal_runtime::{Executor, relay};
use dorsal_scheduler::Kind;
use dorsal_vector::ipc;
use futures::future::join_all;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::names::{Claim, OutputKey, RunId, RunState, SavedRound, Start};
use super::store::{GRACE, Kept, OutputStore};

const CHECK_PAUSE: Duration = Duration::from_secs(2);
/// Rows are fetched in messages of about this size.
const MESSAGE_BYTES: usize = 1 << 20;

/// Reads the same partitions of several outputs. Each output comes with the rows wanted, among those in the partitions.
#[derive(Serialize, Deserialize)]
pub(super) struct FetchOutputs {
    pub run: RunId,
    pub partitions: Range<u32>,
    pub outputs: Vec<(OutputKey, Range<usize>)>,
}

impl Call for FetchOutputs {
    /// For each batch in the payload, the position of its output. The positions ascend, and an empty list comes last.
    type Reply = Vec<usize>;
    const METHOD: &'static str = "FetchOutputs";
    const TRAFFIC: Traffic = Traffic::Subtasks;
}

/// Lists what is kept for a run, which first takes over the outputs of abandoned runs of its lineage.
#[derive(Serialize, Deserialize)]
pub(super) struct ListOutputs(pub Claim);

#[derive(Serialize, Deserialize)]
pub(super) struct Listing {
    pub keys: Vec<OutputKey>,
    /// What the runs read that have been taken over.
    pub earlier: Vec<Start>,
}

impl Call for ListOutputs {
    type Reply = Listing;
    const METHOD: &'static str = "ListOutputs";
    const TRAFFIC: Traffic = Traffic::Subtasks;
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ReleaseOutputs {
    pub run: RunId,
    /// `None` for all.
    pub stages: Option<Vec<u128>>,
}

impl Call for ReleaseOutputs {
    type Reply = ();
    const METHOD: &'static str = "ReleaseOutputs";
    const TRAFFIC: Traffic = Traffic::Subtasks;
}

/// Replaces the run's saved round. It counts toward the job's memory.
#[derive(Serialize, Deserialize)]
pub(super) struct SaveRound {
    pub claim: Claim,
    pub job: (JobId, Share, Owner),
    pub saved_round: SavedRound,
}

impl Call for SaveRound {
    type Reply = ();
    const METHOD: &'static str = "SaveRound";
    const TRAFFIC: Traffic = Traffic::Subtasks;
}

#[derive(Serialize, Deserialize)]
pub(super) struct GetSavedRound(pub RunId);

impl Call for GetSavedRound {
    type Reply = Option<SavedRound>;
    const METHOD: &'static str = "GetSavedRound";
    const TRAFFIC: Traffic = Traffic::Subtasks;
}

#[derive(Serialize, Deserialize)]
struct GetRunState(RunId);

impl Call for GetRunState {
    type Reply = RunState;
    const METHOD: &'static str = "GetRunState";
}

type Release = (Arc<Peer>, ReleaseOutputs);

pub(crate) struct OutputService {
    pub store: Arc<OutputStore>,
    executor: Arc<Executor>,
    pub(super) membership: Arc<Membership>,
    process: u64,
    next_run: AtomicU64,
    /// This worker's own runs, by number. An abandoned one has the time at which it stopped.
    runs: Mutex<BTreeMap<u64, Option<Instant>>>,
    releases: mpsc::UnboundedSender<Release>,
}

impl OutputService {
    /// `process` must differ from that of the worker's earlier starts. The returned loop must be run.
    pub fn new(
        store: Arc<OutputStore>,
        executor: Arc<Executor>,
        membership: Arc<Membership>,
        process: u64,
        router: &Router,
    ) -> (Arc<Self>, impl Future<Output = ()> + use<>) {
        let ((releases, unsent), (next_run, runs)) = (mpsc::unbounded_channel(), Default::default());
        let service = Arc::new(Self { store, executor, membership, process, next_run, runs, releases });
        router.streaming(&service, |service, request: Message<FetchOutputs>| async move {
            service.serve(request.body)
        });
        router.unary(&service, |service, request: Message<ListOutputs>| async move {
            Ok(service.list(request.body.0).await)
        });
        router.immediate(&service, |service, ReleaseOutputs { run, stages }| {
            service.store.release(run, stages.as_deref())
        });
        router.immediate(&service, |service, SaveRound { claim, job: (id, share, owner), saved_round }| {
            service.store.save_round(
                &claim,
                &service.executor.join(&id, share, Kind::Background, &owner),
                saved_round,
            );
        });
        router.immediate(&service, |service, GetSavedRound(run)| service.store.saved_round(run));
        router.immediate(&service, |service, GetRunState(run)| match service.runs.lock().get(&run.number) {
            _ if run.process != service.process => RunState::Abandoned,
            Some(None) => RunState::Running,
            Some(Some(_)) => RunState::Abandoned,
            None => RunState::Ended,
        });
        let own = service.clone();
        (service, async move { _ = tokio::join!(own.send_releases(unsent), own.check_claims()) })
    }

    pub(super) fn begin_run(&self) -> RunId {
        let number = self.next_run.fetch_add(1, Ordering::Relaxed);
        self.runs.lock().insert(number, None);
        RunId { process: self.process, number }
    }

    pub(super) fn end_run(&self, run: RunId, is_abandoned: bool) {
        match is_abandoned {
            true => self.runs.lock().insert(run.number, Some(Instant::now())),
            false => self.runs.lock().remove(&run.number),
        };
    }

    /// It does not wait for a peer.
    pub(super) fn release(&self, worker: &Arc<Peer>, release: &ReleaseOutputs) {
        match worker.is_local() {
            true => self.store.release(release.run, release.stages.as_deref()),
            // If this worker is stopping, the peer finds the run abandoned.
            false => _ = self.releases.send((worker.clone(), release.clone())),
        }
    }

    async fn send_releases(&self, mut unsent: mpsc::UnboundedReceiver<Release>) {
        let send = |(peer, release): Release| async move {
            _ = self.membership.ask(&peer, &release, Bytes::new()).await
        };
        stream::poll_fn(|context| unsent.poll_recv(context)).for_each_concurrent(None, send).await;
    }

    async fn check_claims(&self) {
        loop {
            sleep(CHECK_PAUSE).await;
            let claims = self.store.claims();
            join_all(
                claims.iter().map(|claim| async { self.store.note(claim.run, self.state_of(claim).await) }),
            )
            .await;
            self.runs.lock().retain(|_, stopped| stopped.is_none_or(|stopped| stopped.elapsed() < GRACE));
        }
    }

    async fn state_of(&self, claim: &Claim) -> RunState {
        let pool = self.membership.pool().ok();
        let coordinator =
            pool.iter().flat_map(|pool| &pool.members).find(|peer| peer.id == claim.coordinator);
        match coordinator.filter(|peer| peer.is_live()) {
            Some(peer) => {
                let answer = self.membership.ask(peer, &GetRunState(claim.run), Bytes::new()).await;
                answer.map_or(RunState::Abandoned, |answer| answer.body)
            }
            None => RunState::Abandoned,
        }
    }

    async fn list(&self, claim: Claim) -> Listing {
        let mut earlier = Vec::new();
        for other in self.store.claims() {
            if other.run != claim.run
                && other.lineage.is_some_and(|lineage| Some(lineage) == claim.lineage)
                && self.state_of(&other).await == RunState::Abandoned
            {
                earlier.extend(self.store.hand_over(other.run, &claim));
            }
        }
        Listing { keys: self.store.keys(claim.run), earlier }
    }

    /// The rows are read and encoded on the job's threads.
    fn serve(
        &self,
        FetchOutputs { run, partitions, outputs }: FetchOutputs,
    ) -> Result<Replies<FetchOutputs>> {
        let find = |(key, rows)| {
            Some((self.store.find(run, key).and_then(|Kept { partitions, .. }| partitions)?, rows))
        };
        let found = outputs.into_iter().map(find).collect::<Option<Vec<_>>>().zip(self.store.threads(run));
        let (outputs, threads) = found.ok_or_else(lost)?;
        let replies = relay(move |replies| {
            threads.run(async move {
                let (mut positions, mut batches, mut bytes) = (Vec::new(), Vec::new(), 0);
                let send = async |positions, batches: Vec<_>| {
                    let encode = |first: &RecordBatch| ipc::encode(&first.schema(), &batches);
                    let payload = batches.first().map(encode).transpose()?.unwrap_or_default();
                    replies.send(Message::new(positions, payload)).await.map_err(|_| lost())
                };
                for (position, ((output, schema), rows)) in outputs.into_iter().enumerate() {
                    let mut chunks = coalesced(output.read(partitions.clone(), rows));
                    while let Some(chunk) = chunks.try_next().await? {
                        bytes += chunk.flat_bytes();
                        positions.push(position);
                        batches.push(chunk.to_batch(&schema)?);
                        if bytes >= MESSAGE_BYTES {
                            send(std::mem::take(&mut positions), std::mem::take(&mut batches)).await?;
                            bytes = 0;
                        }
                    }
                }
                if !batches.is_empty() {
                    send(positions, batches).await?;
                }
                send(Vec::new(), Vec::new()).await
            })
        });
        Ok(replies.boxed())
    }
}

pub(super) fn lost() -> Failure {
    FailureKind::OutputLost.because("a worker no longer has a subtask's output")
}
