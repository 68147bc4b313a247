//! Prepares each subquery for decorrelation into a join.
//!
//! DataFusion decorrelates only the subqueries in a projection or a filter, and only if they read the outer query in a
//! plain `WHERE`. So a subquery anywhere else is [hoisted](super::hoist) into a projection. A subquery that reads the
//! outer query in any other way is [run for all the outer values at once](per_value).

mod latest;
mod nearest;
mod outer;
mod per_value;

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::common::alias::AliasGenerator;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, JoinType, plan_err};
use datafusion::error::Result;
use datafusion::functions_aggregate::count::count;
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison, SetQuantifier};
use datafusion::logical_expr::{
    Distinct, Expr, Join, LogicalPlan, LogicalPlanBuilder, Operator, Sort, Subquery, ident, lit,
};
use dorsal_exec::functions::first_value;
use dorsal_exec::functions::single::ONLY_VALUE;

use self::latest::Latest;
use self::outer::{Shape, is_plain, outer_columns};
use self::per_value::{PerValue, same};
use super::hoist::{hoist, lift_conditions, narrowed, projected};
use super::volatile::is_volatile;

/// Prepares the subqueries of one node.
pub(super) fn prepare(node: LogicalPlan, names: &AliasGenerator) -> Result<Transformed<LogicalPlan>> {
    if !has_subquery(&node) {
        return match node {
            LogicalPlan::Join(join) => lateral(join, names),
            other => Ok(Transformed::no(other)),
        };
    }
    super::rewrite_expressions(node, |part| set_apart(part, names))?
        .transform_data(|node| {
            lift_conditions(node, |condition| condition.exists(|part| Ok(needs_join(part))).unwrap_or(false))
        })?
        .transform_data(|node| place(node, names))
}

fn has_subquery(node: &LogicalPlan) -> bool {
    let search =
        node.apply_expressions(|expr| match expr.exists(|part| Ok(subquery_of(part).is_some()))? {
            true => Ok(TreeNodeRecursion::Stop),
            false => Ok(TreeNodeRecursion::Continue),
        });
    !matches!(search, Ok(TreeNodeRecursion::Continue))
}

/// DataFusion treats two identical subqueries as one value. So a volatile subquery, such as one that calls `random()`,
/// gets a unique column name.
fn set_apart(mut part: Expr, names: &AliasGenerator) -> Result<Transformed<Expr>> {
    match &mut part {
        Expr::ScalarSubquery(Subquery { subquery, .. }) if is_volatile(subquery) => {
            *subquery = renamed(subquery, || names.next("drawn"))?.into();
            Ok(Transformed::yes(part))
        }
        _ => Ok(Transformed::no(part)),
    }
}

fn renamed(plan: &LogicalPlan, name: impl Fn() -> String) -> Result<LogicalPlan> {
    let columns = plan.schema().columns().into_iter().map(|column| Expr::Column(column).alias(name()));
    projected(columns.collect(), plan.clone())
}

/// Fails if the optimiser has left a subquery that cannot be executed.
pub(crate) fn check_none_left(plan: &LogicalPlan) -> Result<()> {
    plan.apply_with_subqueries(|node| {
        node.apply_expressions(|expr| match expr.exists(|part| Ok(needs_join(part) || matches!(part, Expr::OuterReferenceColumn(..))))? {
            true => plan_err!("a subquery cannot read the outer query's columns in this way or in this place; write it as a join"),
            false => Ok(TreeNodeRecursion::Continue),
        })
    })?;
    Ok(())
}

fn subquery_of(expr: &Expr) -> Option<&Subquery> {
    match expr {
        Expr::ScalarSubquery(subquery)
        | Expr::Exists(Exists { subquery, .. })
        | Expr::InSubquery(InSubquery { subquery, .. })
        | Expr::SetComparison(SetComparison { subquery, .. }) => Some(subquery),
        _ => None,
    }
}

fn subquery_mut(expr: &mut Expr) -> Option<&mut Subquery> {
    match expr {
        Expr::ScalarSubquery(subquery)
        | Expr::Exists(Exists { subquery, .. })
        | Expr::InSubquery(InSubquery { subquery, .. })
        | Expr::SetComparison(SetComparison { subquery, .. }) => Some(subquery),
        _ => None,
    }
}

