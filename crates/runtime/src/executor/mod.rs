//! The threads that do all of a worker's CPU work, in the order that the scheduler decides.
//!
//! A subtask is a future, and a slice is usually one poll of it. A future that waits for the disk or the network has
//! returned from its poll, so it holds no thread.
//!
//! - `job` is a job's handle on the executor, and `task` turns one of its futures into work.
//! - `threads` runs the slices. It has more threads than may run at once, so that a poll can pause in the middle.
//! - `monitor` watches over the running polls. It replaces a thread whose slice overruns, and stops a job that endangers
//!   the process, as `pressure` decides.

mod job;
mod monitor;
mod occupy;
mod pressure;
mod task;
mod threads;
mod usage;

use std::collections::HashMap;
use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_task::Runnable;
use datafusion::execution::memory_pool::MemoryPool;
use dorsal_exec::python::Interpreter;
use dorsal_exec::spill::{Resources, SpillSpace};
use dorsal_model::{JobId, Owner, Share};
use dorsal_scheduler::{JobKey, Kind, Levels, Scheduler};
use parking_lot::{Condvar, Mutex};
use tokio::runtime::Handle;
use tokio::time::Instant;

use self::job::Account;
pub use self::job::JobThreads;
pub use self::occupy::{block_on, occupy};
use self::threads::{Polls, Work};
pub use self::usage::{JobLevel, Meter, Usage};
use crate::limits::MemoryLimits;
use crate::memory::MemoryBudget;

pub struct ExecutorOptions {
    pub threads: usize,
    /// Whether a thread that no job may take goes to a job beyond its parallelism.
    pub lend_idle_threads: bool,
    /// Whether the users of one priority get equal shares, instead of its jobs.
    pub share_by_user: bool,
    /// How long one slice may run.
    pub quantum: Duration,
    pub limits: MemoryLimits,
    /// Whether the process is this worker's alone, so that its resident memory must stay within `limits`.
    pub guards_process: bool,
    /// See [`Platform::has_threads`](crate::Platform::has_threads).
    pub has_threads: bool,
    pub interpreters: Option<Interpreters>,
}

/// Makes what runs a job's Python. It is called when the job first needs that.
pub type Interpreters = Box<dyn Fn(&JobId, &Resources) -> Arc<dyn Interpreter> + Send + Sync>;

pub struct Executor {
    state: Mutex<State>,
    work: Condvar,
    options: ExecutorOptions,
    budget: Arc<MemoryBudget>,
    spill: Arc<SpillSpace>,
    runtime: Handle,
    epoch: Instant,
    pub counts: MonitorCounts,
}

/// How often the monitor has had to step in.
#[derive(Default)]
pub struct MonitorCounts {
    pub overruns: AtomicU64,
    pub jobs_stopped_for_memory: AtomicU64,
}

struct State {
    scheduler: Scheduler<Work>,
    jobs: HashMap<JobId, Joined>,
    polls: Polls,
    /// Work that was stopped. It is dropped ahead of any slice, so that a job at the lowest
    /// priority gives its memory back as soon as any other.
    abandoned: Vec<Box<dyn Send>>,
    stopped: bool,
}

struct Joined {
    key: JobKey,
    job: Weak<JobThreads>,
    account: Arc<Account>,
    /// How much of the scheduler's count of its waiting is on the meter.
    waited: Duration,
}

impl Joined {
    fn update_meter(&mut self, scheduler: &Scheduler<Work>, now: Duration) {
        let before = std::mem::replace(&mut self.waited, scheduler.waited(self.key, now));
        self.account.meter.add(Usage {
            waited: self.waited.saturating_sub(before),
            peak_memory_bytes: self.account.memory.peak_bytes() as u64,
            spilled_bytes: self.account.spill.take_written_bytes(),
            ..Usage::default()
        });
    }
}

