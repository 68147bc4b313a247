//! Resolves a name in `ORDER BY` that is both a column and an alias.
//!
//! A bare name means the alias. Within an expression the name means the column, although DataFusion would still use the
//! alias. So `SELECT -id AS id FROM t ORDER BY id + 0` sorts by the table's `id`.

use std::collections::{HashMap, HashSet};

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{Distinct, Expr, OrderByExpr, Select, SelectItem};

use super::grouping::{group_keys, is_aggregate};
use super::outputs::Renamed;
use super::provider::Provider;
use super::scope::{Column, Scope};
use crate::syntax::{Part, name_of, quoted, walk};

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
    is_grouped: bool,
    may_hide: bool,
) -> Result<Sorting> {
    let is_column = |name: &String| {
        scope.relations.iter().flat_map(|table| table.columns.iter().flatten()).any(|own| own == name)
    };
    let shadows: HashSet<_> = aliased(&select.projection).map(|(alias, _)| alias).filter(is_column).collect();
    let mut sorting = Sorting::default();
    if shadows.is_empty() || order.is_empty() || select.distinct == Some(Distinct::Distinct) {
        return Ok(sorting);
    }
    let grouped: Vec<_> =
        group_keys(select).into_iter().filter_map(|key| scope.column(key)).map(|key| key.name).collect();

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

/// The aliases that `ORDER BY` or `DISTINCT ON` has as bare names, each with its expression.
pub(super) fn aliases_among_keys(select: &mut Select, order: &mut [OrderByExpr]) -> Vec<(String, Expr)> {
    let bare = |key: &mut Expr| if let Expr::Identifier(name) = key { Some(name_of(name)) } else { None };
    let names: HashSet<_> = keys(select, order).filter_map(bare).collect();
    let used = aliased(&select.projection).filter(|(alias, _)| names.contains(alias));
    used.map(|(alias, value)| (alias, value.clone())).collect()
}

/// Makes a bare name that is an alias in `written` mean that column, where an earlier one of the same name has forced it
/// to be renamed, as in `SELECT *, -x AS x … ORDER BY x`.
pub(super) fn follow_aliases(
    written: &[(String, Expr)],
    select: &mut Select,
    order: &mut [OrderByExpr],
    renamed: &Renamed,
) {
    let mut new_names = HashMap::new();
    for (own, value) in written {
        let same =
            aliased(&select.projection).find(|(alias, expr)| renamed.written(alias) == own && *expr == value);
        new_names.entry(own).or_insert(same.map(|(alias, _)| alias).filter(|alias| alias != own));
    }
    for key in keys(select, order) {
        if let Expr::Identifier(name) = key
            && let Some(Some(new_name)) = new_names.get(&name_of(name))
        {
            *name = quoted(new_name);
        }
    }
}

/// Each alias, with its expression.
fn aliased(items: &[SelectItem]) -> impl Iterator<Item = (String, &Expr)> {
    items.iter().filter_map(|item| match item {
        SelectItem::ExprWithAlias { expr, alias } => Some((name_of(alias), expr)),
        _ => None,
    })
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
