//! Common table expressions that run only once. Each runs during planning, into a temporary table.
//!
//! DataFusion would keep the rows in memory, and cannot order a chain of them whose links are scalar subqueries.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, TableReference};
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, MaterializedCte, MaterializedCtePlan};

use crate::temporary::TemporaryTable;

/// The outermost one that can run before the rest of the plan.
pub(crate) fn next_to_run(plan: &LogicalPlan) -> Result<Option<MaterializedCte>> {
    let mut found = None;
    plan.apply(|node| {
        if let LogicalPlan::MaterializedCte(MaterializedCtePlan::Cte(common)) = node
            && stands_alone(&common.cte)?
        {
            found = Some(common.clone());
            return Ok(TreeNodeRecursion::Stop);
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(found)
}

/// Whether the plan reads no rows that an enclosing plan makes: those of a recursive query's last step, or of a common
/// table expression that has yet to run.
pub(crate) fn stands_alone(plan: &LogicalPlan) -> Result<bool> {
    let (mut own, mut steps) = (Vec::new(), Vec::new());
    let walk = plan.apply_with_subqueries(|node| {
        let is_from_outside = match node {
            LogicalPlan::MaterializedCte(MaterializedCtePlan::Cte(common)) => {
                own.push(common.id);
                false
            }
            LogicalPlan::RecursiveQuery(query) => {
                steps.push(query.name.clone());
                false
            }
            LogicalPlan::MaterializedCte(MaterializedCtePlan::Scan(scan)) => !own.contains(&scan.id),
            LogicalPlan::TableScan(scan) => {
                let source = source_as_provider(&scan.source)?;
                source
                    .downcast_ref::<CteWorkTable>()
                    .is_some_and(|step| !steps.iter().any(|own| own == step.name()))
            }
            _ => false,
        };
        Ok(if is_from_outside { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    })?;
    Ok(walk != TreeNodeRecursion::Stop)
}

/// An empty table for its rows. The columns are named by position, since two may have one name.
pub(crate) fn table_for(common: &MaterializedCte) -> Arc<TemporaryTable> {
    let fields = common.cte.schema().fields().iter().enumerate();
    let fields = fields.map(|(at, field)| Field::clone(field).with_name(format!("c{at}")));
    Arc::new(TemporaryTable::new(Arc::new(Schema::new(fields.collect::<Vec<_>>())), []))
}

/// Makes the plan read `table` in place of `common`.
pub(crate) fn reading(
    plan: LogicalPlan,
    common: &MaterializedCte,
    table: &Arc<TemporaryTable>,
) -> Result<LogicalPlan> {
    let replace = |node| match node {
        LogicalPlan::MaterializedCte(MaterializedCtePlan::Cte(own)) if own.id == common.id => {
            Ok(Transformed::yes(Arc::unwrap_or_clone(own.continuation)))
        }
        LogicalPlan::MaterializedCte(MaterializedCtePlan::Scan(scan)) if scan.id == common.id => {
            let name = TableReference::bare(format!("the rows of {}", common.name));
            let rows = LogicalPlanBuilder::scan(name, provider_as_source(table.clone()), None)?;
            let columns = rows.schema().columns().into_iter().zip(scan.schema.columns());
            let named = |(own, given): (Column, Column)| {
                Expr::Column(own).alias_qualified(given.relation, given.name)
            };
            rows.project(columns.map(named))?.build().map(Transformed::yes)
        }
        other => Ok(Transformed::no(other)),
    };
    plan.transform_up_with_subqueries(replace).data()
}