impl Executor {
    /// Subtasks use the calling Tokio runtime for their IO.
    pub fn start(
        options: ExecutorOptions,
        budget: Arc<MemoryBudget>,
        spill: Arc<SpillSpace>,
    ) -> io::Result<Arc<Self>> {
        task::keep_children_scheduled();
        let (scheduler, (jobs, polls, abandoned)) =
            (Scheduler::new(options.threads, options.lend_idle_threads), Default::default());
        let executor = Arc::new(Self {
            state: Mutex::new(State { scheduler, jobs, polls, abandoned, stopped: false }),
            work: Condvar::new(),
            options,
            budget,
            spill,
            runtime: Handle::current(),
            epoch: Instant::now(),
            counts: MonitorCounts::default(),
        });
        if executor.options.has_threads {
            executor.keep_threads(executor.options.threads, &mut executor.state.lock())?;
            monitor::start(executor.clone())?;
        }
        Ok(executor)
    }

    /// Drops all waiting work. Each thread ends after its current slice.
    pub fn stop(&self) {
        let mut state = self.state.lock();
        state.stopped = true;
        state.polls.wake_paused();
        let (jobs, abandoned) = (std::mem::take(&mut state.jobs), std::mem::take(&mut state.abandoned));
        let waiting: Vec<_> = jobs.into_values().map(|job| state.scheduler.remove_job(job.key)).collect();
        drop(state);
        drop((waiting, abandoned));
        self.work.notify_all();
    }

    /// Adds a job to the queues. All its work on this worker shares one place there, so a second call gives the same one.
    pub fn join(self: &Arc<Self>, id: &JobId, share: Share, kind: Kind, owner: &Owner) -> Arc<JobThreads> {
        let mut state = self.state.lock();
        if let Some(joined) = state.jobs.get(id).and_then(|joined| joined.job.upgrade()) {
            return joined;
        }
        let (priority, parallelism) = (share.priority, share.parallelism.into());
        let key = match self.options.share_by_user {
            true => state.scheduler.add_job_of(&owner.user, priority, parallelism, kind),
            false => state.scheduler.add_job(priority, parallelism, kind),
        };
        let account = Arc::new(Account::new(self.budget.for_job(owner.clone()), self.spill.for_job()));
        let job = Arc::new(JobThreads::new(self.clone(), id.clone(), key, owner.clone(), account.clone()));
        state
            .jobs
            .insert(id.clone(), Joined { key, job: Arc::downgrade(&job), account, waited: Duration::ZERO });
        job
    }

    pub fn set_share(&self, id: &JobId, share: Share) {
        let mut state = self.state.lock();
        if let Some(key) = state.jobs.get(id).map(|joined| joined.key) {
            state.scheduler.set_share(key, share.priority, share.parallelism.into(), self.now());
            self.work.notify_all();
        }
    }

    /// The level of every job that has work on this worker. It also brings their meters up to date.
    pub fn job_levels(&self) -> Vec<JobLevel> {
        let State { scheduler, jobs, .. } = &mut *self.state.lock();
        let job_levels = jobs.iter_mut().filter_map(|(id, joined)| {
            joined.update_meter(scheduler, self.now());
            let (level, Account { meter, memory, .. }) = (scheduler.level(joined.key)?, &*joined.account);
            Some(JobLevel {
                job: id.clone(),
                level,
                usage: meter.get(),
                memory_bytes: memory.reserved() as u64,
            })
        });
        job_levels.collect()
    }

    pub fn levels(&self) -> Levels {
        self.state.lock().scheduler.levels()
    }

    /// Only under the lock, so that the scheduler never sees time go back.
    fn now(&self) -> Duration {
        self.epoch.elapsed()
    }

    fn enqueue(&self, job: JobKey, subtask: Runnable, started: bool) {
        let mut state = self.state.lock();
        let refused = match (state.stopped, started) {
            (true, _) => Err(Work::Poll(subtask)),
            _ if !self.options.has_threads => return drop(Handle::current().spawn(async { subtask.run() })),
            (false, true) => state.scheduler.resume(job, Work::Poll(subtask), self.now()),
            (false, false) => state.scheduler.submit(job, Work::Poll(subtask), self.now()),
        };
        // Dropping a subtask can drop its job, which takes the lock.
        drop(state);
        drop(refused);
        self.work.notify_one();
    }

    fn abandon(&self, work: Box<dyn Send>) {
        let mut state = self.state.lock();
        if state.stopped || !self.options.has_threads {
            drop(state);
            return drop(work);
        }
        state.abandoned.push(work);
        self.work.notify_one();
    }
}

#[cfg(test)]
mod tests;
