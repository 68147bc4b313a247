//! Moves a semi join below an inner join, to the side that has its keys.
//!
//! DataFusion turns `x IN (SELECT …)` into a semi join on top of the query's other joins, which then handle rows that it
//! would have dropped.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::{Join, LogicalPlan};

use super::columns::{column, origin};
use crate::estimate::Estimator;
use crate::walk::position;

/// It moves one step, and the caller's walk meets it again below.
pub(super) fn push_down(node: LogicalPlan, estimator: &Estimator) -> Result<Transformed<LogicalPlan>> {
    Ok(moved(&node, estimator)?.map_or(Transformed::no(node), Transformed::yes))
}

fn moved(node: &LogicalPlan, estimator: &Estimator) -> Result<Option<LogicalPlan>> {
    let LogicalPlan::Join(semi @ Join { join_type: JoinType::LeftSemi, filter: None, left: below, .. }) =
        node
    else {
        return Ok(None);
    };
    let is_inner =
        |plan: &LogicalPlan| matches!(plan, LogicalPlan::Join(join) if join.join_type == JoinType::Inner);
    let may_pass = match &**below {
        LogicalPlan::Projection(projection) => is_inner(&projection.input),
        other => is_inner(other),
    };
    if !may_pass || semi.null_equality == NullEquality::NullEqualsNull {
        return Ok(None);
    }
    let origins = semi
        .on
        .iter()
        .map(|(key, _)| origin(below, position(key, below.schema())?))
        .collect::<Option<Vec<_>>>();
    let Some(origins @ [(side, _), ..]) = origins.as_deref() else { return Ok(None) };
    let input = below.inputs()[*side];
    // Below a join that drops most rows, the semi join would have more to do.
    if origins.iter().any(|(other, _)| other != side)
        || estimator.of(below)?.rows.likely * 2.0 < estimator.of(input)?.rows.likely
        || input.schema().join(semi.right.schema()).is_err()
    {
        return Ok(None);
    }
    let on = origins.iter().zip(&semi.on).map(|(&(_, at), (_, right))| (column(input, at), right.clone()));
    let (left, schema) = (input.clone().into(), input.schema().clone());
    let (mut lowered, mut inputs) =
        (Some(LogicalPlan::Join(Join { left, on: on.collect(), schema, ..semi.clone() })), 0..);
    let replace =
        |old| Ok(Transformed::yes(lowered.take_if(|_| inputs.next() == Some(*side)).unwrap_or(old)));
    Ok(Some(LogicalPlan::clone(below).map_children(replace)?.data))
}
