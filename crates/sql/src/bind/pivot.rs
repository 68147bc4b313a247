//! Rewrites `PIVOT` and `UNPIVOT` as plain queries.
//!
//! A `FILTER` for each pivoted column would test every row once for each. So a pivot joins the rows to the numbered list of
//! its values, aggregates by that number, which is the *slot*, and then gathers each output row's slots in lists.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::*;
use dorsal_exec::functions::pivoting::{PIVOT_CELL, PIVOT_ORDER};
use itertools::Itertools;

use super::provider::Provider;
use super::scope::Scope;
use crate::bound_values::{number, text};
use crate::syntax::{
    alias_of, binary, call, error_at, last_name, name_of, query_of, quoted, search_expressions, select_of,
    template,
};

/// As for a table.
pub(crate) const MOST_PIVOT_COLUMNS: usize = 1024;
const SLOT: &str = "the pivot's slot";
const SLOTS: &str = "the pivot's slots";
/// The aggregates whose value for no rows is zero, and not NULL.
const COUNTS: [&str; 4] = ["count", "approx_distinct", "regr_count", "entropy"];

fn column(name: &str) -> Expr {
    Expr::Identifier(quoted(name))
}

fn named(expr: Expr, name: &str) -> SelectItem {
    SelectItem::ExprWithAlias { expr, alias: quoted(name) }
}

fn derived(body: SetExpr, alias: Option<TableAlias>) -> TableFactor {
    TableFactor::Derived { lateral: false, subquery: query_of(body).into(), alias, sample: None }
}

fn subquery(select: Select) -> TableFactor {
    derived(SetExpr::Select(select.into()), None)
}

/// `source` has the columns of the table that is pivoted.
pub(super) fn as_query(table: &TableFactor, source: &Scope, provider: &Provider) -> Result<TableFactor> {
    if !source.is_known() {
        return Err(error_at(
            table,
            "PIVOT and UNPIVOT need the names of all columns; list them after the alias, as in AS t(a, b)",
        ));
    }
    let (select, alias) = match table {
        TableFactor::Pivot {
            table: rows,
            aggregate_functions,
            value_column,
            value_source,
            default_on_null,
            alias,
        } => {
            let PivotValueSource::List(values) = value_source else {
                return Err(error_at(
                    table,
                    "in a stored view or a stream, PIVOT must list its values, since its columns cannot change",
                ));
            };
            let is_aggregate = |expr: &Expr| matches!(expr, Expr::Function(call) if call.over.is_none() && (provider.is_aggregate(call) || provider.is_python_aggregate(call)));
            if let Some(other) = aggregate_functions.iter().find(|call| !is_aggregate(&call.expr)) {
                return Err(error_at(
                    &other.expr,
                    format_args!("PIVOT takes aggregates, and {} is none", other.expr),
                ));
            }
            let keys = unread(source, aggregate_functions.iter().map(|call| &call.expr).chain(value_column));
            if keys.len() + values.len() * aggregate_functions.len() > MOST_PIVOT_COLUMNS {
                return Err(error_at(
                    table,
                    format_args!(
                        "this PIVOT would give more than {MOST_PIVOT_COLUMNS} columns; filter its rows or list fewer values"
                    ),
                ));
            }
            let pivot = Pivot { keys, calls: aggregate_functions, by: value_column, values };
            (pivot.spread(pivot.gathered(pivot.grouped(rows)?), default_on_null.as_ref()), alias)
        }
        TableFactor::Unpivot { table: rows, value, name, columns, null_inclusion, alias } => {
            let is_row = |listed: &ExprWithAlias| matches!(listed.expr, Expr::Tuple(_));
            let (Expr::Identifier(value), false) = (value, columns.iter().any(is_row)) else {
                return Err(error_at(
                    value,
                    "UNPIVOT gives one column of values; write one name before FOR, and no rows after IN",
                ));
            };
            let keeps_nulls = *null_inclusion == Some(NullInclusion::IncludeNulls);
            (unpivoted(rows, source, columns, [name, value], keeps_nulls), alias)
        }
        other => return Ok(other.clone()),
    };
    Ok(derived(SetExpr::Select(select.into()), alias.clone()))
}

/// The source's columns that none of `exprs` reads.
fn unread<'a>(source: &Scope, exprs: impl Iterator<Item = &'a Expr>) -> Vec<Expr> {
    let mut read = HashSet::new();
    for expr in exprs {
        let _ = search_expressions(expr, |part| {
            read.extend(source.column(part).map(|column| column.name));
            ControlFlow::<()>::Continue(())
        });
    }
    source.columns.iter().filter(|own| !read.contains(&own.name)).map(|own| column(&own.name)).collect()
}

/// A listed value's or column's name: its alias, or else its text.
fn label(ExprWithAlias { expr, alias }: &ExprWithAlias) -> String {
    fn of(expr: &Expr) -> String {
        match expr {
            Expr::Identifier(name) => name_of(name),
            Expr::CompoundIdentifier(parts) if let Some(name) = parts.last() => name_of(name),
            Expr::Tuple(parts) => parts.iter().map(of).join("_"),
            Expr::Cast { expr, .. } | Expr::Nested(expr) => of(expr),
            Expr::Value(value) | Expr::TypedString(TypedString { value, .. }) => {
                value.clone().into_string().unwrap_or_else(|| value.to_string())
            }
            other => other.to_string(),
        }
    }
    alias.as_ref().map_or_else(|| of(expr), name_of)
}

