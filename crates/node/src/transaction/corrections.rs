//! Applies the changes that a `DELETE`, `UPDATE` or `MERGE` has computed. An update deletes a row and adds another.

use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch, UInt64Array};
use arrow::compute::{and, filter_record_batch, is_not_null, is_null};
use arrow::datatypes::UInt64Type;
use datafusion::execution::SendableRecordBatchStream;
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_storage::{RowSet, Segment};
use futures::TryStreamExt;

use super::state::Transaction;
use crate::commit::Arrival;
use crate::write::{TableWriter, count_rows};

impl Transaction {
    /// See [`dorsal_sql::Host::correct`].
    pub(super) async fn apply_changes(
        &self,
        name: &str,
        mut changes: SendableRecordBatchStream,
    ) -> Result<u64> {
        let (mut write, segments) = (self.write_to(name)?, self.segments(name));
        let (table, only_deletes) = (write.table.clone(), changes.schema().fields().len() == 1);
        let [mut updated, mut inserted] = [(); 2].map(|()| TableWriter::new(&self.writer, &table));
        let (mut deleted, memory) = (RowSet::default(), self.job.threads.reserve("the rows to delete"));
        while let Some(batch) = changes.try_next().await? {
            let numbers = batch.column(0).as_primitive::<UInt64Type>();
            memory.try_grow(note_rows(numbers, &segments, &mut deleted, name)?)?;
            if !only_deletes {
                let (goes_in, rows) = (batch.column(1).as_boolean(), values_of(&batch)?);
                updated.push(&filter_record_batch(&rows, &and(goes_in, &is_not_null(numbers)?)?)?).await?;
                if numbers.null_count() > 0 {
                    inserted.push(&filter_record_batch(&rows, &is_null(numbers)?)?).await?;
                }
            }
        }
        let (updated, inserted) = (updated.finish().await?, inserted.finish().await?);
        let count = deleted.len() + count_rows(&inserted);
        write.frees_space |= only_deletes;
        write.delete(deleted);
        write.add(updated, Arrival::Update, &self.finder).await?;
        write.add(inserted, Arrival::Insert, &self.finder).await?;
        self.keep(write);
        Ok(count)
    }
}

fn values_of(changes: &RecordBatch) -> Result<RecordBatch> {
    Ok(changes.project(&Vec::from_iter(2..changes.num_columns()))?)
}

/// Adds the numbered rows to `rows`, and returns how many more bytes that may take.
fn note_rows(
    numbers: &UInt64Array,
    segments: &[Arc<Segment>],
    rows: &mut RowSet,
    table: &str,
) -> Result<usize> {
    let mut bytes = 0;
    for number in numbers.iter().flatten() {
        let position = number as u32;
        let Some(segment) =
            segments.get((number >> 32) as usize).filter(|segment| u64::from(position) < segment.rows)
        else {
            return Err(FailureKind::Internal.because("a statement found a row that its table does not have"));
        };
        bytes += rows.of(segment).map_or(segment.rows as usize / 8, |_| 0);
        if !rows.insert(segment, position) {
            let message = format!(
                "a row of table {table} matches several rows of the source, so it would be changed twice; make the source have one row for each"
            );
            return Err(Failure::refusal(message));
        }
    }
    Ok(bytes)
}
