//! Lists the pairs of rows whose keys are equal, a bounded number at a time.

use std::ops::Range;

use arrow::array::UInt32Array;
use arrow::buffer::BooleanBuffer;
use datafusion::error::Result;
use dorsal_vector::{CHUNK_ROWS, Chunk, Index, Vector, bits_where, run_ranges};

use super::keys::{ABSENT, KeyIndex};

/// The least average run length at which it pays to output one chunk per run.
const LONG_RUN: usize = 256;

pub(super) enum Pairs {
    /// A range of probe rows that all match the same build row.
    Run(Range<usize>, u32),
    /// Probe rows, and the build row that each matches.
    Listed(UInt32Array, UInt32Array),
}

impl Pairs {
    /// `numbers` holds the key number at each position of `index`.
    pub fn of<'a>(
        keys: &'a KeyIndex,
        index: &'a Index,
        numbers: Vec<u32>,
    ) -> Box<dyn Iterator<Item = Self> + Send + 'a> {
        if let Index::Runs(ends) = index
            && ends.last().is_some_and(|&rows| ends.len() * LONG_RUN <= rows as usize)
        {
            return Box::new(run_ranges(ends).zip(numbers).flat_map(|(run, number)| {
                keys.rows_of(number).iter().map(move |&build| Self::Run(run.clone(), build))
            }));
        }
        let numbers = index.spread(numbers);
        let (rows, numbers) = present(numbers);
        if keys.is_unique() {
            let build = keys.only_rows(numbers);
            return Box::new((!rows.is_empty()).then(|| Self::Listed(rows.into(), build.into())).into_iter());
        }
        Box::new(Self::listed(rows.into_iter().zip(numbers.into_iter().map(|number| keys.rows_of(number)))))
    }

    /// Pairs each probe row with its build rows.
    pub fn listed<'a>(mut rows: impl Iterator<Item = (u32, &'a [u32])>) -> impl Iterator<Item = Self> {
        let (mut row, mut left) = (0, &[][..]);
        std::iter::from_fn(move || {
            let (mut probe, mut build) = (Vec::new(), Vec::new());
            while build.len() < CHUNK_ROWS {
                if left.is_empty() {
                    let Some(next) = rows.next() else { break };
                    (row, left) = next;
                }
                let some;
                (some, left) = left.split_at(left.len().min(CHUNK_ROWS - build.len()));
                build.extend(some.iter().copied());
                probe.resize(build.len(), row);
            }
            (!build.is_empty()).then(|| Self::Listed(probe.into(), build.into()))
        })
    }

    /// Returns the probe rows and the build rows of the pairs, as two aligned chunks.
    pub fn gather(&self, probe: &Chunk, build: &Chunk) -> Result<[Chunk; 2]> {
        Ok(match self {
            Self::Run(run, row) => {
                let constant = |column: &Vector| {
                    Ok(Vector::constant(column.slice(*row as usize..*row as usize + 1).flat()?, run.len()))
                };
                let columns = build.columns.iter().map(constant).collect::<Result<_>>()?;
                [probe.slice(run.clone()), Chunk { columns, rows: run.len() }]
            }
            Self::Listed(rows, others) if is_every_row(rows.values(), probe.rows) => {
                [probe.clone(), build.take(others)?]
            }
            Self::Listed(rows, others) => [probe.take(rows)?, build.take(others)?],
        })
    }

    /// Marks the rows of the pairs that passed the join filter. Pass an empty slice for a side that does not track
    /// matches.
    pub fn mark(&self, passed: &BooleanBuffer, probe: &mut [bool], build: &mut [bool]) {
        match self {
            Self::Run(run, row) => {
                if let Some(probe) = probe.get_mut(run.clone()) {
                    passed.set_slices().for_each(|(start, end)| probe[start..end].fill(true));
                }
                if let Some(build) = build.get_mut(*row as usize) {
                    *build |= passed.count_set_bits() > 0;
                }
            }
            Self::Listed(rows, others) => {
                for (notes, rows) in [(probe, rows), (build, others)] {
                    if !notes.is_empty() {
                        passed.set_indices().for_each(|pair| notes[rows.value(pair) as usize] = true);
                    }
                }
            }
        }
    }
}

/// The rows whose number is not `ABSENT`, and their numbers.
fn present(mut numbers: Vec<u32>) -> (Vec<u32>, Vec<u32>) {
    let count = numbers.iter().map(|&number| u32::from(number != ABSENT)).sum::<u32>() as usize;
    if count == numbers.len() {
        return ((0..count as u32).collect(), numbers);
    } else if count * 4 < numbers.len() {
        let found = bits_where(&numbers, |number| number != ABSENT);
        return found.set_indices_u32().map(|row| (row, numbers[row as usize])).unzip();
    }
    // Each row is written, and the next overwrites it if it is absent. That takes no branch.
    let (mut rows, mut kept) = (vec![0; count + 1], 0);
    for row in 0..numbers.len() {
        let number = numbers[row];
        (rows[kept], numbers[kept]) = (row as u32, number);
        kept += usize::from(number != ABSENT);
    }
    rows.truncate(count);
    numbers.truncate(count);
    (rows, numbers)
}

fn is_every_row(rows: &[u32], count: usize) -> bool {
    rows.len() == count && rows.iter().zip(0..count as u32).fold(true, |all, (&row, at)| all & (row == at))
}
