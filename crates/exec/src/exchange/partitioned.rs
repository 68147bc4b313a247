//! One subtask's rows, dealt into partitions.

use std::ops::Range;

use dorsal_vector::{CHUNK_BYTES, CHUNK_ROWS, Chunk};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::chunks::generate;
use crate::spill::Spooled;
use crate::{Chunks, paced};

/// A chunk of fewer rows costs an operator more than copying it.
const LEAST_CHUNK_ROWS: usize = 2048;

/// Rows of one partition within one block.
pub(super) struct Piece {
    pub partition: u32,
    pub block: usize,
    pub rows: Range<usize>,
}

#[derive(Default)]
pub struct Partitioned {
    blocks: Spooled,
    /// By partition, and then in the order in which the rows came.
    pieces: Vec<Piece>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sizes {
    /// The partitions that have rows, in order, each with its number of rows.
    pub rows: Vec<(u32, usize)>,
    /// The size of all rows as flat arrays.
    pub bytes: usize,
}

impl Sizes {
    pub fn total_rows(&self) -> usize {
        self.rows.iter().map(|(_, rows)| rows).sum()
    }
}

impl Partitioned {
    pub(super) fn new(blocks: Spooled, mut pieces: Vec<Piece>) -> Self {
        pieces.sort_by_key(|piece| piece.partition);
        Self { blocks, pieces }
    }

    pub fn sizes(&self) -> Sizes {
        let partitions = self.pieces.chunk_by(|a, b| a.partition == b.partition);
        let rows =
            partitions.map(|pieces| (pieces[0].partition, pieces.iter().map(|piece| piece.rows.len()).sum()));
        Sizes { rows: rows.collect(), bytes: self.blocks.bytes() }
    }

    /// Of the rows in `partitions`, those whose numbers are in `rows`.
    pub fn read(&self, partitions: Range<u32>, rows: Range<usize>) -> Chunks {
        let [first, end] = [partitions.start, partitions.end]
            .map(|bound| self.pieces.partition_point(|piece| piece.partition < bound));
        let mut before = 0;
        let wanted = self.pieces[first..end].iter().filter_map(|piece| {
            let start = before;
            before += piece.rows.len();
            let [from, to] =
                [rows.start, rows.end].map(|row| piece.rows.start + row.clamp(start, before) - start);
            (from < to).then_some((piece.block, from..to))
        });
        let joined = wanted.coalesce(|a, b| match a.0 == b.0 && a.1.end == b.1.start {
            true => Ok((a.0, a.1.start..b.1.end)),
            false => Err((a, b)),
        });
        let slices: Vec<_> = joined.map(|(block, rows)| (self.blocks.0[block].clone(), rows)).collect();
        paced(stream::iter(slices).map(|(block, rows)| Ok(block.read()?.slice(rows))).boxed())
    }
}

/// The same rows in the same order, with small chunks put together.
pub fn coalesced(mut chunks: Chunks) -> Chunks {
    generate(move |mut output| async move {
        let (mut small, mut rows, mut bytes) = (Vec::new(), 0, 0);
        while let Some(chunk) = chunks.try_next().await? {
            let (size, is_small) = (chunk.flat_bytes(), chunk.rows < LEAST_CHUNK_ROWS);
            if rows > 0 && (!is_small || rows + chunk.rows > CHUNK_ROWS || bytes + size > CHUNK_BYTES) {
                output.emit(Chunk::concat(&std::mem::take(&mut small))?).await;
                (rows, bytes) = (0, 0);
            }
            if is_small {
                (rows, bytes) = (rows + chunk.rows, bytes + size);
                small.push(chunk);
            } else {
                output.emit(chunk).await;
            }
        }
        if rows > 0 {
            output.emit(Chunk::concat(&small)?).await;
        }
        Ok(())
    })
}
