//! Lengths and arithmetic of intervals, by PostgreSQL's rules.
//!
//! SQL's `INTERVAL` is two types in Arrow. A literal is an *interval* of months, days and nanoseconds.
//! The difference of two timestamps is a *duration*, which is one count of some unit.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, PrimitiveArray};
use arrow::compute::{cast, try_binary};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal128Type, Float64Type, Int64Type, IntervalMonthDayNano,
    IntervalMonthDayNanoType, TimeUnit,
};
use arrow::error::ArrowError;
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;

use super::Internal;

pub const DAY_NANOS: i128 = 86_400 * SECOND_NANOS;
const SECOND_NANOS: i128 = 1_000_000_000;
const MONTH_DAYS: i128 = 30;

/// The nanoseconds of an interval or a duration, or those since midnight of a time, as a `DECIMAL(38,0)`.
pub const INTERVAL_LENGTH: Internal = Internal::new("interval_length", |arguments| match arguments {
    [values] if is_elapsed(values.data_type()) || is_time(values.data_type()) => Some(lengths(values)),
    _ => None,
});

/// Converts a duration to an interval of whole days and a remainder. Arrow's cast would turn 10 days into 240 hours.
pub const TO_INTERVAL: Internal = Internal::new("to_interval", |arguments| match arguments {
    [values] if is_elapsed(values.data_type()) => Some(intervals(values).map(|all| Arc::new(all) as _)),
    _ => None,
})
.infix("");

/// The seconds of an interval, where each whole year has 365.25 days.
pub const INTERVAL_EPOCH: Internal = Internal::new("interval_epoch", |arguments| match arguments {
    [values] if is_elapsed(values.data_type()) => Some(intervals(values).map(|all| {
        let nanos =
            |one: IntervalMonthDayNano| length(one) + i128::from(one.months / 12) * DAY_NANOS * 21 / 4;
        Arc::new(all.unary::<_, Float64Type>(|one| nanos(one) as f64 / SECOND_NANOS as f64)) as _
    })),
    _ => None,
});

/// Takes an interval or a duration and a number, in either order.
pub const MULTIPLY: Internal = Internal::new("interval_multiply", |arguments| match arguments {
    [values, by] | [by, values] if can_scale(values.data_type(), by.data_type()) => {
        Some(scale_all(values, by, |whole| Factor::Ratio(whole, 1), Factor::Times))
    }
    _ => None,
})
.infix(" * ");

pub const DIVIDE: Internal = Internal::new("interval_divide", |arguments| match arguments {
    [values, by] if can_scale(values.data_type(), by.data_type()) => {
        Some(scale_all(values, by, |whole| Factor::Ratio(1, whole), Factor::Over))
    }
    _ => None,
})
.infix(" / ");

pub(super) const ALL: [Internal; 5] = [INTERVAL_LENGTH, TO_INTERVAL, INTERVAL_EPOCH, MULTIPLY, DIVIDE];

/// Whether it is an interval or a duration.
pub fn is_elapsed(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Interval(_) | DataType::Duration(_))
}

pub fn is_time(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Time32(_) | DataType::Time64(_))
}

/// Whether a value of type `value` can be multiplied and divided by a value of type `by`.
pub fn can_scale(value: &DataType, by: &DataType) -> bool {
    is_elapsed(value) && (by.is_numeric() || by.is_null())
}

/// The interval's length in nanoseconds. A month counts as 30 days, and a day as 24 hours.
pub fn length(interval: IntervalMonthDayNano) -> i128 {
    let [months, days, nanos] = parts(interval);
    (months * MONTH_DAYS + days) * DAY_NANOS + nanos
}

/// The interval's length in nanoseconds, with days of 24 hours. `None` if it has months, or is too long.
pub fn fixed_length(interval: IntervalMonthDayNano) -> Option<i64> {
    i64::try_from(length(interval)).ok().filter(|_| interval.months == 0)
}

/// Whether timestamps of this zone are on the clocks of UTC, where every day has 24 hours.
pub fn is_utc(zone: Option<&str>) -> bool {
    matches!(zone, None | Some("UTC" | "+00:00"))
}

pub(super) fn parts(interval: IntervalMonthDayNano) -> [i128; 3] {
    [interval.months.into(), interval.days.into(), interval.nanoseconds.into()]
}

pub(crate) fn unit_nanos(unit: TimeUnit) -> i128 {
    match unit {
        TimeUnit::Second => SECOND_NANOS,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    }
}

fn counts(values: &dyn Array) -> Result<Int64Array> {
    Ok(cast(values, &DataType::Int64)?.as_primitive().clone())
}

