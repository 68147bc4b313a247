//! Decides when a Backup starts a run, which runs go, and what its status says. The operator and `dorsal serve` carry it out.

use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use serde_json::json;

use super::{Backup, BackupRun, BackupStatus};
use crate::conditions::{self, Cause, READY, RECONCILING, STALLED, time};
use crate::owner::owned_by;
use crate::schedule::Calendar;
use crate::{Job, Phase};

const PATIENCE_FOR_ONLY_BACKUP: SignedDuration = SignedDuration::from_hours(24);

/// Create the run first, write the status second, and delete last. The run's name is the same on every try.
pub struct Plan {
    pub start: Option<Job>,
    pub status: BackupStatus,
    pub delete: Vec<String>,
}

impl Backup {
    /// `runs` are the Jobs that it [owns](Self::owns).
    pub fn plan(&self, runs: &[&Job], now: Timestamp) -> Plan {
        let (mut status, calendar) = (self.status.clone().unwrap_or_default(), self.calendar());
        status.observed_generation = self.metadata.generation.unwrap_or_default();
        let made = runs.iter().filter_map(|run| run.status.as_ref()?.backup.clone());
        status.last_backup = made.chain(status.last_backup).max_by_key(|backup| backup.time);
        let current = runs
            .iter()
            .copied()
            .find(|run| status.last_run.as_ref().is_some_and(|last| last.name == run.name_any()));
        if let Some((last, run)) = status.last_run.as_mut().zip(current.and_then(|run| run.status.as_ref())) {
            // A message that changes with every attempt would only cost writes.
            (last.phase, last.message) =
                (run.phase, if run.reason() == "Running" { String::new() } else { run.message.clone() });
        }

        let due =
            calendar.as_ref().ok().and_then(|calendar| self.due(calendar.as_ref(), &status, current, now));
        let start = due.map(|due| self.run(due));
        if let Some((run, due)) = start.as_ref().zip(due) {
            let (name, generation) = (run.name_any(), status.observed_generation);
            status.last_run = Some(BackupRun {
                name,
                schedule_time: time(due),
                generation,
                phase: Phase::Pending,
                message: String::new(),
            });
        }
        let schedule = calendar.as_ref().ok().and_then(Option::as_ref);
        status.next_schedule_time =
            schedule.filter(|_| !self.spec.suspend).and_then(|schedule| schedule.next_after(now)).map(time);
        status.overdue_time = self.overdue(schedule, &status, now).map(time);
        self.say(
            &mut status,
            calendar.err().map(|fault| fault.to_string()),
            current.filter(|_| start.is_none()),
            now,
        );
        let is_last = |name: &String| status.last_run.as_ref().is_some_and(|last| last.name == *name);
        let delete = runs.iter().map(|run| run.name_any()).filter(|name| !is_last(name)).collect();
        Plan { start, status, delete }
    }

    fn created(&self, now: Timestamp) -> Timestamp {
        self.creation_timestamp().map_or(now, |created| created.0)
    }

    /// The time for which a run is to start now. All the times that were missed get one run.
    fn due(
        &self,
        calendar: Option<&Calendar>,
        status: &BackupStatus,
        current: Option<&Job>,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let due = time(
            calendar.and_then(|calendar| calendar.latest(now)).unwrap_or_default().max(self.created(now)),
        )
        .0;
        let is_wanted = status.last_run.as_ref().is_none_or(|last| match (last.phase, current) {
            (Phase::Succeeded, _) => due > last.schedule_time.0,
            (Phase::Failed | Phase::Cancelled, _) => {
                due > last.schedule_time.0 || last.generation != status.observed_generation
            }
            // A corrected spec takes the place of a run that may be waiting for ever.
            (_, Some(run)) => run.spec.backup.as_ref() != Some(&self.work()),
            (_, None) => true,
        });
        (is_wanted && !self.spec.suspend).then_some(due)
    }

    fn run(&self, due: Timestamp) -> Job {
        let name = format!(
            "{}-{}-{}",
            self.name_any(),
            due.as_second() / 60,
            self.metadata.generation.unwrap_or_default()
        );
        let spec = json!({"pool": self.spec.pool, "priority": 0, "backup": self.work()});
        let mut run = Job::new(&name, serde_json::from_value(spec).expect("every other field has a default"));
        run.metadata.namespace = self.namespace();
        run.metadata.owner_references = owned_by(self);
        run
    }

    fn overdue(
        &self,
        calendar: Option<&Calendar>,
        status: &BackupStatus,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let since = status.last_backup.as_ref().map_or(self.created(now), |backup| backup.time);
        match (self.spec.max_age_seconds, calendar) {
            (Some(seconds), _) => Some(since + SignedDuration::from_secs(seconds.into())),
            (None, Some(calendar)) => calendar.next_after(calendar.next_after(since)?),
            (None, None) => status.last_backup.is_none().then(|| since + PATIENCE_FOR_ONLY_BACKUP),
        }
    }

