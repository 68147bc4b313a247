//! Runs operators on the coordinator.
//!
//! Dorsal's own operators are used wherever DataFusion's could outgrow the job's memory or keep a thread for long.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, DFSchemaRef, NullHandling};
use datafusion::error::Result;
use datafusion::logical_expr::{self, Expr, LogicalPlan};
use dorsal_exec::{Operation, Step, Unnest};
use dorsal_vector::fixed_size;

use super::{Cut, Place, Placed, guards};
use crate::handover::Handover;

impl Cut {
    /// Runs `operation` in Dorsal's operator. Each input comes with its schema.
    ///
    /// Above a band join, it extends the join's pipeline, so that an aggregate can take the matches as ranges.
    pub(super) fn locally(
        &self,
        operation: Operation,
        inputs: impl IntoIterator<Item = (Placed, DFSchemaRef)>,
        output: &DFSchemaRef,
    ) -> Result<Place> {
        let inputs = Vec::from_iter(inputs);
        if let [(input, _)] = &inputs[..]
            && let Some((handover, below)) = band_handover(input)
        {
            let step = Step::new(operation, [handover.step.clone()], output.inner());
            return Ok(Handover { step, ..handover.clone() }.into_plan(below.into(), output).into());
        }
        let (mut reads, mut plans) = (Vec::new(), Vec::new());
        for (placed, schema) in inputs {
            reads.push(Step::read(reads.len(), schema.inner()));
            plans.push(self.gather(placed)?);
        }
        let (step, resources) = (Step::new(operation, reads, output.inner()), self.host.resources().clone());
        Ok(Handover { remote: None, step, resources }.into_plan(plans, output).into())
    }

    /// Leaves the operator to DataFusion.
    pub(super) fn keep(&self, plan: &LogicalPlan, inputs: Vec<Placed>) -> Result<Place> {
        let mut inputs = inputs.into_iter();
        let mut next = || self.gather(inputs.next().expect("each input has been placed"));
        let plan = guards::honour(plan.clone())?.map_children(|_| next().map(Transformed::yes))?.data;
        let plan = plan.map_subqueries(|subquery| self.apply(&subquery).map(Transformed::yes))?.data;
        Ok(plan.into())
    }
}

/// The handover that gives the rows, if they come from a band join on the coordinator.
fn band_handover(input: &Placed) -> Option<(&Handover, &[LogicalPlan])> {
    let Place::Coordinator(plan) = &input.place else { return None };
    let (handover, inputs) = Handover::of(plan)?;
    let mut below = &handover.step;
    while let Operation::Project(_) = below.operation {
        below = &below.inputs[0];
    }
    matches!(&below.operation, Operation::Join(join) if join.band.is_some()).then_some((handover, inputs))
}

/// Whether the next operator should run [`Cut::locally`], to stay in a band join's pipeline.
pub(super) fn is_band(input: &Placed) -> bool {
    band_handover(input).is_some()
}

/// Whether the node's expressions still contain a subquery, which only DataFusion can evaluate.
pub(super) fn has_subquery(plan: &LogicalPlan) -> Result<bool> {
    any_expression(plan, |expr| matches!(expr, Expr::ScalarSubquery(_)))
}

fn any_expression(plan: &LogicalPlan, is_wanted: impl Fn(&Expr) -> bool) -> Result<bool> {
    let mut found = false;
    plan.apply_expressions(|expr| {
        found |= expr.exists(|part| Ok(is_wanted(part)))?;
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(found)
}

/// Whether a filter, a projection or an `unnest` may handle large values. DataFusion would put a fixed number of them in each batch.
pub(super) fn may_be_wide(plan: &LogicalPlan) -> Result<bool> {
    let has_long_values =
        |schema: &DFSchema| schema.fields().iter().any(|field| fixed_size(field.data_type()).is_none());
    Ok(match plan {
        LogicalPlan::Unnest(_) => true,
        LogicalPlan::Projection(projection) if projection.expr.iter().all(is_column) => false,
        _ => {
            has_long_values(plan.schema())
                || any_expression(plan, |expr| matches!(expr, Expr::ScalarFunction(_)))?
        }
    })
}

fn is_column(expr: &Expr) -> bool {
    match expr {
        Expr::Alias(alias) => is_column(&alias.expr),
        other => matches!(other, Expr::Column(_)),
    }
}

/// Dorsal's form of `unnest`, which takes lists one level deep.
pub(super) fn plain_unnest(unnest: &logical_expr::Unnest) -> Option<Unnest> {
    let logical_expr::Unnest {
        input, list_type_columns: lists, struct_type_columns: structs, options, ..
    } = unnest;
    let is_plain = |(at, list): &(usize, logical_expr::ColumnUnnestList)| {
        let of = input.schema().field(*at).data_type();
        list.depth == 1
            && matches!(of, DataType::List(_) | DataType::LargeList(_) | DataType::FixedSizeList(..))
    };
    let keeps_columns = structs.is_empty() && unnest.schema.fields().len() == input.schema().fields().len();
    (keeps_columns && lists.iter().all(is_plain)).then(|| Unnest {
        lists: lists.iter().map(|(at, _)| *at).collect(),
        keeps_null: options.null_handling != NullHandling::Drop,
        keeps_empty: options.null_handling == NullHandling::PreserveAndExpandEmpty,
    })
}
