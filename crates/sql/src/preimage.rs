//! Turns bounds on an expression, such as `CAST(ts AS DATE)`, into bounds on the column that it reads.
//!
//! This works for expressions that are monotonic in a single column. No inverse function is derived. Instead, a binary
//! search evaluates the expression itself, so the bounds round exactly as the filter does: for an increasing `f`, once
//! `f(p)` is too low, no value up to `p` can match.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{ArrayData, ArrayRef, RecordBatch, make_array};
use arrow::buffer::Buffer;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit, TimestampSecondType};
use arrow::temporal_conversions::{NANOSECONDS, SECONDS_IN_DAY, as_datetime_with_timezone};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, ExprSchemable, Operator, TryCast, ident};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use dorsal_exec::functions::intervals::is_utc;
use dorsal_model::Scalar;

/// Inclusive lower and upper bounds on an [`ordinal`]. `None` means unbounded.
pub(crate) type Span = [Option<i128>; 2];

/// Calendar operations preserve the order of any two times that are at least this many days apart. Adding months can
/// map the 28th to the 31st onto one day while keeping each time of day, and no zone's clock has ever been set back by
/// as much.
const DISORDER_DAYS: i128 = 4;

/// An integer that sorts as the value does. For a column type, it equals the [`Scalar`] in segment statistics.
pub(crate) fn ordinal(value: &ScalarValue) -> Option<i128> {
    use ScalarValue::*;
    let of_float = |float| if let Scalar::Int(int) = Scalar::float(float) { Some(int) } else { None };
    match *value {
        Int16(int) => int.map(Into::into),
        Int32(int) | Date32(int) => int.map(Into::into),
        Int64(int)
        | TimestampSecond(int, _)
        | TimestampMillisecond(int, _)
        | TimestampMicrosecond(int, _)
        | TimestampNanosecond(int, _)
        | DurationSecond(int)
        | DurationMillisecond(int)
        | DurationMicrosecond(int)
        | DurationNanosecond(int) => int.map(Into::into),
        Decimal128(int, ..) => int,
        Float32(float) => of_float(float?.into()),
        Float64(float) => of_float(float?),
        _ => None,
    }
}

/// An expression that keeps or reverses the order of one column.
pub(crate) struct Monotonic {
    /// The column's position in the table.
    pub column: usize,
    pub data_type: DataType,
    /// The operations, from outermost to innermost.
    steps: Vec<Step>,
}

impl Monotonic {
    pub fn of(expr: &Expr, table: &SchemaRef) -> Option<Self> {
        let schema = DFSchema::try_from(table.clone()).ok()?;
        let unqualified = expr.clone().transform(|part| match part {
            Expr::Column(column) => Ok(Transformed::yes(ident(column.name))),
            other => Ok(Transformed::no(other)),
        });
        let expr = unqualified.ok()?.data;
        let (mut steps, mut rest) = (Vec::new(), &expr);
        loop {
            if let Expr::Column(column) = rest {
                let (column, data_type) = (table.index_of(&column.name).ok()?, expr.get_type(&schema).ok()?);
                return Some(Self { column, data_type, steps });
            }
            let (step, operand) = Step::outermost(rest, &schema)?;
            steps.push(step);
            rest = operand;
        }
    }

    /// Bounds that include every column value for which the expression is within `results`.
    pub fn preimage(&self, results: Span) -> Span {
        self.steps.iter().fold(results, |results, step| step.preimage(results))
    }
}

/// A part of the expression, as a function of one operand whose type can be searched.
struct Step {
    function: Arc<dyn PhysicalExpr>,
    input: SchemaRef,
    /// The search stays within this distance from zero.
    reach: i128,
    reverses: bool,
    moves_in_calendar: bool,
    /// The time zones of the step's operand and result.
    zones: Vec<Tz>,
}

