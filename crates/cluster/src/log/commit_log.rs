//! Keeps this worker's copy of the log up to date, and hands out snapshots that are new enough.
//!
//! A record counts as committed only if it has been the head, or if a peer knows that it has.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use dorsal_error::{FailureKind, Result};
use dorsal_model::{Duty, Head};
use dorsal_runtime::Disk;
use dorsal_storage::{Catalog, SealedRecord};
use jiff::Timestamp;
use tokio::sync::{Mutex, watch};
use tokio::time::sleep;

use super::calls::{AnnounceHead, ProposeRecord};
use super::head::{HeadStore, HeadVersion};
use super::snapshots::{OpenSnapshots, Snapshot};
use super::transfer::Transfer;
use crate::membership::{GetState, Membership, Pool};
use crate::rpc::{Message, Router};

const FOLLOW_INTERVAL: Duration = Duration::from_millis(200);

pub struct CommitLog {
    /// This worker's name, for messages.
    name: String,
    disk: Disk,
    membership: Arc<Membership>,
    pub(super) head_store: Arc<dyn HeadStore>,
    transfer: Arc<Transfer>,
    open_snapshots: OpenSnapshots,
    sequence: watch::Sender<u64>,
    serving: watch::Sender<bool>,
    /// Lets one caller fetch the records that many wait for.
    fetching: Mutex<()>,
}

impl CommitLog {
    pub fn new(
        name: String,
        disk: Disk,
        membership: Arc<Membership>,
        head_store: Arc<dyn HeadStore>,
        router: &Router,
    ) -> Arc<Self> {
        let transfer = Transfer::new(disk.clone(), membership.clone(), router);
        let (open_snapshots, sequence, serving, fetching) = Default::default();
        let log = Arc::new(Self {
            name,
            disk,
            membership,
            head_store,
            transfer,
            open_snapshots,
            sequence,
            serving,
            fetching,
        });
        router.unary(&log, |log, request: Message<ProposeRecord>| async move {
            log.accept_proposal(request.payload).await
        });
        router.unary(&log, |log, request: Message<AnnounceHead>| async move {
            log.catch_up(request.body.head).await
        });
        log
    }

    /// The last record that this worker knows to be committed.
    pub fn head(&self) -> Head {
        self.disk.volume().log.head()
    }

    /// The tables as this worker knows them. Use a [`Snapshot`] to read their files, or those may be collected meanwhile.
    pub fn catalog(&self) -> Catalog {
        self.disk.volume().log.snapshot()
    }

    /// Changes with each commit that this worker learns of.
    pub fn subscribe(&self) -> watch::Receiver<u64> {
        self.sequence.subscribe()
    }

    /// Turns true once the worker is placed and has caught up with the head, and stays so.
    pub fn serving(&self) -> watch::Receiver<bool> {
        self.serving.subscribe()
    }

    pub fn is_serving(&self) -> bool {
        *self.serving.borrow()
    }

    /// A snapshot of this worker's copy, which may lack the latest commits.
    pub fn local_snapshot(&self) -> Snapshot {
        self.open_snapshots.snapshot(&self.disk.volume().log)
    }

    /// A snapshot with every commit made so far. Jobs and writes start from one.
    pub async fn fresh_snapshot(&self) -> Result<Snapshot> {
        self.read_head().await?;
        Ok(self.local_snapshot())
    }

    /// A snapshot with every acknowledged commit. A coordinator notes a commit in its own log before it acknowledges it.
    /// So if all members answer, the newest of their logs is enough, and the head need not be read.
    ///
    /// Every member must answer. While a pool shrinks to one worker, that worker can commit alone, and then no other
    /// knows of its commits.
    pub async fn acknowledged_snapshot(&self) -> Result<Snapshot> {
        let states = self.membership.ask_all(&GetState).await?;
        let mut latest = newest(states.iter().filter_map(|(_, state)| Some(state.as_ref()?.head)));
        if !states.iter().all(|(_, state)| state.is_some_and(|state| state.is_serving)) {
            let (head, _) = self.head_store.read().await.map_err(|cause| {
cause.kind.because(format!("{} cannot tell which rows are current: it reaches neither all its peers nor the head ({cause})", self.name))
})?;
            latest = newest([latest, head]);
        }
        self.catch_up(latest).await?;
        Ok(self.local_snapshot())
    }

    /// No job on this worker reads an older snapshot, and none will.
    pub fn oldest_local_snapshot(&self) -> u64 {
        self.open_snapshots.oldest(&self.disk.volume().log)
    }