/// Whether `expr` is a subquery, other than an uncorrelated scalar subquery.
fn needs_join(expr: &Expr) -> bool {
    match expr {
        Expr::ScalarSubquery(subquery) => !outer_columns(&subquery.subquery).is_empty(),
        other => subquery_of(other).is_some(),
    }
}

fn place(node: LogicalPlan, names: &AliasGenerator) -> Result<Transformed<LogicalPlan>> {
    match node {
        LogicalPlan::Projection(_) | LogicalPlan::Filter(_) => unnest(node, names),
        LogicalPlan::Sort(sort) => {
            let columns = sort.input.schema().columns();
            let hoisted = hoist(with_outer_columns(sort)?, names, |part| needs_join(part).then_some(0))?;
            hoisted.map_data(|sorted| narrowed(sorted, columns))
        }
        LogicalPlan::Aggregate(_) | LogicalPlan::Window(_) | LogicalPlan::Distinct(Distinct::On(_)) => {
            hoist(node, names, |part| needs_join(part).then_some(0))
        }
        LogicalPlan::Join(join) => lateral(join, names)?.transform_data(|node| {
            let LogicalPlan::Join(join) = &node else { return Ok(Transformed::no(node)) };
            let sides = [join.left.schema().clone(), join.right.schema().clone()];
            hoist(node, names, |part| {
                let outer = outer_columns(&subquery_of(part).filter(|_| needs_join(part))?.subquery);
                let read = || part.column_refs().into_iter().chain(&outer);
                sides.iter().position(|side| read().all(|column| side.has_column(column)))
            })
        }),
        other => Ok(Transformed::no(other)),
    }
}

/// Adds the unselected columns that a subquery in `ORDER BY` reads to the sort's input. DataFusion adds only the
/// columns that `ORDER BY` reads directly.
fn with_outer_columns(mut sort: Sort) -> Result<LogicalPlan> {
    let mut missing = BTreeSet::new();
    for term in &sort.expr {
        term.expr.apply(|part| {
            missing
                .extend(subquery_of(part).into_iter().flat_map(|subquery| outer_columns(&subquery.subquery)));
            Ok(TreeNodeRecursion::Continue)
        })?;
    }
    if let LogicalPlan::Projection(selected) = &*sort.input {
        missing.retain(|column| {
            !selected.schema.has_column(column) && selected.input.schema().has_column(column)
        });
        if !missing.is_empty() {
            let columns =
                selected.expr.iter().cloned().chain(missing.into_iter().map(Expr::Column)).collect();
            sort.input = projected(columns, LogicalPlan::clone(&selected.input))?.into();
        }
    }
    Ok(LogicalPlan::Sort(sort))
}

/// Rewrites the subqueries of a projection or a filter that DataFusion cannot decorrelate.
fn unnest(node: LogicalPlan, names: &AliasGenerator) -> Result<Transformed<LogicalPlan>> {
    let rows = LogicalPlan::clone(node.inputs()[0]);
    let mut values = Vec::new();
    let mut joined = rows.clone();
    node.apply_expressions(|expr| {
        expr.apply(|part| {
            if let Expr::ScalarSubquery(Subquery { subquery, .. }) = part
                && !is_plain(subquery, Shape::Value)
            {
                let (plan, value) = join_value(joined.clone(), &rows, subquery, names)?;
                joined = plan;
                values.push((part.clone(), value));
            }
            Ok(TreeNodeRecursion::Continue)
        })
    })?;
    let rewrite = |mut part: Expr| {
        if let Some((_, value)) = values.iter().find(|(subquery, _)| *subquery == part) {
            return Ok(Transformed::yes(value.clone()));
        }
        let shape = if matches!(part, Expr::Exists(_)) { Shape::Exists } else { Shape::Rows };
        let is_scalar = matches!(part, Expr::ScalarSubquery(_));
        let Some(subquery) = subquery_mut(&mut part).filter(|_| !is_scalar) else {
            return Ok(Transformed::no(part));
        };
        if !is_plain(&subquery.subquery, shape) {
            subquery.subquery = PerValue::new(&rows, &subquery.subquery, names)?
                .as_plain_subquery(&subquery.subquery)?
                .into();
            subquery.outer_ref_columns = subquery.subquery.all_out_ref_exprs();
        }
        quantified(part, names).map(Transformed::yes)
    };
    let columns = node.schema().columns();
    let node = match values.is_empty() {
        true => node,
        false => node.map_children(|_| Ok(Transformed::yes(joined.clone())))?.data,
    };
    super::rewrite_expressions(node, rewrite)?.map_data(|node| narrowed(node, columns))
}

