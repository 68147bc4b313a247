//! Turns one query's logical plan into a physical plan.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{ScalarValue, exec_err};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, Subquery};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use dorsal_exec::functions::single::TOO_MANY_ROWS;
use futures::TryStreamExt;

use crate::cut::Cut;
use crate::handover::{Broadcasts, HandoverPlanner};
use crate::planning::planning;
use crate::rules::check_none_left;
use crate::{Host, RowSource, Stages, joins, materialised, paced};

pub(crate) struct Query {
    /// The optimised plan, before the cut.
    pub logical: LogicalPlan,
    pub physical: Arc<dyn ExecutionPlan>,
    /// The queries that ran during planning, each with a heading for `EXPLAIN`.
    pub subqueries: Vec<(Query, String)>,
}

pub(crate) struct Planner<'a> {
    pub state: &'a SessionState,
    pub host: &'a Arc<dyn Host>,
    pub task: &'a Arc<TaskContext>,
}

impl Planner<'_> {
    pub async fn plan(&self, plan: &LogicalPlan) -> Result<Query> {
        self.plan_optimised(planning(|| self.state.optimize(plan))?).await
    }

    /// Rows that are equal in the columns `together` must reach the same map call.
    pub async fn plan_map_source(&self, plan: &LogicalPlan, together: &BTreeSet<usize>) -> Result<RowSource> {
        self.plan_rows(plan, |cut, plan| cut.for_map(plan, together)).await
    }

    pub async fn plan_new_rows(&self, plan: &LogicalPlan) -> Result<RowSource> {
        self.plan_rows(plan, Cut::for_table).await
    }

    /// Leaves the rows in the subtasks that `spread` finds for them, if it finds any.
    async fn plan_rows(
        &self,
        plan: &LogicalPlan,
        spread: impl FnOnce(&Cut, &LogicalPlan) -> Result<Option<(Stages, Vec<LogicalPlan>)>>,
    ) -> Result<RowSource> {
        let (logical, _) = self.finish(planning(|| self.state.optimize(plan))?).await?;
        let cut = Cut::new(self.host.clone())?;
        if let Some((mut stages, plans)) = planning(|| spread(&cut, &logical))? {
            stages.name_output(logical.schema().inner());
            let mut inputs = Vec::new();
            for plan in plans {
                inputs.push(self.start(&plan).await?);
            }
            let broadcasts = Broadcasts::read(inputs, self.host.resources()).await?;
            if let Some(stages) = broadcasts.given_to(&stages, &**self.host)? {
                return Ok(RowSource::Spread(stages, Box::new(broadcasts)));
            }
        }
        self.start(&planning(|| cut.apply(&logical))?).await.map(RowSource::Gathered)
    }

    async fn plan_optimised(&self, logical: LogicalPlan) -> Result<Query> {
        let (logical, subqueries) = self.finish(logical).await?;
        let physical = self.physical(&planning(|| Cut::new(self.host.clone())?.apply(&logical))?).await?;
        Ok(Query { logical, physical, subqueries })
    }

    /// Joins are arranged last, when the values of subqueries are there to estimate with.
    async fn finish(&self, optimised: LogicalPlan) -> Result<(LogicalPlan, Vec<(Query, String)>)> {
        let (logical, subqueries) = self.run_subqueries(optimised).await?;
        Ok((planning(|| joins::arrange(logical, self.host.capacity()?.exchange_rows))?, subqueries))
    }

    /// Runs uncorrelated scalar subqueries first and substitutes their values. As constants, the values can be sent to
    /// subtasks and used for pruning. The common table expressions that run once go before them.
    async fn run_subqueries(&self, mut logical: LogicalPlan) -> Result<(LogicalPlan, Vec<(Query, String)>)> {
        let (mut subqueries, mut values) = (Vec::new(), HashMap::new());
        while let Some(common) = materialised::next_to_run(&logical)? {
            let query = Box::pin(self.plan_optimised(LogicalPlan::clone(&common.cte))).await?;
            let (table, rows) = (
                materialised::table_for(&common),
                execute_stream(query.physical.clone(), self.task.clone())?,
            );
            let count = table.append(rows, self.host.resources()).await?;
            logical = planning(|| materialised::reading(logical, &common, &table))?;
            subqueries.push((query, format!("With: name={}, rows={count}", common.name)));
        }
        for subquery in independent_subqueries(&logical)? {
            let query = Box::pin(self.plan_optimised(LogicalPlan::clone(&subquery.subquery))).await?;
            let value = self.value_of(&query).await?;
            subqueries.push((query, format!("Subquery: value={value}")));
            values.insert(subquery, value);
        }
        if !subqueries.is_empty() {
            let known = with_values(logical, &values)?;
            logical = planning(|| self.state.optimizer().optimize(known, self.state, |_, _| {}))?;
        }
        check_none_left(&logical)?;
        Ok((logical, subqueries))
    }

    async fn physical(&self, cut: &LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
        let planner = DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(HandoverPlanner)]);
        paced::everywhere(planner.create_physical_plan(cut, self.state).await?)
    }

    async fn start(&self, cut: &LogicalPlan) -> Result<SendableRecordBatchStream> {
        execute_stream(self.physical(cut).await?, self.task.clone())
    }

    async fn value_of(&self, query: &Query) -> Result<ScalarValue> {
        let (mut rows, mut value) = (execute_stream(query.physical.clone(), self.task.clone())?, None);
        while let Some(batch) = rows.try_next().await? {
            match (batch.num_rows(), &value) {
                (0, _) => {}
                (1, None) => value = Some(ScalarValue::try_from_array(batch.column(0), 0)?),
                _ => return exec_err!("{TOO_MANY_ROWS}"),
            }
        }
        value.map_or_else(|| ScalarValue::try_new_null(query.logical.schema().field(0).data_type()), Ok)
    }
}

/// The uncorrelated scalar subqueries in the plan's own expressions.
fn independent_subqueries(plan: &LogicalPlan) -> Result<Vec<Subquery>> {
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    plan.apply(|node| {
        node.apply_expressions(|expr| {
            expr.apply(|expr| {
                if let Expr::ScalarSubquery(subquery) = expr
                    && seen.insert(subquery.clone())
                    && subquery.outer_ref_columns.is_empty()
                    && materialised::stands_alone(&subquery.subquery)?
                {
                    found.push(subquery.clone());
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })
    })?;
    Ok(found)
}

fn with_values(plan: LogicalPlan, values: &HashMap<Subquery, ScalarValue>) -> Result<LogicalPlan> {
    let replace = |expr: Expr| match &expr {
        Expr::ScalarSubquery(subquery) if let Some(value) = values.get(subquery) => {
            Ok(Transformed::yes(Expr::Literal(value.clone(), None)))
        }
        _ => Ok(Transformed::no(expr)),
    };
    let plan = plan.transform_up(|node| crate::rules::rewrite_expressions(node, replace));
    Ok(plan?.data)
}
