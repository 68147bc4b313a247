//! Window functions over sorted rows. The operator buffers one partition at a time, or several small partitions.
//!
//! A partition that does not fit in memory goes to disk, and `large` evaluates it a part at a time.

mod block;
mod calls;
mod frames;
mod large;
mod picks;
mod ranks;

use std::sync::Arc;

use arrow::datatypes::FieldRef;
use datafusion::error::Result;
use dorsal_vector::{CHUNK_BYTES, CHUNK_ROWS, Chunk, Vector};
use futures::{StreamExt, TryStreamExt, stream};

pub(crate) use self::block::starts;
use self::block::{Block, Evaluator, starts_after};
use self::calls::WindowCall;
use self::large::LargePartition;
use crate::chunks::{Output, generate};
use crate::formula::Formulas;
use crate::operator::{Needed, Operator, Run};
use crate::spill::Resources;
use crate::{Chunks, Pipeline, Term, pace};

pub(crate) struct Window {
    input: Pipeline,
    partition_by: Formulas,
    order_by: Formulas,
    calls: Vec<Arc<WindowCall>>,
    /// The columns that the calls read.
    needed: Needed,
}

impl Window {
    pub fn new(input: Pipeline, terms: &[Term], fields: &[FieldRef]) -> Result<Self> {
        let calls = terms.iter().map(|term| WindowCall::new(term, fields).map(Arc::new));
        let calls = calls.collect::<Result<Vec<_>>>()?;
        let over = &calls[0].over;
        Ok(Self {
            input,
            partition_by: Formulas::of(&over.partition_by, fields)?,
            order_by: Formulas::of(over.order_by.iter().map(|sort| &sort.expr), fields)?,
            calls,
            needed: Needed::NONE.and(terms.iter().flat_map(Term::columns)),
        })
    }

    /// The rows of `chunk` that begin a partition. See [`starts_after`] for `last`.
    fn partition_starts(&self, chunk: &Chunk, last: &mut Option<Chunk>) -> Result<Vec<u32>> {
        let keys = Chunk { columns: self.partition_by.evaluate(chunk)?, rows: chunk.rows };
        starts_after(&keys, last)
    }

    async fn finish(&self, block: Block, output: &mut Output) -> Result<()> {
        if block.rows == 0 {
            return Ok(());
        }
        let (block, mut evaluators) = (block.closed(self.order_by.clone()), Vec::new());
        for call in &self.calls {
            evaluators.push(call.start(&block)?);
            pace::checkpoint().await;
        }
        self.emit(stream::iter(block.chunks).map(Ok).boxed(), evaluators, output).await
    }

    async fn finish_large(
        &self,
        partition: LargePartition,
        resources: &Resources,
        output: &mut Output,
    ) -> Result<()> {
        let (rows, evaluators) = partition.start(&self.calls, &self.order_by, resources)?;
        self.emit(rows, evaluators, output).await
    }

    /// Outputs the rows with each call's values. Values such as a running `array_agg` grow from row to row, so the number
    /// of rows that are evaluated at once follows the size of the last values.
    async fn emit(
        &self,
        mut chunks: Chunks,
        mut evaluators: Vec<Evaluator>,
        output: &mut Output,
    ) -> Result<()> {
        let may_grow = self.calls.iter().any(|call| call.may_grow());
        let (mut done, mut step) = (0, if may_grow { 16 } else { CHUNK_ROWS });
        while let Some(chunk) = chunks.try_next().await? {
            let mut start = 0;
            while start < chunk.rows {
                let rows = step.min(chunk.rows - start);
                let columns = evaluators.iter_mut().map(|evaluate| evaluate(done..done + rows));
                let columns = columns.collect::<Result<Vec<_>>>()?;
                if may_grow {
                    let row_bytes = columns.iter().map(Vector::bytes).sum::<usize>() / rows + 1;
                    step = (CHUNK_BYTES / 2 / row_bytes).clamp(1, CHUNK_ROWS.min(step * 2));
                }
                let piece = if rows == chunk.rows { chunk.clone() } else { chunk.slice(start..start + rows) };
                output.emit(piece.with(columns)).await;
                (start, done) = (start + rows, done + rows);
            }
        }
        Ok(())
    }

    /// The memory that `chunk` takes in a block, with the concatenated copy of the calls' arguments.
    fn block_bytes(&self, chunk: &Chunk) -> usize {
        chunk.bytes() + self.needed.keep(chunk.clone()).flat_bytes() + chunk.rows * 8 * self.calls.len()
    }
}

impl Operator for Window {
    fn run(self: Arc<Self>, run: Run) -> Chunks {
        generate(move |mut output| async move {
            let (mut chunks, resources) = (self.input.start(&run), &run.resources);
            let memory = resources.reserve_spillable("a window's partition");
            // The partition that is still open is in `large` if that is set, and otherwise in `block`.
            let (mut block, mut large, mut last) = (Block::default(), None::<LargePartition>, None);
            while let Some(mut chunk) = chunks.try_next().await? {
                let mut starts = self.partition_starts(&chunk, &mut last)?;
                if let Some(mut partition) = large.take() {
                    let end = starts.first().map_or(chunk.rows, |&start| start as usize);
                    partition.push(chunk.slice(0..end))?;
                    if starts.is_empty() {
                        large = Some(partition);
                        continue;
                    }
                    self.finish_large(partition, resources, &mut output).await?;
                    chunk = chunk.slice(end..chunk.rows);
                    starts.iter_mut().for_each(|start| *start -= end as u32);
                }
                if let Some(cut) = starts.pop().map(|cut| cut as usize) {
                    block.push(chunk.slice(0..cut), &starts);
                    self.finish(std::mem::take(&mut block), &mut output).await?;
                    memory.free();
                    (chunk, starts) = (chunk.slice(cut..chunk.rows), vec![0]);
                }
                // One chunk is always allowed.
                let fits = memory.try_grow(self.block_bytes(&chunk)).is_ok() || block.rows == 0;
                block.push(chunk, &starts);
                if !fits {
                    let partition = large.insert(LargePartition::new(&self.calls, resources)?);
                    std::mem::take(&mut block)
                        .chunks
                        .into_iter()
                        .try_for_each(|chunk| partition.push(chunk))?;
                    memory.free();
                }
            }
            match large {
                Some(partition) => self.finish_large(partition, resources, &mut output).await,
                None => self.finish(block, &mut output).await,
            }
        })
    }
}
