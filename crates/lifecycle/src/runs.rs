//! When a ScheduledJob's run may start: after the runs of the schedules in its `after`, and then in its turn.

use std::collections::{HashMap, HashSet};

use dorsal_crds::schedule::ConcurrencyPolicy;
use dorsal_crds::{Job, Phase, ScheduledJob};
use jiff::Timestamp;

use crate::{Dependencies, Readiness, Stop};

const WAITING_FOR_RUNS: &str = "WaitingForRuns";

/// The ScheduledJobs by name, each with its runs.
pub struct Runs<'a>(HashMap<&'a str, (&'a ScheduledJob, Vec<&'a Job>)>);

fn name_of(job: &Job) -> &str {
    job.metadata.name.as_deref().unwrap_or_default()
}

impl<'a> Runs<'a> {
    pub fn new(
        schedules: impl IntoIterator<Item = &'a ScheduledJob>,
        jobs: impl IntoIterator<Item = &'a Job>,
    ) -> Self {
        let named = schedules
            .into_iter()
            .filter_map(|schedule| Some((schedule.metadata.name.as_deref()?, (schedule, Vec::new()))));
        let mut all: HashMap<_, _> = named.collect();
        for job in jobs {
            let own = job.spec.scheduled_by.as_deref().and_then(|name| all.get_mut(name));
            own.filter(|(schedule, _)| schedule.owns(job)).into_iter().for_each(|(_, runs)| runs.push(job));
        }
        Self(all)
    }

    /// For any Job that has not started.
    pub fn readiness(&self, job: &Job, dependencies: &Dependencies<'_>) -> Readiness {
        let Some((schedule, runs)) = job.spec.scheduled_by.as_deref().and_then(|name| self.0.get(name))
        else {
            return dependencies.readiness(name_of(job), &job.spec.after);
        };
        let readiness = self.prerequisites(job, dependencies);
        if readiness != Readiness::Ready || schedule.spec.concurrency_policy == ConcurrencyPolicy::Allow {
            return readiness;
        }
        // A run that waits for something else does not hold up the others.
        let rank = |run: &Job| {
            (run.metadata.creation_timestamp.clone(), run.scheduled_time(), run.metadata.name.clone())
        };
        let goes_first = |run: &&Job| {
            !run.phase().is_final()
                && (run.was_bound()
                    || (rank(run) < rank(job) && self.prerequisites(run, dependencies) == Readiness::Ready))
        };
        match runs.iter().any(goes_first) {
            // It names no run, so that a queue that moves needs no writes.
            true => waiting(format!(
                "concurrencyPolicy is {:?}, and another run goes first",
                schedule.spec.concurrency_policy
            )),
            false => Readiness::Ready,
        }
    }

    /// If a Job and a ScheduledJob have one name, `after` means the Job.
    fn prerequisites(&self, run: &Job, dependencies: &Dependencies<'_>) -> Readiness {
        let is_schedule = |name: &String| self.0.contains_key(&**name) && !dependencies.has_job(name);
        let (schedules, jobs): (Vec<_>, Vec<_>) = run.spec.after.iter().cloned().partition(is_schedule);
        let all = schedules.iter().map(|name| self.after_schedule(run, name));
        let urgency = |readiness: &Readiness| match readiness {
            Readiness::Ready => 0,
            Readiness::Waiting { .. } => 1,
            Readiness::Stuck { .. } => 2,
            Readiness::Failed(_) => 3,
        };
        all.chain([dependencies.readiness(name_of(run), &jobs)])
            .max_by_key(urgency)
            .unwrap_or(Readiness::Ready)
    }

