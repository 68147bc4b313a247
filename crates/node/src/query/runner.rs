//! Runs a client's script, as one transaction or within one that the client has begun.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::compute::{cast, sum};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::execution::SendableRecordBatchStream;
use dorsal_cluster::{CommitLog, Committer};
use dorsal_error::{FailureKind, Result};
use dorsal_exec::pace;
use dorsal_protocol::{Client, Right, Rows, ScriptSchemas, Statement};
use dorsal_runtime::{JobThreads, relay};
use dorsal_scheduler::Kind;
use dorsal_sql::{Description, Engine, Listed, Prepared};
use futures::{StreamExt, TryStreamExt, stream};
use tracing::Instrument;

use super::queues::{QueryQueues, Queue};
use super::within::{ClientTransactions, Step};
use crate::outputs::OutputWriter;
use crate::registry::{JobRegistry, Origin, RunningJob};
use crate::tables::{TableRegistry, TablesAt};
use crate::transaction::{Transaction, Transactions};

pub(crate) struct QueryRunner {
    pub queues: Arc<QueryQueues>,
    pub within: ClientTransactions,
    pub registry: Arc<JobRegistry>,
    pub transactions: Arc<Transactions>,
    pub log: Arc<CommitLog>,
    pub committer: Arc<Committer>,
    pub engine: Arc<Engine>,
    pub tables: TableRegistry,
}

struct Answered {
    rows: Rows,
    /// Whether the rows are a query's result, and not the counts of a write.
    is_query: bool,
}

enum Started {
    Reading(Arc<Transaction>, SendableRecordBatchStream),
    /// Only its commit is left.
    Written(Arc<Transaction>, Rows),
    /// It has written within a transaction that the client will commit.
    Held(Rows),
}

impl QueryRunner {
    pub async fn query(self: &Arc<Self>, client: Client, statement: Statement) -> Result<Rows> {
        Ok(self.run(client, statement).await?.rows)
    }

    /// Gives the number of rows that the last statement added, changed or deleted, or `None` if that is a query.
    pub async fn update(self: &Arc<Self>, client: Client, statement: Statement) -> Result<Option<i64>> {
        if statement.arguments.as_ref().is_some_and(|rows| rows.num_rows() == 0) {
            return Ok(Some(0));
        }
        let (Answered { mut rows, is_query }, mut count) = (self.run(client, statement).await?, 0);
        while let Some(batch) = rows.batches.try_next().await? {
            if let (false, [counts]) = (is_query, batch.columns()) {
                count += sum(cast(counts, &DataType::Int64)?.as_primitive::<Int64Type>()).unwrap_or_default();
            }
        }
        Ok((!is_query).then_some(count))
    }

    /// Planning takes the client's share of the threads, though no job is listed.
    pub async fn describe(&self, client: Client, sql: String) -> Result<ScriptSchemas> {
        let threads = self.registry.planning_threads(client.share, Kind::Interactive, &client.caller);
        let describe = |names: TablesAt| {
            let (engine, sql, as_of) = (self.engine.clone(), sql.clone(), client.as_of.clone());
            threads.run(async move {
                let prepared = Prepared::parse(&sql)?;
                let script = prepared.unbound()?.as_of(as_of);
                names.check_needs(&script)?;
                Ok(engine.describe(script, &prepared.parameters, Arc::new(names)).await?)
            })
        };
        let described = match self.within.names(&client).await {
            Some(names) => describe(names).await,
            None => {
                let known = self.log.catalog();
                match describe(self.tables.current().at(known.clone())).await {
                    // Another worker may have only just created or altered the table.
                    Err(_)
                        if self
                            .log
                            .acknowledged_snapshot()
                            .await
                            .is_ok_and(|now| now.catalog.head() != known.head()) =>
                    {
                        describe(self.tables.current().at(self.log.catalog())).await
                    }
                    described => described,
                }
            }
        };
        described.map(|Description { parameters, result }| ScriptSchemas { parameters, result })
    }

    /// See [`Engine::list`].
    pub async fn list(&self, client: Client, with_columns: bool) -> Result<Vec<Listed>> {
        let names = match self.within.names(&client).await {
            Some(names) => names,
            None => self.tables.current().at(self.log.acknowledged_snapshot().await?.catalog.clone()),
        };
        let (threads, engine) = (
            self.registry.planning_threads(client.share, Kind::Interactive, &client.caller),
            self.engine.clone(),
        );
        threads.run(async move { Ok(engine.list(Arc::new(names), with_columns).await?) }).await
    }

