//! Keeps the optimiser from separating a condition from its guard, such as `10 / seq > 1` from `seq <> 0`.
//!
//! Order within one condition does not matter, because [Dorsal's evaluation](dorsal_exec::guarded) fails only on a row
//! that no other conjunct excludes. So a conjunct that may fail only needs to run with the other conjuncts, or after
//! them.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    BinaryExpr, Cast, Expr, ExprSchemable, Filter, LogicalPlan, Operator, lit, when,
};
use datafusion::optimizer::OptimizerConfig;

use super::wrapped::Stock;

/// Whether `expr` may be evaluated again, or on rows that the query would not have given it, with no change to the answer.
pub(crate) fn is_harmless(expr: &Expr, input: &DFSchema) -> bool {
    !expr.is_volatile() && !may_fail(expr, input)
}

/// Whether ordinary values, such as a zero or non-numeric text, can make `expr` fail. Overflow does not count, or no
/// condition with arithmetic could be pushed below a join.
pub(crate) fn may_fail(expr: &Expr, input: &DFSchema) -> bool {
    let fails = |part: &Expr| match part {
        Expr::BinaryExpr(BinaryExpr { op: Operator::Divide | Operator::Modulo, right, .. }) => {
            right.as_literal().is_none() && !right.get_type(input).is_ok_and(|of| of.is_floating())
        }
        Expr::Cast(Cast { expr, field }) => {
            expr.get_type(input).is_ok_and(|from| cast_may_fail(&from, field.data_type()))
        }
        Expr::ScalarFunction(call) => match call.name() {
            "interval_divide" | "decimal_divide" => {
                call.args.last().is_some_and(|by| by.as_literal().is_none())
            }
            "only_value" | "make_date" | "make_time" | "sqrt" | "ln" | "log" | "power" | "factorial"
            | "chr" | "decode" => true,
            name => {
                let reads_text = || {
                    call.args
                        .first()
                        .is_some_and(|first| first.get_type(input).is_ok_and(|of| of.is_string()))
                };
                name.starts_with("to_") && reads_text()
            }
        },
        _ => false,
    };
    // A `CASE` guards its own branches.
    let walk = expr.apply(|part| {
        Ok(match part {
            _ if fails(part) => TreeNodeRecursion::Stop,
            Expr::Case(case) if !may_fail(case.expr.as_ref().unwrap_or(&case.when_then_expr[0].0), input) => {
                TreeNodeRecursion::Jump
            }
            _ => TreeNodeRecursion::Continue,
        })
    });
    !matches!(walk, Ok(TreeNodeRecursion::Continue | TreeNodeRecursion::Jump))
}

fn cast_may_fail(from: &DataType, to: &DataType) -> bool {
    let is_narrower = !from.is_integer() || to.primitive_width() < from.primitive_width();
    match from {
        text if text.is_string() => !to.is_string(),
        number if number.is_numeric() => {
            (to.is_integer() && is_narrower) || (to.is_decimal() && number.is_floating())
        }
        _ => false,
    }
}

/// The conjuncts that may fail, and the others.
fn split(condition: Expr, input: &DFSchema) -> (Option<Expr>, Option<Expr>) {
    let (failing, safe): (Vec<_>, Vec<_>) =
        split_conjunction_owned(condition).into_iter().partition(|part| may_fail(part, input));
    (conjunction(failing), conjunction(safe))
}

fn filtered(condition: Option<Expr>, input: LogicalPlan) -> LogicalPlan {
    match condition {
        Some(condition) => LogicalPlan::Filter(Filter::new(condition, Arc::new(input))),
        None => input,
    }
}

