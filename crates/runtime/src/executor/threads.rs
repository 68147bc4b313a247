//! Runs slices on operating-system threads.
//!
//! The scheduler decides how many slices run at once. A thread whose poll has paused or overrun is outside that number,
//! and another thread takes its place. Spare threads end once they have been idle for a while.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use std::{io, mem};

use async_task::Runnable;
use dorsal_allocator::{Watch, is_trim_due, trim};
use dorsal_exec::pace;
use dorsal_scheduler::JobKey;
use parking_lot::MutexGuard;

use super::pressure::poll_allowance_bytes;
use super::{Executor, State};

/// Address space, not memory. Dropping the syntax tree of a long expression recurses that deep.
const STACK_BYTES: usize = 256 << 20;
/// With this many paused polls, further polls run on instead of pausing.
const MOST_PAUSED: usize = 512;
/// How many overrunning threads may be replaced for each thread of the scheduler. Each takes CPU from the other jobs.
const MOST_OVERRUNS_PER_THREAD: usize = 4;
const SPARE_PATIENCE: Duration = Duration::from_secs(2);

thread_local! {
    /// The poll that this thread is in.
    static CURRENT: Cell<Option<PollId>> = const { Cell::new(None) };
    static WATCH: Arc<Watch> = Arc::default();
}

type PollId = u64;

pub(super) enum Work {
    Poll(Runnable),
    /// Lets a paused poll go on.
    Resume(PollId),
}

/// A poll that has begun and not returned.
pub(super) struct OpenPoll {
    pub job: JobKey,
    pub watch: Arc<Watch>,
    thread: Thread,
    phase: Phase,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// It has had a slice since this time.
    Running(Instant),
    /// The same, but another thread has taken its place in the scheduler.
    Overrun(Instant),
    Paused,
    /// It was stopped while paused, and is returning without a slice.
    Stopped,
}

#[derive(Default)]
pub(super) struct Polls {
    open: HashMap<PollId, OpenPoll>,
    next: PollId,
    /// All threads, whether or not they are in a poll.
    threads: usize,
}

impl Polls {
    pub fn iter(&self) -> impl Iterator<Item = &OpenPoll> {
        self.open.values()
    }

    /// Makes each paused poll check whether it has been stopped.
    pub fn wake_paused(&self) {
        self.iter().filter(|poll| poll.phase == Phase::Paused).for_each(|poll| poll.thread.unpark());
    }

    fn count(&self, is_counted: fn(Phase) -> bool) -> usize {
        self.iter().filter(|poll| is_counted(poll.phase)).count()
    }

    /// The threads that are idle, or hold one of the scheduler's places.
    fn available_threads(&self) -> usize {
        self.threads - self.count(|phase| !matches!(phase, Phase::Running(_)))
    }
}

/// The net bytes that this thread's poll has allocated.
pub(super) fn allocated_bytes() -> isize {
    WATCH.with(|watch| watch.net_bytes())
}

impl Executor {
    /// Starts threads until `wanted` are available.
    pub(super) fn keep_threads(self: &Arc<Self>, wanted: usize, state: &mut State) -> io::Result<()> {
        for _ in state.polls.available_threads()..wanted {
            let executor = self.clone();
            thread::Builder::new().name("executor".into()).stack_size(STACK_BYTES).spawn(move || {
                let _context = executor.runtime.enter();
                executor.run_slices();
            })?;
            state.polls.threads += 1;
        }
        Ok(())
    }

    fn run_slices(&self) {
        let mut state = self.state.lock();
        while !state.stopped {
            if is_trim_due() {
                MutexGuard::unlocked(&mut state, trim);
            }
            if let Some(work) = state.abandoned.pop() {
                MutexGuard::unlocked(&mut state, || drop(work));
            } else if let Some((job, work)) = state.scheduler.start_slice(self.now()) {
                match work {
                    Work::Poll(subtask) => self.poll(&mut state, job, subtask),
                    Work::Resume(id) => {
                        match state.polls.open.get_mut(&id).filter(|poll| poll.phase == Phase::Paused) {
                            Some(poll) => {
                                poll.phase = Phase::Running(Instant::now());
                                poll.thread.unpark();
                            }
                            None => state.scheduler.end_slice(job, Duration::ZERO, self.now()),
                        }
                    }
                }
            } else if state.stopped {
                break;
            } else if state.polls.available_threads() <= self.options.threads {
                self.work.wait(&mut state);
            } else if self.work.wait_for(&mut state, SPARE_PATIENCE).timed_out()
                && state.polls.available_threads() > self.options.threads
            {
                break;
            }
        }
        state.polls.threads -= 1;
    }

