//! Rewrites clauses that DataFusion would ignore or misread into equivalent forms that it plans correctly.

use std::mem::{replace, take};
use std::ops::ControlFlow;

use arrow::datatypes::DECIMAL256_MAX_PRECISION;
use datafusion::error::{DataFusionError, Result};
use datafusion::sql::sqlparser::ast::*;

use super::{
    NodeMut, call, count_references, edit, error_at, name_of, query_of, quoted, rows, search_expressions,
    shorthands, taken, template,
};
use crate::digits::Digits;

pub(super) fn apply(sql: &mut Statement) -> Result<()> {
    let rewritten = edit(sql, |node| match node {
        NodeMut::LeaveQuery(query) => rewrite_query(query),
        NodeMut::LeaveSelect(select) => rewrite_select(select),
        NodeMut::LeaveExpr(expr) => rewrite_expr(expr),
        _ => Flow::Continue(()),
    });
    rewritten.break_value().map_or(Ok(()), Err)
}

/// A cube has a grouping set for every subset of its keys.
const MAX_CUBE_KEYS: usize = 12;

type Flow = ControlFlow<DataFusionError>;

fn rewrite_query(query: &mut Query) -> Flow {
    fetch_as_limit(query);
    let mut recursive =
        query.with.iter_mut().filter(|with| with.recursive).flat_map(|with| &mut with.cte_tables);
    recursive.try_for_each(|cte| {
        keep_clauses_of_union(cte)?;
        show_recursion(cte)
    })
}

fn rewrite_select(select: &mut Select) -> Flow {
    if replace(&mut select.flavor, SelectFlavor::Standard) == SelectFlavor::FromFirstNoSelect {
        select.projection = vec![SelectItem::Wildcard(WildcardAdditionalOptions::default())];
    }
    if let GroupByExpr::Expressions(keys, modifiers) = &mut select.group_by {
        if let Some(modifier) = modifiers.pop() {
            let sets = take(keys).into_iter().map(|key| vec![key]).collect();
            keys.push(if modifier == GroupByWithModifier::Cube {
                Expr::Cube(sets)
            } else {
                Expr::Rollup(sets)
            });
        }
        *keys = take(keys).into_iter().flat_map(without_brackets).collect();
        if let Some(cube) =
            keys.iter().find(|key| matches!(key, Expr::Cube(keys) if keys.len() > MAX_CUBE_KEYS))
        {
            return ControlFlow::Break(error_at(
                cube,
                format_args!("CUBE takes {MAX_CUBE_KEYS} keys at most"),
            ));
        }
    }
    ControlFlow::Continue(())
}

fn rewrite_expr(expr: &mut Expr) -> Flow {
    match expr {
        Expr::Value(ValueWithSpan { value: Value::Number(written, _), .. }) => {
            if let Some(decimal) = long_number(written) {
                *expr = decimal;
            }
        }
        Expr::Interval(interval) => quote_interval(interval),
        // DataFusion would put the sign before the text, and so negate only the days of '1 day 2 hours'.
        Expr::UnaryOp { op: UnaryOperator::Minus, expr: operand } if has_parts_or_sign(operand) => {
            **operand = Expr::Nested(taken(operand).into());
        }
        Expr::Cast { data_type, .. } | Expr::TypedString(TypedString { data_type, .. }) => {
            if let Some(length) = take_length(data_type) {
                *expr = call("left", [taken(expr), Expr::value(Value::Number(length.to_string(), false))]);
            }
        }
        Expr::Function(Function { args: FunctionArguments::List(list), .. }) => {
            list.clauses.iter_mut().for_each(keep_constant_sort_terms);
            shorthands::write_out(expr);
        }
        _ => rows::spell_out(expr),
    }
    ControlFlow::Continue(())
}

fn fetch_as_limit(query: &mut Query) {
    let Some(fetch) = query.fetch.take() else { return };
    let limit = fetch.quantity.or_else(|| Some(Expr::value(Value::Number("1".into(), false))));
    let offset = match query.limit_clause.take() {
        Some(LimitClause::LimitOffset { offset, .. }) => offset,
        _ => None,
    };
    query.limit_clause = Some(LimitClause::LimitOffset { limit, offset, limit_by: Vec::new() });
}

/// Preserves the `WITH`, `ORDER BY` and `LIMIT` of a `UNION` under `WITH RECURSIVE`, where DataFusion reads only the
/// union's two sides. A query that really is recursive may not have these clauses.
fn keep_clauses_of_union(cte: &mut Cte) -> Flow {
    let Query { with, body, order_by, limit_clause, pipe_operators, .. } = &*cte.query;
    let has_clauses =
        with.is_some() || order_by.is_some() || limit_clause.is_some() || !pipe_operators.is_empty();
    if !has_clauses || !matches!(**body, SetExpr::SetOperation { .. }) {
        return ControlFlow::Continue(());
    }
    if count_references(&cte.query, &name_of(&cte.alias.name)) > 0 {
        let cause = "a recursive query takes no WITH, ORDER BY or LIMIT of its own; put it on the query that reads it";
        return ControlFlow::Break(error_at(&cte.alias, cause));
    }
    *cte.query = query_of(SetExpr::Query(cte.query.clone()));
    ControlFlow::Continue(())
}

