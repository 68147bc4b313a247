//! One pool at one moment: the part of a snapshot that every controller needs.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use dorsal_crds::WorkerPool;
use dorsal_crds::model::{Head, Placement, RestoreState, WorkerReport};
use dorsal_crds::pool::Undecodable;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};

use crate::health::Health;

/// The container that runs the worker, among any that are injected beside it.
pub const CONTAINER: &str = "worker";

#[derive(Clone)]
pub struct PoolView {
    pub name: String,
    pub pool: Option<Arc<WorkerPool>>,
    /// Why there is no pool.
    pub absence: Option<Absence>,
    /// The pods that exist, by name.
    pub workers: BTreeMap<String, Worker>,
    pub placement: Option<Placement>,
    /// The resource version of the placement's ConfigMap, if that exists.
    pub placement_version: Option<String>,
    pub head: Option<Result<Head, Undecodable>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Absence {
    /// It is the default pool, and the namespace has not had one.
    MadeWhenNeeded,
    Deleted,
    Unknown,
}

#[derive(Clone)]
pub struct Worker {
    pub pod: Arc<Pod>,
    pub health: Health,
}

impl PoolView {
    pub fn report(&self, worker: &str) -> Option<&WorkerReport> {
        self.workers.get(worker)?.health.report()
    }

    /// Whether the worker can take jobs, according to both its own report and the placement that its peers read.
    pub fn is_serving(&self, worker: &str) -> bool {
        self.report(worker).is_some_and(|report| {
            let member = self.placement.as_ref().and_then(|placement| placement.member(&report.id));
            report.serving && member.is_some_and(|member| member.is_up() && member.name == worker)
        })
    }

    /// Whether the worker is serving and its pod is Ready: it has fetched what it missed, and receives clients.
    pub fn is_ready(&self, worker: &str) -> bool {
        self.is_serving(worker) && dorsal_crds::pool::is_ready(&self.workers[worker].pod)
    }

    pub fn reports(&self) -> impl Iterator<Item = &WorkerReport> {
        self.workers.values().filter_map(|worker| worker.health.report())
    }

    pub fn serving(&self) -> impl Iterator<Item = &WorkerReport> {
        self.workers.keys().filter(|name| self.is_serving(name)).filter_map(|name| self.report(name))
    }

    /// The reason and message, if nothing can be read in the pool.
    pub fn outage(&self) -> Option<(&'static str, String)> {
        let name = &self.name;
        let missing = |why: &str| Some(("PoolNotFound", format!("WorkerPool {name} {why}")));
        match self.absence {
            Some(Absence::Deleted) => {
                return missing("has been deleted; apply it again, and it will use the volumes that it left");
            }
            Some(Absence::Unknown) => return missing("does not exist in this namespace; create it"),
            Some(Absence::MadeWhenNeeded) | None => {}
        }
        if self.restore().is_some_and(RestoreState::is_pending) {
            return Some((
                "WaitingForPool",
                format!("pool {name} is being restored; see `kubectl get dpool {name} -o wide`"),
            ));
        }
        let message =
            || format!("no worker of pool {name} is serving; see `kubectl get dpool {name} -o wide`");
        self.serving().next().is_none().then(|| ("WaitingForPool", message()))
    }

    /// What the worker that knows most says of `spec.restore`.
    pub fn restore(&self) -> Option<&RestoreState> {
        let told = self.serving().filter_map(|report| report.restore.as_ref());
        told.max_by_key(|state| (!state.is_pending(), matches!(state, RestoreState::Failing(_))))
    }
}

pub fn container(pod: &Pod) -> Option<&ContainerStatus> {
    pod.status.as_ref()?.container_statuses.as_ref()?.iter().find(|status| status.name == CONTAINER)
}

/// Names one run of the worker's process, as `uid/restarts`.
pub fn instance(pod: &Pod) -> String {
    let restarts = container(pod).map_or(0, |status| status.restart_count);
    format!("{}/{restarts}", pod.metadata.uid.as_deref().unwrap_or_default())
}

pub fn address(pod: &Pod, port: u16) -> Option<SocketAddr> {
    let ip: IpAddr = pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok()?;
    Some(SocketAddr::new(ip, port))
}

pub fn node_name(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref()
}

/// The scheduler's reason, if the pod fits no node.
pub fn unschedulable(pod: &Pod) -> Option<&str> {
    let conditions = pod.status.as_ref()?.conditions.as_ref()?;
    let unscheduled = conditions.iter().find(|c| c.type_ == "PodScheduled" && c.status == "False")?;
    Some(unscheduled.message.as_deref().unwrap_or_default())
}

/// Whether the pod has been asked to stop, as by a drain or a rollout, and given time to do it.
pub fn is_stopping_in_good_order(pod: &Pod) -> bool {
    pod.metadata.deletion_grace_period_seconds.is_some_and(|seconds| seconds > 1) && !has_ended(pod)
}

pub fn is_terminating(pod: &Pod) -> bool {
    pod.metadata.deletion_timestamp.is_some()
}

/// Whether the kubelet is done with the pod, as after an eviction.
pub fn has_ended(pod: &Pod) -> bool {
    matches!(pod.status.as_ref().and_then(|status| status.phase.as_deref()), Some("Failed" | "Succeeded"))
}

pub fn is_running(pod: &Pod) -> bool {
    let state = container(pod).and_then(|status| status.state.as_ref());
    state.is_some_and(|state| state.running.is_some()) && !is_terminating(pod) && !has_ended(pod)
}
