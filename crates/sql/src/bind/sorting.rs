//! Resolves the terms of `ORDER BY` that DataFusion would misread, such as a name that is both a column and an alias.
//!
//! A bare name means the alias. Within an expression the name means the column, although DataFusion would still use the
//! alias. So `SELECT -id AS id FROM t ORDER BY id + 0` sorts by the table's `id`.

use std::collections::HashSet;

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    Distinct, Expr, GroupByExpr, OrderByExpr, Select, SelectItem, VisitMut,
};

use super::provider::Provider;
use super::scope::{Column, Scope};
use super::spelling::{Detail, outline};
use crate::syntax::{Part, name_of, quoted, taken, walk};

#[derive(Default)]
pub(super) struct Sorting {
    /// Whether a column was qualified with the scope's name for its table.
    pub names_tables: bool,
    /// Whether an alias was renamed. DataFusion cannot sort by `t.id` when there is an alias `id`.
    pub hides_aliases: bool,
}

pub(super) fn resolve(
    select: &mut Select,
    order: &mut [OrderByExpr],
    scope: &Scope,
    provider: &Provider,
    may_hide: bool,
) -> Result<Sorting> {
    let is_column = |name: &String| {
        scope.relations.iter().flat_map(|table| table.columns.iter().flatten()).any(|own| own == name)
    };
    let shadows: HashSet<_> = select.projection.iter().filter_map(alias).filter(is_column).collect();
    let mut sorting = Sorting::default();
    if shadows.is_empty() || order.is_empty() || select.distinct == Some(Distinct::Distinct) {
        return Ok(sorting);
    }
    let grouped: Vec<_> =
        group_keys(select).into_iter().filter_map(|key| scope.column(key)).map(|key| key.name).collect();
    let is_grouped = is_grouped(select, provider)?;

    let mut hidden = HashSet::new();
    for term in order.iter_mut().filter(|term| !matches!(term.expr, Expr::Identifier(_))) {
        let mut aggregates = 0;
        walk(term, |part| {
            match part {
                Part::Enter(expr) if is_aggregate(expr, provider) => aggregates += 1,
                Part::Leave(expr) if is_aggregate(expr, provider) => aggregates -= 1,
                Part::Leave(expr @ (Expr::Identifier(_) | Expr::CompoundIdentifier(_))) => {
                    // A column that is neither grouped nor aggregated has no single value, so the name means the alias.
                    let can_be_meant =
                        |column: &Column| !is_grouped || aggregates > 0 || grouped.contains(&column.name);
                    let is_bare = matches!(expr, Expr::Identifier(_));
                    let column = scope.column(expr).filter(|column| shadows.contains(&column.name));
                    if let Some(column) = column.filter(|column| !is_bare || can_be_meant(column)) {
                        if is_bare {
                            (*expr, sorting.names_tables) = (column.value(), true);
                        }
                        hidden.extend((aggregates == 0 && may_hide).then_some(column.name));
                    }
                }
                _ => {}
            }
            Ok(())
        })?;
    }

    let other_name = |name: &String| quoted(format!("the alias {name}"));
    for key in keys(select, order) {
        if let Expr::Identifier(name) = key
            && let Some(hidden) = hidden.get(&name_of(name))
        {
            *name = other_name(hidden);
        }
    }
    for item in &mut select.projection {
        if let SelectItem::ExprWithAlias { alias, .. } = item
            && let Some(hidden) = hidden.get(&name_of(alias))
        {
            *alias = other_name(hidden);
        }
    }
    Ok(Sorting { hides_aliases: !hidden.is_empty(), ..sorting })
}

/// Gives an alias to each column of a grouped query that is sorted by, and is computed from its keys and aggregates.
/// Without one, DataFusion refuses `SELECT sum(x) + 1 … ORDER BY 1`.
pub(super) fn name_computed(select: &mut Select, order: &[OrderByExpr], provider: &Provider) -> Result<()> {
    if order.is_empty() || !is_grouped(select, provider)? {
        return Ok(());
    }
    let terms: HashSet<_> = order.iter().map(|term| outline(&term.expr, Detail::Meaning)).collect();
    let keys: HashSet<_> =
        group_keys(select).into_iter().map(|key| outline(key, Detail::ColumnName)).collect();
    let (is_distinct, groups_by_all) =
        (select.distinct.is_some(), matches!(select.group_by, GroupByExpr::All(_)));
    for (item, position) in select.projection.iter_mut().zip((1..).map(|at: usize| at.to_string())) {
        let SelectItem::UnnamedExpr(expr) = item else { continue };
        if !(terms.contains(&position) || is_distinct && terms.contains(&outline(expr, Detail::Meaning))) {
            continue;
        }
        let (own, calls) = (outline(expr, Detail::ColumnName), aggregates_in(expr, provider)?);
        let is_key = keys.contains(&own) || keys.contains(&position) || groups_by_all && calls.is_empty();
        if !is_key
            && !calls.contains(&own)
            && !matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
        {
            *item = SelectItem::ExprWithAlias { alias: quoted(expr.to_string()), expr: taken(expr) };
        }
    }
    Ok(())
}

fn is_aggregate(expr: &Expr, provider: &Provider) -> bool {
    matches!(expr, Expr::Function(call) if call.over.is_none() && provider.is_aggregate(call))
}

/// The outline of each call.
fn aggregates_in(syntax: &mut impl VisitMut, provider: &Provider) -> Result<Vec<String>> {
    let mut calls = Vec::new();
    walk(syntax, |part| {
        if let Part::Enter(expr) = part
            && is_aggregate(expr, provider)
        {
            calls.push(outline(expr, Detail::ColumnName));
        }
        Ok(())
    })?;
    Ok(calls)
}

fn is_grouped(select: &mut Select, provider: &Provider) -> Result<bool> {
    Ok(!group_keys(select).is_empty()
        || matches!(select.group_by, GroupByExpr::All(_))
        || !aggregates_in(&mut select.projection, provider)?.is_empty())
}

fn alias(item: &SelectItem) -> Option<String> {
    if let SelectItem::ExprWithAlias { alias, .. } = item { Some(name_of(alias)) } else { None }
}

/// The keys of `ORDER BY` and `DISTINCT ON`, where a bare name may be an alias.
pub(super) fn keys<'a>(
    select: &'a mut Select,
    order: &'a mut [OrderByExpr],
) -> impl Iterator<Item = &'a mut Expr> {
    let distinct = match &mut select.distinct {
        Some(Distinct::On(keys)) => &mut keys[..],
        _ => &mut [],
    };
    order.iter_mut().map(|term| &mut term.expr).chain(distinct)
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
