//! Reads the replies of a call whose subtasks give rows.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use dorsal_cluster::Replies;
use dorsal_error::{Failure, Result};
use dorsal_vector::ipc;
use futures::{StreamExt, TryStreamExt, stream};

use crate::dispatch::{Answer, Answers};
use crate::outputs::{Output, OutputWriter};
use crate::registry::RunningJob;
use crate::subtask::{RunSubtasks, SubtaskReply};

pub(super) fn receive_rows(
    job: Arc<RunningJob>,
    schema: SchemaRef,
    replies: Replies<RunSubtasks>,
) -> Answers<Output> {
    let answers = stream::try_unfold(Receiver { job, schema, replies }, |mut receiver| async move {
        Ok::<_, Failure>(receiver.next_answer().await?.map(|answer| (answer, receiver)))
    });
    answers.boxed()
}

struct Receiver {
    job: Arc<RunningJob>,
    schema: SchemaRef,
    replies: Replies<RunSubtasks>,
}

impl Receiver {
    async fn next_answer(&mut self) -> Result<Option<Answer<Output>>> {
        let mut output = OutputWriter::new(&self.job.threads.resources);
        while let Some(reply) = self.replies.try_next().await? {
            if let SubtaskReply::End { failure, usage, work, product } = reply.body {
                let mut output = output.finish();
                (output.work, output.product) = (work, product);
                self.job.threads.meter.add(usage);
                return Ok(Some(failure.map_or(Answer::Done(output), Answer::Failed)));
            }
            for batch in ipc::decode(reply.payload)?.1 {
                // This checks that the rows have the columns that the merge expects.
                let (_, columns, rows) = batch.into_parts();
                let options = RecordBatchOptions::new().with_row_count(Some(rows));
                output = output
                    .with(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?)
                    .await?;
            }
        }
        Ok(None)
    }
}