    fn poll(&self, state: &mut MutexGuard<'_, State>, job: JobKey, subtask: Runnable) {
        let (id, start, watch) = (state.polls.next, Instant::now(), WATCH.with(Arc::clone));
        let open =
            OpenPoll { job, watch: watch.clone(), thread: thread::current(), phase: Phase::Running(start) };
        state.polls.next += 1;
        state.polls.open.insert(id, open);
        let allowance =
            if self.options.guards_process { poll_allowance_bytes(self.options.limits) } else { usize::MAX };
        MutexGuard::unlocked(state, || {
            CURRENT.set(Some(id));
            watch.during(allowance, || pace::until(start + self.options.quantum, || subtask.run()));
            CURRENT.set(None);
        });
        self.end_slice(state, id, Phase::Stopped);
        state.polls.open.remove(&id);
    }

    /// Ends the poll's slice if it has one, and moves the poll to the phase `next`.
    fn end_slice(&self, State { scheduler, polls, .. }: &mut State, id: PollId, next: Phase) {
        let poll = polls.open.get_mut(&id).expect("only its own thread closes a poll");
        match mem::replace(&mut poll.phase, next) {
            Phase::Running(start) => scheduler.end_slice(poll.job, start.elapsed(), self.now()),
            Phase::Overrun(start) => scheduler.end_overrun(poll.job, start.elapsed(), self.now()),
            Phase::Paused | Phase::Stopped => {}
        }
        // This thread may go to another job, and leave this one free to take an idle thread.
        self.work.notify_one();
    }

    /// Ends this thread's slice in the middle of a poll, and blocks until the poll has its next slice. Returns that
    /// slice's deadline, or `None` as soon as the work is dropped.
    pub(super) fn pause(self: &Arc<Self>, job: JobKey, is_dropped: &AtomicBool) -> Option<Instant> {
        let (id, mut state) = (CURRENT.get()?, self.state.lock());
        let is_over = |state: &State| state.stopped || is_dropped.load(Ordering::Relaxed);
        if is_over(&state) {
            return None;
        }
        let is_running = matches!(state.polls.open[&id].phase, Phase::Running(_));
        if state.polls.count(|phase| phase == Phase::Paused) < MOST_PAUSED
            && self.keep_threads(self.options.threads + usize::from(is_running), &mut state).is_ok()
            && state.scheduler.resume(job, Work::Resume(id), self.now()).is_ok()
        {
            self.end_slice(&mut state, id, Phase::Paused);
            while state.polls.open[&id].phase == Phase::Paused {
                if is_over(&state) {
                    self.end_slice(&mut state, id, Phase::Stopped);
                    return None;
                }
                MutexGuard::unlocked(&mut state, || {
                    trim();
                    thread::park();
                });
            }
        }
        Some(Instant::now() + self.options.quantum)
    }

    /// Gives the place of each thread whose slice has lasted `too_long` to another thread. The slice cannot be stopped,
    /// but the other jobs then only share the CPU with it, instead of waiting for its end.
    pub(super) fn replace_overrunning_threads(self: &Arc<Self>, too_long: Duration, state: &mut State) {
        let late = state.polls.open.iter().filter_map(|(&id, poll)| match poll.phase {
            Phase::Running(start) if start.elapsed() > too_long => Some((id, start)),
            _ => None,
        });
        for (id, start) in late.collect::<Vec<_>>() {
            let overruns = state.polls.count(|phase| matches!(phase, Phase::Overrun(_)));
            if overruns >= self.options.threads * MOST_OVERRUNS_PER_THREAD
                || self.keep_threads(self.options.threads + 1, state).is_err()
            {
                return;
            }
            state.polls.open.entry(id).and_modify(|poll| poll.phase = Phase::Overrun(start));
            state.scheduler.replace_thread();
            self.counts.overruns.fetch_add(1, Ordering::Relaxed);
            self.work.notify_one();
        }
    }
}
