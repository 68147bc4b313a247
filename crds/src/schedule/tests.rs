use serde_json::{Value, json};

use super::*;
use crate::conditions::{self, READY};

fn at(time: &str) -> Timestamp {
    time.parse().unwrap()
}

/// The first times after `start`, in UTC, as day and time.
fn times(schedule: &str, zone: &str, start: &str, count: usize) -> Vec<String> {
    let calendar = Calendar::new(schedule, Some(zone)).unwrap();
    let times = std::iter::successors(Some(at(start)), |&time| calendar.next_after(time)).skip(1);
    times.take(count).map(|time| time.strftime("%d %H:%M").to_string()).collect()
}

#[test]
fn a_skipped_time_runs_once_when_the_clocks_have_changed() {
    let spring = |schedule| times(schedule, "America/New_York", "2024-03-10T06:35:00Z", 3);
    assert_eq!(spring("30 2 * * *"), ["10 07:00", "11 06:30", "12 06:30"]);
    assert_eq!(spring("*/20 * * * *"), ["10 06:40", "10 07:00", "10 07:20"]);
    assert_eq!(times("0 0 * * *", "America/Havana", "2024-03-09T12:00:00Z", 2), ["10 05:00", "11 04:00"]);
}

#[test]
fn a_repeated_time_runs_once() {
    let autumn = |schedule, start| times(schedule, "America/New_York", start, 3);
    assert_eq!(autumn("30 1 * * *", "2024-11-03T00:00:00Z"), ["03 05:30", "04 06:30", "05 06:30"]);
    assert_eq!(autumn("0 * * * *", "2024-11-03T04:30:00Z"), ["03 05:00", "03 07:00", "03 08:00"]);
    assert_eq!(autumn("30 1 * * *", "2024-11-03T06:10:00Z")[0], "04 06:30");
}

#[test]
fn the_latest_time_agrees_with_the_next_around_every_change() {
    let changes = [
        ("America/New_York", "2024-03-10T04:00:00Z"),
        ("America/New_York", "2024-11-03T03:00:00Z"),
        ("Australia/Lord_Howe", "2024-04-06T12:00:00Z"),
        ("Australia/Lord_Howe", "2024-10-05T13:00:00Z"),
    ];
    for (zone, start) in changes {
        for schedule in ["*/15 * * * *", "45 1 * * *", "10 2 * * *"] {
            let calendar = Calendar::new(schedule, Some(zone)).unwrap();
            for minutes in (0..360).step_by(5) {
                let now = at(start) + jiff::SignedDuration::from_mins(minutes);
                let latest = calendar.latest(now).unwrap();
                assert!(latest <= now, "{schedule} {zone} {now}");
                assert_eq!(calendar.next_after(latest), calendar.next_after(now), "{schedule} {zone} {now}");
            }
        }
    }
}

#[test]
fn patterns_mean_what_they_do_to_a_cron_job() {
    let march = |schedule| times(schedule, "UTC", "2024-03-01T00:00:00Z", 3);
    assert_eq!(march("0 0 13 * 5"), ["08 00:00", "13 00:00", "15 00:00"]);
    assert_eq!(march("0 0 */10 * 0"), ["03 00:00", "10 00:00", "11 00:00"]);
    assert_eq!(march("5/25 * ? * *"), ["01 00:05", "01 00:30", "01 00:55"]);
    assert_eq!(march("0 9 * mar mon-tue"), ["04 09:00", "05 09:00", "11 09:00"]);
    assert_eq!(march("@midnight"), march("@daily"));
    for wrong in ["61 * * * *", "* * * * * *", "0 0 30 2 *", "@every 1h", "*/0 * * * *"] {
        assert_eq!(Calendar::new(wrong, None).err().unwrap().field, "spec.schedule", "{wrong}");
    }
}

#[test]
fn a_time_with_no_offset_is_read_in_the_zone() {
    let calendar = Calendar::new("@daily", Some("Asia/Tokyo")).unwrap();
    for text in ["2024-03-02", "2024-03-02 00:00", "2024-03-01T15:00:00Z", "2024-03-01T16:00:00+01:00"] {
        assert_eq!(calendar.read(text), Some(at("2024-03-01T15:00:00Z")), "{text}");
    }
    assert_eq!(calendar.read("yesterday"), None);
}

/// A ScheduledJob made at 00:30 on 1 March 2024, with its runs, as an operator would keep them.
struct World {
    scheduled: ScheduledJob,
    runs: Vec<Run>,
}

impl World {
    fn new(mut spec: Value) -> Self {
        spec["jobTemplate"] = json!({"spec": {"sql": "SELECT 1"}});
        let metadata = json!({"name": "bars", "uid": "u", "creationTimestamp": "2024-03-01T00:30:00Z"});
        let scheduled = serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap();
        Self { scheduled, runs: Vec::new() }
    }

