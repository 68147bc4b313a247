//! One job's share, its ready subtasks and its progress through a turn.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use crate::key::JobKey;
use crate::queues::{Claim, Place, TOP_LEVEL};
use crate::shortcuts::{Listing, PATIENCE, SHORT_CPU};
use crate::users::{Account, Entry};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A client waits for it, so it gets extra slices while it is short.
    Interactive,
    Background,
}

/// How much of the worker a job may have.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Share {
    pub priority: u8,
    pub parallelism: usize,
}

impl Share {
    /// Users' values are validated before they get here. Clamping keeps a slip from hanging a job, or from
    /// panicking under the lock that every thread needs.
    pub fn new(priority: u8, parallelism: usize) -> Self {
        Self { priority: priority.min(TOP_LEVEL), parallelism: parallelism.max(1) }
    }
}

/// Where a job is in relation to the queues.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Standing {
    /// The job has not yet had work at its present priority.
    New,
    /// The job has work, and is queued at this place.
    Queued(Place),
    /// The job ran out of work at this level.
    Away { level: u8 },
}

#[derive(Debug)]
pub(crate) struct Job<T> {
    pub share: Share,
    /// Set if the job takes part in its user's share.
    pub user: Option<Arc<str>>,
    /// The job's current entry among its user's jobs, if it has one.
    pub entry: Option<Entry>,
    /// The number of the last slice that the job started.
    pub last_slice: u64,
    pub standing: Standing,
    /// Ready subtasks that have run before. They go first because they hold memory.
    pub resumed: VecDeque<T>,
    pub unstarted: VecDeque<T>,
    pub threads_held: usize,
    pub slices_in_turn: usize,
    /// Turns that the job takes before it sinks again. They make up for turns that it lost when another job's pause cut
    /// its round short.
    pub turns_owed: u8,
    /// How much more CPU time the job may use and still count as a short query.
    pub short_for: Duration,
    /// When the job starts to count as starving, unless the queues serve it first. A rescue resets this to the present.
    pub starves_at: Option<Duration>,
    pub rescues: u64,
    /// The job's current entry in the shortcuts, if it has one.
    pub listing: Option<Listing>,
    waited: Duration,
    waiting_since: Option<Duration>,
}

impl<T> Job<T> {
    pub fn new(share: Share, kind: Kind) -> Self {
        Self {
            share,
            user: None,
            entry: None,
            last_slice: 0,
            standing: Standing::New,
            resumed: VecDeque::new(),
            unstarted: VecDeque::new(),
            threads_held: 0,
            slices_in_turn: 0,
            turns_owed: 0,
            short_for: if kind == Kind::Interactive { SHORT_CPU } else { Duration::ZERO },
            starves_at: None,
            rescues: 0,
            listing: None,
            waited: Duration::ZERO,
            waiting_since: None,
        }
    }

    pub fn has_work(&self) -> bool {
        self.threads_held > 0 || self.has_ready_subtask()
    }

    pub fn claim(&self) -> Claim {
        match self.has_ready_subtask() {
            true if self.threads_held < self.share.parallelism => Claim::Thread,
            true => Claim::Loan,
            false => Claim::Nothing,
        }
    }

    /// Starts or stops the job's waiting and starvation timers after a change to its subtasks or threads.
    pub fn keep_time(&mut self, now: Duration) {
        self.waited = self.waited(now);
        self.waiting_since = (self.threads_held == 0 && self.has_ready_subtask()).then_some(now);
        if self.has_work() {
            self.starves_at.get_or_insert(now + PATIENCE);
        } else {
            // Time without work does not count towards starvation. But a job that is already starving stays so, or it
            // would wait another second after each read.
            self.starves_at.take_if(|at| *at > now);
        }
    }

    pub fn waited(&self, now: Duration) -> Duration {
        self.waited + self.waiting_since.map_or(Duration::ZERO, |since| now.saturating_sub(since))
    }

    /// The entry that the job should now have in the shortcuts.
    pub fn fresh_listing(&self, job: JobKey) -> Option<Listing> {
        let starves_at = self.starves_at.filter(|_| self.claim() == Claim::Thread)?;
        let (priority, short_for) = (self.share.priority, self.short_for);
        Some(Listing { priority, starves_at, rescues: self.rescues, job, short_for })
    }

    pub fn account(&self) -> Option<Account> {
        Some((self.share.priority, self.user.clone()?))
    }

    /// The entry that the job should now have among its user's jobs.
    pub fn fresh_entry(&self, job: JobKey) -> Option<Entry> {
        let account = self.account().filter(|_| self.claim() == Claim::Thread)?;
        Some(Entry { account, last_slice: self.last_slice, job })
    }

    /// Takes the next ready subtask, and a thread for it.
    pub fn take_subtask(&mut self) -> Option<T> {
        let subtask = self.resumed.pop_front().or_else(|| self.unstarted.pop_front())?;
        self.threads_held += 1;
        Some(subtask)
    }

    /// Counts one slice against the job's turn, and says whether it was the last.
    pub fn spend_slice(&mut self, threads: usize) -> bool {
        self.slices_in_turn += 1;
        // The count can pass the turn's length if parallelism was lowered during the turn.
        let turn_is_over = self.slices_in_turn >= self.share.parallelism.min(threads);
        if turn_is_over {
            self.slices_in_turn = 0;
        }
        turn_is_over
    }

    pub fn into_subtasks(self) -> Vec<T> {
        self.resumed.into_iter().chain(self.unstarted).collect()
    }

    fn has_ready_subtask(&self) -> bool {
        !self.resumed.is_empty() || !self.unstarted.is_empty()
    }
}
