//! The subtasks of one stage that one call has brought to this worker.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use datafusion::execution::memory_pool::MemoryReservation;
use dorsal_error::Result;
use dorsal_exec::exchange::Router;
use dorsal_exec::{Pipeline, Source};
use dorsal_model::{JobId, Owner, Share};
use dorsal_runtime::{JobThreads, Platform};
use dorsal_sql::Work;
use futures::{FutureExt, TryStreamExt, future};
use prometheus::IntCounter;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;
use tracing::{Instrument, Span};

use super::fragment::Fragment;
use super::scan::{Input, SegmentReader};
use crate::outputs::{
    Claim, ExchangeReader, Kept, Output, OutputKey, OutputService, OutputWriter, Producer, Product, Slice,
};
use crate::write::{SegmentWriters, WriteTarget, count_rows};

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
    pub stage: StageDetails,
    pub inputs: Vec<SubtaskInput>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StageDetails {
    pub claim: Claim,
    /// For each scan, the positions in its table of the columns that it reads.
    pub columns: Arc<[Vec<usize>]>,
    /// See [`ExchangeReader::producers`].
    pub producers: Arc<[Vec<Option<Producer>>]>,
    /// Whether a part of a subtask's output may be combined with the rest of another run's.
    pub is_repeatable: bool,
    /// If set, the subtasks write their rows to it.
    pub target: Option<WriteTarget>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct SubtaskInput {
    /// If set, the worker keeps the output under it, and does not run the subtask if it has that output already.
    pub key: Option<OutputKey>,
    pub segments: Vec<Input>,
    /// One for each exchange.
    pub slices: Vec<Slice>,
    /// The rows that the stage's earlier subtasks read.
    pub rows_before: u64,
}

/// The parts of the worker that subtasks use.
#[derive(Clone)]
pub(crate) struct Tools {
    pub segments: SegmentReader,
    pub outputs: Arc<OutputService>,
    pub writers: SegmentWriters,
    pub platform: Arc<dyn Platform>,
}

/// What the subtasks share.
pub(crate) struct SubtaskGroup {
    pub job: Arc<JobThreads>,
    pub span: Span,
    pub(super) tools: Tools,
    pub(super) stage: StageDetails,
    pub(super) fragment: Fragment,
    /// Covers the fragment, if it came from a peer.
    pub(super) _received: MemoryReservation,
    /// The first subtask compiles it, on the job's threads.
    pub(super) compiled: OnceCell<(Pipeline, Option<Router>)>,
    pub(super) completed: IntCounter,
}

/// It counts in the worker's load until it is dropped.
pub(crate) struct QueuedSubtask {
    /// Its position in the call.
    pub position: usize,
    input: SubtaskInput,
    load: Arc<AtomicUsize>,
}

impl QueuedSubtask {
    pub(super) fn new(position: usize, input: SubtaskInput, load: Arc<AtomicUsize>) -> Self {
        load.fetch_add(1, Ordering::Relaxed);
        Self { position, input, load }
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
        let (SubtaskInput { key, segments, slices, rows_before }, run) =
            (std::mem::take(&mut subtask.input), self.stage.claim.run);
        let store = &self.tools.outputs.store;
        if let Some(Kept { mut output, .. }) = key.and_then(|key| store.find(run, key)) {
            let Work { rows_given, bytes_given, .. } = output.work;
            output.work = Work { subtasks: 1, taken_over: 1, rows_given, bytes_given, ..Work::default() };
            return Ok(output);
        }
        let scan = self.tools.segments.scan(self.job.clone(), self.stage.columns.clone(), segments);
        let (service, producers) = (self.tools.outputs.clone(), self.stage.producers.clone());
        let exchanged =
            ExchangeReader { service, run, producers, slices: slices.into(), work: Arc::default() };
        let source: Arc<dyn Source> =
            if exchanged.slices.is_empty() { Arc::new(scan.clone()) } else { Arc::new(exchanged.clone()) };
        let (mut making, mut time) = (pin!(self.make(source, rows_before)), Duration::ZERO);
        let timed = future::poll_fn(|context| {
            let start = Instant::now();
            let poll = making.poll_unpin(context);
            time += start.elapsed();
            poll
        });
        let mut kept = timed.await?;
        let (rows_given, bytes_given) = match &kept.output.product {
            Product::Nothing => (kept.output.rows(), kept.output.bytes() as u64),
            Product::Partitions { sizes, .. } => (sizes.total_rows() as u64, sizes.bytes as u64),
            Product::Segments(segments) => {
                (count_rows(segments), segments.iter().map(|one| one.plain_bytes).sum())
            }
        };
        kept.output.work = Work { subtasks: 1, rows_given, bytes_given, time, ..scan.work() };
        kept.output.work += *exchanged.work.lock();
        self.completed.inc();
        Ok(match key {
            Some(key) => store.keep(&self.stage.claim, &self.job, key, kept),
            None => kept.output,
        })
    }

    async fn make(&self, source: Arc<dyn Source>, rows_before: u64) -> Result<Kept> {
        let (pipeline, router) = self.compiled.get_or_try_init(async || self.fragment.compile()).await?;
        let (Tools { outputs, writers, platform, .. }, resources) = (&self.tools, &self.job.resources);
        if let Some(router) = router {
            let kept = outputs.store.open(&self.stage.claim, &self.job);
            let partitioned =
                router.deal(pipeline.chunks(source, resources.clone()), resources, &kept).await?;
            let version = if self.stage.is_repeatable { 0 } else { platform.unique().as_u64_pair().1 };
            let output = Output::of(Product::Partitions { sizes: Arc::new(partitioned.sizes()), version });
            return Ok(Kept { output, partitions: Some((Arc::new(partitioned), pipeline.schema().clone())) });
        }
        let rows = pipeline.run(source, resources.clone()).err_into();
        let output = match &self.stage.target {
            Some(target) => {
                let table = target.table(rows_before)?;
                Output::of(Product::Segments(target.write(&table, rows, writers, self.job.clone()).await?))
            }
            None => rows.try_fold(OutputWriter::new(resources), OutputWriter::with).await?.finish(),
        };
        Ok(Kept { output, partitions: None })
    }
}
