//! Describes a load's files to the dispatcher. Each file is one subtask, which any worker can run.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use dorsal_cluster::{Membership, Peer, Pool, Replies};
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_loader::{Found, failure_naming_files};
use dorsal_model::{Duty, Load, Member};
use futures::{StreamExt, TryStreamExt, stream};

use super::file::{LoadFile, LoadReply, Written};
use crate::dispatch::{Answer, Answers, Subtask, SubtaskSet};
use crate::registry::RunningJob;
use crate::transaction::Transaction;
use crate::write::{WriteTarget, count_rows};

/// A Job's status is small.
const MOST_NOTES: usize = 10;
const NOTE_BYTES: usize = 512;
/// Files are read at the same time, so each must guess how many rows come before it. A wrong guess only makes the
/// partitions of a table that is partitioned by rows less even.
const GUESSED_ROW_BYTES: u64 = 32;

pub(super) struct FileSubtasks {
    pub transaction: Arc<Transaction>,
    pub membership: Arc<Membership>,
    pub table: String,
    pub load: Load,
    pub files: Vec<Found>,
    /// For each file, the size of those before it.
    pub offsets: Vec<u64>,
}

impl SubtaskSet for FileSubtasks {
    type Output = Written;

    fn count(&self) -> usize {
        self.files.len()
    }

    fn calls_per_worker(&self) -> Option<usize> {
        let job = &self.transaction.job;
        Some(job.threads.width().min(job.progress().share.parallelism.into()))
    }

    /// If every worker has failed a file, the source is the likely cause. The whole Job then waits and starts again.
    fn patience(&self) -> Duration {
        Duration::ZERO
    }

    fn choose(&self, subtask: &Subtask, pool: &Pool, loads: &[Option<usize>]) -> Option<usize> {
        let is_candidate =
            |member: &Member| member.duty != Duty::Leaving && !subtask.has_failed_on(&member.id);
        let candidates =
            (0..loads.len()).filter(|&at| loads[at].is_some() && is_candidate(&pool.placement.members[at]));
        candidates.min_by_key(|&at| loads[at])
    }

    fn send(&self, pool: &Pool, member: usize, subtasks: &[Subtask]) -> Result<Answers<Written>> {
        let (job, table) = (self.transaction.job.clone(), self.transaction.target(&self.table)?);
        let calls = subtasks.iter().map(|subtask| {
            let call = LoadFile {
                job: job.id().clone(),
                share: job.progress().share,
                target: WriteTarget::of(&table, self.transaction.writer.base),
                rows_before: self.offsets[subtask.number] / GUESSED_ROW_BYTES,
                source: self.load.source.clone(),
                file: self.files[subtask.number].clone(),
                options: self.load.options.clone(),
                is_replacing: self.load.replace.is_some(),
            };
            self.membership.call(&pool.members[member], &call, Bytes::new())
        });
        let written =
            stream::iter(calls.collect::<Vec<_>>()).then(move |replies| receive(job.clone(), replies));
        Ok(written.try_filter_map(async |written| Ok(written.map(Answer::Done))).boxed())
    }

    fn output_bytes(_: &Written) -> usize {
        0
    }

    fn completed(&self, number: usize, _: &Arc<Peer>, written: &Written) {
        self.transaction.writer.staged.adopt(written.segments.iter().map(|segment| segment.file.id));
        let job = &self.transaction.job;
        job.threads.meter.add(written.usage);
        let progress = &mut *job.progress();
        let load = progress.load.get_or_insert_default();
        (load.files, load.bytes) = (load.files + 1, load.bytes + self.files[number].bytes);
        load.rows += count_rows(&written.segments);
        load.notes
            .extend(written.notes.iter().map(|note| note[..note.floor_char_boundary(NOTE_BYTES)].to_owned()));
        load.notes.truncate(MOST_NOTES);
    }

    fn unrunnable(&self, subtask: &Subtask, _: &Pool) -> Failure {
        let causes: String = subtask.failures.iter().map(|(_, cause)| format!("; {cause}")).collect();
        failure_naming_files(
            FailureKind::Unavailable,
            &format!("no worker can load {}{causes}", self.files[subtask.number].name),
        )
    }
}

/// The rows that have been read show in the job's progress while the call lasts. Gives `None` if the replies end early.
async fn receive(job: Arc<RunningJob>, mut replies: Replies<LoadFile>) -> Result<Option<Written>> {
    let (mut shown_rows, mut written) = (0, None);
    let read = async {
        while let Some(reply) = replies.try_next().await? {
            match reply.body {
                LoadReply::Rows(rows) => {
                    shown_rows += rows;
                    job.progress().load.get_or_insert_default().rows += rows;
                }
                LoadReply::End(end) => written = Some(end),
            }
        }
        Ok(written)
    };
    let written = read.await;
    job.progress().load.get_or_insert_default().rows -= shown_rows;
    written
}
