//! Runs the manifests' Jobs, by `after` and priority, and prints their results in the files' order.
//!
//! Applying a Job twice to a cluster runs it once. Likewise a Job that wrote to this data folder is
//! not repeated, until its time to live has passed. One that only reads runs every time, so that its
//! answer is never stale.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use dorsal_crds::model::{Checksum, JobId, JobResult, LoadCounts};
use dorsal_crds::{CANCELLED, Job, Wait};
use dorsal_node::{Ending, JobOrder, Node};
use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use kube::ResourceExt;
use tokio::time::{sleep, timeout};

use super::Manifests;
use crate::output::{self, Format};

pub struct Jobs {
    planned: Vec<Planned>,
    max_running: usize,
}

struct Planned {
    order: JobOrder,
    /// Positions of the Jobs that must succeed first.
    after: Vec<usize>,
    cancel: bool,
    deadline: Option<Duration>,
    time_to_live: Option<Duration>,
    committed_before: bool,
}

/// A Job's result, or why it has none.
type Ended = Result<(JobResult, Option<LoadCounts>), String>;

impl Jobs {
    pub async fn plan(node: &Node, manifests: &Manifests) -> Result<Self> {
        let mut planned = Vec::new();
        for job in &manifests.jobs {
            let mut after = Vec::new();
            for name in &job.spec.after {
                match manifests.jobs.iter().position(|other| other.name_any() == *name) {
                    Some(position) => after.push(position),
                    None => ensure!(
                        succeeded(node, name).next().is_some(),
                        "Job {} is after {name}, which is not in the manifests and has not succeeded here",
                        job.name_any()
                    ),
                }
            }
            let [deadline, time_to_live] =
                [job.spec.active_deadline_seconds, job.spec.ttl_seconds_after_finished]
                    .map(|seconds| seconds.map(Duration::from_secs));
            for (id, _) in node.ended_jobs(&job.name_any()) {
                if time_left(node, &id, time_to_live) == Some(Duration::ZERO) {
                    node.delete_job(id, job.name_any()).await;
                }
            }
            let (order, committed_before) = order(node, job).await;
            planned.push(Planned {
                order,
                after,
                cancel: job.spec.cancel,
                deadline,
                time_to_live,
                committed_before,
            });
        }
        let max_running = manifests.scheduler().and_then(|scheduler| scheduler.max_running_jobs);
        Ok(Self { planned, max_running: max_running.map_or(usize::MAX, |most| most as usize) })
    }

    pub fn ids(&self) -> HashMap<String, JobId> {
        self.planned.iter().map(|job| (job.order.name.clone(), job.order.id.clone())).collect()
    }

    /// Fails if any Job does, but only after all that can run have run.
    pub async fn run(&self, node: &Node, format: Format, only: Option<&str>) -> Result<()> {
        let mut failed = 0;
        for (job, ended) in self.planned.iter().zip(self.run_all(node).await) {
            let JobOrder { id, name, .. } = &job.order;
            let how = match ended {
                Ok((result, None)) => format!("with {}", output::count(result.rows, "row")),
                Ok((_, Some(load))) => {
                    load.notes.iter().for_each(|note| output::remark(note));
                    format!("and {load}")
                }
                Err(cause) => {
                    output::report(&anyhow::anyhow!("Job {name} failed: {cause}"));
                    failed += 1;
                    continue;
                }
            };
            output::note(match job.committed_before {
                true => format!(
                    "Job {name} has committed to this folder before, {how}; rename it to run it again"
                ),
                false => format!("Job {name} succeeded, {how}"),
            });
            if only.is_none_or(|only| only == name) {
                let rows = node.result(id, name).await?;
                output::print(format, rows.schema, rows.batches).await?;
            }
        }
        if failed > 0 {
            bail!("{failed} of {} failed", output::count(self.planned.len(), "Job"));
        }
        Ok(())
    }

    /// Removes each ended Job's result once its time to live has passed.
    pub async fn delete_when_due(&self, node: &Node) {
        let deletions = self.planned.iter().map(|Planned { order, time_to_live, .. }| async move {
            if let Some(left) = time_left(node, &order.id, *time_to_live) {
                sleep(left).await;
                node.delete_job(order.id.clone(), order.name.clone()).await;
            }
        });
        join_all(deletions).await;
    }

