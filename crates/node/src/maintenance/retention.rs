//! Deletes the rows that are older than their table's retention, with a plain `DELETE`.
//!
//! One worker's wrong clock, or its old copy of a spec, must not cost rows. So every live worker is asked for the
//! cutoff, and the earliest counts.

use std::sync::Arc;
use std::time::Duration;

use datafusion::sql::sqlparser::ast::Ident;
use dorsal_cluster::{Call, CommitLog, Membership, Router};
use dorsal_error::Result;
use dorsal_model::Scalar;
use dorsal_runtime::Platform;
use dorsal_sql::{Parameters, Predicate};
use dorsal_storage::Catalog;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast;
use tokio::time::sleep;

use crate::registry::{JobRegistry, Origin};
use crate::tables::TableRegistry;
use crate::transaction::Transactions;

/// The most Events that wait for a slow listener.
const EXPIRIES_KEPT: usize = 1024;

/// Rows that a table's retention has deleted.
#[derive(Clone, Debug)]
pub struct Expired {
    /// Its SQL name.
    pub table: String,
    pub rows: u64,
    pub before: Date,
}

/// Asks for the table's cutoff, by the worker's own clock and its own copy of the spec.
#[derive(Serialize, Deserialize)]
struct GetRetentionCutoff {
    table: String,
}

impl Call for GetRetentionCutoff {
    type Reply = Option<Cutoff>;
    const METHOD: &'static str = "GetRetentionCutoff";
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Cutoff {
    first_day_kept: Date,
    column: String,
}

impl Cutoff {
    /// Whether the table has an older row, by its segments' least values.
    fn is_passed_in(&self, catalog: &Catalog, table: &str) -> bool {
        let has_older = || {
            let table = catalog.table(table)?;
            let column = table.definition.column_index(&self.column)?;
            let cutoff = Scalar::parse(
                &self.first_day_kept.to_string(),
                table.definition.columns[column].column_type,
            )?;
            let mut ranges =
                table.segments().filter_map(|segment| segment.columns.get(column)?.range.as_ref());
            Some(ranges.any(|(least, _)| *least < cutoff))
        };
        has_older() == Some(true)
    }
}

pub(crate) struct RetentionEnforcer {
    pub registry: Arc<JobRegistry>,
    pub transactions: Arc<Transactions>,
    pub membership: Arc<Membership>,
    pub log: Arc<CommitLog>,
    pub tables: TableRegistry,
    pub platform: Arc<dyn Platform>,
    pub expiries: broadcast::Sender<Expired>,
}

impl RetentionEnforcer {
    pub fn channel() -> broadcast::Sender<Expired> {
        broadcast::Sender::new(EXPIRIES_KEPT)
    }

    pub fn serve(self, router: &Router) -> Arc<Self> {
        let enforcer = Arc::new(self);
        router.immediate(&enforcer, |enforcer, GetRetentionCutoff { table }| enforcer.own_cutoff(&table));
        enforcer
    }

    fn own_cutoff(&self, table: &str) -> Option<Cutoff> {
        let tables = self.tables.current();
        let table = tables.get(table).filter(|table| table.check_usable(&self.log.catalog()).is_ok())?;
        let retention = table.retention.as_ref()?;
        Some(Cutoff {
            first_day_kept: retention.first_day_kept(self.platform.now())?,
            column: retention.column.clone(),
        })
    }

    /// Only the first live member deletes. It never returns.
    pub async fn run(self: Arc<Self>, interval: Duration) {
        let mut last_problem = None;
        loop {
            sleep(interval).await;
            if self.log.is_serving() && self.membership.pool().is_ok_and(|pool| pool.is_first_live()) {
                let problem = self.expire_rows().await.err();
                if let Some(cause) = problem.as_ref().filter(|_| problem != last_problem) {
                    tracing::warn!(kind = ?cause.kind, cause = cause.public(), "cannot delete expired rows yet");
                }
                last_problem = problem;
            }
        }
    }

    /// A table that fails holds up no other.
    pub async fn expire_rows(&self) -> Result<()> {
        let mut outcome = Ok(());
        for table in self.tables.current().keys() {
            outcome = outcome.and(self.expire(table).await);
        }
        outcome
    }

    async fn expire(&self, table: &str) -> Result<()> {
        let is_passed = |cutoff: &Cutoff| cutoff.is_passed_in(&self.log.catalog(), table);
        let Some(own) = self.own_cutoff(table).filter(is_passed) else { return Ok(()) };
        let answers = self.membership.ask_all(&GetRetentionCutoff { table: table.into() }).await?;
        let cutoffs = answers
            .into_iter()
            .filter(|(peer, _)| peer.is_live())
            .map(|(_, cutoff)| cutoff?.filter(|cutoff| cutoff.column == own.column));
        match cutoffs.min().flatten().filter(is_passed) {
            Some(cutoff) => self.delete_before(table, &cutoff.column, cutoff.first_day_kept).await,
            None => Ok(()),
        }
    }

    async fn delete_before(&self, table: &str, column: &str, day: Date) -> Result<()> {
        let condition = format!("{} < '{day}'", Ident::with_quote('"', column));
        let delete = Predicate::parse(table, &condition, &Parameters::new())?.delete_matches()?;
        let job = self.registry.start_maintenance(Origin::Retention);
        let transact = async {
            let transaction = self.transactions.begin(job.clone(), self.log.fresh_snapshot().await?);
            let deleting = transaction.clone();
            let rows = job.run(async move { deleting.count(delete).await }).await?;
            // A segment's range also covers the rows that have been deleted from it already.
            if rows == 0 { Ok(0) } else { transaction.commit(None).await.map(|_| rows) }
        };
        let rows = job.end_with(transact.await)?;
        if rows == 0 {
            return Ok(());
        }
        tracing::info!(job = %job.id(), table, rows, before = %day, "deleted the rows past their retention");
        // Nobody need be listening.
        let _ = self.expiries.send(Expired { table: table.into(), rows, before: day });
        Ok(())
    }
}
