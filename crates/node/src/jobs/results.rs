//! Stores a Job's result in files on two workers, and reads it back.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::execution::SendableRecordBatchStream;
use dorsal_cluster::{CommitLog, Membership, ReplicaStore};
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_model::{JobId, JobResult};
use dorsal_protocol::{JobLog, Rows};
use dorsal_storage::{Ending, Room, StoredFile};
use dorsal_vector::ipc;
use futures::{StreamExt, TryStreamExt, stream};

use super::preview::FirstRows;
use crate::registry::GetPrinted;
use crate::transaction::Transaction;

/// A file ends with the batch that takes it past this size.
const FILE_BYTES: usize = 4 << 20;
/// A Job that deletes rows from a full disk needs room for its result.
const SMALL_BYTES: usize = 16 << 10;

pub(super) struct StoredResult {
    pub result: JobResult,
    pub files: Vec<StoredFile>,
}

pub(super) async fn store_result(
    transaction: &Transaction,
    mut rows: SendableRecordBatchStream,
    preview_rows: usize,
    most_bytes: u64,
) -> Result<StoredResult> {
    let mut first = FirstRows::new(rows.schema(), preview_rows);
    let (schema, mut files, mut total) = (rows.schema(), Vec::new(), 0);
    let (mut batches, memory) = (Vec::new(), transaction.job.threads.reserve("the result"));
    while let Some(batch) = rows.try_next().await? {
        first.offer(&batch);
        total += batch.num_rows();
        memory.try_grow(ipc::size(&batch)?)?;
        batches.push(batch);
        if memory.size() >= FILE_BYTES {
            files.push(store_file(transaction, &schema, std::mem::take(&mut batches)).await?);
            memory.free();
            check_size(&files, most_bytes)?;
        }
    }
    if files.is_empty() || !batches.is_empty() {
        files.push(store_file(transaction, &schema, batches).await?);
    }
    let result = JobResult { rows: total as u64, preview: first.preview(total as u64)? };
    Ok(StoredResult { result, files })
}

fn check_size(files: &[StoredFile], most: u64) -> Result<()> {
    match files.iter().map(|file| file.bytes).sum::<u64>() <= most {
        true => Ok(()),
        false => {
            let fix = "insert the rows into a table, or stream them with dorsal sql";
            let message = format!("a Job's result may have {} MiB at most; {fix}", most >> 20);
            Err(Failure::refusal(message))
        }
    }
}

async fn store_file(
    transaction: &Transaction,
    schema: &SchemaRef,
    batches: Vec<RecordBatch>,
) -> Result<StoredFile> {
    let content = ipc::encode(schema, &batches)?;
    let room = if content.len() <= SMALL_BYTES { Room::Reserve } else { Room::Ordinary };
    transaction.writer.store_result(content, room).await
}

#[derive(Clone)]
pub(crate) struct ResultReader {
    pub membership: Arc<Membership>,
    pub log: Arc<CommitLog>,
    pub replicas: Arc<ReplicaStore>,
}

impl ResultReader {
    /// What a Job has printed, and its whole error. Both may quote rows, and so are kept out of its status.
    pub async fn job_log(&self, job: &JobId) -> Result<JobLog> {
        let snapshot = self.log.acknowledged_snapshot().await?;
        let Some(outcome) = snapshot.catalog.outcome(job) else {
            let answers = self.membership.ask_all(&GetPrinted { job: job.clone() }).await?;
            let last_attempt = answers
                .into_iter()
                .filter_map(|(_, printed)| printed?)
                .max_by_key(|printed| printed.attempt_start);
            return Ok(JobLog {
                printed: last_attempt.map(|printed| printed.text).unwrap_or_default(),
                error: None,
            });
        };
        let error = match &outcome.ending {
            Ending::Aborted { reason, message, .. } => Some(format!("{reason}: {message}")),
            Ending::Succeeded { .. } | Ending::Deleted => None,
        };
        Ok(JobLog { printed: outcome.printed.clone(), error })
    }

    /// `name` is for messages.
    pub async fn rows(&self, job: &JobId, name: &str) -> Result<Rows> {
        let snapshot = self.log.acknowledged_snapshot().await?;
        let files = match snapshot.catalog.outcome(job).map(|outcome| &outcome.ending) {
            Some(Ending::Succeeded { files, .. }) => files.clone(),
            Some(Ending::Aborted { message, .. }) => {
                return Err(FailureKind::Invalid
                    .because(format!("Job {name} failed, so it has no result: {message}")));
            }
            Some(Ending::Deleted) => {
                return Err(FailureKind::NotFound.because(format!("Job {name} has been deleted")));
            }
            None => {
                return Err(FailureKind::NotFound
                    .because(format!("Job {name} has no result, as it has not succeeded")));
            }
        };
        self.read_files(files).await
    }

    /// The first rows of a stored result that has `total` rows.
    pub(super) async fn preview(&self, files: &[StoredFile], total: u64, wanted: usize) -> Result<String> {
        if wanted == 0 {
            return Ok(String::new());
        }
        let mut rows = self.read_files(files.into()).await?;
        let mut first = FirstRows::new(rows.schema, wanted);
        while first.wants_more()
            && let Some(batch) = rows.batches.try_next().await?
        {
            first.offer(&batch);
        }
        Ok(first.preview(total)?)
    }

    async fn read_files(&self, files: Vec<StoredFile>) -> Result<Rows> {
        let replicas = self.replicas.clone();
        let read = move |file: StoredFile| {
            let replicas = replicas.clone();
            async move { Ok::<_, Failure>(ipc::decode(replicas.read_anywhere(&file).await?)?) }
        };
        let mut parts = stream::iter(files).then(read).boxed();
        let first = parts.try_next().await?;
        let (schema, first) =
            first.ok_or_else(|| FailureKind::Internal.because("a result has at least one file"))?;
        let parts = stream::iter([Ok(first)]).chain(parts.map_ok(|(_, batches)| batches));
        Ok(Rows {
            schema,
            batches: parts.map_ok(|batches| stream::iter(batches).map(Ok)).try_flatten().boxed(),
        })
    }
}
