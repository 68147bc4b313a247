//! Keeps the streams of `dorsal run` going beside the other Jobs.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use dorsal_lifecycle::Stop;
use dorsal_node::{JobAttempt, Node};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::attempt::Attempt;
use crate::output;

/// The polling interval. A stream can stop without a commit, and nothing signals that.
const RECHECK: Duration = Duration::from_millis(100);

pub struct Streams {
    node: Arc<Node>,
    started: Vec<Started>,
}

struct Started {
    name: String,
    job: Arc<JobAttempt>,
    task: AbortOnDropHandle<()>,
}

impl Streams {
    pub fn new(node: Arc<Node>) -> Self {
        Self { node, started: Vec::new() }
    }

    /// Returns once the commit log queues changes for the stream, or the stream has failed.
    pub async fn start(&mut self, attempt: Attempt, failed_dependency: Option<Stop>) {
        let (name, job) = (attempt.order.name.clone(), Arc::new(self.node.coordinate(attempt.order.clone())));
        let running = job.clone();
        let task = AbortOnDropHandle::new(tokio::runtime::Handle::current().spawn(async move {
            if let Err(cause) = attempt.run_as(&running, failed_dependency).await {
                output::report(&anyhow!("Job {} failed: {cause}", attempt.order.name));
            }
        }));
        self.until(|| task.is_finished() || job.stream_progress().is_some()).await;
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