pub(super) fn lengths(values: &ArrayRef) -> Result<ArrayRef> {
    let lengths: PrimitiveArray<Decimal128Type> = match *values.data_type() {
        DataType::Duration(unit) | DataType::Time32(unit) | DataType::Time64(unit) => {
            let unit = unit_nanos(unit);
            counts(values)?.unary(|count| i128::from(count) * unit)
        }
        _ => intervals(values)?.unary(length),
    };
    Ok(Arc::new(lengths.with_data_type(DataType::Decimal128(38, 0))))
}

fn intervals(values: &ArrayRef) -> Result<PrimitiveArray<IntervalMonthDayNanoType>> {
    let &DataType::Duration(unit) = values.data_type() else {
        return Ok(cast(values, &IntervalMonthDayNanoType::DATA_TYPE)?.as_primitive().clone());
    };
    counts(values)?.try_unary(|count| {
        let nanos = i128::from(count) * unit_nanos(unit);
        Ok(IntervalMonthDayNano::new(0, fit(nanos / DAY_NANOS)?, fit(nanos % DAY_NANOS)?))
    })
}

fn fit<T: TryFrom<i128>>(count: i128) -> Result<T> {
    count.try_into().map_err(|_| exec_datafusion_err!("overflow: the INTERVAL is out of range"))
}

/// A multiplier or divisor. Integers use `Ratio`, so that they scale exactly.
#[derive(Clone, Copy)]
pub(super) enum Factor {
    Ratio(i128, i128),
    Times(f64),
    Over(f64),
}

impl Factor {
    /// The whole part and the fraction of the scaled count.
    fn apply(self, count: i128) -> Result<(i128, f64)> {
        let scaled = match self {
            Self::Ratio(_, 0) | Self::Over(0.0) => return exec_err!("an INTERVAL is divided by zero"),
            Self::Ratio(times, over) => {
                let product = count.saturating_mul(times);
                return Ok((product / over, (product % over) as f64 / over as f64));
            }
            Self::Times(times) => count as f64 * times,
            Self::Over(over) => count as f64 / over,
        };
        match scaled.is_finite() {
            true => Ok((scaled as i128, scaled.fract())),
            false => exec_err!("an INTERVAL cannot be infinite or NaN"),
        }
    }

    fn rounded(self, count: i128) -> Result<i128> {
        self.apply(count).map(|(whole, fraction)| whole.saturating_add(fraction.round() as i128))
    }
}

/// Scales an interval. A fraction of a month carries into the days, and a fraction of a day into the time.
pub(super) fn scale([months, days, nanos]: [i128; 3], factor: Factor) -> Result<IntervalMonthDayNano> {
    let ((months, month_fraction), (days, day_fraction)) = (factor.apply(months)?, factor.apply(days)?);
    // Round to microseconds, so that 0.1 days is exactly 144 minutes.
    let to_nanos = |days: f64| (days * (DAY_NANOS / 1000) as f64).round() as i128 * 1000;
    let from_months = to_nanos(month_fraction * MONTH_DAYS as f64);
    let rest = from_months % DAY_NANOS + to_nanos(day_fraction);
    let days = days.saturating_add(from_months / DAY_NANOS + rest / DAY_NANOS);
    let nanos = factor.rounded(nanos)?.saturating_add(rest % DAY_NANOS);
    Ok(IntervalMonthDayNano::new(fit(months)?, fit(days)?, fit(nanos)?))
}

fn scale_all(
    values: &ArrayRef,
    by: &ArrayRef,
    whole: fn(i128) -> Factor,
    float: fn(f64) -> Factor,
) -> Result<ArrayRef> {
    match by.data_type().is_signed_integer() {
        true => scale_by(values, &counts(by)?, |by| whole(by.into())),
        false => scale_by(values, cast(by, &DataType::Float64)?.as_primitive::<Float64Type>(), float),
    }
}

/// A duration stays a duration, which clients read as a time difference.
fn scale_by<T: ArrowPrimitiveType>(
    values: &ArrayRef,
    by: &PrimitiveArray<T>,
    factor: impl Fn(T::Native) -> Factor,
) -> Result<ArrayRef> {
    if let DataType::Duration(_) = values.data_type() {
        let one = |count: i64, by| factor(by).rounded(count.into()).and_then(fit).map_err(ArrowError::from);
        return Ok(cast(&try_binary::<_, _, _, Int64Type>(&counts(values)?, by, one)?, values.data_type())?);
    }
    let one = |interval, by| scale(parts(interval), factor(by)).map_err(ArrowError::from);
    Ok(Arc::new(try_binary::<_, _, _, IntervalMonthDayNanoType>(&intervals(values)?, by, one)?))
}
