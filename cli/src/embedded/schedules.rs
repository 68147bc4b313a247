//! Runs the manifests' ScheduledJobs while `dorsal serve` is up, by the same decisions as the operator.
//!
//! A run is saved before it starts, and keeps its id. So after a restart it runs again, unless the commit log has its outcome.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use dorsal_crds::model::JobId;
use dorsal_crds::schedule::{Run, TriggerRequest, plan};
use dorsal_crds::{CANCELLED, Job, Phase, ScheduledJob, ScheduledJobStatus};
use dorsal_lifecycle::{Dependencies, Readiness, Runs, Stop};
use dorsal_node::Node;
use dorsal_storage::{Ended, Ending, Outcome};
use futures::StreamExt;
use futures::future::{AbortHandle, AbortRegistration, Abortable};
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::attempt::{Attempt, as_ended, state_of};
use super::schedule_store::ScheduleStore;
use crate::commands::trigger::random;
use crate::output;

/// Sleeps are capped, because the wall clock may be adjusted meanwhile. Runs' TTLs are also checked this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);
/// A waiting run may be after one of the manifests' Jobs, whose end nothing signals here.
const SLEEP_WHILE_WAITING: Duration = Duration::from_millis(250);

pub struct Schedules {
    node: Arc<Node>,
    store: Mutex<ScheduleStore>,
    triggered: Notify,
}

/// What one pass over the schedules asks for.
#[derive(Default)]
struct Steps {
    /// With the reason to end it unstarted, if it has one.
    start: Vec<(Job, Option<Stop>)>,
    cancel: Vec<String>,
    delete: Vec<(JobId, String)>,
    next_pass: Duration,
}

fn id_of(schedule: &str, run: &str) -> JobId {
    JobId(format!("{schedule}/{run}"))
}

impl Schedules {
    pub fn open(node: Arc<Node>, data: &Path, manifests: &[ScheduledJob]) -> Result<Self> {
        Ok(Self { node, store: Mutex::new(ScheduleStore::open(data, manifests)?), triggered: Notify::new() })
    }

    /// Gives the first run's name.
    pub fn trigger(&self, name: &str, request: &TriggerRequest) -> Result<String> {
        let (mut store, now) = (self.store.lock(), Timestamp::now());
        let job = store.schedule(name)?.trigger(request, now, random()).map_err(|cause| anyhow!(cause))?;
        let run = add(&mut store.runs, job, now);
        store.save().inspect_err(|_| drop(store.runs.remove(&run)))?;
        self.triggered.notify_one();
        Ok(run)
    }

    pub fn status(&self, name: &str) -> Result<ScheduledJobStatus> {
        Ok(self.store.lock().schedule(name)?.status.clone().unwrap_or_default())
    }

    pub async fn follow(&self) -> Infallible {
        let (mut running, mut stops) = (FuturesUnordered::new(), BTreeMap::<String, AbortHandle>::new());
        loop {
            let Steps { start, cancel, delete, next_pass } =
                self.pass(|run| stops.contains_key(run)).unwrap_or_else(|error| {
                    // A full disk must not stop the server, since deleting rows needs it.
                    output::report(&error);
                    Steps { next_pass: LONGEST_SLEEP, ..Steps::default() }
                });
            for (job, failed_dependency) in start {
                let (stop, stopped) = AbortHandle::new_pair();
                let id = id_of(job.spec.scheduled_by.as_deref().unwrap_or_default(), &job.name_any());
                stops.insert(job.name_any(), stop);
                running.push(run(&self.node, Attempt::new(&job, id), failed_dependency, stopped));
            }
            cancel.iter().filter_map(|name| stops.get(name)).for_each(AbortHandle::abort);
            for (id, name) in delete {
                self.node.delete_job(id, name).await;
            }
            tokio::select! {
                Some(outcome) = running.next() => {
                    stops.remove(&outcome.name);
                    self.store.lock().runs.entry(outcome.name.clone()).and_modify(|job| conclude(job, &outcome));
                }
                () = self.triggered.notified() => {}
                () = sleep(next_pass) => {}
            }
        }
    }

    fn pass(&self, is_running: impl Fn(&str) -> bool) -> Result<Steps> {
        let (store, now) = (&mut *self.store.lock(), Timestamp::now());
        let mut steps = Steps { next_pass: LONGEST_SLEEP, ..Steps::default() };
        for schedule in &mut store.schedules {
            self.plan(schedule, &mut store.runs, now, &mut steps);
        }
        self.admit(store, &is_running, now, &mut steps);
        if store.save()? {
            steps.next_pass = Duration::ZERO;
        }
        Ok(steps)
    }

