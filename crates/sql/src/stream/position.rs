//! Which times in a stream's query put rows in the order of their windows.
//!
//! A stream that looks back never computes a window again for a change in a later one. So `lag` and `ASOF JOIN` must go by
//! such a time. `ts` is one, but `ts + n * INTERVAL '1 second'` and the hour of the day are not.

use arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, Operator};
use dorsal_exec::functions::intervals::{DAY_NANOS, fixed_length, is_utc};
use dorsal_model::WindowGrid;

use crate::estimate::nanoseconds;
use crate::markers::SPELLED;

const DAY: i64 = DAY_NANOS as i64;
/// Every time zone differs from UTC by a multiple of a quarter of an hour.
const ZONE_STEP: i64 = DAY / 96;

/// Describes a time that is never NULL, and that lies in its row's window once `shift` is subtracted. If windows overlap, it
/// is then the window's start.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Position {
    shift: i64,
    /// A bucket whose length divides all of these lies within one window.
    multiples: [i64; 4],
}

impl Position {
    pub fn within(grid: &WindowGrid) -> Self {
        let clock = if grid.zone_name().is_some() { ZONE_STEP } else { 0 };
        Self { shift: 0, multiples: [grid.size, grid.slide, grid.offset, clock] }
    }

    pub fn end(grid: &WindowGrid) -> Self {
        Self { shift: if grid.windows_per_row() > 1 { grid.size } else { 1 }, ..Self::within(grid) }
    }

    /// Whether a row whose `other` time is before this one, or equal to it unless `is_strict`, is in no later window.
    pub fn bounds(self, other: Self, is_strict: bool) -> bool {
        self.shift.saturating_sub(other.shift) <= is_strict.into()
    }

    /// `column` gives the position of an expression that is a column.
    pub fn of(expr: &Expr, column: &impl Fn(&Expr) -> Option<Self>) -> Option<Self> {
        let (mut expr, mut steps) = (expr, Vec::new());
        while let Some((step, operand)) = Step::of(expr) {
            steps.push(step);
            expr = operand;
        }
        steps.into_iter().rev().try_fold(column(expr)?, |own, step| match step {
            Step::Shift(by) => Some(Self { shift: own.shift.checked_add(by)?, ..own }),
            Step::Bucket(length) => {
                (own.shift == 0 && length > 0 && own.multiples.iter().all(|one| one % length == 0))
                    .then_some(own)
            }
        })
    }
}

/// An operation on a time.
enum Step {
    Shift(i64),
    Bucket(i64),
}

impl Step {
    /// For buckets that are counted from some midnight, and not from the epoch.
    fn from_midnight(length: i64) -> Option<Self> {
        (DAY.checked_rem(length)? == 0).then_some(Self::Bucket(length))
    }

    /// The outermost operation of `expr`, and the time that it takes.
    fn of(expr: &Expr) -> Option<(Self, &Expr)> {
        Some(match expr {
            Expr::Alias(alias) => (Self::Shift(0), &alias.expr),
            Expr::Cast(Cast { expr: time, field }) => match field.data_type() {
                DataType::Date32 => (Self::Bucket(DAY), time),
                DataType::Timestamp(TimeUnit::Nanosecond, zone) if is_utc(zone.as_deref()) => {
                    (Self::Shift(0), time)
                }
                _ => return None,
            },
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Plus, right }) => match length(left) {
                Some(by) => (Self::Shift(by), right),
                None => (Self::Shift(length(right)?), left),
            },
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Minus, right }) => {
                (Self::Shift(length(right)?.checked_neg()?), left)
            }
            Expr::ScalarFunction(call) => match (call.name(), &call.args[..]) {
                (SPELLED, [time]) => (Self::Shift(0), time),
                ("date_bin", [unit, time]) => (Self::Bucket(length(unit)?), time),
                ("time_bucket", [unit, time]) => (Self::from_midnight(length(unit)?)?, time),
                ("date_trunc", [unit, time]) => {
                    (Self::from_midnight(nanoseconds(unit.as_literal()?)? as i64)?, time)
                }
                _ => return None,
            },
            // The aggregate is of one window's rows.
            Expr::AggregateFunction(call)
                if ["min", "max", "first_value", "last_value"].contains(&call.func.name())
                    && call.params.filter.is_none() =>
            {
                (Self::Shift(0), call.params.args.first()?)
            }
            _ => return None,
        })
    }
}

/// The nanoseconds in a constant interval that has no months.
fn length(interval: &Expr) -> Option<i64> {
    let constant = interval.as_literal().filter(|value| !value.data_type().is_numeric())?;
    match constant.cast_to(&DataType::Interval(IntervalUnit::MonthDayNano)).ok()? {
        ScalarValue::IntervalMonthDayNano(Some(parts)) => fixed_length(parts),
        _ => None,
    }
}
