//! The rules that move jobs between the queues.
//!
//! Between calls, a job is queued exactly when it has work, and its level lies between the lowest queued
//! priority and its own.

use std::collections::HashMap;
use std::time::Duration;

use crate::job::{Job, Kind, Share, Standing};
use crate::key::JobKey;
use crate::queues::Queues;
use crate::shortcuts::{PATIENCE, Route, Shortcuts};
use crate::tally::{Level, Levels, Tally};
use crate::users::Users;

/// Shares a fixed number of threads among jobs. `T` is a subtask that is ready to run, and `now` is the time
/// since any fixed moment.
///
/// A call takes time logarithmic in the number of jobs with work, plus as much again for each job that it
/// returns to its priority. The scheduler never drops a subtask, unless it is dropped itself.
#[derive(Debug)]
pub struct Scheduler<T> {
    threads: usize,
    lends: bool,
    busy_threads: usize,
    jobs: HashMap<JobKey, Job<T>>,
    queues: Queues,
    shortcuts: Shortcuts,
    users: Users,
    slices: u64,
    tally: Tally,
    next_key: u64,
}

impl<T> Scheduler<T> {
    /// Makes a scheduler with no jobs. If `lends` is set, a thread that would otherwise be idle goes to a job that is
    /// already at its parallelism limit.
    ///
    /// # Panics
    ///
    /// If `threads` is zero.
    pub fn new(threads: usize, lends: bool) -> Self {
        assert!(threads > 0, "a scheduler needs at least one thread");
        let (jobs, queues, shortcuts, users, tally) = Default::default();
        Self {
            threads,
            lends,
            busy_threads: 0,
            jobs,
            queues,
            shortcuts,
            users,
            slices: 0,
            tally,
            next_key: 0,
        }
    }

    /// Adds a job. It affects no other until it has a subtask.
    ///
    /// A priority above 9 counts as 9, and a parallelism of 0 as 1.
    pub fn add_job(&mut self, priority: u8, parallelism: usize, kind: Kind) -> JobKey {
        let key = JobKey(self.next_key);
        self.next_key += 1;
        self.jobs.insert(key, Job::new(Share::new(priority, parallelism), kind));
        key
    }

    /// Adds a job that shares its user's part of its priority's slices with the user's other jobs.
    pub fn add_job_of(&mut self, user: &str, priority: u8, parallelism: usize, kind: Kind) -> JobKey {
        let key = self.add_job(priority, parallelism, kind);
        let state = self.jobs.get_mut(&key).expect("the job has just been added");
        state.user = Some(user.into());
        state.account().into_iter().for_each(|account| self.users.add_job(account));
        key
    }

    /// Changes a job's share, unless it has left. Slices that have started run on.
    ///
    /// With a different priority the job queues as a new one would. Otherwise it keeps its place.
    pub fn set_share(&mut self, job: JobKey, priority: u8, parallelism: usize, now: Duration) {
        let Some(state) = self.jobs.get_mut(&job) else { return };
        let share = Share::new(priority, parallelism);
        if share.priority != state.share.priority {
            if let Standing::Queued(place) = state.standing {
                self.queues.remove(place);
            }
            state.standing = Standing::New;
            state.turns_owed = 0;
            if let Some(account) = state.account() {
                self.users.replace(state.entry.take(), None);
                self.users.remove_job(&account);
                self.users.add_job((share.priority, account.1));
            }
        }
        state.share = share;
        self.settle(job, now);
        self.lift_stranded(|_| 0);
    }

    /// The job leaves. Returns its queued subtasks, so that the caller can drop them outside its lock.
    ///
    /// Threads that the job holds stay busy until [`end_slice`](Self::end_slice).
    pub fn remove_job(&mut self, job: JobKey) -> Vec<T> {
        let Some(mut state) = self.jobs.remove(&job) else { return Vec::new() };
        self.users.replace(state.entry.take(), None);
        state.account().inspect(|account| self.users.remove_job(account));
        self.shortcuts.replace(state.listing, None);
        if let Standing::Queued(place) = state.standing {
            self.queues.remove(place);
            self.lift_stranded(|_| 0);
        }
        state.into_subtasks()
    }

    /// Queues a new subtask behind the job's others, or gives it back if the job has left.
    pub fn submit(&mut self, job: JobKey, subtask: T, now: Duration) -> Result<(), T> {
        let Some(state) = self.jobs.get_mut(&job) else { return Err(subtask) };
        state.unstarted.push_back(subtask);
        self.settle(job, now);
        Ok(())
    }

    /// Queues a started subtask again, behind other resumed ones and ahead of those not yet started, or gives
    /// it back if the job has left.
    ///
    /// When a quantum passes, call this before [`end_slice`](Self::end_slice). In the other order the job may
    /// be without work for a moment, and so lose its place.
    pub fn resume(&mut self, job: JobKey, subtask: T, now: Duration) -> Result<(), T> {
        let Some(state) = self.jobs.get_mut(&job) else { return Err(subtask) };
        state.resumed.push_back(subtask);
        self.settle(job, now);
        Ok(())
    }

