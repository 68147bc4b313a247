//! Slows the writers that add small segments faster than compaction merges them.

use dorsal_model::PartitionKey;
use dorsal_storage::{Catalog, write_delay};
use dorsal_telemetry::Scrape;
use prometheus::Counter;
use tokio::time::sleep;

#[derive(Clone)]
pub(crate) struct Throttle {
    seconds: Counter,
}

impl Throttle {
    pub fn new() -> prometheus::Result<Self> {
        let help = "The time for which commits have waited so that compaction could keep up.";
        Ok(Self { seconds: Counter::new("dorsal_commit_throttled_seconds_total", help)? })
    }

    pub async fn wait(&self, catalog: &Catalog, table: &str, partitions: Vec<PartitionKey>) {
        let Some(table) = catalog.table(table) else { return };
        let delay = partitions.iter().filter_map(|key| table.partitions.get(key)).map(write_delay).max();
        if let Some(delay) = delay.filter(|delay| !delay.is_zero()) {
            self.seconds.inc_by(delay.as_secs_f64());
            sleep(delay).await;
        }
    }

    pub fn add_metrics(&self, scrape: &Scrape) -> prometheus::Result<()> {
        scrape.add(&self.seconds)
    }
}
