//! Scalar functions and operators that DataFusion gets wrong for some arguments.

use std::sync::LazyLock;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{BinaryExpr, Case, Expr, ExprSchemable, Operator, cast, lit};
use dorsal_exec::functions::edit_distance::EDIT_DISTANCE;
use dorsal_exec::functions::matching::MATCH_GROUPS;
use dorsal_exec::functions::rounding::{ROUND, TRUNCATE};
use regex::Regex;

use super::casts;

/// Replaces a call whose result type must change, or that DataFusion cannot type. It is safe to apply twice.
pub(super) fn retyped(call: &ScalarFunction, input: &DFSchema) -> Option<Expr> {
    let is = |value: &Expr, test: fn(&DataType) -> bool| value.get_type(input).is_ok_and(|of| test(&of));
    let same = match (call.name(), &call.args[..]) {
        // DataFusion would convert the integer to a `DOUBLE`, which can lose digits.
        ("trunc" | "floor" | "ceil", [whole]) if is(whole, |of| *of == DataType::Int64) => whole.clone(),
        ("coalesce", [first @ .., last]) if !first.is_empty() && is(&first[0], DataType::is_binary) => {
            let branches =
                first.iter().map(|value| (value.clone().is_not_null().into(), value.clone().into()));
            Expr::Case(Case::new(None, branches.collect(), Some(last.clone().into())))
        }
        _ => return None,
    };
    Some(same.alias(Expr::ScalarFunction(call.clone()).schema_name().to_string()))
}

/// The corrections that run after coercion.
pub(super) fn correct(mut expr: Expr, input: &DFSchema) -> Result<Transformed<Expr>> {
    use Operator::{RegexIMatch, RegexMatch, RegexNotIMatch, RegexNotMatch};
    match &mut expr {
        Expr::BinaryExpr(BinaryExpr {
            op: RegexMatch | RegexIMatch | RegexNotMatch | RegexNotIMatch,
            right,
            ..
        }) => {
            keep_backslashes(right);
        }
        Expr::ScalarFunction(ScalarFunction { func, args }) => match (func.name(), &mut args[..]) {
            ("regexp_like", [_, pattern, ..]) => keep_backslashes(pattern),
            ("regexp_match", [text, pattern, flags @ ..]) if text.get_type(input)?.is_string() => {
                let flags = flags.first().cloned().unwrap_or_else(|| lit(""));
                return Ok(Transformed::yes(MATCH_GROUPS.call([text.clone(), pattern.clone(), flags])));
            }
            ("levenshtein", [a, b])
                if ![a.get_type(input)?, b.get_type(input)?].contains(&DataType::LargeUtf8) =>
            {
                return Ok(Transformed::yes(EDIT_DISTANCE.call([a.clone(), b.clone()])));
            }
            ("to_date", [days]) => casts::check_days(days)?,
            ("regexp_replace", [_, _, replacement, ..]) => keep_dollar_signs(replacement),
            ("to_char", [_, format]) => check_format(format)?,
            (name @ ("round" | "trunc"), [value, digits]) if value.get_type(input)? == DataType::Float64 => {
                let function = if name == "round" { ROUND } else { TRUNCATE };
                return Ok(Transformed::yes(
                    function.call([value.clone(), cast(digits.clone(), DataType::Int64)]),
                ));
            }
            // Other decoders need the padding.
            ("encode", [_, format]) => text_of(format)
                .filter(|text| *text == "base64")
                .into_iter()
                .for_each(|text| text.push_str("pad")),
            _ => return Ok(Transformed::no(expr)),
        },
        _ => return Ok(Transformed::no(expr)),
    }
    Ok(Transformed::yes(expr))
}

fn text_of(expr: &mut Expr) -> Option<&mut String> {
    match expr {
        Expr::Literal(ScalarValue::Utf8(Some(text)), _) => Some(text),
        Expr::Cast(cast) if cast.field.data_type().is_string() => text_of(&mut cast.expr),
        _ => None,
    }
}

/// The optimiser turns a simple pattern into a `LIKE`, where a backslash would be an escape. Appending a group that
/// always matches makes the pattern too complex for that rewrite.
fn keep_backslashes(pattern: &mut Expr) {
    if let Some(text) = text_of(pattern).filter(|text| text.contains(r"\\")) {
        *text = format!(r"(?:{text})(?:\b|\B)");
    }
}

/// Escapes a `$` before a letter or `_`. Only `$1` and `${name}` refer to a group, and `$$` is a literal `$`. Otherwise
/// the letters in `$US` would be read as a group's name.
fn keep_dollar_signs(replacement: &mut Expr) {
    static SIGN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\$|\$([A-Za-z_])").expect("it is a pattern"));
    if let Some(text) = text_of(replacement) {
        *text = SIGN.replace_all(text, "$$$$$1").into_owned();
    }
}

/// Refuses a PostgreSQL-style format, such as `YYYY-MM-DD`, which DataFusion would return unchanged.
fn check_format(format: &mut Expr) -> Result<()> {
    let is_for_durations =
        |text: &str| ["pretty", "iso8601"].iter().any(|name| text.eq_ignore_ascii_case(name));
    match text_of(format) {
        Some(text)
            if text.contains(char::is_alphabetic) && !text.contains('%') && !is_for_durations(text) =>
        {
            plan_err!("the format '{text}' of to_char has no field; write one like '%Y-%m-%d %H:%M:%S'")
        }
        _ => Ok(()),
    }
}
