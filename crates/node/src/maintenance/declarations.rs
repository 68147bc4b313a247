//! Commits what a PartitionTable asks of its stored table: dropped, renamed and widened columns, the length of its history,
//! and the adoption of a table that SQL has made.
//!
//! A worker with an old copy of the spec would no longer fit the table. So nothing is committed until all live workers
//! have the same revision.

use std::sync::Arc;
use std::time::Duration;

use dorsal_cluster::{Call, CommitLog, Membership, Router};
use dorsal_error::{FailureKind, Result};
use dorsal_storage::{Catalog, DefinitionChange};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use crate::registry::{JobRegistry, Origin};
use crate::tables::{KnownTable, TableRegistry};
use crate::transaction::Transactions;

const INTERVAL: Duration = Duration::from_millis(500);

/// Asks whether the worker has this revision of the table's resource.
#[derive(Serialize, Deserialize)]
struct HasRevision {
    table: String,
    revision: String,
}

impl Call for HasRevision {
    type Reply = bool;
    const METHOD: &'static str = "HasRevision";
}

pub(crate) struct DeclarationKeeper {
    pub registry: Arc<JobRegistry>,
    pub transactions: Arc<Transactions>,
    pub membership: Arc<Membership>,
    pub log: Arc<CommitLog>,
    pub tables: TableRegistry,
}

/// There are none for a resource that does not fit the stored table.
fn due_changes(table: &KnownTable, catalog: &Catalog) -> Vec<DefinitionChange> {
    let (name, Ok(changes)) = (&table.name, table.column_changes(catalog)) else { return Vec::new() };
    let is_made_in_sql = catalog.table(name).is_some_and(|stored| stored.settings.is_some());
    let adoption =
        is_made_in_sql.then(|| DefinitionChange::SetSettings { name: name.clone(), settings: None });
    let changes =
        changes.into_iter().map(|change| DefinitionChange::ChangeColumn { name: name.clone(), change });
    let has_other_length = catalog.table(name).is_some_and(|stored| stored.history != table.history);
    let length =
        has_other_length.then(|| DefinitionChange::SetHistory { name: name.clone(), length: table.history });
    changes.chain(adoption).chain(length).filter(|_| table.check_usable(catalog).is_ok()).collect()
}

impl DeclarationKeeper {
    pub fn serve(self, router: &Router) -> Arc<Self> {
        let keeper = Arc::new(self);
        router.immediate(&keeper, |keeper, HasRevision { table, revision }| {
            keeper.tables.current().declared().get(&table).is_some_and(|table| table.revision == revision)
        });
        keeper
    }

    /// Only the first live member commits. It never returns.
    pub async fn run(self: Arc<Self>) {
        let mut last_problem = None;
        loop {
            sleep(INTERVAL).await;
            if self.log.is_serving() && self.membership.pool().is_ok_and(|pool| pool.is_first_live()) {
                let problem =
                    self.apply_all().await.err().filter(|problem| problem.kind != FailureKind::Conflict);
                if let Some(cause) = problem.as_ref().filter(|_| problem != last_problem) {
                    tracing::warn!(%cause, "cannot change a table's columns yet");
                }
                last_problem = problem;
            }
        }
    }

    /// A table that fails holds up no other.
    pub async fn apply_all(&self) -> Result<()> {
        let (tables, catalog, mut outcome) = (self.tables.current(), self.log.catalog(), Ok(()));
        for table in tables.declared().values() {
            if !due_changes(table, &catalog).is_empty() {
                outcome = outcome.and(self.apply(table).await);
            }
        }
        outcome
    }

    async fn apply(&self, table: &KnownTable) -> Result<()> {
        let question = HasRevision { table: table.name.clone(), revision: table.revision.clone() };
        let answers = self.membership.ask_all(&question).await?;
        if answers.iter().any(|(peer, agrees)| peer.is_live() && *agrees != Some(true)) {
            return Ok(());
        }
        let job = self.registry.start_maintenance(Origin::Alteration);
        let transact = async {
            let transaction = self.transactions.begin(job.clone(), self.log.fresh_snapshot().await?);
            let changes = due_changes(table, transaction.snapshot());
            if changes.is_empty() {
                return Ok(());
            }
            changes.into_iter().try_for_each(|change| transaction.redefine(change))?;
            transaction.commit(None).await.map(drop)
        };
        job.end_with(transact.await)
    }
}
