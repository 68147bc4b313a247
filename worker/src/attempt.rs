//! One attempt at a Job resource: runs it on the node, and tells its status what happens.
//!
//! Every write is conditional on the resource's version and checks the binding, so an attempt that
//! has been replaced cannot overwrite its successor.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use dorsal_crds::model::{JobId, PYTHON_ERROR};
use dorsal_crds::{Job, JobSpec, JobStatus, StopReason, Wait, pool};
use dorsal_lifecycle::Stop;
use dorsal_node::{JobAttempt, JobOrder, Node};
use dorsal_storage::{Ending, Outcome};
use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::PostParams;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::api::{ApiError, ApiServer, call, call_unless_conflict};
use crate::deletions::RunningJobs;
use crate::events::Events;
use crate::progress::Progress;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// The wall clock may be set meanwhile, so a far-off deadline is approached in steps.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Binding {
    name: String,
    uid: String,
    attempt: u32,
}

impl Binding {
    pub fn of(job: &Job) -> Option<Self> {
        Some(Self { name: job.name_any(), uid: job.uid()?, attempt: job.status.as_ref()?.attempts })
    }
}

pub struct Attempt {
    pub api: Arc<ApiServer>,
    pub events: Arc<Events>,
    pub binding: Binding,
    /// Closes when the Job is no longer bound here.
    pub seen: watch::Receiver<Arc<Job>>,
    pub running_jobs: watch::Receiver<RunningJobs>,
    /// Whether an attempt under this binding has ended here already. The watch may lag, and still
    /// show the binding that it handed back.
    pub is_repeat: bool,
}

