//! Runs that a user asks for: one, or a backfill of one for each time of the schedule in a span.
//!
//! The user creates only the first run, with an annotation that describes the whole request. The schedule makes each later
//! run when the one before has succeeded, so a backfill needs no client and no right but that to create a Job.

use dorsal_model::Checksum;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Calendar, Run, ScheduledJob};
use crate::{Job, Phase};

const ANNOTATION: &str = "dorsal.dev/trigger";
const MOST_RUNS: usize = 10_000;
/// How many ended triggers stay in status after their runs have been deleted.
const ENDED_KEPT: usize = 10;

/// The times are as the user wrote them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TriggerRequest {
    pub time: Option<String>,
    /// The first and the last time of a backfill.
    pub span: Option<(String, String)>,
}

/// A run's place in the request that it belongs to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Trigger {
    /// The name of the first run.
    pub id: String,
    /// Which of the runs this is, from 1.
    pub number: u32,
    /// How many runs were asked for.
    pub total: u32,
    /// The time of the last of them.
    pub until: Time,
}

/// The latest run of one `dorsal trigger`. The trigger has ended if that run has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TriggerStatus {
    #[serde(flatten)]
    pub trigger: Trigger,
    /// The run's name.
    pub run: String,
    /// The time for which it was made.
    pub time: Time,
    /// Its phase, once it has been seen. A run that is deleted before it ends counts as Cancelled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// What it waits for, or why it failed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

impl Trigger {
    pub(super) fn of(job: &Job) -> Option<Self> {
        serde_json::from_str(job.annotations().get(ANNOTATION)?).ok()
    }
}

impl TriggerStatus {
    pub fn has_ended(&self) -> bool {
        self.phase.is_some_and(Phase::is_final)
    }

    /// Whether the trigger has yet to make a run for some time from `from` to `to`, or to end it.
    pub fn will_run(&self, from: Timestamp, to: Timestamp) -> bool {
        !self.has_ended() && self.time.0 <= to && from <= self.trigger.until.0
    }

    pub(super) fn has_recorded(&self, run: &Run, trigger: &Trigger) -> bool {
        self.trigger.id == trigger.id
            && (self.trigger.number > trigger.number
                || (self.run == run.name && self.phase == Some(run.phase)))
    }
}

impl ScheduledJob {
    /// The first run of a request. `random` tells it from others. An error is a message for the user.
    pub fn trigger(&self, request: &TriggerRequest, now: Timestamp, random: u32) -> Result<Job, String> {
        let calendar = self.spec.calendar().map_err(|fault| fault.to_string())?;
        let times = times_of(request, &calendar, now)?;
        let (name, total) = (self.triggered_name(random), times.len() as u32);
        let trigger = Trigger { id: name.clone(), number: 1, total, until: Time(times[times.len() - 1]) };
        Ok(self.triggered_run(name, times[0], &trigger, &calendar))
    }

    fn triggered_name(&self, random: u32) -> String {
        format!("{}-t{random:08x}", self.name_any())
    }

    fn triggered_run(&self, name: String, time: Timestamp, trigger: &Trigger, calendar: &Calendar) -> Job {
        let mut job = self.run(name, time, calendar);
        job.annotations_mut().insert(ANNOTATION.into(), serde_json::json!(trigger).to_string());
        job
    }
}

/// There is at least one.
fn times_of(request: &TriggerRequest, calendar: &Calendar, now: Timestamp) -> Result<Vec<Timestamp>, String> {
    let wrong = |text: &str| format!("{text:?} is not a time; write it as 2024-03-02 or 2024-03-02T06:00");
    let read = |text: &String| calendar.read(text).ok_or_else(|| wrong(text));
    let Some((from, to)) = &request.span else {
        let time = request.time.as_ref().map_or(Ok(now), read)?;
        return Ok(vec![crate::conditions::time(time).0]);
    };
    let (first, last) = (read(from)?, calendar.read_end(to).ok_or_else(|| wrong(to))?);
    let first = calendar.latest(first).filter(|time| *time == first).or_else(|| calendar.next_after(first));
    let times = std::iter::successors(first, |&time| calendar.next_after(time))
        .take_while(|time| *time <= last.min(now));
    match times.take(MOST_RUNS + 1).collect::<Vec<_>>() {
        times if times.is_empty() => {
            Err(format!("the schedule has no time from {from} to {to} that has passed"))
        }
        times if times.len() > MOST_RUNS => {
            Err(format!("a backfill may have {MOST_RUNS} runs at most; split it"))
        }
        times => Ok(times),
    }
}

/// Brings `statuses` up to date with the runs, and gives the runs to make.
pub(super) fn advance(
    statuses: &mut Vec<TriggerStatus>,
    scheduled: &ScheduledJob,
    calendar: &Calendar,
    runs: &[Run],
) -> Vec<Job> {
    for run in runs {
        let (Some(trigger), Some(time)) = (run.trigger.clone(), run.time) else { continue };
        // A running Job's message names its worker, which is no news here.
        let message = if run.phase == Phase::Running { String::new() } else { run.message.clone() };
        let seen = TriggerStatus {
            trigger,
            run: run.name.clone(),
            time: Time(time),
            phase: Some(run.phase),
            message,
        };
        match statuses.iter_mut().find(|status| status.trigger.id == seen.trigger.id) {
            Some(status) if status.trigger.number <= seen.trigger.number => *status = seen,
            Some(_) => {}
            None => statuses.push(seen),
        }
    }
    let mut next_runs = Vec::new();
    for status in statuses.iter_mut() {
        let next = calendar.next_after(status.time.0).filter(|next| *next <= status.trigger.until.0);
        match (status.phase, next) {
            (Some(Phase::Pending | Phase::Running), _) if runs.iter().all(|run| run.name != status.run) => {
                (status.phase, status.message) = (Some(Phase::Cancelled), "the run was deleted".into());
            }
            (Some(Phase::Succeeded), Some(time)) => {
                let trigger =
                    Trigger { number: status.trigger.number.saturating_add(1), ..status.trigger.clone() };
                // The name is the same on every try, so the run is made once.
                let hash = Checksum::of(format!("{} {}", trigger.id, trigger.number).as_bytes());
                let run = scheduled.triggered_name(hash.below(u32::MAX));
                next_runs.push(scheduled.triggered_run(run.clone(), time, &trigger, calendar));
                *status =
                    TriggerStatus { trigger, run, time: Time(time), phase: None, message: String::new() };
            }
            _ => {}
        }
    }
    let is_over = |status: &TriggerStatus| {
        status.has_ended()
            && runs.iter().all(|run| run.trigger.as_ref().is_none_or(|own| own.id != status.trigger.id))
    };
    let surplus = statuses.iter().filter(|status| is_over(status)).count().saturating_sub(ENDED_KEPT);
    statuses.extract_if(.., |status| is_over(status)).take(surplus).for_each(drop);
    next_runs
}
