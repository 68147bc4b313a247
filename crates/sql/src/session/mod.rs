//! Runs one script's statements in order.

mod definitions;
mod history;

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use arrow::array::{Int64Array, RecordBatch};
use arrow::datatypes::{Field, Schema};
use datafusion::catalog::{CatalogProvider, MemoryCatalogProvider};
use datafusion::common::{TableReference, internal_datafusion_err, internal_err, plan_err};
use datafusion::datasource::{ViewTable, source_as_provider};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{
    CreateMemoryTable, CreateView, DdlStatement, DmlStatement, LogicalPlan, LogicalPlanBuilder, WriteOp,
    ident,
};
use datafusion::physical_plan::execute_stream;
use datafusion::physical_plan::memory::MemoryStream;
use datafusion::physical_plan::stream::EmptyRecordBatchStream;
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::Statement;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::Statement as Sql;
use futures::TryStreamExt;
use itertools::Itertools;

use crate::bind::bind;
use crate::corrections::{self, Correction, NUMBERED};
use crate::definitions::{IfExists, if_exists};
use crate::explain::explain;
use crate::namespace::Namespace;
use crate::planning::planning;
use crate::query::{Planner, Query};
use crate::schemas::{ARGUMENTS, describe_table, is_public};
use crate::script::Step;
use crate::stream::{TracedQuery, reads_source, traced};
use crate::tables::{NumberedSchema, table_of};
use crate::temporary::{TemporaryTable, check_column_names, dropped};
use crate::{Host, RowSource, Script, StreamInput, map_source, open_pivots};

pub(crate) struct Session {
    context: SessionContext,
    namespace: Namespace,
    host: Arc<dyn Host>,
    catalog: Arc<MemoryCatalogProvider>,
    /// Holds the job's memory pool.
    task: Arc<TaskContext>,
}

impl Session {
    pub async fn new(
        namespace: Namespace,
        host: Arc<dyn Host>,
        task: Arc<TaskContext>,
        script: &Script,
    ) -> Result<Self> {
        let (context, catalog) = namespace.open()?;
        if let Some(arguments) = &script.arguments {
            context.register_table(TableReference::bare(ARGUMENTS), table_of(arguments.clone())?)?;
        }
        for function in &script.functions {
            host.check_python()?;
            context.register_udf(function.planned(&context.state()).await?);
        }
        Ok(Self { context, namespace, host, catalog, task })
    }

    pub async fn run(self, script: Script) -> Result<SendableRecordBatchStream> {
        match script.stream.clone().filter(|stream| stream.is_traced) {
            Some(stream) => self.query(self.trace(script, &stream.input).await?.plan).await,
            None if script.sorted_by.is_empty() => self.execute(self.run_all_but_last(script).await?).await,
            None => {
                let keys: Vec<_> =
                    script.sorted_by.iter().map(|name| ident(name).sort(true, false)).collect();
                let last = plain(self.run_all_but_last(script).await?)?;
                self.query(
                    LogicalPlanBuilder::from(self.bind(&self.state(), last).await?).sort(keys)?.build()?,
                )
                .await
            }
        }
    }

    /// Runs all but the last statement of a stream's script, and binds that one.
    pub async fn trace(&self, script: Script, input: &StreamInput) -> Result<TracedQuery> {
        let mut statements: Vec<_> = script.steps.into_iter().map(plain).try_collect()?;
        let last = statements.pop().ok_or_else(|| internal_datafusion_err!("a script has a statement"))?;
        for statement in statements {
            let plan = bind(&self.state(), statement.clone()).await?;
            if !matches!(plan, LogicalPlan::Ddl(DdlStatement::CreateView(_))) && reads_source(&plan)? {
                return plan_err!(
                    "in stream.sql, only temporary views and the last query may read the followed table; use a view \
                     in place of a temporary table"
                );
            }
            self.finish(Step::Sql(statement)).await?;
        }
        let query = bind(&self.state(), last).await?;
        planning(|| traced(&query, input))
    }

    pub async fn run_map_source(self, script: Script, keep_together: &[String]) -> Result<RowSource> {
        let last = plain(self.run_all_but_last(script).await?)?;
        let state = self.state();
        let mut plan = self.bind(&state, last).await?;
        let together = map_source::positions(&plan, keep_together)?;
        if !together.is_empty() {
            plan = map_source::in_stored_order(plan)?;
        }
        let planner = Planner { state: &state, host: &self.host, task: &self.task };
        planner.plan_map_source(&plan, &together).await
    }

