//! A block: one or more complete window partitions, held in memory.

use std::ops::Range;
use std::sync::OnceLock;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use datafusion::common::float_semantics::normalize_floats;
use datafusion::error::Result;
use dorsal_vector::{Chunk, Index, Vector, changes};

use crate::aggregate::Filtered;
use crate::chunks::concat;
use crate::formula::{Formula, Formulas};
use crate::pace;

/// For each row, whether it is the first or its keys differ from those of the row before.
pub(crate) fn starts(keys: &[Vector], rows: usize) -> Result<BooleanBuffer> {
    let none = || {
        let mut bits = BooleanBufferBuilder::new(rows);
        bits.append(true);
        bits
    };
    let mut sparse = none();
    sparse.append_n(rows - 1, false);
    let mut all = BooleanBuffer::new_unset(rows);
    for key in keys {
        if let Index::Runs(ends) = key.index() {
            let changes = changes(&normalize_floats(key.values()))?;
            changes.set_indices().for_each(|run| sparse.set_bit(ends[run] as usize, true));
        } else {
            let mut bits = none();
            bits.append_buffer(&changes(&normalize_floats(&key.flat()?))?);
            all |= &bits.finish();
        }
    }
    Ok(&all | &sparse.finish())
}

/// The rows whose keys differ from those of the row before. `last` holds the keys of the previous chunk's last row, and
/// is updated to this chunk's last row.
pub(super) fn starts_after(keys: &Chunk, last: &mut Option<Chunk>) -> Result<Vec<u32>> {
    let continues = match last.replace(keys.slice(keys.rows - 1..keys.rows)) {
        Some(last) => !starts(&Chunk::concat(&[last, keys.slice(0..1)])?.columns, 2)?.value(1),
        None => false,
    };
    Ok(starts(&keys.columns, keys.rows)?.set_indices_u32().skip(continues.into()).collect())
}

#[derive(Default)]
pub(super) struct Block {
    pub chunks: Vec<Chunk>,
    pub rows: usize,
    starts: Vec<u32>,
}

impl Block {
    /// `starts` are the rows of `chunk` that begin a partition.
    pub fn push(&mut self, chunk: Chunk, starts: &[u32]) {
        self.starts.extend(starts.iter().map(|start| self.rows as u32 + start));
        self.rows += chunk.rows;
        self.chunks.extend(Some(chunk).filter(|chunk| chunk.rows > 0));
    }

    /// A block with the rows of one partition.
    pub fn of(chunks: impl IntoIterator<Item = Chunk>) -> Self {
        let mut block = Self { starts: vec![0], ..Self::default() };
        chunks.into_iter().for_each(|chunk| block.push(chunk, &[]));
        block
    }

    pub fn closed(mut self, order_by: Formulas) -> Partitions {
        self.starts.push(self.rows as u32);
        let (chunks, rows, peers) = (self.chunks, self.rows, OnceLock::new());
        Partitions { chunks, rows, bounds: Stretches::new(self.starts), order_by, peers }
    }
}

pub(super) struct Partitions {
    pub chunks: Vec<Chunk>,
    pub rows: usize,
    pub bounds: Stretches,
    order_by: Formulas,
    peers: OnceLock<Stretches>,
}

impl Partitions {
    /// Computes `columns` for each chunk, and concatenates the results.
    pub fn gather(&self, columns: impl Fn(&Chunk) -> Result<Vec<Vector>>) -> Result<Chunk> {
        let part = |chunk: &Chunk| {
            pace::pause().and_then(|()| Ok(Chunk { columns: columns(chunk)?, rows: chunk.rows }))
        };
        concat(self.chunks.iter().map(part).collect::<Result<_>>()?)
    }

    /// The formula's value in every row.
    pub fn column(&self, formula: &Formula) -> Result<Vector> {
        Ok(self.gather(|chunk| Ok(vec![formula.evaluate(chunk)?]))?.columns.remove(0))
    }

    /// A call's arguments in every row, and a mask of the rows that pass its `FILTER` (`None` if all pass).
    pub fn filtered(&self, inputs: &Filtered) -> Result<(Vec<Vector>, Option<BooleanBuffer>)> {
        Ok(Filtered::without_mask(self.gather(|chunk| Ok(inputs.with_mask(chunk)?.columns))?))
    }

    pub fn order(&self) -> Result<Vec<Vector>> {
        Ok(self.gather(|chunk| self.order_by.evaluate(chunk))?.columns)
    }

    /// The peer groups: ranges of rows that tie in the window's order.
    pub fn peers(&self) -> Result<Stretches> {
        if let Some(peers) = self.peers.get() {
            return Ok(peers.clone());
        }
        let mut bits = BooleanBufferBuilder::new(self.rows + 1);
        bits.append_buffer(&starts(&self.order()?, self.rows)?);
        bits.append(true);
        self.bounds.bounds.iter().for_each(|&bound| bits.set_bit(bound as usize, true));
        Ok(self.peers.get_or_init(|| Stretches::new(bits.finish().set_indices_u32().collect())).clone())
    }
}

/// Adjacent ranges of rows, with a cursor that only moves forward.
#[derive(Clone)]
pub(super) struct Stretches {
    /// The start of each range, followed by the end of the last range.
    bounds: ScalarBuffer<u32>,
    pub current: usize,
}

impl Stretches {
    pub fn new(bounds: Vec<u32>) -> Self {
        Self { bounds: bounds.into(), current: 0 }
    }

    pub fn ends(&self) -> ScalarBuffer<u32> {
        self.bounds.slice(1, self.bounds.len() - 1)
    }

    /// The first row of the range that is `offset` ranges after the current range, clamped to the block.
    pub fn start_after(&self, offset: isize) -> usize {
        self.bounds[self.current.saturating_add_signed(offset).min(self.bounds.len() - 1)] as usize
    }

    pub fn around(&mut self, row: usize) -> Range<usize> {
        while self.bounds[self.current + 1] as usize <= row {
            self.current += 1;
        }
        self.bounds[self.current] as usize..self.bounds[self.current + 1] as usize
    }
}

/// Returns the values for a range of rows. Each call's range must start where the previous call's ended.
pub(super) type Evaluator = Box<dyn FnMut(Range<usize>) -> Result<Vector> + Send>;
