//! A job's access to this worker's threads, memory and spill space.

use std::sync::{Arc, OnceLock};

use datafusion::execution::memory_pool::MemoryReservation;
use dorsal_error::Failure;
use dorsal_exec::python::Interpreter;
use dorsal_exec::spill::{JobSpill, Resources};
use dorsal_model::{JobId, Owner};
use dorsal_scheduler::JobKey;
use tokio_util::sync::CancellationToken;

use super::usage::{Meter, Usage};
use super::{Executor, State};
use crate::memory::JobMemory;

/// What the executor keeps for each job. Unlike [`JobThreads`], it may be dropped under the executor's lock.
pub(super) struct Account {
    pub meter: Arc<Meter>,
    pub memory: Arc<JobMemory>,
    pub spill: Arc<JobSpill>,
    /// Why the monitor stopped the job, if it did.
    verdict: OnceLock<Failure>,
    stopped: CancellationToken,
}

impl Account {
    pub fn new(memory: Arc<JobMemory>, spill: Arc<JobSpill>) -> Self {
        Self {
            meter: Arc::default(),
            memory,
            spill,
            verdict: OnceLock::new(),
            stopped: CancellationToken::new(),
        }
    }

    /// Fails all the job's work on this worker, without waiting for a poll that is running. Returns false if the job was
    /// stopped already.
    pub fn stop(&self, verdict: Failure) -> bool {
        let is_first = self.verdict.set(verdict).is_ok();
        self.stopped.cancel();
        is_first
    }

    pub fn is_stopped(&self) -> bool {
        self.verdict.get().is_some()
    }

    pub async fn until_stopped(&self) -> Failure {
        self.stopped.cancelled().await;
        self.verdict.get().expect("the verdict is set first").clone()
    }
}

/// The job leaves the queues when this is dropped.
pub struct JobThreads {
    pub id: JobId,
    pub owner: Owner,
    pub meter: Arc<Meter>,
    pub resources: Resources,
    pub(super) executor: Arc<Executor>,
    pub(super) key: JobKey,
    pub(super) account: Arc<Account>,
    interpreter: OnceLock<Arc<dyn Interpreter>>,
}

impl JobThreads {
    pub(super) fn new(
        executor: Arc<Executor>,
        id: JobId,
        key: JobKey,
        owner: Owner,
        account: Arc<Account>,
    ) -> Self {
        let resources = Resources { memory: account.memory.clone(), spill: account.spill.clone() };
        Self {
            id,
            owner,
            meter: account.meter.clone(),
            resources,
            executor,
            key,
            account,
            interpreter: OnceLock::new(),
        }
    }

    pub(super) fn interpreter(&self) -> Option<Arc<dyn Interpreter>> {
        let make = self.executor.options.interpreters.as_ref()?;
        Some(self.interpreter.get_or_init(|| make(&self.id, &self.resources)).clone())
    }

    /// How many subtasks to have under way: enough to fill the job's threads while as many wait
    /// for the disk, and no more, since each holds memory.
    pub fn at_once(&self) -> usize {
        self.width() * 2
    }

    /// How many threads the job could hold at once.
    pub fn width(&self) -> usize {
        self.executor
            .state
            .lock()
            .scheduler
            .width(self.key)
            .clamp(1, self.executor.options.limits.threads_per_job())
    }

    /// An empty reservation of the job's memory.
    pub fn reserve(&self, purpose: &str) -> MemoryReservation {
        self.resources.reserve(purpose)
    }

    /// What the job has used since the last call, to be passed on to its coordinator.
    pub fn take_usage(&self) -> Usage {
        self.refresh_meter();
        self.meter.take()
    }

    /// Puts the job's waiting time, peak memory and spilled bytes so far on its meter.
    pub fn refresh_meter(&self) {
        self.update_meter(&mut self.executor.state.lock());
    }

    /// Says whether the id is still this one's. A job that comes back at once gets a new place.
    fn update_meter(&self, State { scheduler, jobs, .. }: &mut State) -> bool {
        let joined = jobs.get_mut(&self.id).filter(|joined| joined.key == self.key);
        joined.map(|joined| joined.update_meter(scheduler, self.executor.now())).is_some()
    }
}

impl Drop for JobThreads {
    fn drop(&mut self) {
        let mut state = self.executor.state.lock();
        if self.update_meter(&mut state) {
            state.jobs.remove(&self.id);
        }
        let waiting = state.scheduler.remove_job(self.key);
        drop(state);
        drop(waiting);
    }
}
