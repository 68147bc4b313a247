//! Finds the frames of `RANGE` with an offset, such as `RANGE INTERVAL '5 minutes' PRECEDING`.
//!
//! The planner supplies the offset as an interval for a date or timestamp key, as a `DOUBLE` for a float key, and as a
//! `BIGINT` or a decimal for any other number. An offset is never negative.

use std::ops::Range;

use arrow::array::timezone::Tz;
use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, Decimal256Type, Float64Type, Int64Type, IntervalMonthDayNano, TimeUnit, TimestampSecondType,
    i256,
};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{WindowFrame, WindowFrameBound};
use dorsal_vector::{float_ordinal, ordinals};

use super::{Frames, each};
use crate::functions::intervals::{DAY_NANOS, is_utc, length, unit_nanos};
use crate::window::block::Stretches;

/// One end of a frame that is not unbounded.
#[derive(Clone, Copy)]
struct Offset<'a> {
    /// `None` for the current row.
    distance: Option<&'a ScalarValue>,
    /// 1 if it follows the row in the window's order, and -1 if it precedes it.
    sign: i8,
}

/// Maps a row to a number that sorts in the same order as the keys.
type Scale = Box<dyn Fn(usize) -> i256 + Send>;

pub(super) fn frames(
    frame: &WindowFrame,
    descending: bool,
    key: &ArrayRef,
    partitions: Stretches,
) -> Result<Frames> {
    let offsets = [&frame.start_bound, &frame.end_bound].map(|bound| match bound {
        _ if bound.is_unbounded() => None,
        WindowFrameBound::CurrentRow => Some(Offset { distance: None, sign: 1 }),
        WindowFrameBound::Preceding(distance) => Some(Offset { distance: Some(distance), sign: -1 }),
        WindowFrameBound::Following(distance) => Some(Offset { distance: Some(distance), sign: 1 }),
    });
    let steps =
        offsets.map(|offset| offset.map_or(Some(None), |offset| step(offset, key.data_type()).map(Some)));
    if let ([Some(start), Some(end)], Some(values), 0) = (steps, ordinals(key), key.null_count()) {
        let values = if descending { values.iter().map(|value| !value).collect() } else { values };
        return Ok(by_steps([start, end], partitions, values));
    }
    // Bring the keys and the offsets to the largest decimal scale among them.
    let types = offsets.iter().flatten().filter_map(|offset| offset.distance).map(ScalarValue::data_type);
    let digits = types.chain([key.data_type().clone()]).map(|of| fraction_digits(&of)).max().unwrap_or(0);
    let moved = |Offset { distance, sign }| {
        let scale = scale(key, Offset { distance, sign: if descending { -sign } else { sign } }, digits)?;
        Ok(if descending { Box::new(move |row| scale(row).wrapping_neg()) } else { scale })
    };
    let [start, end] = offsets.map(|offset| offset.map(moved).transpose());
    let own: Result<Scale> = moved(Offset { distance: None, sign: 1 });
    Ok(by_search([start?, end?], own?, key.logical_nulls(), partitions))
}

/// The offset in the key's own units, if it is the same for every row.
fn step(offset: Offset<'_>, key: &DataType) -> Option<i128> {
    let units = match (offset.distance, key) {
        (None, _) => 0,
        (Some(&ScalarValue::Int64(Some(units))), _) if key.is_signed_integer() => units.into(),
        (
            Some(&ScalarValue::IntervalMonthDayNano(Some(interval))),
            DataType::Timestamp(TimeUnit::Nanosecond, zone),
        ) if interval.months == 0 && (interval.days == 0 || is_utc(zone.as_deref())) => length(interval),
        _ => return None,
    };
    Some(units * i128::from(offset.sign))
}

