//! A Dorsal worker, without Kubernetes.
//!
//! A [`Node`] stores replicas, runs subtasks for any peer, and coordinates jobs. The program that embeds it supplies
//! what a pool shares: the placement, the tables and the [`HeadStore`](dorsal_cluster::HeadStore). In a cluster those
//! come from Kubernetes, and embedded mode makes a pool of one.
//!
//! Each part is a struct that holds only the handles that it uses, and `wiring` is the one place that puts them
//! together. A module uses only those in the rows below its own.
//!
//! | Modules | Job |
//! |---|---|
//! | `node`, `wiring` | The embedder's interface, and the construction of all parts |
//! | `service`, `status` | What clients may ask, and what the operator and Prometheus read |
//! | `jobs`, `query`, `watch`, `maintenance` | Jobs; clients' queries; subscriptions; repair, garbage collection, compaction, retention, history and new keys |
//! | `load`, `backup` | Turns uploads and files into one commit; copies a snapshot out of the pool, and back in |
//! | `transaction` | One job's snapshot and writes |
//! | `commit` | Fits writes onto the commits since their snapshot, and lets small writes share a commit |
//! | `stage`, `system`, `rows` | Runs a plan's stages of subtasks; the `system` tables; finds rows by id, key or trace |
//! | `dispatch`, `python` | Sends subtasks and retries them; runs a mapReduce's code |
//! | `subtask` | Runs subtasks on this worker |
//! | `outputs`, `write` | Keeps subtasks' outputs for later stages and attempts; turns rows into segments |
//! | `registry`, `tables`, `past`, `config` | The running jobs; the tables that SQL can see; their earlier states; the settings |
//!
//! Invariant: a job reads one snapshot, and commits all its writes or none, at most once.

/// Logs at the level `info` if the condition holds, and otherwise at `debug`.
macro_rules! info_or_debug {
    ($is_notable:expr, $($entry:tt)+) => {
        if $is_notable { tracing::info!($($entry)+) } else { tracing::debug!($($entry)+) }
    };
}

mod backup;
mod commit;
mod config;
mod dispatch;
mod jobs;
mod load;
mod maintenance;
mod node;
mod outputs;
mod past;
mod python;
mod query;
mod registry;
mod rows;
mod service;
mod stage;
mod status;
mod subtask;
mod system;
mod tables;
mod transaction;
mod watch;
mod wiring;
mod write;

pub use backup::Restored;
pub use config::Config;
pub use jobs::{JobAttempt, JobDeletion, JobOrder};
pub use maintenance::{Expired, Reclaimed};
pub use node::{Node, StreamState};
