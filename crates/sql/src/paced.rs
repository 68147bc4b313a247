//! Gives DataFusion's operators a [checkpoint](dorsal_exec::pace) before each of their batches.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::task::ready;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ChildrenPropertiesMode, DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties,
    ReplaceChildrenOptions,
};
use dorsal_exec::pace::poll_checkpoint;
use futures::{StreamExt, stream};

/// Paces every operator. Pacing only the leaves is not enough, because a join, a sort or an `unnest` can output any
/// number of batches without reading its input.
pub(crate) fn everywhere(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    plan.transform_up(|operator| Ok(Transformed::yes(PaceExec::over(operator)))).data()
}

/// A transparent wrapper: it reports the operator's name and children, so `EXPLAIN` does not show it.
#[derive(Debug)]
struct PaceExec {
    operator: Arc<dyn ExecutionPlan>,
}

impl PaceExec {
    fn over(operator: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
        Arc::new(Self { operator })
    }
}

impl DisplayAs for PaceExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.operator.fmt_as(format, f)
    }
}

impl ExecutionPlan for PaceExec {
    fn name(&self) -> &str {
        self.operator.name()
    }

    fn downcast_delegate(&self) -> Option<&dyn ExecutionPlan> {
        Some(&*self.operator)
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.operator.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.operator.children()
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.operator.metrics()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.operator.apply_expressions(visit)
    }

    // A recursive query rebuilds its plan for each iteration through the next three methods, so they keep the wrapper.

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let options = ReplaceChildrenOptions::new(ChildrenPropertiesMode::Recompute);
        Ok(Self::over(self.operator.clone().replace_children(children, options)?))
    }

    fn with_new_state(&self, state: Arc<dyn Any + Send + Sync>) -> Option<Arc<dyn ExecutionPlan>> {
        Some(Self::over(self.operator.with_new_state(state)?))
    }

    fn reset_state(self: Arc<Self>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Self::over(self.operator.clone().reset_state()?))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let mut batches = self.operator.execute(partition, context)?;
        let paced = stream::poll_fn(move |context| {
            ready!(poll_checkpoint(context));
            batches.poll_next_unpin(context)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), paced)))
    }
}
