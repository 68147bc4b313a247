//! The loop that sends subtasks, collects their outputs and retries failures.

use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use dorsal_cluster::{Membership, Peer, Pool};
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_runtime::{MemoryLimits, relay};
use dorsal_telemetry::{Scrape, zeroed};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use prometheus::{IntCounterVec, Opts};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};
use tracing::Instrument;

use super::subtask_set::{Answer, Answers, Subtask, SubtaskSet};
use crate::registry::RunningJob;

const RETRY_PAUSE: Duration = Duration::from_millis(250);
const WORKER_LOST: &str = "WorkerLost";
const OUTPUT_LOST: &str = "OutputLost";
const REPLICA_MISSING: &str = "ReplicaMissing";
const REPLICA_DAMAGED: &str = "ReplicaDamaged";

#[derive(Clone)]
pub(crate) struct Dispatcher {
    membership: Arc<Membership>,
    read_ahead_bytes: usize,
    retries: IntCounterVec,
}

impl Dispatcher {
    pub fn new(membership: Arc<Membership>, limits: MemoryLimits) -> prometheus::Result<Self> {
        let options = Opts::new("dorsal_subtask_retries_total", "Subtasks that this coordinator sent again.");
        let retries = zeroed(
            IntCounterVec::new(options, &["cause"])?,
            &[&[WORKER_LOST, OUTPUT_LOST, REPLICA_MISSING, REPLICA_DAMAGED]],
        )?;
        Ok(Self { membership, read_ahead_bytes: limits.read_ahead_bytes(), retries })
    }

    /// Gives each subtask's output, in order. The loop has a task of its own, so it keeps workers busy and retries
    /// failures even while the reader waits for a thread.
    pub fn run<S: SubtaskSet>(&self, job: Arc<RunningJob>, set: S) -> BoxStream<'static, Result<S::Output>> {
        let unsent = (0..set.count())
            .map(|number| (number, Subtask { number, failures: Vec::new(), give_up_at: None }))
            .collect();
        let (span, (calls, done, done_bytes, next, retry_at, lost_runner)) =
            (job.span.clone(), Default::default());
        let dispatch = Dispatch {
            dispatcher: self.clone(),
            job,
            set,
            unsent,
            calls,
            done,
            done_bytes,
            next,
            retry_at,
            lost_runner,
        };
        let outputs = relay(|reader| dispatch.run(reader).instrument(span));
        outputs.map_ok(|due| stream::iter(due).map(Ok)).try_flatten().boxed()
    }

    /// Counts subtasks that had completed, and must run again.
    pub fn count_lost(&self, subtasks: u64) {
        self.retries.with_label_values(&[OUTPUT_LOST]).inc_by(subtasks);
    }

    pub fn add_metrics(&self, scrape: &Scrape) -> prometheus::Result<()> {
        scrape.add(&self.retries)
    }
}

struct OpenCall<T> {
    peer: Arc<Peer>,
    /// The subtasks that it has yet to answer, in order.
    open: VecDeque<Subtask>,
    answers: Answers<T>,
}

/// What has come from a call.
enum Arrival<T> {
    Answer(Answer<T>),
    /// The call has ended, for this reason if it leaves subtasks open.
    End(Failure),
}

struct Dispatch<S: SubtaskSet> {
    dispatcher: Dispatcher,
    job: Arc<RunningJob>,
    set: S,
    unsent: BTreeMap<usize, Subtask>,
    calls: Vec<OpenCall<S::Output>>,
    done: BTreeMap<usize, S::Output>,
    done_bytes: usize,
    /// The first subtask whose output the reader has not been given.
    next: usize,
    /// Set while some subtask has no worker left to try in this round.
    retry_at: Option<Instant>,
    /// Once a Python runner has died, no subtask gets a second round, since its code may bring down every runner.
    lost_runner: Option<Failure>,
}

