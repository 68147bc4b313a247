//! Small helpers to read a logical plan.

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion, TreeNodeVisitor};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan};
use dorsal_exec::pace;

/// Makes a value for each node, from the node, its ancestors (the parent last) and the values of its inputs.
///
/// DataFusion's visitor grows the stack as needed, which plain recursion would not.
pub(crate) fn bottom_up<T>(
    plan: &LogicalPlan,
    mut make: impl FnMut(&LogicalPlan, &[&LogicalPlan], Vec<T>) -> Result<T>,
) -> Result<T> {
    let mut done = Vec::new();
    plan.visit(&mut Upwards(Vec::new(), |node: &LogicalPlan, ancestors: &[&LogicalPlan]| {
        pace::pause()?;
        let inputs = done.split_off(done.len() - node.inputs().len());
        done.push(make(node, ancestors, inputs)?);
        Ok(())
    }))?;
    Ok(done.remove(0))
}

struct Upwards<'a, F>(Vec<&'a LogicalPlan>, F);

impl<'a, F: FnMut(&LogicalPlan, &[&LogicalPlan]) -> Result<()>> TreeNodeVisitor<'a> for Upwards<'a, F> {
    type Node = LogicalPlan;

    fn f_down(&mut self, node: &'a LogicalPlan) -> Result<TreeNodeRecursion> {
        self.0.push(node);
        Ok(TreeNodeRecursion::Continue)
    }

    fn f_up(&mut self, node: &LogicalPlan) -> Result<TreeNodeRecursion> {
        self.0.pop();
        self.1(node, &self.0).map(|()| TreeNodeRecursion::Continue)
    }
}

/// The position in `schema` of the column that `expr` copies, if it is no more than that.
pub(crate) fn position(expr: &Expr, schema: &DFSchema) -> Option<usize> {
    match expr {
        Expr::Alias(alias) => position(&alias.expr, schema),
        other => schema.maybe_index_of_column(other.try_as_col()?),
    }
}
