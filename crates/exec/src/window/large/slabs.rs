//! Evaluates one call over a large partition, a slab of chunks at a time.
//!
//! A slab is loaded with a margin of chunks on each side. If a frame touches the edge of what is loaded, more rows might
//! belong to it, so that margin doubles and the slab is loaded again. A call whose frames really need more rows than
//! fit in memory fails.

use std::ops::Range;
use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use dorsal_vector::{CHUNK_ROWS, Chunk, Vector};

use super::digest::Digest;
use super::{PURPOSE, offsets};
use crate::formula::Formulas;
use crate::pace;
use crate::spill::{Resources, Spooled};
use crate::window::block::{Block, Evaluator, Partitions};
use crate::window::calls::{Way, WindowCall};
use crate::window::frames::frames;
use crate::window::picks::Count;

const MOST_SLAB_CHUNKS: usize = 16;

pub(super) struct Slabs {
    call: Arc<WindowCall>,
    rows: Spooled,
    offsets: Vec<usize>,
    order_by: Formulas,
    /// The size of a slab whose frames need no more.
    slab_bytes: usize,
    /// Whether the call reads back to the partition's start, and on to its end.
    is_unbounded: [bool; 2],
    digest: Option<Digest>,
    /// The number of chunks that are loaded before a slab, and after it.
    margins: [usize; 2],
    memory: MemoryReservation,
    _digest_memory: MemoryReservation,
}

struct Slab {
    evaluate: Evaluator,
    /// The slab's rows in the partition.
    rows: Range<usize>,
    /// The evaluator's number for the first of those rows.
    first: usize,
}

impl Slabs {
    pub fn start(
        call: Arc<WindowCall>,
        rows: Spooled,
        order_by: Formulas,
        slab_bytes: usize,
        resources: &Resources,
    ) -> Result<Evaluator> {
        let frame = &call.over.window_frame;
        let is_unbounded = match &call.way {
            Way::Shift { distance: Count::Constant(_), .. } => [call.skips_nulls(); 2],
            Way::Nth(..) | Way::Extreme(..) | Way::Aggregate(_) => {
                [frame.start_bound.is_unbounded(), frame.end_bound.is_unbounded()]
            }
            _ => [true; 2],
        };
        let _digest_memory = resources.reserve(PURPOSE);
        let digest =
            if is_unbounded.contains(&true) { Digest::of(&call, &rows, &_digest_memory)? } else { None };
        let margins =
            is_unbounded.map(|is_unbounded| if is_unbounded && digest.is_none() { rows.0.len() } else { 1 });
        let (offsets, memory) = (offsets(&rows), resources.reserve(PURPOSE));
        let mut slabs = Self {
            call,
            rows,
            offsets,
            order_by,
            slab_bytes,
            is_unbounded,
            digest,
            margins,
            memory,
            _digest_memory,
        };
        let mut current = None::<Slab>;
        Ok(Box::new(move |rows| {
            current.take_if(|slab| rows.start >= slab.rows.end);
            let slab = match &mut current {
                Some(slab) => slab,
                none => none.insert(slabs.load(rows.start)?),
            };
            let start = slab.first + rows.start - slab.rows.start;
            (slab.evaluate)(start..start + rows.len())
        }))
    }

