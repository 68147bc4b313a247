//! Writes the rows of some segments of one partition to one new segment.

use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use dorsal_error::Result;
use dorsal_exec::{Source, paced};
use dorsal_sql::Piece;
use dorsal_storage::{Draft, Encoder, Room, Segment};
use dorsal_vector::ipc;
use futures::{StreamExt, TryStreamExt};

use super::state::Transaction;
use crate::subtask::Input;
use crate::tables::KnownTable;

impl Transaction {
    /// `kept` chooses the rows, and must choose at least one. By default all are kept. The write may use the disks' reserve.
    pub(crate) async fn rewrite(
        &self,
        table: &KnownTable,
        old: &[Arc<Segment>],
        kept: Option<&BooleanBuffer>,
    ) -> Result<Arc<Segment>> {
        let whole = |segment: &Arc<Segment>| Piece {
            scan: 0,
            segment: segment.clone(),
            rows: 0..segment.rows as usize,
            time_group: 0,
        };
        let (schema, inputs) =
            (table.layout.schema(), old.iter().map(|segment| Input::of(&whole(segment), 0, true)).collect());
        let columns = [(0..schema.fields().len()).collect()].into();
        let rows = self.shared.segments.scan(self.job.threads.clone(), columns, inputs).read(0, schema, None);
        let (kept, mut read) = (kept.cloned(), 0);
        let mut rows = paced(rows).map(move |chunk| -> Result<_> {
            let chunk = chunk?;
            read += chunk.rows;
            let mask = kept.as_ref().map(|kept| kept.slice(read - chunk.rows, chunk.rows));
            Ok(mask.map_or(Ok(chunk.clone()), |mask| chunk.filter(&mask))?.to_batch(schema)?)
        });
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
