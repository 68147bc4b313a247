//! Cuts a plan whose rows are to stay in subtasks: the source of a mapReduce, or the rows for a table.

use std::collections::BTreeSet;

use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};
use dorsal_exec::{Operation, Order};

use super::fragment::Fragment;
use super::{Cut, bind};
use crate::Stages;
use crate::rules::before_cut;

/// Each writing subtask makes its own files, so a write is spread only if it is this many times as large as a query.
const WRITE_FACTOR: f64 = 4.0;

/// Stages, with the plans of their broadcasts.
type Spread = (Stages, Vec<LogicalPlan>);

impl Cut {
    /// `None` if the plan cannot run entirely in subtasks. No partition of a table is split, and rows that are equal in
    /// the columns `together` share a subtask.
    pub fn for_map(&self, plan: &LogicalPlan, together: &BTreeSet<usize>) -> Result<Option<Spread>> {
        let keys: Vec<_> = together.iter().map(|&at| plan.schema().qualified_field(at).into()).collect();
        let fragment = self.ordered_apart(&before_cut(plan.clone())?, keys)?;
        fragment.map(|fragment| fragment.stages(&self.capacity, false)).transpose()
    }

    /// `None` if the plan cannot run entirely in subtasks, or has so few rows that the coordinator should write them.
    pub fn for_table(&self, plan: &LogicalPlan) -> Result<Option<Spread>> {
        let placed = self.place(&before_cut(plan.clone())?)?;
        let fragment =
            placed.fragment().filter(|_| self.is_large(placed.estimate.rows.likely / WRITE_FACTOR));
        fragment.map(|fragment| fragment.stages(&self.capacity, true)).transpose()
    }

    /// Places the plan so that rows with equal `keys` share a subtask, and its final sort orders the rows within each
    /// subtask, rather than globally.
    fn ordered_apart(&self, plan: &LogicalPlan, keys: Vec<Expr>) -> Result<Option<Fragment>> {
        let (input, operation) = match plan {
            LogicalPlan::Projection(top) if let Some(keys) = keys_below(top, &keys) => {
                (self.ordered_apart(&top.input, keys)?, Operation::Project(bind(&top.expr, &top.input)?))
            }
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => {
                let orders = sort.expr.iter().map(|order| Order::bind(order, sort.input.schema()));
                (self.apart(&sort.input, &keys)?, Operation::Sort(orders.collect::<Result<_>>()?))
            }
            other => return self.apart(other, &keys),
        };
        Ok(input.and_then(|fragment| fragment.then(operation, plan.schema())))
    }

    fn apart(&self, plan: &LogicalPlan, keys: &[Expr]) -> Result<Option<Fragment>> {
        let placed = self.place(plan)?;
        match keys {
            [] => Ok(placed.fragment().cloned()),
            keys => self.together(&placed, keys, plan.schema(), |_| true),
        }
    }
}

/// The expressions that give the projection's columns `keys`. `None` if one might give another value the next time.
fn keys_below(projection: &Projection, keys: &[Expr]) -> Option<Vec<Expr>> {
    let below = |key: &Expr| {
        let expr =
            projection.expr[projection.schema.maybe_index_of_column(key.try_as_col()?)?].clone().unalias();
        (!expr.is_volatile()).then_some(expr)
    };
    keys.iter().map(below).collect()
}
