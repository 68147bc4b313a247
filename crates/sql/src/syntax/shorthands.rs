//! Functions that other databases have, and that are another name or a short expression here.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, ObjectName,
};

use super::{edit_expressions, name_of, read, taken};

/// Each other name, and the function that it means.
pub(crate) const OTHER_NAMES: [(&str, &str); 25] = [
    ("approx_count_distinct", "approx_distinct"),
    ("approx_quantile", "approx_percentile_cont"),
    ("arbitrary", "any_value"),
    ("argmax", "arg_max"),
    ("argmin", "arg_min"),
    ("countif", "count_if"),
    ("datediff", "date_diff"),
    ("geometric_mean", "geomean"),
    ("lcase", "lower"),
    ("len", "length"),
    ("list", "array_agg"),
    ("max_by", "arg_max"),
    ("min_by", "arg_min"),
    ("prefix", "starts_with"),
    ("quantile", "quantile_disc"),
    ("regexp_matches", "regexp_like"),
    ("split", "string_to_array"),
    ("str_split", "string_to_array"),
    ("strftime", "to_char"),
    ("string_split", "string_to_array"),
    ("strlen", "octet_length"),
    ("suffix", "ends_with"),
    ("ucase", "upper"),
    ("variance", "var"),
    ("weighted_avg", "wavg"),
];

/// Each function, its parameters, and what it stands for. A parameter occurs only once, or nested calls would multiply.
pub(crate) const SHORTHANDS: [(&str, &[&str], &str); 22] = [
    ("year", &["t"], "date_part('year', t)"),
    ("quarter", &["t"], "date_part('quarter', t)"),
    ("month", &["t"], "date_part('month', t)"),
    ("week", &["t"], "date_part('week', t)"),
    ("day", &["t"], "date_part('day', t)"),
    ("hour", &["t"], "date_part('hour', t)"),
    ("minute", &["t"], "date_part('minute', t)"),
    ("second", &["t"], "CAST(date_part('second', t) AS INTEGER)"),
    ("epoch", &["t"], "date_part('epoch', t)"),
    ("dayofmonth", &["t"], "date_part('day', t)"),
    ("dayofweek", &["t"], "date_part('dow', t)"),
    ("dayofyear", &["t"], "date_part('doy', t)"),
    ("isodow", &["t"], "(date_part('dow', t) + 6) % 7 + 1"),
    ("dayname", &["t"], "to_char(t, '%A')"),
    ("monthname", &["t"], "to_char(t, '%B')"),
    ("last_day", &["t"], "CAST(date_trunc('month', t) + INTERVAL '1 month' - INTERVAL '1 day' AS DATE)"),
    ("date_add", &["t", "span"], "t + span"),
    ("strptime", &["s", "pattern"], "CAST(to_timestamp(s, pattern) AS TIMESTAMP)"),
    ("regexp_extract", &["s", "pattern"], "array_element(regexp_match(s, '(' || pattern || ')'), 1)"),
    (
        "regexp_extract",
        &["s", "pattern", "n"],
        "array_element(regexp_match(s, '(' || pattern || ')'), n + 1)",
    ),
    ("if", &["test", "a", "b"], "CASE WHEN test THEN a ELSE b END"),
    ("xor", &["a", "b"], "a XOR b"),
];

pub(super) fn write_out(expr: &mut Expr) {
    let Expr::Function(function) = expr else { return };
    let [part] = &function.name.0[..] else { return };
    let Some((name, span)) = part.as_ident().map(|written| (name_of(written), written.span)) else { return };
    if let Some((_, meant)) = OTHER_NAMES.iter().find(|(other, _)| *other == name) {
        function.name = ObjectName::from(vec![Ident::with_span(span, *meant)]);
    } else if SHORTHANDS.iter().any(|(own, ..)| *own == name)
        && let Some(mut arguments) = plain_arguments(function)
        && let Some((_, parameters, body)) =
            SHORTHANDS.iter().find(|(own, all, _)| *own == name && all.len() == arguments.len())
    {
        let mut body = read(body, |parser| Ok(parser.parser.parse_expr()?)).expect("it is SQL");
        let _ = edit_expressions(&mut body, |part| {
            match part {
                Expr::Identifier(word)
                    if let Some(at) = parameters.iter().position(|own| *own == word.value) =>
                {
                    *part = Expr::Nested(taken(arguments[at]).into());
                }
                Expr::Function(inner) => {
                    inner.name = ObjectName::from(vec![Ident::with_span(span, inner.name.to_string())])
                }
                _ => {}
            }
            ControlFlow::<()>::Continue(())
        });
        *expr = Expr::Nested(body.into());
    }
}

/// `None` if the call has a clause or a named argument, which the shorthand would drop.
fn plain_arguments(function: &mut Function) -> Option<Vec<&mut Expr>> {
    let has_clauses = function.filter.is_some()
        || function.over.is_some()
        || function.null_treatment.is_some()
        || !function.within_group.is_empty();
    let FunctionArguments::List(list) = &mut function.args else { return None };
    if has_clauses || list.duplicate_treatment.is_some() || !list.clauses.is_empty() {
        return None;
    }
    let values = list.args.iter_mut().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value),
        _ => None,
    });
    values.collect()
}
