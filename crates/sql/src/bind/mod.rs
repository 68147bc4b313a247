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
//! Dorsal plans an [`insert`] itself, because a value that does not fit its column must not be truncated.

mod grouping;
mod insert;
mod operations;
mod outputs;
mod provider;
mod resolve;
mod scope;
mod sorting;
mod spelling;

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::Statement;
use datafusion::sql::planner::SqlToRel;
use datafusion::sql::sqlparser::ast::Statement as Sql;

pub(crate) use self::insert::{assigned, is_values};
use self::operations::Operations;
use self::provider::Provider;
use self::resolve::Resolver;
use crate::planning::planning;
use crate::rules::check_size;

pub(crate) async fn bind(state: &SessionState, statement: Statement) -> Result<LogicalPlan> {
    let provider = Provider::new(state, &statement, Arc::new(Operations)).await?;
    let plan = planning(|| plan(&provider, statement))?;
    check_size(&plan).map(|()| plan)
}

fn plan(provider: &Provider<'_>, mut statement: Statement) -> Result<LogicalPlan> {
    let planner = SqlToRel::new(provider);
    let Some(sql) = sql_of(&mut statement) else { return planner.statement_to_plan(statement) };
    let renamed = Resolver::new(provider).statement(sql)?;
    let places = operations::mark(sql, provider)?;
    let plan = match statement {
        Statement::Statement(sql) => match *sql {
            Sql::Insert(statement) => insert::plan(provider, statement),
            Sql::CreateTable(statement) => insert::plan_new_table(provider, statement),
            other => planner.sql_statement_to_plan(other).and_then(|plan| renamed.restore(plan)),
        },
        explain => planner.statement_to_plan(explain),
    };
    plan.map_err(|error| places.add_to(error))
}

fn sql_of(statement: &mut Statement) -> Option<&mut Sql> {
    match statement {
        Statement::Statement(sql) => Some(sql),
        Statement::Explain(explain) => sql_of(&mut explain.statement),
        _ => None,
    }
}
