//! The pool's tables, as DataFusion sees them.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{SchemaProvider, Session, TableProvider};
use datafusion::common::{internal_err, plan_err};
use datafusion::datasource::{MemTable, TableType};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown};
use datafusion::physical_plan::ExecutionPlan;
use dorsal_storage::{Layout, ROW_ID_COLUMN, StoredTable};

use crate::prune::Condition;
use crate::schemas::with_row_numbers;
use crate::{Host, PastTable, ROW_ID, ROW_NUMBER, TableRead, TableView};

pub(crate) type Table = Arc<dyn TableProvider>;

/// The pool's tables, each with a column of row numbers.
#[derive(Debug)]
pub(crate) struct NumberedSchema {
    pub host: Arc<dyn Host>,
    pub is_target: bool,
}

#[async_trait]
impl SchemaProvider for NumberedSchema {
    fn table_names(&self) -> Vec<String> {
        Vec::new()
    }

    async fn table(&self, name: &str) -> Result<Option<Table>> {
        let Some(layout) = self.host.layout(name)? else { return Ok(None) };
        let (schema, is_target) = (with_row_numbers(layout.schema()), self.is_target);
        Ok(Some(Arc::new(PoolTable { schema, is_target, ..PoolTable::new(self.host.clone(), name, layout) })))
    }

    fn table_exist(&self, name: &str) -> bool {
        self.host.has(name)
    }
}

pub(crate) fn table_of(rows: RecordBatch) -> Result<Table> {
    Ok(Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]])?))
}

#[derive(Debug)]
pub(crate) struct PoolTable {
    host: Arc<dyn Host>,
    name: String,
    layout: Arc<Layout>,
    schema: SchemaRef,
    /// See [`TableRead::is_target`].
    is_target: bool,
    /// An earlier state, which no later commit can change.
    past: Option<StoredTable>,
}

impl PoolTable {
    pub fn new(host: Arc<dyn Host>, name: &str, layout: Arc<Layout>) -> Self {
        Self {
            host,
            name: name.into(),
            schema: layout.schema().clone(),
            layout,
            is_target: false,
            past: None,
        }
    }

    pub fn of_past(host: Arc<dyn Host>, name: &str, PastTable { layout, stored }: PastTable) -> Self {
        Self { past: Some(stored), ..Self::new(host, name, layout) }
    }

    fn stored(&self) -> Option<StoredTable> {
        self.past.clone().or_else(|| self.host.stored(&self.name))
    }

    /// Adds a column with each row's id.
    pub fn with_row_ids(self) -> Self {
        let id = Arc::new(Field::new(ROW_ID_COLUMN, DataType::Int64, true));
        let fields: Vec<_> = self.schema.fields().iter().cloned().chain([id]).collect();
        Self { schema: Arc::new(Schema::new(fields)), ..self }
    }

    /// Whether this is `table` as it is now.
    pub fn is_present(&self, table: &str) -> bool {
        self.name == table && self.past.is_none()
    }

    pub fn sort_by(&self) -> &[String] {
        &self.layout.definition().sort_by
    }

    /// Prunes the table for one scan. Partitions are looked up only now, so a SQL view also sees the rows that the
    /// script wrote after creating the view.
    pub fn view(&self, projection: Option<&[usize]>, filters: &[Expr]) -> Result<TableView> {
        let name = &self.name;
        let has_changed = |now: Arc<Layout>| now.definition().extends(self.layout.definition()).is_err();
        if self.past.is_none() && self.host.layout(name)?.is_none_or(has_changed) {
            return plan_err!(
                "table {name} has changed since a temporary view of it was made; make the view again"
            );
        }
        let columns = projection.map_or_else(|| (0..self.schema.fields().len()).collect(), <[_]>::to_vec);
        let width = self.layout.schema().fields().len();
        let position = |column| match column {
            _ if column < width => column,
            _ if self.schema.field(column).name() == ROW_ID_COLUMN => ROW_ID,
            _ => ROW_NUMBER,
        };
        let columns = columns.into_iter().map(position).collect();
        let (condition, stored) = (Condition::of(filters, &self.layout), self.stored());
        let partitions = stored.as_ref().map_or(Vec::new(), |stored| condition.prune(stored, &self.layout));
        let pruned = stored.map_or(0, |stored| stored.partitions.size()) - partitions.len();
        let layout = self.layout.clone();
        let may_match = Arc::new(move |segment: &_| condition.may_match(segment, &layout));
        if self.past.is_none() {
            self.host.note_read(TableRead { table: self.name.clone(), may_match, is_target: self.is_target });
        }
        Ok(TableView { name: self.name.clone(), layout: self.layout.clone(), columns, partitions, pruned })
    }
}

#[async_trait]
impl TableProvider for PoolTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&[usize]>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        internal_err!("the cut has left a scan of {}", self.name)
    }
}
