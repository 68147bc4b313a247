//! Keeps the manifests' streams running beside the other Jobs.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use dorsal_lifecycle::Stop;
use dorsal_node::{JobAttempt, Node};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::attempt::{Attempt, may_resume};
use crate::output;

/// The polling interval. A stream can stop without a commit, and nothing signals that.
const RECHECK: Duration = Duration::from_millis(100);

pub struct Streams {
    node: Arc<Node>,
    /// Whether a stream that must wait, as for memory, tries again or gives up.
    is_patient: bool,
    started: Vec<Started>,
}

struct Started {
    name: String,
    job: Arc<JobAttempt>,
    task: AbortOnDropHandle<()>,
}

impl Streams {
    pub fn new(node: Arc<Node>, is_patient: bool) -> Self {
        Self { node, is_patient, started: Vec::new() }
    }

    /// Returns once the commit log queues changes for the stream, or the stream has failed.
    pub async fn start(&mut self, attempt: Attempt, failed_dependency: Option<Stop>) {
        let (name, job) = (attempt.order.name.clone(), Arc::new(self.node.coordinate(attempt.order.clone())));
        let (node, running, is_patient) = (self.node.clone(), job.clone(), self.is_patient);
        let task = AbortOnDropHandle::new(tokio::runtime::Handle::current().spawn(async move {
            while let Err(cause) = attempt.run_as(&running, failed_dependency.clone()).await {
                if !(is_patient && may_resume(&node, &attempt.order, &cause).await) {
                    return output::report(&anyhow!("Job {} failed: {cause}", attempt.order.name));
                }
            }
        }));
        self.until(|| task.is_finished() || job.stream_progress().is_some()).await;
        if let Some(progress) = job.stream_progress().filter(|_| is_patient) {
            output::note(format_args!(
                "stream {name} follows its table, after {}",
                output::count(progress.read_rows, "row")
            ));
        }
        self.started.push(Started { name, job, task });
    }

    /// Waits until every stream has written all that it can, with its open windows, and prints each stream's progress.
    /// Returns the number of streams that failed.
    pub async fn catch_up(self) -> usize {
        self.started.iter().for_each(|stream| stream.job.flush_stream());
        self.until(|| {
            // From one snapshot, since one stream's batch can be work for another.
            let all = self.node.streams();
            let is_idle = |name| all.get(name).is_some_and(|stream| stream.is_idle);
            self.started.iter().all(|stream| stream.task.is_finished() || is_idle(&stream.name))
        })
        .await;
        let running: Vec<_> = self.started.iter().filter(|stream| !stream.task.is_finished()).collect();
        for Started { name, job, .. } in &running {
            let progress = job.stream_progress().unwrap_or_default();
            let (read, written, late) =
                (output::count(progress.read_rows, "row"), progress.written_rows, progress.late_rows);
            let state = if progress.suspended { "is suspended" } else { "has caught up" };
            output::note(format_args!("stream {name} {state}: {read} read, {written} written, {late} late"));
        }
        self.started.len() - running.len()
    }

    async fn until(&self, holds: impl Fn() -> bool) {
        let mut commits = self.node.commits();
        while !holds() {
            let _ = timeout(RECHECK, commits.changed()).await;
        }
    }
}
