//! Small scalar functions that DataFusion lacks.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Float64Array, Int64Array, StringArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Float64Type, TimeUnit, TimestampNanosecondType};
use datafusion::common::exec_err;
use datafusion::error::Result;
use itertools::izip;

use super::Internal;
use super::grid::{DAY, month_of};

/// The binder replaces these two with window functions, so they only have to give the right types.
pub const LOCF: Internal = Internal::new("locf", |arguments| match arguments {
    [value] => Some(Ok(value.clone())),
    _ => None,
})
.making_nulls();
pub const INTERPOLATE: Internal =
    Internal::new("interpolate", |arguments| with_floats(arguments, |values| Arc::new(values.clone())))
        .making_nulls();

const SIGN: Internal = Internal::new("sign", |arguments| {
    with_floats(arguments, |values| {
        Arc::new(Int64Array::from_unary(values, |value| i64::from(value > 0.0) - i64::from(value < 0.0)))
    })
});
const IS_FINITE: Internal = Internal::new("isfinite", |arguments| {
    with_floats(arguments, |values| Arc::new(BooleanArray::from_unary(values, f64::is_finite)))
});
const IS_INFINITE: Internal = Internal::new("isinf", |arguments| {
    with_floats(arguments, |values| Arc::new(BooleanArray::from_unary(values, f64::is_infinite)))
});

const DATE_DIFF: Internal = Internal::new("date_diff", |arguments| {
    let is_time = |time: &ArrayRef| {
        matches!(
            time.data_type(),
            DataType::Date32 | DataType::Timestamp(..) | DataType::Utf8 | DataType::Null
        )
    };
    let [unit, from, to] = arguments else { return None };
    (is_time(from) && is_time(to)).then_some(unit.as_string_opt()?).map(|units| date_diff(units, from, to))
});

const EPOCHS: [Internal; 3] = [
    Internal::new("epoch_ms", |arguments| epoch(arguments, TimeUnit::Millisecond)),
    Internal::new("epoch_us", |arguments| epoch(arguments, TimeUnit::Microsecond)),
    Internal::new("epoch_ns", |arguments| epoch(arguments, TimeUnit::Nanosecond)),
];

pub(super) fn all() -> impl Iterator<Item = Internal> {
    [LOCF, INTERPOLATE, SIGN, IS_FINITE, IS_INFINITE, DATE_DIFF].into_iter().chain(EPOCHS)
}

/// Turns a time into a count of units since 1970, and such a count into a time.
fn epoch(arguments: &[ArrayRef], unit: TimeUnit) -> Option<Result<ArrayRef>> {
    let [values] = arguments else { return None };
    let to = match values.data_type() {
        DataType::Date32 | DataType::Timestamp(..) | DataType::Null => DataType::Int64,
        DataType::Int32 | DataType::Int64 => DataType::Timestamp(TimeUnit::Nanosecond, None),
        _ => return None,
    };
    Some(converted(values, &DataType::Timestamp(unit, None)).and_then(|times| converted(&times, &to)))
}

fn converted(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(values, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

fn with_floats(arguments: &[ArrayRef], apply: fn(&Float64Array) -> ArrayRef) -> Option<Result<ArrayRef>> {
    let [values] = arguments else { return None };
    let is_number = values.data_type().is_numeric() || values.data_type().is_null();
    is_number.then(|| Ok(apply(converted(values, &DataType::Float64)?.as_primitive::<Float64Type>())))
}

/// The number of boundaries of each unit between two times. As in DuckDB, weeks are the days divided by seven.
fn date_diff(units: &StringArray, from: &ArrayRef, to: &ArrayRef) -> Result<ArrayRef> {
    let as_times = |times| converted(times, &DataType::Timestamp(TimeUnit::Nanosecond, None));
    let (from, to) = (as_times(from)?, as_times(to)?);
    let (mut known, mut counts) = (("day", Unit::Nanos(DAY)), Vec::with_capacity(from.len()));
    for (unit, from, to) in izip!(
        units,
        from.as_primitive::<TimestampNanosecondType>(),
        to.as_primitive::<TimestampNanosecondType>()
    ) {
        if let Some(name) = unit.filter(|&name| name != known.0) {
            known = (name, Unit::named(name)?);
        }
        counts.push(unit.and(from.zip(to)).map(|(from, to)| known.1.count(from, to)));
    }
    Ok(Arc::new(Int64Array::from(counts)))
}

#[derive(Clone, Copy)]
enum Unit {
    Months(i32),
    Week,
    Nanos(i64),
}

impl Unit {
    fn named(name: &str) -> Result<Self> {
        Ok(match name.to_lowercase().trim_end_matches('s') {
            "year" => Self::Months(12),
            "quarter" => Self::Months(3),
            "month" => Self::Months(1),
            "week" => Self::Week,
            "day" => Self::Nanos(DAY),
            "hour" => Self::Nanos(DAY / 24),
            "minute" => Self::Nanos(60_000_000_000),
            "second" => Self::Nanos(1_000_000_000),
            "millisecond" => Self::Nanos(1_000_000),
            "microsecond" => Self::Nanos(1_000),
            _ => return exec_err!("date_diff has no unit '{name}'; write one from 'microsecond' to 'year'"),
        })
    }

    fn count(self, from: i64, to: i64) -> i64 {
        match self {
            Self::Months(months) => (month_of(to) / months - month_of(from) / months).into(),
            Self::Week => Self::Nanos(DAY).count(from, to) / 7,
            Self::Nanos(nanos) => to.div_euclid(nanos) - from.div_euclid(nanos),
        }
    }
}
