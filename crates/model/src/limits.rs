//! How much of a pool one user's queries may take.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// `None` means no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct UserLimits {
    /// In the whole pool.
    pub max_running_queries: Option<u32>,
    /// For all the user's queries and loads together, on each worker.
    pub max_memory_bytes: Option<u64>,
    pub query_timeout: Option<Duration>,
}

/// The user that a job's threads and memory are charged to, on every worker.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    /// Empty for the pool's own maintenance.
    pub user: String,
    pub max_memory_bytes: Option<u64>,
}
