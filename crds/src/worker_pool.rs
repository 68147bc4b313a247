//! The WorkerPool resource.

use std::collections::BTreeMap;

use dorsal_model::{BackupSource, Destination, Source};
use jiff::SignedDuration;
use k8s_openapi::api::core::v1::{Affinity, LocalObjectReference, Toleration, TopologySpreadConstraint};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::quantity;
use crate::users::UserCap;

/// The pool's size and pods. A change to the pods replaces them one at a time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "dorsal.dev",
    version = "v1alpha1",
    kind = "WorkerPool",
    doc = "A set of worker pods that store PartitionTables and run Jobs. The pool named default is made \
           when a table or Job first needs it. A deleted pool stays deleted, and keeps its volumes.",
    namespaced,
    status = "WorkerPoolStatus",
    derive = "PartialEq",
    shortname = "dpool",
    category = "dorsal",
    scale(
        spec_replicas_path = ".spec.workers",
        status_replicas_path = ".status.workers",
        label_selector_path = ".status.selector"
    ),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].status"#
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].reason"#
    ),
    printcolumn(name = "Workers", type_ = "integer", json_path = ".spec.workers"),
    printcolumn(name = "Serving", type_ = "integer", json_path = ".status.servingWorkers"),
    printcolumn(name = "Up-to-date", type_ = "integer", json_path = ".status.updatedWorkers"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].message"#,
        priority = "1"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct WorkerPoolSpec {
    /// The number of worker pods. Replicas move to new ones, and off those that are to go, whose
    /// volumes are deleted once they are empty. Defaults to 3.
    #[serde(default = "default_workers")]
    #[schemars(range(min = 1, max = 120))]
    pub workers: u32,
    /// Each worker's volume. Its size may be raised.
    #[serde(default)]
    pub storage: Storage,
    /// Each worker's CPU and memory. Its threads and memory budgets follow from these.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,
    /// How jobs share the workers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheduler: Option<Scheduler>,
    /// How many seconds a worker may be down before its replicas are rebuilt on the others. It is
    /// replaced by an empty one after five times as long on a node that is not Ready, or as soon as
    /// that is done if the Node is deleted. The default is 60.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = i32::MAX))]
    pub repair_after_seconds: Option<u32>,
    /// How many seconds the workers' certificate is valid. It is renewed, with no restart, when a
    /// third is left. The default is a year.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 30, max = 94_608_000))]
    pub certificate_lifetime_seconds: Option<u32>,
    /// More DNS names and IP addresses for that certificate, by which clients outside the cluster
    /// reach the pool. A change takes effect with no restart.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32))]
    pub certificate_hosts: Option<Vec<String>>,
    /// Limits on what users may ask for and use. A value set
    /// for a user outranks those for their groups, of which the lowest holds. Others have no cap.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256))]
    pub users: Option<Vec<UserCap>>,
    /// Stops every worker and keeps the volumes, for example to save their cost. Jobs
    /// wait meanwhile. The default is false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspend: Option<bool>,
    /// All that Jobs of the kind load may read. A change replaces the pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub sources: Option<Vec<Source>>,
    /// All that exports and backups may write to. A change replaces the pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub destinations: Option<Vec<Destination>>,
    /// The backup that a new pool starts from. The pool takes no client and no Job until that is restored. A pool that has
    /// tables of its own is left as it is. A change replaces the pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore: Option<BackupSource>,
    /// The runner that mapReduce Jobs need. A change replaces the pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub python: Option<Python>,
    /// Labels that a node must have to run a worker.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_selector: Option<BTreeMap<String, String>>,
    /// The pods' tolerations.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tolerations: Option<Vec<Toleration>>,
    /// The pods' affinity.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub affinity: Option<Affinity>,
    /// How the pods spread. By default they prefer different nodes and zones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topology_spread_constraints: Option<Vec<TopologySpreadConstraint>>,
    /// The pods' PriorityClass. It has no bearing on the priority of Jobs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority_class_name: Option<String>,
    /// Secrets in this namespace with which to pull the worker image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_pull_secrets: Option<Vec<LocalObjectReference>>,
    /// More labels for the pods. They cannot replace the ones that Dorsal sets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_labels: Option<BTreeMap<String, String>>,
    /// Annotations for the pods. Changing one is a way to restart the pool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_annotations: Option<BTreeMap<String, String>>,
}

