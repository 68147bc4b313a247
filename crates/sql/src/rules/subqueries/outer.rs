//! How a subquery reads the columns of the queries around it.

use std::collections::{BTreeSet, HashMap};

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Distinct, Expr, Filter, LogicalPlan, Operator, Projection};
use dorsal_exec::functions::intervals::is_elapsed;
use itertools::Itertools;

use super::{has_subquery, subquery_mut, subquery_of};
use crate::rules::rewrite_expressions;

fn is_of_input(node: &LogicalPlan, column: &Column) -> bool {
    node.inputs().iter().any(|input| input.schema().has_column(column))
}

/// The outer columns that the plan reads, including in its nested subqueries.
pub(super) fn outer_columns(plan: &LogicalPlan) -> BTreeSet<Column> {
    let (mut direct, nested) = own_outer_columns(plan);
    direct.extend(nested);
    for input in plan.inputs() {
        // A LATERAL subquery reads the other side of its join.
        let is_beside = |column: &Column| matches!(plan, LogicalPlan::Join(join) if std::ptr::eq(input, &*join.right) && join.left.schema().has_column(column));
        direct.extend(outer_columns(input).into_iter().filter(|column| !is_beside(column)));
    }
    direct
}

/// The outer columns in the node's own expressions, and separately the outer columns in its subqueries.
fn own_outer_columns(node: &LogicalPlan) -> (BTreeSet<Column>, BTreeSet<Column>) {
    let (mut direct, mut nested) = (BTreeSet::new(), BTreeSet::new());
    let _infallible = node.apply_expressions(|expr| {
        expr.apply(|part| {
            match part {
                Expr::OuterReferenceColumn(_, column) => _ = direct.insert(column.clone()),
                other if let Some(subquery) = subquery_of(other) => {
                    nested.extend(
                        outer_columns(&subquery.subquery)
                            .into_iter()
                            .filter(|column| !is_of_input(node, column)),
                    );
                }
                _ => {}
            }
            Ok(TreeNodeRecursion::Continue)
        })
    });
    (direct, nested)
}

/// The plan as a filter, if nothing below that reads an outer column, and the filter has no subquery and no `random()`.
pub(super) fn only_correlation(plan: &LogicalPlan) -> Option<&Filter> {
    let LogicalPlan::Filter(filter) = plan else { return None };
    (outer_columns(&filter.input).is_empty() && !has_subquery(plan) && !filter.predicate.is_volatile())
        .then_some(filter)
}

/// Replaces a node's outer references with the input columns that `sources` maps them to.
pub(super) fn read_from_input(node: LogicalPlan, sources: &HashMap<Column, Column>) -> Result<LogicalPlan> {
    Ok(redirect(node, sources, true)?.data)
}

fn redirect(
    node: LogicalPlan,
    sources: &HashMap<Column, Column>,
    is_direct: bool,
) -> Result<Transformed<LogicalPlan>> {
    let unshadowed: HashMap<_, _> =
        sources.clone().into_iter().filter(|(outer, _)| !is_of_input(&node, outer)).collect();
    rewrite_expressions(node, |mut part| {
        if let Expr::OuterReferenceColumn(field, column) = &part
            && let Some(source) = sources.get(column).cloned()
        {
            return Ok(Transformed::yes(if is_direct {
                Expr::Column(source)
            } else {
                Expr::OuterReferenceColumn(field.clone(), source)
            }));
        }
        let Some(subquery) = subquery_mut(&mut part) else { return Ok(Transformed::no(part)) };
        let plan = LogicalPlan::clone(&subquery.subquery)
            .transform_up(|inner| redirect(inner, &unshadowed, false))?
            .data;
        (subquery.outer_ref_columns, subquery.subquery) = (plan.all_out_ref_exprs(), plan.into());
        Ok(Transformed::yes(part))
    })
}

/// What the outer query asks of a subquery.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    Value,
    Exists,
    Rows,
}

