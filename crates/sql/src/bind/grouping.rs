//! Spells out the keys of a `GROUP BY` where DataFusion would choose others.

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{Expr, GroupByExpr, Select, SelectItem, VisitMut};

use super::provider::Provider;
use crate::syntax::{Part, as_position, position, selected_at, walk};

pub(super) fn is_aggregate(expr: &Expr, provider: &Provider) -> bool {
    matches!(expr, Expr::Function(call) if call.over.is_none() && provider.is_aggregate(call))
}

pub(super) fn is_aggregate_or_window(expr: &Expr, provider: &Provider) -> bool {
    matches!(expr, Expr::Function(call) if call.over.is_some() || provider.is_aggregate(call))
}

/// Whether any expression outside subqueries passes the test.
fn has(syntax: &mut impl VisitMut, test: impl Fn(&Expr) -> bool) -> Result<bool> {
    let mut found = false;
    walk(syntax, |part| {
        found |= matches!(part, Part::Enter(expr) if test(expr));
        Ok(())
    })?;
    Ok(found)
}

pub(super) fn is_grouped(select: &mut Select, provider: &Provider) -> Result<bool> {
    Ok(!group_keys(select).is_empty()
        || matches!(select.group_by, GroupByExpr::All(_))
        || has(&mut select.projection, |expr| is_aggregate(expr, provider))?)
}

/// The keys of `GROUP BY`, including the keys inside `ROLLUP`, `CUBE` and `GROUPING SETS`.
pub(super) fn group_keys(select: &Select) -> Vec<&Expr> {
    let GroupByExpr::Expressions(keys, _) = &select.group_by else { return Vec::new() };
    let within = |key| match key {
        &Expr::Rollup(ref sets) | &Expr::Cube(ref sets) | &Expr::GroupingSets(ref sets) => {
            sets.iter().flatten().collect()
        }
        other => vec![other],
    };
    keys.iter().flat_map(within).collect()
}

/// Lists the keys of `GROUP BY ALL` by their positions. DataFusion would take a constant for a key, and so give no row of
/// totals for an empty table.
pub(super) fn list_all(select: &mut Select, provider: &Provider) -> Result<()> {
    if !matches!(&select.group_by, GroupByExpr::All(modifiers) if modifiers.is_empty()) {
        return Ok(());
    }
    let varies = |expr: &Expr| match expr {
        Expr::Identifier(_) | Expr::CompoundIdentifier(_) => true,
        Expr::Subquery(_) | Expr::Exists { .. } | Expr::InSubquery { .. } => true,
        Expr::Function(call) => provider.is_volatile(call),
        _ => false,
    };
    let mut keys = Vec::new();
    for (item, at) in select.projection.iter_mut().zip(1..) {
        let (SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }) = item else {
            return Ok(());
        };
        if !has(expr, |part| is_aggregate_or_window(part, provider))? && has(expr, varies)? {
            keys.push(position(at));
        }
    }
    if !keys.is_empty() || has(&mut select.projection, |expr| is_aggregate(expr, provider))? {
        select.group_by = GroupByExpr::Expressions(keys, Vec::new());
    }
    Ok(())
}

/// Writes each plain key beside grouping sets as a set of its own.
///
/// When a plain key is unique, DataFusion also groups by every column that functionally depends on it. In
/// `GROUP BY id, ROLLUP (name)`, that would put `name` in every set.
pub(super) fn keys_as_sets(select: &mut Select) {
    let GroupByExpr::Expressions(keys, _) = &mut select.group_by else { return };
    let is_set = |key: &Expr| matches!(key, Expr::Rollup(_) | Expr::Cube(_) | Expr::GroupingSets(_));
    if !keys.iter().any(is_set) {
        return;
    }
    for key in keys {
        if let Expr::Rollup(sets) | Expr::Cube(sets) | Expr::GroupingSets(sets) = key {
            for member in sets.iter_mut().flatten() {
                *member = value_of(member, &select.projection).unwrap_or(member).clone();
            }
        } else if let Some(value) = value_of(key, &select.projection).cloned() {
            *key = Expr::GroupingSets(vec![vec![value]]);
        }
    }
}

/// Resolves a positional key such as `GROUP BY 1` to its expression, because DataFusion takes a number inside a grouping
/// set for a constant. `None` if there is no such column.
fn value_of<'a>(key: &'a Expr, selected: &'a [SelectItem]) -> Option<&'a Expr> {
    as_position(key).map_or(Some(key), |at| selected_at(selected, at))
}
