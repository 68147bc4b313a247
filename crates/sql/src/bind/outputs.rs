//! Expands `*`, and gives each column of a `SELECT` a unique name, which DataFusion requires.

use std::collections::{HashMap, HashSet};

use arrow::datatypes::DataType;
use datafusion::common::{self, TableReference};
use datafusion::error::Result;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, cast};
use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, SelectItem, SelectItemQualifiedWildcardKind, WildcardAdditionalOptions,
};
use itertools::Itertools;

use super::scope::{Column, Scope, Source};
use super::spelling::{Detail, outline};
use crate::syntax::{error_at, last_name, name_of, quoted, taken};

/// Maps the generated name of each renamed column, such as `id:1`, to the name that the user gave it.
#[derive(Default)]
pub(super) struct Renamed(HashMap<String, String>);

impl Renamed {
    /// The name that the user gave the column.
    pub fn written<'a>(&'a self, name: &'a String) -> &'a String {
        self.0.get(name).unwrap_or(name)
    }

    /// Restores the user's column names, which may repeat, in a query's result.
    pub fn restore(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        if self.0.is_empty() {
            return Ok(plan);
        }
        let columns = plan.schema().iter().enumerate().map(|(at, (table, field))| {
            let column = common::Column::from((table, field));
            let name = self.written(&column.name).clone();
            // DataFusion would cast a `Utf8View` itself, and in doing so give two columns the same name.
            let value = match field.data_type() {
                DataType::Utf8View => cast(column.into(), DataType::LargeUtf8),
                _ => column.into(),
            };
            value.alias_qualified(Some(TableReference::bare(at.to_string())), name)
        });
        let columns = columns.collect_vec();
        LogicalPlanBuilder::from(plan).project(columns)?.build()
    }
}

/// Where a `SELECT` stands in a `UNION`, `EXCEPT` or `INTERSECT`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Side {
    /// The `SELECT` is not in a set operation. Only then does DataFusion tell `a.id` from `b.id`.
    Only,
    First,
    /// A side after the first. DataFusion names an unaliased expression here after the first side's column, and that
    /// name may clash with another column.
    Later,
}

pub(super) struct Outputs<'a> {
    pub scope: &'a Scope,
    pub side: Side,
    pub renamed: &'a mut Renamed,
}

pub(super) struct Named {
    /// The output names. A second `id` becomes `id:1`, and an unaliased expression is named by its SQL.
    pub names: Option<Vec<String>>,
    /// Whether a `*` was expanded, using the scope's names for the columns.
    pub is_expanded: bool,
}

impl Outputs<'_> {
    pub fn name(&mut self, items: &mut Vec<SelectItem>) -> Result<Named> {
        if !items.iter().any(|item| wildcard_options(item).is_some()) {
            return Ok(Named { names: Some(self.name_each(items).0), is_expanded: false });
        }
        let Some(mut expanded) = self.expand(items)? else {
            if let Some(item) =
                items.iter().find(|item| wildcard_options(item).is_some_and(|all| all.opt_replace.is_some()))
            {
                return Err(error_at(
                    item,
                    "REPLACE needs the names of all columns; list them after the alias",
                ));
            }
            self.name_each(items);
            return Ok(Named { names: None, is_expanded: false });
        };
        let (names, is_changed) = self.name_each(&mut expanded);
        let has_options = |options: &WildcardAdditionalOptions| !options.to_string().is_empty();
        let is_expanded = is_changed
            || self.scope.columns.iter().any(Column::is_shared)
            || items.iter().filter_map(wildcard_options).any(has_options);
        if is_expanded {
            *items = expanded;
        }
        Ok(Named { names: Some(names), is_expanded })
    }

    /// Replaces each `*` with its columns, if those are known. Returns whether there was any to replace.
    pub fn expand_all(&self, items: &mut Vec<SelectItem>) -> Result<bool> {
        let has_star = items.iter().any(|item| wildcard_options(item).is_some());
        let expanded = if has_star { self.expand(items)? } else { None };
        Ok(expanded.map(|expanded| *items = expanded).is_some())
    }

    /// Expands each `*`. `None` if the scope does not know all the columns.
    fn expand(&self, items: &[SelectItem]) -> Result<Option<Vec<SelectItem>>> {
        let mut expanded = Vec::new();
        for item in items {
            match item {
                SelectItem::Wildcard(options)
                    if self.scope.is_known() && !self.scope.relations.is_empty() =>
                {
                    expanded.extend(select(item, self.scope.columns.clone(), options)?);
                }
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options)
                    if let Some(relation) = self.scope.relation(&last_name(name))
                        && relation.columns.is_some() =>
                {
                    expanded.extend(select(item, Scope::of(relation.clone()).columns, options)?);
                }
                SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..) => return Ok(None),
                other => expanded.push(other.clone()),
            }
        }
        Ok(Some(expanded))
    }

    /// Returns the items' names, and whether any item needed an alias.
    fn name_each(&mut self, items: &mut [SelectItem]) -> (Vec<String>, bool) {
        let outlines: Vec<_> = match items.len() {
            1 => vec![String::new()],
            _ => items.iter().map(item_outline).collect(),
        };
        let outline_counts = outlines.iter().counts();
        let (mut relations_by_name, mut names, mut is_changed) =
            (HashMap::<_, Vec<_>>::new(), Vec::new(), false);
        let mut used = HashSet::new();
        for (item, outline) in items.iter_mut().zip(&outlines) {
            let (expr, name, relation, needs_alias) = match item {
                SelectItem::ExprWithAlias { expr, alias } => (expr, name_of(alias), None, false),
                SelectItem::UnnamedExpr(expr) => match self.scope.column(expr) {
                    Some(Column { name, source: Source::Relation(relation) }) => {
                        (expr, name, Some(relation), false)
                    }
                    Some(Column { name, source: Source::Shared(_) }) => (expr, name, None, true),
                    None if let Expr::Identifier(name) = &*expr => {
                        let name = name_of(name);
                        (expr, name, None, false)
                    }
                    None => {
                        let name = expr.to_string();
                        (expr, name, None, outline_counts[outline] > 1 || self.side == Side::Later)
                    }
                },
                _ => continue,
            };
            let relation = relation.filter(|_| self.side == Side::Only);
            let earlier = relations_by_name.entry(name.clone()).or_default();
            let clashes = earlier
                .iter()
                .any(|other: &Option<_>| other.is_none() || relation.is_none() || *other == relation);
            let mut choices = (earlier.len()..)
                .map(|count| if count == 0 { name.clone() } else { format!("{name}:{count}") });
            let unique = choices.find(|choice| used.insert(choice.clone())).expect("there is no end to them");
            earlier.push(relation);
            if clashes || needs_alias {
                *item = SelectItem::ExprWithAlias { expr: taken(expr), alias: quoted(&unique) };
                is_changed = true;
            }
            if clashes {
                self.renamed.0.insert(unique.clone(), name);
            }
            names.push(unique);
        }
        (names, is_changed)
    }
}