/// Whether DataFusion decorrelates the subquery correctly by itself. Its join reads the outer query's rows only once.
pub(super) fn is_plain(subquery: &LogicalPlan, shape: Shape) -> bool {
    if outer_columns(subquery).is_empty() {
        return true;
    }
    if has_namesakes(subquery) {
        return false;
    }
    let mut top = subquery;
    while only_names_columns(top) {
        top = top.inputs()[0];
    }
    match (top, shape) {
        (LogicalPlan::Aggregate(totals), Shape::Value)
            if totals.group_expr.is_empty() && reads_nothing_outer(top) =>
        {
            reads_only_in_filters(&totals.input, is_key_equality)
        }
        (_, Shape::Value) => false,
        (LogicalPlan::Limit(limit), Shape::Exists) if limit.skip.is_none() => {
            reads_only_in_filters(&limit.input, |_| true)
        }
        _ => reads_only_in_filters(top, |_| true),
    }
}

/// Whether a column in a correlated condition shares its name with another column. DataFusion pulls such columns out of
/// the subquery by their bare names, and would confuse `a.sym` with `b.sym`.
fn has_namesakes(subquery: &LogicalPlan) -> bool {
    let (mut lifted, mut repeated) = (Vec::new(), BTreeSet::new());
    let _infallible = subquery.apply(|node| {
        if let LogicalPlan::Filter(filter) = node {
            let correlated =
                split_conjunction(&filter.predicate).into_iter().filter(|part| part.contains_outer());
            lifted.extend(correlated.flat_map(Expr::column_refs).unique().map(|column| &column.name));
        }
        repeated.extend(node.schema().fields().iter().map(|field| field.name()).duplicates());
        Ok(TreeNodeRecursion::Continue)
    });
    !lifted.iter().all_unique() || lifted.iter().any(|name| repeated.contains(name))
}

/// Whether the node is a projection or an alias over which a condition, and the columns that it reads, can be pulled
/// up.
fn only_names_columns(node: &LogicalPlan) -> bool {
    let keeps_names = match node {
        LogicalPlan::Projection(Projection { expr, input, schema, .. }) => {
            // A cast of `t.w` is named `t.w`.
            let is_taken = |name: &str| {
                input
                    .schema()
                    .columns()
                    .iter()
                    .any(|column| column.name == name || column.flat_name() == name)
            };
            expr.iter()
                .zip(schema.fields())
                .all(|(value, field)| matches!(value, Expr::Column(_)) || !is_taken(field.name()))
        }
        other => matches!(other, LogicalPlan::SubqueryAlias(_)),
    };
    keeps_names && reads_nothing_outer(node)
}

fn reads_nothing_outer(node: &LogicalPlan) -> bool {
    let (direct, nested) = own_outer_columns(node);
    direct.is_empty() && nested.is_empty()
}

/// Whether outer columns occur only in conditions that pass `allows`, and that can be pulled above the operators over
/// them.
fn reads_only_in_filters(plan: &LogicalPlan, allows: fn(&Expr) -> bool) -> bool {
    let below = || plan.inputs().into_iter().all(|input| reads_only_in_filters(input, allows));
    let has_subquery = |part: &&Expr| part.exists(|part| Ok(subquery_of(part).is_some())).unwrap_or(true);
    match plan {
        _ if outer_columns(plan).is_empty() => true,
        LogicalPlan::Filter(filter) => {
            let mut correlated =
                split_conjunction(&filter.predicate).into_iter().filter(|part| part.contains_outer());
            own_outer_columns(plan).1.is_empty()
                && correlated.all(|part| allows(part) && !has_subquery(&part))
                && below()
        }
        _ if only_names_columns(plan) => below(),
        LogicalPlan::Distinct(Distinct::All(input)) => reads_only_in_filters(input, is_key_equality),
        _ => false,
    }
}

/// Whether the condition has the form `inner.key = outer.key`, so that an aggregate can be grouped by the key.
fn is_key_equality(condition: &Expr) -> bool {
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = condition else { return false };
    let is_pair = |inner: &Expr, outer: &Expr| {
        match (inner, outer) {
            // Intervals are compared through a function, by their length.
            (Expr::Column(_), Expr::OuterReferenceColumn(field, _)) => {
                !is_elapsed(field.data_type()) && !field.data_type().is_nested()
            }
            _ => false,
        }
    };
    is_pair(left, right) || is_pair(right, left)
}