/// The fast path. `values` ascend within each partition, so neither end of the frame moves back.
fn by_steps([start, end]: [Option<i128>; 2], mut partitions: Stretches, values: ScalarBuffer<i64>) -> Frames {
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

/// Finds each end of the frame by binary search, because an end can move back: a month before March 31 at 01:00 is
/// earlier than a month before March 30 at 23:00. The range of a row with a NULL key is all the partition's rows with a
/// NULL key.
fn by_search(
    [start, end]: [Option<Scale>; 2],
    own: Scale,
    nulls: Option<NullBuffer>,
    mut partitions: Stretches,
) -> Frames {
    let is_null = move |row| nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
    let mut split = 0;
    each(move |row| {
        let within = partitions.around(row);
        if row == within.start {
            split = partition_point(within.clone(), |other| is_null(other) == is_null(row));
        }
        let alike = if row < split { within.start..split } else { split..within.end };
        if is_null(row) {
            return start.as_ref().map_or(within.start, |_| alike.start)
                ..end.as_ref().map_or(within.end, |_| alike.end);
        }
        let (least, greatest) = (start.as_ref().map(|start| start(row)), end.as_ref().map(|end| end(row)));
        least.map_or(within.start, |least| partition_point(alike.clone(), |other| own(other) < least))
            ..greatest.map_or(within.end, |most| partition_point(alike.clone(), |other| own(other) <= most))
    })
}

/// The first of `rows` for which `is_before` is false.
fn partition_point(mut rows: Range<usize>, is_before: impl Fn(usize) -> bool) -> usize {
    while !rows.is_empty() {
        let middle = rows.start.midpoint(rows.end);
        rows = if is_before(middle) { middle + 1..rows.end } else { rows.start..middle };
    }
    rows.start
}

fn fraction_digits(data_type: &DataType) -> i8 {
    match *data_type {
        DataType::Decimal32(_, digits)
        | DataType::Decimal64(_, digits)
        | DataType::Decimal128(_, digits)
        | DataType::Decimal256(_, digits) => digits,
        _ => 0,
    }
}

/// Each row's key plus the offset, or minus the offset if `sign` is negative.
fn scale(key: &ArrayRef, Offset { distance, sign }: Offset<'_>, digits: i8) -> Result<Scale> {
    if key.data_type().is_temporal() {
        let Some(&ScalarValue::IntervalMonthDayNano(Some(interval))) = distance else {
            return times(key, IntervalMonthDayNano::ZERO);
        };
        return times(key, if sign < 0 { interval.wrapping_neg() } else { interval });
    }
    let distance = distance.unwrap_or(&ScalarValue::Int64(Some(0))).to_array()?;
    if key.data_type().is_floating() {
        let floats =
            |of: &ArrayRef| cast(of, &DataType::Float64).map(|all| all.as_primitive::<Float64Type>().clone());
        let (values, step) = (floats(key)?, floats(&distance)?.value(0) * f64::from(sign));
        let is_real = *key.data_type() == DataType::Float32;
        return Ok(Box::new(move |row| {
            let value = values.value(row);
            float_ordinal(if is_real { (value as f32 + step as f32).into() } else { value + step }).into()
        }));
    }
    let wide = DataType::Decimal256(76, digits);
    let exact = |of: &ArrayRef| cast(of, &wide).map(|all| all.as_primitive::<Decimal256Type>().clone());
    let (values, step) = (exact(key)?, exact(&distance)?.value(0).wrapping_mul(sign.into()));
    Ok(Box::new(move |row| values.value(row).wrapping_add(step)))
}

/// Each row's time plus `interval`, in nanoseconds since 1970. Months and days follow the calendar of the key's zone.
fn times(key: &ArrayRef, interval: IntervalMonthDayNano) -> Result<Scale> {
    let (unit, zone) = match key.data_type() {
        DataType::Timestamp(unit, zone) => (unit_nanos(*unit), zone.as_deref()),
        DataType::Date64 => (unit_nanos(TimeUnit::Millisecond), None),
        _ => (DAY_NANOS, None),
    };
    let (zone, second): (Tz, _) = (zone.unwrap_or("UTC").parse()?, unit_nanos(TimeUnit::Second));
    let counts = cast(key, &DataType::Int64)?.as_primitive::<Int64Type>().clone();
    let calendar = IntervalMonthDayNano { nanoseconds: 0, ..interval };
    Ok(Box::new(move |row| {
        let nanos = i128::from(counts.value(row)) * unit;
        if calendar == IntervalMonthDayNano::ZERO {
            return i256::from_i128(nanos + i128::from(interval.nanoseconds));
        }
        let seconds = nanos.div_euclid(second) as i64;
        // Calendar arithmetic fails for a time that the zone skips or that is out of range. Use the interval's fixed
        // length then.
        let moved = TimestampSecondType::add_month_day_nano(seconds, calendar, zone);
        let shift = moved.map_or(length(calendar), |moved| i128::from(moved - seconds) * second);
        i256::from_i128(nanos + shift + i128::from(interval.nanoseconds))
    }))
}
