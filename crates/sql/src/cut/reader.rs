//! Finds the operator that reads a node's rows, so that the node can be placed to suit it.

use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::rules::is_harmless;
use crate::walk::position;

/// A node's nearest ancestor that is not a projection or an alias.
pub(super) struct Reader<'a> {
    pub plan: &'a LogicalPlan,
    /// The reader, and the projections and aliases on the way to it.
    path: &'a [&'a LogicalPlan],
    /// For each column of its input, the node's column that it copies.
    sources: Vec<Option<usize>>,
}

impl<'a> Reader<'a> {
    /// `None` if there is none, or if it has several inputs.
    pub fn of(node: &LogicalPlan, ancestors: &'a [&'a LogicalPlan]) -> Option<Self> {
        let mut sources = (0..node.schema().fields().len()).map(Some).collect();
        for (at, &plan) in ancestors.iter().enumerate().rev() {
            if plan.inputs().len() != 1 {
                return None;
            }
            let reader = Self { plan, path: &ancestors[at..], sources };
            sources = match plan {
                LogicalPlan::Projection(projection) => {
                    projection.expr.iter().map(|expr| reader.source(expr)).collect()
                }
                LogicalPlan::SubqueryAlias(_) => reader.sources,
                _ => return Some(reader),
            };
        }
        None
    }

    /// Whether its own expressions, and those on the way to it, are all [harmless](is_harmless).
    pub fn is_harmless(&self) -> bool {
        self.path.iter().all(|plan| {
            let input = plan.inputs()[0].schema();
            plan.expressions().iter().all(|expr| is_harmless(expr, input))
        })
    }

    /// The node's column that this expression of the reader copies.
    pub fn source(&self, expr: &Expr) -> Option<usize> {
        self.sources[position(expr, self.plan.inputs()[0].schema())?]
    }
}
