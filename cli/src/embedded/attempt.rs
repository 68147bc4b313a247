//! Runs one Job to its end. Here nobody is going to bring what a Job waits for, unless that is a file.

use std::sync::Arc;
use std::time::Duration;

use dorsal_crds::model::{JobId, JobResult, LoadCounts, Work};
use dorsal_crds::{CANCELLED, Job, JobSpec, Wait};
use dorsal_lifecycle::{JobState, Stop, deadline};
use dorsal_node::{JobAttempt, JobOrder, Node};
use dorsal_storage::{Ending, Outcome};
use jiff::Timestamp;
use kube::ResourceExt;
use tokio::time::{sleep, timeout};

use crate::output;

const STREAM_RETRY_PAUSE: Duration = Duration::from_secs(5);
const FILE_RETRY_PAUSE: Duration = Duration::from_secs(2);

/// A Job's result, or why it has none.
pub type Ended = Result<(JobResult, Option<LoadCounts>), String>;

#[derive(Clone)]
pub struct Attempt {
    pub order: JobOrder,
    pub spec: JobSpec,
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
            is_suspended: spec.suspend,
        };
        Self { order, spec: spec.clone() }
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
        let left =
            deadline(&self.spec, now).map_or(Duration::MAX, |end| end.duration_since(now).unsigned_abs());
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
        let mut is_told = false;
        loop {
            return Err(match job.run().await {
                Ok(outcome) => return Ok(outcome),
                Err(Wait::Files(cause)) => {
                    if !std::mem::replace(&mut is_told, true) {
                        output::remark(&format!("Job {} waits: {cause}", self.order.name));
                    }
                    sleep(FILE_RETRY_PAUSE).await;
                    continue;
                }
                Err(Wait::Tables(tables)) => {
                    format!("the manifests have no PartitionTable {}", tables.join(", "))
                }
                Err(Wait::Workers(cause) | Wait::Python(cause) | Wait::Runner(cause) | Wait::Edit(cause)) => {
                    cause
                }
                Err(Wait::Source(cause)) => format!("{cause}. --source NAME=DIR makes a folder a source"),
                Err(Wait::Destination(cause)) => {
                    format!("{cause}. --destination NAME=DIR makes a folder a destination")
                }
            });
        }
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

/// Whether a stream that stopped for `cause` still has its place, and has waited to be tried again.
pub async fn may_resume(node: &Node, order: &JobOrder, cause: &str) -> bool {
    let has_place = node.streams().get(&order.name).is_some_and(|stream| stream.job == order.id);
    if has_place {
        output::remark(&format!("stream {} waits: {cause}", order.name));
        sleep(STREAM_RETRY_PAUSE).await;
    }
    has_place
}