/// Rewrites `= ANY` as `IN` and `<> ALL` as `NOT IN`, which can run as hash joins.
fn quantified(expr: Expr, names: &AliasGenerator) -> Result<Expr> {
    let mut expr = match expr {
        Expr::SetComparison(SetComparison { expr, subquery, op, quantifier })
            if let (Operator::Eq, SetQuantifier::Any) | (Operator::NotEq, SetQuantifier::All) =
                (op, quantifier) =>
        {
            Expr::InSubquery(InSubquery::new(expr, subquery, op == Operator::NotEq))
        }
        other => other,
    };
    // Give the compared column a unique name, so that it cannot clash with the outer query or a correlated condition.
    let subquery = match &mut expr {
        Expr::SetComparison(comparison) => &mut comparison.subquery.subquery,
        Expr::InSubquery(test) if !outer_columns(&test.subquery.subquery).is_empty() => {
            &mut test.subquery.subquery
        }
        _ => return Ok(expr),
    };
    *subquery = renamed(subquery, || names.next("compared"))?.into();
    Ok(expr)
}

/// Joins a scalar subquery's value to `left`, which has the columns of `rows`. Also returns the expression for the
/// value.
fn join_value(
    left: LogicalPlan,
    rows: &LogicalPlan,
    subquery: &LogicalPlan,
    names: &AliasGenerator,
) -> Result<(LogicalPlan, Expr)> {
    if let Some(Latest { joined, mut values, .. }) = latest::join(&left, subquery, names)? {
        return Ok((joined, values.remove(0)));
    }
    let per_value = PerValue::new(rows, subquery, names)?;
    let (answers, keys) = per_value.run(subquery)?;
    let (value, how_many) = (names.next("value"), names.next("rows"));
    let column = Expr::Column(Column::from(answers.schema().qualified_field(0)));
    let calls = [first_value().call(vec![column]).alias(&value), count(lit(1_i64)).alias(&how_many)];
    let answers = LogicalPlanBuilder::from(answers).aggregate(keys.clone(), calls)?.build()?;
    let joined = LogicalPlanBuilder::from(left)
        .join_on(answers, JoinType::Left, same(per_value.columns(), keys))?
        .build()?;
    Ok((joined, ONLY_VALUE.call([ident(value), ident(how_many)])))
}

/// Decorrelates a join whose right side is `LATERAL`.
fn lateral(join: Join, names: &AliasGenerator) -> Result<Transformed<LogicalPlan>> {
    let unwrapped = |plan: &LogicalPlan| {
        if let LogicalPlan::Subquery(lateral) = plan { Some(lateral.subquery.clone()) } else { None }
    };
    let right = match &*join.right {
        LogicalPlan::SubqueryAlias(named) if let Some(query) = unwrapped(&named.input) => {
            Some(LogicalPlanBuilder::from(query).alias(named.alias.clone())?.build()?)
        }
        other => unwrapped(other).map(Arc::unwrap_or_clone),
    };
    let Some(right) = right.filter(|right| !is_plain(right, Shape::Rows)) else {
        return Ok(Transformed::no(LogicalPlan::Join(join)));
    };
    let keeps_all =
        join.join_type == JoinType::Left && join.filter.as_ref().is_none_or(|on| *on == lit(true));
    if (keeps_all || join.join_type == JoinType::Inner)
        && let Some(Latest { joined, values, has_row }) = latest::join(&join.left, &right, names)?
    {
        let named = values.into_iter().zip(right.schema().columns());
        let named = named.map(|(value, column)| value.alias_qualified(column.relation, column.name));
        let columns = join.left.schema().columns().into_iter().map(Expr::Column).chain(named);
        let rows = LogicalPlanBuilder::from(joined);
        let rows = match keeps_all {
            true => rows.project(columns)?,
            false => rows.filter(has_row)?.project(columns)?.filter(join.filter.unwrap_or(lit(true)))?,
        };
        return rows.build().map(Transformed::yes);
    }
    let per_value = PerValue::new(&join.left, &right, names)?;
    let (answers, keys) = per_value.run(&right)?;
    let conditions = same(per_value.columns(), keys).into_iter().chain(join.filter);
    let joined = LogicalPlanBuilder::from(join.left).join_on(answers, join.join_type, conditions)?.build()?;
    narrowed(joined, join.schema.columns()).map(Transformed::yes)
}