    /// Loads the slab that begins at this row, which is the first of a chunk.
    fn load(&mut self, row: usize) -> Result<Slab> {
        let (all, start) = (self.rows.0.len(), self.offsets.partition_point(|&offset| offset < row));
        let fitting = (self.slab_bytes / self.rows.0[start].bytes.max(1)).clamp(1, MOST_SLAB_CHUNKS);
        loop {
            // A slab is at least as long as its margins, so that no row is loaded more than a few times.
            let end = all.min(start + fitting.max(self.margins[0] + self.margins[1]));
            let loaded = start.saturating_sub(self.margins[0])..all.min(end + self.margins[1]);
            let blocks = &self.rows.0[loaded.clone()];
            self.memory.try_resize(blocks.iter().map(|block| block.bytes * 3 + block.rows * 16).sum())?;
            let chunks = blocks.iter().map(|block| pace::pause().and_then(|()| block.read()));
            let chunks = chunks.collect::<Result<Vec<_>>>()?;
            let (rows, before) = (self.offsets[start]..self.offsets[end], self.offsets[loaded.start]);
            let [at_start, at_end] =
                self.touched_edges(&self.block(chunks.clone()), rows.start - before..rows.end - before)?;
            let is_short = [at_start && loaded.start > 0, at_end && loaded.end < all];
            if !is_short.contains(&true) {
                let (evaluate, first) =
                    self.evaluator(chunks, [0..loaded.start, loaded.end..all], rows.start - before)?;
                return Ok(Slab { evaluate, rows, first });
            }
            self.margins = [0, 1].map(|side| self.margins[side] * if is_short[side] { 2 } else { 1 });
        }
    }

    fn block(&self, chunks: impl IntoIterator<Item = Chunk>) -> Partitions {
        Block::of(chunks).closed(self.order_by.clone())
    }

    /// Whether a bounded end of any frame of these rows lies at the block's start, and whether one lies at its end.
    fn touched_edges(&self, block: &Partitions, rows: Range<usize>) -> Result<[bool; 2]> {
        let mut touched = [false; 2];
        match &self.call.way {
            _ if self.is_unbounded == [true; 2] => {}
            Way::Shift { distance: Count::Constant(distance), .. } => {
                let distance = distance.unsigned_abs() as usize;
                touched = [rows.start < distance, rows.end.saturating_add(distance) > block.rows];
            }
            _ => {
                let mut frames = frames(&self.call.over, block)?;
                in_chunks(0..rows.start, |before| frames(before).map(drop))?;
                in_chunks(rows, |some| {
                    for frame in frames(some)? {
                        let ends = [frame.start, frame.end].into_iter().zip(self.is_unbounded);
                        for (end, _) in ends.filter(|(_, is_unbounded)| !is_unbounded) {
                            touched = [touched[0] || end == 0, touched[1] || end == block.rows];
                        }
                    }
                    Ok(())
                })?;
            }
        }
        Ok(touched)
    }

    /// An evaluator for the loaded chunks that has passed their first `skipped` rows, and its number for the next row.
    fn evaluator(
        &self,
        chunks: Vec<Chunk>,
        outside: [Range<usize>; 2],
        skipped: usize,
    ) -> Result<(Evaluator, usize)> {
        let outside = [0, 1].map(|side| if self.is_unbounded[side] { outside[side].clone() } else { 0..0 });
        let [before, after] = outside.clone().map(|chunks| self.digest.as_ref()?.rows(chunks));
        let first = skipped + before.as_ref().map_or(0, |before| before.rows);
        let block = self.block(before.into_iter().chain(chunks).chain(after));
        let mut evaluate: Evaluator = match (&self.call.way, &self.digest) {
            (Way::Aggregate(call), Some(digest)) if let Some(kernel) = digest.kernel(call, &outside)? => {
                let (arguments, counted) = block.filtered(&call.inputs)?;
                let (mut frames, mut slide) =
                    (frames(&self.call.over, &block)?, kernel.slide(&arguments, counted)?);
                Box::new(move |rows| Ok(Vector::from(slide(&frames(rows)?)?)))
            }
            _ => self.call.start(&block)?,
        };
        in_chunks(0..first, |rows| evaluate(rows).map(drop))?;
        Ok((evaluate, first))
    }
}

fn in_chunks(rows: Range<usize>, mut step: impl FnMut(Range<usize>) -> Result<()>) -> Result<()> {
    let mut starts = rows.clone().step_by(CHUNK_ROWS);
    starts.try_for_each(|start| pace::pause().and_then(|()| step(start..rows.end.min(start + CHUNK_ROWS))))
}