    /// Hands a free thread one slice. Returns `None` if no thread is free or no job may take one.
    pub fn start_slice(&mut self, now: Duration) -> Option<(JobKey, T)> {
        if self.busy_threads == self.threads {
            return None;
        }
        let (due, route) = match self.queues.first_eligible() {
            Some((next, priority)) => self.shortcuts.award(next, priority, now),
            // A loan counts towards a turn, so that idle threads too are shared by priority.
            None => (self.queues.first_borrower().filter(|_| self.lends)?, Route::Queues),
        };
        let entry = self.jobs[&due].entry.as_ref();
        let job = entry.map_or(due, |entry| self.users.redirect(entry, route != Route::Queues));
        let level = self.level(job).expect("a queued job has not left");
        let state = self.jobs.get_mut(&job).expect("a queued job has not left");
        let subtask = state.take_subtask().expect("a job with a claim has a ready subtask");
        (self.busy_threads, self.slices) = (self.busy_threads + 1, self.slices + 1);
        state.last_slice = self.slices;
        self.tally.start_slice(job, level, state.share.priority);
        match route {
            Route::Queues => {
                state.starves_at = Some(now + PATIENCE);
                // A slice that was passed on to another user still counts in the turn of the job that was due.
                if self.jobs.get_mut(&due).is_some_and(|due| due.spend_slice(self.threads)) {
                    self.end_turn(due);
                }
            }
            Route::Rescue => (state.starves_at, state.rescues) = (Some(now), state.rescues + 1),
            Route::Extra => {}
        }
        self.settle(job, now);
        Some((job, subtask))
    }

    /// Frees the thread that ran a slice of `job` for `cpu`. The job may have left meanwhile.
    ///
    /// # Panics
    ///
    /// If it finds no started slice to end.
    pub fn end_slice(&mut self, job: JobKey, cpu: Duration, now: Duration) {
        self.replace_thread();
        self.end_overrun(job, cpu, now);
    }

    /// Counts a thread as free although its slice goes on, because the caller has another thread to take its place. The
    /// slice still counts against its job's parallelism, until [`end_overrun`](Self::end_overrun).
    ///
    /// # Panics
    ///
    /// If no thread is busy.
    pub fn replace_thread(&mut self) {
        self.busy_threads = self.busy_threads.checked_sub(1).expect("a slice ends once");
    }

    /// Ends a slice whose thread has been [replaced](Self::replace_thread).
    pub fn end_overrun(&mut self, job: JobKey, cpu: Duration, now: Duration) {
        self.tally.end_slice(job, cpu);
        let Some(state) = self.jobs.get_mut(&job) else { return };
        state.account().inspect(|account| self.users.charge(account, cpu));
        state.threads_held =
            state.threads_held.checked_sub(1).expect("a slice ends for the job it began for");
        state.short_for = state.short_for.saturating_sub(cpu);
        self.settle(job, now);
    }

    /// How many threads the job could hold at once. 0 if it has left.
    pub fn width(&self, job: JobKey) -> usize {
        let limit = |state: &Job<T>| if self.lends { self.threads } else { state.share.parallelism };
        self.jobs.get(&job).map_or(0, limit).min(self.threads)
    }

    /// For how long in all the job has had a ready subtask and no thread. Zero if it has left.
    pub fn waited(&self, job: JobKey, now: Duration) -> Duration {
        self.jobs.get(&job).map_or(Duration::ZERO, |state| state.waited(now))
    }

    /// The queue that the job is in, or would join if it got work now. `None` if it has left.
    pub fn level(&self, job: JobKey) -> Option<u8> {
        let state = self.jobs.get(&job)?;
        let priority = state.share.priority;
        Some(match state.standing {
            Standing::Queued(place) => place.level(),
            Standing::New => self.queues.lowest_level_from(priority).unwrap_or(priority).min(priority),
            // A returning job resumes at the same level with the rest of its turn, but at the back of the queue. So it
            // gets no more turns, and no earlier turns, than if it had stayed. Treating it as new would be wrong in two
            // ways. With no peer to hold it down, it could pause after every turn and never sink. With a peer at the
            // bottom, each wait for the disk would cost it the rest of its round.
            Standing::Away { level } => match self.queues.lowest_priority() {
                Some(lowest) if lowest <= level => level,
                // The lower-priority jobs that made this job sink are gone. Had it stayed, it would have been lifted.
                _ => priority,
            },
        })
    }

    /// What each level holds now, and what has happened there so far.
    pub fn levels(&self) -> Levels {
        std::array::from_fn(|level| Level { jobs: self.queues.length(level), ..self.tally.levels[level] })
    }

