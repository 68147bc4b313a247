//! Turns a limit on a difference, such as `a - b <= 5` or `abs(a - b) < 5`, into comparisons of `a` with `b` plus a constant.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::Operator::{Gt, GtEq, Lt, LtEq, Minus, Plus};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, binary_expr, cast, lit};
use dorsal_exec::functions::checked;

fn argument<'a>(of: &str, expr: &'a Expr) -> Option<&'a Expr> {
    match expr {
        Expr::ScalarFunction(call) if call.name() == of => call.args.first(),
        _ => None,
    }
}

fn operands(difference: &Expr) -> Option<[&Expr; 2]> {
    match difference {
        Expr::BinaryExpr(BinaryExpr { left, op: Minus, right }) => Some([left, right]),
        Expr::ScalarFunction(call) if call.name() == "checked_subtract" && call.args.len() == 2 => {
            Some([&call.args[0], &call.args[1]])
        }
        _ => operands(argument("canonical_nan", difference).or(argument("interval_length", difference))?),
    }
}

/// Comparisons that `condition` implies, and whether they imply `condition` too.
pub(super) fn rearranged(condition: &Expr, input: &DFSchema) -> Option<(Vec<Expr>, bool)> {
    let Expr::BinaryExpr(BinaryExpr { left, op: op @ (Lt | LtEq | Gt | GtEq), right }) = condition else {
        return None;
    };
    let (value, op, limit) = match right.as_literal() {
        Some(limit) => (left, *op, limit),
        None => (right, op.swap()?, left.as_literal()?),
    };
    let signed = argument("abs", argument("canonical_nan", value).unwrap_or(value));
    let [a, b] = operands(signed.unwrap_or(value))?;
    let is_float = limit.data_type().is_floating();
    // A distance with no upper limit is no range. A difference that is NaN is above every limit, whatever its operands.
    if matches!(op, Gt | GtEq) && (signed.is_some() || is_float) {
        return None;
    }
    let mut all = vec![compare(a, op, b, limit, input)?];
    if signed.is_some() {
        all.push(compare(a, op.swap()?, b, &limit.arithmetic_negate().ok()?, input)?);
    }
    Some((all, !is_float))
}

/// `a op b + limit`, for `a - b op limit`.
fn compare(a: &Expr, op: Operator, b: &Expr, limit: &ScalarValue, input: &DFSchema) -> Option<Expr> {
    let (of, other) = (a.get_type(input).ok()?, b.get_type(input).ok()?);
    let (a, b, is_upper) = (a.clone(), b.clone(), matches!(op, Lt | LtEq));
    let in_steps = |steps: i64| {
        let sum = checked(Plus)?.call(vec![cast(b.clone(), DataType::Int64), lit(steps)]);
        (of == other).then(|| binary_expr(cast(a.clone(), DataType::Int64), op, sum))
    };
    match (&of, limit) {
        (DataType::Timestamp(unit, _), &ScalarValue::Decimal128(Some(nanoseconds), _, 0)) => {
            let step = match unit {
                TimeUnit::Second => 1_000_000_000,
                TimeUnit::Millisecond => 1_000_000,
                TimeUnit::Microsecond => 1_000,
                TimeUnit::Nanosecond => 1,
            };
            in_steps((nanoseconds % step == 0).then_some(nanoseconds / step)?.try_into().ok()?)
        }
        _ if limit.data_type().is_signed_integer() => {
            in_steps(limit.cast_to(&DataType::Int64).ok()?.try_into().ok()?)
        }
        // The difference was rounded, so the limit is widened by one step.
        (DataType::Float64, &ScalarValue::Float64(Some(limit))) if limit.is_finite() => Some(if is_upper {
            a.lt_eq(b + lit(limit.next_up()))
        } else {
            a.gt_eq(b + lit(limit.next_down()))
        }),
        (DataType::Decimal128(..), ScalarValue::Decimal128(..)) if other.is_decimal() => {
            let sum = b + lit(limit.clone());
            Some(binary_expr(cast(a, sum.get_type(input).ok()?), op, sum))
        }
        _ => None,
    }
}
