//! The external sort: writes sorted runs to disk, and merges them.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::float_semantics::normalize_floats;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, UnboundedMemoryPool};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::sorts::streaming_merge::StreamingMergeBuilder;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use dorsal_vector::{CHUNK_ROWS, Chunk, Vector};
use futures::{StreamExt, TryStreamExt};

use super::keys::{Keyed, SortKeys};
use super::permutation;
use crate::spill::{Resources, Spool, Spooled};
use crate::{Chunks, pace};

/// A longer run would sort more slowly for each row, since it no longer fits the processor's cache.
const MOST_RUN_ROWS: usize = 1 << 20;
/// A merge holds one block of each of its runs.
const BLOCK_BYTES: usize = 96 << 10;
const MOST_MERGED: usize = 1024;
/// A block takes this many times its size during a merge, as rows and as encoded keys.
const MERGE_OVERHEAD: usize = 3;

pub(super) struct Runs {
    keys: SortKeys,
    resources: Resources,
    /// In the order of their rows' arrival, which keeps the sort stable.
    runs: Vec<Spooled>,
}

impl Runs {
    pub fn new(keys: SortKeys, resources: Resources) -> Self {
        Self { keys, resources, runs: Vec::new() }
    }

    /// Writes all of `input` as runs, each as long as the memory allows.
    pub async fn add(&mut self, mut input: Chunks) -> Result<()> {
        let (memory, mut spool) =
            (self.resources.reserve_spillable("a sort"), Spool::on_disk(&self.resources)?);
        let (mut parts, mut rows) = (Vec::new(), 0);
        while let Some(chunk) = input.try_next().await? {
            let part = self.keys.add_to(chunk)?;
            rows += part.rows.rows;
            let fits = memory.try_grow(part.bytes() + part.working_bytes()).is_ok();
            parts.push(part);
            if !fits || rows >= MOST_RUN_ROWS {
                self.write(std::mem::take(&mut parts), &mut spool)?;
                rows = 0;
                memory.free();
            }
            pace::checkpoint().await;
        }
        if parts.is_empty() { Ok(()) } else { self.write(parts, &mut spool) }
    }

    fn write(&mut self, parts: Vec<Keyed>, spool: &mut Spool) -> Result<()> {
        for chunk in permutation::apply(parts, 0, &self.keys.options)? {
            push_blocks(chunk?, spool)?;
        }
        self.runs.push(spool.take());
        Ok(())
    }

    /// If there are too many runs to merge at once, neighbours are first merged into longer runs.
    pub async fn merged(mut self) -> Result<Chunks> {
        loop {
            let (mut rest, mut longer) = (std::mem::take(&mut self.runs), Vec::new());
            let mut spool = Spool::on_disk(&self.resources)?;
            while !rest.is_empty() {
                let mut merged = self.merge_first(&mut rest)?;
                if rest.is_empty() && longer.is_empty() {
                    return Ok(merged);
                }
                while let Some(chunk) = merged.try_next().await? {
                    push_blocks(chunk, &mut spool)?;
                }
                longer.push(spool.take());
            }
            self.runs = longer;
        }
    }

    /// Takes as many of the first runs as the memory allows, and at least two, and merges them.
    fn merge_first(&self, runs: &mut Vec<Spooled>) -> Result<Chunks> {
        let (memory, mut count) = (self.resources.reserve_spillable("the merge of a sort"), 0);
        for run in runs.iter().take(MOST_MERGED) {
            let bytes = run.0.iter().map(|block| block.bytes).max().unwrap_or(0) * MERGE_OVERHEAD;
            match memory.try_grow(bytes) {
                Ok(()) => {}
                Err(_) if count < 2 => memory.grow(bytes),
                Err(_) => break,
            }
            count += 1;
        }
        let runs: Vec<_> = runs.drain(..count).collect();
        let first = with_keys(&self.keys, runs[0].0[0].read()?)?.to_unnamed_batch()?.schema();
        let width = first.fields().len() - self.keys.options.len();
        let order = self.keys.options.iter().zip(width..);
        let order = order.map(|(&options, at)| PhysicalSortExpr::new(Arc::new(Column::new("", at)), options));
        let order = LexOrdering::new(order).expect("rows without keys are never out of order");
        let widest_row = runs.iter().flat_map(|run| &run.0).map(|block| block.bytes / block.rows).max();
        let reserved_above: Arc<dyn MemoryPool> = Arc::new(UnboundedMemoryPool::default());
        let merged = StreamingMergeBuilder::new()
            .with_streams(runs.into_iter().map(|run| self.batches(run, &first)).collect())
            .with_schema(first)
            .with_expressions(&order)
            .with_metrics(BaselineMetrics::new(&ExecutionPlanMetricsSet::new(), 0))
            .with_batch_size((8 * BLOCK_BYTES / widest_row.unwrap_or(1).max(1)).clamp(1, CHUNK_ROWS))
            .with_reservation(MemoryConsumer::new("a merge").register(&reserved_above))
            // So that the earlier run wins a tie.
            .with_round_robin_tie_breaker(false)
            .build()?;
        let without_keys = move |batch| {
            let (_memory, mut chunk) = (&memory, Chunk::from(batch));
            chunk.columns.truncate(width);
            chunk
        };
        Ok(merged.map_ok(without_keys).boxed())
    }

    fn batches(&self, run: Spooled, schema: &SchemaRef) -> SendableRecordBatchStream {
        let (keys, columns) = (self.keys.clone(), schema.clone());
        let batches = run.read().map(move |chunk| Ok(with_keys(&keys, chunk?)?.to_batch(&columns)?));
        Box::pin(RecordBatchStreamAdapter::new(schema.clone(), batches))
    }
}

/// Appends the keys as columns, with -0 replaced by the 0 that it ties with.
fn with_keys(keys: &SortKeys, chunk: Chunk) -> Result<Chunk> {
    let Keyed { rows, keys } = keys.add_to(chunk)?;
    let keys = keys.columns.iter().map(|key| Ok(Vector::from(normalize_floats(&key.flat()?))));
    Ok(rows.with(keys.collect::<Result<Vec<_>>>()?))
}

fn push_blocks(chunk: Chunk, spool: &mut Spool) -> Result<()> {
    chunk.pieces_of(BLOCK_BYTES).try_for_each(|piece| pace::pause().and_then(|()| spool.push(piece?)))
}
