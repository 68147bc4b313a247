//! A handover as a logical plan node. No logical optimiser rule sees it, because the cut runs after the optimiser.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::DFSchemaRef;
use datafusion::error::Result;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{
    Expr, Extension, LogicalPlan, UserDefinedLogicalNode, UserDefinedLogicalNodeCore,
};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};

use super::{Handover, HandoverExec};

impl Handover {
    pub fn into_plan(self, inputs: Vec<LogicalPlan>, schema: &DFSchemaRef) -> LogicalPlan {
        let node = Node { handover: Arc::new(self), inputs, schema: schema.clone() };
        LogicalPlan::Extension(Extension { node: Arc::new(node) })
    }

    /// The handover that `plan` is, with its inputs.
    pub fn of(plan: &LogicalPlan) -> Option<(&Self, &[LogicalPlan])> {
        let LogicalPlan::Extension(Extension { node }) = plan else { return None };
        node.as_any().downcast_ref().map(|Node { handover, inputs, .. }| (&**handover, &inputs[..]))
    }
}

#[derive(Clone, Debug)]
struct Node {
    handover: Arc<Handover>,
    inputs: Vec<LogicalPlan>,
    schema: DFSchemaRef,
}

impl UserDefinedLogicalNodeCore for Node {
    fn name(&self) -> &str {
        "Handover"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        self.inputs.iter().collect()
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.handover)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self { inputs, ..self.clone() })
    }
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.handover, &other.handover)
    }
}

impl Eq for Node {}

impl PartialOrd for Node {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl Hash for Node {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        Arc::as_ptr(&self.handover).hash(hasher);
    }
}

pub(crate) struct HandoverPlanner;

#[async_trait]
impl ExtensionPlanner for HandoverPlanner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        _: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let Some(Node { handover, .. }) = node.as_any().downcast_ref() else { return Ok(None) };
        Ok(Some(Arc::new(HandoverExec::new(handover.clone(), inputs.to_vec()))))
    }
}
