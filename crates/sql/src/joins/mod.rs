//! Rearranges the joins of an optimised plan by their estimated sizes.
//!
//! - `passing` gives an aggregate, or an exchange, only the keys that a join above it can match.
//! - `semi` moves a semi join down to the table that it thins.
//! - `order` chooses the order of inner joins, with the costs in `search`.
//! - `columns` follows a column through the operators that only copy it.

mod columns;
mod order;
mod passing;
mod search;
mod semi;

use datafusion::common::tree_node::{TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;

use self::passing::{Saving, pass_keys};
use crate::estimate::Estimator;

/// Each join's inputs are estimated anew, so with more joins than this planning could take longer than the query.
const MOST_JOINS: usize = 64;

/// A side of a join with this many times the rows that are worth an exchange is unlikely to be broadcast.
const LARGE_SIDE: f64 = 4.0;

pub(crate) fn arrange(plan: LogicalPlan, exchange_rows: usize) -> Result<LogicalPlan> {
    let mut joins = 0;
    plan.exists(|node| {
        joins += usize::from(matches!(node, LogicalPlan::Join(_)));
        Ok(joins > MOST_JOINS)
    })?;
    if joins == 0 || joins > MOST_JOINS {
        return Ok(plan);
    }
    let estimator = Estimator::default();
    let plan = plan.transform_up(|node| pass_keys(node, Saving::Groups, &estimator)).data()?;
    let plan = plan.transform_down(|node| semi::push_down(node, &estimator)).data()?;
    let (plan, saving) =
        (order::reorder(plan, &estimator).data()?, Saving::Exchange(LARGE_SIDE * exchange_rows as f64));
    plan.transform_up(|node| pass_keys(node, saving, &estimator)).data()
}