    async fn run(self: &Arc<Self>, client: Client, statement: Statement) -> Result<Answered> {
        let job = self.registry.start_for_client(Origin::Query, client.clone());
        let transact = || async {
            let (started, is_query) =
                job.run(self.clone().start(job.clone(), client.clone(), statement.clone())).await?;
            let rows = match started {
                Started::Reading(transaction, rows) => on_demand(transaction, rows),
                Started::Held(rows) => job.end_with(Ok(rows))?,
                Started::Written(transaction, rows) => {
                    transaction.commit_for_client().await.and_then(|()| job.end_with(Ok(rows)))?
                }
            };
            Ok(Answered { rows, is_query })
        };
        let answered = async {
            self.admit(&job, &statement).await?;
            self.committer.retry_on_conflict(transact).await
        };
        answered.instrument(job.span.clone()).await.or_else(|failure| job.end_with(Err(failure)))
    }

    /// Waits while the user has as many queries running as they may. The query has no snapshot yet.
    async fn admit(&self, job: &RunningJob, statement: &Statement) -> Result<()> {
        let (caller, mut place) = (job.caller(), None);
        if let Some(limit) = caller.limits.max_running_queries {
            let sql = statement.sql.clone();
            let describes_pool =
                job.run(async move { Ok(Prepared::parse(&sql)?.unbound()?.only_describes_pool()) }).await?;
            let queue = Queue { user: caller.name, describes_pool };
            let waiting = self.queues.wait_for_place(queue, limit, || job.progress().is_queued = true);
            place = Some(job.unless_cancelled(waiting).await??);
        }
        job.admit(place);
        Ok(())
    }

    /// Also says whether the script ends in a query.
    async fn start(
        self: Arc<Self>,
        job: Arc<RunningJob>,
        client: Client,
        statement: Statement,
    ) -> Result<(Started, bool)> {
        let (scripts, as_of) =
            (Prepared::parse(&statement.sql)?.bind(statement.arguments.as_ref())?, client.as_of.clone());
        let mut scripts =
            scripts.map(move |script| script.map(|script| script.as_of(as_of.clone()))).peekable();
        let first =
            scripts.next().ok_or_else(|| FailureKind::Invalid.because("no row of values was bound"))??;
        let (gives_rows, writes) = (first.gives_rows(), first.writes());
        if writes {
            job.caller().check(Right::Write)?;
        }
        let step = self.within.step(&job, &client, writes).await?;
        let transaction = match &step {
            Some(step) => step.transaction.clone(),
            None if !writes => self.transactions.begin(job.clone(), self.log.acknowledged_snapshot().await?),
            None if scripts.peek().is_none()
                && let Some(table) = first.only_appends_to()
                && let Some(transaction) = self.transactions.begin_append(job.clone(), table) =>
            {
                transaction
            }
            None => self.transactions.begin(job.clone(), self.log.fresh_snapshot().await?),
        };
        if step.is_none() {
            transaction.ledger.identify(&(&client.caller.name, &statement.sql, &client.query_id));
        }
        if !writes {
            // Without an id this may be a new query, which must see all that has been committed since the last.
            let rows = match client.query_id {
                Some(_) => transaction.resume(first).await?,
                None => transaction.execute(first).await?,
            };
            return Ok((Started::Reading(step.map_or(transaction, Step::finish), rows), gives_rows));
        }
        // The last statement may fail and undo the writes, and an answer must mean that they happened.
        let Rows { schema, batches } = hold(transaction.execute(first).await?, &job.threads).await?;
        let mut counts = Vec::new();
        for script in scripts {
            counts.extend(transaction.execute(script?).await?.try_collect::<Vec<_>>().await?);
            pace::checkpoint().await;
        }
        let rows = Rows { schema, batches: batches.chain(stream::iter(counts).map(Ok)).boxed() };
        let started = match step.map(Step::finish) {
            Some(_) => Started::Held(rows),
            None => Started::Written(transaction, rows),
        };
        Ok((started, gives_rows))
    }
}

/// Reads a result to its end and keeps it.
async fn hold(mut rows: SendableRecordBatchStream, job: &JobThreads) -> Result<Rows> {
    let mut held = OutputWriter::new(&job.resources);
    while let Some(batch) = rows.try_next().await? {
        held = held.with(batch).await?;
    }
    Ok(Rows { schema: rows.schema(), batches: held.finish().into_batches() })
}

/// Stays a batch ahead of the client. So a slow client holds no thread and little memory, and its job
/// can be cancelled while it is not reading.
fn on_demand(transaction: Arc<Transaction>, mut rows: SendableRecordBatchStream) -> Rows {
    let schema = rows.schema();
    let batches = relay(|client| async move {
        let send = async move {
            while let Some(batch) = rows.try_next().await? {
                client
                    .send(batch)
                    .await
                    .map_err(|_| FailureKind::Cancelled.because("the client has gone"))?;
            }
            Ok(())
        };
        transaction.job.end_with(transaction.job.run(send).await)
    });
    Rows { schema, batches: batches.boxed() }
}
