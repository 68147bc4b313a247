//! Dorsal's Kubernetes resources: their types, their validation and the states of a Job.
//!
//! Doc comments on resource fields become `kubectl explain`, so they are written for users.

#![expect(clippy::duplicated_attributes, reason = "printer columns share their types and priorities")]

pub mod backup;
pub mod conditions;
pub mod definition;
mod fault;
mod job;
pub mod manifest;
mod owner;
pub mod pool;
pub mod quantity;
pub mod reference;
pub mod schedule;
pub mod session;
mod table;
pub mod users;
mod view;
mod worker_pool;
pub mod yaml;

pub use backup::Backup;
pub use dorsal_model as model;
pub use dorsal_model::{CANCELLED, Wait};
pub use job::{Job, JobSpec, JobStatus, Phase, StopReason, WaitingFor};
pub use schedule::{ScheduledJob, ScheduledJobSpec, ScheduledJobStatus};
pub use session::{Session, SessionSpec};
pub use table::{
    ColumnSpec, DeletionPolicy, MADE_IN_SQL, PartitionTable, PartitionTableSpec, PartitionTableStatus,
    TableWorker,
};
pub use view::{View, ViewSpec, ViewStatus};
pub use worker_pool::{
    Python, Resources, Scheduler, ShareBy, Storage, WorkerPool, WorkerPoolSpec, WorkerPoolStatus,
};

/// The API group of every resource.
pub const GROUP: &str = "dorsal.dev";

/// Changes with every edit of a resource's spec, and when the resource is made anew.
fn revision(metadata: &kube::core::ObjectMeta) -> String {
    format!("{}/{}", metadata.uid.as_deref().unwrap_or_default(), metadata.generation.unwrap_or_default())
}
