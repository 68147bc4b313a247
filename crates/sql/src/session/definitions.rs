//! Runs the statements that define the pool's tables and views. The host decides what is allowed, and keeps the result.

use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, TimeUnit};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{internal_err, plan_datafusion_err, plan_err};
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::{DdlStatement, LogicalPlan};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::helpers::stmt_create_table::CreateTableBuilder;
use datafusion::sql::sqlparser::ast::{ColumnDef, ColumnOption, ObjectName, Statement as Sql};
use dorsal_error::Failure;
use dorsal_model::{Column, ColumnChange, ColumnType};
use dorsal_vector::{column_type, type_name};
use itertools::Itertools;

use super::{Session, count, no_rows, one_batch};
use crate::definitions::{
    Alteration, Definition, IfExists, MANIFEST_COLUMN, STATEMENT_COLUMN, TableStatement, table_manifest,
    table_statement, view_manifest, view_statement,
};
use crate::syntax::quoted;
use crate::tables::PoolTable;
use crate::{Action, NewTable};

impl Session {
    pub(super) async fn define(&self, definition: Definition) -> Result<SendableRecordBatchStream> {
        match definition {
            Definition::CreateTable(table)
                if table.if_exists == IfExists::Keep && self.host.has(&table.name) => {}
            Definition::CreateTable(table) => return self.create_table(*table).await,
            Definition::CreateView { name, if_exists: IfExists::Keep, .. } if self.host.has(&name) => {}
            Definition::CreateView { name, definition, if_exists } => {
                self.namespace.view_columns(&name, &definition).await?;
                self.host.define(
                    &name,
                    Action::CreateView { definition, may_replace: if_exists == IfExists::Replace },
                )?;
            }
            Definition::Remove { names, action, if_exists } => {
                for name in names.iter().filter(|name| !if_exists || self.host.has(name)) {
                    self.host.define(name, action.clone())?;
                }
            }
            Definition::Alter { name, if_exists: true, .. } if !self.host.has(&name) => {}
            Definition::Alter { mut name, alterations, .. } => {
                for alteration in alterations {
                    let Some(action) = self.action(&name, alteration).await? else { continue };
                    self.host.define(&name, action.clone())?;
                    if let Action::Rename(to) = action {
                        name = to;
                    }
                }
            }
            Definition::Show { name, as_manifest } => return self.show(&name, as_manifest),
            Definition::History { verb, name, moment } => {
                return self.change_history(verb, &name, moment).await;
            }
        }
        Ok(no_rows())
    }

    async fn create_table(&self, statement: TableStatement) -> Result<SendableRecordBatchStream> {
        let TableStatement { name, options, if_exists, columns: listed, plain } = statement;
        let has_query = matches!(&plain, Sql::CreateTable(table) if table.query.is_some());
        let source = self.source(plain).await?;
        let (is_copy, mut columns) = (scans(&source, &name)?, self.declared(&listed).await?);
        let rows = if has_query { Some(self.new_rows(&source).await?) } else { None };
        if let Some(rows) = rows.as_ref().filter(|_| columns.is_empty()) {
            columns = rows.schema().fields().iter().map(|field| inferred(field)).try_collect()?;
        }
        let table = NewTable { name, columns, options, may_replace: if_exists == IfExists::Replace, is_copy };
        let added = self.host.create_table(table, rows).await?;
        if has_query { count(added) } else { Ok(no_rows()) }
    }

