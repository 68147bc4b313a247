//! All that the Job controller decides from.

use dorsal_crds::{Job, PartitionTable, ScheduledJob};

use crate::runtime::store::Objects;
use crate::view::PoolView;

pub struct Snapshot {
    pub view: PoolView,
    /// The whole namespace's, since a Job may be after one in another pool.
    pub jobs: Objects<Job>,
    pub schedules: Objects<ScheduledJob>,
    pub tables: Objects<PartitionTable>,
}
