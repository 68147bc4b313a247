//! The tables, functions and types that DataFusion may look up while it plans one statement.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DECIMAL256_MAX_PRECISION, DataType, Field, FieldRef, SchemaRef};
use datafusion::catalog::TableFunctionArgs;
use datafusion::common::{DFSchema, TableReference, plan_datafusion_err, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::planner::{
    ContextProvider, ExprPlanner, PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
    TypePlanner,
};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{
    AggregateUDF, Expr, HigherOrderUDF, LogicalPlanBuilder, ScalarUDF, TableSource, Volatility, WindowUDF,
};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    self, ExactNumberInfo, FunctionArg, FunctionArgExpr, Insert, Statement as Sql, TableFactor, TableObject,
};
use dorsal_error::Failure;
use dorsal_exec::pace;
use dorsal_exec::python::PythonFunction;
use itertools::Itertools;

use crate::markers::marker;
use crate::schemas::{PRESENT, own_name};
use crate::syntax::{error_at, last_name};

pub(super) struct Provider<'a> {
    state: &'a SessionState,
    /// The existing tables that the statement names. An error counts only if the statement reads the table, and not if it
    /// only makes or fills it.
    tables: HashMap<TableReference, Result<Arc<dyn TableSource>, Failure>>,
    /// The table of an `INSERT` as it is now, whichever state of it the statement reads.
    pub target: Option<Arc<dyn TableSource>>,
    expression_planners: Vec<Arc<dyn ExprPlanner>>,
    relation_planners: [Arc<dyn RelationPlanner>; 1],
}

impl<'a> Provider<'a> {
    /// `operations` plans the operators and calls that the session's own planners leave.
    pub async fn new(
        state: &'a SessionState,
        statement: &Statement,
        operations: Arc<dyn ExprPlanner>,
    ) -> Result<Self> {
        let (mut tables, mut target) = (HashMap::new(), None);
        for name in state.resolve_table_references(statement)? {
            tables.extend(
                find(state, &name).await.map_err(Failure::from).transpose().map(|table| (name, table)),
            );
        }
        if let Statement::Statement(sql) = statement
            && let Sql::Insert(Insert { table: TableObject::TableName(written), .. }) = &**sql
        {
            target = find(state, &TableReference::partial(PRESENT, own_name(written)?)).await?;
        }
        let mut expression_planners = state.expr_planners().to_vec();
        expression_planners.push(operations);
        Ok(Self { state, tables, target, expression_planners, relation_planners: [Arc::new(TableFunctions)] })
    }

    pub fn is_aggregate(&self, function: &ast::Function) -> bool {
        self.state.aggregate_functions().contains_key(&last_name(&function.name))
    }

    pub fn is_volatile(&self, function: &ast::Function) -> bool {
        self.scalar(function).is_some_and(|found| found.signature().volatility == Volatility::Volatile)
    }

    pub fn is_python_aggregate(&self, function: &ast::Function) -> bool {
        let python = self.scalar(function).and_then(|found| found.inner().downcast_ref::<PythonFunction>());
        python.is_some_and(|python| python.takes_groups)
    }

    /// Whether the function is known, and is neither an aggregate nor a window function.
    pub fn takes_one_row(&self, function: &ast::Function) -> bool {
        let name = last_name(&function.name);
        self.scalar(function).is_some()
            || self.state.higher_order_functions().contains_key(&name)
            || ["unnest", "unnest_outer", "make_map"].contains(&&*name)
    }

    pub fn scalar(&self, function: &ast::Function) -> Option<&Arc<ScalarUDF>> {
        self.state.scalar_functions().get(&last_name(&function.name))
    }
}

async fn find(state: &SessionState, name: &TableReference) -> Result<Option<Arc<dyn TableSource>>> {
    let Ok(schema) = state.schema_for_ref(name.clone()) else { return Ok(None) };
    Ok(schema.table(name.table()).await?.map(provider_as_source))
}