/// DataFusion does not detect a recursive reference inside `IN` or `EXISTS`. So this adds a `UNION ALL` branch that
/// names the query in `FROM` and returns no rows.
fn show_recursion(cte: &mut Cte) -> Flow {
    let SetExpr::SetOperation { op: SetOperator::Union, right, .. } = &mut *cte.query.body else {
        return ControlFlow::Continue(());
    };
    let (name, mut is_hidden) = (name_of(&cte.alias.name), false);
    search_expressions(right, |expr| {
        match expr {
            Expr::InSubquery { subquery, .. } | Expr::Exists { subquery, .. } => {
                is_hidden |= count_references(subquery, &name) > 0
            }
            Expr::Subquery(subquery) if count_references(subquery, &name) > 0 => {
                return ControlFlow::Break(error_at(
                    expr,
                    format_args!("{name} can read itself only in FROM, IN or EXISTS"),
                ));
            }
            _ => {}
        }
        ControlFlow::Continue(())
    })?;
    if is_hidden {
        let nothing =
            SetExpr::Select(template(&format!("SELECT * FROM {} WHERE false", quoted(name))).into()).into();
        **right = SetExpr::SetOperation {
            left: right.clone(),
            op: SetOperator::Union,
            set_quantifier: SetQuantifier::All,
            right: nothing,
        };
    }
    ControlFlow::Continue(())
}

/// In `GROUP BY`, `(a, b)` means two keys, `()` means no key, and brackets inside `ROLLUP` make keys roll up together.
fn without_brackets(key: Expr) -> Vec<Expr> {
    match key {
        Expr::Tuple(keys) if keys.is_empty() => vec![Expr::GroupingSets(vec![keys])],
        Expr::Tuple(keys) => keys,
        Expr::Rollup(levels) if levels.iter().any(|level| level.len() > 1) => {
            vec![Expr::GroupingSets((0..=levels.len()).rev().map(|count| levels[..count].concat()).collect())]
        }
        other => vec![other],
    }
}

/// A `DECIMAL` for a number that has digits which `BIGINT` or `DOUBLE` would lose. A number with an exponent stays a `DOUBLE`.
fn long_number(written: &str) -> Option<Expr> {
    let written = written.replace('_', "");
    if written.len() <= f64::DIGITS as usize || written.contains(['e', 'E']) || written.parse::<u64>().is_ok()
    {
        return None;
    }
    let digits = Digits::parse(&written)?;
    let fits_double = written.contains('.') && Digits::of_double(written.parse().ok()?) == Some(digits);
    let (precision, scale) = (digits.precision(), digits.scale());
    (!fits_double && precision <= DECIMAL256_MAX_PRECISION).then(|| Expr::Cast {
        kind: CastKind::Cast,
        expr: Expr::value(Value::SingleQuotedString(written)).into(),
        data_type: DataType::Decimal(ExactNumberInfo::PrecisionAndScale(precision.into(), scale.into())),
        format: None,
    })
}

/// A window's frame takes `INTERVAL '1' DAY`, but not `INTERVAL 1 DAY`.
fn quote_interval(interval: &mut Interval) {
    if let Expr::Value(ValueWithSpan { value, .. }) = &mut *interval.value
        && let Value::Number(number, _) = value
    {
        *value = Value::SingleQuotedString(take(number));
    }
}

fn has_parts_or_sign(expr: &Expr) -> bool {
    let Expr::Interval(interval) = expr else { return false };
    let text = interval.value.to_string();
    let numbers = text.split(|character: char| !character.is_ascii_digit() && character != '.');
    text.contains(['-', '+']) || numbers.filter(|number| !number.is_empty()).count() > 1
}

/// Removes and returns the `n` of `VARCHAR(n)` and similar types.
fn take_length(data_type: &mut DataType) -> Option<u64> {
    use DataType::{Char, CharVarying, CharacterVarying, Nvarchar, Varchar};
    match data_type {
        Varchar(length)
        | Nvarchar(length)
        | CharacterVarying(length)
        | CharVarying(length)
        | Char(length) => {
            match length
                .take_if(|length| !matches!(length, CharacterLength::IntegerLength { unit: Some(_), .. }))?
            {
                CharacterLength::IntegerLength { length, .. } => Some(length),
                CharacterLength::Max => None,
            }
        }
        _ => None,
    }
}

/// In `sum(x ORDER BY 1)` the number is a constant. DataFusion would sort by the table's first column.
fn keep_constant_sort_terms(clause: &mut FunctionArgumentClause) {
    let FunctionArgumentClause::OrderBy(terms) = clause else { return };
    for term in terms.iter_mut().filter(|term| matches!(term.expr, Expr::Value(_))) {
        term.expr = Expr::Nested(taken(&mut term.expr).into());
    }
}