    async fn run_all_but_last(&self, script: Script) -> Result<Step> {
        let mut steps = script.steps;
        let last = steps.pop().ok_or_else(|| internal_datafusion_err!("a script has a statement"))?;
        for step in steps {
            self.finish(step).await?;
        }
        Ok(last)
    }

    async fn finish(&self, step: Step) -> Result<()> {
        self.execute(step).await?.try_for_each(|_| async { Ok(()) }).await
    }

    async fn execute(&self, step: Step) -> Result<SendableRecordBatchStream> {
        let statement = match step {
            Step::Sql(statement) => statement,
            Step::Define(definition) => return Box::pin(self.define(*definition)).await,
        };
        match statement {
            Statement::Statement(ref sql) if let Some(table) = corrections::table_of(sql)? => {
                let changes = execute_stream(self.changes(&table, sql).await?.physical, self.task.clone())?;
                count(self.host.correct(&table, changes).await?)
            }
            Statement::Statement(ref sql) if let Sql::ExplainTable { table_name, .. } = &**sql => {
                let name = object_name_to_table_reference(table_name.clone(), true)?;
                one_batch(describe_table(&self.context.table_provider(name).await?.schema())?)
            }
            Statement::Explain(explain) => self.explain(*explain.statement, explain.options.analyze).await,
            Statement::Statement(ref sql) if !matches!(**sql, Sql::Query(_)) => self.change(statement).await,
            query => execute_stream(self.read(query).await?.physical, self.task.clone()),
        }
    }

    /// For a correction it shows the query that finds the changes. With `analyze` it runs that query, but changes nothing.
    async fn explain(&self, query: Statement, analyze: bool) -> Result<SendableRecordBatchStream> {
        let start = Instant::now();
        let query = match query {
            Statement::Statement(ref sql) if let Some(table) = corrections::table_of(sql)? => {
                self.changes(&table, sql).await?
            }
            query => self.read(query).await?,
        };
        one_batch(explain(query, analyze, start.elapsed(), self.task.clone()).await?)
    }

    async fn read(&self, query: Statement) -> Result<Query> {
        let state = self.state();
        let plan = self.bind(&state, query).await?;
        Planner { state: &state, host: &self.host, task: &self.task }.plan(&plan).await
    }