/// Wraps predicate pushdown. A conjunct that may fail is not pushed below an operator that could contain its guard, or
/// that could stop its guard from being pushed down too.
pub(super) fn push_down(
    stock: &Stock,
    plan: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    let (mut conditions, mut below) = (Vec::new(), &plan);
    while let LogicalPlan::Filter(filter) = below {
        conditions.insert(0, &filter.predicate);
        below = &filter.input;
    }
    let is_barrier = matches!(
        below,
        LogicalPlan::Join(_)
            | LogicalPlan::AsOfJoin(_)
            | LogicalPlan::Aggregate(_)
            | LogicalPlan::Window(_)
            | LogicalPlan::Unnest(_)
    );
    let pairs = match below {
        LogicalPlan::Join(join) if let Some(on) = &join.filter => {
            join.left.schema().join(join.right.schema()).ok().filter(|both| may_fail(on, both))
        }
        _ => None,
    };
    if pairs.is_none() && !(is_barrier && conditions.iter().any(|one| may_fail(one, below.schema()))) {
        return stock.rewrite(plan, config);
    }
    let all = conjunction(conditions.into_iter().cloned());
    let (held, free) = all.map_or((None, None), |all| split(all, below.schema()));
    let (mut below, mut held_in_join) = (below.clone(), None);
    if let (LogicalPlan::Join(join), Some(both)) = (&mut below, pairs)
        && let Some(on) = join.filter.take()
    {
        (held_in_join, join.filter) = split(on, &both);
    }
    let pushed = stock.rewrite(filtered(free, below), config)?.data;
    Ok(Transformed::yes(filtered(held, with_join_condition(pushed, held_in_join))))
}

/// Adds `more` to the condition of the join below the plan's filters, if pushdown has left a join there.
fn with_join_condition(plan: LogicalPlan, more: Option<Expr>) -> LogicalPlan {
    match plan {
        LogicalPlan::Filter(filter) if more.is_some() => {
            filtered(Some(filter.predicate), with_join_condition(Arc::unwrap_or_clone(filter.input), more))
        }
        LogicalPlan::Join(mut join) => {
            join.filter = conjunction(join.filter.into_iter().chain(more));
            LogicalPlan::Join(join)
        }
        other => other,
    }
}

/// Wraps common subexpression elimination. DataFusion evaluates a repeated subexpression for every row if it occurs in
/// the first conjunct, and after reordering, the first conjunct may be a guarded one. So `true` is made the first
/// conjunct while the rule runs.
pub(super) fn share_subexpressions(
    stock: &Stock,
    plan: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    let may_overflow =
        |part: &Expr| Ok(matches!(part, Expr::ScalarFunction(call) if call.name().starts_with("checked_")));
    let hidden = plan.transform_up_with_subqueries(|node| match node {
        LogicalPlan::Filter(mut filter)
            if may_fail(&filter.predicate, filter.input.schema())
                || filter.predicate.exists(may_overflow)? =>
        {
            filter.predicate = lit(true).and(filter.predicate);
            Ok(Transformed::yes(LogicalPlan::Filter(filter)))
        }
        other => Ok(Transformed::no(other)),
    })?;
    let shared = stock.rewrite(hidden.data, config)?;
    if !hidden.transformed {
        return Ok(shared);
    }
    let reveal = |mut node: LogicalPlan| {
        if let LogicalPlan::Filter(filter) = &mut node
            && let Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) = &mut filter.predicate
            && **left == lit(true)
        {
            filter.predicate = std::mem::take(right);
        }
        Ok(Transformed::yes(node))
    };
    shared.map_data(|plan| Ok(plan.transform_up_with_subqueries(reveal)?.data))
}

/// A join evaluates its keys for all rows, before the rest of its condition. So a key that may fail is replaced with
/// NULL, which matches nothing, in the rows that the conditions on its side exclude.
pub(super) fn guard_keys(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let mut join = match node {
        LogicalPlan::Join(join)
            if !join.null_aware && join.null_equality == NullEquality::NullEqualsNothing =>
        {
            join
        }
        other => return Ok(Transformed::no(other)),
    };
    let (conjuncts, mut changed) = (join.filter.iter().flat_map(split_conjunction), false);
    let conjuncts: Vec<_> = conjuncts.filter(|part| !part.is_volatile()).collect();
    for (left, right) in &mut join.on {
        for (key, side) in [(left, join.left.schema()), (right, join.right.schema())] {
            let is_on_side =
                |part: &&Expr| part.column_refs().into_iter().all(|column| side.has_column(column));
            if may_fail(key, side)
                && let Some(guard) = conjunction(conjuncts.iter().copied().filter(is_on_side).cloned())
            {
                (*key, changed) = (when(guard, std::mem::take(key)).end()?, true);
            }
        }
    }
    Ok(Transformed::new_transformed(LogicalPlan::Join(join), changed))
}
