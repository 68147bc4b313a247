//! Records in the commit log each Job that a user or its TTL has deleted. That removes the Job's result, and lets a Job
//! of the same name run again.
//!
//! Only an explicit delete event counts, because a Job may be missing from a list after a restore of etcd. A Job that
//! is deleted along with its namespace, its pool or its CRD does not count either, since a restore will apply the same
//! manifests again.
//!
//! A finalizer would also catch deletions that no worker sees, but it would block the deletion of namespaces and CRDs
//! once Dorsal is uninstalled.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Result, bail};
use dorsal_crds::model::JobId;
use dorsal_crds::{Job, Phase, WorkerPool};
use dorsal_node::Node;
use futures::StreamExt;
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::core::DeserializeGuard;
use kube::runtime::watcher::Event;
use kube::{Api, CustomResourceExt, ResourceExt};
use tokio::sync::watch;
use tokio::time::sleep;

use crate::api::{ApiError, ApiServer, call};

const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// The uids of the running Jobs, as this watch sees them. By the time a Job is in this set, the watch has told the node
/// about the deletion of any earlier Job of the same name.
pub type RunningJobs = HashSet<String>;

#[derive(Debug, PartialEq)]
struct Deleted {
    id: JobId,
    name: String,
    may_have_written: bool,
}

pub async fn follow(api: &ApiServer, node: &Node, running: watch::Sender<RunningJobs>) -> Result<()> {
    // An object that stops matching a selector is also reported as deleted, but a Job's pool is fixed.
    let fields = format!("spec.pool={}", api.pool);
    let deletions = api.watch::<Job>(crate::api::with_fields(&fields)).filter_map(|event| {
        running.send_if_modified(|running| note(running, &event));
        let deletion = |job: Deleted| (node.deletion(job.id, job.name), job.may_have_written);
        std::future::ready(to_delete(event).map(deletion))
    });
    let record = |(deletion, may_have_written): (dorsal_node::JobDeletion, bool)| {
        deletion.record_if(async move { !may_have_written || surroundings_stay(api).await })
    };
    deletions.for_each_concurrent(None, record).await;
    bail!("the watch of deleted Jobs ended")
}

/// Applies the event to `running`. Returns whether it added a Job.
fn note(running: &mut RunningJobs, event: &Event<DeserializeGuard<Job>>) -> bool {
    match event {
        Event::InitApply(job) | Event::Apply(job)
            if job.0.as_ref().is_ok_and(|job| job.phase() == Phase::Running) =>
        {
            return running.insert(job.uid().unwrap_or_default());
        }
        Event::InitApply(job) | Event::Apply(job) | Event::Delete(job) => {
            _ = running.remove(&job.uid().unwrap_or_default())
        }
        Event::Init => running.clear(),
        Event::InitDone => {}
    }
    false
}

fn to_delete(event: Event<DeserializeGuard<Job>>) -> Option<Deleted> {
    let Event::Delete(job) = event else { return None };
    // A Job that cannot be decoded may have run.
    let is_known_unbound = job.0.as_ref().is_ok_and(|job| !job.was_bound());
    let writes = job.0.as_ref().ok().and_then(|job| job.status.as_ref()?.writes);
    let id = JobId(job.uid().filter(|_| !is_known_unbound)?);
    Some(Deleted { id, name: job.name_any(), may_have_written: writes != Some(false) })
}

/// Whether the namespace, the pool and the Job CRD all exist and are not being deleted. A refused read counts as no,
/// because it means that the worker's own rights are being removed.
async fn surroundings_stay(api: &ApiServer) -> bool {
    let (namespaces, pools) = (Api::<Namespace>::all(api.client.clone()), api.of::<WorkerPool>());
    let kinds = Api::<CustomResourceDefinition>::all(api.client.clone());
    loop {
        let found = tokio::try_join!(
            call(namespaces.get_metadata(&api.namespace)),
            call(pools.get_metadata(&api.pool)),
            call(kinds.get_metadata(Job::crd_name())),
        );
        match found {
            Ok((namespace, pool, kind)) => {
                return [namespace.metadata, pool.metadata, kind.metadata]
                    .iter()
                    .all(|it| it.deletion_timestamp.is_none());
            }
            Err(ApiError::Refused(_)) => return false,
            Err(ApiError::Overloaded(_) | ApiError::Unanswered(_)) => sleep(RETRY_PAUSE).await,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn job(status: Value) -> DeserializeGuard<Job> {
        let job = json!({"metadata": {"name": "a", "uid": "u"}, "spec": {"sql": "x"}, "status": status});
        serde_json::from_value(job).unwrap()
    }

    #[test]
    fn only_the_deletion_of_a_job_that_may_have_run_counts() {
        let bound = || job(json!({"observedGeneration": 1, "startTime": "2024-03-01T10:00:00Z"}));
        let deletion = Some(Deleted { id: JobId("u".into()), name: "a".into(), may_have_written: true });
        assert_eq!(to_delete(Event::Delete(bound())), deletion);
        assert_eq!(to_delete(Event::Delete(job(json!({"phase": "Unheard"})))), deletion);
        assert_eq!(to_delete(Event::Delete(job(json!({"observedGeneration": 1})))), None);
        for event in [Event::Init, Event::InitApply(bound()), Event::InitDone, Event::Apply(bound())] {
            assert_eq!(to_delete(event), None);
        }
    }
}
