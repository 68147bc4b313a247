//! Decides, from one snapshot of a pool, which Jobs run and where, and why the others wait.
//!
//! A Job that was ever bound may have committed, which only a worker can find out. So unless it is
//! known to write nothing, it is never ended here: it is bound again, even if only to be ended.

use std::collections::BTreeMap;
use std::sync::Arc;

use dorsal_crds::model::{Duty, WorkerReport, sql_name};
use dorsal_crds::{Job, JobStatus, Phase, StopReason, Wait};
use dorsal_lifecycle::{Dependencies, JobState, Readiness, Runs, Stop};
use jiff::Timestamp;

use super::capacity::{Capacity, Ticket, Verdict};
use super::snapshot::Snapshot;
use crate::health::Health;
use crate::runtime::queue::{Recheck, sooner, time_until};
use crate::view::{instance, is_stopping_in_good_order};

pub const QUEUED: &str = "Queued";
const COORDINATOR_LOST: &str = "CoordinatorLost";

const ONLY_A_WORKER_CAN_END: &str =
    "the Job is to stop, but only a serving worker can tell whether it has committed";
const DEFAULT_JOBS_PER_WORKER: u32 = 8;
/// A pool is busy if it has started so many Jobs within so many seconds.
const BUSY_STARTS: usize = 12;
const BUSY_SECONDS: i64 = 3;

pub struct Change {
    pub job: Arc<Job>,
    pub status: JobStatus,
}

pub struct Plan {
    /// The changes that bind or end a Job, most urgent first.
    pub moves: Vec<Change>,
    /// The changes that only inform.
    pub notes: Vec<Change>,
    /// Whether Jobs start so fast that writes which only inform would slow them down.
    pub is_busy: bool,
    pub recheck: Recheck,
}

