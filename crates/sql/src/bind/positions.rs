//! Ties each term of `ORDER BY` that means a selected column to that column, in a form that DataFusion accepts.

use std::collections::HashSet;

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{Distinct, Expr, OrderByExpr, Select, SelectItem, SetExpr};

use super::grouping::{group_keys, is_aggregate, is_grouped};
use super::provider::Provider;
use super::spelling::{Detail, outline};
use crate::bound_values::number;
use crate::syntax::{Part, error_at, name_of, quoted, taken, walk};

fn is_name(expr: &Expr) -> bool {
    matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
}

/// The selected expressions before any `*`, each with its position.
fn selected(select: &Select) -> impl Iterator<Item = (&Expr, Expr)> {
    let values = select.projection.iter().map_while(|item| match item {
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
        _ => None,
    });
    values.zip((1_usize..).map(|at| number(&at.to_string())))
}

/// Replaces each term that repeats a computed column with the column's position.
fn by_position(select: &Select, order: &mut [OrderByExpr]) {
    for term in order.iter_mut().filter(|term| !is_name(&term.expr) && !matches!(term.expr, Expr::Value(_))) {
        if let Some((_, position)) = selected(select).find(|(value, _)| **value == term.expr) {
            term.expr = position;
        }
    }
}

pub(super) fn in_select(select: &mut Select, order: &mut [OrderByExpr], provider: &Provider) -> Result<()> {
    match select.distinct {
        Some(Distinct::Distinct) => by_position(select, order),
        // It sorts its input, which has no computed column yet.
        Some(Distinct::On(_)) => {
            for ((value, position), item) in selected(select).zip(&select.projection) {
                if matches!(item, SelectItem::UnnamedExpr(_))
                    && !is_name(value)
                    && !matches!(value, Expr::Value(_))
                {
                    order
                        .iter_mut()
                        .filter(|term| term.expr == position)
                        .for_each(|term| term.expr = value.clone());
                }
            }
        }
        _ => {}
    }
    if !order.is_empty() && is_grouped(select, provider)? {
        name_computed(select, order, provider);
    }
    Ok(())
}

/// Gives an alias to each column that is sorted by its position, and is computed from the keys and the aggregates. Without
/// one, DataFusion refuses `SELECT sum(x) + 1 … ORDER BY 1`.
fn name_computed(select: &mut Select, order: &[OrderByExpr], provider: &Provider) {
    let keys: HashSet<_> = group_keys(select).into_iter().map(|key| outline(key, Detail::Meaning)).collect();
    let is_key = |expr: &Expr| keys.contains(&outline(expr, Detail::Meaning));
    let needs_name: Vec<_> = selected(select)
        .map(|(value, position)| {
            order.iter().any(|term| term.expr == position)
                && !(is_name(value) || is_aggregate(value, provider) || is_key(value) || is_key(&position))
        })
        .collect();
    for (item, needs_name) in select.projection.iter_mut().zip(needs_name) {
        if let (SelectItem::UnnamedExpr(expr), true) = (&mut *item, needs_name) {
            *item = SelectItem::ExprWithAlias { alias: quoted(expr.to_string()), expr: taken(expr) };
        }
    }
}

/// The first `SELECT` of a `UNION`, `EXCEPT` or `INTERSECT`.
fn first_side(body: &SetExpr, is_side: bool) -> Option<&Select> {
    match body {
        SetExpr::Select(select) => is_side.then_some(select),
        SetExpr::Query(query) => first_side(&query.body, is_side),
        SetExpr::SetOperation { left, .. } => first_side(left, true),
        _ => None,
    }
}

/// For a body that has yet to be resolved.
pub(super) fn in_set_operation(body: &SetExpr, order: &mut [OrderByExpr]) {
    first_side(body, false).inspect(|select| by_position(select, order));
}

/// Refuses to sort a set operation by a column that it does not give. DataFusion would add that to only some of its sides.
pub(super) fn check_given(body: &SetExpr, names: &[String], order: &mut [OrderByExpr]) -> Result<()> {
    // DataFusion has names of its own for computed columns, such as `sum(t.x)`.
    let is_missing =
        |name: &String| !names.contains(name) && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    let check = |part: Part<'_>| match part {
        Part::Enter(Expr::Identifier(name)) if is_missing(&name_of(name)) => {
            let cause =
                format_args!("the result has no column {name} to sort by; give its first SELECT an alias");
            Err(error_at(&Expr::Identifier(name.clone()), cause))
        }
        _ => Ok(()),
    };
    match first_side(body, false) {
        Some(_) => order.iter_mut().try_for_each(|term| walk(term, check)),
        None => Ok(()),
    }
}
