//! Finds each row's frame.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::ScalarBuffer;
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::expr::WindowFunctionParams;
use datafusion::logical_expr::window_state::WindowFrameContext;
use datafusion::logical_expr::{WindowFrameBound, WindowFrameUnits};
use dorsal_vector::{Vector, ordinals};

use super::block::{Partitions, Stretches};

/// Gives the frames of the rows asked for, which must follow on from those of the last call.
pub(super) type Frames = Box<dyn FnMut(Range<usize>) -> Result<Vec<Range<usize>>> + Send>;

/// One end of a frame, as a distance after the current row. `None` is the partition's end.
type Offset = Option<i128>;

/// Whether every row's frame is its whole partition.
pub(super) fn is_whole(over: &WindowFunctionParams) -> bool {
    over.window_frame.start_bound.is_unbounded() && over.window_frame.end_bound.is_unbounded()
}

pub(super) fn frames(over: &WindowFunctionParams, block: &Partitions) -> Result<Frames> {
    let (frame, partitions) = (&over.window_frame, block.bounds.clone());
    let offsets = |of: &DataType| Some([offset(&frame.start_bound, of)?, offset(&frame.end_bound, of)?]);
    let plain = offsets(&DataType::Int64);
    if frame.units == WindowFrameUnits::Rows
        && let Some(offsets) = plain
    {
        return Ok(by_rows(offsets, partitions));
    }
    if let Some(offsets) = plain.filter(|offsets| offsets.iter().flatten().all(|&offset| offset == 0)) {
        return Ok(by_peers(offsets, partitions, block.peers()?));
    }
    let order = block.order()?.iter().map(Vector::flat).collect::<Result<Vec<_>, _>>()?;
    if let ([key], WindowFrameUnits::Range) = (&order[..], frame.units)
        && let (Some(offsets), Some(values), 0) = (offsets(key.data_type()), ordinals(key), key.null_count())
    {
        let values = if over.order_by[0].asc { values } else { values.iter().map(|value| !value).collect() };
        return Ok(by_distance(offsets, partitions, values));
    }
    Ok(by_datafusion(over, partitions, order))
}

/// `None` if the distance is not a constant number of the key's units.
fn offset(bound: &WindowFrameBound, key: &DataType) -> Option<Offset> {
    let (distance, sign) = match bound {
        _ if bound.is_unbounded() => return Some(None),
        WindowFrameBound::CurrentRow => return Some(Some(0)),
        WindowFrameBound::Preceding(distance) => (distance, -1),
        WindowFrameBound::Following(distance) => (distance, 1),
    };
    let distance = match (distance, key) {
        (
            ScalarValue::IntervalMonthDayNano(Some(interval)),
            DataType::Timestamp(TimeUnit::Nanosecond, zone),
        ) if interval.months == 0
            && (interval.days == 0 || zone.as_deref().is_none_or(|zone| zone == "UTC")) =>
        {
            i128::from(interval.days) * 86_400_000_000_000 + i128::from(interval.nanoseconds)
        }
        (ScalarValue::UInt64(Some(rows)), DataType::Int64) => (*rows).into(),
        _ if key.is_signed_integer() && distance.data_type().is_signed_integer() => {
            ordinals(&distance.to_array().ok()?)?[0].into()
        }
        _ => return None,
    };
    Some(Some(distance * sign))
}

fn each(mut frame: impl FnMut(usize) -> Range<usize> + Send + 'static) -> Frames {
    Box::new(move |rows| {
        Ok(rows.map(&mut frame).map(|frame| frame.start..frame.end.max(frame.start)).collect())
    })
}

fn by_rows([start, end]: [Offset; 2], mut partitions: Stretches) -> Frames {
    // No partition is as long as this.
    const FAR: i128 = 1 << 40;
    let [start, end] = [start.unwrap_or(-FAR), end.unwrap_or(FAR) + 1].map(|at| at.clamp(-FAR, FAR) as isize);
    each(move |row| {
        let within = partitions.around(row);
        let at = |offset| row.saturating_add_signed(offset).clamp(within.start, within.end);
        at(start)..at(end)
    })
}

fn by_peers([start, end]: [Offset; 2], mut partitions: Stretches, mut peers: Stretches) -> Frames {
    each(move |row| {
        let (within, tied) = (partitions.around(row), peers.around(row));
        start.map_or(within.start, |_| tied.start)..end.map_or(within.end, |_| tied.end)
    })
}

/// `values` ascend within each partition.
fn by_distance([start, end]: [Offset; 2], mut partitions: Stretches, values: ScalarBuffer<i64>) -> Frames {
    let mut last = 0..0;
    each(move |row| {
        let within = partitions.around(row);
        let first_at_least = |from: usize, offset: i128| {
            let (from, least) = (from.max(within.start), i128::from(values[row]) + offset);
            from + values[from..within.end].iter().take_while(|&&value| i128::from(value) < least).count()
        };
        last = start.map_or(within.start, |start| first_at_least(last.start, start))
            ..end.map_or(within.end, |end| first_at_least(last.end, end + 1));
        last.clone()
    })
}

fn by_datafusion(over: &WindowFunctionParams, mut partitions: Stretches, order: Vec<ArrayRef>) -> Frames {
    let frame = Arc::new(over.window_frame.clone());
    let options: Vec<_> =
        over.order_by.iter().map(|sort| SortOptions::new(!sort.asc, sort.nulls_first)).collect();
    let fresh = move || WindowFrameContext::new(frame.clone(), options.clone());
    let (mut context, mut keys, mut last) = (fresh(), Vec::new(), 0..0);
    Box::new(move |rows| {
        let frames = rows.map(|row| {
            let within = partitions.around(row);
            if row == within.start {
                keys = order.iter().map(|key| key.slice(within.start, within.len())).collect();
                (context, last) = (fresh(), 0..0);
            }
            last = context.calculate_range(&keys, &last, within.len(), row - within.start)?;
            Ok(within.start + last.start..within.start + last.end.max(last.start))
        });
        frames.collect()
    })
}
