//! Plans the rows that go into a table, with each value [converted](dorsal_exec::functions::assignment) for its column.

use std::sync::Arc;

use arrow::datatypes::{Field, FieldRef, Schema};
use datafusion::common::{DFSchema, ScalarValue, internal_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{
    DdlStatement, DmlStatement, Expr, LogicalPlan, LogicalPlanBuilder, Values, WriteOp, cast, ident, lit,
};
use datafusion::sql::planner::{PlannerContext, SqlToRel, object_name_to_table_reference};
use datafusion::sql::sqlparser::ast::{self, CreateTable, Insert, Query, SetExpr, Spanned, TableObject};
use datafusion::sql::sqlparser::tokenizer::Location;
use dorsal_error::place;
use dorsal_exec::functions::assignment::{Fit, assign, convert};
use dorsal_exec::pace;
use itertools::Itertools;

use super::provider::Provider;
use crate::schemas::ARGUMENTS;
use crate::syntax::{error_at, last_name};

pub(super) fn plan(provider: &Provider, insert: Insert) -> Result<LogicalPlan> {
    let Insert { table: TableObject::TableName(written), columns, source: Some(source), overwrite, .. } =
        insert
    else {
        return internal_err!("the script has admitted an INSERT with no table or no rows");
    };
    let name = object_name_to_table_reference(written.clone(), true)?;
    let target = provider
        .target
        .clone()
        .ok_or_else(|| error_at(&written, format_args!("table {name} does not exist")))?;
    let schema = target.schema();
    let mut filled = if columns.is_empty() { schema.fields().to_vec() } else { Vec::new() };
    for column in &columns {
        match schema.fields().find(&last_name(column)).filter(|_| column.0.len() == 1) {
            None => return Err(error_at(column, format_args!("table {name} has no column {column}"))),
            Some((_, field)) if filled.contains(field) => {
                return Err(error_at(column, format_args!("the column {column} is listed twice")));
            }
            Some((_, field)) => filled.push(field.clone()),
        }
    }
    let rows = rows(provider, *source, &filled)?;
    let value = |field: &FieldRef| match target.get_column_default(field.name()) {
        _ if filled.contains(field) => Ok(ident(field.name())),
        Some(default) => Ok(assign(default.clone(), field, Fit::Rounded)?.alias(field.name())),
        None => ScalarValue::try_new_null(field.data_type()).map(|null| lit(null).alias(field.name())),
    };
    let values: Vec<_> = schema.fields().iter().map(value).try_collect()?;
    let input = LogicalPlanBuilder::from(rows).project(values)?.build()?.into();
    let how = if overwrite { InsertOp::Overwrite } else { InsertOp::Append };
    Ok(LogicalPlan::Dml(DmlStatement::new(name, target, WriteOp::Insert(how), input)))
}

pub(super) fn plan_new_table(provider: &Provider, mut table: CreateTable) -> Result<LogicalPlan> {
    let source = table.query.take_if(|_| !table.columns.is_empty());
    let mut plan = SqlToRel::new(provider).sql_statement_to_plan(ast::Statement::CreateTable(table))?;
    if let (Some(source), LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(table))) = (source, &mut plan) {
        let columns = table.input.schema().fields().clone();
        if let Some(column) = columns.iter().find(|column| !column.is_nullable()) {
            let cause =
                format_args!("the column {} cannot be NOT NULL in a table that a query fills", column.name());
            return Err(error_at(&*source, cause));
        }
        table.input = rows(provider, *source, &columns)?.into();
    }
    Ok(plan)
}

/// Whether the query is a bare `VALUES` list. Each value in such a list keeps its own type.
pub(crate) fn is_values(query: &Query) -> bool {
    matches!(*query.body, SetExpr::Values(_))
        && query.with.is_none()
        && query.order_by.is_none()
        && query.limit_clause.is_none()
        && query.pipe_operators.is_empty()
}

