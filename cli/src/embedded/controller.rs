//! Starts the Jobs in the store of `dorsal serve` when they are ready, and records how they end.
//!
//! A Job is saved before it starts, and keeps its id. So after a restart it runs again, unless the commit log has its outcome.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use dorsal_crds::model::JobId;
use dorsal_crds::{CANCELLED, Job};
use dorsal_lifecycle::{Dependencies, JobState, Readiness, Runs, Stop, deadline};
use dorsal_storage::{Ending, Outcome};
use jiff::Timestamp;
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::attempt::{Attempt, announce, as_ended, print_result, state_of};
use super::pool::{Pool, WORKER};
use super::running::{RunningJob, id_of};
use super::schedules;
use super::store::Store;
use crate::output::{self, Format};

/// Sleeps are capped, because the wall clock may be adjusted meanwhile.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);
/// Nothing signals that a stream has started, or that a Job has begun to wait and so frees its place.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const LONGEST_STREAM_START: Duration = Duration::from_secs(30);

/// Dropping a Job's handle stops its work.
type Started = BTreeMap<String, (Arc<RunningJob>, AbortOnDropHandle<()>)>;

pub struct Controller {
    pool: Arc<Pool>,
    max_running: usize,
    /// Lock the store first.
    started: Mutex<Started>,
    changed: Notify,
}

impl Controller {
    pub fn new(pool: Arc<Pool>, max_running: usize) -> Arc<Self> {
        Arc::new(Self { pool, max_running, started: Mutex::default(), changed: Notify::new() })
    }

    /// Call it after a change to the store.
    pub fn wake(&self) {
        self.changed.notify_one();
    }

    /// The Job with its progress.
    pub fn with_progress(&self, mut job: Job) -> Job {
        if let Some((running, _)) =
            self.started.lock().get(&job.name_any()).filter(|_| !job.phase().is_final())
        {
            running.show_in(job.status.get_or_insert_default(), job.metadata.generation.unwrap_or_default());
        }
        job
    }

    /// Rows that are written before a stream follows its table are lost to `start: Latest`.
    pub async fn until_streams_follow(&self) {
        let wait = async {
            while is_a_stream_starting(&self.pool.store.lock(), &self.started.lock()) {
                sleep(POLL_INTERVAL / 5).await;
            }
        };
        let _ = timeout(LONGEST_STREAM_START, wait).await;
    }

    pub async fn run(self: Arc<Self>) -> Infallible {
        loop {
            let (removed, rest) = self.pass();
            for (id, name) in removed {
                self.pool.node.delete_job(id, name).await;
            }
            let _ = timeout(rest, self.changed.notified()).await;
        }
    }

    /// Returns the Jobs that it has removed from the store, and the time until the next pass.
    fn pass(self: &Arc<Self>) -> (Vec<(JobId, String)>, Duration) {
        let (store, now) = (&mut *self.pool.store.lock(), Timestamp::now());
        let started = &mut *self.started.lock();
        let mut removed = Vec::new();
        for schedule in store.schedules.values_mut() {
            removed.extend(schedules::advance(&self.pool.node, schedule, &mut store.jobs, now));
        }
        for backup in store.backups.values_mut() {
            removed.extend(schedules::advance_backup(backup, &mut store.jobs, now));
        }
        let has_expired =
            |job: &&Job| job.spec.scheduled_by.is_none() && job.expiry().is_some_and(|end| end <= now);
        removed.extend(store.jobs.values().filter(has_expired).map(|job| (id_of(job), job.name_any())));
        removed.iter().for_each(|(_, name)| _ = store.remove("Job", name));
        started.retain(|name, (running, task)| {
            let job = store.jobs.get(name).filter(|job| id_of(job) == id_of(&running.job()));
            job.inspect(|job| running.edit(job)).is_some() && !task.is_finished()
        });

        let (admitted, is_queue_waiting) = self.admit(store, started, now);
        let rest = match store.save() {
            Ok(true) => Duration::ZERO,
            Ok(false) if is_queue_waiting => POLL_INTERVAL,
            Ok(false) => time_to_next_event(store, now),
            // A full disk must not stop the server, since deleting rows needs it.
            Err(error) => {
                output::report(&error);
                return (Vec::new(), LONGEST_SLEEP);
            }
        };
        for (job, failed_dependency) in admitted {
            let running = Arc::new(RunningJob::new(job.clone()));
            let task = tokio::runtime::Handle::current()
                .spawn(self.clone().follow(running.clone(), failed_dependency));
            started.insert(job.name_any(), (running, AbortOnDropHandle::new(task)));
        }
        (removed, rest)
    }

