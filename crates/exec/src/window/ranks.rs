//! Window functions of a row's place in its partition.

use std::sync::Arc;

use arrow::array::{Int64Array, PrimitiveArray};
use arrow::datatypes::{ArrowPrimitiveType, Float64Type, Int64Type};
use datafusion::common::exec_err;
use datafusion::error::Result;
use dorsal_vector::{Index, Vector};

use super::block::{Evaluator, Partitions, Stretches};
use super::picks::Counts;

#[derive(Clone, Copy)]
pub(super) enum Rank {
    RowNumber,
    Sparse,
    Dense,
    Percent,
    Cumulative,
}

impl Rank {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "row_number" => Self::RowNumber,
            "rank" => Self::Sparse,
            "dense_rank" => Self::Dense,
            "percent_rank" => Self::Percent,
            "cume_dist" => Self::Cumulative,
            _ => return None,
        })
    }

    pub fn start(self, block: &Partitions) -> Result<Evaluator> {
        let peers = if self.needs_peers() { block.peers()? } else { block.bounds.clone() };
        Ok(self.among(block.bounds.clone(), peers, 0))
    }

    pub fn needs_peers(self) -> bool {
        !matches!(self, Self::RowNumber)
    }

    /// `peers` may leave out the first partition's first `earlier_peers` peer groups, if their rows are not evaluated.
    pub fn among(self, mut partitions: Stretches, mut peers: Stretches, earlier_peers: usize) -> Evaluator {
        match self {
            Self::RowNumber => numbers(move |row| row - partitions.around(row).start),
            Self::Sparse => numbers(move |row| peers.around(row).start - partitions.around(row).start),
            Self::Dense => {
                let mut first = 0;
                numbers(move |row| {
                    if peers.around(row).start == partitions.around(row).start {
                        first = earlier_peers + peers.current;
                    }
                    earlier_peers + peers.current - first
                })
            }
            Self::Percent => each::<Float64Type>(move |row| {
                let within = partitions.around(row);
                (peers.around(row).start - within.start) as f64 / (within.len() - 1).max(1) as f64
            }),
            Self::Cumulative => each::<Float64Type>(move |row| {
                let within = partitions.around(row);
                (peers.around(row).end - within.start) as f64 / within.len() as f64
            }),
        }
    }
}

/// `ntile`. The first tiles get one row more if the rows do not divide evenly.
pub(super) fn tiles(counts: Counts, mut partitions: Stretches) -> Evaluator {
    Box::new(move |rows| {
        let tile = |row: usize| {
            let (within, Some(tiles)) = (partitions.around(row), counts.at(row)) else { return Ok(None) };
            if tiles <= 0 {
                return exec_err!("the argument of ntile must be at least 1, and is {tiles}");
            }
            let (place, small, large_tiles) =
                (row - within.start, within.len() / tiles as usize, within.len() % tiles as usize);
            let is_in_large = place < large_tiles * (small + 1);
            Ok(Some(1 + if is_in_large { place / (small + 1) } else { (place - large_tiles) / small } as i64))
        };
        Ok(Vector::new(Arc::new(rows.map(tile).collect::<Result<Int64Array>>()?), Index::Flat))
    })
}

/// Turns the zero-based count from `before` into a one-based rank.
fn numbers(mut before: impl FnMut(usize) -> usize + Send + 'static) -> Evaluator {
    each::<Int64Type>(move |row| before(row) as i64 + 1)
}

fn each<T: ArrowPrimitiveType>(mut value: impl FnMut(usize) -> T::Native + Send + 'static) -> Evaluator {
    Box::new(move |rows| {
        Ok(Vector::new(Arc::new(PrimitiveArray::<T>::from_iter_values(rows.map(&mut value))), Index::Flat))
    })
}
