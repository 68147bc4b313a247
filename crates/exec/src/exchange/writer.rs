//! Gathers rows, orders them by partition, and stores them in blocks.
//!
//! A block may hold several small partitions, so a small output costs the same for any number of partitions.

use arrow::array::UInt32Array;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use dorsal_vector::{CHUNK_ROWS, Chunk};

use super::partitioned::{Partitioned, Piece};
use crate::chunks::concat;
use crate::pace;
use crate::spill::{Resources, Spool};

/// With more, a column would no longer fit the processor's cache while it is being reordered.
const BUFFER_ROWS: usize = 12 * CHUNK_ROWS;
const BUFFER_BYTES: usize = 16 << 20;
/// A spilled block is read whole, so it takes in another partition only while it is smaller than this.
const BLOCK_BYTES: usize = 32 << 10;

pub(super) struct Writer {
    buffer: Vec<Chunk>,
    /// The partition of each row in the buffer.
    partitions: Vec<u32>,
    memory: MemoryReservation,
    spool: Spool,
    blocks: usize,
    pieces: Vec<Piece>,
}

impl Writer {
    pub fn new(working: &Resources, kept: &Resources) -> Self {
        const PURPOSE: &str = "rows on their way to other subtasks";
        let (buffer, partitions, blocks, pieces) = Default::default();
        let (memory, spool) = (working.reserve_spillable(PURPOSE), Spool::new(kept, PURPOSE));
        Self { buffer, partitions, memory, spool, blocks, pieces }
    }

    /// Adds rows of partition 0, in an output that has no other.
    pub fn push_whole(&mut self, chunk: Chunk) -> Result<()> {
        self.store(&chunk, &[(0, chunk.rows)])
    }

    pub fn push(&mut self, chunk: Chunk, partitions: Vec<u32>) -> Result<()> {
        // The rows, their reordered copy, and their partitions and positions.
        let fits = self.memory.try_grow(chunk.flat_bytes() * 2 + chunk.rows * 8).is_ok();
        self.buffer.push(chunk);
        self.partitions.extend(partitions);
        match fits && self.partitions.len() < BUFFER_ROWS && self.memory.size() < BUFFER_BYTES * 2 {
            true => Ok(()),
            false => self.flush(),
        }
    }

    fn flush(&mut self) -> Result<()> {
        let Some(last) = self.partitions.iter().copied().max() else { return Ok(()) };
        let (partitions, mut counts) = (std::mem::take(&mut self.partitions), vec![0; last as usize + 1]);
        partitions.iter().for_each(|&partition| counts[partition as usize] += 1);
        let mut rows = concat(std::mem::take(&mut self.buffer))?;
        if !partitions.is_sorted() {
            let order = by_partition(&partitions, &counts);
            for column in &mut rows.columns {
                pace::pause()?;
                *column = column.take(&order)?;
            }
        }
        let block_rows = (BLOCK_BYTES * rows.rows / rows.flat_bytes().max(1)).clamp(1, CHUNK_ROWS);
        let (mut block, mut start, mut end) = (Vec::new(), 0, 0);
        for (partition, count) in (0..).zip(counts).filter(|&(_, count)| count > 0) {
            block.push((partition, count));
            end += count;
            if end - start >= block_rows || end == rows.rows {
                self.store(&rows.slice(start..end), &std::mem::take(&mut block))?;
                start = end;
            }
        }
        self.memory.free();
        Ok(())
    }

    /// `counts` has the chunk's partitions in order, each with its number of rows.
    fn store(&mut self, chunk: &Chunk, counts: &[(u32, usize)]) -> Result<()> {
        let (mut counts, mut current) = (counts.iter().copied(), (0, 0));
        for block in chunk.clone().pieces() {
            let (block, mut start) = (block?, 0);
            while start < block.rows {
                if current.1 == 0 {
                    current = counts.next().expect("the counts cover the chunk");
                }
                let end = block.rows.min(start + current.1);
                self.pieces.push(Piece { partition: current.0, block: self.blocks, rows: start..end });
                (current.1, start) = (current.1 - (end - start), end);
            }
            self.spool.push(block)?;
            self.blocks += 1;
        }
        pace::pause()
    }

    pub fn finish(mut self) -> Result<Partitioned> {
        self.flush()?;
        Ok(Partitioned::new(self.spool.take(), self.pieces))
    }
}

/// A counting sort, which keeps the order within each partition.
fn by_partition(partitions: &[u32], counts: &[usize]) -> UInt32Array {
    let starts = counts.iter().scan(0, |next, count| Some(std::mem::replace(next, *next + count)));
    let (mut starts, mut order) = (starts.collect::<Vec<_>>(), vec![0; partitions.len()]);
    for (&partition, row) in partitions.iter().zip(0..) {
        let start = &mut starts[partition as usize];
        order[*start] = row;
        *start += 1;
    }
    order.into()
}
