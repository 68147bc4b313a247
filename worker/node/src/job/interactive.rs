//! Jobs that a client waits for: queries and loads. They end when the client goes away.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::execution::SendableRecordBatchStream;
use dorsal_model::{CANCELLED, LoadCounts, Share, Table};
use dorsal_planner::{Parameters, Script};
use dorsal_storage::{Commit, Ending, Outcome, TableChange};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use super::conflicts::until_no_conflict;
use super::registry::{Origin, Running, new_id};
use super::relay::relay;
use super::transaction::Transaction;
use super::{Rows, Staged, load, results};
use crate::commit::Terms;
use crate::failure::Result;
use crate::peers::Request;
use crate::protocol::LoadTerms;
use crate::worker::Worker;
use crate::{Caller, FailureKind};

/// What a client's job starts from.
pub(crate) struct Interactive {
    pub worker: Arc<Worker>,
    pub caller: Caller,
    pub share: Share,
}

impl Interactive {
    fn start(&self, origin: fn(String) -> Origin) -> Arc<Running> {
        Running::start(
            self.worker.clone(),
            new_id(&self.worker),
            origin(self.caller.name.clone()),
            self.share,
        )
    }

    pub async fn query(self, sql: String) -> Result<Rows> {
        let job = self.start(Origin::Query);
        let transact = || async {
            match job.run(start_query(job.clone(), self.caller.clone(), sql.clone())).await? {
                Started::Reading(transaction, rows) => Ok(on_demand(transaction, rows)),
                Started::Written(transaction, rows) => {
                    transaction.commit(None).await.and_then(|_| job.end_with(Ok(rows)))
                }
            }
        };
        until_no_conflict(&self.worker, transact).await.or_else(|failure| job.end_with(Err(failure)))
    }

    /// Adds the rows as one commit.
    pub async fn load(
        self,
        terms: LoadTerms,
        rows: BoxStream<'static, Result<RecordBatch>>,
    ) -> Result<LoadCounts> {
        self.caller.check_may_write()?;
        let job = self.start(Origin::Load);
        job.end_with(load::upload(&job, terms, rows).await)
    }

    /// Stops a running job of any kind, wherever it is coordinated.
    pub async fn cancel(self, job: &str) -> Result<()> {
        let answers =
            self.worker.ask_all::<Option<Result<()>>>(|| Request::Cancel(job.into(), self.caller.clone()));
        let answer = answers.await?.into_iter().find_map(|(_, answer)| answer?);
        match answer {
            Some(answer) => answer,
            None => self.cancel_stream(job).await,
        }
    }

    /// A stream that nobody runs still keeps its table's appends, until it is ended.
    async fn cancel_stream(&self, wanted: &str) -> Result<()> {
        let snapshot = self.worker.volume.chain.snapshot();
        let Some((name, stream)) =
            snapshot.streams().find(|(name, stream)| *name == wanted || stream.job.0 == wanted)
        else {
            return Err(
                FailureKind::NotFound.because(format!("no job with the id or name {wanted} is running"))
            );
        };
        self.caller.check_may_write()?;
        let ending = Ending::Aborted { reason: CANCELLED.into(), message: "cancelled by a user".into() };
        let commit =
            Commit::new(stream.job.clone(), Default::default(), Some(Outcome { name: name.clone(), ending }));
        self.worker.commit(commit, Terms::default(), Staged::new(&self.worker)).await.map(drop)
    }
}

enum Started {
    Reading(Arc<Transaction>, SendableRecordBatchStream),
    /// Only its commit is left.
    Written(Arc<Transaction>, Rows),
}

async fn start_query(job: Arc<Running>, caller: Caller, sql: String) -> Result<Started> {
    let script = Script::parse(&sql, &Parameters::new())?;
    if !script.writes() {
        let transaction = Transaction::begin(job.clone(), job.worker.acknowledged_snapshot().await?);
        return transaction.execute(script).await.map(|rows| Started::Reading(transaction, rows));
    }
    caller.check_may_write()?;
    let transaction = Transaction::begin(job.clone(), job.worker.fresh_snapshot().await?);
    // The last statement may fail and undo the writes, and an answer must mean that they happened.
    let rows = results::hold(transaction.execute(script).await?, &job.threads).await?;
    Ok(Started::Written(transaction, rows))
}

/// Stays a batch ahead of the client. So a slow one holds no thread and little memory, and its job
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

/// Records definitions that the chain lacks, without waiting for a first write.
pub(crate) async fn define_tables(worker: &Arc<Worker>, tables: &[Table]) -> Result<()> {
    let snapshot = worker.fresh_snapshot().await?.catalog.clone();
    let new = tables.iter().filter(|table| {
        snapshot.table(&table.name).is_none_or(|stored| *stored.definition != table.definition)
    });
    let mut commit = Commit::new(new_id(worker), Default::default(), None);
    for table in new {
        if let Some(stored) = snapshot.table(&table.name) {
            table
                .definition
                .extends(&stored.definition)
                .map_err(|cause| crate::tables::conflict(&table.name, &cause))?;
        }
        let change = TableChange { definition: Some(table.definition.clone()), ..TableChange::default() };
        commit.tables.insert(table.name.clone(), change);
    }
    if !commit.tables.is_empty() {
        worker.commit(commit, Terms::default(), Staged::new(worker)).await?;
    }
    Ok(())
}