    fn end_turn(&mut self, job: JobKey) {
        let level = self.level(job).expect("the job has not left");
        let state = self.jobs.get_mut(&job).expect("the job has not left");
        // A job's level never exceeds its priority, so a priority below this level belongs to another job.
        let lower_job_has_work = self.queues.lowest_priority().is_some_and(|lowest| lowest < level);
        let next = if lower_job_has_work && state.turns_owed == 0 { level - 1 } else { state.share.priority };
        state.turns_owed = state.turns_owed.saturating_sub(1);
        self.tally.end_turn(level, next);
        self.send_to_back(job, next);
    }

    /// Brings the queues and shortcuts up to date after a change to a job's subtasks, threads or share.
    fn settle(&mut self, job: JobKey, now: Duration) {
        let Some(state) = self.jobs.get_mut(&job) else { return };
        state.keep_time(now);
        let listing = state.fresh_listing(job);
        self.shortcuts.replace(std::mem::replace(&mut state.listing, listing), listing);
        let entry = state.fresh_entry(job);
        self.users.replace(std::mem::replace(&mut state.entry, entry.clone()), entry);
        match (state.standing, state.has_work()) {
            (Standing::Queued(place), true) => self.queues.set_claim(place, state.claim()),
            // A job may wait hours for a peer or a client. Other jobs must not sink or start low because of it, so they
            // are lifted as if it had left. They still keep the turns that remained in their round. Otherwise this job
            // could cut their rounds short by pausing after each of its turns.
            (Standing::Queued(place), false) => {
                state.standing = Standing::Away { level: place.level() };
                self.queues.remove(place);
                let bottom = state.share.priority;
                self.lift_stranded(|level| level - bottom + 1);
            }
            (Standing::New | Standing::Away { .. }, true) => {
                let level = self.level(job).expect("the job has not left");
                self.send_to_back(job, level);
            }
            (Standing::New | Standing::Away { .. }, false) => {}
        }
    }

    /// Moves each job whose level is below the lowest queued priority back to its own priority, keeping the jobs'
    /// order.
    fn lift_stranded(&mut self, turns_owed_at: impl Fn(u8) -> u8) {
        while let Some((job, place)) = self.queues.first_stranded() {
            let state = self.jobs.get_mut(&job).expect("a queued job has not left");
            state.turns_owed = turns_owed_at(place.level());
            let priority = state.share.priority;
            self.send_to_back(job, priority);
        }
    }

    fn send_to_back(&mut self, job: JobKey, level: u8) {
        let state = self.jobs.get_mut(&job).expect("a job with work has not left");
        if let Standing::Queued(place) = state.standing {
            self.queues.remove(place);
        }
        let place = self.queues.push(job, state.share.priority, level);
        self.queues.set_claim(place, state.claim());
        state.standing = Standing::Queued(place);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Duration = Duration::ZERO;

    /// Counts the turns in which a job at priority 4 runs 100 short subtasks on two threads.
    fn turns_for_100_subtasks(parallelism: usize, other_priorities: &[u8]) -> usize {
        let mut scheduler = Scheduler::new(2, false);
        let job = scheduler.add_job(4, parallelism, Kind::Background);
        (0..100).for_each(|_| scheduler.submit(job, (), NOW).unwrap());
        for &priority in other_priorities {
            // An odd count makes the others run out of work in the middle of a turn.
            let other = scheduler.add_job(priority, 2, Kind::Background);
            (0..7).for_each(|_| scheduler.submit(other, (), NOW).unwrap());
        }
        let mut turns = 0;
        while let Some((started, ())) = scheduler.start_slice(NOW) {
            turns += usize::from(started == job && scheduler.jobs[&job].slices_in_turn == 0);
            scheduler.end_slice(started, Duration::ZERO, NOW);
        }
        turns
    }

    #[test]
    fn a_hundred_subtasks_take_fifty_turns_alone_or_beside_other_jobs() {
        for others in [&[][..], &[4], &[0], &[9], &[9, 4, 2, 0]] {
            assert_eq!(turns_for_100_subtasks(2, others), 50, "beside {others:?}");
        }
    }

    #[test]
    fn a_round_is_counted_at_the_levels_that_it_passes() {
        let (mut scheduler, slice) = (Scheduler::new(1, false), Duration::from_millis(5));
        for priority in [6, 4] {
            let job = scheduler.add_job(priority, 1, Kind::Background);
            (0..9).for_each(|_| scheduler.submit(job, (), NOW).unwrap());
        }
        for _ in 0..4 {
            let (job, ()) = scheduler.start_slice(NOW).unwrap();
            scheduler.end_slice(job, slice, NOW);
        }
        let counts = |level: Level| (level.jobs, level.turns, level.demotions, level.cpu[6], level.cpu[4]);
        assert_eq!(
            [6, 5, 4].map(|level| counts(scheduler.levels()[level])),
            [(1, 1, 1, slice, NOW), (0, 1, 1, slice, NOW), (1, 2, 0, slice, slice)]
        );
    }

    #[test]
    fn a_turn_is_the_smaller_of_parallelism_and_threads() {
        assert_eq!(turns_for_100_subtasks(1, &[]), 100);
        assert_eq!(turns_for_100_subtasks(64, &[]), 50);
    }
}
