//! Runs one Job to its end. Under `dorsal run`, nobody is going to bring what a Job waits for, unless that is a file.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use dorsal_crds::model::{JobId, JobResult, LoadCounts, Work};
use dorsal_crds::{CANCELLED, Job, JobSpec, Wait};
use dorsal_lifecycle::{JobState, Stop, deadline};
use dorsal_node::{JobAttempt, JobOrder, Node};
use dorsal_storage::{Ending, Outcome};
use jiff::Timestamp;
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use crate::output::{self, Format};

const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// A Job's result, or why it has none.
pub type Ended = Result<(JobResult, Option<LoadCounts>), String>;

#[derive(Clone)]
pub struct Attempt {
    pub order: JobOrder,
    pub spec: JobSpec,
    /// Whether it waits for all that a Job in a cluster would.
    pub is_patient: bool,
    /// `None` if `activeDeadlineSeconds` counts from the start of this attempt.
    pub deadline: Option<Timestamp>,
    /// What it has last had to wait for, until it makes progress. All clones share it.
    pub wait: Arc<Mutex<Option<Wait>>>,
}

impl Attempt {
    pub fn new(job: &Job, id: JobId) -> Self {
        let (name, spec) = (job.name_any(), &job.spec);
        let order = JobOrder {
            id,
            name,
            work: spec.work(),
            parameters: spec.parameters.clone(),
            share: spec.share(),
            preview_rows: spec.preview_rows(),
            as_of: spec.as_of(),
            is_suspended: spec.suspend,
        };
        Self {
            order,
            spec: spec.clone(),
            is_patient: false,
            deadline: job.deadline(Timestamp::now()),
            wait: Arc::default(),
        }
    }

    pub fn is_stream(&self) -> bool {
        matches!(self.order.work, Work::Stream(_))
    }

    /// With a `failed_dependency`, the Job does not run but is recorded as failed.
    pub async fn run(&self, node: &Node, failed_dependency: Option<Stop>) -> Ended {
        self.run_as(&node.coordinate(self.order.clone()), failed_dependency).await
    }

    pub async fn run_as(&self, job: &JobAttempt, failed_dependency: Option<Stop>) -> Ended {
        let now = Timestamp::now();
        let left = (self.deadline.or(deadline(&self.spec, now)))
            .map_or(Duration::MAX, |end| end.duration_since(now).try_into().unwrap_or_default());
        let ended = match Stop::if_due(&self.spec, None, now).or(failed_dependency) {
            Some(stop) => Err(stop),
            None => timeout(left, self.work(job)).await.map_err(|_| Stop::deadline_exceeded(&self.spec)),
        };
        let outcome = match ended {
            Ok(outcome) => outcome?,
            Err(stop) => job.abort(stop.reason, &stop.message).await,
        };
        output::printed(&self.order.name, &outcome.printed);
        as_ended(&outcome)
    }

    async fn work(&self, job: &JobAttempt) -> Result<Arc<Outcome>, String> {
        let mut told = None;
        loop {
            let mut run = pin!(job.run());
            // A try that lasts has found what it was waiting for.
            let ended = match timeout(RETRY_PAUSE, &mut run).await {
                Ok(ended) => ended,
                Err(_) => {
                    *self.wait.lock() = None;
                    run.await
                }
            };
            let wait = match ended {
                Ok(outcome) => return Ok(outcome),
                Err(wait) => wait,
            };
            let cause = explain(&wait);
            let may_come = match wait {
                Wait::Files(_) => true,
                Wait::Python(_) | Wait::Runner(_) => false,
                _ => self.is_patient,
            };
            if !may_come {
                return Err(cause);
            }
            *self.wait.lock() = Some(wait);
            if told.replace(cause.clone()).as_ref() != Some(&cause) {
                output::remark(&format!("Job {} waits: {cause}", self.order.name));
            }
            sleep(RETRY_PAUSE).await;
        }
    }
}

fn explain(wait: &Wait) -> String {
    match wait {
        Wait::Tables(tables) => format!("the manifests have no PartitionTable {}", tables.join(", ")),
        Wait::Source(cause) => format!("{cause}. --source NAME=DIR makes a folder a source"),
        Wait::Destination(cause) => format!("{cause}. --destination NAME=DIR makes a folder a destination"),
        Wait::Files(cause)
        | Wait::Workers(cause)
        | Wait::Python(cause)
        | Wait::Runner(cause)
        | Wait::Edit(cause) => cause.clone(),
    }
}

/// What an ended Job means for those that are after it.
pub fn state_of(outcome: &Outcome) -> Option<JobState<'static>> {
    match &outcome.ending {
        Ending::Succeeded { .. } => Some(JobState::Succeeded),
        Ending::Aborted { reason, .. } if reason == CANCELLED => Some(JobState::Cancelled),
        Ending::Aborted { .. } => Some(JobState::Failed),
        Ending::Deleted => None,
    }
}

pub fn as_ended(outcome: &Outcome) -> Ended {
    match &outcome.ending {
        Ending::Succeeded { result, load, .. } => Ok((result.clone(), load.clone())),
        Ending::Aborted { reason, message, .. } => Err(format!("{reason}: {message}")),
        Ending::Deleted => Err("it has been deleted".into()),
    }
}

/// Tells the user how a Job has ended. Returns whether it has succeeded.
pub fn announce(name: &str, ended: Ended, committed_before: bool) -> bool {
    let how = match ended {
        Ok((result, None)) => format!("with {}", output::count(result.rows, "row")),
        Ok((_, Some(load))) => {
            load.notes.iter().for_each(|note| output::remark(note));
            format!("and {load}")
        }
        Err(cause) => {
            output::report(&anyhow::anyhow!("Job {name} failed: {cause}"));
            return false;
        }
    };
    output::note(match committed_before {
        true => format!("Job {name} has committed to this folder before, {how}; rename it to run it again"),
        false => format!("Job {name} succeeded, {how}"),
    });
    true
}

pub async fn print_result(node: &Node, order: &JobOrder, format: Format) -> anyhow::Result<()> {
    let rows = node.result(&order.id, &order.name).await?;
    output::print(format, rows.schema, rows.batches).await
}

/// The id of a Job that is given now, and whether this very Job has committed its writes before. It then gets the id of
/// that commit, so that its time to live goes on. An id starts with the Job's fingerprint, by which a running stream is told
/// from an edited one.
///
/// It first deletes the earlier Jobs of the name whose time to live has passed.
pub async fn identify(node: &Node, job: &Job) -> (JobId, bool) {
    let (name, spec) = (job.name_any(), &job.spec);
    for (id, ended) in node.ended_jobs(|_, outcome| outcome.name == name && outcome.ending != Ending::Deleted)
    {
        let age = Timestamp::now().duration_since(ended.time).as_secs();
        if spec.ttl_seconds_after_finished.is_some_and(|seconds| age.max(0).cast_unsigned() >= seconds) {
            node.delete_job(id, name.clone()).await;
        }
    }
    let fingerprint = spec.work().fingerprint(&spec.parameters, spec.as_of().as_deref()).to_string();
    let fresh = Attempt::new(job, JobId(format!("{fingerprint}-{}", uuid::Uuid::new_v4().simple())));
    let earlier = match node.streams().remove(&name).filter(|_| fresh.is_stream()) {
        // An edited stream gets a new id, and takes over the old one's place only if it can start.
        Some(stream) => Some(stream.job).filter(|id| spec.cancel || id.0.starts_with(&fingerprint)),
        None => node.earlier_job(&fresh.order).await,
    };
    earlier.map_or((fresh.order.id, false), |id| (id, true))
}
