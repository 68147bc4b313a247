//! A handover as one of DataFusion's operators, with one stream for each input and one for its output.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::statistics::StatisticsArgs;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, Distribution, ExecutionPlan, InputDistributionRequirements, Partitioning,
    PhysicalExpr, PlanProperties,
};

use super::Handover;
use crate::Stage;

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Clone, Debug)]
pub(crate) struct HandoverExec {
    pub handover: Arc<Handover>,
    inputs: Vec<Plan>,
    properties: Arc<PlanProperties>,
}

impl HandoverExec {
    pub(super) fn new(handover: Arc<Handover>, inputs: Vec<Plan>) -> Self {
        let (known, one) =
            (EquivalenceProperties::new(handover.step.schema.clone()), Partitioning::UnknownPartitioning(1));
        let properties =
            Arc::new(PlanProperties::new(known, one, EmissionType::Incremental, Boundedness::Bounded));
        Self { handover, inputs, properties }
    }
}

impl DisplayAs for HandoverExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.handover)
    }
}

impl ExecutionPlan for HandoverExec {
    fn name(&self) -> &str {
        "HandoverExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.inputs.iter().collect()
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        InputDistributionRequirements::new(vec![Distribution::SinglePartition; self.inputs.len()])
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self { inputs, ..Self::clone(&self) }))
    }

    /// Reports the rows scanned, which DataFusion uses to pick the build side of the joins that it runs itself.
    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], _: &StatisticsArgs) -> Result<Arc<Statistics>> {
        let rows =
            self.handover.remote.as_ref().map(|remote| remote.stages.0.iter().map(Stage::scanned_rows).sum());
        Ok(Arc::new(
            Statistics::new_unknown(&self.schema())
                .with_num_rows(rows.map_or(Precision::Absent, Precision::Inexact)),
        ))
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let inputs =
            self.inputs.iter().map(|input| input.execute(0, context.clone())).collect::<Result<_>>()?;
        let rows = self.handover.clone().run(inputs);
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }
}
