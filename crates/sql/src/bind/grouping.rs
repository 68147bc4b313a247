//! Keeps DataFusion from adding keys to a `GROUP BY` that has grouping sets.
//!
//! When a key is unique, DataFusion also groups by every column that functionally depends on it. In
//! `GROUP BY id, ROLLUP (name)`, that would put `name` in every set. DataFusion does not do this for a key that is
//! written as a grouping set of its own, so this module writes each plain key that way.

use datafusion::sql::sqlparser::ast::{Expr, GroupByExpr, Select, SelectItem, Value};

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
    let Expr::Value(literal) = key else { return Some(key) };
    let Value::Number(place, _) = &literal.value else { return Some(key) };
    let values = selected.iter().map_while(|item| match item {
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
        _ => None,
    });
    values.zip(1_usize..).find(|(_, at)| place.parse() == Ok(*at)).map(|(value, _)| value)
}