    /// The oldest snapshot that any member may be reading. A silent member counts with its last heartbeat, until the
    /// operator gives it up. If it then wakes, the log refuses its writes, and they run again. A subscriber's lease
    /// counts as a snapshot.
    pub fn oldest_snapshot(&self, pool: &Pool, now: Timestamp) -> u64 {
        let members = pool.placement.members.iter().zip(&pool.members);
        let counted = members
            .filter(|(member, peer)| !peer.is_local() && (member.is_up() || member.duty == Duty::Holding));
        let leased = self.catalog().leases().oldest(now);
        counted
            .map(|(_, peer)| peer.oldest_snapshot())
            .chain(leased)
            .fold(self.oldest_local_snapshot(), u64::min)
    }

    /// Reads the head and catches up with it.
    pub async fn read_head(&self) -> Result<(Head, HeadVersion)> {
        // Taken before the read, since a commit that is made after the read is rightly ahead of it.
        let known = self.newest_known_commit()?;
        let (head, version) = self.head_store.read().await?;
        if head.sequence < known.sequence {
            return Err(FailureKind::Unavailable.because(format!(
                "commits are stopped: the pool's head is at {}, but workers have committed {}",
                head.sequence, known.sequence
            )));
        }
        self.catch_up(head).await?;
        Ok((head, version))
    }

    /// Makes `committed` part of this worker's log, fetching records from peers if need be.
    pub(crate) async fn catch_up(&self, committed: Head) -> Result<()> {
        if self.head() == committed {
            self.publish_sequence();
            return Ok(());
        }
        if self.transfer.mark_committed(committed).await?.sequence < committed.sequence {
            let _fetching = self.fetching.lock().await;
            while self.transfer.mark_committed(committed).await?.sequence < committed.sequence {
                self.transfer.fetch_records(committed).await?;
                self.publish_sequence();
            }
        }
        self.publish_sequence();
        match self.disk.run(move |volume| volume.log.contains(committed)).await? {
            true => Ok(()),
            false => Err(FailureKind::Unavailable.because(format!(
                "commits are stopped: record {} on {} is not the pool's, so its volume has another history",
                committed.sequence, self.name
            ))),
        }
    }

    /// Fetches some of the old records that this worker should keep and lacks.
    pub async fn fill_history(&self) -> Result<()> {
        self.transfer.fill_history().await
    }

    async fn accept_proposal(&self, record: Bytes) -> Result<()> {
        let record = self.disk.run(|_| SealedRecord::open(record, "the proposed record")).await?;
        self.catch_up(record.record().parent).await?;
        self.disk.run(move |volume| volume.log.propose(&record)).await?;
        self.membership.check_is_staying()
    }

    /// It compares with the last value that was sent, since a write to the disk goes on after its caller is dropped.
    fn publish_sequence(&self) {
        self.sequence.send_if_modified(|sent| {
            let sequence = self.head().sequence;
            std::mem::replace(sent, sequence) != sequence
        });
    }

    /// By this worker's log and its peers' heartbeats.
    fn newest_known_commit(&self) -> Result<Head> {
        let pool = self.membership.pool()?;
        Ok(newest(pool.others().filter_map(|peer| Some(peer.state()?.head)).chain([self.head()])))
    }

    /// Brings the worker into service once `may_serve` allows it, and from then on fetches the commits that it was not
    /// told of. It never returns.
    pub async fn follow(self: Arc<Self>, may_serve: impl Fn() -> bool) {
        let mut last_problem = None;
        loop {
            let problem = self.follow_once(may_serve()).await.err();
            if let Some(cause) = problem.as_ref().filter(|_| problem != last_problem) {
                tracing::info!(%cause, "not caught up");
            }
            last_problem = problem;
            // A worker that has just started gets its placement and tables at any moment.
            sleep(if self.is_serving() { FOLLOW_INTERVAL } else { FOLLOW_INTERVAL / 8 }).await;
        }
    }

    async fn follow_once(&self, may_serve: bool) -> Result<()> {
        // This needs no head, so that the operator can rebuild a lost head from logs that are up to date.
        self.catch_up(self.newest_known_commit()?).await?;
        if may_serve && !self.is_serving() {
            self.read_head().await?;
            self.serving.send_replace(true);
            tracing::info!(sequence = self.head().sequence, "serving");
        }
        Ok(())
    }
}

fn newest(heads: impl IntoIterator<Item = Head>) -> Head {
    heads.into_iter().max_by_key(|head| head.sequence).unwrap_or_default()
}
