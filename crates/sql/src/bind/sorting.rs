//! Resolves a name in `ORDER BY` that is both a column and an alias.
//!
//! A bare name means the alias. Within an expression the name means the column, although DataFusion would still use the
//! alias. So `SELECT -id AS id FROM t ORDER BY id + 0` sorts by the table's `id`.

use std::collections::HashSet;

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{Distinct, Expr, OrderByExpr, Select, SelectItem};

use super::grouping::{group_keys, is_aggregate, is_grouped};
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

/// Makes a bare name that is an alias in `written` mean that column, where an earlier one of the same name has forced it
/// to be renamed, as in `SELECT *, -x AS x … ORDER BY x`.
pub(super) fn follow_aliases(written: &[(String, Expr)], items: &[SelectItem], order: &mut [OrderByExpr]) {
    let named = aliased(items);
    for term in order {
        let Expr::Identifier(name) = &mut term.expr else { continue };
        let Some((own, value)) = written.iter().find(|(own, _)| *own == name_of(name)) else { continue };
        let renamed = named.iter().find(|(alias, expr)| {
            expr == value && (alias == own || alias.rsplit_once(':').is_some_and(|(start, _)| start == own))
        });
        if let Some((alias, _)) = renamed.filter(|(alias, _)| alias != own) {
            *name = quoted(alias);
        }
    }
}

/// Each alias, with its expression.
pub(super) fn aliased(items: &[SelectItem]) -> Vec<(String, Expr)> {
    let pair = |item: &SelectItem| match item {
        SelectItem::ExprWithAlias { expr, alias } => Some((name_of(alias), expr.clone())),
        _ => None,
    };
    items.iter().filter_map(pair).collect()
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
