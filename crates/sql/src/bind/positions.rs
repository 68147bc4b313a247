//! Ties each key of `ORDER BY` and `DISTINCT ON` that means a selected column to that column, in a form that DataFusion
//! accepts.

use std::collections::HashSet;

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{Distinct, Expr, OrderByExpr, Select, SelectItem, SetExpr};

use super::grouping::{group_keys, is_aggregate};
use super::provider::Provider;
use super::spelling::{Detail, outline};
use crate::syntax::{
    Part, as_position, error_at, name_of, position, quoted, selected, selected_at, taken, walk,
};

fn is_name(expr: &Expr) -> bool {
    matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
}

fn is_computed(expr: &Expr) -> bool {
    !is_name(expr) && !matches!(expr, Expr::Value(_))
}

fn is_all(order: &[OrderByExpr]) -> bool {
    matches!(order, [OrderByExpr { expr: Expr::Identifier(word), .. }] if word.quote_style.is_none() && name_of(word) == "all")
}

/// Whether the keys can only be tied to their columns once `*` is expanded.
pub(super) fn count_columns(select: &Select, order: &[OrderByExpr]) -> bool {
    is_all(order)
        || matches!(&select.distinct, Some(Distinct::On(keys)) if keys.iter().any(|key| as_position(key).is_some()))
}

/// Replaces `ORDER BY ALL` with every position, and `ORDER BY (1)`, which DataFusion would take for a constant, with that
/// one. `width` is the number of columns, if that is known.
pub(super) fn spell_out(order: &mut Vec<OrderByExpr>, width: Option<usize>) -> Result<()> {
    if is_all(order) {
        let all = order.remove(0);
        let cause = "ORDER BY ALL needs the names of all columns; list them after the alias";
        let width = width.ok_or_else(|| error_at(&all.expr, cause))?;
        order.extend((1..=width).map(|at| OrderByExpr { expr: position(at), ..all.clone() }));
    }
    for term in order {
        if let (Expr::Nested(_), Some(at)) = (&term.expr, as_position(&term.expr)) {
            term.expr = position(at);
        }
    }
    Ok(())
}

/// Replaces each term that repeats a computed column with the column's position.
fn by_position(select: &Select, order: &mut [OrderByExpr]) {
    for term in order.iter_mut().filter(|term| is_computed(&term.expr)) {
        if let Some((_, at)) = selected(&select.projection).find(|(value, _)| **value == term.expr) {
            term.expr = position(at);
        }
    }
}

/// For a `SELECT` whose columns have yet to get unique names.
pub(super) fn in_select(select: &Select, order: &mut Vec<OrderByExpr>) -> Result<()> {
    let items = &select.projection;
    spell_out(order, Some(items.len()).filter(|&width| selected(items).count() == width))?;
    match select.distinct {
        Some(Distinct::Distinct) => by_position(select, order),
        // It sorts its input, which has no computed column yet.
        Some(Distinct::On(_)) => {
            for term in order {
                if let Some(at) = as_position(&term.expr)
                    && let Some(value) = selected_at(items, at).filter(|value| is_computed(value))
                    && matches!(items[at - 1], SelectItem::UnnamedExpr(_))
                {
                    term.expr = value.clone();
                }
            }
        }
        _ => {}
    }
    Ok(())
}

/// Replaces each position in `DISTINCT ON`, which DataFusion would take for a constant. The columns must have unique names.
pub(super) fn in_distinct_on(Select { distinct, projection, .. }: &mut Select) -> Result<()> {
    let Some(Distinct::On(keys)) = distinct else { return Ok(()) };
    for key in keys {
        let Some(at) = as_position(key) else { continue };
        let Some(value) = selected_at(projection, at) else {
            return Err(error_at(
                key,
                format_args!("DISTINCT ON finds no column at position {key}; name it"),
            ));
        };
        // In `a AS b, b AS a`, the key `a` would mean the second column.
        *key = match &projection[at - 1] {
            SelectItem::ExprWithAlias { alias, .. } => Expr::Identifier(alias.clone()),
            _ => value.clone(),
        };
    }
    Ok(())
}

/// Gives an alias to each column of a grouped `SELECT` that is sorted by its position, and is computed from the keys and
/// the aggregates. Without one, DataFusion refuses `SELECT sum(x) + 1 … ORDER BY 1`.
pub(super) fn name_computed(select: &mut Select, order: &[OrderByExpr], provider: &Provider) {
    let keys: HashSet<_> = group_keys(select).into_iter().map(|key| outline(key, Detail::Meaning)).collect();
    let is_key = |expr: &Expr| keys.contains(&outline(expr, Detail::Meaning));
    let needs_name: Vec<_> = selected(&select.projection)
        .map(|(value, at)| {
            order.iter().any(|term| as_position(&term.expr) == Some(at))
                && !(is_name(value)
                    || is_aggregate(value, provider)
                    || is_key(value)
                    || is_key(&position(at)))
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
