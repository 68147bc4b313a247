//! Lets the small writes that wait for one table share their segments and their commit.
//!
//! A group takes members until the committer's turn comes. Only then are the rows encoded, so a busy worker makes one
//! segment for each partition and record, however many clients write. Each member's rows have been checked already, so
//! no member can make the others fail.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use dorsal_cluster::{CommitLog, Committer, Membership, Writes};
use dorsal_error::{FailureKind, Result};
use dorsal_model::{JobId, Owner, Share, Versions};
use dorsal_runtime::Executor;
use dorsal_scheduler::Kind;
use dorsal_storage::{Catalog, Commit, Sharer};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use super::pending::{Changes, PendingCommit, preconditions};
use super::table_write::{Arrival, TableWrite};
use super::throttle::Throttle;
use crate::rows::RowFinder;
use crate::subtask::SegmentReader;
use crate::tables::KnownTable;
use crate::write::{SegmentWriters, SmallWrite, WriteBuffer};

const MOST_GROUP_BYTES: usize = 8 << 20;

pub(crate) struct GroupCommitter {
    pub log: Arc<CommitLog>,
    pub committer: Arc<Committer>,
    pub executor: Arc<Executor>,
    pub segments: SegmentReader,
    pub writers: SegmentWriters,
    pub throttle: Throttle,
    pub queue: GroupQueue,
}

/// Where jobs leave their small writes. All clones share it.
#[derive(Clone)]
pub(crate) struct GroupQueue {
    /// The newest group of each table.
    newest: Arc<Mutex<BTreeMap<String, Arc<Group>>>>,
    started: mpsc::UnboundedSender<Arc<Group>>,
}

pub(crate) struct StartedGroups(mpsc::UnboundedReceiver<Arc<Group>>);

struct Group {
    table: KnownTable,
    state: Mutex<GroupState>,
}

struct GroupState {
    is_open: bool,
    members: Vec<Member>,
}

struct Member {
    job: JobId,
    user: String,
    share: Share,
    write: SmallWrite,
    answer: oneshot::Sender<Result<()>>,
}

impl GroupQueue {
    pub fn new() -> (Self, StartedGroups) {
        let (started, receiver) = mpsc::unbounded_channel();
        (Self { newest: Arc::default(), started }, StartedGroups(receiver))
    }

    pub async fn commit(
        &self,
        job: JobId,
        user: String,
        share: Share,
        write: SmallWrite,
        membership: &Membership,
    ) -> Result<()> {
        // An older format cannot name the jobs that share a commit.
        let is_open = membership.pool()?.placement.member_behind(Versions::CURRENT.format).is_none();
        let (answer, answered) = oneshot::channel();
        self.join(Member { job, user, share, write, answer }, is_open);
        answered.await.map_err(|_| FailureKind::Unknown.because("the worker stopped during the commit"))?
    }

    fn join(&self, member: Member, is_open: bool) {
        let (mut newest, table) = (self.newest.lock(), &member.write.table);
        if let Some(group) = newest.get(&table.name).filter(|group| is_alike(&group.table, table)) {
            let mut state = group.state.lock();
            let bytes: usize = state.members.iter().map(|member| member.write.rows.bytes).sum();
            if state.is_open && bytes < MOST_GROUP_BYTES {
                return state.members.push(member);
            }
        }
        let group = Arc::new(Group {
            table: table.clone(),
            state: Mutex::new(GroupState { is_open, members: vec![member] }),
        });
        newest.insert(group.table.name.clone(), group.clone());
        // If the worker is stopping, nobody waits for the answer.
        let _ = self.started.send(group);
    }
}

fn is_alike(a: &KnownTable, b: &KnownTable) -> bool {
    (&a.drop_id, a.shape, a.replication_factor, &a.wanted_key)
        == (&b.drop_id, b.shape, b.replication_factor, &b.wanted_key)
        && a.layout.definition() == b.layout.definition()
}