    fn plan(
        &self,
        schedule: &mut ScheduledJob,
        jobs: &mut BTreeMap<String, Job>,
        now: Timestamp,
        steps: &mut Steps,
    ) {
        let name = schedule.name_any();
        let mut runs: Vec<_> = jobs.values().filter_map(|job| schedule.as_run(job)).collect();
        // The commit log also has the runs from before the folder had a store, and those whose deletion was cut short.
        let unlisted = self.node.ended_jobs(|id, outcome| {
            *id == id_of(&name, &outcome.name) && !jobs.contains_key(&outcome.name)
        });
        runs.extend(unlisted.iter().filter_map(|(_, ended)| as_run(ended, schedule)));
        // What was due since the last run that this folder has seen counts as missed.
        let last = unlisted.iter().filter_map(|(_, ended)| schedule.time_of(&ended.outcome.name)).max();
        schedule.metadata.creation_timestamp = last.map(Time);

        let planned = plan(schedule, &runs, now);
        planned.warning.iter().for_each(|(_, message)| output::remark(message));
        let time_to_live = schedule.spec.job_template.spec.ttl_seconds_after_finished;
        let has_expired = |run: &&Run| {
            let is_old =
                |(end, seconds): (Timestamp, u64)| now.as_second().abs_diff(end.as_second()) >= seconds;
            run.end.zip(time_to_live).is_some_and(is_old) && schedule.has_recorded(run)
        };
        for run in runs.iter().filter(has_expired).map(|run| &run.name).chain(&planned.delete) {
            jobs.remove(run);
            steps.delete.push((id_of(&name, run), run.clone()));
        }
        planned.start.into_iter().for_each(|job| drop(add(jobs, job, now)));
        for run in planned.cancel {
            jobs.entry(run.clone()).and_modify(|job| job.spec.cancel = true);
            steps.cancel.push(run);
        }
        let until_next =
            planned.status.next_schedule_time.as_ref().map(|next| next.0.duration_since(now).unsigned_abs());
        steps.next_pass = steps.next_pass.min(until_next.unwrap_or(Duration::MAX));
        schedule.status = Some(planned.status);
    }

    fn admit(
        &self,
        store: &mut ScheduleStore,
        is_running: impl Fn(&str) -> bool,
        now: Timestamp,
        steps: &mut Steps,
    ) {
        let is_open = |job: &&Job| {
            !job.phase().is_final()
                && !is_running(&job.name_any())
                && store.schedules.iter().any(|schedule| schedule.owns(job))
        };
        let open: Vec<_> = store.runs.values().filter(is_open).collect();
        let ended =
            self.node.ended_jobs(|_, outcome| open.iter().any(|job| job.spec.after.contains(&outcome.name)));
        let states =
            ended.iter().filter_map(|(_, ended)| Some((&*ended.outcome.name, state_of(&ended.outcome)?)));
        let (dependencies, runs) =
            (Dependencies::new(states), Runs::new(&store.schedules, store.runs.values()));
        let decide = |job: &Job| match job.was_bound() || job.spec.cancel {
            true => Readiness::Ready,
            false => runs.readiness(job, &dependencies),
        };
        for (name, readiness) in open.into_iter().map(|job| (job.name_any(), decide(job))).collect::<Vec<_>>()
        {
            let Some(job) = store.runs.get_mut(&name) else { continue };
            let status = job.status.get_or_insert_default();
            let failed_dependency = match readiness {
                Readiness::Ready => None,
                Readiness::Failed(stop) => Some(stop),
                Readiness::Waiting { reason, message } | Readiness::Stuck { reason, message } => {
                    status.hold(reason, &message, 0, now);
                    steps.next_pass = steps.next_pass.min(SLEEP_WHILE_WAITING);
                    continue;
                }
            };
            if failed_dependency.is_none() {
                status.bind("local", "", u32::MAX, 0, now);
            }
            steps.start.push((job.clone(), failed_dependency));
        }
    }
}

/// Gives the run's name.
fn add(runs: &mut BTreeMap<String, Job>, mut job: Job, now: Timestamp) -> String {
    job.metadata.creation_timestamp = Some(Time(now));
    runs.entry(job.name_any()).or_insert(job).name_any()
}

fn conclude(job: &mut Job, outcome: &Outcome) {
    let (status, now) = (job.status.get_or_insert_default(), Timestamp::now());
    match outcome.ending.clone() {
        Ending::Succeeded { result, subtasks, load, .. } => {
            status.load = load;
            status.succeed(result, subtasks, 0, now);
        }
        Ending::Aborted { reason, message, .. } => status.fail(&reason, &message, 0, now),
        Ending::Deleted => status.fail(CANCELLED, "it has been deleted", 0, now),
    }
}

fn as_run(ended: &Ended, schedule: &ScheduledJob) -> Option<Run> {
    let phase = match ended.outcome.ending {
        Ending::Succeeded { .. } => Phase::Succeeded,
        Ending::Aborted { .. } => Phase::Failed,
        Ending::Deleted => return None,
    };
    // Status keeps whole seconds.
    let (name, end) = (&ended.outcome.name, Timestamp::from_second(ended.time.as_second()).ok());
    Some(Run { time: schedule.time_of(name), ..Run::new(name.clone(), phase, end) })
}

/// Runs one Job, and returns once the commit log has its outcome.
async fn run(
    node: &Node,
    attempt: Attempt,
    failed_dependency: Option<Stop>,
    stopped: AbortRegistration,
) -> Arc<Outcome> {
    let (name, job) = (attempt.order.name.clone(), node.coordinate(attempt.order.clone()));
    // `abort` returns the outcome that the commit log already has, if any. Most runs have an outcome by now.
    let outcome = match Abortable::new(attempt.run_as(&job, failed_dependency), stopped).await {
        Ok(ended) => job.abort("CannotRun", &ended.err().unwrap_or_default()).await,
        Err(_) => job.abort(CANCELLED, "the next run replaces it").await,
    };
    match as_ended(&outcome) {
        Ok((result, _)) => {
            output::note(format_args!("Job {name} succeeded, with {}", output::count(result.rows, "row")))
        }
        Err(cause) => output::report(&anyhow!("Job {name} failed: {cause}")),
    }
    outcome
}
