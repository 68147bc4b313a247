//! Compares dates, timestamps and text without dropping a time of day, or failing on a distant date.
//!
//! A `DATE` has a wider range than a `TIMESTAMP`, and a `TIMESTAMP` has a finer resolution, so a cast in either
//! direction can go wrong. Instead, a constant in a comparison is replaced with the nearest value of the other
//! operand's type.

use arrow::array::timezone::Tz;
use arrow::compute::kernels::cast_utils::string_to_datetime;
use arrow::datatypes::{DataType, IntervalMonthDayNano, IntervalUnit, TimeUnit};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, binary_expr, cast, lit, not};
use dorsal_exec::functions::intervals::{DAY_NANOS, is_utc};

use super::operand::{Operand, Use};

const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Nanosecond, None);

/// The common type when text is combined with dates and times. It is a `TIMESTAMP` if the text has a time of day.
pub(super) fn common_type(operands: &[Operand], used: Use) -> Option<DataType> {
    let (texts, others): (Vec<_>, Vec<_>) = operands.iter().partition(|one| one.data_type.is_string());
    let types = || others.iter().map(|one| &one.data_type);
    if texts.is_empty() || others.is_empty() {
        return None;
    }
    if types().all(|of| matches!(of, DataType::Interval(_) | DataType::Duration(_))) {
        return Some(DataType::Interval(IntervalUnit::MonthDayNano));
    }
    if types().all(|of| matches!(of, DataType::Time64(_))) {
        return Some(DataType::Time64(TimeUnit::Nanosecond));
    }
    if !types().all(|of| matches!(of, DataType::Date32 | DataType::Timestamp(..))) {
        return None;
    }
    let zoned =
        types().filter_map(|of| if let DataType::Timestamp(_, zone) = of { Some(zone) } else { None }).max();
    let instants = texts.iter().map(|text| instant(text.expr)).collect::<Option<Vec<_>>>();
    Some(match (zoned, instants) {
        (Some(zone), _) => DataType::Timestamp(TimeUnit::Nanosecond, zone.clone()),
        (None, Some(instants)) if instants.iter().all(|nanos| nanos % DAY_NANOS == 0) => DataType::Date32,
        (None, Some(_)) => TIMESTAMP,
        // Microseconds cover the range of every date that text can express.
        (None, None) if used == Use::Compared => DataType::Timestamp(TimeUnit::Microsecond, None),
        (None, None) => return None,
    })
}

/// Whether to leave a value uncast although the common type differs, so that [`compare`] or DataFusion handles it.
pub(super) fn compares_as_it_is(from: &DataType, common: &DataType) -> bool {
    *from == DataType::Date32 && matches!(common, DataType::Timestamp(TimeUnit::Nanosecond, _))
}

/// The nanoseconds since 1970 of a date or timestamp literal.
fn instant(expr: &Expr) -> Option<i128> {
    match expr {
        Expr::Literal(ScalarValue::Utf8(Some(text)), _) => {
            let time = string_to_datetime(&"+00:00".parse::<Tz>().ok()?, text).ok()?;
            Some(i128::from(time.timestamp()) * 1_000_000_000 + i128::from(time.timestamp_subsec_nanos()))
        }
        Expr::Literal(ScalarValue::Date32(Some(days)), _) => Some(i128::from(*days) * DAY_NANOS),
        Expr::Alias(alias) => instant(&alias.expr),
        Expr::Cast(cast) => match cast.field.data_type() {
            DataType::Date32 => instant(&cast.expr).map(|nanos| nanos - nanos.rem_euclid(DAY_NANOS)),
            DataType::Timestamp(TimeUnit::Nanosecond, zone) if is_utc(zone.as_deref()) => instant(&cast.expr),
            _ => None,
        },
        _ => None,
    }
}