impl ContextProvider for Provider<'_> {
    fn get_table_source(&self, name: TableReference) -> Result<Arc<dyn TableSource>> {
        pace::pause()?;
        Ok(self
            .tables
            .get(&name)
            .cloned()
            .ok_or_else(|| plan_datafusion_err!("table {name} does not exist"))??)
    }

    fn get_table_function_source(&self, name: &str, arguments: Vec<Expr>) -> Result<Arc<dyn TableSource>> {
        let Some(function) = self.state.table_functions().get(name) else {
            return plan_err!("{name} is not a table function; those are generate_series and range");
        };
        let context = SimplifyContext::builder()
            .with_config_options(self.state.config_options().clone())
            .with_query_execution_start_time(self.state.execution_props().query_execution_start_time);
        let simplifier = ExprSimplifier::new(context.build());
        let constant = |argument| simplifier.simplify(simplifier.coerce(argument, &DFSchema::empty())?);
        let arguments: Vec<_> = arguments.into_iter().map(constant).try_collect()?;
        function
            .create_table_provider_with_args(TableFunctionArgs::new(&arguments, self.state))
            .map(provider_as_source)
    }

    fn create_cte_work_table(&self, name: &str, schema: SchemaRef) -> Result<Arc<dyn TableSource>> {
        Ok(provider_as_source(Arc::new(CteWorkTable::new(name, schema))))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &self.expression_planners
    }

    fn get_relation_planners(&self) -> &[Arc<dyn RelationPlanner>] {
        &self.relation_planners
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(Arc::new(SizedTypes))
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        self.state.scalar_functions().get(name).cloned().or_else(|| marker(name))
    }

    fn get_higher_order_meta(&self, name: &str) -> Option<Arc<HigherOrderUDF>> {
        self.state.higher_order_functions().get(name).cloned()
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        self.state.aggregate_functions().get(name).cloned()
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        self.state.window_functions().get(name).cloned()
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        self.state.config_options()
    }

    fn udf_names(&self) -> Vec<String> {
        self.state.scalar_functions().keys().cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        self.state.higher_order_functions().keys().cloned().collect()
    }

    fn udaf_names(&self) -> Vec<String> {
        self.state.aggregate_functions().keys().cloned().collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        self.state.window_functions().keys().cloned().collect()
    }
}

/// Names the scan of a table function after its arguments, because DataFusion assumes that scans with the same name
/// return the same rows.
#[derive(Debug)]
struct TableFunctions;

impl RelationPlanner for TableFunctions {
    fn plan_relation(
        &self,
        table: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        pace::pause()?;
        let (name, written, alias) = match table {
            TableFactor::Table { name, args: Some(call), alias, .. } => (name, call.args, alias),
            TableFactor::Function { name, args, alias, .. } => (name, args, alias),
            other => return Ok(RelationPlanning::Original(other.into())),
        };
        let mut arguments = Vec::new();
        for argument in written {
            let FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)) = argument else { continue };
            let argument = context.sql_expr_to_logical_expr(argument, &DFSchema::empty())?;
            if argument.any_column_refs() || argument.contains_outer() {
                return Err(error_at(
                    &name,
                    format_args!("{name} takes constants; for a column, use unnest({name}(…))"),
                ));
            }
            arguments.push(argument);
        }
        let function = last_name(&name);
        let scanned = TableReference::bare(format!("{function}({})", arguments.iter().join(", ")));
        let source = context.context_provider().get_table_function_source(&function, arguments)?;
        let plan = LogicalPlanBuilder::scan(scanned, source, None)?
            .alias(TableReference::bare(format!("{function}()")))?;
        Ok(RelationPlanning::Planned(PlannedRelation::new(plan.build()?, alias).into()))
    }
}

/// Applies or refuses the size after a type's name, which DataFusion would silently ignore.
#[derive(Debug)]
struct SizedTypes;

impl TypePlanner for SizedTypes {
    fn plan_type_field(&self, written: &ast::DataType) -> Result<Option<FieldRef>> {
        use ExactNumberInfo::{Precision, PrecisionAndScale};
        use ast::DataType::*;
        match written {
            Float(Precision(25..=53)) => Ok(Some(Arc::new(Field::new("", DataType::Float64, true)))),
            Decimal(Precision(digits) | PrecisionAndScale(digits, _))
            | Numeric(Precision(digits) | PrecisionAndScale(digits, _))
                if *digits > DECIMAL256_MAX_PRECISION.into() =>
            {
                plan_err!("{written} has too many digits; the most is {DECIMAL256_MAX_PRECISION}")
            }
            Decimal(PrecisionAndScale(digits, scale)) | Numeric(PrecisionAndScale(digits, scale))
                if !u64::try_from(*scale).is_ok_and(|scale| scale <= *digits) =>
            {
                plan_err!("the scale of {written} must be from 0 to {digits}")
            }
            Float(Precision(0 | 54..) | PrecisionAndScale(..))
            | TinyInt(Some(_))
            | SmallInt(Some(_))
            | Int(Some(_))
            | Integer(Some(_))
            | BigInt(Some(_))
            | Int2(Some(_))
            | Int4(Some(_))
            | Int8(Some(_))
            | TinyIntUnsigned(Some(_))
            | SmallIntUnsigned(Some(_))
            | IntUnsigned(Some(_))
            | IntegerUnsigned(Some(_))
            | BigIntUnsigned(Some(_))
            | Int2Unsigned(Some(_))
            | Int4Unsigned(Some(_))
            | Int8Unsigned(Some(_))
            | Varchar(Some(_))
            | Nvarchar(Some(_))
            | CharacterVarying(Some(_))
            | CharVarying(Some(_))
            | Char(Some(_))
            | String(Some(_)) => plan_err!("the size in {written} would have no effect; leave it out"),
            _ => Ok(None),
        }
    }
}
