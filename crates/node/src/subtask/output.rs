//! A finished subtask's rows. They count in the job's memory until they are read, or in its spill space if they do not fit.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::error::Result as SqlResult;
use dorsal_error::{FailureKind, Result};
use dorsal_exec::pace;
use dorsal_exec::spill::{Spool, Spooled};
use dorsal_protocol::Batches;
use dorsal_runtime::JobThreads;
use dorsal_sql::Work;
use futures::{StreamExt, stream};

#[derive(Default)]
pub(crate) struct Output {
    /// `None` if there are no batches.
    schema: Option<SchemaRef>,
    rows: Spooled,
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
    pub fn new(job: &JobThreads) -> Self {
        Self { schema: None, spool: Spool::new(&job.resources, "subtasks' output") }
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
        Output { schema: self.schema, rows: self.spool.take(), work: Work::default() }
    }
}

impl Output {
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
