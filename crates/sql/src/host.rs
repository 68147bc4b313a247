//! What a script needs from the worker that coordinates it.

use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use dorsal_exec::spill::Resources;
use dorsal_model::{
    Column, ColumnChange, HistoryLength, Moment, Retention, TableOptions, TableSpec, ViewDefinition,
};
use dorsal_storage::{Layout, Segment, StoredTable};
use futures::stream::BoxStream;
use jiff::Timestamp;

use crate::{Stages, SystemTable};

/// The pool's tables and views. No name stands for both a table and a view.
pub trait Names: Debug + Send + Sync + 'static {
    /// Each table's name and columns.
    fn tables(&self) -> Vec<(String, SchemaRef)>;

    fn view_names(&self) -> Vec<String>;

    fn view(&self, name: &str) -> Option<ViewDefinition>;

    /// The table's layout, or `None` if there is no such table.
    fn layout(&self, table: &str) -> Result<Option<Arc<Layout>>>;

    /// The table's columns at an earlier moment, if they are known. It does not check that the rows can be read.
    fn columns_at(&self, table: &str, moment: &Moment) -> Option<SchemaRef>;

    fn has(&self, name: &str) -> bool {
        !matches!(self.layout(name), Ok(None)) || self.view(name).is_some()
    }
}

#[async_trait]
pub trait Host: Names {
    fn table_spec(&self, table: &str) -> Result<TableSpec>;

    /// Makes the table in the job's view, and returns the count of its rows. `rows` may read the table that it replaces.
    async fn create_table(&self, table: NewTable, rows: Option<RowSource>) -> Result<u64>;

    /// Changes a table or view in the job's view.
    fn define(&self, name: &str, action: Action) -> Result<()>;

    /// The table in the job's snapshot, including the job's own writes so far.
    fn stored(&self, table: &str) -> Option<StoredTable>;

    /// `None` if the name stood for no table then, and stands for a view now.
    async fn table_at(&self, table: &str, moment: &Moment) -> Result<Option<PastTable>>;

    /// Whether the job itself has created the table.
    fn has_created(&self, table: &str) -> bool;

    /// Makes the table as it was, and returns the count of its rows.
    async fn restore(&self, table: &str, moment: &Moment) -> Result<u64>;

    /// Erases the table's deleted rows, and returns what may still hold them.
    fn purge(&self, table: &str) -> Result<Vec<Holder>>;

    async fn create_snapshot(&self, name: &str, moment: Option<Moment>) -> Result<()>;

    fn drop_snapshot(&self, name: &str, if_exists: bool) -> Result<()>;

    /// Fails unless the job may run Python, and the pool can.
    fn check_python(&self) -> Result<()>;

    /// The time of the job's snapshot, which `now()` gives in all its statements.
    fn now(&self) -> Timestamp;

    fn capacity(&self) -> Result<Capacity>;

    /// The job's memory and spill space on the coordinator.
    fn resources(&self) -> &Resources;

    async fn system_table(&self, table: SystemTable) -> Result<RecordBatch>;

    /// Runs the stages. Returns the output of each subtask of the last one exactly once, in subtask order.
    fn run(self: Arc<Self>, stages: Stages) -> BoxStream<'static, Result<RecordBatch>>;

    /// Adds the rows to the job's writes, and returns their count.
    async fn insert(&self, table: &str, rows: RowSource) -> Result<u64>;

    /// Like [`Self::insert`], but replaces all the table's rows.
    async fn overwrite(&self, table: &str, rows: RowSource) -> Result<u64>;

    /// Changes rows in the job's view, and returns their count.
    ///
    /// The first column of `changes` is the [number](crate::ROW_NUMBER) of a row to take out, or NULL. If there are more
    /// columns, the second says whether a row goes in, and the others are that row. No number may come twice.
    async fn correct(&self, table: &str, changes: SendableRecordBatchStream) -> Result<u64>;

    /// Called for each scan of one of the pool's tables, when it is planned.
    fn note_read(&self, read: TableRead);
}

/// The rows of a query, for a table or for a mapReduce.
pub enum RowSource {
    /// The rows are the outputs of the last stage's subtasks, and need never reach the coordinator. The job's memory
    /// covers the stages' broadcasts until the second field is dropped.
    Spread(Stages, Box<dyn Send + Sync>),
    Gathered(SendableRecordBatchStream),
}

impl RowSource {
    pub fn schema(&self) -> SchemaRef {
        match self {
            Self::Spread(stages, _) => stages.last().output().clone(),
            Self::Gathered(rows) => rows.schema(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct PastTable {
    pub layout: Arc<Layout>,
    pub stored: StoredTable,
}

/// A copy of rows that a purge does not reach.
#[derive(Clone, Debug)]
pub struct Holder {
    pub kind: &'static str,
    pub name: String,
}

#[derive(Clone, Debug)]
pub struct NewTable {
    pub name: String,
    pub columns: Vec<Column>,
    pub options: TableOptions,
    pub may_replace: bool,
    /// Whether its rows come from the table that it replaces.
    pub is_copy: bool,
}

#[derive(Clone, Debug)]
pub enum Action {
    CreateView {
        definition: ViewDefinition,
        may_replace: bool,
    },
    DropView,
    DropTable,
    Truncate,
    Rename(String),
    ChangeColumn(ColumnChange),
    /// `None` goes back to the default.
    SetReplicationFactor(Option<usize>),
    SetRetention(Option<Retention>),
    SetHistory(HistoryLength),
}

/// The pool's resources for running subtasks.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    pub slots: usize,
    /// The total over all workers.
    pub threads: usize,
    /// The memory that one subtask can rely on.
    pub subtask_bytes: usize,
    /// The memory that one operator can have, if no other job needs any.
    pub operator_bytes: usize,
    /// The fewest rows that are worth an exchange.
    pub exchange_rows: usize,
}

/// The pseudo-column position that makes a scan return row numbers. A row's number is its segment's index among all
/// segments of [`Host::stored`], times 2³², plus the row's index in that segment.
pub const ROW_NUMBER: usize = usize::MAX;

/// The pseudo-column position that makes a scan return each row's [id](dorsal_storage::RowIds), as a `BIGINT`.
pub const ROW_ID: usize = ROW_NUMBER - 1;

/// Whether a segment could have a row that the condition matches.
pub type MayMatch = Arc<dyn Fn(&Segment) -> bool + Send + Sync>;

#[derive(Clone)]
pub struct TableRead {
    pub table: String,
    pub may_match: MayMatch,
    /// Whether the scan only chooses the rows that a `DELETE` or an `UPDATE` changes. The statement then does not depend
    /// on the rows that it leaves alone.
    pub is_target: bool,
}
