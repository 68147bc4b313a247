//! A finished subtask's rows. They count in the job's memory until they are read, or in its spill space if they do not fit.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::error::Result as SqlResult;
use dorsal_error::{FailureKind, Result};
use dorsal_exec::exchange::Sizes;
use dorsal_exec::pace;
use dorsal_exec::spill::{Block, Resources, Spool, Spooled};
use dorsal_protocol::Batches;
use dorsal_sql::Work;
use dorsal_storage::Segment;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

/// What a subtask has made, other than rows for its coordinator.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) enum Product {
    #[default]
    Nothing,
    /// Rows that stay on the worker. If another run of the subtask could give other rows, each has its own `version`.
    Partitions {
        sizes: Arc<Sizes>,
        version: u64,
    },
    Segments(Vec<Arc<Segment>>),
}

#[derive(Clone, Default)]
pub(crate) struct Output {
    /// `None` if there are no batches.
    schema: Option<SchemaRef>,
    rows: Spooled,
    pub product: Product,
    pub work: Work,
}

pub(crate) struct OutputWriter {
    schema: Option<SchemaRef>,
    spool: Spool,
}

/// Outputs are also written and read on the network's threads, which must not wait for the disk.
async fn with_disk<T: Send + 'static>(io: impl FnOnce() -> SqlResult<T> + Send + 'static) -> Result<T> {
    Ok(match pace::is_in_job() {
        true => io(),
        false => {
            tokio::task::spawn_blocking(io).await.map_err(|cause| FailureKind::Internal.because(cause))?
        }
    }?)
}

impl OutputWriter {
    pub fn new(resources: &Resources) -> Self {
        Self { schema: None, spool: Spool::new(resources, "subtasks' output") }
    }

    /// All batches must have the same schema.
    pub async fn with(self, batch: RecordBatch) -> Result<Self> {
        let (schema, mut spool) = (self.schema.or_else(|| Some(batch.schema())), self.spool);
        if let Err(chunk) = spool.push_in_memory(batch.into()) {
            spool = with_disk(move || spool.push(chunk).map(|()| spool)).await?;
        }
        Ok(Self { schema, spool })
    }

    pub fn finish(mut self) -> Output {
        Output { schema: self.schema, rows: self.spool.take(), ..Output::default() }
    }
}

impl Output {
    pub fn of(product: Product) -> Self {
        Self { product, ..Self::default() }
    }

    pub fn is_in_memory(&self) -> bool {
        self.rows.0.iter().all(Block::is_in_memory)
    }

    /// The same output, within other resources.
    pub async fn moved_to(self, resources: &Resources) -> Result<Self> {
        let (product, work) = (self.product.clone(), self.work);
        let writer = self.into_batches().try_fold(OutputWriter::new(resources), OutputWriter::with).await?;
        Ok(Self { product, work, ..writer.finish() })
    }

    pub fn rows(&self) -> u64 {
        self.rows.rows() as u64
    }

    pub fn bytes(&self) -> usize {
        self.rows.bytes()
    }

    pub fn into_batches(self) -> Batches {
        let blocks = self.schema.into_iter().cycle().zip(self.rows.0);
        let batches = stream::iter(blocks).then(async |(schema, block)| {
            let chunk =
                if block.is_in_memory() { block.read()? } else { with_disk(move || block.read()).await? };
            Ok(chunk.to_batch(&schema)?)
        });
        batches.boxed()
    }
}