    /// The run needs the success of the other schedule's latest time at or before its own, or of a triggered run since.
    fn after_schedule(&self, run: &Job, other: &str) -> Readiness {
        let ((schedule, runs), own) = (&self.0[other], run.spec.scheduled_by.as_deref().unwrap_or_default());
        if self.is_after(other, own, &mut HashSet::new()) {
            let message = format!(
                "ScheduledJobs {own} and {other} are after each other; correct one, and delete this run"
            );
            return Readiness::Stuck { reason: "DependencyCycle", message };
        }
        let times =
            run.scheduled_time().and_then(|to| Some((schedule.spec.calendar().ok()?.latest(to)?, to)));
        let Some((from, to)) = times else {
            return Readiness::Stuck {
                reason: WAITING_FOR_RUNS,
                message: format!("ScheduledJob {other} has no valid schedule"),
            };
        };
        let status = schedule.status.as_ref();
        let (triggers, succeeded) =
            status.map_or((&[][..], &[][..]), |status| (&status.triggers, &status.succeeded));
        let mut needed =
            runs.iter().filter(|run| run.scheduled_time().is_some_and(|time| (from..=to).contains(&time)));
        if needed.clone().any(|run| !run.phase().is_final())
            || triggers.iter().any(|trigger| trigger.will_run(from, to))
        {
            return waiting(format!("waiting for the run of ScheduledJob {other} for {from}"));
        }
        if needed.clone().any(|run| run.phase() == Phase::Succeeded)
            || succeeded.iter().any(|range| range.overlaps(from, to))
        {
            return Readiness::Ready;
        }
        if let Some(failed) = needed.next() {
            let how = if failed.phase() == Phase::Cancelled { "was cancelled" } else { "failed" };
            return Readiness::Failed(Stop::dependency_failed(name_of(failed), how));
        }
        let message = format!(
            "ScheduledJob {other} has no run for {from}; `dorsal trigger {other} --time {from}` makes it"
        );
        // A scheduled run gives up once the other schedule has gone on without that time, or it would hold up its own
        // schedule for ever. A triggered run waits, since its user may trigger the other next.
        let latest: Option<Timestamp> = status.and_then(|status| Some(status.last_schedule_time.as_ref()?.0));
        match latest > Some(to) && self.0[own].0.time_of(name_of(run)).is_some() {
            true => Readiness::Failed(Stop::run_was_missed(message)),
            false => Readiness::Stuck { reason: WAITING_FOR_RUNS, message },
        }
    }

    fn is_after(&self, name: &str, earlier: &str, seen: &mut HashSet<String>) -> bool {
        let after = self.0.get(name).map_or(&[][..], |(schedule, _)| &schedule.spec.job_template.spec.after);
        seen.insert(name.into())
            && after.iter().any(|name| name == earlier || self.is_after(name, earlier, seen))
    }
}

fn waiting(message: String) -> Readiness {
    Readiness::Waiting { reason: WAITING_FOR_RUNS, message }
}

#[cfg(test)]
mod tests {
    use dorsal_crds::schedule::{TriggerRequest, plan};
    use serde_json::{from_value, json};

    use super::*;

    fn at(time: &str) -> Timestamp {
        format!("2024-03-{time}:00Z").parse().unwrap()
    }

    /// `load` runs at 02:00 and keeps no succeeded run. `bars` runs at 03:00, after it.
    struct World {
        schedules: [ScheduledJob; 2],
        jobs: Vec<Job>,
    }

    impl World {
        fn new() -> Self {
            let schedule = |name: &str, hour: u8, after: &[&str]| {
                let spec = json!({
                    "schedule": format!("0 {hour} * * *"), "concurrencyPolicy": "Forbid", "successfulJobsHistoryLimit": 0,
                    "jobTemplate": {"spec": {"sql": "SELECT 1", "after": after}},
                });
                from_value(json!({"metadata": {"name": name, "uid": name, "creationTimestamp": at("10T02:30")}, "spec": spec})).unwrap()
            };
            Self { schedules: [schedule("load", 2, &[]), schedule("bars", 3, &["load"])], jobs: Vec::new() }
        }

