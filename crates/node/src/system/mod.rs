//! The rows of the `system` tables. A worker that does not answer shows as unknown, and not as empty.

mod commits;
mod history;
mod jobs;
mod replicas;
mod system_tables;

pub(crate) use replicas::ReplicaLister;
pub(crate) use system_tables::SystemTables;
