//! Runs the Jobs of `dorsal run`, by `after` and priority, and prints their results in the files' order.
//!
//! Applying a Job twice to a cluster runs it once. Likewise a Job that wrote to this data folder is
//! not repeated, until its time to live has passed. One that only reads runs every time, so that its
//! answer is never stale. A stream goes on from where the one of its name stopped.

use std::cmp::Reverse;
use std::collections::HashSet;

use anyhow::{Result, bail, ensure};
use dorsal_crds::model::JobId;
use dorsal_lifecycle::{Dependencies, JobState, Readiness};
use dorsal_node::Node;
use dorsal_storage::Ending;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use kube::ResourceExt;

use super::attempt::{Attempt, Ended, announce, identify, print_result};
use super::streams::Streams;
use crate::manifests::Manifests;
use crate::output;
use crate::output::Format;

pub struct Jobs {
    planned: Vec<Planned>,
    /// The Jobs that some are after, that are not in the manifests, and that have succeeded in this folder.
    succeeded_before: Vec<String>,
    max_running: usize,
}

struct Planned {
    attempt: Attempt,
    committed_before: bool,
}

impl Planned {
    fn starts_first(&self) -> bool {
        self.attempt.is_stream() && self.attempt.spec.after.is_empty()
    }

    fn readiness(&self, dependencies: &Dependencies<'_>) -> Readiness {
        dependencies.readiness(&self.attempt.order.name, &self.attempt.spec.after)
    }
}

impl Jobs {
    pub async fn plan(node: &Node, manifests: &Manifests, max_running: usize) -> Result<Self> {
        let (mut planned, mut succeeded_before) = (Vec::new(), Vec::new());
        for job in manifests.jobs() {
            for name in &job.spec.after {
                // Nobody will apply another Job later, so a wait that could never end is refused before anything runs.
                match manifests.job(name) {
                    Some(other) => ensure!(
                        other.spec.stream.is_none(),
                        "Job {} is after {name}, but a stream never succeeds",
                        job.name_any()
                    ),
                    None if succeeded(node, name).next().is_some() => succeeded_before.push(name.clone()),
                    None => bail!(
                        "Job {} is after {name}, which is not in the manifests and has not succeeded here",
                        job.name_any()
                    ),
                }
            }
            let (id, committed_before) = identify(node, job).await;
            planned.push(Planned { attempt: Attempt::new(job, id), committed_before });
        }
        Ok(Self { planned, succeeded_before, max_running })
    }

    /// Those that are after no Job. They must come first, or `start: Latest` would miss rows by chance.
    pub async fn start_streams(&self, streams: &mut Streams) {
        for job in self.planned.iter().filter(|job| job.starts_first()) {
            streams.start(job.attempt.clone(), None).await;
        }
    }

    /// Runs all that can run, and starts the other streams. Gives the number that failed, but for streams.
    pub async fn run(
        &self,
        node: &Node,
        streams: &mut Streams,
        format: Format,
        only: Option<&str>,
    ) -> Result<usize> {
        let (mut failed, all) = (0, self.planned.iter().zip(self.run_all(node, streams).await));
        for (job, ended) in all.filter_map(|(job, ended)| Some((job, ended?))) {
            let order = &job.attempt.order;
            if !announce(&order.name, ended, job.committed_before) {
                failed += 1;
            } else if only.is_none_or(|only| only == order.name) {
                print_result(node, order, format).await?;
            }
        }
        Ok(failed)
    }

    pub fn check(&self, failed: usize) -> Result<()> {
        ensure!(failed == 0, "{failed} of {} failed", output::count(self.planned.len(), "Job"));
        Ok(())
    }

    /// `None` for a stream that has been started.
    async fn run_all(&self, node: &Node, streams: &mut Streams) -> Vec<Option<Ended>> {
        let priority = |at: usize| self.planned[at].attempt.order.share.priority;
        let mut waiting: Vec<_> = (0..self.planned.len()).collect();
        waiting.retain(|&at| !self.planned[at].starts_first());
        waiting.sort_by_key(|&at| Reverse((self.planned[at].attempt.is_stream(), priority(at))));
        let (mut running, mut ended) = (FuturesUnordered::new(), vec![None::<Ended>; self.planned.len()]);
        let mut started = Vec::<usize>::new();
        loop {
            let dependencies = self.dependencies(&waiting, &ended);
            for at in std::mem::take(&mut waiting) {
                let attempt = &self.planned[at].attempt;
                // As in a cluster, a Job does not wait for lower ones to end.
                let rivals = started.iter().filter(|&&other| priority(other) >= priority(at));
                let is_full = rivals.count() >= self.max_running && !attempt.is_stream();
                let failed = match self.planned[at].readiness(&dependencies) {
                    Readiness::Ready if !is_full => None,
                    Readiness::Failed(stop) => Some(stop),
                    Readiness::Stuck { message, .. } => {
                        ended[at] = Some(Err(message));
                        continue;
                    }
                    Readiness::Ready | Readiness::Waiting { .. } => {
                        waiting.push(at);
                        continue;
                    }
                };
                if attempt.is_stream() {
                    streams.start(attempt.clone(), failed).await;
                    continue;
                }
                started.push(at);
                running.push(async move { (at, attempt.run(node, failed).await) });
            }
            let Some((at, outcome)) = running.next().await else { break };
            started.retain(|&other| other != at);
            ended[at] = Some(outcome);
        }
        ended
    }

    fn dependencies(&self, waiting: &[usize], ended: &[Option<Ended>]) -> Dependencies<'_> {
        let waiting: HashSet<_> = waiting.iter().collect();
        let planned =
            self.planned.iter().zip(ended).enumerate().map(|(at, (Planned { attempt, .. }, ended))| {
                let state = match ended {
                    Some(Ok(_)) => JobState::Succeeded,
                    Some(Err(_)) if attempt.spec.cancel => JobState::Cancelled,
                    Some(Err(_)) => JobState::Failed,
                    None if waiting.contains(&at) => JobState::Unstarted(&attempt.spec.after),
                    None => JobState::Started,
                };
                (&*attempt.order.name, state)
            });
        Dependencies::new(
            planned.chain(self.succeeded_before.iter().map(|name| (&**name, JobState::Succeeded))),
        )
    }
}

fn succeeded(node: &Node, name: &str) -> impl Iterator<Item = JobId> + use<> {
    let ended = node
        .ended_jobs(|_, outcome| outcome.name == name && matches!(outcome.ending, Ending::Succeeded { .. }));
    ended.into_iter().map(|(id, _)| id)
}
