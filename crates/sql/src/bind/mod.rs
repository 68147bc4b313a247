//! The binder: turns a statement into a logical plan, with SQL's meaning for every name and type.
//!
//! DataFusion does most of the work. But it tells columns apart by name alone, and cannot represent the shared column
//! of `USING`. So the statement is first rewritten into an unambiguous form:
//!
//! 1. [`resolve`] works out each query's [`scope`], expands `*`, `USING` and `NATURAL`, and gives the [`outputs`]
//!    unique names.
//! 2. [`spelling`] marks expressions that differ but would get the same name.
//! 3. [`operations`] makes DataFusion call back into Dorsal for each call and operator, as soon as its operands have
//!    types.
//!
//! A [`pivot`] becomes a plain query in the first step. [`as_of`] and [`gaps`] add to DataFusion's plan afterwards.
//!
//! Dorsal plans an [`insert`] itself, because a value that does not fit its column must not be truncated.

mod as_of;
mod gaps;
mod grouping;
mod insert;
mod operations;
mod outputs;
mod pivot;
mod positions;
mod provider;
mod resolve;
mod scope;
mod sorting;
mod spelling;

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::common::alias::AliasGenerator;
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::Statement;
use datafusion::sql::planner::SqlToRel;
use datafusion::sql::sqlparser::ast::{self, Statement as Sql};

pub(crate) use self::insert::{assigned, is_values};
use self::operations::Operations;
pub(crate) use self::pivot::MOST_PIVOT_COLUMNS;
use self::provider::Provider;
use self::resolve::Resolver;
use crate::markers::AS_OF;
use crate::planning::planning;
use crate::rules::check_size;
use crate::syntax::{last_name, search_expressions};

pub(crate) async fn bind(state: &SessionState, statement: Statement) -> Result<LogicalPlan> {
    let provider = Provider::new(state, &statement, Arc::new(Operations)).await?;
    let plan = planning(|| plan(&provider, statement))?;
    check_size(&plan).map(|()| plan)
}

fn plan(provider: &Provider<'_>, mut statement: Statement) -> Result<LogicalPlan> {
    let planner = SqlToRel::new(provider);
    let Some(sql) = sql_of(&mut statement) else { return planner.statement_to_plan(statement) };
    let renamed = Resolver::new(provider).statement(sql)?;
    let (is_unfinished, places) = (needs_finishing(sql), operations::mark(sql, provider)?);
    let plan = match statement {
        Statement::Statement(sql) => match *sql {
            Sql::Insert(statement) => insert::plan(provider, statement),
            Sql::CreateTable(statement) => insert::plan_new_table(provider, statement),
            other => planner.sql_statement_to_plan(other).and_then(|plan| renamed.restore(plan)),
        },
        explain => planner.statement_to_plan(explain),
    };
    let plan = plan.map_err(|error| places.add_to(error))?;
    if is_unfinished { finish(plan) } else { Ok(plan) }
}

fn needs_finishing(sql: &Sql) -> bool {
    let stop_at_call = |expr: &ast::Expr| match expr {
        ast::Expr::Function(call)
            if let name = last_name(&call.name)
                && (name == AS_OF || gaps::is_function(&name)) =>
        {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    };
    search_expressions(sql, stop_at_call).is_break()
}

/// Plans what DataFusion has taken for plain calls.
fn finish(plan: LogicalPlan) -> Result<LogicalPlan> {
    let names = AliasGenerator::new();
    let upwards = |node: LogicalPlan| {
        gaps::check_none_left(&node)?;
        as_of::finish(node.recompute_schema()?, &names).map(|node| Transformed::yes(node.data))
    };
    plan.transform_down_up_with_subqueries(gaps::fill_below, upwards).data()
}

pub(crate) fn sql_of(statement: &mut Statement) -> Option<&mut Sql> {
    match statement {
        Statement::Statement(sql) => Some(sql),
        Statement::Explain(explain) => sql_of(&mut explain.statement),
        _ => None,
    }
}
