//! The subtasks of one stage that one call has brought to this worker.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use datafusion::execution::memory_pool::MemoryReservation;
use dorsal_error::Result;
use dorsal_exec::Pipeline;
use dorsal_model::{JobId, Owner, Share};
use dorsal_runtime::JobThreads;
use dorsal_sql::Work;
use futures::{StreamExt, TryStreamExt, stream};
use prometheus::IntCounter;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;
use tracing::{Instrument, Span};

use super::fragment::Fragment;
use super::output::{Output, OutputWriter};
use super::scan::{Input, SegmentReader};

/// How soon a raised parallelism starts more subtasks, if none ends meanwhile.
pub(crate) const SHARE_RECHECK: Duration = Duration::from_millis(250);

/// All of one worker's part in a stage.
#[derive(Serialize, Deserialize)]
pub(crate) struct Subtasks {
    pub job: JobId,
    pub share: Share,
    pub owner: Owner,
    pub interactive: bool,
    /// Whether to log the call. Those of queries and streams are too many.
    pub is_notable: bool,
    /// For each scan, the positions in its table of the columns that it reads.
    pub columns: Vec<Vec<usize>>,
    /// Each subtask's segments.
    pub inputs: Vec<Vec<Input>>,
}

/// What the subtasks share.
pub(crate) struct SubtaskGroup {
    pub job: Arc<JobThreads>,
    pub span: Span,
    pub(super) segments: SegmentReader,
    pub(super) columns: Arc<[Vec<usize>]>,
    pub(super) fragment: Fragment,
    /// Covers the fragment, if it came from a peer.
    pub(super) _received: MemoryReservation,
    /// The first subtask compiles it, on the job's threads.
    pub(super) pipeline: OnceCell<Pipeline>,
    pub(super) completed: IntCounter,
}

/// It counts in the worker's load until it is dropped.
pub(crate) struct QueuedSubtask {
    /// Its position in the call.
    pub position: usize,
    inputs: Vec<Input>,
    load: Arc<AtomicUsize>,
}

impl QueuedSubtask {
    pub(super) fn new(position: usize, inputs: Vec<Input>, load: Arc<AtomicUsize>) -> Self {
        load.fetch_add(1, Ordering::Relaxed);
        Self { position, inputs, load }
    }
}

impl Drop for QueuedSubtask {
    fn drop(&mut self) {
        self.load.fetch_sub(1, Ordering::Relaxed);
    }
}

impl SubtaskGroup {
    /// It must be polled on the job's threads.
    pub async fn execute(self: Arc<Self>, subtask: QueuedSubtask) -> Result<Output> {
        let span = tracing::debug_span!(parent: &self.span, "subtask", position = subtask.position);
        self.run(subtask).instrument(span).await
    }

    async fn run(&self, mut subtask: QueuedSubtask) -> Result<Output> {
        let pipeline = self.pipeline.get_or_try_init(async || self.fragment.compile()).await?;
        let scan =
            self.segments.scan(self.job.clone(), self.columns.clone(), std::mem::take(&mut subtask.inputs));
        let (mut rows, mut output) =
            (pipeline.run(Arc::new(scan.clone()), self.job.resources.clone()), OutputWriter::new(&self.job));
        let mut time = Duration::ZERO;
        let mut timed = stream::poll_fn(|context| {
            let start = Instant::now();
            let poll = rows.poll_next_unpin(context);
            time += start.elapsed();
            poll
        });
        while let Some(batch) = timed.try_next().await? {
            output = output.with(batch).await?;
        }
        let mut output = output.finish();
        let rows_given = output.rows();
        output.work =
            Work { subtasks: 1, rows_given, bytes_given: output.bytes() as u64, time, ..scan.work() };
        self.completed.inc();
        Ok(output)
    }
}
