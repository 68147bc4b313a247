//! Admission and binding, from a snapshot to the statuses that follow.

mod order;
mod timers;

use std::sync::Arc;
use std::time::Duration;

use dorsal_crds::model::{JobResult, SubtaskCounts};
use dorsal_crds::{Job, JobStatus, Phase, Scheduler, StopReason, Wait};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::admission::{Change, Plan, decide};
use super::snapshot::Snapshot;
use crate::fixtures::{
    edit_pod, edit_report, from_json, name, serving_pool, set_health, table, table_report,
};
use crate::health::Health;
use crate::view::Absence;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

impl Snapshot {
    fn new(workers: u32, max_running_jobs: u32) -> Self {
        let mut view = serving_pool(workers);
        let scheduler = Scheduler { max_running_jobs: Some(max_running_jobs), ..Scheduler::default() };
        Arc::make_mut(view.pool.as_mut().unwrap()).spec.scheduler = Some(scheduler);
        Self { view, jobs: Arc::default(), schedules: Arc::default(), tables: Arc::default() }
    }

    /// Adds a Job that is younger than all before it.
    fn submit(&mut self, name: &str, spec: Value) {
        self.submit_at(self.jobs.len() as i64, name, spec);
    }

    fn submit_at(&mut self, second: i64, name: &str, mut spec: Value) {
        spec["sql"] = json!("SELECT 1");
        let metadata = json!({"name": name, "generation": 1, "creationTimestamp": at(second)});
        Arc::make_mut(&mut self.jobs)
            .insert(name.into(), from_json(json!({"metadata": metadata, "spec": spec})));
    }

    fn job(&mut self, name: &str) -> &mut Job {
        Arc::make_mut(Arc::make_mut(&mut self.jobs).get_mut(name).unwrap())
    }

    fn status(&mut self, name: &str) -> &mut JobStatus {
        self.job(name).status.as_mut().unwrap()
    }

    /// Applies one pass, and returns the Jobs that it changed.
    fn pass(&mut self, second: i64) -> Vec<String> {
        let Plan { moves, notes, .. } = decide(self, usize::MAX, at(second));
        let apply = |change: Change| {
            let name = change.job.metadata.name.clone().unwrap();
            self.job(&name).status = Some(change.status);
            name
        };
        moves.into_iter().chain(notes).map(apply).collect()
    }

    /// Applies one pass, and returns the Jobs that it bound.
    fn starts(&mut self, second: i64) -> Vec<String> {
        let mut changed = self.pass(second);
        changed.retain(|job| self.status(job).phase == Phase::Running);
        changed
    }

    fn finish(&mut self, name: &str) {
        self.status(name).succeed(
            JobResult { rows: 0, preview: String::new() },
            SubtaskCounts::default(),
            1,
            at(0),
        );
    }

    fn restart(&mut self, worker: u32) {
        edit_pod(&mut self.view, worker, |pod| {
            pod.status.as_mut().unwrap().container_statuses.as_mut().unwrap()[0].restart_count += 1;
        });
        set_health(&mut self.view, worker, Health::Unknown);
    }
}

#[test]
fn nothing_is_admitted_without_a_pool_a_head_and_a_serving_worker() {
    let breakages: [(fn(&mut Snapshot), _); 4] = [
        (|pool| (pool.view.pool, pool.view.absence) = (None, Some(Absence::Deleted)), "PoolNotFound"),
        (|pool| pool.view.head = None, "WaitingForPool"),
        (|pool| pool.view.placement = None, "WaitingForPool"),
        (|pool| edit_report(&mut pool.view, 0, |report| report.serving = false), "WaitingForPool"),
    ];
    for (breakage, reason) in breakages {
        let mut pool = Snapshot::new(1, 9);
        pool.submit("a", json!({"pool": "p"}));
        breakage(&mut pool);
        pool.pass(0);
        assert_eq!((pool.status("a").phase, pool.status("a").reason()), (Phase::Pending, reason));
    }
}

#[test]
fn a_binding_does_not_wait_for_explanations() {
    let mut pool = Snapshot::new(1, 1);
    pool.submit("waits", json!({"pool": "p", "priority": 9, "after": ["missing"]}));
    pool.submit("runs", json!({"pool": "p"}));
    let changes = decide(&pool, 1, at(0)).moves;
    assert_eq!(changes.iter().map(|change| change.status.phase).collect::<Vec<_>>(), [Phase::Running]);
}

#[test]
fn a_job_follows_the_fate_of_those_it_is_after() {
    let mut pool = Snapshot::new(1, 9);
    pool.submit("c", json!({"pool": "p", "after": ["a", "b"]}));
    pool.submit("d", json!({"pool": "p", "after": ["c"]}));
    pool.submit("a", json!({"pool": "p"}));
    pool.pass(0);
    assert_eq!(pool.status("c").message, "waiting for Job a, b (which does not exist)");
    pool.submit("b", json!({"pool": "p"}));
    pool.pass(0);
    pool.finish("a");
    pool.finish("b");
    pool.pass(0);
    assert_eq!((pool.status("c").phase, pool.status("d").phase), (Phase::Running, Phase::Pending));
    pool.status("c").fail("Error", "", 1, at(0));
    pool.pass(0);
    assert_eq!((pool.status("d").phase, pool.status("d").reason()), (Phase::Failed, "DependencyFailed"));
}

