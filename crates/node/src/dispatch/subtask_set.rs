//! What the dispatcher needs to know of one kind of subtask.

use std::sync::Arc;
use std::time::Duration;

use dorsal_cluster::{Peer, Pool};
use dorsal_error::{Failure, Result};
use dorsal_model::WorkerId;
use futures::stream::BoxStream;
use tokio::time::Instant;

/// A subtask that has not succeeded yet.
pub(crate) struct Subtask {
    /// Its position in the set, and so in the order of outputs.
    pub number: usize,
    /// The workers that have failed it in this round. A new round gives every worker another try.
    pub failures: Vec<(WorkerId, Failure)>,
    /// Set once a whole round has failed.
    pub(super) give_up_at: Option<Instant>,
}

impl Subtask {
    pub fn has_failed_on(&self, worker: &WorkerId) -> bool {
        self.failures.iter().any(|(failed, _)| failed == worker)
    }

    pub fn is_first_try(&self) -> bool {
        self.failures.is_empty() && self.give_up_at.is_none()
    }
}

/// How one subtask ended.
pub(crate) enum Answer<T> {
    Done(T),
    Failed(Failure),
}

/// An answer for each subtask of one call, in order. An error ends the call, and fails all that are left.
pub(crate) type Answers<T> = BoxStream<'static, Result<Answer<T>>>;

pub(crate) trait SubtaskSet: Send + Sync + 'static {
    type Output: Send + 'static;

    fn count(&self) -> usize;

    /// With a limit, each subtask gets a call of its own, when its worker has fewer than that many. So a quick worker
    /// takes more of them. Without one, a single call carries all of a worker's subtasks.
    fn calls_per_worker(&self) -> Option<usize> {
        None
    }

    /// How long a subtask that no worker can run waits for one to return or catch up.
    fn patience(&self) -> Duration;

    /// The position in `pool` of the worker for the subtask's next try. `loads` has each member's load, or `None` if the
    /// member cannot take subtasks now.
    fn choose(&self, subtask: &Subtask, pool: &Pool, loads: &[Option<usize>]) -> Option<usize>;

    /// Nothing must happen while the answers are not polled, since that is what holds back a quick worker.
    fn send(&self, pool: &Pool, member: usize, subtasks: &[Subtask]) -> Result<Answers<Self::Output>>;

    /// The memory that an output holds while it waits for the reader.
    fn output_bytes(output: &Self::Output) -> usize;

    /// Called once for each subtask, with the output that counts.
    fn completed(&self, number: usize, worker: &Arc<Peer>, output: &Self::Output);

    /// The job's error, when no worker is left to try.
    fn unrunnable(&self, subtask: &Subtask, pool: &Pool) -> Failure;
}
