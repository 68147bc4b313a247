//! Gives up the oldest history when this worker's disk runs short. Named snapshots stay.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use dorsal_cluster::{Committer, Reclaimer};
use dorsal_error::Result;
use dorsal_runtime::Disk;
use dorsal_storage::{Commit, HistoryChange, Point};
use jiff::Timestamp;
use tokio::sync::{Mutex, broadcast};
use tokio::time::sleep;

use super::garbage_collection::GarbageCollector;
use super::inventory::HistoryFile;
use super::inventory_updates::InventoryUpdater;
use crate::registry::JobRegistry;

const INTERVAL: Duration = Duration::from_secs(2);
/// A file that has only just left its table stays until every worker's next heartbeat.
const COLLECTIONS: usize = 4;
const COLLECTION_PAUSE: Duration = Duration::from_millis(500);

/// History that went before its time.
#[derive(Clone, Debug)]
pub struct Reclaimed {
    /// The tables' SQL names.
    pub tables: Vec<String>,
    /// They can no longer be read as they were before this.
    pub until: Timestamp,
    /// What this worker held of it.
    pub bytes: u64,
}

pub(crate) struct HistoryReclaimer {
    pub disk: Disk,
    pub inventory: Arc<InventoryUpdater>,
    pub garbage: Arc<GarbageCollector>,
    pub committer: Arc<Committer>,
    pub registry: Arc<JobRegistry>,
    pub notices: broadcast::Sender<Reclaimed>,
    /// Writes that fail together must not each free the same amount again.
    pub turn: Mutex<()>,
}

impl HistoryReclaimer {
    /// Keeps some space free, since spills and records do not ask for it. It never returns.
    pub async fn run(self: Arc<Self>) {
        loop {
            sleep(INTERVAL).await;
            if !self.inventory.latest().history.is_empty() {
                self.make_room(0).await;
            }
        }
    }

    async fn shortage(&self, bytes: u64) -> Result<u64> {
        self.disk.run(move |volume| volume.files.shortage(bytes)).await
    }

    async fn reclaim(&self, bytes: u64) -> Result<()> {
        let _turn = self.turn.lock().await;
        let shortage = self.shortage(bytes).await?;
        if shortage == 0 {
            return Ok(());
        }
        let (tables, freed) = oldest(self.inventory.take().await?.history, shortage);
        let Some(until) = tables.values().max().map(|until| until.time) else { return Ok(()) };
        let notice = Reclaimed { tables: tables.keys().cloned().collect(), until, bytes: freed };
        let history =
            tables.into_iter().map(|(table, until)| HistoryChange::Forget { table, until, is_urgent: true });
        let commit =
            Commit { history: history.collect(), ..Commit::new(self.registry.new_id(), [].into(), None) };
        self.committer.record(commit).await?;
        tracing::warn!(tables = notice.tables.join(","), %until, bytes = freed, "gave up history, since the disk is nearly full");
        // Nobody need be listening.
        let _ = self.notices.send(notice);
        for _ in 0..COLLECTIONS {
            self.garbage.collect_now().await?;
            if self.shortage(bytes).await? <= shortage.saturating_sub(freed) {
                break;
            }
            sleep(COLLECTION_PAUSE).await;
        }
        Ok(())
    }
}

#[async_trait]
impl Reclaimer for HistoryReclaimer {
    async fn make_room(&self, bytes: u64) {
        if let Err(cause) = self.reclaim(bytes).await {
            tracing::info!(%cause, "cannot give up history yet");
        }
    }
}

/// How far to forget each table so that `wanted` bytes are freed, or as many as can be, and how many that frees.
fn oldest(mut files: Vec<HistoryFile>, wanted: u64) -> (BTreeMap<String, Point>, u64) {
    files.sort_by_key(|file| file.until);
    let (mut tables, mut freed) = (BTreeMap::new(), 0);
    for HistoryFile { table, until, bytes } in files {
        if freed < wanted || tables.get(&table) == Some(&until) {
            tables.insert(table, until);
            freed += bytes;
        }
    }
    (tables, freed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_history_goes_first_whichever_table_has_it() {
        let file = |(table, sequence): (&str, u64)| HistoryFile {
            table: table.into(),
            until: Point { sequence, ..Point::default() },
            bytes: 10,
        };
        let forgotten = |wanted| {
            let (tables, freed) = oldest([("a", 9), ("b", 5), ("a", 2), ("b", 5)].map(file).into(), wanted);
            (
                tables
                    .into_iter()
                    .map(|(table, until)| format!("{table}{}", until.sequence))
                    .collect::<String>(),
                freed,
            )
        };
        assert_eq!(
            [1, 11, 999].map(forgotten),
            [("a2".into(), 10), ("a2b5".into(), 30), ("a9b5".into(), 40)]
        );
    }
}