    /// `now` is a day of that month and a time. Gives the time for which a run was made.
    fn pass(&mut self, now: &str) -> (Option<String>, Plan) {
        let plan = plan(&self.scheduled, &self.runs, at(&format!("2024-03-{now}Z")));
        self.runs.extend(plan.start.iter().filter_map(|job| self.scheduled.as_run(job)));
        self.runs.retain(|run| !plan.delete.contains(&run.name));
        self.scheduled.status = Some(plan.status.clone());
        let made =
            plan.start.first().map(|job| job.spec.parameters[TIME_PARAMETER].as_str().unwrap()[8..16].into());
        (made, plan)
    }

    fn made(&mut self, now: &str) -> Option<String> {
        self.pass(now).0
    }

    fn end_last(&mut self, phase: Phase, now: &str) {
        let run = self.runs.last_mut().unwrap();
        (run.phase, run.end) = (phase, Some(at(&format!("2024-03-{now}Z"))));
    }

    fn reason(&self) -> &str {
        &conditions::find(&self.scheduled.status.as_ref().unwrap().conditions, READY).unwrap().reason
    }
}

#[test]
fn a_run_is_made_once_even_if_its_status_was_never_stored() {
    let mut world = World::new(json!({"schedule": "0 * * * *", "successfulJobsHistoryLimit": 0}));
    assert_eq!(world.made("01T00:59:59"), None);
    let before = world.scheduled.status.clone();
    assert_eq!(world.made("01T01:00:00").unwrap(), "01T01:00");

    world.scheduled.status = before;
    world.end_last(Phase::Succeeded, "01T01:00:05");
    assert!(!world.scheduled.has_recorded(&world.runs[0]));
    assert_eq!((world.made("01T01:00:10"), world.runs.len()), (None, 1));
    assert_eq!((world.made("01T01:00:11"), world.runs.len()), (None, 0));

    let (made, Plan { status, .. }) = world.pass("01T01:00:12");
    assert_eq!((made, status.last_run.unwrap().phase), (None, Phase::Succeeded));
    let times = [status.last_schedule_time, status.last_successful_time, status.next_schedule_time];
    assert_eq!(
        times.map(|time| time.unwrap().0.strftime("%T").to_string()),
        ["01:00:00", "01:00:05", "02:00:00"]
    );
}

#[test]
fn after_downtime_only_the_latest_time_runs() {
    let (made, plan) = World::new(json!({"schedule": "0 * * * *"})).pass("05T04:10:00");
    assert_eq!((made.unwrap().as_str(), plan.warning), ("05T04:00", None));
    let (made, plan) = World::new(json!({"schedule": "0 * * * *"})).pass("05T05:10:00");
    assert_eq!((made.unwrap().as_str(), plan.warning.unwrap().0), ("05T05:00", "TooManyMissedTimes"));
}

#[test]
fn a_run_past_its_deadline_is_left_out_with_one_warning() {
    let mut world = World::new(json!({"schedule": "0 * * * *", "startingDeadlineSeconds": 60}));
    let (made, plan) = world.pass("01T01:01:01");
    assert_eq!((made, plan.warning.unwrap().0), (None, "MissedSchedule"));
    assert_eq!(world.pass("01T01:30:00").1.warning, None);
    assert_eq!(world.made("01T02:01:00").unwrap(), "01T02:00");
}

#[test]
fn the_policy_decides_what_an_unfinished_run_holds_up() {
    for (policy, is_held, cancelled) in [("Allow", false, 0), ("Forbid", true, 0), ("Replace", true, 1)] {
        let mut world = World::new(json!({"schedule": "0 * * * *", "concurrencyPolicy": policy}));
        let triggered =
            world.scheduled.trigger(&TriggerRequest::default(), at("2024-01-01T00:00:00Z"), 7).unwrap();
        world.runs.extend(world.scheduled.as_run(&triggered));
        assert!(world.made("01T01:00:00").is_some());
        let (made, plan) = world.pass("01T02:00:00");
        assert_eq!((made.is_none(), plan.cancel.len()), (is_held, cancelled), "{policy}");
        world.end_last(Phase::Cancelled, "01T02:00:30");
        assert_eq!(world.made("01T02:00:31").is_some(), is_held, "{policy}");
    }
}

#[test]
fn an_edit_takes_effect_at_the_next_due_time() {
    let mut world = World::new(json!({"schedule": "0 25 * * *"}));
    assert_eq!((world.made("01T00:31:00"), world.reason()), (None, "InvalidSchedule"));
    world.scheduled.spec.schedule = "0 * * * *".into();
    assert_eq!((world.made("02T10:30:00"), world.reason()), (None, "Scheduled"));
    assert_eq!(world.made("02T11:00:00").unwrap(), "02T11:00");
    world.scheduled.spec.schedule = "*/10 * * * *".into();
    assert_eq!(world.made("02T11:25:00"), None);
    assert_eq!(world.made("02T11:30:00").unwrap(), "02T11:30");
}

#[test]
fn a_suspended_schedule_makes_its_latest_run_when_resumed() {
    let mut world = World::new(json!({"schedule": "0 * * * *", "suspend": true}));
    assert_eq!((world.made("01T03:00:00"), world.reason()), (None, "Suspended"));
    world.scheduled.spec.suspend = false;
    assert_eq!(world.made("01T03:20:00").unwrap(), "01T03:00");
}

