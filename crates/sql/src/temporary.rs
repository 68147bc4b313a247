//! A script's temporary table. Its rows are in the job's memory while they fit, and otherwise in its spill space.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;

use arrow::datatypes::{Fields, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{TableReference, exec_err, plan_err};
use datafusion::datasource::TableType;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{DdlStatement, DropTable, DropView, Expr, LogicalPlan};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use dorsal_exec::spill::{Resources, Spool, Spooled};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use parking_lot::Mutex;

/// A query's result may repeat a column's name, but a table or a view may not.
pub(crate) fn check_column_names(table: impl Display, columns: &Fields) -> Result<()> {
    match columns.iter().map(|column| column.name()).duplicates().next() {
        Some(column) => plan_err!("{table} would have two columns named {column}; rename one with AS"),
        None => Ok(()),
    }
}

/// The temporary table or view that the plan drops, if it is such a plan.
pub(crate) fn dropped(plan: &LogicalPlan) -> Option<&TableReference> {
    match plan {
        LogicalPlan::Ddl(
            DdlStatement::DropTable(DropTable { name, .. }) | DdlStatement::DropView(DropView { name, .. }),
        ) => Some(name),
        _ => None,
    }
}

#[derive(Debug)]
pub(crate) struct TemporaryTable {
    schema: SchemaRef,
    defaults: HashMap<String, Expr>,
    rows: Mutex<Spooled>,
}

impl TemporaryTable {
    pub fn new(schema: SchemaRef, defaults: impl IntoIterator<Item = (String, Expr)>) -> Self {
        Self { schema, defaults: defaults.into_iter().collect(), rows: Mutex::default() }
    }

    pub fn rows(&self) -> usize {
        self.rows.lock().rows()
    }

    /// Adds all the rows or none, and returns their count. A scan that has been planned does not see them.
    pub async fn append(&self, mut rows: SendableRecordBatchStream, resources: &Resources) -> Result<u64> {
        let mut spool = Spool::new(resources, "temporary tables");
        while let Some(batch) = rows.try_next().await? {
            let mut columns = self.schema.fields().iter().zip(batch.columns());
            if let Some((field, _)) =
                columns.find(|(field, values)| !field.is_nullable() && values.null_count() > 0)
            {
                return exec_err!("the column {} is NOT NULL, and a row has NULL in it", field.name());
            }
            spool.push(batch.into())?;
        }
        let added = spool.take();
        let count = added.rows() as u64;
        self.rows.lock().0.extend(added.0);
        Ok(count)
    }
}

#[async_trait]
impl TableProvider for TemporaryTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn get_column_default(&self, column: &str) -> Option<&Expr> {
        self.defaults.get(column)
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&[usize]>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let rows = Arc::new(Snapshot { schema: self.schema(), rows: self.rows.lock().clone() });
        Ok(Arc::new(StreamingTableExec::try_new(self.schema(), vec![rows], projection, [], false, limit)?))
    }
}

#[derive(Debug)]
struct Snapshot {
    schema: SchemaRef,
    rows: Spooled,
}

impl PartitionStream for Snapshot {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let schema = self.schema.clone();
        let batches = self.rows.clone().read().map(move |chunk| Ok(chunk?.to_batch(&schema)?));
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }
}