struct Pivot<'a> {
    /// The columns that make an output row.
    keys: Vec<Expr>,
    calls: &'a [ExprWithAlias],
    by: &'a [Expr],
    values: &'a [ExprWithAlias],
}

impl Pivot<'_> {
    fn selecting(&self, more: impl Iterator<Item = SelectItem>) -> Vec<SelectItem> {
        self.keys.iter().cloned().map(SelectItem::UnnamedExpr).chain(more).collect()
    }

    fn result(at: usize) -> String {
        format!("the pivot's result {at}")
    }

    /// A row for each key and slot. Rows whose value is not listed get the slot -1, so that their key still has a row.
    fn grouped(&self, rows: &TableFactor) -> Result<TableFactor> {
        let mut listed = Vec::new();
        for (slot, ExprWithAlias { expr, .. }) in self.values.iter().enumerate() {
            let parts = if let Expr::Tuple(parts) = expr { &parts[..] } else { std::slice::from_ref(expr) };
            if parts.len() != self.by.len() {
                return Err(error_at(
                    expr,
                    format_args!(
                        "this PIVOT needs {} values here, one for each column after FOR",
                        self.by.len()
                    ),
                ));
            }
            listed.push(parts.iter().cloned().chain([number(&slot.to_string())]).collect_vec());
        }
        if listed.is_empty() {
            listed.push(
                vec![Expr::value(Value::Null); self.by.len()].into_iter().chain([number("-1")]).collect(),
            );
        }
        let names =
            (0..self.by.len()).map(|at| format!("the pivot's value {at}")).chain([SLOT.into()]).collect_vec();
        let has_null = listed.iter().flatten().any(|value| *value == Expr::value(Value::Null));
        let equal = self.by.iter().zip(&names).map(|(by, name)| match has_null {
            true => Expr::IsNotDistinctFrom(by.clone().into(), column(name).into()),
            false => binary(by.clone(), BinaryOperator::Eq, column(name)),
        });
        let on = equal.reduce(|all, next| binary(all, BinaryOperator::And, next)).expect("FOR has a column");
        let rows_listed = listed.into_iter().map(Parens::with_empty_span).collect();
        let values = SetExpr::Values(Values { explicit_row: false, value_keyword: false, rows: rows_listed });
        let relation = derived(values, Some(alias_of("the pivot's values", &names)));
        let join =
            Join { relation, global: false, join_operator: JoinOperator::Left(JoinConstraint::On(on)) };
        let results =
            self.calls.iter().enumerate().map(|(at, call)| named(call.expr.clone(), &Self::result(at)));
        let items =
            self.selecting(results.chain([named(call("coalesce", [column(SLOT), number("-1")]), SLOTS)]));
        let mut select =
            select_of(items, rows.clone(), self.keys.iter().cloned().chain([column(SLOT)]).collect());
        select.from[0].joins.push(join);
        Ok(subquery(select))
    }

    /// A row for each key, with lists of its slots and of each aggregate's results.
    fn gathered(&self, grouped: TableFactor) -> TableFactor {
        let list = |name: &str| call("array_agg", [column(name)]);
        let names = (0..self.calls.len()).map(Self::result).chain([SLOTS.into()]);
        let lists = names.map(|name| {
            named(call(PIVOT_ORDER.function_name(), [list(SLOTS), list(&name)]), &format!("{name}, listed"))
        });
        subquery(select_of(self.selecting(lists), grouped, self.keys.clone()))
    }

    fn spread(&self, gathered: TableFactor, default: Option<&Expr>) -> Select {
        let cells = self.values.iter().enumerate().cartesian_product(self.calls.iter().enumerate());
        let cells = cells.map(|((slot, value), (at, aggregate))| {
            let lists =
                [SLOTS.into(), Self::result(at)].map(|name: String| column(&format!("{name}, listed")));
            let cell = call(PIVOT_CELL.function_name(), lists.into_iter().chain([number(&slot.to_string())]));
            let is_count =
                matches!(&aggregate.expr, Expr::Function(call) if COUNTS.contains(&&*last_name(&call.name)));
            let cell = match is_count.then(|| number("0")).or(default.cloned()) {
                Some(otherwise) => call("coalesce", [cell, otherwise]),
                None => cell,
            };
            match self.calls {
                [ExprWithAlias { alias: None, .. }] => named(cell, &label(value)),
                _ => named(cell, &format!("{}_{}", label(value), label(aggregate))),
            }
        });
        select_of(self.selecting(cells), gathered, Vec::new())
    }
}

fn unpivoted(
    rows: &TableFactor,
    source: &Scope,
    columns: &[ExprWithAlias],
    [name, value]: [&Ident; 2],
    keeps_nulls: bool,
) -> Select {
    let each =
        |items: Vec<Expr>, alias: &Ident| named(call("unnest", [call("make_array", items)]), &name_of(alias));
    let (names, values) = columns.iter().map(|listed| (text(label(listed)), listed.expr.clone())).unzip();
    let kept =
        unread(source, columns.iter().map(|listed| &listed.expr)).into_iter().map(SelectItem::UnnamedExpr);
    let all =
        select_of(kept.chain([each(names, name), each(values, value)]).collect(), rows.clone(), Vec::new());
    let selection = (!keeps_nulls).then(|| Expr::IsNotNull(Expr::Identifier(value.clone()).into()));
    Select { selection, ..select_of(template("SELECT *").projection, subquery(all), Vec::new()) }
}