    /// An `INSERT`, or a statement that makes or drops something temporary.
    async fn change(&self, statement: Statement) -> Result<SendableRecordBatchStream> {
        let plan = self.bind(&self.state(), statement).await?;
        match &plan {
            LogicalPlan::Dml(DmlStatement { table_name, op: WriteOp::Insert(how), input, .. })
                if self.is_stored(table_name)? =>
            {
                let (table, rows) = (table_name.table(), self.new_rows(input).await?);
                count(match how {
                    InsertOp::Overwrite => self.host.overwrite(table, rows).await?,
                    _ => self.host.insert(table, rows).await?,
                })
            }
            LogicalPlan::Dml(DmlStatement { table_name, target, input, .. }) => {
                let target = source_as_provider(target)?;
                let Some(table) = target.downcast_ref::<TemporaryTable>() else {
                    return plan_err!("{table_name} is not a table, so it takes no rows");
                };
                count(
                    table.append(self.query(LogicalPlan::clone(input)).await?, self.host.resources()).await?,
                )
            }
            LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(table)) => {
                self.create_temporary_table(table).await
            }
            LogicalPlan::Ddl(DdlStatement::CreateView(view)) => self.create_temporary_view(view),
            _ if let Some(name) = dropped(&plan) => {
                self.context.deregister_table(name.clone()).map(|_| no_rows())
            }
            _ => internal_err!("a script has no such statement"),
        }
    }

    /// Stores the view's plan as it was bound. DataFusion's own `CREATE VIEW` would coerce types before Dorsal's rules
    /// had seen them.
    fn create_temporary_view(&self, view: &CreateView) -> Result<SendableRecordBatchStream> {
        let (name, state) = (&view.name, self.state());
        planning(|| {
            state.analyzer().execute_and_check(
                LogicalPlan::clone(&view.input),
                state.config_options(),
                |_, _| {},
            )
        })?;
        if self.context.table_exist(name.clone())? && !view.or_replace {
            return plan_err!("{name} exists already; write CREATE OR REPLACE");
        }
        self.context.deregister_table(name.clone())?;
        self.context
            .register_table(name.clone(), Arc::new(ViewTable::new(LogicalPlan::clone(&view.input), None)))?;
        Ok(no_rows())
    }

    /// Plans the changes that a `DELETE`, `UPDATE` or `MERGE` makes to `table`.
    async fn changes(&self, table: &str, sql: &Sql) -> Result<Query> {
        let Some(layout) = self.host.layout(table)? else {
            let cause =
                if self.host.has(table) { "is a view, so change its tables" } else { "does not exist" };
            return plan_err!("{table} {cause}");
        };
        // What a `MERGE` does depends on the rows that it does not find, too.
        let numbered = NumberedSchema { host: self.host.clone(), is_target: !matches!(sql, Sql::Merge(_)) };
        self.catalog.register_schema(NUMBERED, Arc::new(numbered))?;
        let (correction, state) = (Correction::new(sql, layout.schema())?, self.state());
        let plan = correction.changes(self.bind(&state, correction.query.clone()).await?, layout.schema())?;
        Planner { state: &state, host: &self.host, task: &self.task }.plan(&plan).await
    }

    async fn query(&self, plan: LogicalPlan) -> Result<SendableRecordBatchStream> {
        let state = self.state();
        let query = Planner { state: &state, host: &self.host, task: &self.task }.plan(&plan).await?;
        execute_stream(query.physical, self.task.clone())
    }

    async fn new_rows(&self, plan: &LogicalPlan) -> Result<RowSource> {
        Planner { state: &self.state(), host: &self.host, task: &self.task }.plan_new_rows(plan).await
    }

    async fn bind(&self, state: &SessionState, mut statement: Statement) -> Result<LogicalPlan> {
        while let Some(query) = open_pivots::next_query(&mut statement) {
            let plan = bind(state, query).await?;
            open_pivots::check_repeatable(&plan)?;
            let values = Box::pin(self.query(plan)).await?;
            open_pivots::list_values(&mut statement, values).await?;
        }
        bind(state, statement).await
    }

    /// The state for one statement.
    fn state(&self) -> SessionState {
        let mut state = self.context.state();
        let now = SystemTime::from(self.host.now());
        state.execution_props_mut().query_execution_start_time = Some(now.into());
        state
    }

    async fn create_temporary_table(&self, table: &CreateMemoryTable) -> Result<SendableRecordBatchStream> {
        let CreateMemoryTable { name, input, if_not_exists, or_replace, column_defaults, .. } = table;
        match (self.context.table_exist(name.clone())?, if_exists(*or_replace, *if_not_exists)?) {
            (true, IfExists::Keep) => return Ok(no_rows()),
            (true, IfExists::Fail) => return plan_err!("{name} exists already; write CREATE OR REPLACE"),
            (true, IfExists::Replace) | (false, _) => {}
        }
        let rows = self.query(LogicalPlan::clone(input)).await?;
        // Keep the declared nullability: the optimiser may prove that a column has no NULL, but a later INSERT may add
        // NULLs.
        let (given, declared) = (rows.schema(), input.schema().fields());
        let fields = given.fields().iter().zip(declared).map(|(given, declared)| {
            Field::clone(given).with_nullable(given.is_nullable() || declared.is_nullable())
        });
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        check_column_names(name, schema.fields())?;
        let table = TemporaryTable::new(schema, column_defaults.clone());
        table.append(rows, self.host.resources()).await?;
        self.context.deregister_table(name.clone())?;
        self.context.register_table(name.clone(), Arc::new(table))?;
        Ok(no_rows())
    }

    fn is_stored(&self, table: &TableReference) -> Result<bool> {
        let is_visible = is_public(table) && !self.context.table_exist(table.clone())?;
        Ok(is_visible && self.host.layout(table.table())?.is_some())
    }
}

/// For a script that writes to no table, and so can have no definition but `SHOW CREATE`.
fn plain(step: Step) -> Result<Statement> {
    match step {
        Step::Sql(statement) => Ok(statement),
        Step::Define(_) => plan_err!("SHOW CREATE has no place in this script"),
    }
}

fn no_rows() -> SendableRecordBatchStream {
    Box::pin(EmptyRecordBatchStream::new(Arc::new(Schema::empty())))
}

pub(crate) fn count(rows: u64) -> Result<SendableRecordBatchStream> {
    one_batch(RecordBatch::try_from_iter([("count", Arc::new(Int64Array::from(vec![rows as i64])) as _)])?)
}

pub(crate) fn one_batch(batch: RecordBatch) -> Result<SendableRecordBatchStream> {
    let schema = batch.schema();
    Ok(Box::pin(MemoryStream::try_new(vec![batch], schema, None)?))
}
