//! Gives each table the key that its resource asks for, once its rows keep to that key. It never changes a row.
//!
//! One worker's old copy of a spec must not take a key away. So a key changes only when all live workers want the same.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use datafusion::sql::sqlparser::ast::Ident;
use dorsal_cluster::{Call, CommitLog, Membership, Router};
use dorsal_error::{FailureKind, Result};
use dorsal_model::{Key, KeyViolations};
use dorsal_sql::{Parameters, Script};
use dorsal_storage::{Catalog, StoredTable};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use crate::registry::{JobRegistry, Origin};
use crate::tables::{KnownTable, TableRegistry};
use crate::transaction::{Transaction, Transactions};

const INTERVAL: Duration = Duration::from_millis(500);

/// Asks whether the worker's copy of the table's spec has this key.
#[derive(Serialize, Deserialize)]
struct WantsKey {
    table: String,
    key: Option<Key>,
}

impl Call for WantsKey {
    type Reply = bool;
    const METHOD: &'static str = "WantsKey";
}

/// The result of a check that found violations.
pub(crate) struct Finding {
    key: Option<Key>,
    /// The table's number of rows, and of rows in its files. The check is repeated when they have changed.
    size: (u64, u64),
    violations: KeyViolations,
}

pub(crate) struct KeyKeeper {
    pub registry: Arc<JobRegistry>,
    pub transactions: Arc<Transactions>,
    pub membership: Arc<Membership>,
    pub log: Arc<CommitLog>,
    pub tables: TableRegistry,
    pub findings: Mutex<BTreeMap<String, Finding>>,
}

fn size(catalog: &Catalog, table: &str) -> (u64, u64) {
    let segments = catalog.table(table).into_iter().flat_map(StoredTable::segments);
    segments.fold((0, 0), |(live, all), segment| (live + segment.live_rows(), all + segment.rows))
}

impl KeyKeeper {
    pub fn serve(self, router: &Router) -> Arc<Self> {
        let keeper = Arc::new(self);
        router.immediate(&keeper, |keeper, WantsKey { table, key }| {
            keeper
                .tables
                .current()
                .get(&table, &keeper.log.catalog())
                .is_some_and(|table| table.wanted_key == key)
        });
        keeper
    }

    /// Why the table does not have its key, if this worker has found out.
    pub fn violations(&self, table: &str) -> Option<KeyViolations> {
        let (tables, findings) = (self.tables.current(), self.findings.lock());
        let (known, finding) = tables.declared().get(table).zip(findings.get(table))?;
        (finding.key == known.wanted_key).then_some(finding.violations)
    }

    /// Only the first live member checks. It never returns.
    pub async fn run(self: Arc<Self>) {
        let (mut rest, mut last_problem) = (INTERVAL, None);
        loop {
            sleep(rest).await;
            let started = Instant::now();
            if self.log.is_serving() && self.membership.pool().is_ok_and(|pool| pool.is_first_live()) {
                let problem =
                    self.apply_keys().await.err().filter(|problem| problem.kind != FailureKind::Conflict);
                if let Some(cause) = problem.as_ref().filter(|_| problem != last_problem) {
                    tracing::warn!(kind = ?cause.kind, cause = cause.public(), "cannot change a table's key yet");
                }
                last_problem = problem;
            } else {
                self.findings.lock().clear();
            }
            // A check reads a whole table, so checks get only a small part of the time.
            rest = INTERVAL.max(started.elapsed() * 10);
        }
    }

    /// A table that fails holds up no other.
    pub async fn apply_keys(&self) -> Result<()> {
        let (tables, catalog, mut outcome) = (self.tables.current(), self.log.catalog(), Ok(()));
        let declared = tables.declared().values().filter(|table| table.is_key_pending(&catalog));
        let usable = declared.filter_map(|table| tables.usable(&table.name, &catalog).ok());
        let pending: Vec<_> = usable.filter(|table| table.is_key_pending(&catalog)).collect();
        self.findings.lock().retain(|name, _| pending.iter().any(|table| table.name == *name));
        for table in pending {
            let checked = (&table.wanted_key, size(&catalog, &table.name));
            if self.findings.lock().get(&table.name).is_none_or(|last| (&last.key, last.size) != checked) {
                outcome = outcome.and(self.apply_key(&table).await);
            }
        }
        outcome
    }

    async fn apply_key(&self, table: &KnownTable) -> Result<()> {
        let (name, key) = (table.name.clone(), table.wanted_key.clone());
        let answers = self.membership.ask_all(&WantsKey { table: name.clone(), key: key.clone() }).await?;
        if answers.iter().any(|(peer, agrees)| peer.is_live() && *agrees != Some(true)) {
            return Ok(());
        }
        let job = self.registry.start_maintenance(Origin::KeyCheck);
        let transact = async {
            let snapshot = self.log.fresh_snapshot().await?;
            let size = size(&snapshot.catalog, &name);
            let transaction = self.transactions.begin(job.clone(), snapshot);
            let violations = match key.clone() {
                Some(key) => job.run(violations(transaction.clone(), name.clone(), key)).await?,
                None => KeyViolations::default(),
            };
            if violations != KeyViolations::default() {
                self.findings.lock().insert(name.clone(), Finding { key, size, violations });
                return Ok(());
            }
            let mut write = transaction.write_to(&name)?;
            write.table = table.with_key(key.as_ref())?;
            write.adopt_key();
            transaction.keep(write);
            transaction.commit(None).await.map(drop)
        };
        job.end_with(transact.await)
    }
}

async fn violations(transaction: Arc<Transaction>, table: String, key: Key) -> Result<KeyViolations> {
    let count = |sql: String| Script::parse(&sql, &Parameters::new());
    let ([name, copies], has_null) =
        ([&*table, Key::COPIES].map(|name| Ident::with_quote('"', name)), key.has_null_condition());
    let duplicates = format!(
        "SELECT coalesce(sum({copies} - 1), 0) FROM ({}) WHERE NOT ({has_null})",
        key.violations_query(&table)
    );
    Ok(KeyViolations {
        duplicate_rows: transaction
            .count(count(format!("SELECT CAST(n AS BIGINT) FROM ({duplicates}) AS t(n)"))?)
            .await?,
        null_rows: transaction.count(count(format!("SELECT count(*) FROM {name} WHERE {has_null}"))?).await?,
    })
}