/// Plans the rows of `source`, with the names and types of `columns`.
fn rows(provider: &Provider, source: Query, columns: &[FieldRef]) -> Result<LogicalPlan> {
    let planner = SqlToRel::new(provider);
    if is_values(&source)
        && let SetExpr::Values(list) = *source.body
    {
        let values = list.rows.into_iter().map(|row| {
            check_width(row.opening_token.0.span.start, row.len(), columns)?;
            row.content
                .into_iter()
                .zip(columns)
                .map(|(value, column)| cell(&planner, value, column))
                .collect()
        });
        let fields: Vec<_> = columns.iter().map(|column| Field::clone(column).with_nullable(true)).collect();
        let schema = Arc::new(Schema::new(fields).try_into()?);
        return Ok(LogicalPlan::Values(Values { schema, values: values.collect::<Result<_>>()? }));
    }
    let start = source.span().start;
    let source = planner.sql_statement_to_plan(ast::Statement::Query(source.into()))?;
    check_width(start, source.schema().fields().len(), columns)?;
    let values = columns.iter().enumerate();
    let values = values
        .map(|(at, column)| assigned(&source, at, column, false).map(|value| value.alias(column.name())));
    let values: Vec<_> = values.try_collect()?;
    LogicalPlanBuilder::from(source).project(values)?.build()
}

/// The output `at` of `source`, converted for `column`. If it `is_guarded`, the user's value is the result of a `CASE`.
pub(crate) fn assigned(source: &LogicalPlan, at: usize, column: &Field, is_guarded: bool) -> Result<Expr> {
    let fit = match source {
        LogicalPlan::Projection(projection) => match projection.expr[at].clone().unalias() {
            Expr::Case(guard) if is_guarded => fit_of(&guard.when_then_expr[0].1),
            value => fit_of(&value),
        },
        _ => Fit::Rounded,
    };
    assign(source.schema().qualified_field(at).into(), column, fit)
}

fn check_width(start: Location, given: usize, columns: &[FieldRef]) -> Result<()> {
    if given == columns.len() {
        return Ok(());
    }
    let names = columns.iter().map(|column| column.name()).join(", ");
    let place = place(start.line, start.column);
    plan_err!("the columns ({names}) need a value each, and a row has {given}{place}")
}

fn cell(planner: &SqlToRel<Provider>, written: ast::Expr, column: &FieldRef) -> Result<Expr> {
    pace::pause()?;
    let start = written.span().start;
    Ok(match planner.sql_to_expr(written, &DFSchema::empty(), &mut PlannerContext::new())? {
        Expr::Literal(value, _) if value.data_type() == *column.data_type() => lit(value),
        Expr::Literal(value, _) => match convert(&value.to_array()?, column, Fit::Exact) {
            Ok(converted) => lit(ScalarValue::try_from_array(&converted, 0)?),
            Err(cause) => return plan_err!("{cause}{}", place(start.line, start.column)),
        },
        // A placeholder remains only while a script is being described. The cast reveals the parameter's type.
        parameter @ Expr::Placeholder(_) => cast(parameter, column.data_type().clone()),
        other => {
            let fit = fit_of(&other);
            assign(other, column, fit)?
        }
    })
}

/// A literal or a bound parameter must fit its column exactly. A computed value may be rounded.
fn fit_of(value: &Expr) -> Fit {
    match value {
        Expr::Literal(..) => Fit::Exact,
        Expr::Column(column) if column.relation.as_ref().is_some_and(|table| table.table() == ARGUMENTS) => {
            Fit::Exact
        }
        Expr::Alias(alias) => fit_of(&alias.expr),
        Expr::Cast(cast) => fit_of(&cast.expr),
        Expr::Negative(operand) => fit_of(operand),
        Expr::ScalarFunction(call) if call.name() == "arrow_cast" => {
            call.args.first().map_or(Fit::Rounded, fit_of)
        }
        _ => Fit::Rounded,
    }
}
