//! Fetches the files that this worker should hold and lacks, those with the fewest copies first.

use std::sync::Arc;
use std::time::Duration;

use dorsal_cluster::{HasFiles, Membership, Peer, ReplicaStore};
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_model::{JobId, Owner, Share};
use dorsal_runtime::Executor;
use dorsal_scheduler::Kind;
use dorsal_storage::StoredFile;
use dorsal_telemetry::Scrape;
use futures::future::join_all;
use parking_lot::Mutex;
use prometheus::IntCounter;
use tokio::time::sleep;

use super::inventory::Inventory;
use super::inventory_updates::InventoryUpdater;

const RETRY_PAUSE: Duration = Duration::from_secs(1);
const IDS_PER_CALL: usize = 4096;
/// One batch is fetched for each turn that repair gets at the lowest priority.
const BATCH_FILES: usize = 16;
const BATCH_BYTES: u64 = 32 << 20;

pub(crate) struct Repair {
    inventory: Arc<InventoryUpdater>,
    membership: Arc<Membership>,
    replicas: Arc<ReplicaStore>,
    executor: Arc<Executor>,
    progress: Mutex<RepairProgress>,
    fetched_bytes: IntCounter,
}

#[derive(Clone, Default)]
pub(crate) struct RepairProgress {
    /// Set once the worker has tried to fetch all that it lacked when it began to serve.
    pub has_caught_up: bool,
    /// Why the last pass could not fetch every file.
    pub stuck: Option<Failure>,
}

struct Wanted<'a> {
    file: &'a StoredFile,
    sources: Vec<Arc<Peer>>,
}

impl Repair {
    pub fn new(
        inventory: Arc<InventoryUpdater>,
        membership: Arc<Membership>,
        replicas: Arc<ReplicaStore>,
        executor: Arc<Executor>,
    ) -> prometheus::Result<Arc<Self>> {
        let fetched_bytes = IntCounter::new(
            "dorsal_repair_fetched_bytes_total",
            "Bytes fetched for repair and rebalancing.",
        )?;
        Ok(Arc::new(Self {
            inventory,
            membership,
            replicas,
            executor,
            progress: Mutex::default(),
            fetched_bytes,
        }))
    }

    pub fn progress(&self) -> RepairProgress {
        self.progress.lock().clone()
    }

    pub fn add_metrics(&self, scrape: &Scrape) -> prometheus::Result<()> {
        let lacking = &self.inventory.latest().lacking;
        let bytes: u64 = lacking.iter().map(|file| file.bytes).sum();
        scrape.gauge(
            "dorsal_repair_pending_files",
            "Files that it should hold and lacks.",
            lacking.len() as f64,
        )?;
        scrape.gauge("dorsal_repair_pending_bytes", "The size of those files.", bytes as f64)?;
        scrape.add(&self.fetched_bytes)
    }

    /// Makes one pass for each new inventory. It never returns.
    pub async fn run(self: Arc<Self>) {
        let mut inventories = self.inventory.latest.subscribe();
        inventories.mark_changed();
        while inventories.changed().await.is_ok() {
            let inventory = inventories.borrow_and_update().clone();
            let Some(outcome) = self.pass(&inventory).await else { continue };
            let stuck = outcome.err();
            let before = {
                let mut progress = self.progress.lock();
                progress.has_caught_up |= inventory.was_serving;
                std::mem::replace(&mut progress.stuck, stuck.clone())
            };
            if let Some(cause) = stuck {
                if before.as_ref() != Some(&cause) {
                    tracing::warn!(files = inventory.lacking.len(), %cause, "cannot fetch files yet");
                }
                sleep(RETRY_PAUSE).await;
                inventories.mark_changed();
            }
        }
    }

    /// `None` if a new placement cut it short.
    async fn pass(&self, inventory: &Inventory) -> Option<Result<()>> {
        let mut wanted = Vec::new();
        let lacking: Vec<_> = inventory.lacking.iter().filter(|file| !self.replicas.has(file.id)).collect();
        for files in lacking.chunks(IDS_PER_CALL) {
            let answers = self
                .membership
                .ask_all(&HasFiles { files: files.iter().map(|file| file.id).collect() })
                .await
                .ok()?;
            wanted.extend(files.iter().enumerate().map(|(at, file)| {
                let sources = answers
                    .iter()
                    .filter(|(_, has)| has.as_ref().is_some_and(|has| has.get(at) == Some(&true)));
                Wanted { file, sources: sources.map(|(peer, _)| peer.clone()).collect() }
            }));
        }
        wanted.sort_by_key(|wanted| wanted.sources.len());
        let (nowhere, mut left) = wanted.split_at(wanted.partition_point(|wanted| wanted.sources.is_empty()));

        let mut outcome = Ok(());
        while !left.is_empty() {
            if self.membership.pool().ok()?.placement.generation != inventory.holdings.placement {
                return None;
            }
            let batch = left.split_off(..batch_length(left))?;
            let threads = self.executor.join(
                &JobId("repair".into()),
                Share { priority: 0, parallelism: 1 },
                Kind::Background,
                &Owner::default(),
            );
            threads.run(async { Ok(()) }).await.ok()?;
            let fetched = join_all(batch.iter().map(|wanted| self.fetch(wanted))).await;
            outcome = outcome.and(fetched.into_iter().collect());
        }
        let no_copy =
            FailureKind::Unavailable.because("no worker that answers has a good copy of some files");
        Some(outcome.and(if nowhere.is_empty() { Ok(()) } else { Err(no_copy) }))
    }

    /// Each file starts at another source, to spread the load.
    async fn fetch(&self, Wanted { file, sources }: &Wanted<'_>) -> Result<()> {
        let mut sources = sources.clone();
        let first = file.checksum.below(sources.len() as u32);
        sources.rotate_left(first as usize);
        self.replicas.fetch(file, sources).await?;
        self.fetched_bytes.inc_by(file.bytes);
        Ok(())
    }
}

fn batch_length(wanted: &[Wanted<'_>]) -> usize {
    let mut bytes = 0;
    let fitting = wanted.iter().take(BATCH_FILES).take_while(|wanted| {
        bytes += wanted.file.bytes;
        bytes <= BATCH_BYTES
    });
    fitting.count().max(1)
}
