//! Finds the types of a script's parameters and result, by planning it over empty tables.
//!
//! The types are a best guess, which Flight SQL allows. A value is later bound in the type that the client sends.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::{CatalogProvider, MemorySchemaProvider};
use datafusion::common::{TableReference, plan_err};
use datafusion::error::Result;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::{DdlStatement, LogicalPlan};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::Statement as Sql;

use crate::bind::bind;
use crate::corrections::{self, Correction, NUMBERED};
use crate::definitions::{Definition, MANIFEST_COLUMN, STATEMENT_COLUMN, holder_rows};
use crate::namespace::{Namespace, empty};
use crate::parameter_types::ParameterTypes;
use crate::schemas::{PRESENT, describe_table, with_row_numbers};
use crate::script::Step;
use crate::syntax::HistoryVerb;
use crate::temporary::dropped;
use crate::{Script, open_pivots};

pub struct Description {
    pub parameters: Schema,
    /// Has no fields if and only if the script returns no result set, which is how JDBC recognises an update.
    pub result: SchemaRef,
}

pub(crate) async fn describe(
    namespace: &Namespace,
    script: Script,
    parameters: &[String],
) -> Result<Description> {
    let (gives_rows, is_bound) = (script.gives_rows(), parameters.is_empty());
    let mut outline = Outline::new(namespace)?;
    for function in &script.functions {
        let planned = function.planned(&outline.state).await?;
        outline.state.register_udf(planned.into())?;
    }
    let mut result = Arc::new(Schema::empty());
    // The outline does not know what an `ALTER` or a `DROP` leaves, or the columns of a `PIVOT … IN (ANY)`. So after
    // those, only the run reports errors.
    let mut is_certain = is_bound;
    for mut step in script.steps.into_iter().filter(|_| gives_rows || !is_bound) {
        let is_write = matches!(&step, Step::Sql(Statement::Statement(sql)) if matches!(**sql, Sql::Insert(_) | Sql::Delete(_) | Sql::Update(_) | Sql::Merge(_)));
        is_certain &= match &mut step {
            Step::Sql(statement) => open_pivots::next_query(statement).is_none(),
            Step::Define(_) => false,
        };
        let followed = match step {
            Step::Sql(statement) => outline.follow(statement).await,
            Step::Define(definition) => outline.follow_definition(*definition).await,
        };
        result = match followed {
            Ok(columns) => columns,
            Err(error) if is_certain && !is_write => return Err(error),
            // Planning may still succeed once the parameters' types are known.
            Err(_) => Arc::new(Schema::new(vec![Field::new("unknown", DataType::Null, true)])),
        };
    }
    let parameters = parameters.iter().zip(1..).map(|(name, number)| outline.types.field(name, number));
    let parameters = Schema::new(parameters.collect::<Vec<_>>());
    Ok(Description { parameters, result: if gives_rows { result } else { Arc::new(Schema::empty()) } })
}

struct Outline {
    state: SessionState,
    types: ParameterTypes,
}

impl Outline {
    fn new(namespace: &Namespace) -> Result<Self> {
        let (context, catalog) = namespace.open()?;
        catalog.register_schema(NUMBERED, Arc::new(MemorySchemaProvider::new()))?;
        Ok(Self { state: context.state(), types: ParameterTypes::default() })
    }

    async fn follow_definition(&mut self, definition: Definition) -> Result<SchemaRef> {
        match definition {
            Definition::CreateTable(table) => self.follow(Statement::Statement(table.plain.into())).await,
            Definition::CreateView { name, definition, .. } => {
                for step in Script::of_view(&definition)?.steps {
                    if let Step::Sql(statement) = step
                        && let LogicalPlan::Ddl(DdlStatement::CreateView(view)) =
                            bind(&self.state, statement).await?
                    {
                        self.make(&TableReference::bare(&*name), &view.input)?;
                    }
                }
                Ok(Arc::new(Schema::empty()))
            }
            Definition::Show { as_manifest, .. } => {
                let name = if as_manifest { MANIFEST_COLUMN } else { STATEMENT_COLUMN };
                Ok(Arc::new(Schema::new(vec![Field::new(name, DataType::Utf8, false)])))
            }
            Definition::History { verb: HistoryVerb::Purge, .. } => Ok(holder_rows(&[])?.schema()),
            Definition::Remove { .. } | Definition::Alter { .. } | Definition::History { .. } => {
                Ok(Arc::new(Schema::empty()))
            }
        }
    }

    /// From here on, `name` has the columns of `source`.
    fn make(&self, name: &TableReference, source: &LogicalPlan) -> Result<()> {
        let schema = self.state.schema_for_ref(name.clone())?;
        schema.deregister_table(name.table())?;
        schema.register_table(name.table().into(), empty(self.columns(source))).map(drop)
    }

    /// Plans the statement, records its parameters and any temporary table that it creates, and returns its columns.
    async fn follow(&mut self, mut statement: Statement) -> Result<SchemaRef> {
        if matches!(&statement, Statement::Statement(sql) if matches!(**sql, Sql::ExplainTable { .. })) {
            return Ok(describe_table(&Schema::empty())?.schema());
        }
        self.types.take_out_constants(&mut statement);
        match &mut statement {
            Statement::Statement(sql) if let Some(table) = corrections::table_of(sql)? => {
                return self.follow_correction(&table, sql).await.map(|_| Arc::new(Schema::empty()));
            }
            Statement::Explain(explain)
                if let Statement::Statement(sql) = &*explain.statement
                    && let Some(table) = corrections::table_of(sql)? =>
            {
                *explain.statement = self.follow_correction(&table, sql).await?;
            }
            _ => {}
        }
        let plan = bind(&self.state, statement).await?;
        self.types.infer(&plan)?;
        let made = match &plan {
            LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(table)) => Some((&table.name, &table.input)),
            LogicalPlan::Ddl(DdlStatement::CreateView(view)) => Some((&view.name, &view.input)),
            _ => None,
        };
        made.into_iter().try_for_each(|(name, source)| self.make(name, source))?;
        if let Some(name) = dropped(&plan) {
            self.state.schema_for_ref(name.clone())?.deregister_table(name.table())?;
        }
        Ok(self.columns(&plan))
    }

    /// Records the parameters of a `DELETE`, `UPDATE` or `MERGE`, and returns its query.
    async fn follow_correction(&mut self, table: &str, sql: &Sql) -> Result<Statement> {
        let Some(stored) =
            self.state.schema_for_ref(TableReference::partial(PRESENT, table))?.table(table).await?
        else {
            return plan_err!("table {table} does not exist");
        };
        let (numbered, columns) =
            (self.state.schema_for_ref(TableReference::partial(NUMBERED, table))?, stored.schema());
        numbered.deregister_table(table)?;
        numbered.register_table(table.into(), empty(with_row_numbers(&columns)))?;
        let correction = Correction::new(sql, &columns)?;
        let plan = bind(&self.state, correction.query.clone()).await?;
        if let LogicalPlan::Projection(projection) = &plan {
            for (value, column) in correction.written() {
                self.types.note_stored(&projection.expr[value], columns.field(column).data_type());
            }
        }
        self.types.infer(&plan).map(|()| correction.query)
    }

    fn columns(&self, plan: &LogicalPlan) -> SchemaRef {
        let coerced =
            self.state.analyzer().execute_and_check(plan.clone(), self.state.config_options(), |_, _| {});
        coerced.as_ref().unwrap_or(plan).schema().inner().clone()
    }
}
