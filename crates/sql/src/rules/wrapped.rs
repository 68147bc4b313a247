//! Wraps one of DataFusion's optimiser rules in a function, such as one that prevents its incorrect rewrites.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

pub(super) type Stock = Arc<dyn OptimizerRule + Send + Sync>;
pub(super) type Wrapper = fn(&Stock, LogicalPlan, &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>>;

pub(super) fn wrap(stock: Stock, wrapper: Wrapper) -> Stock {
    Arc::new(Wrapped { stock, wrapper })
}

#[derive(Debug)]
struct Wrapped {
    stock: Stock,
    wrapper: Wrapper,
}

impl OptimizerRule for Wrapped {
    fn name(&self) -> &str {
        self.stock.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.stock.apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        (self.wrapper)(&self.stock, plan, config)
    }
}
