//! Deletes the rows that are older than their table's retention, with a `DELETE` that streams do not follow.
//!
//! One worker's wrong clock, or its old copy of a spec, must not cost rows. So every live worker is asked for the
//! cutoff, and the earliest counts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::DataType;
use datafusion::sql::sqlparser::ast::Ident;
use dorsal_cluster::{Call, CommitLog, Membership, Router};
use dorsal_error::Result;
use dorsal_model::{Retention, Scalar};
use dorsal_runtime::Platform;
use dorsal_sql::{Parameters, Predicate, Script};
use dorsal_storage::{Catalog, scalar_at};
use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, broadcast};

use super::passes::repeat;
use crate::commit::Author;
use crate::registry::{JobRegistry, Origin};
use crate::tables::TableRegistry;
use crate::transaction::{Transaction, Transactions};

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
    /// Held through a pass over the tables, since two passes would delete the same rows and conflict.
    pub turn: Mutex<()>,
}

impl RetentionEnforcer {
    pub fn serve(self, router: &Router) -> Arc<Self> {
        let enforcer = Arc::new(self);
        router.immediate(&enforcer, |enforcer, GetRetentionCutoff { table }| enforcer.own_cutoff(&table));
        enforcer
    }

    fn own_cutoff(&self, table: &str) -> Option<Cutoff> {
        let retention = self.tables.current().usable(table, &self.log.catalog()).ok()?.retention?;
        Some(Cutoff {
            first_day_kept: retention.first_day_kept(self.platform.now())?,
            column: retention.column.clone(),
        })
    }

    /// Only the first live member deletes. It never returns.
    pub async fn run(self: Arc<Self>, interval: Duration) {
        let is_due =
            || self.log.is_serving() && self.membership.pool().is_ok_and(|pool| pool.is_first_live());
        repeat(interval, "delete expired rows", is_due, || async { self.expire_rows().await.err() }).await
    }

    /// A table that fails holds up no other.
    pub async fn expire_rows(&self) -> Result<()> {
        let _turn = self.turn.lock().await;
        let mut outcome = Ok(());
        let (tables, catalog) = (self.tables.current(), self.log.catalog());
        let declared =
            tables.declared().values().filter(|table| table.retention.is_some()).map(|table| &table.name);
        let made = catalog
            .tables()
            .filter(|(_, table)| table.settings.as_ref().is_some_and(|own| own.retention.is_some()));
        for table in declared.chain(made.map(|(name, _)| name)).collect::<Vec<_>>() {
            outcome = outcome.and(self.expire(table).await);
        }
        outcome
    }

    async fn expire(&self, table: &str) -> Result<()> {
        let asked = self.tables.current().get(table, &self.log.catalog()).and_then(|table| table.retention);
        let is_passed = |cutoff: &Cutoff| cutoff.is_passed_in(&self.log.catalog(), table);
        let Some(own) = self.own_cutoff(table).filter(is_passed) else { return Ok(()) };
        let answers = self.membership.ask_all(&GetRetentionCutoff { table: table.into() }).await?;
        let cutoffs = answers
            .into_iter()
            .filter(|(peer, _)| peer.is_live())
            .map(|(_, cutoff)| cutoff?.filter(|cutoff| cutoff.column == own.column));
        match cutoffs.min().flatten().filter(is_passed) {
            Some(cutoff) => self.delete_before(table, asked, cutoff).await,
            None => Ok(()),
        }
    }

    async fn delete_before(&self, table: &str, asked: Option<Retention>, cutoff: Cutoff) -> Result<()> {
        let Cutoff { column, first_day_kept: day } = cutoff;
        let condition = format!("{} < '{day}'", Ident::with_quote('"', column));
        let delete = Predicate::parse(table, &condition, &Parameters::new())?.delete_matches()?;
        let job = self.registry.start_maintenance(Origin::Retention);
        let transact = async {
            let transaction = self.transactions.begin(job.clone(), self.log.fresh_snapshot().await?);
            // The table may have been replaced since the workers were asked.
            if transaction.table(table)?.retention != asked {
                return Ok(0);
            }
            let (deleting, table, now) = (transaction.clone(), table.to_owned(), self.platform.now());
            let expire = async move {
                let times = latest_times(&deleting, &table, &condition, now).await?;
                let rows = deleting.count(delete).await?;
                let mut write = deleting.write_to(&table)?;
                write.author = Author::Retention(times);
                deleting.keep(write);
                Ok(rows)
            };
            let rows = job.run(expire).await?;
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

/// The latest value of each timestamp column among the rows that match `condition`. Streams leave the windows up to there
/// alone, so a value after `now` is left out: one wrong time would stop them for years.
async fn latest_times(
    transaction: &Arc<Transaction>,
    table: &str,
    condition: &str,
    now: Timestamp,
) -> Result<BTreeMap<String, i64>> {
    let (fields, mut times) = (transaction.table(table)?.layout.schema().fields().clone(), BTreeMap::new());
    for field in fields.iter().filter(|field| matches!(field.data_type(), DataType::Timestamp(..))) {
        let [table, time] = [table, field.name()].map(|name| Ident::with_quote('"', name));
        let sql = format!("SELECT max({time}) FROM {table} WHERE {condition} AND {time} <= '{now}'");
        let row = transaction.first_rows(Script::parse(&sql, &Parameters::new())?).await?;
        if let Some(Scalar::Int(nanos)) = row.as_ref().and_then(|row| scalar_at(row.column(0), 0)) {
            times.insert(field.name().clone(), nanos as i64);
        }
    }
    Ok(times)
}
