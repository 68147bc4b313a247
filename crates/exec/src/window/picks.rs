//! Window functions that give the value of another row.

use std::collections::VecDeque;
use std::ops::Range;

use arrow::array::{Array, AsArray, BooleanArray, DynComparator, Int64Array, UInt32Array, make_comparator};
use arrow::buffer::BooleanBuffer;
use arrow::compute::SortOptions;
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::FieldRef;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::Expr;
use dorsal_vector::Vector;

use super::block::{Evaluator, Partitions, Stretches};
use super::frames::{FAR, Frames};
use crate::formula::Formula;
use crate::functions::comparing::sort_keys;

/// An argument that is a `BIGINT`, such as the distance of `lag`.
pub(super) enum Count {
    Constant(i64),
    Varying(Box<Formula>),
}

/// The values of a [`Count`] in one block.
pub(super) enum Counts {
    Constant(i64),
    Varying(Int64Array),
}

impl Count {
    pub fn new(expr: &Expr, fields: &[FieldRef]) -> Result<Self> {
        Ok(match expr {
            &Expr::Literal(ScalarValue::Int64(Some(count)), _) => Self::Constant(count),
            _ => Self::Varying(Box::new(Formula::new(expr, fields)?)),
        })
    }

    pub fn start(&self, block: &Partitions) -> Result<Counts> {
        Ok(match self {
            Self::Constant(count) => Counts::Constant(*count),
            Self::Varying(count) => Counts::Varying(block.column(count)?.flat()?.as_primitive().clone()),
        })
    }
}

impl Counts {
    #[inline]
    pub fn at(&self, row: usize) -> Option<isize> {
        let count = match self {
            Self::Constant(count) => *count,
            Self::Varying(counts) => counts.is_valid(row).then(|| counts.value(row))?,
        };
        Some((count as isize).clamp(-FAR, FAR))
    }
}

/// The values to pick from.
pub(super) struct Values {
    all: Vector,
    /// The rows that may be picked, if `IGNORE NULLS` rules some out.
    candidates: Option<Vec<usize>>,
}

impl Values {
    pub fn new(all: Vector, skips_nulls: bool) -> Self {
        let valid = skips_nulls.then(|| all.validity()).flatten();
        Self { candidates: valid.map(|valid| valid.set_indices().collect()), all }
    }

    /// The `n`th candidate among `rows`, counted from 1, or from their end if `n` is negative.
    #[inline]
    fn nth(&self, rows: Range<usize>, n: isize) -> Option<usize> {
        let among = |places: Range<usize>| {
            let place =
                if n > 0 { places.start.checked_add_signed(n - 1) } else { places.end.checked_add_signed(n) };
            place.filter(|place| places.contains(place))
        };
        let Some(candidates) = &self.candidates else { return among(rows) };
        let before = |row| candidates.partition_point(|&candidate| candidate < row);
        among(before(rows.start)..before(rows.end)).map(|place| candidates[place])
    }
}

/// `lag` and `lead`. A distance that is NULL gives NULL, and not the default.
pub(super) fn shift(
    values: Values,
    distances: Counts,
    sign: isize,
    default: Option<Vector>,
    mut partitions: Stretches,
) -> Evaluator {
    Box::new(move |rows| {
        let source = |row: usize, within: Range<usize>| match distances.at(row)? * sign {
            0 => Some(row),
            ahead @ 1.. => values.nth(row + 1..within.end, ahead),
            behind => values.nth(within.start..row, behind),
        };
        let within = partitions.around(rows.start);
        if let (Counts::Constant(_), None, true) = (&distances, &values.candidates, rows.end <= within.end)
            && let (Some(first), Some(last)) =
                (source(rows.start, within.clone()), source(rows.end - 1, within))
        {
            return Ok(values.all.slice(first..last + 1));
        }
        let sources: Vec<_> = rows.clone().map(|row| source(row, partitions.around(row))).collect();
        let picked = pick(&values.all, &sources)?;
        let Some(default) = &default else { return Ok(picked) };
        let is_outside = |at: usize| sources[at].is_none() && distances.at(rows.start + at).is_some();
        let outside = BooleanArray::new(BooleanBuffer::collect_bool(rows.len(), is_outside), None);
        Ok(zip(&outside, &default.slice(rows).flat()?, &picked.flat()?)?.into())
    })
}

/// `nth_value`, `first_value` and `last_value`.
pub(super) fn nth(values: Values, counts: Counts, mut frames: Frames) -> Evaluator {
    Box::new(move |rows| {
        let sources = frames(rows.clone())?.into_iter().zip(rows);
        let sources: Vec<_> = sources.map(|(frame, row)| values.nth(frame, counts.at(row)?)).collect();
        pick(&values.all, &sources)
    })
}

/// Compares rows by their last argument, so that the better row comes first. Also returns the rows that count.
fn ranking(
    arguments: &[Vector],
    counted: Option<BooleanBuffer>,
    is_least: bool,
) -> Result<(DynComparator, Option<BooleanBuffer>)> {
    let keys = sort_keys(&arguments[arguments.len() - 1].flat()?)?;
    let counted = arguments.iter().filter_map(Vector::validity).chain(counted).reduce(|all, one| &all & &one);
    Ok((make_comparator(&keys, &keys, SortOptions::new(!is_least, false))?, counted))
}

/// The row that [`extreme`] picks for a frame of all rows.
pub(super) fn extreme_row(
    arguments: &[Vector],
    counted: Option<BooleanBuffer>,
    is_least: bool,
) -> Result<Option<u32>> {
    let (compare, counted) = ranking(arguments, counted, is_least)?;
    let rows = (0..arguments[0].rows()).filter(|&row| counted.as_ref().is_none_or(|all| all.value(row)));
    Ok(rows.min_by(|&a, &b| compare(a, b)).map(|row| row as u32))
}

/// For each frame, the first argument from the row whose last argument is least (or greatest, unless `is_least`). The
/// earliest row wins a tie. Rows with a NULL argument are skipped.
pub(super) fn extreme(
    arguments: &[Vector],
    counted: Option<BooleanBuffer>,
    is_least: bool,
    mut frames: Frames,
) -> Result<Evaluator> {
    let (values, (compare, counted)) = (arguments[0].clone(), ranking(arguments, counted, is_least)?);
    // A monotonic queue: the rows of `held` that no later row beats. Its front is the best row.
    let (mut contenders, mut held) = (VecDeque::new(), 0..0);
    Ok(Box::new(move |rows| {
        let best = |frame: Range<usize>| {
            if !held.contains(&frame.start) || frame.end < held.end {
                contenders.clear();
                held = frame.start..frame.start;
            }
            for row in (held.end..frame.end).filter(|&row| counted.as_ref().is_none_or(|all| all.value(row)))
            {
                while contenders.back().is_some_and(|&earlier| compare(row, earlier).is_lt()) {
                    contenders.pop_back();
                }
                contenders.push_back(row);
            }
            while contenders.front().is_some_and(|&first| first < frame.start) {
                contenders.pop_front();
            }
            held = frame;
            contenders.front().copied()
        };
        pick(&values, &frames(rows)?.into_iter().map(best).collect::<Vec<_>>())
    }))
}

/// The value at each position, or NULL where the position is `None`.
fn pick(values: &Vector, positions: &[Option<usize>]) -> Result<Vector> {
    let positions: UInt32Array = positions.iter().map(|row| row.map(|row| row as u32)).collect();
    Ok(values.take_or_null(&positions)?)
}
