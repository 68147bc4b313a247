//! One Job of `dorsal serve`, from its start until the commit log has its outcome. It follows the edits of its spec.

use std::sync::Arc;

use dorsal_crds::model::JobId;
use dorsal_crds::{Job, JobStatus};
use dorsal_lifecycle::Stop;
use dorsal_node::{JobAttempt, Node};
use dorsal_storage::Outcome;
use jiff::Timestamp;
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::attempt::Attempt;

pub fn id_of(job: &Job) -> JobId {
    JobId(job.uid().unwrap_or_default())
}

pub struct RunningJob {
    latest: watch::Sender<Job>,
    attempt: Mutex<Option<(Attempt, Arc<JobAttempt>)>>,
}

impl RunningJob {
    pub fn new(job: Job) -> Self {
        Self { latest: watch::Sender::new(job), attempt: Mutex::default() }
    }

    pub fn job(&self) -> Job {
        self.latest.borrow().clone()
    }

    pub fn edit(&self, job: &Job) {
        if self.latest.borrow().spec != job.spec {
            self.latest.send_replace(job.clone());
        }
    }

    pub fn is_waiting(&self) -> bool {
        self.attempt.lock().as_ref().is_some_and(|(attempt, _)| attempt.wait.lock().is_some())
    }

    /// Whether the commit log queues changes for this stream, as its spec now is.
    pub fn is_following(&self) -> bool {
        let attempt = self.attempt.lock();
        attempt.as_ref().is_some_and(|(attempt, running)| {
            attempt.spec.stream == self.latest.borrow().spec.stream && running.stream_progress().is_some()
        })
    }

    pub fn show_in(&self, status: &mut JobStatus, generation: i64) {
        let Some((attempt, running)) = self.attempt.lock().clone() else { return };
        (status.subtasks, status.load, status.stream) =
            (Some(running.subtasks()), running.load_counts(), running.stream_progress());
        match attempt.wait.lock().clone().filter(|_| status.stream.is_none()) {
            Some(wait) => status.release(wait, generation, Timestamp::now()),
            None => status.observe(generation, Timestamp::now()),
        }
    }

    /// With a `failed_dependency`, the Job does not run but is recorded as failed.
    pub async fn run(&self, node: &Node, failed_dependency: Option<Stop>) -> Arc<Outcome> {
        let mut edits = self.latest.subscribe();
        loop {
            // The node must have let go of one attempt before it starts the next with the same id.
            *self.attempt.lock() = None;
            let job = edits.borrow_and_update().clone();
            let attempt = Attempt { is_patient: true, ..Attempt::new(&job, id_of(&job)) };
            let running = Arc::new(node.coordinate(attempt.order.clone()));
            *self.attempt.lock() = Some((attempt.clone(), running.clone()));
            let until_restart = async {
                while edits.changed().await.is_ok() {
                    let (old, new) = (&job.spec, edits.borrow_and_update().spec.clone());
                    if (new.cancel, new.suspend, &new.stream) != (old.cancel, old.suspend, &old.stream) {
                        return;
                    }
                    running.set_share(new.share()).await;
                }
            };
            tokio::select! {
                () = until_restart => {}
                // `abort` returns the outcome that the commit log already has, if any. Most Jobs have one by now.
                ended = attempt.run_as(&running, failed_dependency.clone()) => {
                    return running.abort("CannotRun", &ended.err().unwrap_or_default()).await;
                }
            }
        }
    }
}
