//! `time_bucket` and the functions of gap filling, which all take a width, times, and perhaps an origin and a time zone.

use std::cell::Cell;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, TimestampNanosecondArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::TimeUnit::Nanosecond;
use arrow::datatypes::{DataType, Field, IntervalMonthDayNano, IntervalUnit, TimestampNanosecondType};
use datafusion::common::{ScalarValue, exec_datafusion_err, exec_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use super::grid::{DAY, Grid, Width, month_of, start_of_month};
use super::growth::admit;
use super::intervals::fixed_length;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Bucketing {
    /// DuckDB's function, whose weeks start on a Monday.
    TimeBucket,
    /// What the user writes. The binder replaces it with `Bin`, and adds the missing groups.
    GapFill,
    Bin,
    /// Lists the bins that overlap the times from its first up to its second.
    BinsBetween,
}

const PLAIN_TIME: DataType = DataType::Timestamp(Nanosecond, None);

impl Bucketing {
    pub const fn name(self) -> &'static str {
        match self {
            Self::TimeBucket => "time_bucket",
            Self::GapFill => "date_bin_gapfill",
            Self::Bin => "gapfill_bin",
            Self::BinsBetween => "gapfill_bins",
        }
    }

    pub fn function(self) -> Arc<ScalarUDF> {
        Arc::new(Declared { kind: self, signature: Signature::user_defined(Volatility::Immutable) }.into())
    }

    /// The name that the user wrote.
    fn written(self) -> &'static str {
        if self == Self::TimeBucket { self.name() } else { Self::GapFill.name() }
    }

    fn times(self) -> usize {
        if self == Self::BinsBetween { 2 } else { 1 }
    }

    /// `None` if an argument is NULL.
    fn grid(self, width: &ScalarValue, options: &[&ScalarValue]) -> Result<Option<Grid>> {
        let name = self.written();
        let (&ScalarValue::IntervalMonthDayNano(Some(width)), false) =
            (width, options.iter().any(|one| one.is_null()))
        else {
            return Ok(None);
        };
        let months = width.months;
        let width = match (months, fixed_length(IntervalMonthDayNano { months: 0, ..width })) {
            (0, Some(nanos @ 1..)) => Width::Nanos(nanos),
            (1.., Some(0)) => Width::Months(months),
            _ => {
                return exec_err!(
                    "the width of {name} must be positive, and either whole months or have no months"
                );
            }
        };
        let (mut origin, mut zone) = (None, None);
        for &option in options {
            let is_repeated = if let Some(named) =
                option.try_as_str().flatten().and_then(|text| text.parse().ok())
            {
                zone.replace(named).is_some()
            } else if let Ok(ScalarValue::TimestampNanosecond(Some(time), _)) = option.cast_to(&PLAIN_TIME) {
                origin.replace(time).is_some()
            } else {
                return exec_err!(
                    "{name} takes a time zone such as 'Europe/Paris' or an origin, and '{option}' is neither"
                );
            };
            if is_repeated {
                return exec_err!("{name} takes one time zone and one origin at most");
            }
        }
        // DuckDB counts from 1 January 2000, or from the Monday after it.
        let origin = origin.unwrap_or(match (self, width) {
            (Self::TimeBucket, Width::Months(_)) => 10_957 * DAY,
            (Self::TimeBucket, Width::Nanos(_)) => 10_959 * DAY,
            _ => 0,
        });
        if months > 0 && start_of_month(month_of(origin)) != Some(origin) {
            return exec_err!("with a width of months, the origin of {name} must be the start of a month");
        }
        Ok(Some(Grid { width, origin, zone }))
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Declared {
    kind: Bucketing,
    signature: Signature,
}

impl ScalarUDFImpl for Declared {
    fn name(&self) -> &str {
        self.kind.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        let is_open = |of: &DataType| of.is_string() || of.is_null();
        let coerced = types.iter().enumerate().map(|(at, of)| match of {
            _ if at == 0 => (is_open(of) || matches!(of, DataType::Interval(_)))
                .then_some(DataType::Interval(IntervalUnit::MonthDayNano)),
            DataType::Timestamp(_, zone) => Some(DataType::Timestamp(Nanosecond, zone.clone())),
            _ if at > self.kind.times() && is_open(of) => Some(DataType::Utf8),
            _ => (is_open(of) || *of == DataType::Date32).then_some(PLAIN_TIME),
        });
        match coerced.collect::<Option<Vec<_>>>().filter(|all| all.len() > self.kind.times()) {
            Some(all) => Ok(all),
            None => plan_err!("write {}(width, time [, origin] [, zone])", self.kind.written()),
        }
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(if self.kind == Bucketing::BinsBetween {
            DataType::new_list(types[1].clone(), true)
        } else {
            types[1].clone()
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (name, (times, options)) = (self.kind.written(), call.args[1..].split_at(self.kind.times()));
        let constants = call.args[..1].iter().chain(options).map(|argument| match argument {
            ColumnarValue::Scalar(value) => Ok(value),
            ColumnarValue::Array(_) => {
                exec_err!("the width, origin and time zone of {name} must be constants")
            }
        });
        let constants = constants.collect::<Result<Vec<_>>>()?;
        let Some(grid) = self.kind.grid(constants[0], &constants[1..])? else {
            return ScalarValue::try_new_null(call.return_type()).map(ColumnarValue::Scalar);
        };
        let times = times.iter().map(|time| time.to_array(call.number_rows)).collect::<Result<Vec<_>>>()?;
        let times: Vec<_> = times.iter().map(|time| time.as_primitive::<TimestampNanosecondType>()).collect();
        if let [from, to] = times[..] {
            return lists(&grid, from, to).map(ColumnarValue::from);
        }
        let last = Cell::new(None);
        let floor = |time| {
            last.set(grid.floor_near(time, last.get()));
            last.get()
                .ok_or_else(|| exec_datafusion_err!("a bucket of {name} is out of the range of TIMESTAMP"))
        };
        let starts: TimestampNanosecondArray = times[0].try_unary(floor)?;
        Ok(ColumnarValue::Array(Arc::new(starts.with_data_type(times[0].data_type().clone()))))
    }
}

fn lists(grid: &Grid, from: &TimestampNanosecondArray, to: &TimestampNanosecondArray) -> Result<ArrayRef> {
    let spans = || from.iter().zip(to).map(|(from, to)| from.zip(to).filter(|(from, to)| from < to));
    let count: f64 =
        spans().flatten().map(|(from, to)| to.abs_diff(from) as f64 / grid.least_width() as f64 + 1.0).sum();
    let _memory = admit((count * 8.0) as usize, Bucketing::GapFill.name())?;
    if count > f64::from(i32::MAX / 2) {
        return exec_err!("a gap has over a billion buckets; narrow the WHERE, or widen the buckets");
    }
    let (mut starts, mut ends) = (Vec::new(), vec![0]);
    for span in spans() {
        let first = starts.len();
        starts.extend(span.into_iter().flat_map(|(from, to)| grid.descending(from, to)));
        starts[first..].reverse();
        ends.push(starts.len() as i32);
    }
    let (of, nulls) = (from.data_type(), NullBuffer::union(from.nulls(), to.nulls()));
    let starts = Arc::new(TimestampNanosecondArray::from(starts).with_data_type(of.clone()));
    Ok(Arc::new(ListArray::new(
        Field::new_list_field(of.clone(), true).into(),
        OffsetBuffer::new(ends.into()),
        starts,
        nulls,
    )))
}