        fn trigger(&mut self, which: usize, from: &str, to: &str) -> String {
            let request = TriggerRequest {
                time: None,
                span: Some((format!("2024-03-{from}"), format!("2024-03-{to}"))),
            };
            self.jobs.push(
                self.schedules[which].trigger(&request, at("10T02:30"), self.jobs.len() as u32).unwrap(),
            );
            self.settle("10T02:30");
            name_of(self.jobs.last().unwrap()).into()
        }

        fn settle(&mut self, now: &str) {
            for at_schedule in [0, 1, 0, 1] {
                let schedule = &mut self.schedules[at_schedule];
                let planned = plan(
                    schedule,
                    &Vec::from_iter(self.jobs.iter().filter_map(|job| schedule.as_run(job))),
                    at(now),
                );
                self.jobs.retain(|job| !planned.delete.iter().any(|name| name == name_of(job)));
                self.jobs.extend(planned.start);
                schedule.status = Some(planned.status);
            }
        }

        /// Ends the open run of `load`.
        fn end_load(&mut self, phase: Phase) {
            let run =
                self.jobs.iter_mut().find(|job| name_of(job).starts_with("load") && !job.phase().is_final());
            run.unwrap().status.get_or_insert_default().phase = phase;
            self.settle("10T02:30");
        }

        fn state(&self, name: &str) -> &'static str {
            let job = self.jobs.iter().find(|job| name_of(job) == name).unwrap();
            match Runs::new(&self.schedules, &self.jobs).readiness(job, &Dependencies::new([])) {
                Readiness::Ready => "ready",
                Readiness::Waiting { .. } => "waiting",
                Readiness::Stuck { .. } => "stuck",
                Readiness::Failed(_) => "failed",
            }
        }
    }

    #[test]
    fn a_run_waits_for_the_other_schedules_run_even_after_that_is_deleted() {
        let mut world = World::new();
        let second = world.trigger(1, "02", "02");
        assert_eq!(world.state(&second), "stuck");
        world.trigger(0, "01", "03");
        for (phase, state) in
            [(Phase::Succeeded, "waiting"), (Phase::Succeeded, "ready"), (Phase::Failed, "ready")]
        {
            world.end_load(phase);
            assert_eq!(world.state(&second), state);
        }
        let third = world.trigger(1, "03", "03");
        assert_eq!((world.state(&third), world.jobs.len()), ("failed", 3));

        // The days are loaded again.
        world.trigger(0, "01", "03");
        assert_eq!([world.state(&second), world.state(&third)], ["waiting"; 2]);
    }

    #[test]
    fn runs_take_turns_and_one_that_has_started_keeps_its_turn() {
        let mut world = World::new();
        let [later, earlier] = ["05", "04"].map(|day| world.trigger(0, day, day));
        assert_eq!([world.state(&earlier), world.state(&later)], ["ready", "waiting"]);
        world.jobs[0].status.get_or_insert_default().bind("w", "w", 1, 1, at("10T02:30"));
        assert_eq!(world.state(&earlier), "waiting");
        world.schedules[0].spec.concurrency_policy = ConcurrencyPolicy::Allow;
        assert_eq!(world.state(&earlier), "ready");
    }

    #[test]
    fn a_scheduled_run_gives_up_on_a_time_that_the_other_schedule_has_passed() {
        let mut world = World::new();
        world.settle("10T03:00");
        let first = name_of(&world.jobs[0]).to_owned();
        assert_eq!(world.state(&first), "stuck");
        world.settle("11T02:00");
        assert_eq!(world.state(&first), "failed");
    }

    #[test]
    fn schedules_that_are_after_each_other_are_stuck() {
        let mut world = World::new();
        world.schedules[0].spec.job_template.spec.after = vec!["bars".into()];
        let runs = [0, 1].map(|which| world.trigger(which, "02", "02"));
        assert_eq!(runs.map(|run| world.state(&run)), ["stuck"; 2]);
    }
}
