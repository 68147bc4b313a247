//! Describes the files of a backup or a restore to the dispatcher. A subtask has a few files with the same first holder.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use dorsal_cluster::{Membership, Peer, Pool};
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_model::{Slot, TableDefinition};
use dorsal_storage::{FileId, Image, Segment, StoredFile};
use futures::{StreamExt, TryStreamExt, stream};

use super::copier::{Copied, Copy, CopyFiles, Place};
use crate::dispatch::{Answer, Answers, Subtask, SubtaskSet};
use crate::transaction::Transaction;

const BATCH_BYTES: u64 = 16 << 20;
const BATCH_FILES: usize = 256;
/// Long enough for a worker that has just restarted to be heard again.
const PATIENCE: Duration = Duration::from_secs(10);

/// One of an image's files, and where the pool keeps it.
pub(super) struct Placed<'a> {
    pub file: &'a StoredFile,
    pub slot: Slot,
    /// `None` for a Job's result.
    pub table: Option<&'a str>,
}

pub(super) fn place_files<'a>(image: &'a Image, pool: &Pool) -> BTreeMap<FileId, Placed<'a>> {
    let mut placed = BTreeMap::new();
    for (name, table) in &image.tables {
        let levels = table
            .table
            .as_ref()
            .and_then(|table| table.definition.as_ref())
            .map(TableDefinition::partitioner);
        let slot = |segment: &Segment| match &levels {
            Some(Ok(levels)) => levels.slot(&segment.partition, pool.placement.slots.len()),
            _ => Slot(0),
        };
        let followers = image.streams.values().filter(|stream| stream.definition.table == *name);
        for segment in table.segments().chain(followers.flat_map(|stream| stream.segments())) {
            placed.insert(
                segment.file.id,
                Placed { file: &segment.file, slot: slot(segment), table: Some(name) },
            );
        }
    }
    for (job, ended) in &image.ended {
        let slot = pool.placement.result_slot(job);
        placed.extend(
            ended.outcome.ending.files().iter().map(|file| (file.id, Placed { file, slot, table: None })),
        );
    }
    placed
}

pub(super) struct Batches {
    transaction: Arc<Transaction>,
    membership: Arc<Membership>,
    place: Place,
    batches: Vec<(Slot, Vec<Copy>)>,
}

impl Batches {
    pub fn new(
        transaction: Arc<Transaction>,
        membership: Arc<Membership>,
        place: Place,
        files: Vec<(Slot, Copy)>,
    ) -> Result<Self> {
        let (pool, mut open, mut batches) =
            (membership.pool()?, BTreeMap::new(), Vec::<(Slot, Vec<Copy>)>::new());
        for (slot, copy) in files {
            let holder = pool.placement.holders(slot).next();
            let has_room = |&(at, bytes): &(usize, u64)| {
                batches[at].1.len() < BATCH_FILES && bytes + copy.file().bytes <= BATCH_BYTES
            };
            let (at, bytes) = open.get(&holder).copied().filter(has_room).unwrap_or((batches.len(), 0));
            batches.extend((at == batches.len()).then(|| (slot, Vec::new())));
            open.insert(holder, (at, bytes + copy.file().bytes));
            batches[at].1.push(copy);
        }
        Ok(Self { transaction, membership, place, batches })
    }
}

impl SubtaskSet for Batches {
    type Output = Copied;

    fn count(&self) -> usize {
        self.batches.len()
    }

    fn calls_per_worker(&self) -> Option<usize> {
        let job = &self.transaction.job;
        Some(job.threads.width().min(job.progress().share.parallelism.into()))
    }

    fn patience(&self) -> Duration {
        PATIENCE
    }

    /// Any worker can copy any file, and a holder saves one hop.
    fn choose(&self, subtask: &Subtask, pool: &Pool, loads: &[Option<usize>]) -> Option<usize> {
        let is_fit = |&at: &usize| loads[at].is_some() && !subtask.has_failed_on(&pool.members[at].id);
        pool.ranked(self.batches[subtask.number].0).into_iter().find(is_fit)
    }

    fn send(&self, pool: &Pool, member: usize, subtasks: &[Subtask]) -> Result<Answers<Copied>> {
        let job = &self.transaction.job;
        let calls = subtasks.iter().map(|subtask| {
            let call = CopyFiles {
                job: job.id().clone(),
                share: job.progress().share,
                base: self.transaction.writer.base,
                place: self.place.clone(),
                files: self.batches[subtask.number].1.clone(),
            };
            self.membership.call(&pool.members[member], &call, Bytes::new())
        });
        Ok(stream::iter(calls.collect::<Vec<_>>()).flatten().map_ok(|reply| Answer::Done(reply.body)).boxed())
    }

    fn output_bytes(_: &Copied) -> usize {
        0
    }

    fn completed(&self, _: usize, _: &Arc<Peer>, copied: &Copied) {
        self.transaction.writer.staged.adopt(copied.fetched.iter().map(|(_, file)| file.id));
        self.transaction.job.threads.meter.add(copied.usage);
    }

    fn unrunnable(&self, subtask: &Subtask, _: &Pool) -> Failure {
        let is_damaged = subtask.failures.iter().any(|(_, cause)| cause.kind == FailureKind::Damaged);
        let causes: String = subtask.failures.iter().map(|(_, cause)| format!("; {cause}")).collect();
        let kind = if is_damaged { FailureKind::Damaged } else { FailureKind::Unavailable };
        kind.because(format!("no worker can copy the files{causes}"))
    }
}
