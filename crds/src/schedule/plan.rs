//! Decides, from a ScheduledJob and its runs, which runs to make and which to stop or delete.
//!
//! The operator and `dorsal serve` both follow it. The status must be stored after the run is made.

use std::cmp::Reverse;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::LocalObjectReference;
use kube::ResourceExt;

use super::{
    Calendar, ConcurrencyPolicy, LastRun, ScheduledJob, ScheduledJobStatus, Trigger, run_name, successes,
    trigger,
};
use crate::conditions::{self, Cause, READY, STALLED, time};
use crate::{Job, Phase};

/// More missed times than this are worth a warning.
const MANY_MISSED: usize = 100;
const RUN_IS_STUCK: &str = "RunIsStuck";

#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub name: String,
    pub phase: Phase,
    pub end: Option<Timestamp>,
    /// The time for which it was made.
    pub time: Option<Timestamp>,
    pub trigger: Option<Trigger>,
    /// The message of its status.
    pub message: String,
    /// What it waits for, if that is likely a mistake: a table, source, pool or Job that is not there.
    pub lacks: Option<String>,
    /// Whether it has got as far as a subtask.
    pub is_under_way: bool,
    /// Whether the template has changed since it was made.
    pub is_outdated: bool,
}

impl Run {
    pub fn new(name: String, phase: Phase, end: Option<Timestamp>) -> Self {
        let (time, trigger, message, lacks, is_under_way, is_outdated) = Default::default();
        Self { name, phase, end, time, trigger, message, lacks, is_under_way, is_outdated }
    }
}

#[derive(Debug, Default)]
pub struct Plan {
    pub start: Vec<Job>,
    pub cancel: Vec<String>,
    pub delete: Vec<String>,
    /// As it is once `start` has been made.
    pub status: ScheduledJobStatus,
    /// A reason and a message, if that is news.
    pub warning: Option<(&'static str, String)>,
}

/// It must be asked again at `status.nextScheduleTime`, and whenever a run changes.
pub fn plan(scheduled: &ScheduledJob, runs: &[Run], now: Timestamp) -> Plan {
    let mut plan = Plan { status: scheduled.status.clone().unwrap_or_default(), ..Plan::default() };
    plan.record(scheduled, runs);
    plan.note_schedule(scheduled, now);
    plan.delete = beyond_history(scheduled, runs);
    plan.status.next_schedule_time = None;
    let calendar = scheduled.spec.calendar();
    if let Ok(calendar) = &calendar {
        let succeeded = runs.iter().filter(|run| run.phase == Phase::Succeeded).filter_map(|run| run.time);
        successes::remember(&mut plan.status.succeeded, succeeded, calendar);
        plan.start = trigger::advance(&mut plan.status.triggers, scheduled, calendar, runs);
    }
    let (reason, message) = match calendar {
        Err(fault) => ("InvalidSchedule", fault.to_string()),
        Ok(_) if scheduled.spec.suspend => ("Suspended", "spec.suspend is set".into()),
        Ok(calendar) => match plan.hold_for_stuck_run(runs) {
            Some(message) => (RUN_IS_STUCK, message),
            None => plan.follow(scheduled, &calendar, runs, now),
        },
    };
    let was_said =
        conditions::find(&plan.status.conditions, READY).is_some_and(|said| said.message == message);
    if ["InvalidSchedule", "MissedSchedule", RUN_IS_STUCK].contains(&reason) && !was_said {
        plan.warning = Some((reason, message.clone()));
    }
    plan.status.say(!["InvalidSchedule", RUN_IS_STUCK].contains(&reason), reason, &message, scheduled, now);
    plan
}

impl ScheduledJobStatus {
    pub fn say(&mut self, is_ready: bool, reason: &str, message: &str, of: &ScheduledJob, now: Timestamp) {
        self.observed_generation = of.metadata.generation.unwrap_or_default();
        let cause = Cause { reason, message, generation: self.observed_generation, now };
        conditions::set(&mut self.conditions, READY, is_ready, cause);
        conditions::set(&mut self.conditions, STALLED, !is_ready, cause);
    }
}

impl Plan {
    fn record(&mut self, scheduled: &ScheduledJob, runs: &[Run]) {
        let open = runs.iter().filter(|run| !run.phase.is_final());
        self.status.active = open.map(|run| LocalObjectReference { name: run.name.clone() }).collect();
        let successes = runs.iter().filter(|run| run.phase == Phase::Succeeded).filter_map(|run| run.end);
        self.status.last_successful_time =
            successes.map(time).chain(self.status.last_successful_time.take()).max();
        let timed = runs.iter().filter_map(|run| Some((time(scheduled.time_of(&run.name)?), run)));
        if let Some((made, run)) = timed.max_by_key(|(made, _)| made.0)
            && self.status.last_schedule_time.as_ref().is_none_or(|last| *last <= made)
        {
            self.status.last_schedule_time = Some(made);
            self.status.last_run = Some(LastRun { name: run.name.clone(), phase: run.phase });
        }
    }