impl<S: SubtaskSet> Dispatch<S> {
    async fn run(mut self, reader: mpsc::Sender<Vec<S::Output>>) -> Result<()> {
        let total = self.set.count();
        self.job.progress().subtasks.total += total as u64;
        while self.next < total {
            // If subtasks share calls, failed ones gather until the first of them is due.
            let is_due = self.unsent.contains_key(&self.next) || self.set.calls_per_worker().is_some();
            if is_due && self.retry_at.is_none() {
                self.send_unsent()?;
            }
            let has_room = self.done_bytes < self.dispatcher.read_ahead_bytes;
            tokio::select! {
                biased;
                (call, arrival) = Self::next_arrival(&mut self.calls, self.next, has_room) => self.take(call, arrival).inspect_err(|failure| self.withdraw_after(failure))?,
                room = reader.reserve(), if self.done.contains_key(&self.next) => {
                    let Ok(room) = room else { break };
                    room.send(self.take_due());
                }
                () = sleep_until(self.retry_at.unwrap_or_else(Instant::now)), if self.retry_at.is_some() => {
                    self.unsent.values_mut().for_each(|subtask| subtask.failures.clear());
                    self.retry_at = None;
                }
            }
        }
        Ok(())
    }

    /// After a lost output, the subtasks that have not ended are dispatched anew, and are counted then.
    fn withdraw_after(&self, failure: &Failure) {
        if failure.kind == FailureKind::OutputLost {
            self.job.progress().subtasks.total -= (self.set.count() - self.next - self.done.len()) as u64;
        }
    }

    /// The outputs that the reader can have now.
    fn take_due(&mut self) -> Vec<S::Output> {
        let mut due = Vec::new();
        while let Some(output) = self.done.remove(&self.next) {
            (self.next, self.done_bytes) = (self.next + 1, self.done_bytes - S::output_bytes(&output));
            due.push(output);
        }
        due
    }

    /// With no room for more outputs, it reads only the call that has the subtask which is `due`.
    async fn next_arrival(
        calls: &mut [OpenCall<S::Output>],
        due: usize,
        has_room: bool,
    ) -> (usize, Arrival<S::Output>) {
        let arrival = poll_fn(|context| {
            for (at, call) in calls.iter_mut().enumerate() {
                // With nothing open, only the end of its stream is left to read.
                let is_wanted = has_room || call.open.front().is_none_or(|open| open.number == due);
                if is_wanted && let Poll::Ready(answer) = call.answers.poll_next_unpin(context) {
                    let early = || {
                        Err(FailureKind::Unavailable
                            .because(format!("{}: its answer ended early", call.peer.name)))
                    };
                    return Poll::Ready((
                        at,
                        answer.unwrap_or_else(early).map_or_else(Arrival::End, Arrival::Answer),
                    ));
                }
            }
            Poll::Pending
        });
        arrival.await
    }

    /// Fails only for an error in the job itself, which no other worker would get past.
    fn take(&mut self, call: usize, arrival: Arrival<S::Output>) -> Result<()> {
        let peer = self.calls[call].peer.clone();
        match arrival {
            Arrival::Answer(Answer::Done(output)) => {
                if let Some(subtask) = self.calls[call].open.pop_front() {
                    self.complete(subtask.number, &peer, output);
                }
            }
            Arrival::Answer(Answer::Failed(failure)) | Arrival::End(failure)
                if !failure.is_local_to_replica() =>
            {
                return Err(failure);
            }
            Arrival::Answer(Answer::Failed(failure)) => {
                let label =
                    if failure.kind == FailureKind::Damaged { REPLICA_DAMAGED } else { REPLICA_MISSING };
                let failed = self.calls[call].open.pop_front().into_iter().collect();
                self.requeue(
                    failed,
                    &peer,
                    Failure { message: format!("{}: {failure}", peer.name), ..failure },
                    label,
                );
            }
            Arrival::End(failure) => {
                let failed = self.calls.swap_remove(call).open;
                self.requeue(failed, &peer, failure, WORKER_LOST);
            }
        }
        Ok(())
    }

