//! A literal with a fraction is a `DOUBLE`, but means the digits that were written.
//!
//! So `0.06 + 0.01` is `0.07`, and a `DECIMAL` column is compared with just that.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, lit};

/// The most digits that survive being stored in a `DOUBLE`.
const MOST_DIGITS: usize = 15;

pub(super) fn keep_exact(expr: Expr, input: &DFSchema) -> Transformed<Expr> {
    if let Some(value) = fold(&expr) {
        return Transformed::yes(lit(value));
    }
    let is_decimal = |operand: &Expr| operand.get_type(input).is_ok_and(|of| of.is_decimal());
    if !super::compared(&expr).into_iter().any(is_decimal) {
        return Transformed::no(expr);
    }
    let as_decimal = |operand: Expr| match Digits::of(&operand).filter(|_| is_double(&operand)) {
        Some(Digits { whole, scale }) => {
            let digits = whole.unsigned_abs().checked_ilog10().unwrap_or_default().max(scale) + 1;
            Ok(Transformed::yes(lit(ScalarValue::Decimal128(Some(whole), digits as u8, scale as i8))))
        }
        None => Ok(Transformed::no(operand)),
    };
    expr.map_children(as_decimal).expect("it does not fail")
}

fn is_double(expr: &Expr) -> bool {
    matches!(expr, Expr::Literal(ScalarValue::Float64(_), _))
}

fn fold(expr: &Expr) -> Option<f64> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = expr else { return None };
    let (a, b) = Digits::of(left).zip(Digits::of(right)).filter(|_| is_double(left) || is_double(right))?;
    let scale = a.scale.max(b.scale);
    let [x, y] = [&a, &b].map(|digits| digits.whole * 10_i128.pow(scale - digits.scale));
    let (whole, scale) = match op {
        Operator::Plus => (x + y, scale),
        Operator::Minus => (x - y, scale),
        // A product of zero may have a sign.
        Operator::Multiply if x != 0 && y != 0 => (a.whole * b.whole, a.scale + b.scale),
        _ => return None,
    };
    format!("{whole}e-{scale}").parse().ok()
}

/// A number as `whole / 10^scale`.
struct Digits {
    whole: i128,
    scale: u32,
}

impl Digits {
    fn of(expr: &Expr) -> Option<Self> {
        let text = match expr {
            Expr::Literal(ScalarValue::Float64(Some(value)), _) => value.to_string(),
            Expr::Literal(ScalarValue::Int64(Some(value)), _) => value.to_string(),
            _ => return None,
        };
        let (before, after) = text.split_once('.').unwrap_or((&text, ""));
        let whole =
            format!("{before}{after}").parse().ok().filter(|_| before.len() + after.len() <= MOST_DIGITS)?;
        Some(Self { whole, scale: after.len() as u32 })
    }
}
