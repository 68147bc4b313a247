//! Finds the operator that reads a node's rows, so that the node can be placed to suit it.

use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::rules::is_harmless;
use crate::walk::position;

/// A node's nearest ancestor that is not a projection or an alias.
pub(super) struct Reader<'a> {
    pub plan: &'a LogicalPlan,
    /// Whether its own expressions, and those on the way to it, are all [harmless](is_harmless).
    pub is_harmless: bool,
    /// For each column of its input, the node's column that it copies.
    sources: Vec<Option<usize>>,
}

impl<'a> Reader<'a> {
    /// `None` if there is none, or if it has several inputs.
    pub fn of(node: &LogicalPlan, ancestors: &[&'a LogicalPlan]) -> Option<Self> {
        let (mut sources, mut so_far) = ((0..node.schema().fields().len()).map(Some).collect(), true);
        for &plan in ancestors.iter().rev() {
            let [input] = plan.inputs()[..] else { return None };
            so_far &= plan.expressions().iter().all(|expr| is_harmless(expr, input.schema()));
            let reader = Self { plan, is_harmless: so_far, sources };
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

    /// The node's column that this expression of the reader copies.
    pub fn source(&self, expr: &Expr) -> Option<usize> {
        self.sources[position(expr, self.plan.inputs()[0])?]
    }
}