    async fn run_all(&self, node: &Node) -> Vec<Ended> {
        let mut waiting: Vec<_> = (0..self.planned.len()).collect();
        waiting.sort_by_key(|&at| Reverse(self.planned[at].order.share.priority));
        let (mut running, mut ended) = (FuturesUnordered::new(), vec![None::<Ended>; self.planned.len()]);
        let mut started = Vec::<usize>::new();
        loop {
            for at in std::mem::take(&mut waiting) {
                let job = &self.planned[at];
                // As in a cluster, a Job does not wait for lower ones to end.
                let rivals = started
                    .iter()
                    .filter(|&&other| self.planned[other].order.share.priority >= job.order.share.priority);
                if job.after.iter().any(|&earlier| ended[earlier].is_none())
                    || rivals.count() >= self.max_running
                {
                    waiting.push(at);
                    continue;
                }
                let failed = job.after.iter().find(|&&earlier| matches!(ended[earlier], Some(Err(_))));
                let failed = failed.map(|&earlier| self.planned[earlier].order.name.as_str());
                started.push(at);
                running.push(async move { (at, job.run(node, failed).await) });
            }
            let Some((at, outcome)) = running.next().await else { break };
            started.retain(|&other| other != at);
            ended[at] = Some(outcome);
        }
        ended.into_iter().map(|ended| ended.unwrap_or(Err("spec.after leads into a cycle".into()))).collect()
    }
}

impl Planned {
    async fn run(&self, node: &Node, failed_dependency: Option<&str>) -> Ended {
        let job = node.coordinate(self.order.clone());
        let outcome = match failed_dependency {
            _ if self.cancel => job.abort(CANCELLED, "cancelled by spec.cancel").await,
            Some(name) => {
                job.abort("DependencyFailed", &format!("Job {name}, which it is after, failed")).await
            }
            None => match timeout(self.deadline.unwrap_or(Duration::MAX), job.run()).await {
                Ok(Ok(outcome)) => outcome,
                // Here nobody is going to bring what a Job waits for.
                Ok(Err(Wait::Tables(tables))) => {
                    return Err(format!("the manifests have no PartitionTable {}", tables.join(", ")));
                }
                Ok(Err(Wait::Workers(cause))) => return Err(cause),
                Ok(Err(Wait::Source(cause))) => {
                    return Err(format!("{cause}. --source NAME=DIR makes a folder a source"));
                }
                Err(_) => {
                    job.abort(
                        "DeadlineExceeded",
                        "it ran past its activeDeadlineSeconds; nothing was written",
                    )
                    .await
                }
            },
        };
        match &outcome.ending {
            Ending::Succeeded { result, load, .. } => Ok((result.clone(), load.clone())),
            Ending::Aborted { reason, message } => Err(format!("{reason}: {message}")),
            Ending::Deleted => Err("it has been deleted".into()),
        }
    }
}

/// Also tells whether this very Job has committed its writes before. Its id starts with a checksum
/// of what it does, and giving it the id of that commit lets the chain refuse a second one.
async fn order(node: &Node, job: &Job) -> (JobOrder, bool) {
    let (name, spec) = (job.name_any(), &job.spec);
    let content =
        Checksum::of(serde_json::json!([spec.work(), spec.parameters]).to_string().as_bytes()).to_string();
    let earlier = succeeded(node, &name).find(|id| id.0.starts_with(&content));
    let id = JobId(format!("{content}-{}", uuid::Uuid::new_v4().simple()));
    let order =
        JobOrder { id, name, work: spec.work(), parameters: spec.parameters.clone(), share: spec.share() };
    match earlier {
        Some(id) if node.writes(order.clone()).await => (JobOrder { id, ..order }, true),
        _ => (order, false),
    }
}

fn succeeded(node: &Node, name: &str) -> impl Iterator<Item = JobId> + use<> {
    let ended = node.ended_jobs(name).into_iter();
    ended.filter(|(_, outcome)| matches!(outcome.ending, Ending::Succeeded { .. })).map(|(id, _)| id)
}

/// `None` if the Job has not ended, or is to be kept.
fn time_left(node: &Node, job: &JobId, time_to_live: Option<Duration>) -> Option<Duration> {
    let (time_to_live, ended) = (time_to_live?, node.end_time(job)?);
    Some(time_to_live.saturating_sub(Timestamp::now().duration_since(ended).try_into().unwrap_or_default()))
}