    fn say(&self, status: &mut BackupStatus, fault: Option<String>, current: Option<&Job>, now: Timestamp) {
        let is_stuck = current
            .and_then(|run| run.status.as_ref())
            .is_some_and(|run| run.lacks_something() || run.reason() == "WaitingForDestination");
        let about = |run: &BackupRun| format!("Job {}: {}", run.name, run.message);
        let (holds, reason, message) = match (fault, &status.last_run, &status.last_backup) {
            (Some(fault), ..) => (STALLED, "InvalidSchedule", fault),
            _ if self.spec.suspend => (STALLED, "Suspended", "spec.suspend is set".into()),
            (_, Some(run), _) if matches!(run.phase, Phase::Failed | Phase::Cancelled) => {
                (STALLED, "BackupFailed", about(run))
            }
            (_, Some(run), _) if is_stuck => (RECONCILING, "BackupWaiting", about(run)),
            (.., Some(backup)) => (READY, "BackedUp", format!("the last backup is {}", backup.name)),
            (.., None) => (RECONCILING, "BackingUp", "the first backup is under way".into()),
        };
        let cause = Cause { reason, message: &message, generation: status.observed_generation, now };
        for name in [READY, RECONCILING, STALLED] {
            conditions::set(&mut status.conditions, name, name == holds, cause);
        }
    }
}

#[cfg(test)]
mod tests {
    use dorsal_model::{BackupSummary, JobResult, Wait};
    use serde_json::Value;

    use super::*;

    /// A Backup with its runs, which a test moves through time.
    struct Story {
        backup: Backup,
        runs: Vec<Job>,
        now: Timestamp,
    }

    impl Story {
        fn new(mut spec: Value) -> Self {
            spec["destination"] = "vault".into();
            let metadata = json!({"name": "b", "uid": "1", "generation": 1, "creationTimestamp": "2026-03-02T12:00:00Z"});
            let backup = serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap();
            Self { backup, runs: Vec::new(), now: Timestamp::UNIX_EPOCH }
        }

        /// Gives whether a run was started, and the reason.
        fn pass(&mut self, time: &str) -> (bool, String) {
            self.now = format!("2026-03-{time}:00Z").parse().unwrap();
            let Plan { start, status, delete } =
                self.backup.plan(&self.runs.iter().collect::<Vec<_>>(), self.now);
            let told = (start.is_some(), status.conditions[0].reason.clone());
            self.runs.retain(|run| !delete.contains(&run.name_any()));
            self.runs.extend(start);
            self.backup.status = Some(status);
            told
        }

        fn succeed(&mut self) {
            let status = self.runs.last_mut().unwrap().status.get_or_insert_default();
            status.backup = Some(BackupSummary {
                name: "n".into(),
                time: self.now,
                files: 0,
                bytes: 0,
                sent_bytes: 0,
                pruned: 0,
            });
            status.succeed(JobResult { rows: 1, preview: String::new() }, Default::default(), 1, self.now);
        }

        fn overdue(&self) -> Option<String> {
            Some(self.backup.status.as_ref()?.overdue_time.as_ref()?.0.to_string())
        }
    }

    #[test]
    fn a_schedule_begins_at_once_never_overlaps_and_makes_up_once() {
        let mut story = Story::new(json!({"schedule": "0 2 * * *"}));
        assert_eq!(story.pass("02T12:00"), (true, "BackingUp".into()));
        assert_eq!(story.runs[0].spec.priority, 0);
        story.succeed();
        assert_eq!(story.pass("03T01:59"), (false, "BackedUp".into()));
        assert_eq!(story.overdue().unwrap(), "2026-03-04T02:00:00Z");
        assert_eq!([story.pass("03T02:00").0, story.pass("06T03:00").0], [true, false]);
        story.succeed();
        assert_eq!([story.pass("06T03:01").0, story.pass("06T03:02").0], [true, false]);
        assert_eq!(story.runs.len(), 1);
    }

    #[test]
    fn a_single_backup_runs_again_only_until_it_has_succeeded() {
        let mut story = Story::new(json!({}));
        story.pass("02T12:00");
        story.runs[0].status.get_or_insert_default().release(
            Wait::Destination("it does not exist".into()),
            1,
            story.now,
        );
        assert_eq!(story.pass("02T12:01"), (false, "BackupWaiting".into()));
        (story.backup.spec.destination, story.backup.metadata.generation) = ("other".into(), Some(2));
        assert_eq!((story.pass("02T12:02").0, story.runs.len()), (true, 1));

        story.runs[0].status.get_or_insert_default().fail("BackupError", "no", 1, story.now);
        assert_eq!(story.pass("02T12:03"), (false, "BackupFailed".into()));
        assert_eq!(story.overdue().unwrap(), "2026-03-03T12:00:00Z");
        story.backup.metadata.generation = Some(3);
        assert!(story.pass("02T12:04").0);
        story.succeed();
        story.pass("02T12:05");
        (story.runs, story.backup.metadata.generation) = (Vec::new(), Some(4));
        assert_eq!((story.pass("09T12:00"), story.overdue()), ((false, "BackedUp".into()), None));
    }
}
