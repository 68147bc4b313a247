//! Runs SQL in a transaction. The SQL engine calls back through its [`Host`] trait to scan and change tables.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{Int64Type, SchemaRef};
use async_trait::async_trait;
use datafusion::error::Result as SqlResult;
use datafusion::execution::SendableRecordBatchStream;
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_exec::spill::Resources;
use dorsal_model::{Moment, TableSpec, ViewDefinition};
use dorsal_protocol::Right;
use dorsal_sql::{
    Action, Capacity, Holder, Host, Names, NewTable, PastTable, RowSource, Script, Stages, StreamInput,
    SystemTable, TableRead,
};
use dorsal_storage::{Layout, RowSet, StoredTable};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;

use super::state::{NO_PYTHON, Transaction};
use crate::stage::Sink;

impl Transaction {
    /// Runs the script, and gives the rows of its last statement. This call and those rows must be polled on the
    /// job's threads.
    pub async fn execute(self: &Arc<Self>, script: Script) -> Result<SendableRecordBatchStream> {
        self.names().check_needs(&script)?;
        Ok(self.shared.engine.run_script(script, self.clone()).await?)
    }

    /// Like [`Self::execute`], for a script that a coordinator may have begun before it was lost. The script then reads
    /// the same snapshot at the same `now()` if it can, so that the finished subtasks fit it.
    pub async fn resume(self: &Arc<Self>, script: Script) -> Result<SendableRecordBatchStream> {
        let own = self.ledger.start();
        match self.ledger.take_over().await? {
            Some(earlier) if earlier.sequence == own.sequence => self.ledger.set_start(earlier),
            // A write must fit the present, and a script with a moment of its own reads the same rows anyway.
            Some(earlier)
                if earlier.sequence < own.sequence && !script.writes() && script.moment().is_none() =>
            {
                self.ledger.set_start(earlier);
                match self.execute(script.clone().as_of(Some(Moment::Commit(earlier.sequence)))).await {
                    // A table's history may not reach back so far.
                    Err(failure) if failure.kind == FailureKind::Invalid => self.ledger.set_start(own),
                    rows => return rows,
                }
            }
            _ => {}
        }
        self.execute(script).await
    }

    /// Plans a mapReduce's source. It must be polled on the job's threads.
    pub async fn map_source(self: &Arc<Self>, script: Script, keep_together: &[String]) -> Result<RowSource> {
        Ok(self.shared.engine.run_map_source(script, keep_together, self.clone()).await?)
    }

    /// See [`Engine::stream_groups`](dorsal_sql::Engine::stream_groups). It must be polled on the job's threads.
    pub async fn stream_groups(
        self: &Arc<Self>,
        script: Script,
        input: &StreamInput,
    ) -> Result<Vec<Option<String>>> {
        Ok(self.shared.engine.stream_groups(script, input, self.clone()).await?)
    }

    /// The first batch of a script's result that has rows, if any has.
    pub async fn first_rows(self: &Arc<Self>, script: Script) -> Result<Option<RecordBatch>> {
        let batches: Vec<_> = self.execute(script).await?.try_collect().await?;
        Ok(batches.into_iter().find(|batch| batch.num_rows() > 0))
    }

    /// Runs a script whose result is one count.
    pub async fn count(self: &Arc<Self>, script: Script) -> Result<u64> {
        let row = self
            .first_rows(script)
            .await?
            .ok_or_else(|| FailureKind::Internal.because("a count has no row"))?;
        Ok(row.column(0).as_primitive::<Int64Type>().value(0).cast_unsigned())
    }
}

impl Names for Transaction {
    fn tables(&self) -> Vec<(String, SchemaRef)> {
        self.names().tables()
    }

    fn view_names(&self) -> Vec<String> {
        self.names().view_names()
    }

    fn view(&self, name: &str) -> Option<ViewDefinition> {
        self.names().view(name)
    }

    fn columns_at(&self, table: &str, moment: &Moment) -> Option<SchemaRef> {
        self.names().columns_at(table, moment)
    }

    fn layout(&self, table: &str) -> SqlResult<Option<Arc<Layout>>> {
        self.names().layout(table)
    }
}

#[async_trait]
impl Host for Transaction {
    fn table_spec(&self, table: &str) -> SqlResult<TableSpec> {
        Ok(self.tables.spec(table, &self.catalog())?)
    }