impl Step {
    /// The first step of `expr`, and that step's operand.
    fn outermost<'a>(expr: &'a Expr, schema: &DFSchema) -> Option<(Self, &'a Expr)> {
        let (mut operand, mut reverses) = (expr, false);
        let (call, input, reach) = loop {
            let call = operand;
            let (inner, is_reversed) = ordered_operand(call, schema)?;
            (operand, reverses) = (inner, reverses != is_reversed);
            let input = operand.get_type(schema).ok()?;
            if let Some(reach) = reach(&input) {
                break (call, input, reach);
            }
        };
        let types = [input.clone(), call.get_type(schema).ok()?];
        let of_types = types.iter().filter_map(|of| match of {
            DataType::Timestamp(_, zone) => zone.as_deref(),
            _ => None,
        });
        let zones = of_types.chain(named_zone(call)).map(str::parse).collect::<Result<_, _>>().ok()?;
        let moves_in_calendar = moves_in_calendar(call, &input);
        let input = Arc::new(Schema::new(vec![Field::new("operand", input, true)]));
        let of_operand = expr.clone().transform_down(|part| match part == *operand {
            true => Ok(Transformed::yes(ident("operand"))),
            false => Ok(Transformed::no(part)),
        });
        let (of_operand, schema) = (of_operand.ok()?.data, DFSchema::try_from(input.clone()).ok()?);
        let function =
            create_physical_expr(&of_operand, &schema, &ExecutionProps::new(), &Default::default());
        Some((Self { function: function.ok()?, input, reach, reverses, moves_in_calendar, zones }, operand))
    }

    fn preimage(&self, [least, greatest]: Span) -> Span {
        let [at_low_end, at_high_end] = if self.reverses { [greatest, least] } else { [least, greatest] };
        let is_before = |a: i128, b: i128| if self.reverses { a > b } else { a < b };
        let too_low = at_low_end.and_then(|end| self.search(|result| is_before(result, end))[0]);
        let too_high = at_high_end.and_then(|end| self.search(|result| !is_before(end, result))[1]);
        [too_low.map(|low| low + 1 - self.disorder(low)), too_high.map(|high| high - 1 + self.disorder(high))]
    }

    /// Binary search. Returns the greatest operand seen to satisfy `is_low`, and the least operand seen not to.
    fn search(&self, is_low: impl Fn(i128) -> bool) -> Span {
        let (mut from, mut to, mut seen) = (-self.reach, self.reach, [None; 2]);
        while from <= to {
            let middle = from.midpoint(to);
            let found = self.evaluate(middle).map(&is_low);
            if let Some(is_low) = found {
                seen[usize::from(!is_low)] = Some(middle);
            }
            // A failure proves nothing. It is most likely an overflow, so the search turns towards zero.
            if found.unwrap_or(middle < 0) { from = middle + 1 } else { to = middle - 1 }
        }
        seen
    }

    fn evaluate(&self, operand: i128) -> Option<i128> {
        let row = RecordBatch::try_new(self.input.clone(), vec![value_of(operand, self.operand_type())?]);
        let result = self.function.evaluate(&row.ok()?).ok()?.into_array(1).ok()?;
        ordinal(&ScalarValue::try_from_array(&result, 0).ok()?)
    }

    fn operand_type(&self) -> &DataType {
        self.input.field(0).data_type()
    }

    /// The safety margin around `operand`: the distance within which another operand's result may be out of order.
    fn disorder(&self, operand: i128) -> i128 {
        let DataType::Timestamp(unit, _) = self.operand_type() else { return 0 };
        let (second, day) = (operand / per_second(*unit), i128::from(SECONDS_IN_DAY));
        let changes_clock = |zone: &Tz| {
            let offset = |days: i128| {
                let time =
                    as_datetime_with_timezone::<TimestampSecondType>((second + days * day) as i64, *zone)?;
                Some(time.naive_local() - time.naive_utc())
            };
            (-DISORDER_DAYS..=DISORDER_DAYS).any(|days| offset(days) != offset(0))
        };
        match self.moves_in_calendar || self.zones.iter().any(changes_clock) {
            true => DISORDER_DAYS * day * per_second(*unit),
            false => 0,
        }
    }
}

/// The value with this [`ordinal`], in a type that has a [`reach`]. It is built from the ordinal's low bytes.
fn value_of(ordinal: i128, of: &DataType) -> Option<ArrayRef> {
    let bytes = Buffer::from_slice_ref([ordinal]).slice_with_length(0, of.primitive_width()?);
    ArrayData::builder(of.clone()).len(1).add_buffer(bytes).build().ok().map(make_array)
}

