//! How a node is set up.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use dorsal_cluster::{GrpcNetwork, Network};
use dorsal_loader::Stores;
use dorsal_model::BackupSource;
use dorsal_runtime::{MemoryLimits, Platform, SystemPlatform};
use dorsal_storage::MergePolicy;
use dorsal_tls::Tls;

#[derive(Clone)]
pub struct Config {
    /// The name that users see: in a cluster, the pod's.
    pub name: String,
    /// Executor threads.
    pub threads: usize,
    /// Whether a thread that no job may take goes to one beyond its parallelism.
    pub lend_idle_threads: bool,
    /// Whether the users of one priority get equal shares of the threads, instead of its jobs.
    pub share_by_user: bool,
    /// How long a slice may run.
    pub quantum: Duration,
    /// All the memory that the process may use.
    pub memory_bytes: u64,
    /// Whether the node has the process to itself, and so stops a job when the process nears `memory_bytes`.
    pub guards_process: bool,
    /// A limit on the spill files, beyond the one that follows from the volume's free space.
    pub max_spill_bytes: Option<u64>,
    /// The fewest rows that are worth an exchange between subtasks.
    pub exchange_rows: usize,
    /// How long a job may keep its snapshot, and so keep deleted rows on the disks.
    pub max_snapshot_age: Duration,
    /// How long a client's transaction may go without a call.
    pub max_transaction_idle: Duration,
    /// How far a subscriber may fall behind, and so for how long it can resume.
    pub max_subscriber_lag: Duration,
    /// The most that a Job's stored result may have.
    pub max_result_bytes: u64,
    /// How long a partition must have had no write before its few small segments are merged. It is also the time
    /// between checks for expired rows and history.
    pub settle: Duration,
    /// The timeline's newest marks go into a file once there are this many.
    pub timeline_page_marks: usize,
    /// About how many rows one of a stream's batches covers while it is behind.
    pub stream_batch_rows: u64,
    /// Whether every table has one replica, whatever it asks for. That suits a pool that can never grow.
    pub has_one_replica: bool,
    /// All that load Jobs may read.
    pub sources: Stores,
    /// All that exports and backups may write to.
    pub destinations: Stores,
    /// The backup that the pool starts from, if it is empty. It takes no client and no Job until then.
    pub restore: Option<BackupSource>,
    /// The socket of the Python runner, if there is one.
    pub runner: Option<PathBuf>,
    /// The first certificate. `None` only for a pool of one, which has no peers.
    pub tls: Option<Tls>,
    pub platform: Arc<dyn Platform>,
    pub network: Arc<dyn Network>,
}

impl Config {
    pub const QUANTUM: Duration = Duration::from_millis(5);
    /// One thread joins, groups or sorts this many rows in a few milliseconds, which is what a further stage costs.
    pub const EXCHANGE_ROWS: usize = 1 << 17;

    /// One thread for each whole core that the process may use, as far as the memory goes.
    ///
    /// A thread beyond a CPU limit would overdraw the quota, and the kernel would then stop the whole
    /// pod, urgent jobs and probes too, until the next period.
    pub fn default_threads(memory_bytes: u64) -> std::io::Result<usize> {
        Ok(std::thread::available_parallelism()?
            .get()
            .min(MemoryLimits { total_bytes: memory_bytes }.threads_per_job()))
    }

    pub fn new(name: String, threads: usize, memory_bytes: u64) -> Self {
        Self {
            name,
            threads,
            lend_idle_threads: false,
            share_by_user: false,
            guards_process: false,
            max_spill_bytes: None,
            quantum: Self::QUANTUM,
            exchange_rows: Self::EXCHANGE_ROWS,
            memory_bytes,
            max_snapshot_age: Duration::from_secs(24 * 3600),
            max_transaction_idle: Duration::from_secs(600),
            max_subscriber_lag: Duration::from_secs(300),
            max_result_bytes: 4 << 30,
            settle: Duration::from_secs(15),
            timeline_page_marks: 2048,
            stream_batch_rows: 32 << 20,
            has_one_replica: false,
            sources: Stores::default(),
            destinations: Stores::default(),
            restore: None,
            runner: None,
            tls: None,
            platform: Arc::new(SystemPlatform),
            network: Arc::new(GrpcNetwork),
        }
    }

    pub(crate) fn limits(&self) -> MemoryLimits {
        MemoryLimits { total_bytes: self.memory_bytes }
    }

    pub(crate) fn merge_policy(&self) -> MergePolicy {
        MergePolicy { most_bytes: self.limits().write_buffer_bytes() as u64, settle: self.settle }
    }
}
