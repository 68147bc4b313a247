//! About how many bytes each growing function returns for one row.

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, IntervalMonthDayNanoType, IntervalUnit, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;
use dorsal_vector::{CHUNK_BYTES, value_sizes};
use regex::RegexBuilder;

use crate::functions::intervals::{DAY_NANOS, length, unit_nanos};

/// The least that an item adds to a list.
const ITEM_BYTES: f64 = 4.0;

/// Floats cannot overflow, whatever a user multiplies.
pub(super) type Estimate = fn(&Row<'_>) -> f64;

pub(super) fn of(function: &str) -> Option<Estimate> {
    Some(match function {
        "repeat" => |row| row.size(0) * row.number(1),
        // A character of the filling has up to four bytes.
        "lpad" | "rpad" => |row| row.size(0) + row.number(1) * row.size(2).clamp(1.0, 4.0),
        "replace" => |row| replaced(row, |text, sought| Some(text.matches(sought).count())),
        "regexp_replace" => regexp_replaced,
        "array_repeat" => |row| (row.size(0) + ITEM_BYTES) * row.number(1),
        "array_resize" => |row| row.size(0) + (row.size(2) + 2.0 * ITEM_BYTES) * row.number(1),
        "array_to_string" => |row| row.size(0) * 3.0 + row.items(0) * (row.size(1) + row.size(2)),
        "array_replace_all" | "array_replace_n" => |row| row.size(0) + row.items(0) * row.size(2),
        "concat" | "concat_ws" | "make_array" | "array_concat" => joined,
        "range" | "generate_series" => series,
        _ => return None,
    })
}

/// A few arguments are each bounded already, and measuring them would slow down the usual calls.
fn joined(row: &Row<'_>) -> f64 {
    match row.arguments.len() {
        ..=4 => 0.0,
        // The first argument of `concat_ws` stands between all others.
        count => (0..count).map(|at| row.size(at) + row.size(0)).sum(),
    }
}

fn series(row: &Row<'_>) -> f64 {
    let (span, step) = match row.arguments.len() {
        1 => (row.number(0), 1.0),
        2 => (row.number(1) - row.number(0), 1.0),
        _ => (row.number(1) - row.number(0), row.number(2)),
    };
    let has_null = row.arguments.iter().any(|argument| argument.values.is_null(argument.at(row.row)));
    if step == 0.0 || has_null { 0.0 } else { span / step * 8.0 }
}

/// `count` finds the number of matches. It is called only if the worst case, a match at every byte, would be large.
fn replaced(row: &Row<'_>, count: impl Fn(&str, &str) -> Option<usize>) -> f64 {
    let with = |matches: f64| row.size(0) + matches * row.size(2);
    let worst = with(row.size(0) + 1.0);
    if worst <= CHUNK_BYTES as f64 {
        return worst;
    }
    let matches = row.text(0).zip(row.text(1)).and_then(|(text, sought)| count(&text, &sought));
    with(matches.unwrap_or(0) as f64)
}

fn regexp_replaced(row: &Row<'_>) -> f64 {
    let count = |text: &str, pattern: &str| {
        let flags = row.text(3).unwrap_or_default();
        let mut pattern = RegexBuilder::new(pattern);
        pattern.case_insensitive(flags.contains('i')).multi_line(flags.contains('m'));
        let pattern = pattern.dot_matches_new_line(flags.contains('s')).build().ok()?;
        Some(pattern.find_iter(text).take(if flags.contains('g') { usize::MAX } else { 1 }).count())
    };
    // Each reference to a group may copy the whole text.
    let references = match row.size(0) * row.size(2) > CHUNK_BYTES as f64 {
        true => row.text(2).map_or(0, |with| with.matches(['\\', '$']).count()) as f64,
        false => row.size(2) / 2.0,
    };
    replaced(row, count) + references * row.size(0)
}

/// The estimate for all rows of a call.
pub(super) fn total(estimate: Estimate, arguments: &[ColumnarValue], rows: usize) -> Result<usize> {
    let arrays = arguments.iter().map(|argument| match argument {
        ColumnarValue::Array(values) => Ok(values.clone()),
        ColumnarValue::Scalar(value) => value.to_array(),
    });
    let arrays = arrays.collect::<Result<Vec<_>>>()?;
    let arguments = arrays.iter().map(Argument::new).collect::<Result<Vec<_>>>()?;
    Ok((0..rows).map(|row| estimate(&Row { arguments: &arguments, row }).max(0.0)).sum::<f64>() as usize)
}

struct Argument<'a> {
    values: &'a ArrayRef,
    sizes: Box<dyn Fn(usize) -> usize + 'a>,
    /// For integers, times and intervals: the values, and the factor that turns times into nanoseconds.
    numbers: Option<(Int64Array, f64)>,
}

impl<'a> Argument<'a> {
    fn new(values: &'a ArrayRef) -> Result<Self> {
        let counts = |factor: i128| -> Result<_> {
            Ok(Some((cast(values, &DataType::Int64)?.as_primitive().clone(), factor as f64)))
        };
        let numbers = match values.data_type() {
            integer if integer.is_integer() => counts(1)?,
            DataType::Date32 => counts(DAY_NANOS)?,
            DataType::Date64 => counts(unit_nanos(TimeUnit::Millisecond))?,
            DataType::Timestamp(unit, _) => counts(unit_nanos(*unit))?,
            DataType::Interval(IntervalUnit::MonthDayNano) => {
                let nanos = |interval| length(interval).clamp(i64::MIN.into(), i64::MAX.into()) as i64;
                Some((values.as_primitive::<IntervalMonthDayNanoType>().unary(nanos), 1.0))
            }
            _ => None,
        };
        Ok(Self { values, sizes: value_sizes(values), numbers })
    }

    /// A constant has one value for all rows.
    fn at(&self, row: usize) -> usize {
        row.min(self.values.len() - 1)
    }
}

/// One row's arguments, by position. An argument that is NULL or missing counts as zero.
pub(super) struct Row<'a> {
    arguments: &'a [Argument<'a>],
    row: usize,
}

impl Row<'_> {
    fn get(&self, position: usize) -> Option<(&Argument<'_>, usize)> {
        let argument = self.arguments.get(position)?;
        Some((argument, argument.at(self.row))).filter(|&(_, at)| argument.values.is_valid(at))
    }

    fn size(&self, position: usize) -> f64 {
        self.get(position).map_or(0.0, |(argument, at)| (argument.sizes)(at) as f64)
    }

    fn number(&self, position: usize) -> f64 {
        let number = |(argument, at): (&Argument<'_>, _)| {
            argument.numbers.as_ref().map(|(numbers, factor)| numbers.value(at) as f64 * factor)
        };
        self.get(position).and_then(number).unwrap_or(0.0)
    }

    /// The most items that a list of this size can have.
    fn items(&self, position: usize) -> f64 {
        self.size(position) / ITEM_BYTES
    }

    fn text(&self, position: usize) -> Option<String> {
        let (argument, at) = self.get(position)?;
        Some(ScalarValue::try_from_array(argument.values, at).ok()?.try_as_str()??.into())
    }
}
