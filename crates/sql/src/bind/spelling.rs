//! Gives distinct names to different expressions that DataFusion would name the same.
//!
//! DataFusion leaves casts, brackets and subqueries out of an expression's name. So `max(ts::DATE)` and `max(ts)` are
//! both `max(t.ts)`, and DataFusion refuses a query that has both. In a `SELECT` with such a pair, each operation is
//! wrapped in a marker function whose name includes the omitted parts. The analyzer later removes the markers and keeps
//! the names.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::ControlFlow;

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    CastKind, Expr, FunctionArguments, GroupByExpr, Ident, NamedWindowDefinition, NamedWindowExpr,
    OrderByExpr, Select, SelectItem, SetExpr, UnaryOperator, Value,
};

use super::grouping;
use super::provider::Provider;
use crate::markers::SPELLED;
use crate::syntax::{Part, call, edit_expressions, first_argument, name_of, taken, walk};

/// How much of an expression an [`outline`] keeps.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Detail {
    /// Only the parts that a result column's name is sure to include.
    ColumnName,
    /// Also a call's `DISTINCT`, `ORDER BY`, `FILTER` and `OVER`, which an aggregate's name includes.
    CallName,
    /// Everything except the table qualifiers of columns.
    Meaning,
}

pub(super) fn outline(mut expr: &Expr, detail: Detail) -> String {
    while let Expr::Nested(inner) = expr {
        expr = inner;
    }
    let mut expr = expr.clone();
    let word = |word: &str| Expr::Identifier(Ident::new(word));
    let _ = edit_expressions(&mut expr, |part| {
        match part {
            Expr::Identifier(name) => *part = word(&name_of(name)),
            Expr::CompoundIdentifier(names) if let Some(last) = names.last() => *part = word(&name_of(last)),
            Expr::Cast { kind: kind @ CastKind::DoubleColon, .. } if detail == Detail::Meaning => {
                *kind = CastKind::Cast
            }
            _ if detail == Detail::Meaning => {}
            Expr::Cast { expr, .. }
            | Expr::Nested(expr)
            | Expr::UnaryOp { op: UnaryOperator::Plus, expr } => {
                *part = taken(expr);
            }
            Expr::AtTimeZone { timestamp, .. } => *part = taken(timestamp),
            Expr::TypedString(typed) => *part = Expr::Value(typed.value.clone()),
            Expr::Value(literal) if let Value::Number(digits, _) = &literal.value => {
                *part = word(&digits.parse::<f64>().unwrap_or_default().to_string());
            }
            Expr::Substring { special, shorthand, .. } => (*special, *shorthand) = (false, false),
            Expr::Interval(_) => *part = word("interval"),
            Expr::InSubquery { .. } | Expr::Exists { .. } | Expr::AnyOp { .. } | Expr::AllOp { .. } => {
                *part = word("in")
            }
            Expr::Subquery(query) => *part = word(&first_column(&query.body)),
            Expr::Function(call) if detail == Detail::ColumnName => {
                (call.filter, call.over, call.null_treatment) = (None, None, None);
                call.within_group.clear();
                if let FunctionArguments::List(list) = &mut call.args {
                    (list.duplicate_treatment, list.clauses) = (None, Vec::new());
                }
            }
            _ => {}
        }
        ControlFlow::<()>::Continue(())
    });
    let text = expr.to_string();
    if detail == Detail::Meaning { text } else { text.to_lowercase() }
}

/// The outline of a subquery's first column. The subquery's parts have already been outlined.
fn first_column(body: &SetExpr) -> String {
    match body {
        SetExpr::Select(select) => match select.projection.first() {
            Some(SelectItem::ExprWithAlias { alias, .. }) => name_of(alias),
            other => other.map(ToString::to_string).unwrap_or_default(),
        },
        SetExpr::Query(query) => first_column(&query.body),
        SetExpr::SetOperation { left, .. } => first_column(left),
        _ => String::new(),
    }
}

