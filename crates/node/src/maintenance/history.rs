//! Keeps history small. It archives removed rows, moves the timeline into pages, and forgets what has expired.

use std::sync::Arc;
use std::time::Duration;

use dorsal_cluster::{Call, CommitLog, Membership, Pool, Router};
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_model::{Table, TableDefinition};
use dorsal_runtime::Platform;
use dorsal_storage::{ArchivePlan, Catalog, HistoryChange};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::passes::repeat;
use crate::registry::{JobRegistry, Origin};
use crate::tables::{KnownTable, TableRegistry};
use crate::transaction::{Transaction, Transactions};

/// This bounds one commit, which may borrow from the disks' reserve.
const ARCHIVES_PER_COMMIT: usize = 16;

/// Asks for the time by the worker's own clock.
#[derive(Serialize, Deserialize)]
struct GetTime;

impl Call for GetTime {
    type Reply = Timestamp;
    const METHOD: &'static str = "GetTime";
}

pub(crate) struct HistoryKeeper {
    pub registry: Arc<JobRegistry>,
    pub transactions: Arc<Transactions>,
    pub membership: Arc<Membership>,
    pub log: Arc<CommitLog>,
    pub tables: TableRegistry,
    pub platform: Arc<dyn Platform>,
    /// The largest size of an archive in memory.
    pub archive_bytes: u64,
    pub page_marks: usize,
    /// Held through a pass, since two passes would do the same work and conflict.
    pub turn: Mutex<()>,
}

impl HistoryKeeper {
    pub fn serve(self, router: &Router) -> Arc<Self> {
        let keeper = Arc::new(self);
        router.immediate(&keeper, |keeper, GetTime| keeper.platform.now());
        keeper
    }

    /// It works only while `is_ready`, and never returns.
    pub async fn run(self: Arc<Self>, interval: Duration, is_ready: impl Fn() -> bool) {
        let pass =
            || async { self.tidy().await.err().filter(|problem| problem.kind != FailureKind::Conflict) };
        repeat(interval, "tidy the history", is_ready, pass).await
    }

    /// A step that fails holds up no other.
    pub async fn tidy(&self) -> Result<()> {
        let (_turn, pool) = (self.turn.lock().await, self.membership.pool()?);
        let shared = match pool.is_first_live() {
            true => self.forget_expired().await.and(self.seal_timeline().await),
            false => Ok(()),
        };
        shared.and(self.archive(&pool).await)
    }

    /// One worker's fast clock must not cost history, so the earliest time of all live workers counts.
    async fn forget_expired(&self) -> Result<()> {
        if self.log.catalog().expired_history(self.platform.now()).is_empty() {
            return Ok(());
        }
        let times = self.membership.ask_all(&GetTime).await?.into_iter().filter_map(|(_, time)| time);
        let now = times.fold(self.platform.now(), Timestamp::min);
        self.commit(async |transaction| {
            // A longer history that a manifest asks for may not be in the log yet.
            let (catalog, tables) = (transaction.snapshot(), self.tables.current());
            let is_settled = |table: &String| {
                tables.owner(table, catalog).is_none_or(|own| own.history <= catalog.history_length(table))
            };
            let mut changes = catalog.expired_history(now);
            changes.retain(
                |change| !matches!(change, HistoryChange::Forget { table, .. } if !is_settled(table)),
            );
            changes.into_iter().for_each(|change| transaction.change_history(change));
            Ok(())
        })
        .await
    }

    async fn seal_timeline(&self) -> Result<()> {
        if self.log.catalog().timeline().recent.marks() < self.page_marks {
            return Ok(());
        }
        self.commit(async |transaction| {
            let page = &transaction.snapshot().timeline().recent;
            let most =
                self.tables.current().all(transaction.snapshot()).map(|table| table.replication_factor).max();
            let stored = page.stored_in(
                transaction.writer.store_page(page, self.membership.pool()?.page_copies(most)).await?,
            );
            stored.into_iter().for_each(|page| transaction.change_history(HistoryChange::SealTimeline(page)));
            Ok(())
        })
        .await
    }

    /// A partition's first live holder archives its rows.
    async fn archive(&self, pool: &Pool) -> Result<()> {
        // The snapshot keeps the plans' files until the last of them is done.
        let (snapshot, mut outcome) = (self.log.local_snapshot(), Ok(()));
        let plans = snapshot.catalog.archives_due(self.archive_bytes).into_iter().filter_map(|plan| {
            let table = self.table_of(&plan, &snapshot.catalog, pool).ok()?;
            let slot = table.layout.partitioner().slot(&plan.partition, pool.placement.slots.len());
            let is_own =
                pool.holders(slot, table.replication_factor).find(|holder| holder.is_live())?.is_local();
            is_own.then_some((table, plan))
        });
        let mut plans: Vec<_> = plans.collect();
        while !plans.is_empty() {
            let some = plans.split_off(plans.len().saturating_sub(ARCHIVES_PER_COMMIT));
            let mut failure = Ok(());
            let committed = self.commit(async |transaction| {
                for (table, plan) in some {
                    let archiving = transaction.clone();
                    let archived =
                        transaction.job.run(async move { archiving.archive(&table, plan).await }).await;
                    failure = failure.clone().and(archived);
                }
                Ok(())
            });
            outcome = outcome.and(committed.await).and(failure);
        }
        outcome
    }

    fn table_of(&self, plan: &ArchivePlan, catalog: &Catalog, pool: &Pool) -> Result<KnownTable> {
        let present = self.tables.current().get(&plan.name, catalog).map(|table| table.replication_factor);
        let copies = present
            .unwrap_or(plan.inputs[0].segment.file.holders.len())
            .clamp(1, pool.staying().count().max(1));
        let table = Table::new(plan.name.clone(), TableDefinition::clone(&plan.table.definition), copies);
        KnownTable::new(table).map_err(|cause| Failure::table_conflict(&plan.name, &cause))
    }

    async fn commit(&self, change: impl AsyncFnOnce(&Arc<Transaction>) -> Result<()>) -> Result<()> {
        let job = self.registry.start_maintenance(Origin::History);
        let transaction = self.transactions.begin(job.clone(), self.log.local_snapshot());
        let transact = async {
            change(&transaction).await?;
            if transaction.changes_history() { transaction.commit(None).await.map(drop) } else { Ok(()) }
        };
        job.end_with(transact.await)
    }
}