    /// An edit applies from now on. Otherwise it would at once make a run for a time that has passed.
    fn note_schedule(&mut self, scheduled: &ScheduledJob, now: Timestamp) {
        let zone = scheduled.spec.time_zone.as_deref().unwrap_or("UTC");
        let schedule = format!("{} in {zone}", scheduled.spec.schedule);
        match self.status.schedule.replace(schedule.clone()) {
            Some(before) if before == schedule => {}
            Some(_) => self.status.schedule_since = Some(time(now)),
            None => self.status.schedule_since = scheduled.creation_timestamp().or(Some(time(now))),
        }
    }

    /// Every later run would wait for the same thing, so none is made. A corrected template cancels the stuck runs.
    fn hold_for_stuck_run(&mut self, runs: &[Run]) -> Option<String> {
        let said =
            conditions::find(&self.status.conditions, READY).filter(|said| said.reason == RUN_IS_STUCK);
        let mut first = None;
        for run in runs {
            let start = format!("no run is made while Job {} waits: ", run.name);
            // A waiting run is tried again every few seconds, and is Running for that moment.
            let is_retrying = run.phase == Phase::Running && !run.is_under_way;
            let as_before = said.filter(|said| is_retrying && said.message.starts_with(&start));
            let message = run.lacks.as_ref().map(|lacks| format!("{start}{lacks}"));
            match message.or_else(|| as_before.map(|said| said.message.clone())) {
                Some(_) if run.is_outdated => self.cancel.push(run.name.clone()),
                message => first = first.or(message),
            }
        }
        first
    }

    fn follow(
        &mut self,
        scheduled: &ScheduledJob,
        calendar: &Calendar,
        runs: &[Run],
        now: Timestamp,
    ) -> (&'static str, String) {
        let (spec, next) = (&scheduled.spec, calendar.next_after(now));
        self.status.next_schedule_time = next.map(time);
        let on_time =
            ("Scheduled", next.map_or("no run is left".into(), |next| format!("the next run is at {next}")));
        let done = [&self.status.schedule_since, &self.status.last_schedule_time];
        let done = done.into_iter().flatten().map(|done| done.0).max().unwrap_or(now);
        let Some(due) = calendar.latest(now).filter(|due| *due > done) else { return on_time };

        let is_too_late =
            |seconds: u32| now.duration_since(due) >= SignedDuration::from_secs(i64::from(seconds) + 1);
        if spec.starting_deadline_seconds.is_some_and(is_too_late) {
            let fix = format!("`dorsal trigger {} --time {due}` makes it", scheduled.name_any());
            return (
                "MissedSchedule",
                format!("the run of {due} is past its startingDeadlineSeconds; {fix}"),
            );
        }
        let rivals =
            runs.iter().filter(|run| !run.phase.is_final() && scheduled.time_of(&run.name).is_some());
        let rivals: Vec<_> = rivals.map(|run| run.name.clone()).collect();
        if !rivals.is_empty() && spec.concurrency_policy != ConcurrencyPolicy::Allow {
            let message = format!("the run of {due} waits for the end of {}", rivals.join(", "));
            // Even a run that is replaced must end first, or both could commit in either order.
            if spec.concurrency_policy == ConcurrencyPolicy::Replace {
                self.cancel.extend(rivals);
            }
            return ("WaitingForLastRun", message);
        }
        let mut times = std::iter::successors(calendar.next_after(done), |&time| calendar.next_after(time));
        if times.nth(MANY_MISSED).is_some_and(|time| time <= due) {
            let message =
                format!("over {MANY_MISSED} times were missed since {done}; only the run of {due} is made");
            self.warning = Some(("TooManyMissedTimes", message));
        }
        let name = run_name(&scheduled.name_any(), due);
        self.start.push(scheduled.scheduled_run(due, calendar));
        self.status.last_schedule_time = Some(time(due));
        self.status.last_run = Some(LastRun { name: name.clone(), phase: Phase::Pending });
        self.status.active.push(LocalObjectReference { name });
        on_time
    }
}

fn beyond_history(scheduled: &ScheduledJob, runs: &[Run]) -> Vec<String> {
    let mut ended: Vec<_> = runs.iter().filter(|run| run.phase.is_final()).collect();
    ended.sort_by_key(|run| Reverse((run.end, &run.name)));
    let (succeeded, failed): (Vec<_>, Vec<_>) =
        ended.into_iter().partition(|run| run.phase == Phase::Succeeded);
    let old = succeeded.into_iter().skip(scheduled.spec.successful_jobs_history_limit as usize);
    let old = old.chain(failed.into_iter().skip(scheduled.spec.failed_jobs_history_limit as usize));
    old.filter(|run| scheduled.has_recorded(run)).map(|run| run.name.clone()).collect()
}
