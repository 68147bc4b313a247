//! Deletes the files that this worker no longer needs, and makes the commits that let files go.

use std::sync::Arc;
use std::time::Duration;

use dorsal_cluster::{CommitLog, Committer, Membership, Preconditions, ReplicaStore};
use dorsal_error::Result;
use dorsal_runtime::Platform;
use dorsal_storage::{Commit, Ending, Outcome, TableChange};

use super::inventory::Inventory;
use super::inventory_updates::InventoryUpdater;
use crate::tables::TableRegistry;

const INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct GarbageCollector {
    pub inventory: Arc<InventoryUpdater>,
    pub membership: Arc<Membership>,
    pub log: Arc<CommitLog>,
    pub committer: Arc<Committer>,
    pub replicas: Arc<ReplicaStore>,
    pub tables: TableRegistry,
    pub platform: Arc<dyn Platform>,
}

impl GarbageCollector {
    /// It never returns.
    pub async fn run(self: Arc<Self>) {
        let (mut last_head, mut last_problem) = (None, None);
        loop {
            tokio::time::sleep(INTERVAL).await;
            let (inventory, head) = (self.inventory.latest(), Some(self.log.head()));
            if !inventory.was_serving {
                continue;
            }
            let is_quiet = std::mem::replace(&mut last_head, head) == head;
            // A step that fails must not hold up the others.
            let steps = [
                self.delete_unused(&inventory).await,
                self.drop_tables().await,
                if is_quiet { self.move_horizon(&inventory).await } else { Ok(()) },
                self.replicas.delete_surplus(&inventory.surplus).await,
                self.log.fill_history().await,
            ];
            let problem = steps.into_iter().find_map(Result::err);
            if let Some(cause) = problem.as_ref().filter(|_| problem != last_problem) {
                tracing::info!(%cause, "cannot collect garbage yet");
            }
            last_problem = problem;
        }
    }

    pub async fn collect_now(&self) -> Result<()> {
        self.move_horizon(&self.inventory.take().await?).await?;
        self.delete_unused(&self.inventory.take().await?).await
    }

    async fn delete_unused(&self, inventory: &Inventory) -> Result<()> {
        if inventory.unused.is_empty() {
            Ok(())
        } else {
            self.replicas.delete(inventory.unused.clone()).await
        }
    }

    /// Every record moves the horizon, so only a quiet pool needs an empty record for that.
    async fn move_horizon(&self, inventory: &Inventory) -> Result<()> {
        let (pool, head) = (self.membership.pool()?, self.log.head().sequence);
        let frees_a_file = inventory
            .awaited_horizons
            .first()
            .is_some_and(|&awaited| awaited <= self.log.oldest_snapshot(&pool, self.platform.now()));
        // A worker that is leaving cannot wait for a user's commit to pass its last proposal or orphan.
        let last_awaited = inventory.awaited_horizons.last().copied().unwrap_or_default();
        let holds_up_leaving = pool.leaving_since.is_some_and(|since| head <= since || head < last_awaited);
        if inventory.holdings.sequence == head && (frees_a_file || holds_up_leaving) {
            self.committer.commit_past(head).await?;
        }
        Ok(())
    }

    /// Any worker may drop a table whose resource asks for it. All use the same job id, so only the first
    /// succeeds, and a late worker cannot take the rows of a new table of that name.
    pub async fn drop_tables(&self) -> Result<()> {
        let (tables, catalog) = (self.tables.current(), self.log.catalog());
        for declared in tables.declared().values().filter(|table| table.dropping) {
            // While a change of columns is pending, only the stored definition fits the rows.
            let table = tables
                .get(&declared.name, &catalog)
                .filter(|table| table.is_changing)
                .unwrap_or(declared.clone());
            if catalog.outcome(&table.drop_id).is_none() {
                let definition = Some(table.layout.definition().clone());
                let change = TableChange { definition, dropped: true, ..TableChange::default() };
                let outcome = Outcome::new(table.name.clone(), Ending::Deleted);
                let commit =
                    Commit::new(table.drop_id.clone(), [(table.name.clone(), change)].into(), Some(outcome));
                let preconditions = Preconditions {
                    copies: table.replication_factor.min(self.membership.pool()?.staying().count()),
                    ..Preconditions::default()
                };
                self.committer.commit(Arc::new(commit), preconditions).await?;
            }
        }
        Ok(())
    }
}
