//! Reads the replies of a call whose subtasks give their rows to Python.

use std::sync::Arc;

use arrow::array::{LargeBinaryArray, RecordBatch};
use dorsal_cluster::Replies;
use dorsal_error::{FailureKind, Result};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};

use crate::dispatch::{Answer, Answers};
use crate::outputs::{Output, OutputWriter};
use crate::python::{MapReply, RunMap, keep_printed};
use crate::registry::RunningJob;

/// A worker's values stand for all its subtasks that succeeded, so no subtask has an answer until the values are here.
/// Then the first that succeeded has them, as one row.
pub(super) fn receive_values(
    job: Arc<RunningJob>,
    subtasks: usize,
    replies: Replies<RunMap>,
) -> Answers<Output> {
    let outputs = (0..subtasks).map(|_| Ok(Output::default())).collect();
    let answer = |output: Result<Output>| Ok(output.map_or_else(Answer::Failed, Answer::Done));
    let received = Receiver { job, mapped: 0 }.receive(replies, outputs);
    received.map_ok(move |outputs| stream::iter(outputs).map(answer)).try_flatten_stream().boxed()
}

struct Receiver {
    job: Arc<RunningJob>,
    /// The subtasks that have been mapped. They show as completed meanwhile, so that a long Job's progress moves.
    mapped: u64,
}

impl Receiver {
    async fn receive(
        mut self,
        mut replies: Replies<RunMap>,
        mut outputs: Vec<Result<Output>>,
    ) -> Result<Vec<Result<Output>>> {
        let mut values = None;
        while let Some(reply) = replies.try_next().await? {
            match reply.body {
                MapReply::Printed(text) => keep_printed(&mut self.job.progress().printed, &text),
                MapReply::Mapped(at, Some(failure)) => outputs[at] = Err(failure),
                MapReply::Mapped(_, None) => {
                    self.mapped += 1;
                    self.job.progress().subtasks.completed += 1;
                }
                MapReply::End(usage) => {
                    self.job.threads.meter.add(usage);
                    values = Some(reply.payload);
                }
            }
        }
        let values =
            values.ok_or_else(|| FailureKind::Unavailable.because("a worker's answer ended early"))?;
        if let Some(first) = outputs.iter_mut().flatten().next().filter(|_| !values.is_empty()) {
            let row = RecordBatch::try_from_iter([(
                "values",
                Arc::new(LargeBinaryArray::from_vec(vec![&values])) as _,
            )])?;
            *first = OutputWriter::new(&self.job.threads.resources).with(row).await?.finish();
        }
        Ok(outputs)
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        let completed = &mut self.job.progress().subtasks.completed;
        *completed = completed.saturating_sub(self.mapped);
    }
}