impl WorkerPoolSpec {
    pub fn repair_after(&self) -> SignedDuration {
        SignedDuration::from_secs(self.repair_after_seconds.unwrap_or(60).into())
    }

    pub fn certificate_lifetime(&self) -> SignedDuration {
        SignedDuration::from_secs(self.certificate_lifetime_seconds.unwrap_or(365 * 86_400).into())
    }

    /// `None` unless it is enabled.
    pub fn python(&self) -> Option<&Python> {
        self.python.as_ref().filter(|python| python.enabled)
    }

    pub fn is_suspended(&self) -> bool {
        self.suspend.unwrap_or_default()
    }
}

fn default_workers() -> u32 {
    3
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Storage {
    /// The size of each worker's volume. Raising it grows the claims in place, if their class allows
    /// that. It can be lowered only while the pool has no data. Defaults to 10Gi.
    pub size: Quantity,
    /// The volumes' StorageClass. It can change only while the pool has no data. Defaults to the cluster's default class.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub storage_class_name: Option<String>,
}

impl Default for Storage {
    fn default() -> Self {
        Self { size: Quantity("10Gi".into()), storage_class_name: None }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Python {
    /// Whether each worker's pod has a container that runs Python. Defaults to false.
    #[serde(default)]
    pub enabled: bool,
    /// Any image that has python3, version 3.10 or later, with pyarrow. Dorsal brings its own code.
    /// Defaults to the chart's python.image.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub image: Option<String>,
    /// That container's CPU and memory. By default it may use 2Gi.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Resources {
    /// What the container is guaranteed, such as cpu: 500m and memory: 2Gi.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requests: Option<BTreeMap<String, Quantity>>,
    /// What it may use at most. With no memory limit, it budgets by its memory request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limits: Option<BTreeMap<String, Quantity>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Scheduler {
    /// The threads that run subtasks on each worker. By default there is one for each core of its
    /// CPU limit or its node, but no more than one for each 256Mi of its memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1024))]
    pub threads: Option<u32>,
    /// Whether a thread that no job may take goes to a job beyond its parallelism. Changing it
    /// replaces the pods. Defaults to false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lend_idle_threads: Option<bool>,
    /// A Job waits while this many Jobs of its priority or higher run in the pool. Lower ones and
    /// interactive queries do not count, nor do streams, so each priority can have this many running. Waiting Jobs
    /// start highest first, and every 30 seconds in the queue count as one more level, so that
    /// none starves. The default is 8 for each worker.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 10000))]
    pub max_running_jobs: Option<u32>,
    /// Who gets equal shares of the threads within one priority: each Job or query, or each User,
    /// however many they run. All Jobs count as one user. Changing it replaces the pods. Defaults to Job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub share_by: Option<ShareBy>,
    /// The most that jobs may spill to each worker's volume at once, such as 20Gi. They never take
    /// more than half of the volume's free space. Changing it replaces the pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_spill: Option<Quantity>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ShareBy {
    Job,
    User,
}

impl Scheduler {
    pub fn shares_by_user(&self) -> bool {
        self.share_by == Some(ShareBy::User)
    }

    pub fn max_spill_bytes(&self) -> Option<u64> {
        self.max_spill.as_ref().and_then(quantity::bytes)
    }
}

/// The state of the pool's workers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkerPoolStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,
    /// Ready is true when every worker is up to date and serving. Otherwise it says what is not.
    /// SourcesFound is false while a source names a ConfigMap or Secret that does not exist. With spec.restore,
    /// Restored says whether the pool has begun from the backup.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The number of worker pods that exist.
    #[serde(default)]
    pub workers: u32,
    /// The number of workers that answer and can take jobs.
    #[serde(default)]
    pub serving_workers: u32,
    /// The number of pods that match the current spec and image.
    #[serde(default)]
    pub updated_workers: u32,
    /// The number of slots over which partitions are placed. It is fixed by the first placement.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slots: Option<usize>,
    /// The highest spec.workers that this pool has had. Only a volume below it is deleted by scaling in.
    #[serde(default)]
    pub most_workers: u32,
    /// The size of one copy of the files that only the tables' history needs, in bytes. Dropped tables count too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history_bytes: Option<u64>,
    /// The size of one copy of the files that no table has any longer, and that named snapshots keep, in bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot_bytes: Option<u64>,
    /// The label selector of the worker pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,
}
