//! Runs an attempt for each Job that is bound to this worker, as a kubelet runs pods.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use dorsal_crds::Job;
use dorsal_node::Node;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::api::{ApiServer, Objects};
use crate::attempt::{Attempt, Binding};
use crate::deletions::RunningJobs;
use crate::events::Events;

/// How soon an attempt that could not start is tried again, when no change prompts it.
const RECHECK: Duration = Duration::from_secs(2);

pub async fn coordinate_bound_jobs(
    api: Arc<ApiServer>,
    node: Arc<Node>,
    events: Arc<Events>,
    running_jobs: watch::Receiver<RunningJobs>,
) -> Result<()> {
    node.until_serving().await;
    let fields = format!("spec.pool={},status.phase=Running,status.coordinator={}", api.pool, api.worker);
    let (listed, mut bound) = watch::channel(Objects::<Job>::new());
    let follow = api.follow(crate::api::with_fields(&fields), |jobs| drop(listed.send_replace(jobs.clone())));

    let reconcile = async {
        // Dropping a sender tells its attempt that the Job has gone or is bound elsewhere.
        let (mut tasks, mut running) = (JoinSet::new(), HashMap::<Binding, watch::Sender<Arc<Job>>>::new());
        loop {
            while let Some(ended) = tasks.try_join_next() {
                ended?;
            }
            let mut before = std::mem::take(&mut running);
            for job in bound.borrow_and_update().values() {
                let Some(binding) = Binding::of(job) else { continue };
                let updates = match before.remove(&binding) {
                    Some(updates) if !updates.is_closed() => updates,
                    ended => {
                        let (updates, seen) = watch::channel(job.clone());
                        let (api, events, binding) = (api.clone(), events.clone(), binding.clone());
                        let (running_jobs, is_repeat) = (running_jobs.clone(), ended.is_some());
                        let attempt = Attempt { api, events, binding, seen, running_jobs, is_repeat };
                        tasks.spawn(attempt.run(node.clone()));
                        updates
                    }
                };
                updates.send_if_modified(|seen| !Arc::ptr_eq(&std::mem::replace(seen, job.clone()), job));
                running.insert(binding, updates);
            }
            drop(before);
            let _ = tokio::time::timeout(RECHECK, bound.changed()).await;
        }
    };
    tokio::select! {
        ended = follow => ended,
        ended = reconcile => ended,
    }
}