impl GroupCommitter {
    /// It never returns.
    pub async fn run(self: Arc<Self>, StartedGroups(mut started): StartedGroups) {
        stream::poll_fn(|context| started.poll_recv(context))
            .for_each_concurrent(None, |group| self.commit(group))
            .await;
    }

    async fn commit(self: &Arc<Self>, group: Arc<Group>) {
        let partitions = group.state.lock().members[0].write.rows.partitions();
        self.throttle.wait(&self.log.catalog(), &group.table.name, partitions).await;
        let attempt = || async {
            // No further try could make the rows fit, so the members must start again.
            if let Err(conflict) = group.table.check_shape(&self.log.catalog()) {
                return Ok(Err(conflict));
            }
            let writes = Lazily(self.clone().encode(group.clone()).boxed().shared());
            self.committer
                .commit(Arc::new(writes), preconditions([&group.table].into_iter()))
                .await
                .map(|_| Ok(()))
        };
        let answer = self.committer.retry_on_conflict(attempt).await.flatten();
        self.queue.newest.lock().retain(|_, newest| !Arc::ptr_eq(newest, &group));
        for member in std::mem::take(&mut group.state.lock().members) {
            let _ = member.answer.send(answer.clone());
        }
    }

    /// Closes the group, and makes segments of its rows.
    async fn encode(self: Arc<Self>, group: Arc<Group>) -> Result<Arc<PendingCommit>> {
        let snapshot = Arc::new(self.log.local_snapshot());
        let table =
            &group.table.with_key(group.table.key_in(&snapshot.catalog))?.after_rows_in(&snapshot.catalog);
        let (mut rows, mut jobs) = (WriteBuffer::new(table), Vec::new());
        let mut share = Share { priority: 0, parallelism: 1 };
        {
            let mut state = group.state.lock();
            state.is_open = false;
            for member in
                std::mem::take(&mut state.members).into_iter().filter(|member| !member.answer.is_closed())
            {
                if let Err(refusal) = rows.absorb(&member.write.rows) {
                    let _ = member.answer.send(Err(refusal));
                    continue;
                }
                jobs.push(Sharer {
                    job: member.job.clone(),
                    user: member.user.clone(),
                    rows: member.write.rows.rows,
                });
                share.priority = share.priority.max(member.share.priority);
                state.members.push(member);
            }
        }
        let first = jobs
            .first()
            .cloned()
            .ok_or_else(|| FailureKind::Cancelled.because("the group has no member left"))?;
        let id = JobId(self.writers.platform.unique().to_string());
        let threads = self.executor.join(&id, share, Kind::Interactive, &Owner::default());
        let writer = self.writers.open(threads.clone(), snapshot.catalog.head().sequence);
        let (finder, mut write) = (
            RowFinder { segments: self.segments.clone(), threads },
            TableWrite::new(table.clone(), &snapshot.catalog),
        );
        write.add(writer.flush(table, &mut rows).await?, Arrival::Insert, &finder).await?;
        let shared_by = if jobs.len() > 1 { jobs } else { Vec::new() };
        Ok(Arc::new(PendingCommit {
            outline: Commit {
                user: Some(first.user),
                shared_by,
                ..Commit::new(first.job, BTreeMap::new(), None)
            },
            changes: Mutex::new(Changes {
                writes: [(table.name.clone(), write)].into(),
                ..Changes::default()
            }),
            finder,
            staged: writer.staged,
            snapshot,
        }))
    }
}

/// A commit that is put together when the committer first asks for it. That work goes on if the committer loses patience.
struct Lazily(Shared<BoxFuture<'static, Result<Arc<PendingCommit>>>>);

#[async_trait]
impl Writes for Lazily {
    async fn catch_up(&self, committed: &Catalog) -> Result<()> {
        self.0.clone().await?.catch_up(committed).await
    }

    async fn commit_on(&self, view: &Catalog) -> Result<Commit> {
        self.0.clone().await?.commit_on(view).await
    }

    fn keep_files(&self) {
        self.0.peek().into_iter().flatten().for_each(|pending| pending.keep_files());
    }
}
