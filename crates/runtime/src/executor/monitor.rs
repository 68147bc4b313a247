//! A thread that watches the polls that are running, and the memory of the process.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{io, thread};

use datafusion::execution::memory_pool::MemoryPool;
use dorsal_allocator::{Alarm, Resident, catch_aborts, return_freed_memory};
use dorsal_error::FailureKind;
use dorsal_model::JobId;

use super::job::Account;
use super::pressure::{self, Pressure};
use super::{Executor, State};

const BUSY_INTERVAL: Duration = Duration::from_millis(5);
const IDLE_INTERVAL: Duration = Duration::from_millis(25);
/// A slice has overrun once it has lasted this many quanta.
const OVERRUN_QUANTA: u32 = 3;
/// How long a stopped job has to free its memory before another job is stopped, and how long the cache stays small.
const SETTLING: Duration = Duration::from_millis(500);
/// How long the other threads have to return their freed memory before a job is stopped.
const TRIM_WAIT: Duration = Duration::from_millis(2);

pub(super) fn start(executor: Arc<Executor>) -> io::Result<()> {
    if executor.options.guards_process {
        catch_aborts();
    }
    let mut monitor = Monitor { executor, last_stop: None, last_raised: None };
    thread::Builder::new().name("monitor".into()).spawn(move || monitor.run()).map(drop)
}

struct Monitor {
    executor: Arc<Executor>,
    last_stop: Option<Instant>,
    last_raised: Option<Instant>,
}

fn is_recent(time: Option<Instant>) -> bool {
    time.is_some_and(|time| time.elapsed() < SETTLING)
}

impl Monitor {
    fn run(&mut self) {
        let executor = self.executor.clone();
        loop {
            let mut state = executor.state.lock();
            if state.stopped {
                return;
            }
            executor.replace_overrunning_threads(executor.options.quantum * OVERRUN_QUANTA, &mut state);
            let (alarms, is_idle) = (alarms(&state), state.jobs.is_empty());
            // Stopping a job wakes its subtasks, which takes the lock.
            drop(state);
            alarms.into_iter().for_each(|(id, job, alarm)| self.answer(&id, &job, alarm));
            if executor.options.guards_process {
                self.relieve();
            }
            thread::sleep(if is_idle { IDLE_INTERVAL } else { BUSY_INTERVAL });
        }
    }

    fn answer(&mut self, id: &JobId, job: &Account, alarm: Alarm) {
        match alarm {
            Alarm::OverAllowance => {
                self.stop_for_memory(id, job, "one step of the job asked for more than the worker has")
            }
            Alarm::Aborting => {
                let message = "the job crashed a worker, by overflowing its stack or by asking for more memory than the \
                               machine has. It is not run again; the worker's log has the last message";
                if job.stop(FailureKind::Crashed.because(message)) {
                    tracing::error!(job = %id, "a job has crashed the worker");
                }
            }
        }
    }

    /// Takes each step only if the milder steps were not enough.
    fn relieve(&mut self) {
        let (limits, budget) = (self.executor.options.limits, self.executor.budget.clone());
        let is_at_least =
            |level| Resident::read().is_some_and(|resident| Pressure::of(resident, limits) >= level);
        if is_at_least(Pressure::Raised) {
            self.return_freed_memory();
            if is_at_least(Pressure::Raised) {
                self.last_raised = Some(Instant::now());
                budget.set_tight(true);
            }
            if is_at_least(Pressure::Critical) && !is_recent(self.last_stop) {
                self.return_freed_memory();
                thread::sleep(TRIM_WAIT);
                if is_at_least(Pressure::Critical) {
                    self.stop_largest_job();
                }
            }
        }
        if self.last_raised.take_if(|time| !is_recent(Some(*time))).is_some() {
            budget.set_tight(false);
        }
    }

    /// Wakes the threads that are idle or paused, since each must return its own.
    fn return_freed_memory(&self) {
        return_freed_memory();
        self.executor.state.lock().polls.wake_paused();
        self.executor.work.notify_all();
    }

    /// A job's size is what it has reserved, or what its open polls have allocated if that is more.
    fn stop_largest_job(&mut self) {
        let (state, limits) = (self.executor.state.lock(), self.executor.options.limits);
        let jobs: Vec<_> = state.jobs.iter().collect();
        let polls_of = |key| state.polls.iter().filter(move |poll| poll.job == key);
        let sizes = jobs.iter().map(|(_, job)| {
            let allocated = polls_of(job.key).map(|poll| poll.watch.net_bytes().max(0) as u64).sum::<u64>();
            allocated.max(job.account.memory.reserved() as u64)
        });
        let sizes: Vec<_> = sizes.collect();
        let Some(at) = pressure::victim(&sizes, limits) else { return };
        let (id, job) = (jobs[at].0.clone(), jobs[at].1.account.clone());
        // A step that goes on allocating without a pause is then held, until the failure has been reported.
        polls_of(jobs[at].1.key).for_each(|poll| poll.watch.allow_only(limits.total_bytes as usize / 32));
        drop(state);
        let cause = format!(
            "a worker was about to run out of memory, and this job held the most, about {} MiB",
            sizes[at] >> 20
        );
        self.stop_for_memory(&id, &job, &cause);
    }

    fn stop_for_memory(&mut self, id: &JobId, job: &Account, cause: &str) {
        self.last_stop = Some(Instant::now());
        let limit = self.executor.options.limits.total_bytes >> 20;
        let message = format!(
            "{cause}. The worker's memory limit is {limit} MiB, so it stopped the job, which is not run again. Build \
             smaller values, or raise the pool's memory limit"
        );
        if job.stop(FailureKind::OutOfMemory.because(message)) {
            self.executor.counts.jobs_stopped_for_memory.fetch_add(1, Relaxed);
            tracing::warn!(job = %id, cause, "stopped a job to stay within the memory limit");
        }
    }
}

/// The jobs that have raised an alarm and have not been stopped yet.
fn alarms(state: &State) -> Vec<(JobId, Arc<Account>, Alarm)> {
    let raised = state.polls.iter().filter_map(|poll| {
        let alarm = poll.watch.alarm()?;
        let (id, job) =
            state.jobs.iter().find(|(_, job)| job.key == poll.job && !job.account.is_stopped())?;
        Some((id.clone(), job.account.clone(), alarm))
    });
    raised.collect()
}