fn per_second(unit: TimeUnit) -> i128 {
    match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => NANOSECONDS.into(),
    }
}

/// How far from zero the search may go, or `None` if the type cannot be searched. The range for times stops before
/// calendar functions overflow.
fn reach(of: &DataType) -> Option<i128> {
    const DAYS: i128 = 290 * 365;
    Some(match of {
        DataType::Int16 => i16::MAX.into(),
        DataType::Int32 => i32::MAX.into(),
        DataType::Int64 | DataType::Duration(_) => i64::MAX.into(),
        DataType::Decimal128(digits, _) => 10_i128.pow((*digits).into()) - 1,
        DataType::Date32 => DAYS,
        DataType::Timestamp(unit, _) => DAYS * i128::from(SECONDS_IN_DAY) * per_second(*unit),
        _ => return None,
    })
}

/// The zone of an `AT TIME ZONE`.
fn named_zone(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::ScalarFunction(call) if call.name() == "timezone" => {
            call.args.first()?.as_literal()?.try_as_str()?
        }
        _ => None,
    }
}

/// Whether `expr` adds months, or adds days in a zone where the result may cross a clock change.
fn moves_in_calendar(expr: &Expr, operand: &DataType) -> bool {
    let Expr::BinaryExpr(sum) = expr else { return false };
    let is_local = matches!(operand, DataType::Timestamp(_, zone) if !is_utc(zone.as_deref()));
    match sum.left.as_literal().or(sum.right.as_literal()) {
        Some(ScalarValue::IntervalMonthDayNano(Some(by))) => by.months != 0 || (by.days != 0 && is_local),
        Some(ScalarValue::IntervalYearMonth(_)) => true,
        Some(ScalarValue::IntervalDayTime(_)) => is_local,
        _ => false,
    }
}

/// If `expr` is monotonic in its only non-constant operand, returns that operand and whether the order is reversed.
fn ordered_operand<'a>(expr: &'a Expr, schema: &DFSchema) -> Option<(&'a Expr, bool)> {
    let is_instant = |of: &DataType| matches!(of, DataType::Date32 | DataType::Timestamp(..));
    match expr {
        Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field }) => {
            let (from, to) = (expr.get_type(schema).ok()?, field.data_type());
            let keeps_order = match from {
                DataType::Duration(_) => matches!(to, DataType::Duration(_) | DataType::Interval(_)),
                _ if is_instant(&from) => is_instant(to) || to.is_integer(),
                _ => (from.is_integer() || from.is_decimal()) && to.is_numeric(),
            };
            keeps_order.then_some((expr, false))
        }
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::Plus | Operator::Minus), right }) => {
            let (operand, reverses) = match (left.as_literal(), right.as_literal()) {
                (None, Some(_)) => (&**left, false),
                (Some(_), None) => (&**right, *op == Operator::Minus),
                _ => return None,
            };
            is_instant(&operand.get_type(schema).ok()?).then_some((operand, reverses))
        }
        Expr::ScalarFunction(call) => {
            let mut variables =
                call.args.iter().enumerate().filter(|(_, argument)| argument.as_literal().is_none());
            let ((position, operand), None) = (variables.next()?, variables.next()) else { return None };
            let is_of_instant = is_instant(&operand.get_type(schema).ok()?);
            let keeps_order = match (call.name(), position) {
                ("date_trunc" | "date_bin" | "timezone", 1) => is_of_instant,
                ("to_unixtime" | "to_date" | "to_local_time", 0) => is_of_instant,
                ("date_part", 1) => {
                    let part = call.args[0].as_literal()?.try_as_str()??.to_ascii_lowercase();
                    is_of_instant && matches!(&*part, "year" | "epoch")
                }
                ("interval_length" | "interval_epoch" | "to_interval" | "canonical_nan", 0) => true,
                _ => false,
            };
            keeps_order.then_some((operand, false))
        }
        _ => None,
    }
}