impl Attempt {
    pub async fn run(self, node: Arc<Node>) {
        if self.is_repeat && !matches!(self.read().await, Ok(Some(_))) {
            return;
        }
        // The node must first hear of the deletion of any earlier Job of this name, or it would adopt that one's commit.
        let mut running_jobs = self.running_jobs.clone();
        tokio::select! {
            _ = running_jobs.wait_for(|running| running.contains(&self.binding.uid)) => {}
            () = self.taken_away() => return,
        }
        // An edit of a stream starts it again from the commit log, within the same attempt.
        let (ended, last) = loop {
            let spec = self.latest().spec.clone();
            let (running, mut seen) = (node.coordinate(self.order(&spec)), self.seen.clone());
            let is_edited =
                |job: &Arc<Job>| (&job.spec.stream, job.spec.suspend) != (&spec.stream, spec.suspend);
            let ended = tokio::select! {
                biased;
                true = async { seen.wait_for(is_edited).await.is_ok() } => continue,
                ended = self.supervise(&running) => ended,
            };
            let Some(ended) = ended else { return };
            break (ended, Progress::of(&running));
        };
        if ended.as_ref().is_ok_and(|outcome| outcome.ending == Ending::Deleted) {
            // Ending before the watch says the same would only start a repeat.
            return self.taken_away().await;
        }
        let job = self.latest();
        loop {
            match self
                .write(|status, generation| conclude(status, &job, &last, ended.as_deref(), generation))
                .await
            {
                Ok(Some(job)) => return self.events.attempt_ended(&job).await,
                Ok(None) => return,
                Err(cause) => tracing::warn!(job = self.binding.uid, %cause, "cannot write the status yet"),
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    fn order(&self, spec: &JobSpec) -> JobOrder {
        JobOrder {
            id: JobId(self.binding.uid.clone()),
            name: self.binding.name.clone(),
            share: spec.share(),
            work: spec.work(),
            preview_rows: spec.preview_rows(),
            parameters: spec.parameters.clone(),
            as_of: spec.as_of(),
            is_suspended: spec.suspend,
        }
    }

    fn latest(&self) -> Arc<Job> {
        self.seen.borrow().clone()
    }

    async fn taken_away(&self) {
        let _ = self.seen.clone().wait_for(|_| false).await;
    }

    /// `None` if the Job was taken away before it ended.
    async fn supervise(&self, running: &JobAttempt) -> Option<Result<Arc<Outcome>, Wait>> {
        let Stop { reason, message } = tokio::select! {
            biased;
            stop = self.asked_to_stop() => stop?,
            stop = deadline(self.latest()) => stop,
            ended = running.run() => match ended {
                Err(Wait::Runner(cause)) if has_lost_runner(&self.latest()) => runner_lost_again(&cause),
                ended => return Some(ended),
            },
            () = self.follow_share(running) => return None,
            never = self.show_progress(running) => match never {},
        };
        tokio::select! {
            outcome = running.abort(reason, &message) => Some(Ok(outcome)),
            () = self.taken_away() => None,
        }
    }

    /// `None` once the Job is taken away.
    async fn asked_to_stop(&self) -> Option<Stop> {
        let mut seen = self.seen.clone();
        let job = seen.wait_for(|job| reason_to_stop(job).is_some()).await.ok()?;
        reason_to_stop(&job)
    }

    /// Ends once the Job is taken away.
    async fn follow_share(&self, running: &JobAttempt) {
        let mut seen = self.seen.clone();
        while seen.changed().await.is_ok() {
            running.set_share(self.latest().spec.share()).await;
        }
    }

    async fn show_progress(&self, running: &JobAttempt) -> Infallible {
        loop {
            sleep(PROGRESS_INTERVAL).await;
            let (progress, job) = (Progress::of(running), self.latest());
            let show = |status: &mut JobStatus, generation| {
                progress.show_in(status);
                status.observe(generation, Timestamp::now());
            };
            let mut shown = job.status.clone().unwrap_or_default();
            show(&mut shown, job.metadata.generation.unwrap_or_default());
            if job.status.as_ref() != Some(&shown) {
                // The next round tries again.
                let _ = self.write(show).await;
            }
        }
    }

    /// The Job, if it is still bound to this attempt.
    async fn read(&self) -> Result<Option<Job>, ApiError> {
        let Binding { name, uid, attempt } = &self.binding;
        let job = call(self.api.of::<Job>().get_opt(name)).await?;
        let bound = |status: &JobStatus| status.is_bound_to(&self.api.worker, *attempt);
        Ok(job.filter(|job| job.uid().as_ref() == Some(uid) && job.status.as_ref().is_some_and(bound)))
    }

    /// Gives the Job as written, or `None` if it is no longer bound to this attempt.
    async fn write(&self, change: impl Fn(&mut JobStatus, i64)) -> Result<Option<Job>, ApiError> {
        let (jobs, params) = (self.api.of::<Job>(), PostParams::default());
        let replace = async |mut job: Job| {
            change(job.status.get_or_insert_default(), job.metadata.generation.unwrap_or_default());
            call_unless_conflict(jobs.replace_status(&self.binding.name, &params, &job)).await
        };
        // The version in hand is nearly always good. Whatever is wrong with it, a read finds out.
        if let Ok(Some(written)) = replace(Job::clone(&self.latest())).await {
            return Ok(Some(written));
        }
        while let Some(job) = self.read().await? {
            if let Some(written) = replace(job).await? {
                return Ok(Some(written));
            }
        }
        Ok(None)
    }
}

/// Ends when `activeDeadlineSeconds` is over, which needs no word from the API server.
async fn deadline(job: Arc<Job>) -> Stop {
    let Some(deadline) = job.deadline(Timestamp::now()) else { return std::future::pending().await };
    while let Ok(left) = Duration::try_from(deadline.duration_since(Timestamp::now())) {
        sleep(left.min(LONGEST_SLEEP)).await;
    }
    Stop::deadline_exceeded(&job.spec)
}

/// What the user or the operator has asked for. The deadline by this worker's own clock has a timer of its own.
fn reason_to_stop(job: &Job) -> Option<Stop> {
    let by_operator = || {
        let status = job.status.as_ref()?;
        Some(match status.stop_reason? {
            StopReason::DeadlineExceeded => Stop::deadline_exceeded(&job.spec),
            StopReason::BackoffLimitExceeded => Stop::backoff_limit_exceeded(&job.spec, status.attempts),
        })
    };
    Stop::if_due(&job.spec, None, Timestamp::now()).or_else(by_operator)
}

fn has_lost_runner(job: &Job) -> bool {
    job.status.as_ref().is_some_and(|status| status.lost_runner == Some(true))
}

/// A pod is not Ready while its runner restarts, which takes longer each time. So code that may be
/// bringing runners down gets two tries, whatever `backoffLimit` allows.
fn runner_lost_again(cause: &str) -> Stop {
    let message = format!(
        "{cause}, for the second time. The code of this Job, or of one beside it, may take memory faster than \
         it can be stopped; `kubectl describe pod` tells how the container python ended"
    );
    Stop { reason: PYTHON_ERROR, message }
}

/// Anyone who may see the Job reads its status, so no row goes there but the preview that the spec asks for.
fn conclude(
    status: &mut JobStatus,
    job: &Job,
    last: &Progress,
    ended: Result<&Outcome, &Wait>,
    generation: i64,
) {
    let now = Timestamp::now();
    last.show_in(status);
    let outcome = match ended {
        Ok(outcome) => outcome,
        Err(wait) => return status.release(wait.clone(), generation, now),
    };
    match outcome.ending.clone() {
        Ending::Succeeded { result, subtasks, load, .. } => {
            (status.load, status.snapshot, status.backup) = (load, outcome.snapshot, outcome.backup.clone());
            status.succeed(result, subtasks, generation, now);
            status.hide_unwanted_preview(&job.spec);
        }
        Ending::Aborted { reason, message, summary } => {
            let has_more = summary.as_ref() != Some(&message) || !outcome.printed.is_empty();
            let mut shown =
                summary.unwrap_or_else(|| "its error may quote rows, so it is not shown here".into());
            if has_more {
                shown += &format!("; `{}` tells more", logs_command(job));
            }
            status.fail(&reason, &shown, generation, now);
        }
        Ending::Deleted => {}
    }
    if outcome.adopted.is_some() {
        status.note_adoption(generation, now);
    }
}

fn logs_command(job: &Job) -> String {
    let pool =
        if job.spec.pool == pool::DEFAULT { String::new() } else { format!(" --pool {}", job.spec.pool) };
    format!("dorsal logs {} -n {}{pool}", job.name_any(), job.namespace().unwrap_or_default())
}
