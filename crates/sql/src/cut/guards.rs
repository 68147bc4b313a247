//! Makes Dorsal evaluate `AND`, `OR` and `coalesce` on the coordinator wherever one operand may guard another.
//!
//! DataFusion short-circuits only when that is faster, so `seq <> 0 AND 10 / seq > 1` could fail. Dorsal
//! also takes over an expression that may build large values, since it can evaluate that a few rows at a time.

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator};
use dorsal_exec::functions::{coalesce, growth};
use dorsal_exec::guarded;

pub(super) fn honour(mut node: LogicalPlan) -> Result<LogicalPlan> {
    let (input, names) = (merge_schema(&node.inputs()), NamePreserver::new(&node));
    let condition = match &mut node {
        LogicalPlan::Filter(filter) => Some(&mut filter.predicate),
        LogicalPlan::Join(join) => join.filter.as_mut(),
        _ => None,
    };
    // Wrap the whole condition, because DataFusion also pushes parts of a join's condition down to its inputs.
    if let Some(condition) = condition
        && condition.exists(|part| Ok(part.short_circuits()))?
        && can_fail_alone(condition, &input)?
    {
        *condition = guarded(condition, &input, true)?;
        return Ok(node);
    }
    let replace = |expr: Expr| match &expr {
        _ if (has_guards(&expr) || builds_large_values(&expr)?) && can_fail_alone(&expr, &input)? => {
            Ok(Transformed::new(guarded(&expr, &input, false)?, true, TreeNodeRecursion::Jump))
        }
        _ => Ok(Transformed::no(expr)),
    };
    let keeping_name = |expr: Expr| {
        let name = names.save(&expr);
        let replaced = expr.transform_down(replace)?;
        Ok(if replaced.transformed { Transformed::yes(name.restore(replaced.data)) } else { replaced })
    };
    let node = node.map_expressions(|expr| match expr {
        Expr::GroupingSet(_) => expr.map_children(keeping_name),
        _ => keeping_name(expr),
    });
    Ok(node?.data)
}

fn has_guards(expr: &Expr) -> bool {
    match expr {
        Expr::BinaryExpr(BinaryExpr { op, .. }) => matches!(op, Operator::And | Operator::Or),
        Expr::ScalarFunction(call) => coalesce::NAMES.contains(&call.name()),
        _ => false,
    }
}

/// Whether `expr` is a scalar expression with a function such as `repeat` in it.
fn builds_large_values(expr: &Expr) -> Result<bool> {
    let is_scalar = !matches!(expr, Expr::Alias(_) | Expr::AggregateFunction(_) | Expr::WindowFunction(_));
    Ok(is_scalar
        && expr.exists(|part| {
            Ok(matches!(part, Expr::ScalarFunction(call) if growth::is_guarded(call.name())))
        })?)
}

/// Whether `expr` computes something that could fail, and depends only on columns of `input`.
fn can_fail_alone(expr: &Expr, input: &DFSchema) -> Result<bool> {
    let computes = |part: &Expr| match part {
        Expr::BinaryExpr(binary) => Ok(binary.op.is_numerical_operators()),
        _ => Ok(matches!(part, Expr::ScalarFunction(_) | Expr::Cast(_))),
    };
    let needs_more = |part: &Expr| match part {
        Expr::Column(column) => Ok(!input.has_column(column)),
        _ => Ok(matches!(
            part,
            Expr::ScalarSubquery(_) | Expr::OuterReferenceColumn(..) | Expr::LambdaVariable(_)
        )),
    };
    Ok(expr.any_column_refs() && expr.exists(computes)? && !expr.exists(needs_more)?)
}