    /// Gives the Jobs to start, each with any reason to end it unstarted. It also tells whether a Job waits for its turn.
    fn admit(
        &self,
        store: &mut Store,
        started: &Started,
        now: Timestamp,
    ) -> (Vec<(Job, Option<Stop>)>, bool) {
        let is_open = |job: &&Job| {
            let has_owner = || {
                store.schedules.values().any(|schedule| schedule.owns(job))
                    || store.backups.values().any(|backup| backup.owns(job))
            };
            !job.phase().is_final()
                && !started.contains_key(&job.name_any())
                && (job.owner_references().is_empty() || has_owner())
        };
        let mut open: Vec<_> = store.jobs.values().filter(is_open).collect();
        open.sort_by_key(|job| (Reverse(job.spec.priority), job.creation_timestamp()));
        // A Job may be after one that ran before this process started.
        let ended = self
            .pool
            .node
            .ended_jobs(|_, outcome| open.iter().any(|job| job.spec.after.contains(&outcome.name)));
        let earlier =
            ended.iter().filter_map(|(_, ended)| Some((&*ended.outcome.name, state_of(&ended.outcome)?)));
        let dependencies = Dependencies::new(
            earlier.chain(store.jobs.iter().map(|(name, job)| (&**name, JobState::from(job)))),
        );
        let runs = Runs::new(store.schedules.values(), store.jobs.values());
        let decide = |job: &Job| match job.was_bound() || job.spec.cancel {
            true => Readiness::Ready,
            false => runs.readiness(job, &dependencies),
        };
        let decided: Vec<_> = open.into_iter().map(|job| (job.name_any(), decide(job))).collect();

        let at_work = started
            .iter()
            .filter(|(_, (running, _))| !running.is_waiting())
            .filter_map(|(name, _)| store.jobs.get(name));
        let at_work = at_work.filter(|job| job.spec.stream.is_none() && !job.phase().is_final());
        let mut priorities: Vec<_> = at_work.map(|job| job.spec.priority).collect();
        let (streams_go_first, mut admitted, mut is_queue_waiting) =
            (is_a_stream_starting(store, started), Vec::new(), false);
        for (name, readiness) in decided {
            let Some(job) = store.jobs.get_mut(&name) else { continue };
            let (generation, limit) = (job.metadata.generation.unwrap_or_default(), job.creation_timestamp());
            let (spec, status) = (&job.spec, job.status.get_or_insert_default());
            // As in a cluster, a Job does not wait for lower ones to end.
            let is_full =
                priorities.iter().filter(|&&other| other >= spec.priority).count() >= self.max_running;
            let failed_dependency = match readiness {
                Readiness::Ready
                    if spec.stream.is_none() && !spec.cancel && (is_full || streams_go_first) =>
                {
                    if is_full {
                        status.hold("Queued", "it waits for its turn", generation, now);
                    }
                    is_queue_waiting = true;
                    continue;
                }
                Readiness::Ready => {
                    priorities.extend(spec.stream.is_none().then_some(spec.priority));
                    status.bind(WORKER, "", u32::MAX, generation, now);
                    None
                }
                Readiness::Failed(stop) => Some(stop),
                Readiness::Stuck { message, .. }
                    if let Some(stop) = Stop::if_due_while_waiting(
                        limit.and_then(|made| deadline(spec, made.0)),
                        &message,
                        now,
                    ) =>
                {
                    Some(stop)
                }
                Readiness::Waiting { reason, message } | Readiness::Stuck { reason, message } => {
                    status.hold(reason, &message, generation, now);
                    continue;
                }
            };
            admitted.push((job.clone(), failed_dependency));
        }
        (admitted, is_queue_waiting)
    }

    async fn follow(self: Arc<Self>, running: Arc<RunningJob>, failed_dependency: Option<Stop>) {
        let (node, job) = (&self.pool.node, running.job());
        let (id, name) = (id_of(&job), job.name_any());
        let committed_before = node.end_time(&id).is_some();
        let outcome = running.run(node, failed_dependency).await;
        let is_from_a_file = {
            let mut store = self.pool.store.lock();
            let Some(job) = store.jobs.get_mut(&name).filter(|job| id_of(job) == id) else { return };
            conclude(job, &outcome, node.end_time(&id).unwrap_or_else(Timestamp::now));
            store.is_passing("Job", &name)
        };
        self.wake();
        if announce(&name, as_ended(&outcome), committed_before) && is_from_a_file {
            let printed = print_result(node, &Attempt::new(&job, id).order, Format::Table).await;
            if let Err(error) = printed {
                output::report(&error);
            }
        }
    }
}

fn is_a_stream_starting(store: &Store, started: &Started) -> bool {
    let streams = store.jobs.iter().filter(|(_, job)| job.spec.stream.is_some() && job.spec.after.is_empty());
    streams.filter(|(_, job)| !job.phase().is_final()).any(|(name, job)| {
        started.get(name).is_none_or(|(running, _)| {
            running.job().spec != job.spec || !(running.is_following() || running.is_waiting())
        })
    })
}

fn time_to_next_event(store: &Store, now: Timestamp) -> Duration {
    let runs = store
        .schedules
        .values()
        .filter_map(|schedule| Some(schedule.status.as_ref()?.next_schedule_time.as_ref()?.0));
    let backups = store
        .backups
        .values()
        .filter_map(|backup| Some(backup.status.as_ref()?.next_schedule_time.as_ref()?.0));
    let times =
        runs.chain(backups).chain(store.jobs.values().filter_map(Job::expiry).filter(|&end| end > now));
    times.map(|time| time.duration_since(now).unsigned_abs()).fold(LONGEST_SLEEP, Duration::min)
}

fn conclude(job: &mut Job, outcome: &Outcome, end: Timestamp) {
    let (generation, status) =
        (job.metadata.generation.unwrap_or_default(), job.status.get_or_insert_default());
    match outcome.ending.clone() {
        Ending::Succeeded { result, subtasks, load, .. } => {
            (status.load, status.snapshot, status.backup) = (load, outcome.snapshot, outcome.backup.clone());
            status.succeed(result, subtasks, generation, end);
        }
        Ending::Aborted { reason, message, .. } => status.fail(&reason, &message, generation, end),
        Ending::Deleted => status.fail(CANCELLED, "it has been deleted", generation, end),
    }
}