    /// The plan of the rows of a `CREATE TABLE`.
    async fn source(&self, create: Sql) -> Result<LogicalPlan> {
        match self.bind(&self.state(), Statement::Statement(create.into())).await? {
            LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(table)) => Ok(Arc::unwrap_or_clone(table.input)),
            _ => internal_err!("CREATE TABLE has made no table"),
        }
    }

    /// The planner reads the types, so that a type's name means what it does in a cast.
    async fn declared(&self, listed: &[ColumnDef]) -> Result<Vec<Column>> {
        let table = CreateTableBuilder::new(ObjectName::from(vec![quoted("a table")])).columns(listed.into());
        let planned = self.source(Sql::CreateTable(table.build())).await?;
        let columns = listed.iter().zip(planned.schema().fields()).map(|(written, field)| {
            let has_other_unit =
                matches!(field.data_type(), DataType::Timestamp(unit, _) if *unit != TimeUnit::Nanosecond);
            let Some(column_type) = type_name(field.data_type()).parse().ok().filter(|_| !has_other_unit)
            else {
                return plan_err!(
                    "column {} cannot be {}, since a table has no such type",
                    written.name,
                    written.data_type
                );
            };
            let nullable = written.options.iter().all(|option| option.option != ColumnOption::NotNull);
            Ok(Column { name: field.name().clone(), column_type, nullable })
        });
        columns.collect()
    }

    /// `None` if an `IF` clause makes the alteration do nothing.
    async fn action(&self, table: &str, alteration: Alteration) -> Result<Option<Action>> {
        let columns = self.host.table_spec(table)?.definition.columns;
        let find = |name: &str| {
            let found = columns.iter().find(|column| column.name == name).cloned();
            found.ok_or_else(|| plan_datafusion_err!("table {table} has no column {name:?}"))
        };
        let change = match alteration {
            Alteration::Other(action) => return Ok(Some(action)),
            Alteration::AddColumn { column, if_not_exists } => {
                let column = self.declared(&[column]).await?.remove(0);
                (!if_not_exists || find(&column.name).is_err()).then_some(ColumnChange::Add(column))
            }
            Alteration::DropColumn { name, if_exists } => {
                (!if_exists || find(&name).is_ok()).then_some(ColumnChange::Drop(name))
            }
            Alteration::SetType { name, data_type } => {
                let written = ColumnDef { name: quoted(&name), data_type, options: Vec::new() };
                let column_type = self.declared(&[written]).await?[0].column_type;
                Some(ColumnChange::Widen(Column { column_type, ..find(&name)? }))
            }
            Alteration::AllowNull { name } => {
                Some(ColumnChange::Widen(Column { nullable: true, ..find(&name)? }))
            }
        };
        Ok(change.map(Action::ChangeColumn))
    }

    fn show(&self, name: &str, as_manifest: bool) -> Result<SendableRecordBatchStream> {
        let text = match (self.host.view(name), as_manifest) {
            (Some(view), false) => view_statement(name, &view),
            (Some(view), true) => view_manifest(name, &view),
            (None, false) => table_statement(name, &self.host.table_spec(name)?),
            (None, true) => table_manifest(name, self.host.table_spec(name)?),
        };
        let column = if as_manifest { MANIFEST_COLUMN } else { STATEMENT_COLUMN };
        one_batch(RecordBatch::try_from_iter([(column, Arc::new(StringArray::from(vec![text])) as _)])?)
    }
}

/// The column for a query's result. A value that does not fit one of the narrower types here fails the write.
fn inferred(field: &Field) -> Result<Column> {
    let column_type = match *field.data_type() {
        DataType::Null => Some(ColumnType::Varchar),
        // The type of `row_number()`.
        DataType::UInt64 => Some(ColumnType::BigInt),
        DataType::Decimal256(39.., scale) => column_type(&DataType::Decimal128(38, scale)),
        ref other => column_type(other),
    };
    let column_type =
        column_type.ok_or_else(|| Failure::no_column_type(field.name(), &type_name(field.data_type())))?;
    Ok(Column { name: field.name().clone(), column_type, nullable: true })
}

/// Whether the plan reads the pool's `table`, by itself or through a view.
fn scans(plan: &LogicalPlan, table: &str) -> Result<bool> {
    let visited = plan.apply_with_subqueries(|node| {
        let LogicalPlan::TableScan(scan) = node else { return Ok(TreeNodeRecursion::Continue) };
        let provider = source_as_provider(&scan.source)?;
        let is_found = provider.downcast_ref::<PoolTable>().is_some_and(|scanned| scanned.is_present(table));
        Ok(if is_found { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    });
    Ok(visited? == TreeNodeRecursion::Stop)
}
