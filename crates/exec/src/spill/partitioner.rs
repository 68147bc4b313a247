//! Deals rows into partitions by the hash of their keys, so that each partition can be processed alone.

use arrow::array::UInt32Array;
use datafusion::common::float_semantics::normalize_floats;
use datafusion::common::hash_utils::{QualityRandomState, create_hashes};
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use dorsal_vector::{CHUNK_ROWS, Chunk, Vector};

use super::Resources;
use super::spool::{Spool, Spooled};
use crate::pace;

const PARTITIONS: usize = 64;
/// How often a partition that is still too large may be partitioned again.
pub(crate) const MOST_DEPTH: u32 = 4;
/// A partition's rows are gathered to about this size before they are written.
const BLOCK_BYTES: usize = 64 << 10;

/// Each row's partition, out of `count`. It depends only on the row's keys, and not on their encoding or on the worker.
pub(crate) fn partitions_by_hash(keys: &[Vector], rows: usize, seed: u64, count: u32) -> Result<Vec<u32>> {
    let (hasher, mut hashes) = (QualityRandomState::with_seed(seed), vec![0_u64; rows]);
    for key in keys {
        let mut own = vec![0; key.values().len()];
        create_hashes([normalize_floats(key.values())], &hasher, &mut own)?;
        let mix = |(hash, own): (&mut u64, u64)| {
            *hash = (hash.rotate_left(29) ^ own).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        };
        hashes.iter_mut().zip(key.index().spread(own)).for_each(mix);
    }
    Ok(hashes.into_iter().map(|hash| (((hash >> 32) * u64::from(count)) >> 32) as u32).collect())
}

/// Rows with equal keys go to the same partition, and keep their order.
pub(crate) struct Partitioner {
    /// Each depth has its own hash function.
    seed: u64,
    /// For each partition, the rows that are not yet in the spool, and their bytes.
    pending: Vec<(Vec<Chunk>, usize)>,
    pending_memory: MemoryReservation,
    spool: Spool,
    /// The partition of each of the spool's blocks.
    owners: Vec<usize>,
}

impl Partitioner {
    /// The partitions stay in memory if they fit.
    pub fn new(resources: &Resources, purpose: &str, depth: u32) -> Self {
        Self::with_spool(Spool::new(resources, purpose), resources.reserve(purpose), depth)
    }

    pub fn on_disk(resources: &Resources, purpose: &str, depth: u32) -> Result<Self> {
        Ok(Self::with_spool(Spool::on_disk(resources)?, resources.reserve(purpose), depth))
    }

    fn with_spool(spool: Spool, pending_memory: MemoryReservation, depth: u32) -> Self {
        Self {
            seed: 0x5eed + u64::from(depth),
            pending: vec![Default::default(); PARTITIONS],
            pending_memory,
            spool,
            owners: Vec::new(),
        }
    }

    pub fn push(&mut self, chunk: &Chunk, keys: &[Vector]) -> Result<()> {
        let mut rows = vec![Vec::new(); PARTITIONS];
        for (partition, row) in
            partitions_by_hash(keys, chunk.rows, self.seed, PARTITIONS as u32)?.into_iter().zip(0..)
        {
            rows[partition as usize].push(row);
        }
        for (partition, rows) in rows.into_iter().enumerate().filter(|(_, rows)| !rows.is_empty()) {
            let part = if rows.len() == chunk.rows {
                chunk.clone()
            } else {
                chunk.take(&UInt32Array::from(rows))?
            };
            let (parts, bytes) = &mut self.pending[partition];
            *bytes += part.flat_bytes();
            parts.push(part);
            if *bytes >= BLOCK_BYTES || parts.iter().map(|part| part.rows).sum::<usize>() >= CHUNK_ROWS / 2 {
                self.flush(partition)?;
            }
        }
        self.pending_memory.resize(self.pending.iter().map(|(_, bytes)| bytes).sum());
        pace::pause()
    }

    fn flush(&mut self, partition: usize) -> Result<()> {
        let (parts, _) = std::mem::take(&mut self.pending[partition]);
        if !parts.is_empty() {
            for piece in Chunk::concat(&parts)?.pieces() {
                self.spool.push(piece?)?;
                self.owners.push(partition);
            }
        }
        Ok(())
    }

    /// Every partition, in a fixed order. Some may be empty.
    pub fn finish(mut self) -> Result<Vec<Spooled>> {
        (0..PARTITIONS).try_for_each(|partition| self.flush(partition))?;
        let mut partitions = vec![Spooled::default(); PARTITIONS];
        for (block, owner) in self.spool.take().0.into_iter().zip(self.owners) {
            partitions[owner].0.push(block);
        }
        Ok(partitions)
    }
}