    async fn create_table(&self, table: NewTable, rows: Option<RowSource>) -> SqlResult<u64> {
        let (creation, name) = (self.plan_creation(&table)?, &table.name);
        // The rows may come from the table that is being replaced, so that must stay until they are all written.
        let added = match rows {
            Some(rows) => self.write_segments(&creation.table, rows).await?,
            None => Vec::new(),
        };
        self.create(&creation)?;
        Ok(self.add_segments(self.write_to(name)?, added).await?)
    }

    fn define(&self, name: &str, action: Action) -> SqlResult<()> {
        Ok(self.perform(name, action)?)
    }

    fn stored(&self, table: &str) -> Option<StoredTable> {
        self.stored_table(table)
    }

    async fn table_at(&self, table: &str, moment: &Moment) -> SqlResult<Option<PastTable>> {
        Ok(self.past_table(table, moment).await?)
    }

    fn has_created(&self, table: &str) -> bool {
        self.origin_of(table).is_none()
    }

    async fn restore(&self, table: &str, moment: &Moment) -> SqlResult<u64> {
        Ok(self.restore_table(table, moment).await?)
    }

    fn purge(&self, table: &str) -> SqlResult<Vec<Holder>> {
        Ok(self.purge_table(table)?)
    }

    async fn create_snapshot(&self, name: &str, moment: Option<Moment>) -> SqlResult<()> {
        Ok(self.name_snapshot(name, moment).await?)
    }

    fn drop_snapshot(&self, name: &str, if_exists: bool) -> SqlResult<()> {
        Ok(self.unname_snapshot(name, if_exists)?)
    }

    fn check_python(&self) -> SqlResult<()> {
        self.job.caller().check(Right::Python)?;
        if self.shared.has_python { Ok(()) } else { Err(Failure::refusal(NO_PYTHON.into()).into()) }
    }

    fn now(&self) -> Timestamp {
        self.ledger.start().now
    }

    fn capacity(&self) -> SqlResult<Capacity> {
        let (pool, width) = (self.shared.membership.pool()?, self.job.threads.width());
        // A user's own limit scales both sizes down.
        let budget_bytes = self.shared.limits.budget_bytes() as f64;
        let allowed =
            self.job.threads.owner.max_memory_bytes.map_or(1.0, |most| (most as f64 / budget_bytes).min(1.0));
        let scaled = |bytes: usize| (bytes as f64 * allowed) as usize;
        Ok(Capacity {
            slots: pool.placement.slots.len(),
            threads: width * pool.members.len().max(1),
            subtask_bytes: scaled(self.shared.limits.subtask_bytes(width)),
            operator_bytes: scaled(self.shared.limits.operator_bytes()),
            exchange_rows: self.shared.stages.exchange_rows,
        })
    }

    fn resources(&self) -> &Resources {
        &self.job.threads.resources
    }

    async fn system_table(&self, table: SystemTable) -> SqlResult<RecordBatch> {
        self.job.progress().has_seen_rows = true;
        Ok(self.shared.system.rows(table, &self.catalog(), self.job.id(), &self.job.caller()).await?)
    }

    fn run(self: Arc<Self>, stages: Stages) -> BoxStream<'static, SqlResult<RecordBatch>> {
        self.rows_of(stages, Sink::Coordinator).err_into().boxed()
    }

    async fn insert(&self, table: &str, rows: RowSource) -> SqlResult<u64> {
        if let RowSource::Gathered(rows) = rows {
            return Ok(self.add_rows(table, rows.err_into()).await?);
        }
        let write = self.write_to(table)?;
        let added = self.write_segments(&write.table, rows).await?;
        Ok(self.add_segments(write, added).await?)
    }

    async fn overwrite(&self, table: &str, rows: RowSource) -> SqlResult<u64> {
        let mut write = self.write_to(table)?;
        let added = self.write_segments(&write.table, rows).await?;
        self.note_read(TableRead { table: table.into(), may_match: Arc::new(|_| true), is_target: true });
        write.delete(RowSet::of_all(&self.segments(table)));
        Ok(self.add_segments(write, added).await?)
    }

    async fn correct(&self, table: &str, changes: SendableRecordBatchStream) -> SqlResult<u64> {
        Ok(self.apply_changes(table, changes).await?)
    }

    fn note_read(&self, read: TableRead) {
        let Some((table, is_altered)) = self.origin_of(&read.table) else { return };
        // The condition is on the altered columns, which the snapshot's segments do not have.
        let may_match = if is_altered { Arc::new(|_: &_| true) } else { read.may_match };
        self.state.lock().changes.reads.note(TableRead { table, may_match, ..read }, &self.snapshot.catalog);
    }
}