#[test]
fn a_cycle_is_named_and_a_diamond_is_not_one() {
    let mut pool = Snapshot::new(1, 9);
    for (job, after) in [("a", "b"), ("b", "a"), ("c", "a"), ("x", "w"), ("y", "w"), ("z", "x y y")] {
        pool.submit(job, json!({"pool": "p", "after": after.split(' ').collect::<Vec<_>>()}));
    }
    pool.pass(0);
    assert!(pool.status("a").message.contains(": a after b after a;"));
    assert!(pool.status("c").message.contains(": c after a after b after a;"));
    assert_eq!(pool.status("z").reason(), "WaitingForJobs");
}

#[test]
fn a_lost_coordinator_is_replaced_under_a_new_attempt() {
    let losses: [fn(&mut Snapshot); 4] = [
        |pool| drop(pool.view.workers.remove(&name(0))),
        |pool| set_health(&mut pool.view, 0, Health::Down),
        |pool| pool.restart(0),
        |pool| edit_pod(&mut pool.view, 0, |pod| pod.metadata.uid = Some("replaced".into())),
    ];
    for lose in losses {
        let mut pool = Snapshot::new(2, 1);
        pool.submit("a", json!({"pool": "p"}));
        pool.pass(0);
        assert!(pool.status("a").is_bound_to(&name(0), 1));
        lose(&mut pool);
        pool.pass(1);
        assert!(pool.status("a").is_bound_to(&name(1), 2));
    }
}

#[test]
fn a_coordinator_not_yet_heard_from_keeps_its_jobs() {
    let mut pool = Snapshot::new(2, 1);
    pool.submit("a", json!({"pool": "p"}));
    pool.pass(0);
    set_health(&mut pool.view, 0, Health::Unknown);
    assert!(pool.pass(1).is_empty());
}

#[test]
fn with_nobody_to_take_over_a_job_says_so_and_resumes() {
    let mut pool = Snapshot::new(1, 1);
    pool.submit("a", json!({"pool": "p"}));
    pool.pass(0);
    let healthy = pool.view.clone();
    set_health(&mut pool.view, 0, Health::Down);
    pool.pass(1);
    assert_eq!(pool.status("a").reason(), "CoordinatorLost");
    pool.view = healthy;
    pool.pass(2);
    assert!(pool.status("a").reason() == "Running" && pool.status("a").is_bound_to(&name(0), 1));
}

#[test]
fn a_job_that_crashes_its_only_worker_is_stopped_but_not_ended() {
    let mut pool = Snapshot::new(1, 1);
    pool.submit("a", json!({"pool": "p", "backoffLimit": 1}));
    pool.pass(0);
    for expected in [None, Some(StopReason::BackoffLimitExceeded)] {
        pool.restart(0);
        pool.pass(1);
        assert!(pool.status("a").is_bound_to(&name(0), 2));
        assert_eq!(pool.status("a").stop_reason, expected);
    }
}

#[test]
fn only_a_job_that_never_ran_is_cancelled_by_the_operator() {
    let mut pool = Snapshot::new(1, 1);
    pool.submit("ran", json!({"pool": "p"}));
    pool.pass(0);
    pool.status("ran").release(Wait::Tables(vec!["missing".into()]), 1, at(0));
    pool.submit("fills", json!({"pool": "p"}));
    pool.submit("queued", json!({"pool": "p"}));
    pool.pass(9);
    for job in ["ran", "fills", "queued"] {
        pool.job(job).spec.cancel = true;
    }
    pool.pass(9);
    let phases = ["ran", "fills", "queued"].map(|job| pool.status(job).phase);
    assert_eq!(phases, [Phase::Running, Phase::Running, Phase::Cancelled]);
}

#[test]
fn a_job_waits_until_every_serving_worker_knows_its_tables() {
    let mut pool = Snapshot::new(2, 1);
    pool.submit("a", json!({"pool": "p"}));
    pool.pass(0);
    pool.status("a").release(Wait::Tables(vec!["my-table".into()]), 1, at(0));
    pool.pass(9);
    assert_eq!(pool.status("a").message, "PartitionTable my-table does not exist");
    Arc::make_mut(&mut pool.tables).insert("my-table".into(), Arc::new(table(2)));
    for (worker, conflict, phase) in
        [(0, None, Phase::Pending), (1, Some("x"), Phase::Pending), (1, None, Phase::Running)]
    {
        edit_report(&mut pool.view, worker, |report| {
            report.holdings.tables.insert("my_table".into(), table_report(conflict, vec![]));
        });
        pool.pass(9);
        assert_eq!(pool.status("a").phase, phase);
    }
    assert_eq!(pool.status("a").attempts, 1);
}

#[test]
fn a_job_short_of_workers_pauses_before_it_tries_again() {
    let mut pool = Snapshot::new(1, 1);
    pool.submit("a", json!({"pool": "p"}));
    pool.pass(0);
    pool.status("a").release(Wait::Workers("too few".into()), 1, at(10));
    let plan = decide(&pool, 9, at(11));
    assert_eq!((plan.moves.len() + plan.notes.len(), plan.recheck), (0, Some(Duration::from_secs(4))));
    assert_eq!(pool.pass(15), ["a"]);
}
