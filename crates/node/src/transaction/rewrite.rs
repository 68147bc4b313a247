//! Writes the rows of some segments of one partition to one new segment.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use dorsal_error::Result;
use dorsal_sql::ROW_ID;
use dorsal_storage::{Draft, Encoder, ROW_ID_COLUMN, Room, Segment, trace_fields};
use dorsal_vector::ipc;
use futures::{StreamExt, TryStreamExt};

use super::state::Transaction;
use crate::subtask::TRACE_COLUMNS;
use crate::tables::KnownTable;

/// The fields of a file that takes the rows of `old`, and the positions by which a scan reads them.
pub(super) fn kept_columns(table: &KnownTable, old: &[Arc<Segment>]) -> (Vec<FieldRef>, Vec<usize>) {
    let mut fields = table.layout.schema().fields().to_vec();
    let mut columns = Vec::from_iter(0..fields.len());
    if old.iter().any(|segment| segment.traced.is_some()) {
        fields.extend(trace_fields().map(Arc::new));
        columns.extend(TRACE_COLUMNS);
    }
    if old.iter().all(|segment| segment.row_ids.is_some()) {
        fields.push(Arc::new(Field::new(ROW_ID_COLUMN, DataType::Int64, false)));
        columns.push(ROW_ID);
    }
    (fields, columns)
}

impl Transaction {
    /// The segments must have a live row. The rows keep their ids and traces. The write may use the disks' reserve.
    pub(crate) async fn rewrite(&self, table: &str, old: &[Arc<Segment>]) -> Result<Arc<Segment>> {
        let table = &self.table(table)?;
        let (fields, columns) = kept_columns(table, old);
        let schema = &Arc::new(Schema::new(fields));
        let chunks = self.shared.segments.read(self.job.threads.clone(), old, columns, schema);
        let mut rows = chunks.map(|chunk| -> Result<_> { Ok(chunk?.to_batch(schema)?) });
        let (memory, partition) = (self.job.threads.reserve("a rewritten segment"), old[0].partition.clone());
        let new = match old {
            // Its rows are in order already, so they need not be held.
            [only] => {
                let mut encoder = Encoder::new(schema, (only.plain_bytes / only.rows) as usize)?;
                while let Some(batch) = rows.try_next().await? {
                    encoder.write(&batch)?;
                    memory.try_resize(encoder.held_bytes())?;
                }
                self.writer.store_encoded(table, encoder, partition, Room::Reserve).await?
            }
            _ => {
                let mut batches = Vec::new();
                while let Some(batch) = rows.try_next().await? {
                    memory.try_grow(ipc::size(&batch)?)?;
                    batches.push(batch);
                }
                let draft = Draft::of_all(table.layout.clone(), partition, batches);
                self.writer.store(table, vec![draft], Room::Reserve).await?.remove(0)
            }
        };
        Ok(Arc::new(Segment { rewritten_from: Segment::origins_of(old), ..Arc::unwrap_or_clone(new) }))
    }
}