/// What should become of one Job.
enum Step<'a> {
    Keep,
    Resume,
    Bind(&'a str),
    /// Takes it from a coordinator that is being stopped, at no cost to its backoffLimit.
    Move(Option<&'a str>),
    Queue,
    Hold(&'static str, String),
    Fail(Stop),
}

pub fn decide(snapshot: &Snapshot, max_changes: usize, now: Timestamp) -> Plan {
    let jobs = snapshot.jobs.values().filter(|job| job.spec.pool == snapshot.view.name);
    let starts = jobs.clone().filter_map(|job| job.status.as_ref()?.start_time.as_ref());
    let is_recent = |start: Timestamp| (0..=BUSY_SECONDS).contains(&(now.as_second() - start.as_second()));
    let is_busy = starts.filter(|start| is_recent(start.0)).count() >= BUSY_STARTS;
    let mut pass = Pass::new(snapshot, jobs.clone(), now);

    let (ended, open): (Vec<_>, Vec<_>) = jobs.partition(|job| job.phase().is_final());
    let mut open: Vec<_> = open.into_iter().map(|job| (job, Ticket::of(job, snapshot))).collect();
    // Running Jobs go first, so that those whose coordinator is lost get the least loaded workers.
    open.sort_by_cached_key(|(job, ticket)| (job.phase() != Phase::Running, ticket.rank()));
    let (mut moves, mut notes, mut queue) = (Vec::new(), Vec::new(), Vec::new());
    for (job, ticket) in open {
        match pass.step(job, ticket) {
            step @ Step::Queue => queue.push((job, step)),
            step @ (Step::Keep | Step::Hold(..)) => notes.push((job, step)),
            step => moves.push((job, step)),
        }
    }
    notes.extend(ended.into_iter().map(|job| (job, Step::Keep)));

    // The last in the queue are told first, since those in front may start before anyone looks.
    let queued = pass.changes(queue.into_iter().rev()).take(if is_busy { 1 } else { max_changes });
    Plan {
        moves: pass.changes(moves).take(max_changes).collect(),
        notes: pass.changes(notes).chain(queued).take(max_changes).collect(),
        is_busy,
        recheck: pass.recheck,
    }
}

struct Pass<'a> {
    snapshot: &'a Snapshot,
    dependencies: Dependencies<'a>,
    runs: Runs<'a>,
    /// Why no Job can be admitted at all.
    closed: Option<(&'static str, String)>,
    /// The Jobs that each serving worker coordinates.
    loads: BTreeMap<&'a str, usize>,
    capacity: Capacity,
    /// The same for every Job and every pass, so that a queue that moves needs no writes.
    queued_message: String,
    now: Timestamp,
    recheck: Recheck,
}

impl<'a> Pass<'a> {
    fn new(snapshot: &'a Snapshot, jobs: impl Iterator<Item = &'a Arc<Job>>, now: Timestamp) -> Self {
        let view = &snapshot.view;
        let mut loads: BTreeMap<_, _> = view.serving().map(|report| (report.name.as_str(), 0)).collect();
        let members = view.placement.iter().flat_map(|placement| &placement.members);
        members
            .filter(|member| member.duty == Duty::Leaving)
            .for_each(|leaving| _ = loads.remove(&*leaving.name));
        let limit = view.pool.as_ref().map(|pool| {
            let chosen = pool.spec.scheduler.as_ref().and_then(|scheduler| scheduler.max_running_jobs);
            chosen.unwrap_or(pool.spec.workers * DEFAULT_JOBS_PER_WORKER) as usize
        });
        let mut capacity = Capacity::new(limit.unwrap_or_default());
        for job in jobs.filter(|job| job.phase() == Phase::Running) {
            capacity.count(job);
            let coordinator = job.status.as_ref().and_then(|status| status.coordinator.as_deref());
            coordinator.and_then(|name| loads.get_mut(name)).into_iter().for_each(|load| *load += 1);
        }
        let closed = view.outage().or_else(|| {
            let message = format!("pool {0} cannot commit; see `kubectl get dpool {0} -o wide`", view.name);
            (limit.is_none() || !matches!(view.head, Some(Ok(_)))).then_some(("WaitingForPool", message))
        });
        Self {
            snapshot,
            dependencies: Dependencies::new(
                snapshot.jobs.iter().map(|(name, job)| (&**name, JobState::from(&**job))),
            ),
            runs: Runs::new(
                snapshot.schedules.values().map(Arc::as_ref),
                snapshot.jobs.values().map(Arc::as_ref),
            ),
            closed,
            loads,
            queued_message: format!(
                "Jobs of this priority or higher fill pool {}, whose scheduler.maxRunningJobs is {}",
                view.name, capacity.limit
            ),
            capacity,
            now,
            recheck: None,
        }
    }

    fn step(&mut self, job: &'a Job, ticket: Ticket) -> Step<'a> {
        match (job.phase(), &job.status) {
            (Phase::Running, Some(status)) => self.supervise(job, status),
            (Phase::Pending, _) if job.metadata.deletion_timestamp.is_none() => self.admit(job, ticket),
            _ => Step::Keep,
        }
    }

    fn supervise(&mut self, job: &Job, status: &'a JobStatus) -> Step<'a> {
        let name = status.coordinator.as_deref().unwrap_or_default();
        let bound = status.coordinator_instance.as_deref().unwrap_or_default();
        let worker = self.snapshot.view.workers.get(name);
        match worker.filter(|worker| instance(&worker.pod) == bound).map(|worker| &worker.health) {
            Some(Health::Answering { .. }) if status.reason() == COORDINATOR_LOST => return Step::Resume,
            Some(Health::Answering { .. } | Health::Unknown) => return Step::Keep,
            Some(Health::Down) | None => {}
        }
        if worker
            .is_some_and(|worker| instance(&worker.pod) == bound && is_stopping_in_good_order(&worker.pod))
            && status.stop_reason.is_none()
        {
            return Step::Move(self.least_loaded());
        }
        // A Job that crashes the only worker may never let it be seen serving. Each restart still counts.
        let has_restarted = worker.is_some_and(|worker| {
            let is_same_pod = worker.pod.metadata.uid.as_deref() == bound.split('/').next();
            is_same_pod && instance(&worker.pod) != bound
        });
        match self.least_loaded().or(has_restarted.then_some(name)) {
            Some(worker) => Step::Bind(worker),
            None => self.end_with_no_worker(job).unwrap_or_else(|| {
                Step::Hold(COORDINATOR_LOST, format!("{name} is lost, and no worker is serving to take over"))
            }),
        }
    }

    fn admit(&mut self, job: &'a Job, ticket: Ticket) -> Step<'a> {
        let was_bound = job.was_bound();
        if let Some(stop) = self.due_stop(job) {
            return if was_bound { self.start(job) } else { Step::Fail(stop) };
        }
        self.recheck_after(job.deadline(self.now).and_then(|deadline| time_until(deadline, self.now)));
        if !was_bound {
            match self.runs.readiness(job, &self.dependencies) {
                Readiness::Ready => {}
                Readiness::Waiting { reason, message } => return Step::Hold(reason, message),
                Readiness::Stuck { reason, message } => {
                    return self.hold_until_deadline(job, ticket, reason, message);
                }
                Readiness::Failed(stop) => return Step::Fail(stop),
            }
        }
        if let Some((reason, message)) = self.closed.clone() {
            return self.hold_until_deadline(job, ticket, reason, message);
        }
        if let Some(wait) = job.status.as_ref().and_then(|status| status.waiting_for.as_ref()) {
            let missing: Vec<_> = wait.tables.iter().filter_map(|table| self.lack(table)).collect();
            if !missing.is_empty() {
                return Step::Hold("WaitingForTables", missing.join("; "));
            }
            if wait.retry_time.0 > self.now {
                self.recheck_after(time_until(wait.retry_time.0, self.now));
                return Step::Keep;
            }
        }
        match self.capacity.judge(ticket, self.now) {
            Verdict::Admit => self.start(job),
            Verdict::Wait(_) if job.spec.stream.is_some() => self.start(job),
            Verdict::Wait(recheck) => {
                self.recheck_after(recheck);
                Step::Queue
            }
        }
    }

    /// For a wait that may never end. A Job that has not started counts its deadline from when it could have.
    fn hold_until_deadline(
        &mut self,
        job: &Job,
        ticket: Ticket,
        reason: &'static str,
        message: String,
    ) -> Step<'a> {
        let deadline = dorsal_lifecycle::deadline(&job.spec, ticket.ready_by()).filter(|_| !job.was_bound());
        if let Some(stop) = Stop::if_due_while_waiting(deadline, &message, self.now) {
            return Step::Fail(stop);
        }
        self.recheck_after(deadline.and_then(|deadline| time_until(deadline, self.now)));
        Step::Hold(reason, message)
    }

    /// For a Job that is to stop while no worker serves. Only one that cannot have written ends at once.
    fn end_with_no_worker(&mut self, job: &Job) -> Option<Step<'a>> {
        self.recheck_after(job.deadline(self.now).and_then(|deadline| time_until(deadline, self.now)));
        let stop = self.due_stop(job)?;
        Some(match job.status.as_ref()?.writes {
            Some(false) => Step::Fail(stop),
            _ => Step::Hold(COORDINATOR_LOST, ONLY_A_WORKER_CAN_END.into()),
        })
    }

    fn due_stop(&self, job: &Job) -> Option<Stop> {
        Stop::if_due(&job.spec, job.deadline(self.now), self.now)
    }

    fn is_overdue(&self, job: &Job) -> bool {
        job.deadline(self.now).is_some_and(|deadline| deadline <= self.now)
    }

    fn recheck_after(&mut self, recheck: Recheck) {
        self.recheck = sooner(self.recheck, recheck);
    }

    fn start(&mut self, job: &Job) -> Step<'a> {
        let Some(worker) = self.least_loaded() else {
            let hold = || Step::Hold("WaitingForPool", ONLY_A_WORKER_CAN_END.into());
            return self.end_with_no_worker(job).unwrap_or_else(hold);
        };
        self.capacity.count(job);
        Step::Bind(worker)
    }

    fn least_loaded(&mut self) -> Option<&'a str> {
        let (worker, load) = self.loads.iter_mut().min_by_key(|(_, load)| **load)?;
        *load += 1;
        Some(worker)
    }

    /// Why some serving worker could not use the table or view whose resource would be called `name`.
    fn lack(&self, name: &str) -> Option<String> {
        let (view, sql_name) = (&self.snapshot.view, sql_name(name));
        let is_made_otherwise = |report: &WorkerReport| {
            report.holdings.sql_tables.contains_key(&sql_name)
                || report.holdings.sql_views.contains(&sql_name)
                || report.views.contains_key(&sql_name)
        };
        if view.serving().next().is_some() && view.serving().all(is_made_otherwise) {
            return None;
        }
        let Some(table) = self.snapshot.tables.get(name) else {
            return Some(format!("PartitionTable {name} does not exist"));
        };
        if table.spec.pool != view.name {
            return Some(format!("PartitionTable {name} is in pool {}, not {}", table.spec.pool, view.name));
        }
        let revision = table.revision();
        let is_known = view.serving().all(|report| {
            report.holdings.tables.get(&sql_name).is_some_and(|known| {
                known.revision == revision && known.conflict.is_none() && !known.is_changing
            })
        });
        (!is_known)
            .then(|| format!("PartitionTable {name} is not ready; see `kubectl get ptable {name} -o wide`"))
    }

    fn changes(
        &self,
        steps: impl IntoIterator<Item = (&'a Arc<Job>, Step<'a>)>,
    ) -> impl Iterator<Item = Change> {
        steps.into_iter().filter_map(|(job, step)| self.change(job, step))
    }

    fn change(&self, job: &Arc<Job>, step: Step<'_>) -> Option<Change> {
        let (generation, now) = (job.metadata.generation.unwrap_or_default(), self.now);
        let is_current = job.status.as_ref().is_some_and(|status| {
            status.observed_generation == generation
                && match &step {
                    Step::Keep => !status.has_unwanted_preview(&job.spec),
                    Step::Queue => status.message == self.queued_message,
                    Step::Hold(reason, message) => status.reason() == *reason && status.message == *message,
                    _ => false,
                }
        });
        if is_current {
            return None;
        }
        let mut status = job.status.clone().unwrap_or_default();
        match step {
            // A running Job's coordinator says when it has seen an edit.
            Step::Keep if !status.phase.is_final() => return None,
            Step::Keep => {
                status.observe(generation, now);
                status.hide_unwanted_preview(&job.spec);
            }
            Step::Queue => status.hold(QUEUED, &self.queued_message, generation, now),
            Step::Resume => status.resume(generation, now),
            Step::Hold(reason, message) => status.hold(reason, &message, generation, now),
            Step::Fail(Stop { reason, message }) => status.fail(reason, &message, generation, now),
            Step::Move(None) => {
                status.release(Wait::Workers("its coordinator is stopping".into()), generation, now)
            }
            Step::Bind(worker) | Step::Move(Some(worker)) => {
                status.attempts -= u32::from(matches!(step, Step::Move(_)) && status.attempts > 0);
                let instance = instance(&self.snapshot.view.workers.get(worker)?.pod);
                // Said outright, or a worker with a slower clock would hand the Job back.
                if self.is_overdue(job) {
                    status.stop_reason.get_or_insert(StopReason::DeadlineExceeded);
                }
                status.bind(worker, &instance, job.spec.backoff_limit, generation, now);
            }
        }
        (job.status.as_ref() != Some(&status)).then(|| Change { job: job.clone(), status })
    }
}
