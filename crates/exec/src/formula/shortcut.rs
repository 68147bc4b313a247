//! Quicker ways to the same values as DataFusion gives, for some common operations.

use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Decimal128Array, TimestampNanosecondArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{BinaryExpr, Expr, Like, Operator};
use regex::Regex;

use crate::functions::intervals::{fixed_length, is_utc};

pub(super) enum Shortcut {
    /// Arrow would compile the pattern again for each chunk. The regex is `None` if it is too large.
    Like { source: String, regex: OnceLock<Option<Regex>>, negated: bool },
    /// Decimals that fit 64 bits need no check for overflow, which costs more than the product.
    Product(DataType),
    /// Adds nanoseconds to times in UTC. Arrow would take each time through the calendar.
    Shift(i64),
}

impl Shortcut {
    /// For an operation whose operands are its arguments, or constants. It gives values of the type `output`.
    pub fn of(expr: &Expr, output: &DataType) -> Option<Self> {
        match expr {
            Expr::Like(Like { negated, expr, pattern, escape_char: None, case_insensitive: false }) => {
                let source = expr.try_as_col().and(regex_of(pattern.as_literal()?.try_as_str()??))?;
                Some(Self::Like { source, regex: OnceLock::new(), negated: *negated })
            }
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Multiply, right }) => {
                left.try_as_col().and(right.try_as_col()).map(|_| Self::Product(output.clone()))
            }
            Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::Plus | Operator::Minus), right }) => {
                let ScalarValue::IntervalMonthDayNano(interval) = right.as_literal()? else { return None };
                let length = left.try_as_col().and(fixed_length((*interval)?))?;
                length.checked_mul(if *op == Operator::Plus { 1 } else { -1 }).map(Self::Shift)
            }
            _ => None,
        }
    }

    /// `None` if these arguments do not suit it.
    pub fn apply(&self, arguments: &[ArrayRef]) -> Option<ArrayRef> {
        match (self, arguments) {
            (Self::Like { source, regex, negated }, [texts]) => {
                let texts = texts.as_string_opt::<i32>()?;
                let regex = regex.get_or_init(|| Regex::new(source).ok()).as_ref()?;
                Some(Arc::new(BooleanArray::from_unary(texts, |text| regex.is_match(text) != *negated)))
            }
            (Self::Product(output), [a, b]) => product(a.as_primitive_opt()?, b.as_primitive_opt()?, output),
            (Self::Shift(by), [times]) => shifted(times.as_primitive_opt()?, *by),
            _ => None,
        }
    }
}

/// `None` for a pattern with an escape, and for a plain prefix, suffix or infix, which Arrow finds without a regex.
fn regex_of(pattern: &str) -> Option<String> {
    let inner = pattern.trim_matches('%');
    if pattern.contains('\\') || !inner.contains(['%', '_']) {
        return None;
    }
    let start = if pattern.starts_with('%') { "" } else { "^" };
    let end = if pattern.ends_with('%') { "" } else { "$" };
    Some(format!("(?s){start}{}{end}", regex::escape(inner).replace('_', ".").replace('%', ".*")))
}

fn product(a: &Decimal128Array, b: &Decimal128Array, output: &DataType) -> Option<ArrayRef> {
    let scale = a.scale().checked_add(b.scale())?;
    if !matches!(output, DataType::Decimal128(_, own) if *own == scale) {
        return None;
    }
    let (mut all_fit, narrow) = (true, |value: i128| i128::from(value as i64));
    let products = a.values().iter().zip(b.values()).map(|(&a, &b)| {
        all_fit &= (narrow(a) == a) & (narrow(b) == b);
        narrow(a) * narrow(b)
    });
    let products =
        Decimal128Array::new(products.collect::<Vec<_>>().into(), NullBuffer::union(a.nulls(), b.nulls()));
    all_fit.then(|| Arc::new(products.with_data_type(output.clone())) as ArrayRef)
}

fn shifted(times: &TimestampNanosecondArray, by: i64) -> Option<ArrayRef> {
    let all_fit = || times.values().iter().fold(true, |all, time| all & time.checked_add(by).is_some());
    (is_utc(times.timezone()) && all_fit()).then(|| {
        let shifted: TimestampNanosecondArray = times.unary(|time| time.wrapping_add(by));
        Arc::new(shifted.with_data_type(times.data_type().clone())) as ArrayRef
    })
}
