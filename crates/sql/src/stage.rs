//! The parts of a plan that run in subtasks.

use std::collections::BTreeMap;
use std::ops::{AddAssign, Range};
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use dorsal_exec::{Plan, Routing, Step};
use dorsal_model::{Slot, TableDefinition};
use dorsal_storage::{Layout, Segment};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// Stages in an order in which they can run. The last gives the rows, and each of the others is read by one later stage.
#[derive(Clone, Debug)]
pub struct Stages(pub Vec<Stage>);

/// A fragment of a plan. It reads either tables or earlier stages, and its step names those and the broadcasts by position.
#[derive(Clone, Debug)]
pub struct Stage {
    pub plan: Arc<Plan>,
    pub scans: Vec<Arc<TableView>>,
    /// Empty if the stage reads earlier stages, since the sizes of their outputs then decide its subtasks.
    pub subtasks: Arc<[Subtask]>,
    /// The positions of the stages that it reads.
    pub exchanges: Vec<usize>,
    /// The broadcast inputs, which every subtask receives. Each is empty until it has run.
    pub broadcasts: Vec<Vec<RecordBatch>>,
    /// The work done for this stage, by worker name.
    pub work: Arc<Mutex<BTreeMap<String, Work>>>,
}

/// Rows are dealt among this many writers at most.
const TABLE_PARTITIONS: u32 = 4096;

impl Stages {
    pub fn last(&self) -> &Stage {
        self.0.last().expect("there is a stage")
    }

    /// Gives the last stage's columns the names and the nullability that the query has.
    pub(crate) fn name_output(&mut self, schema: &SchemaRef) {
        if let Some(last) = self.0.last_mut() {
            Arc::make_mut(&mut last.plan).step.schema = schema.clone();
        }
    }

    /// Adds an exchange, so that each subtask of the last stage gets rows of few of the table's partitions.
    pub fn by_partitions_of(mut self, definition: TableDefinition) -> Self {
        let (at, routing) = (self.0.len() - 1, Routing::Table { definition, partitions: TABLE_PARTITIONS });
        Arc::make_mut(&mut self.0[at].plan).routing = Some(routing);
        let plan = Arc::new(Plan { step: Step::read(0, self.0[at].output()), routing: None });
        let (scans, subtasks, broadcasts, work) = Default::default();
        self.0.push(Stage { plan, scans, subtasks, exchanges: vec![at], broadcasts, work });
        self
    }
}

impl Stage {
    pub fn output(&self) -> &SchemaRef {
        &self.plan.step.schema
    }

    pub fn scanned_rows(&self) -> usize {
        self.subtasks.iter().map(Subtask::rows).sum()
    }
}

/// The part of a table that one scan reads.
#[derive(Debug)]
pub struct TableView {
    pub name: String,
    pub layout: Arc<Layout>,
    /// Positions in the table of the columns to read.
    pub columns: Vec<usize>,
    /// The segments that pruning left, for each partition that has any.
    pub partitions: Vec<Vec<Arc<Segment>>>,
    pub pruned: usize,
}

#[derive(Debug)]
pub struct Subtask {
    /// The slot of all the pieces, so a single worker holds them all.
    pub slot: Slot,
    pub pieces: Vec<Piece>,
}

/// Some rows of a segment, for one of the stage's scans.
#[derive(Clone, Debug)]
pub struct Piece {
    pub scan: usize,
    pub segment: Arc<Segment>,
    /// The range starts at a multiple of [`CHUNK_ROWS`](dorsal_vector::CHUNK_ROWS).
    pub rows: Range<usize>,
    /// See [`Source::time_groups`](dorsal_exec::Source::time_groups).
    pub time_group: u32,
}

/// Statistics for a set of subtasks. Bytes are in-memory sizes.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Work {
    pub subtasks: u64,
    /// Those of the subtasks that had run before, so that their output was only handed over.
    pub taken_over: u64,
    pub rows_scanned: u64,
    pub bytes_scanned: u64,
    /// The rows read from earlier stages, and how many bytes of them came from other workers.
    pub rows_received: u64,
    pub bytes_fetched: u64,
    pub rows_given: u64,
    pub bytes_given: u64,
    /// The time spent on executor threads.
    pub time: Duration,
}

impl AddAssign for Work {
    fn add_assign(&mut self, more: Self) {
        self.subtasks += more.subtasks;
        self.rows_scanned += more.rows_scanned;
        self.bytes_scanned += more.bytes_scanned;
        self.taken_over += more.taken_over;
        self.rows_received += more.rows_received;
        self.bytes_fetched += more.bytes_fetched;
        self.rows_given += more.rows_given;
        self.bytes_given += more.bytes_given;
        self.time += more.time;
    }
}

impl Subtask {
    pub(crate) fn rows(&self) -> usize {
        self.pieces.iter().map(|piece| piece.rows.len()).sum()
    }
}
