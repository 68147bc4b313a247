//! Takes the rows of one write, and makes segments of them whenever its buffer is full.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::execution::memory_pool::MemoryReservation;
use dorsal_error::Result;
use dorsal_exec::pace;
use dorsal_storage::{BATCH_ROWS, Segment};
use dorsal_vector::{CHUNK_BYTES, ipc};
use futures::{Stream, TryStreamExt};

use super::buffer::WriteBuffer;
use super::writer::{LEAST_BUFFER_BYTES, SegmentWriter};
use crate::tables::KnownTable;

const SMALL_WRITE_BYTES: usize = 1 << 20;

/// It must be polled on the job's threads.
pub(crate) struct TableWriter<'a> {
    writer: &'a SegmentWriter,
    pub table: &'a KnownTable,
    buffer: WriteBuffer,
    memory: MemoryReservation,
    segments: Vec<Arc<Segment>>,
}

/// A few rows that the table can take, and that have not been encoded yet.
pub(crate) struct SmallWrite {
    pub table: KnownTable,
    pub rows: WriteBuffer,
    _memory: MemoryReservation,
}

impl<'a> TableWriter<'a> {
    pub fn new(writer: &'a SegmentWriter, table: &'a KnownTable) -> Self {
        let (buffer, memory) =
            (WriteBuffer::new(table), writer.threads.resources.reserve_spillable("write buffer"));
        Self { writer, table, buffer, memory, segments: Vec::new() }
    }

    pub async fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        for start in (0..batch.num_rows()).step_by(BATCH_ROWS) {
            for piece in ipc::cut(batch.slice(start, BATCH_ROWS.min(batch.num_rows() - start)), CHUNK_BYTES)?
            {
                self.buffer.push(&piece)?;
                // As much again is needed to sort and encode it.
                let bytes = self.buffer.bytes;
                let is_short = self.memory.try_resize(bytes * 2).is_err() && bytes >= LEAST_BUFFER_BYTES;
                if is_short || bytes >= self.writer.buffer_bytes() {
                    self.memory.resize(bytes * 2);
                    self.segments.extend(self.writer.flush(self.table, &mut self.buffer).await?);
                    self.memory.free();
                }
                pace::checkpoint().await;
            }
        }
        Ok(())
    }

    pub async fn push_all(
        mut self,
        mut rows: impl Stream<Item = Result<RecordBatch>> + Unpin,
    ) -> Result<Self> {
        while let Some(batch) = rows.try_next().await? {
            self.push(&batch).await?;
        }
        Ok(self)
    }

    /// Takes out the rows, if there are some and they are few.
    pub fn take_small(&mut self) -> Option<SmallWrite> {
        (self.segments.is_empty() && (1..=SMALL_WRITE_BYTES).contains(&self.buffer.bytes)).then(|| {
            let rows = std::mem::replace(&mut self.buffer, WriteBuffer::new(self.table));
            SmallWrite { table: self.table.clone(), rows, _memory: self.memory.take() }
        })
    }

    pub async fn finish(mut self) -> Result<Vec<Arc<Segment>>> {
        self.segments.extend(self.writer.flush(self.table, &mut self.buffer).await?);
        Ok(self.segments)
    }
}
