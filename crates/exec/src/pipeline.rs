//! A tree of operators that is ready to run.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::execution::async_try_stream;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use crate::operator::{Operator, Run};
use crate::spill::Resources;
use crate::{Chunks, Source, paced};

/// A batch is emitted once it reaches this many rows or `LEAST_BATCH_BYTES`.
const LEAST_BATCH_ROWS: usize = 8192;
const LEAST_BATCH_BYTES: usize = 512 << 10;

#[derive(Clone)]
pub struct Pipeline(Arc<dyn Operator>, SchemaRef);

impl Pipeline {
    pub(crate) fn of(root: Arc<dyn Operator>, schema: SchemaRef) -> Self {
        Self(root, schema)
    }

    /// Runs the pipeline. Small chunks are coalesced, because each batch has a fixed cost on the network and in the
    /// merge.
    pub fn run(
        &self,
        source: Arc<dyn Source>,
        resources: Resources,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let (mut chunks, schema) = (self.chunks(source, resources), self.1.clone());
        let batches = async_try_stream(|mut output| async move {
            let (mut small, mut rows, mut bytes) = (Vec::new(), 0, 0);
            while let Some(chunk) = chunks.try_next().await? {
                (rows, bytes) = (rows + chunk.rows, bytes + chunk.flat_bytes());
                small.push(chunk.to_batch(&schema)?);
                if rows >= LEAST_BATCH_ROWS || bytes >= LEAST_BATCH_BYTES {
                    output.emit(concat_batches(&schema, &std::mem::take(&mut small))?).await;
                    (rows, bytes) = (0, 0);
                }
            }
            if !small.is_empty() {
                output.emit(concat_batches(&schema, &small)?).await;
            }
            Ok(())
        });
        batches.boxed()
    }

    /// Runs the pipeline, and leaves its columns encoded.
    pub fn chunks(&self, source: Arc<dyn Source>, resources: Resources) -> Chunks {
        self.start(&Run::new(source, resources))
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.1
    }

    /// Starts the operator, with its output [`paced`].
    pub(crate) fn start(&self, run: &Run) -> Chunks {
        paced(self.0.clone().run(run.clone()))
    }
}