#[test]
fn history_keeps_the_newest_of_each_outcome() {
    let mut world = World::new(json!({"schedule": "0 * * * *"}));
    for hour in 1..=8 {
        world.made(&format!("01T0{hour}:00:00"));
        world.end_last(
            if hour % 3 == 0 { Phase::Failed } else { Phase::Succeeded },
            &format!("01T0{hour}:01:00"),
        );
    }
    world.made("01T08:02:00");
    let hours =
        world.runs.iter().map(|run| world.scheduled.time_of(&run.name).unwrap().as_second() / 3600 % 24);
    assert_eq!(hours.collect::<Vec<_>>(), [5, 6, 7, 8]);
}

#[test]
fn a_run_has_priority_4_and_the_date_of_its_zone() {
    let world = World::new(json!({"schedule": "0 6 * * *", "timeZone": "Asia/Tokyo"}));
    let run =
        world.scheduled.scheduled_run(at("2024-03-01T21:00:00Z"), &world.scheduled.spec.calendar().unwrap());
    let expected = json!({"scheduled_time": "2024-03-01T21:00:00Z", "scheduled_date": "2024-03-02"});
    assert_eq!(
        (run.name_any().as_str(), run.spec.priority, json!(run.spec.parameters)),
        ("bars-28488780", 4, expected)
    );
}

#[test]
fn a_run_that_lacks_a_table_holds_up_the_next_until_the_template_is_corrected() {
    let mut world = World::new(json!({"schedule": "0 * * * *"}));
    assert!(world.made("01T01:00:00").is_some());
    world.runs[0].lacks = Some("PartitionTable typo does not exist".into());
    let (made, plan) = world.pass("01T02:00:00");
    assert_eq!((made, plan.warning.unwrap().0), (None, "RunIsStuck"));

    // It is tried again.
    (world.runs[0].lacks, world.runs[0].phase) = (None, Phase::Running);
    let (made, plan) = world.pass("01T03:00:00");
    assert_eq!((made, plan.warning, world.reason()), (None, None, "RunIsStuck"));

    world.runs[0].is_outdated = true;
    let (made, plan) = world.pass("01T03:00:05");
    assert_eq!((made.unwrap().as_str(), plan.cancel), ("01T03:00", vec![world.runs[0].name.clone()]));
}

fn backfill(world: &mut World, from: &str, to: &str) -> Result<(), String> {
    let request = TriggerRequest { time: None, span: Some((from.into(), to.into())) };
    let first = world.scheduled.trigger(&request, at("2024-03-01T00:31:00Z"), world.runs.len() as u32)?;
    world.runs.extend(world.scheduled.as_run(&first));
    Ok(())
}

#[test]
fn a_backfill_makes_each_run_once_and_in_order_and_stops_at_a_failure() {
    let spec = json!({"schedule": "0 6 * * 1-5", "successfulJobsHistoryLimit": 0, "suspend": true});
    let (mut world, now) = (World::new(spec), "01T00:40:00");
    backfill(&mut world, "2024-02-01 06:00", "2024-02-06").unwrap();
    assert_eq!(world.made(now), None);
    for next in ["02T06:00", "05T06:00"] {
        world.end_last(Phase::Succeeded, now);
        let before = world.scheduled.status.clone();
        assert_eq!(world.made(now).unwrap(), next);
        // The operator dies before it has stored the status.
        world.scheduled.status = before;
        assert_eq!([world.made(now), world.made(now)], [None, None]);
        assert_eq!(world.runs.len(), 1);
    }
    world.end_last(Phase::Failed, now);
    let (made, Plan { status, .. }) = world.pass(now);
    let [TriggerStatus { trigger, phase, .. }] = &status.triggers[..] else { panic!("{status:?}") };
    assert_eq!((made, trigger.number, trigger.total, *phase), (None, 3, 4, Some(Phase::Failed)));
    let [range] = &status.succeeded[..] else { panic!("{status:?}") };
    assert_eq!([range.from.0, range.to.0], [at("2024-02-01T06:00:00Z"), at("2024-02-02T06:00:00Z")]);
}

#[test]
fn deleting_its_run_stops_a_backfill() {
    let mut world = World::new(json!({"schedule": "0 6 * * *"}));
    backfill(&mut world, "2024-02-01", "2024-02-06").unwrap();
    world.made("01T00:40:00");
    world.runs.clear();
    assert_eq!(world.pass("01T00:41:00").1.status.triggers[0].phase, Some(Phase::Cancelled));
}

#[test]
fn a_backfill_with_no_past_times_or_too_many_is_refused() {
    for (from, to, cause) in [
        ("2024-02-06", "2024-02-01", "no time"),
        ("2024-03-02", "2024-03-09", "no time"),
        ("2020-01-01", "2024-01-01", "split it"),
        ("2024-02-01", "today", "is not a time"),
    ] {
        let refusal = backfill(&mut World::new(json!({"schedule": "0 * * * *"})), from, to).unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
}
