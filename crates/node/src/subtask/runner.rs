//! Takes a coordinator's subtasks, runs a few at a time, and gives their outputs in order.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::RecordBatch;
use dorsal_cluster::{Call, Message, Replies, Router, Traffic};
use dorsal_error::{Failure, Result};
use dorsal_runtime::{Executor, MemoryLimits, Usage};
use dorsal_scheduler::Kind;
use dorsal_sql::Work;
use dorsal_telemetry::Scrape;
use dorsal_vector::ipc;
use futures::future::BoxFuture;
use futures::stream::{BoxStream, FuturesUnordered};
use futures::{FutureExt, StreamExt, stream};
use prometheus::IntCounter;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;
use tokio::time::timeout;

use super::fragment::Fragment;
use super::group::{QueuedSubtask, SHARE_RECHECK, SubtaskGroup, Subtasks, Tools};
use crate::outputs::{Output, Product};

/// Runs the [`Fragment`] in the payload on each subtask's input.
#[derive(Serialize, Deserialize)]
pub(crate) struct RunSubtasks(pub Subtasks);

impl Call for RunSubtasks {
    type Reply = SubtaskReply;
    const METHOD: &'static str = "RunSubtasks";
    const TRAFFIC: Traffic = Traffic::Subtasks;
}

/// For each subtask in turn, there is a reply for each batch, and then one for its end.
#[derive(Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "a reply is encoded as soon as it is made")]
pub(crate) enum SubtaskReply {
    Batch,
    End { failure: Option<Failure>, usage: Usage, work: Work, product: Product },
}

pub(crate) struct SubtaskRunner {
    executor: Arc<Executor>,
    tools: Tools,
    limits: MemoryLimits,
    load: Arc<AtomicUsize>,
    completed: IntCounter,
}

impl SubtaskRunner {
    pub fn new(
        executor: Arc<Executor>,
        tools: Tools,
        limits: MemoryLimits,
        router: &Router,
    ) -> prometheus::Result<Arc<Self>> {
        let completed =
            IntCounter::new("dorsal_subtasks_total", "Subtasks that this worker ran to their end.")?;
        let runner = Arc::new(Self { executor, tools, limits, load: Arc::default(), completed });
        router.streaming(&runner, |runner, Message { body: RunSubtasks(subtasks), payload }| async move {
            Ok(runner.run_for_peer(subtasks, Fragment::decode(payload)?))
        });
        Ok(runner)
    }

    /// The subtasks that have arrived and not ended.
    pub fn load(&self) -> usize {
        self.load.load(Ordering::Relaxed)
    }

    pub fn add_metrics(&self, scrape: &Scrape) -> prometheus::Result<()> {
        scrape.add(&self.completed)
    }

    /// Joins the job's place in the queues, but starts nothing yet.
    pub fn accept(
        &self,
        subtasks: Subtasks,
        fragment: Fragment,
    ) -> (Arc<SubtaskGroup>, VecDeque<QueuedSubtask>) {
        let Subtasks { job, share, owner, interactive, is_notable, stage, inputs } = subtasks;
        info_or_debug!(is_notable, %job, count = inputs.len(), "running subtasks");
        let threads = self.executor.join(
            &job,
            share,
            if interactive { Kind::Interactive } else { Kind::Background },
            &owner,
        );
        let _received = threads.reserve("the small side of a join");
        _received.grow(fragment.received_bytes);
        let group = SubtaskGroup {
            span: tracing::info_span!(parent: None, "job", id = %job),
            job: threads,
            _received,
            tools: self.tools.clone(),
            stage,
            fragment,
            compiled: OnceCell::new(),
            completed: self.completed.clone(),
        };
        let queued = inputs
            .into_iter()
            .enumerate()
            .map(|(at, input)| QueuedSubtask::new(at, input, self.load.clone()));
        (Arc::new(group), queued.collect())
    }

    /// For a coordinator on this worker. The outputs are not copied, and may share the cache's memory.
    pub fn run(&self, subtasks: Subtasks, fragment: Fragment) -> BoxStream<'static, Result<Output>> {
        self.start(subtasks, fragment).outputs()
    }

    fn run_for_peer(&self, subtasks: Subtasks, fragment: Fragment) -> Replies<RunSubtasks> {
        let run = self.start(subtasks, fragment);
        let job = run.group.job.clone();
        let replies = run.outputs().flat_map(move |output| {
            let (output, failure) =
                output.map_or_else(|failure| (Output::default(), Some(failure)), |rows| (rows, None));
            let end = SubtaskReply::End {
                failure,
                usage: job.take_usage(),
                work: output.work,
                product: output.product.clone(),
            };
            let reply = |batch: Result<RecordBatch>| {
                let batch = batch?;
                Ok(Message::new(SubtaskReply::Batch, ipc::encode(&batch.schema(), &[batch])?))
            };
            output.into_batches().map(reply).chain(stream::iter([Ok(end.into())]))
        });
        replies.boxed()
    }

    fn start(&self, subtasks: Subtasks, fragment: Fragment) -> OrderedRun {
        let ((group, queued), (running, ended, ended_bytes, next)) =
            (self.accept(subtasks, fragment), Default::default());
        OrderedRun {
            group,
            queued,
            running,
            ended,
            ended_bytes,
            read_ahead_bytes: self.limits.read_ahead_bytes(),
            next,
        }
    }
}

struct OrderedRun {
    group: Arc<SubtaskGroup>,
    queued: VecDeque<QueuedSubtask>,
    running: FuturesUnordered<BoxFuture<'static, (usize, Result<Output>)>>,
    /// By position.
    ended: BTreeMap<usize, Result<Output>>,
    ended_bytes: usize,
    read_ahead_bytes: usize,
    /// The subtask whose output is due.
    next: usize,
}

impl OrderedRun {
    fn outputs(self) -> BoxStream<'static, Result<Output>> {
        stream::unfold(self, |mut run| async move { Some((run.next_output().await?, run)) }).boxed()
    }

    async fn next_output(&mut self) -> Option<Result<Output>> {
        loop {
            while self.running.len() < self.group.job.at_once()
                && self.ended_bytes < self.read_ahead_bytes
                && let Some(subtask) = self.queued.pop_front()
            {
                let (number, work) = (subtask.position, self.group.clone().execute(subtask));
                self.running.push(self.group.job.run(work).map(move |output| (number, output)).boxed());
            }
            if let Some(output) = self.ended.remove(&self.next) {
                self.next += 1;
                self.ended_bytes -= output.as_ref().map_or(0, Output::bytes);
                return Some(output);
            }
            if let Ok(ended) = timeout(SHARE_RECHECK, self.running.next()).await {
                let (number, output) = ended?;
                self.ended_bytes += output.as_ref().map_or(0, Output::bytes);
                self.ended.insert(number, output);
            }
        }
    }
}
