//! Follows a column down a plan, through the operators that only copy it.

use datafusion::logical_expr::{Expr, LogicalPlan};
use dorsal_exec::shown;

use crate::walk::position;

pub(super) fn column(plan: &LogicalPlan, at: usize) -> Expr {
    plan.schema().qualified_field(at).into()
}

/// The input, and the column in it, that the node's column `at` copies. If the input lost all rows with some value there,
/// the node's rows with any other value but NULL would stay as they are.
pub(super) fn origin(node: &LogicalPlan, at: usize) -> Option<(usize, usize)> {
    match node {
        LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_) => Some((0, at)),
        LogicalPlan::Projection(projection) => {
            Some((0, position(&projection.expr[at], projection.input.schema())?))
        }
        LogicalPlan::Aggregate(aggregate) if !matches!(aggregate.group_expr[..], [Expr::GroupingSet(_)]) => {
            Some((0, position(aggregate.group_expr.get(at)?, aggregate.input.schema())?))
        }
        LogicalPlan::Window(window) if at < window.input.schema().fields().len() => {
            let divides = |call: &Expr| match call.clone().unalias_nested().data {
                Expr::WindowFunction(call) => call
                    .params
                    .partition_by
                    .iter()
                    .any(|key| position(key, window.input.schema()) == Some(at)),
                _ => false,
            };
            window.window_expr.iter().all(divides).then_some((0, at))
        }
        LogicalPlan::Join(join) if !join.null_aware => {
            let mut at = at;
            for (side, input) in
                node.inputs().into_iter().enumerate().filter(|(side, _)| shown(join.join_type)[*side])
            {
                match at.checked_sub(input.schema().fields().len()) {
                    Some(rest) => at = rest,
                    None => return Some((side, at)),
                }
            }
            None
        }
        _ => None,
    }
}
