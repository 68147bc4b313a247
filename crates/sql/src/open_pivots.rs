//! A `PIVOT` whose columns come from the data, by `IN (ANY)` or a subquery. Its values are read first, in the script's
//! snapshot, and then listed in the statement.

use std::collections::HashSet;
use std::ops::ControlFlow;

use arrow::array::RecordBatch;
use arrow::util::display::array_value_to_string;
use datafusion::common::plan_err;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::{self, LogicalPlan};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{Statement as Sql, *};
use futures::TryStreamExt;
use itertools::Itertools;

use crate::bind::{MOST_PIVOT_COLUMNS, sql_of};
use crate::bound_values::{constant, number};
use crate::rules::is_random_call;
use crate::syntax::{NodeMut, binary, edit, query_of, quoted, select_of};

/// Calls `meet` on the innermost open pivot that comes first, with the `WITH` clauses that it can read.
fn first<T>(
    statement: &mut Statement,
    mut meet: impl FnMut(&mut TableFactor, &[Option<With>]) -> T,
) -> Option<T> {
    let sql = sql_of(statement)?;
    let is_open = |table: &TableFactor| matches!(table, TableFactor::Pivot { value_source, .. } if !matches!(value_source, PivotValueSource::List(_)));
    edit(sql, |node| match node {
        NodeMut::LeaveTable(table) if is_open(table) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    })
    .break_value()?;
    // For each enclosing query, its `WITH`, and how many queries within it have been passed. Those of the `WITH` come first.
    let mut around = Vec::<(Option<With>, usize)>::new();
    let found = edit(sql, |node| {
        match node {
            NodeMut::EnterQuery(query) => around.push((query.with.clone(), 0)),
            NodeMut::LeaveQuery(_) => {
                around.pop();
                around.last_mut().into_iter().for_each(|(_, passed)| *passed += 1);
            }
            NodeMut::LeaveTable(table) if is_open(table) => {
                let visible = around.drain(..).map(|(with, passed)| {
                    with.filter(|_| passed > 0).map(|with| With {
                        cte_tables: with.cte_tables.into_iter().take(passed).collect(),
                        ..with
                    })
                });
                return ControlFlow::Break(meet(table, &visible.collect_vec()));
            }
            _ => {}
        }
        ControlFlow::Continue(())
    });
    found.break_value()
}

/// The query for the values of the statement's next open pivot, if it has one.
pub(crate) fn next_query(statement: &mut Statement) -> Option<Statement> {
    let query = first(statement, |table, around| {
        let nested = |inner: Query, with: &With| Query {
            with: Some(with.clone()),
            ..query_of(SetExpr::Query(inner.into()))
        };
        values_of(table).map(|query| around.iter().rev().flatten().fold(query, nested))
    });
    Some(Statement::Statement(Sql::Query(query??.into()).into()))
}

fn values_of(pivot: &TableFactor) -> Option<Query> {
    let TableFactor::Pivot { table, value_column, value_source, .. } = pivot else { return None };
    let order = match value_source {
        PivotValueSource::Any(order) => order,
        PivotValueSource::Subquery(query) => return Some(Query::clone(query)),
        PivotValueSource::List(_) => return None,
    };
    let keys = value_column.iter().map(|key| Expr::Nested(key.clone().into())).collect_vec();
    let mut select = select_of(
        keys.iter().cloned().map(SelectItem::UnnamedExpr).collect(),
        TableFactor::clone(table),
        keys.clone(),
    );
    select.selection = keys
        .iter()
        .map(|key| Expr::IsNotNull(key.clone().into()))
        .reduce(|all, next| binary(all, BinaryOperator::And, next));
    let positions = (1..=keys.len()).map(|at| OrderByExpr {
        expr: number(&at.to_string()),
        options: OrderByOptions::default(),
        with_fill: None,
    });
    let order_by = OrderBy {
        kind: OrderByKind::Expressions(order.iter().cloned().chain(positions).collect()),
        interpolate: None,
    };
    let limit = Some(number(&(MOST_PIVOT_COLUMNS + 1).to_string()));
    let limit_clause = Some(LimitClause::LimitOffset { limit, offset: None, limit_by: Vec::new() });
    Some(Query { order_by: Some(order_by), limit_clause, ..query_of(SetExpr::Select(select.into())) })
}

/// Refuses a plan of [`next_query`] that calls a function such as `random()`, since the pivot would then meet other
/// values.
pub(crate) fn check_repeatable(values: &LogicalPlan) -> Result<()> {
    let refuse = |part: &logical_expr::Expr| match part {
        logical_expr::Expr::ScalarFunction(call) if is_random_call(part) => {
            plan_err!(
                "this PIVOT reads its values first, and {}() would give others the next time; store the rows in a temporary table",
                call.name()
            )
        }
        _ => Ok(TreeNodeRecursion::Continue),
    };
    values.apply_with_subqueries(|node| node.apply_expressions(|expr| expr.apply(refuse))).map(drop)
}

/// Lists the distinct rows of [`next_query`] in its pivot. It reads no further once they are too many, which the binder reports.
pub(crate) async fn list_values(
    statement: &mut Statement,
    mut rows: SendableRecordBatchStream,
) -> Result<()> {
    let (mut values, mut seen) = (Vec::new(), HashSet::new());
    while values.len() <= MOST_PIVOT_COLUMNS
        && let Some(batch) = rows.try_next().await?
    {
        for row in 0..batch.num_rows() {
            let value = listed(&batch, row)?;
            values.extend(seen.insert(value.expr.clone()).then_some(value));
        }
    }
    first(statement, |table, _| {
        if let TableFactor::Pivot { value_source, .. } = table {
            *value_source = PivotValueSource::List(std::mem::take(&mut values));
        }
    });
    Ok(())
}

fn listed(batch: &RecordBatch, row: usize) -> Result<ExprWithAlias> {
    let mut parts: Vec<_> = batch.columns().iter().map(|column| constant(column, row)).try_collect()?;
    let texts = batch.columns().iter().map(|column| {
        if column.is_null(row) { Ok("NULL".into()) } else { array_value_to_string(column, row) }
    });
    let alias = Some(quoted(texts.collect::<Result<Vec<_>, _>>()?.join("_")));
    Ok(ExprWithAlias { expr: if parts.len() == 1 { parts.remove(0) } else { Expr::Tuple(parts) }, alias })
}