/// Marks every operation of a `SELECT` and its `ORDER BY`, if two different expressions could get the same name.
pub(super) fn mark_if_needed(
    select: &mut Select,
    order: &mut [OrderByExpr],
    provider: &Provider,
) -> Result<()> {
    let condition = select.selection.take();
    let mut parts = Vec::new();
    let mut note_call = |part: Part<'_>| {
        if let Part::Enter(expr) = part
            && grouping::is_aggregate_or_window(expr, provider)
        {
            parts.push(expr.clone());
        }
        Ok(())
    };
    walk(select, &mut note_call)?;
    order.iter_mut().try_for_each(|term| walk(term, &mut note_call))?;
    // DataFusion adds each sort column to the select list, where it would clash with a cast of the same column.
    let mut note_column = |part: Part<'_>| {
        if let Part::Enter(column @ (Expr::Identifier(_) | Expr::CompoundIdentifier(_))) = part {
            parts.push(column.clone());
        }
        Ok(())
    };
    order.iter_mut().try_for_each(|term| walk(term, &mut note_column))?;

    let keys = grouping::group_keys(select);
    let is_grouped = !keys.is_empty() || matches!(select.group_by, GroupByExpr::All(_));
    let items = select.projection.iter().filter_map(|item| match item {
        SelectItem::UnnamedExpr(expr) if is_grouped || !order.is_empty() => Some(expr),
        SelectItem::ExprWithAlias { expr, .. } if is_grouped => Some(expr),
        _ => None,
    });
    let windows = select.named_window.iter().flat_map(|NamedWindowDefinition(_, window)| match window {
        NamedWindowExpr::WindowSpec(window) => {
            window.partition_by.iter().chain(window.order_by.iter().map(|term| &term.expr)).collect()
        }
        NamedWindowExpr::NamedWindow(_) => Vec::new(),
    });
    let terms = order.iter().map(|term| &term.expr);
    if clash(parts.iter().chain(keys).chain(items).chain(terms)) || clash(windows) {
        let mut mark = |part: Part<'_>| {
            if let Part::Leave(expr) = part {
                mark_operation(expr);
            }
            Ok(())
        };
        walk(select, &mut mark)?;
        order.iter_mut().try_for_each(|term| walk(term, &mut mark))?;
    }
    select.selection = condition;
    Ok(())
}

/// Whether two of the expressions differ but could get the same name.
fn clash<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> bool {
    let mut seen = HashMap::new();
    exprs.into_iter().any(|expr| {
        let first = *seen.entry(outline(expr, Detail::CallName)).or_insert(expr);
        first != expr && outline(first, Detail::Meaning) != outline(expr, Detail::Meaning)
    })
}

/// Marks an operation whose default name would omit something. Its operands are already marked.
fn mark_operation(expr: &mut Expr) {
    use Expr::*;
    // DataFusion expects the subquery of ANY or ALL as the direct operand, so remove its marker.
    if let AnyOp { right, .. } | AllOp { right, .. } = expr
        && let Function(marker) = &mut **right
        && marker.name.to_string() == SPELLED
        && let Some(operand) = first_argument(marker).map(taken)
    {
        **right = operand;
    }
    let is_sign_of_literal = matches!(expr, UnaryOp { expr, .. } if matches!(**expr, Value(_) | Interval(_)));
    let is_named_in_full = matches!(
        expr,
        Identifier(_)
            | CompoundIdentifier(_)
            | Value(_)
            | Interval(_)
            | Nested(_)
            | Function(_)
            | Tuple(_)
            | Named { .. }
            | Rollup(_)
            | Cube(_)
            | GroupingSets(_)
    );
    if let Subquery(_) | InSubquery { .. } | Exists { .. } | AnyOp { .. } | AllOp { .. } = expr {
        let mut hasher = DefaultHasher::new();
        expr.hash(&mut hasher);
        let number = Expr::value(self::Value::Number(hasher.finish().to_string(), false));
        *expr = call(SPELLED, [taken(expr), number]);
    } else if !is_named_in_full && !is_sign_of_literal {
        mark(expr);
    }
}

pub(super) fn mark(expr: &mut Expr) {
    *expr = call(SPELLED, [taken(expr)]);
}
