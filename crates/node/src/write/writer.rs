//! Encodes rows as segments, and uploads those.

use std::sync::Arc;

use bytes::Bytes;
use dorsal_cluster::{Membership, ReplicaStore, StagedFiles, Upload};
use dorsal_error::Result;
use dorsal_exec::pace;
use dorsal_model::{PartitionKey, Slot, TIMELINE_SLOT};
use dorsal_runtime::{JobThreads, MemoryBudget, MemoryLimits, Platform};
use dorsal_storage::{
    BATCH_ROWS, Draft, Encoder, FileId, FileKind, Page, Room, Segment, StoredFile, decode_column,
};
use futures::{StreamExt, TryStreamExt, stream};

use super::buffer::WriteBuffer;
use crate::tables::KnownTable;

/// A write that is short of memory makes smaller segments, down to this much for all of them.
pub(super) const LEAST_BUFFER_BYTES: usize = 4 << 20;
/// For a write that is smaller still, a call to a peer costs more than the segment that it carries.
const SMALL_SEGMENTS_PER_CALL: usize = 16;

#[derive(Clone)]
pub(crate) struct SegmentWriters {
    pub replicas: Arc<ReplicaStore>,
    pub membership: Arc<Membership>,
    pub platform: Arc<dyn Platform>,
    pub limits: MemoryLimits,
    pub budget: Arc<MemoryBudget>,
}

impl SegmentWriters {
    /// `base` is the sequence number of the job's snapshot.
    pub fn open(&self, threads: Arc<JobThreads>, base: u64) -> SegmentWriter {
        SegmentWriter {
            staged: Arc::new(StagedFiles::new(self.replicas.clone())),
            shared: self.clone(),
            threads,
            base,
        }
    }
}

#[derive(Clone)]
pub(crate) struct SegmentWriter {
    shared: SegmentWriters,
    pub threads: Arc<JobThreads>,
    /// The job's snapshot. While its coordinator holds that, the new files are not collected.
    pub base: u64,
    pub staged: Arc<StagedFiles>,
}

/// The rows that were written, including those that gave way to another with their key.
pub(crate) fn count_rows(segments: &[Arc<Segment>]) -> u64 {
    segments.iter().map(|segment| segment.rows).sum()
}

impl SegmentWriter {
    fn new_file(&self, kind: FileKind) -> FileId {
        FileId { base: self.base, unique: self.shared.platform.unique(), kind }
    }

    pub(super) fn buffer_bytes(&self) -> usize {
        self.shared.limits.write_buffer_bytes()
    }

    /// Empties the buffer into segments.
    pub async fn flush(&self, table: &KnownTable, buffer: &mut WriteBuffer) -> Result<Vec<Arc<Segment>>> {
        let together = if buffer.bytes < LEAST_BUFFER_BYTES { SMALL_SEGMENTS_PER_CALL } else { 1 };
        let drafts = buffer.drain();
        // Small segments only wait for the disks, which sync many files almost as quickly as one.
        let are_small = drafts.iter().all(|draft| draft.rows.len() <= BATCH_ROWS);
        let at_once = self.threads.at_once() * if are_small { 4 } else { 2 };
        stream::iter(drafts)
            .chunks(together)
            .map(|drafts| self.store(table, drafts, Room::Ordinary))
            .buffered(at_once.div_ceil(together))
            .try_concat()
            .await
    }

    /// Uploads one file of a Job's result.
    pub async fn store_result(&self, content: Bytes, room: Room) -> Result<StoredFile> {
        let pool = self.shared.membership.pool()?;
        self.store_whole(
            FileKind::Result,
            content,
            pool.placement.result_slot(&self.threads.id),
            pool.least_copies(),
            room,
        )
        .await
    }

    pub async fn store_page(&self, page: &Page, copies: usize) -> Result<StoredFile> {
        self.store_whole(FileKind::Timeline, page.seal().into(), TIMELINE_SLOT, copies, Room::Reserve).await
    }

    /// Uploads a file that is complete already, under a new id.
    pub async fn store_whole(
        &self,
        kind: FileKind,
        content: Bytes,
        slot: Slot,
        copies: usize,
        room: Room,
    ) -> Result<StoredFile> {
        let mut file = StoredFile::new(self.new_file(kind), &content);
        let upload = Upload { file: &mut file, content, slot };
        self.staged.upload(&mut [upload], copies, room).await?;
        Ok(file)
    }

    /// Gives a segment for each draft.
    pub async fn store(
        &self,
        table: &KnownTable,
        drafts: Vec<Draft>,
        room: Room,
    ) -> Result<Vec<Arc<Segment>>> {
        let named: Vec<_> =
            drafts.into_iter().map(|draft| (draft, self.new_file(FileKind::Segment))).collect();
        let budget = self.shared.budget.clone();
        let encode = stream::iter(named).then(move |(draft, id)| encode(draft, id, budget.clone()));
        self.upload(table, self.threads.run(encode.try_collect()).await?, room).await
    }

    pub async fn store_encoded(
        &self,
        table: &KnownTable,
        rows: Encoder,
        partition: PartitionKey,
        room: Room,
    ) -> Result<Arc<Segment>> {
        let encoded = rows.finish(self.new_file(FileKind::Segment), partition)?;
        Ok(self.upload(table, vec![encoded], room).await?.remove(0))
    }

    async fn upload(
        &self,
        table: &KnownTable,
        mut encoded: Vec<(Segment, Bytes)>,
        room: Room,
    ) -> Result<Vec<Arc<Segment>>> {
        let slots = self.shared.membership.pool()?.placement.slots.len();
        let uploads = encoded.iter_mut().map(|(segment, content)| Upload {
            slot: table.layout.partitioner().slot(&segment.partition, slots),
            file: &mut segment.file,
            content: content.clone(),
        });
        self.staged.upload(&mut uploads.collect::<Vec<_>>(), table.replication_factor, room).await?;
        Ok(encoded.into_iter().map(|(segment, _)| Arc::new(segment)).collect())
    }
}

/// The next writes are likely to look up the keys of a small segment, so those go into the cache at once.
async fn encode(draft: Draft, id: FileId, budget: Arc<MemoryBudget>) -> Result<(Segment, Bytes)> {
    let layout = draft.layout.clone();
    let (segment, content) = draft.encode(id, pace::checkpoint).await?;
    if segment.plain_bytes < LEAST_BUFFER_BYTES as u64 {
        for &column in layout.key_columns() {
            budget.cache.column(id, column, decode_column(content.clone(), column, pace::checkpoint)).await?;
        }
    }
    Ok((segment, content))
}
