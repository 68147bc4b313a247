//! What `spec.after` means for a Job that has not started.

use std::collections::{HashMap, HashSet};

use dorsal_crds::{Job, Phase};

use crate::Stop;

/// A message lists no more Jobs than this.
const MAX_NAMES: usize = 8;

/// What matters about a Job to those that are after it.
#[derive(Clone, Copy)]
pub enum JobState<'a> {
    /// With the Jobs that it is itself after.
    Unstarted(&'a [String]),
    Started,
    /// A stream that has not ended. It never succeeds.
    Endless,
    Succeeded,
    Failed,
    Cancelled,
}

impl<'a> From<&'a Job> for JobState<'a> {
    fn from(job: &'a Job) -> Self {
        match job.phase() {
            Phase::Succeeded => Self::Succeeded,
            Phase::Failed => Self::Failed,
            Phase::Cancelled => Self::Cancelled,
            _ if job.spec.stream.is_some() => Self::Endless,
            _ if job.is_unstarted() => Self::Unstarted(&job.spec.after),
            _ => Self::Started,
        }
    }
}

#[derive(Debug, PartialEq)]
pub enum Readiness {
    Ready,
    /// The wait ends by itself.
    Waiting {
        reason: &'static str,
        message: String,
    },
    /// Only a user can end the wait.
    Stuck {
        reason: &'static str,
        message: String,
    },
    Failed(Stop),
}

pub struct Dependencies<'a> {
    jobs: HashMap<&'a str, JobState<'a>>,
    /// The Jobs that are in a cycle, or are after one that is.
    deadlocked: HashSet<&'a str>,
    /// The Jobs that are missing or endless, and those that are after them, directly or not.
    hopeless: HashSet<&'a str>,
}

impl<'a> Dependencies<'a> {
    /// Takes every Job that exists, by name.
    pub fn new(jobs: impl IntoIterator<Item = (&'a str, JobState<'a>)>) -> Self {
        let jobs: HashMap<_, _> = jobs.into_iter().collect();
        let (mut blockers, mut followers) =
            (HashMap::<&str, usize>::new(), HashMap::<&str, Vec<&str>>::new());
        for (&name, state) in &jobs {
            for earlier in state.awaits() {
                *blockers.entry(name).or_default() += 1;
                followers.entry(earlier).or_default().push(name);
            }
        }

        let never_succeeds = |name: &&str| matches!(jobs.get(name), None | Some(JobState::Endless));
        let (mut causes, mut hopeless): (Vec<_>, _) =
            (followers.keys().copied().filter(never_succeeds).collect(), HashSet::new());
        while let Some(cause) = causes.pop() {
            causes.extend(followers.get(cause).into_iter().flatten().filter(|name| hopeless.insert(**name)));
        }

        // A topological sort removes every Job that could start once the others have ended. Cycles are what remains.
        let mut free: Vec<_> =
            followers.keys().copied().filter(|name| !blockers.contains_key(name)).collect();
        while let Some(name) = free.pop() {
            for follower in followers.remove(name).unwrap_or_default() {
                match blockers.get_mut(follower) {
                    Some(left @ 2..) => *left -= 1,
                    _ => free.extend(blockers.remove(follower).map(|_| follower)),
                }
            }
        }
        Self { jobs, deadlocked: blockers.into_keys().collect(), hopeless }
    }

    pub(crate) fn has_job(&self, name: &str) -> bool {
        self.jobs.contains_key(name)
    }

    /// For the Job `name`, which is after the Jobs `after`.
    pub fn readiness(&self, name: &str, after: &[String]) -> Readiness {
        let (mut waits, mut is_stuck) = (Vec::new(), false);
        for earlier in after {
            let state = self.jobs.get(&**earlier);
            is_stuck |= matches!(state, None | Some(JobState::Endless)) || self.hopeless.contains(&**earlier);
            match state {
                Some(JobState::Succeeded) => {}
                Some(JobState::Failed) => {
                    return Readiness::Failed(Stop::dependency_failed(earlier, "failed"));
                }
                Some(JobState::Cancelled) => {
                    return Readiness::Failed(Stop::dependency_failed(earlier, "was cancelled"));
                }
                Some(JobState::Unstarted(_) | JobState::Started | JobState::Endless) => {
                    waits.push(earlier.clone())
                }
                None => waits.push(format!("{earlier} (which does not exist)")),
            }
        }
        if let Some(cycle) = self.cycle(name, after) {
            let message = format!("spec.after leads into a cycle: {cycle}; cancel or delete a Job in it");
            return Readiness::Stuck { reason: "DependencyCycle", message };
        }
        if waits.is_empty() {
            return Readiness::Ready;
        }
        if waits.len() > MAX_NAMES {
            waits.truncate(MAX_NAMES);
            waits.push("and more".into());
        }
        let (reason, message) = ("WaitingForJobs", format!("waiting for Job {}", waits.join(", ")));
        if is_stuck { Readiness::Stuck { reason, message } } else { Readiness::Waiting { reason, message } }
    }

    /// The path from the Job into a cycle and round it, if there is one.
    fn cycle(&self, name: &str, after: &[String]) -> Option<String> {
        let (mut path, mut after) = (vec![name], after);
        while path.len() <= MAX_NAMES {
            let next = after.iter().find(|name| self.deadlocked.contains(name.as_str()))?;
            let is_closed = path.contains(&next.as_str());
            path.push(next);
            if is_closed {
                return Some(path.join(" after "));
            }
            after = self.jobs.get(&**next)?.awaits();
        }
        Some(format!("{} and so on", path.join(" after ")))
    }
}

impl<'a> JobState<'a> {
    fn awaits(self) -> &'a [String] {
        if let Self::Unstarted(after) = self { after } else { &[] }
    }
}
