//! Evaluates each call of `random()` or `uuid()` once per row.
//!
//! The optimiser duplicates expressions, as when it turns `x BETWEEN a AND b` into two comparisons. So this rule first
//! turns each call into a column. The optimiser's last rule may inline the call again, so this rule runs at the start
//! of every pass.
//!
//! A function in Python is moved too, to save calls. But it may fail, and it may be called twice, so it stays in an
//! operator that has a guard such as a `CASE`.

use datafusion::common::plan_err;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::{Distinct, DistinctOn, Expr, LogicalPlan};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use dorsal_exec::python;

use super::hoist::{hoist, lift_conditions};

/// Whether the plan or any of its subqueries calls a volatile function.
pub(crate) fn is_volatile(plan: &LogicalPlan) -> bool {
    let search = plan.apply_with_subqueries(|node| match node.expressions().iter().any(Expr::is_volatile) {
        true => Ok(TreeNodeRecursion::Stop),
        false => Ok(TreeNodeRecursion::Continue),
    });
    matches!(search, Ok(TreeNodeRecursion::Stop))
}

/// Whether `expr` is a call such as `random()`. A function in Python promises the same result for the same row.
pub(crate) fn is_random_call(expr: &Expr) -> bool {
    expr.is_volatile_node() && !python::is_call(expr)
}

/// Whether any part of `expr` is such a call.
pub(crate) fn is_random(expr: &Expr) -> bool {
    expr.exists(|part| Ok(is_random_call(part))).unwrap_or(true)
}

/// Whether a random key is also a selected column. The plan has a copy of the call for each, which would give two values.
fn selects_random_key(distinct: &DistinctOn) -> bool {
    let bare = |expr: &Expr| expr.clone().unalias();
    let mut keys = distinct.on_expr.iter().filter(|key| is_random(key)).map(bare);
    keys.any(|key| distinct.select_expr.iter().any(|column| bare(column) == key))
}

/// Whether the node evaluates some volatile call on only some rows.
fn guards_volatile(node: &LogicalPlan) -> bool {
    let is_guard = |part: &Expr| match part {
        Expr::AggregateFunction(call) => Ok(call.params.filter.is_some()),
        Expr::WindowFunction(call) => Ok(call.params.filter.is_some()),
        other => Ok(other.short_circuits()),
    };
    node.expressions().iter().any(|expr| expr.is_volatile() && expr.exists(is_guard).unwrap_or(true))
}

#[derive(Debug)]
pub(super) struct EvaluateOnce;

impl OptimizerRule for EvaluateOnce {
    fn name(&self) -> &str {
        "evaluate_once"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let lifted = lift_conditions(plan, Expr::is_volatile)?;
        let is_within = |expr: &Expr| {
            let named = if let Expr::Alias(alias) = expr { &*alias.expr } else { expr };
            !named.is_volatile_node() && named.is_volatile()
        };
        let is_needed = match &lifted.data {
            LogicalPlan::Projection(projection) => projection.expr.iter().any(is_within),
            LogicalPlan::Distinct(Distinct::On(distinct)) if selects_random_key(distinct) => {
                return plan_err!(
                    "a selected key of DISTINCT ON cannot call random() or uuid(); compute it in a subquery"
                );
            }
            LogicalPlan::Filter(_)
            | LogicalPlan::Aggregate(_)
            | LogicalPlan::Window(_)
            | LogicalPlan::Sort(_)
            | LogicalPlan::Distinct(Distinct::On(_)) => true,
            LogicalPlan::Join(join) if join.filter.as_ref().is_some_and(is_random) => {
                return plan_err!(
                    "the ON of an outer join cannot call random() or uuid(); make it a column of one side"
                );
            }
            _ => false,
        };
        match is_needed {
            true => lifted.transform_data(|node| {
                let is_moved = if guards_volatile(&node) { is_random_call } else { Expr::is_volatile_node };
                hoist(node, config.alias_generator(), |part| is_moved(part).then_some(0))
            }),
            false => Ok(lifted),
        }
    }
}
