//! Sliding frames for an aggregate that has no [summary](super::summary), such as `string_agg`.
//!
//! While a frame only grows, the accumulator adds the new rows. When the frame's start moves, the accumulator is
//! rebuilt.

use std::ops::Range;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::Accumulator;
use dorsal_vector::{CHUNK_BYTES, Vector, value_sizes};

use super::kernel::Slider;
use crate::pace;

/// What an accumulator does when its frame moves.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reuse {
    /// It adds the new rows, and removes those that leave the frame if it can.
    Retracting,
    /// It adds the new rows, and is rebuilt when the frame's start moves.
    Growing,
    /// It is always rebuilt, because it only keeps its batches and would otherwise join one for each row.
    Never,
}

pub(super) fn slider(
    start: impl Fn() -> Result<Box<dyn Accumulator>> + Send + 'static,
    reuse: Reuse,
    arguments: &[Vector],
    counted: Option<BooleanBuffer>,
) -> Result<Slider> {
    let mut columns = arguments.iter().map(Vector::flat).collect::<Result<Vec<_>, _>>()?;
    let kept: Option<Vec<_>> = counted.as_ref().map(|counted| counted.set_indices().collect());
    if let Some(mask) = counted.map(|counted| BooleanArray::new(counted, None)) {
        columns = columns.iter().map(|column| filter(column, &mask)).collect::<Result<_, _>>()?;
    }
    let place = move |row: usize| kept.as_ref().map_or(row, |kept| kept.partition_point(|&at| at < row));
    let slice = move |rows: Range<usize>| -> Vec<ArrayRef> {
        columns.iter().map(|column| column.slice(rows.start, rows.len())).collect()
    };
    let (mut accumulator, mut held) = (start()?, 0..0);
    let retracts = reuse == Reuse::Retracting && accumulator.supports_retract_batch();
    Ok(Box::new(move |frames| {
        let mut values = Vec::<ScalarValue>::with_capacity(frames.len());
        let (memory, mut bytes) = (pace::reservation("the values of a window function"), 0);
        for frame in frames.iter().map(|rows| place(rows.start)..place(rows.end)) {
            pace::pause()?;
            bytes += values.last().map_or(0, size_of_value);
            if let Some(memory) = memory.as_ref().filter(|_| bytes > CHUNK_BYTES) {
                // The array of all values is a copy.
                memory.try_resize(bytes * 2)?;
            }
            if let Some(same) = values.last().filter(|_| frame == held) {
                values.push(same.clone());
                continue;
            }
            let can_move = frame.start == held.start || (retracts && held.contains(&frame.start));
            if reuse == Reuse::Never || !can_move || frame.end < held.end {
                (accumulator, held) = (start()?, frame.start..frame.start);
            }
            if frame.end > held.end {
                accumulator.update_batch(&slice(held.end..frame.end))?;
            }
            if frame.start > held.start {
                accumulator.retract_batch(&slice(held.start..frame.start))?;
            }
            held = frame;
            values.push(accumulator.evaluate()?);
        }
        ScalarValue::iter_to_array(values)
    }))
}

/// DataFusion's size of a list includes all of the array that its items are a slice of.
fn size_of_value(value: &ScalarValue) -> usize {
    match value {
        ScalarValue::List(list) => value_sizes(list.as_ref())(0),
        other => other.size(),
    }
}
