//! `DELETE`: takes out each segment that has a matching row, and writes its other rows anew.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, BooleanBufferBuilder, RecordBatch};
use arrow::datatypes::UInt64Type;
use datafusion::execution::SendableRecordBatchStream;
use dorsal_operators::{Source, pace};
use dorsal_planner::{MayMatch, Piece};
use dorsal_storage::{Draft, Room, Segment, TableChange};
use futures::{StreamExt, TryStreamExt, stream};

use super::transaction::Transaction;
use crate::failure::Result;
use crate::scan::{Input, Scan};
use crate::tables::KnownTable;
use crate::{FailureKind, ipc};

/// Each holds a whole segment in memory.
const REWRITES_AT_ONCE: usize = 2;

impl Transaction {
    /// `numbers` are the rows' places in the job's view. Gives their count.
    pub(super) async fn delete_rows(
        &self,
        name: &str,
        mut numbers: SendableRecordBatchStream,
        may_match: MayMatch,
    ) -> Result<u64> {
        let (table, segments) = (self.table(name)?, self.segments(name));
        let (mut kept, memory) = (BTreeMap::new(), self.job.threads.reserve("the rows to delete"));
        while let Some(batch) = numbers.try_next().await? {
            for &number in batch.column(0).as_primitive::<UInt64Type>().values() {
                let (at, row) = ((number >> 32) as usize, number as u32 as usize);
                let rows = segments.get(at).map_or(0, |segment| segment.rows as usize);
                if row >= rows {
                    return Err(
                        FailureKind::Internal.because("a DELETE found a row that its table does not have")
                    );
                }
                let mask = kept.entry(at).or_insert_with(|| {
                    let mut mask = BooleanBufferBuilder::new(rows);
                    mask.append_n(rows, true);
                    memory.grow(rows / 8);
                    mask
                });
                mask.set_bit(row, false);
            }
        }
        let kept: Vec<_> = kept
            .into_iter()
            .map(|(at, mut mask)| (segments[at].clone(), BooleanArray::from(mask.finish())))
            .collect();
        let deleted = kept.iter().map(|(_, mask)| mask.false_count() as u64).sum();
        let removed = kept.iter().map(|(segment, _)| (segment.file.id, segment.partition.clone())).collect();
        let partly_kept: Vec<_> = kept.into_iter().filter(|(_, mask)| mask.true_count() > 0).collect();
        let rewrites = stream::iter(partly_kept).map(|(segment, mask)| self.rewrite(table, segment, mask));
        let added = rewrites.buffered(REWRITES_AT_ONCE).try_collect().await?;
        self.guard(name, may_match);
        self.change(table, TableChange { added, removed, ..TableChange::default() });
        Ok(deleted)
    }

    async fn rewrite(
        &self,
        table: &KnownTable,
        segment: Arc<Segment>,
        kept: BooleanArray,
    ) -> Result<Arc<Segment>> {
        let schema = table.layout.schema().clone();
        let (worker, job) = (self.job.worker.clone(), self.job.threads.clone());
        let whole = Piece { scan: 0, segment: segment.clone(), rows: 0..segment.rows as usize, era: 0 };
        let scan = Scan::new(
            worker,
            job,
            vec![(0..schema.fields().len()).collect()],
            vec![Input::of(&whole, 0, true)],
        );
        let mut rows = scan.read(0, &schema, None);
        let (mut batches, mut read, memory) =
            (Vec::<RecordBatch>::new(), 0, self.job.threads.reserve("a rewritten segment"));
        while let Some(chunk) = rows.try_next().await? {
            let left = chunk.filter(&kept.values().slice(read, chunk.rows))?.to_batch(&schema)?;
            read += chunk.rows;
            memory.try_grow(ipc::size(&left)?)?;
            batches.push(left);
            pace::checkpoint().await;
        }
        let rows = batches
            .iter()
            .enumerate()
            .flat_map(|(at, batch)| (0..batch.num_rows()).map(move |row| (at, row)))
            .collect();
        let draft = Draft {
            layout: table.layout.clone(),
            partition: segment.partition.clone(),
            batches: batches.into(),
            rows,
        };
        self.store_one(table, draft, Room::Reserve).await
    }
}