fn item_outline(item: &SelectItem) -> String {
    match item {
        SelectItem::UnnamedExpr(expr) => outline(expr, Detail::ColumnName),
        SelectItem::ExprWithAlias { alias, .. } => name_of(alias),
        other => other.to_string(),
    }
}

fn wildcard_options(item: &SelectItem) -> Option<&WildcardAdditionalOptions> {
    match item {
        SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) => Some(options),
        _ => None,
    }
}

/// The items that a `*` with its `EXCLUDE`, `EXCEPT` and `REPLACE` stands for.
fn select(
    star: &SelectItem,
    columns: Vec<Column>,
    options: &WildcardAdditionalOptions,
) -> Result<Vec<SelectItem>> {
    let excluded = match &options.opt_exclude {
        Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
        Some(ExcludeSelectItem::Multiple(names)) => names,
        None => &[],
    };
    if let Some(long) = excluded.iter().find(|name| name.0.len() > 1) {
        return Err(error_at(long, format_args!("EXCLUDE takes bare names, and not {long}")));
    }
    let excepted = options
        .opt_except
        .iter()
        .flat_map(|list| list.additional_elements.iter().chain([&list.first_element]));
    let left_out: Vec<_> = excluded.iter().map(last_name).chain(excepted.map(name_of)).collect();
    let replaced = options.opt_replace.iter().flat_map(|list| &list.items);
    let replaced: Vec<_> = replaced.map(|item| (name_of(&item.column_name), &item.expr)).collect();
    let listed = || left_out.iter().chain(replaced.iter().map(|(name, _)| name));
    if let Some(name) = listed().find(|&name| columns.iter().all(|column| column.name != *name)) {
        return Err(error_at(star, format_args!("this * has no column {name}")));
    }
    if let Some(name) = listed().duplicates().next() {
        return Err(error_at(star, format_args!("the column {name} is listed twice after this *")));
    }
    let item = |column: Column| match replaced.iter().find(|(name, _)| *name == column.name) {
        Some(&(_, expr)) => SelectItem::ExprWithAlias { expr: expr.clone(), alias: quoted(column.name) },
        None if column.is_shared() => {
            SelectItem::ExprWithAlias { expr: column.value(), alias: quoted(column.name) }
        }
        None => SelectItem::UnnamedExpr(column.value()),
    };
    let items: Vec<_> =
        columns.into_iter().filter(|column| !left_out.contains(&column.name)).map(item).collect();
    if items.is_empty() && !left_out.is_empty() {
        return Err(error_at(star, "no column is left of this *"));
    }
    Ok(items)
}