    fn complete(&mut self, number: usize, peer: &Arc<Peer>, output: S::Output) {
        self.set.completed(number, peer, &output);
        self.done_bytes += S::output_bytes(&output);
        self.done.insert(number, output);
        let counts = &mut self.job.progress().subtasks;
        counts.completed += 1;
        *counts.by_worker.entry(peer.name.clone()).or_default() += 1;
    }

    fn requeue(&mut self, failed: VecDeque<Subtask>, peer: &Peer, cause: Failure, label: &str) {
        if cause.kind == FailureKind::RunnerLost {
            self.lost_runner = Some(cause.clone());
        }
        self.job.progress().subtasks.retried += failed.len() as u64;
        self.dispatcher.retries.with_label_values(&[label]).inc_by(failed.len() as u64);
        // Only the first round is logged, since subtasks that wait for a replica fail several times a second.
        if failed.iter().any(|subtask| subtask.give_up_at.is_none()) {
            tracing::warn!(job = %self.job.id(), count = failed.len(), cause = cause.public(), "subtasks go to another replica");
        }
        for mut subtask in failed {
            subtask.failures.push((peer.id.clone(), cause.clone()));
            self.unsent.insert(subtask.number, subtask);
        }
    }

    /// Leaves unsent the subtasks that must wait for a free worker, or for the next round.
    fn send_unsent(&mut self) -> Result<()> {
        let (pool, limit) = (self.dispatcher.membership.pool()?, self.set.calls_per_worker());
        let open_calls = |peer: &Peer| {
            self.calls.iter().filter(|call| call.peer.id == peer.id && !call.open.is_empty()).count()
        };
        let load = |peer: &Arc<Peer>| {
            peer.state().map(|state| if limit.is_some() { open_calls(peer) } else { state.load })
        };
        let mut loads: Vec<_> = pool
            .members
            .iter()
            .enumerate()
            .map(|(at, peer)| load(peer).filter(|_| pool.shares_protocol(at)))
            .collect();
        let (mut shared, mut waiting) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        while let Some((_, mut subtask)) = self.unsent.pop_first() {
            let Some(member) = self.set.choose(&subtask, &pool, &loads) else {
                self.wait_for_next_round(&mut subtask, &pool)?;
                waiting.push(subtask);
                continue;
            };
            if limit.is_some() && loads[member] >= limit {
                waiting.push(subtask);
                break;
            }
            loads[member] = loads[member].map(|load| load + 1);
            match limit {
                Some(_) => self.call(&pool, member, vec![subtask])?,
                None => shared.entry(member).or_default().push(subtask),
            }
        }
        self.unsent.extend(waiting.into_iter().map(|subtask| (subtask.number, subtask)));
        shared.into_iter().try_for_each(|(member, subtasks)| self.call(&pool, member, subtasks))
    }

    fn call(&mut self, pool: &Pool, member: usize, subtasks: Vec<Subtask>) -> Result<()> {
        let answers = self.set.send(pool, member, &subtasks)?;
        self.calls.push(OpenCall { peer: pool.members[member].clone(), open: subtasks.into(), answers });
        Ok(())
    }

    /// Fails once the subtask has waited for as long as it may.
    fn wait_for_next_round(&mut self, subtask: &mut Subtask, pool: &Pool) -> Result<()> {
        if let Some(failure) = self.lost_runner.take() {
            return Err(failure);
        }
        // In a pool of one there is nobody to fetch from, so waiting cannot help.
        let (now, patience) =
            (Instant::now(), if pool.members.len() > 1 { self.set.patience() } else { Duration::ZERO });
        if *subtask.give_up_at.get_or_insert(now + patience) <= now {
            return Err(self.set.unrunnable(subtask, pool));
        }
        self.retry_at = Some(now + RETRY_PAUSE);
        Ok(())
    }
}
