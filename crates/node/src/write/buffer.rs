//! Gathers the rows of one write by partition, in bounded memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Fields, Schema};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_exec::functions::assignment::{Fit, convert};
use dorsal_model::{PartitionKey, Scalar};
use dorsal_storage::{BadRow, Draft, Layout, MAX_SEGMENT_ROWS, Position, trace_fields};
use dorsal_vector::ipc;

use crate::tables::KnownTable;

const MAX_ROW_BYTES: usize = 64 << 20;
/// More than this almost always means a mistake, such as a Value level on a timestamp with no unit.
const MAX_PARTITIONS: usize = 50_000;

pub(crate) struct WriteBuffer {
    table: String,
    layout: Arc<Layout>,
    batches: Vec<RecordBatch>,
    /// Every partition that the write has touched, with its rows now in the buffer.
    partitions: BTreeMap<PartitionKey, Vec<Position>>,
    /// [`KnownTable::next_row`] for the first row in the buffer.
    next_row: u64,
    pub bytes: usize,
    /// All rows taken, also those drained since.
    pub rows: u64,
}

impl WriteBuffer {
    pub fn new(table: &KnownTable) -> Self {
        Self {
            table: table.name.clone(),
            layout: table.layout.clone(),
            next_row: table.next_row,
            batches: Vec::new(),
            partitions: BTreeMap::new(),
            bytes: 0,
            rows: 0,
        }
    }

    /// The batch has the table's columns in their order, and in a stream's output also the traces. A row that the table cannot take is an error.
    pub fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        let columns = self.conform(batch)?;
        let partitions = self.layout.split(&columns).map_err(|bad| self.name_row(bad, &columns))?;
        for (key, rows) in partitions {
            let positions = rows.into_iter().map(|row| (self.batches.len(), row as usize));
            self.partitions.entry(key).or_default().extend(positions);
        }
        if self.partitions.len() > MAX_PARTITIONS {
            return Err(self.refuse(format!(
                "one write may touch {MAX_PARTITIONS} partitions at most; write less at once, or partition more coarsely"
            )));
        }
        let batch = match &batch.columns()[columns.len()..] {
            [] => RecordBatch::try_new(self.layout.schema().clone(), columns)?,
            traces => {
                let fields =
                    self.layout.schema().fields().iter().cloned().chain(trace_fields().map(Arc::new));
                RecordBatch::try_new(
                    Arc::new(Schema::new(Fields::from_iter(fields))),
                    [&columns, traces].concat(),
                )?
            }
        };
        let bytes = ipc::size(&batch)?;
        for row in (0..batch.num_rows()).filter(|_| bytes > MAX_ROW_BYTES) {
            if ipc::size(&batch.slice(row, 1))? > MAX_ROW_BYTES {
                let number = self.rows + row as u64 + 1;
                return Err(self.refuse(format!("row {number} has over {} MiB", MAX_ROW_BYTES >> 20)));
            }
        }
        self.bytes += bytes + batch.num_rows() * size_of::<Position>();
        self.rows += batch.num_rows() as u64;
        self.batches.push(batch);
        Ok(())
    }

    /// Adds all the rows of another buffer for the same table, or none. The table may have taken a key since.
    pub fn absorb(&mut self, other: &Self) -> Result<()> {
        if self.layout.key() != other.layout.key() {
            let (table, layout, (batches, partitions)) =
                (self.table.clone(), self.layout.clone(), Default::default());
            let mut checked = Self { table, layout, batches, partitions, next_row: 0, bytes: 0, rows: 0 };
            other.batches.iter().try_for_each(|batch| checked.push(batch))?;
        }
        for (key, positions) in &other.partitions {
            let positions = positions.iter().map(|&(batch, row)| (self.batches.len() + batch, row));
            self.partitions.entry(key.clone()).or_default().extend(positions);
        }
        self.batches.extend(other.batches.iter().cloned());
        (self.bytes, self.rows) = (self.bytes + other.bytes, self.rows + other.rows);
        Ok(())
    }

    /// The partitions in which the rows begin.
    pub fn partitions(&self) -> Vec<PartitionKey> {
        self.partitions.keys().map(|key| destination(&self.layout, key, self.next_row).0).collect()
    }

    /// Empties the buffer. The drafts of one partition are in their rows' order.
    pub fn drain(&mut self) -> Vec<Draft> {
        let batches: Arc<[RecordBatch]> = std::mem::take(&mut self.batches).into();
        self.bytes = 0;
        let mut drafts = Vec::new();
        for (key, positions) in &mut self.partitions {
            while !positions.is_empty() {
                let (partition, room) = destination(&self.layout, key, self.next_row);
                let later = positions.split_off(positions.len().min(room).min(MAX_SEGMENT_ROWS));
                self.next_row += positions.len() as u64;
                let (layout, rows) = (self.layout.clone(), std::mem::replace(positions, later));
                drafts.push(Draft { layout, partition, batches: batches.clone(), rows });
            }
        }
        drafts
    }

    /// The rows of a stream or a mapReduce come in types of their own.
    fn conform(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let columns =
            batch.columns().iter().zip(self.layout.schema().fields()).map(|(column, field)| {
                convert(column, field, Fit::Rounded).map_err(|cause| self.refuse(cause))
            });
        columns.collect()
    }

    fn name_row(&self, bad: BadRow, columns: &[ArrayRef]) -> Failure {
        let (number, values) = (self.rows + bad.row as u64 + 1, row_text(columns, bad.row));
        let place = format!("row {number}, column {}", bad.column);
        self.refuse(format!("{place}: {}. The row is ({values})", bad.cause))
            .summarised(self.refuse(place).message)
    }

    fn refuse(&self, cause: String) -> Failure {
        FailureKind::Invalid.because(format!("cannot write to table {}: {cause}", self.table))
    }
}

/// The partition for rows that the table's levels give `key`, and how many more rows it takes.
fn destination(layout: &Layout, key: &PartitionKey, next_row: u64) -> (PartitionKey, usize) {
    match layout.definition().partition_rows.map(u64::from) {
        Some(size) => {
            (PartitionKey(vec![Scalar::Int((next_row / size).into())]), (size - next_row % size) as usize)
        }
        None => (key.clone(), usize::MAX),
    }
}

/// For messages.
pub(crate) fn row_text(columns: &[ArrayRef], row: usize) -> String {
    let options = FormatOptions::new().with_null("NULL");
    let values = columns
        .iter()
        .filter_map(|column| Some(ArrayFormatter::try_new(column, &options).ok()?.value(row).to_string()));
    values.collect::<Vec<_>>().join(", ")
}