/// Rewrites a comparison, `BETWEEN` or `IN` that mixes dates and timestamps, or that has an out-of-range constant.
pub(super) fn compare(expr: Expr, input: &DFSchema) -> Transformed<Expr> {
    let either_way = |left: &Expr, operator: Operator, right: &Expr| {
        with_bound(left, operator, right, input).or_else(|| with_bound(right, operator.swap()?, left, input))
    };
    let all = |value: &Expr, parts: Vec<(Operator, &Expr)>, join: fn(Expr, Expr) -> Expr, negated: bool| {
        let rewritten: Vec<_> =
            parts.iter().map(|&(operator, other)| either_way(value, operator, other)).collect();
        rewritten.iter().find(|part| part.is_some())?;
        let plain =
            |(operator, other): (Operator, &Expr)| binary_expr(value.clone(), operator, other.clone());
        let joined = rewritten
            .into_iter()
            .zip(parts)
            .map(|(new, old)| new.unwrap_or_else(|| plain(old)))
            .reduce(join)?;
        Some(if negated { not(joined) } else { joined })
    };
    let is_time = |value: &Expr| {
        value.get_type(input).is_ok_and(|of| matches!(of, DataType::Date32 | DataType::Timestamp(..)))
            && !expr.is_volatile()
    };
    let rewritten = match &expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if super::is_comparison(*op) && is_time(left) => {
            either_way(left, *op, right)
        }
        Expr::Between(between) if is_time(&between.expr) => {
            let parts = vec![(Operator::GtEq, &*between.low), (Operator::LtEq, &*between.high)];
            all(&between.expr, parts, Expr::and, between.negated)
        }
        Expr::InList(list) if is_time(&list.expr) => all(
            &list.expr,
            list.list.iter().map(|item| (Operator::Eq, item)).collect(),
            Expr::or,
            list.negated,
        ),
        _ => None,
    };
    rewritten.map_or(Transformed::no(expr), Transformed::yes)
}

fn with_bound(value: &Expr, operator: Operator, bound: &Expr, input: &DFSchema) -> Option<Expr> {
    let varies = |expr: &Expr| expr.any_column_refs() || expr.contains_outer();
    let is_inequality = !matches!(operator, Operator::Eq | Operator::NotEq);
    let (floor, ceiling) = match (value.get_type(input).ok()?, bound.get_type(input).ok()?) {
        (DataType::Timestamp(TimeUnit::Nanosecond, zone), _) if let Some(nanos) = instant(bound) => {
            // Rewrite only if the bound is out of range. A value that is itself out of range cannot be evaluated.
            let is_far = |nanos: i128| i64::try_from(nanos).is_err();
            if !is_far(nanos) || instant(value).is_some_and(is_far) {
                return None;
            }
            let edge = lit(ScalarValue::TimestampNanosecond(
                Some(if nanos > 0 { i64::MAX } else { i64::MIN }),
                zone,
            ));
            return beyond(value.clone(), operator, edge, nanos > 0);
        }
        (DataType::Date32, DataType::Timestamp(..)) if let Some(nanos) = instant(bound) => {
            let day = |nanos: i128| lit(ScalarValue::Date32(nanos.div_euclid(DAY_NANOS).try_into().ok()));
            (day(nanos), day(nanos + DAY_NANOS - 1))
        }
        // Two cases are not rewritten: a constant date against a column, which pruning needs, and an equality of
        // columns, which a join needs.
        (DataType::Date32, DataType::Timestamp(TimeUnit::Nanosecond, _))
            if !varies(bound) || (varies(value) && is_inequality) =>
        {
            let interval = |days, nanos| {
                lit(ScalarValue::IntervalMonthDayNano(Some(IntervalMonthDayNano::new(0, days, nanos))))
            };
            let time = cast(bound.clone(), TIMESTAMP);
            (
                cast(time.clone(), DataType::Date32),
                cast(time - interval(0, 1), DataType::Date32) + interval(1, 0),
            )
        }
        _ => return None,
    };
    let value = || value.clone();
    Some(match operator {
        Operator::Lt | Operator::GtEq => binary_expr(value(), operator, ceiling),
        Operator::LtEq | Operator::Gt => binary_expr(value(), operator, floor),
        Operator::Eq | Operator::NotEq if floor == ceiling => binary_expr(value(), operator, floor),
        Operator::Eq => value().gt_eq(ceiling).and(value().lt_eq(floor)),
        Operator::NotEq => value().lt(ceiling).or(value().gt(floor)),
        _ => return None,
    })
}

/// Rewrites a comparison with a time beyond `edge`, the latest or earliest representable timestamp. The result is still
/// NULL for a NULL value.
fn beyond(value: Expr, operator: Operator, edge: Expr, is_later: bool) -> Option<Expr> {
    let holds = match operator {
        Operator::Lt | Operator::LtEq => is_later,
        Operator::Gt | Operator::GtEq => !is_later,
        Operator::Eq => false,
        Operator::NotEq => true,
        Operator::IsDistinctFrom => return Some(lit(true)),
        Operator::IsNotDistinctFrom => return Some(lit(false)),
        _ => return None,
    };
    let within = if is_later { Operator::LtEq } else { Operator::GtEq };
    Some(binary_expr(value, if holds { within } else { within.negate()? }, edge))
}
