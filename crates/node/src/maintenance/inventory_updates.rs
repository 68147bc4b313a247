//! Takes a new inventory whenever the log, the placement, the tables or the files change.

use std::sync::Arc;
use std::time::Duration;

use dorsal_cluster::{CommitLog, Membership, ReplicaStore};
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_runtime::Disk;
use dorsal_storage::Volume;
use dorsal_telemetry::Scrape;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::inventory::Inventory;
use crate::tables::TableRegistry;

/// An inventory visits every segment, so a stream of commits must not cause one each.
const LEAST_REST: Duration = Duration::from_millis(100);
const LONGEST_REST: Duration = Duration::from_secs(5);
/// An inventory that a write sets off competes with that write. So for each table and file that an inventory has found,
/// new commits and files wait this much longer for the next one. That is about a hundred times their cost.
const REST_PER_ITEM: Duration = Duration::from_micros(150);

pub(crate) struct InventoryUpdater {
    pub disk: Disk,
    pub membership: Arc<Membership>,
    pub log: Arc<CommitLog>,
    pub replicas: Arc<ReplicaStore>,
    pub tables: TableRegistry,
    pub latest: watch::Sender<Arc<Inventory>>,
}

impl InventoryUpdater {
    pub fn latest(&self) -> Arc<Inventory> {
        self.latest.borrow().clone()
    }

    pub fn add_metrics(&self, scrape: &Scrape) -> prometheus::Result<()> {
        let (help, held) =
            ("The files on this worker that only earlier states of tables need.", self.latest().held_history);
        let bytes = scrape.gauges("dorsal_history_bytes", help, &["kind"])?;
        bytes.with_label_values(&["unnamed"]).set(held.unnamed_bytes as f64);
        bytes.with_label_values(&["named"]).set(held.named_bytes as f64);
        Ok(())
    }

    /// It never returns.
    pub async fn run(self: Arc<Self>) {
        let (mut commits, mut serving) = (self.log.subscribe(), self.log.serving());
        let (mut pool, mut files, mut tables) =
            (self.membership.subscribe(), self.replicas.subscribe(), self.tables.subscribe());
        loop {
            let started = Instant::now();
            if let Ok(inventory) = self.take().await {
                self.latest.send_replace(Arc::new(inventory));
            }
            let rested = Instant::now() + (REST_PER_ITEM * self.latest().items()).min(LONGEST_REST);
            sleep((started.elapsed() * 10).clamp(LEAST_REST, LONGEST_REST)).await;
            let written = async {
                sleep_until(rested).await;
                tokio::select! {
                    biased;
                    _ = commits.changed() => {}
                    _ = files.changed() => {}
                }
            };
            tokio::select! {
                biased;
                () = written => {}
                _ = serving.changed() => {}
                _ = pool.changed() => {}
                _ = tables.changed() => {}
            }
            // The next inventory covers every change so far.
            commits.mark_unchanged();
            serving.mark_unchanged();
            pool.mark_unchanged();
            files.mark_unchanged();
            tables.mark_unchanged();
        }
    }

    /// It takes long, so it stays off the network's threads.
    pub async fn take(&self) -> Result<Inventory> {
        let (was_serving, pool) = (self.log.is_serving(), self.membership.pool()?);
        if !self.tables.is_listed() {
            return Err(FailureKind::Unavailable.because("the tables are not known yet"));
        }
        let tables = self.tables.current();
        let take = move |volume: &Volume| {
            let (present, catalog) = (volume.files.present(), volume.log.snapshot());
            Ok::<_, Failure>(Inventory {
                was_serving,
                ..Inventory::take(&catalog, &tables, &pool, present, volume.files.set_aside())
            })
        };
        self.disk.run(take).await
    }
}
