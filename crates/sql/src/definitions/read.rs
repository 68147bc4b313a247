//! Takes apart a statement that defines a table or a view.

use std::mem::take;
use std::ops::ControlFlow;

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::helpers::stmt_create_table::CreateTableBuilder;
use datafusion::sql::sqlparser::ast::{
    self, AlterColumnOperation, AlterTable, AlterTableOperation, ColumnDef, ColumnOption, CreateTable,
    CreateTableOptions, CreateView, Expr, ObjectName, ObjectType, RenameTableNameKind, Statement as Sql,
    TableConstraint, Truncate,
};
use dorsal_model::{ColumnChange, ViewDefinition, check_name};
use itertools::Itertools;

use super::{Alteration, Definition, IfExists, TableStatement, options};
use crate::Action;
use crate::moment::moment_query;
use crate::parameters::parameter;
use crate::schemas::own_name;
use crate::syntax::{
    self, AS_MANIFEST, HistoryVerb, error_at, history_statement, name_of, normalise, search_expressions,
};

/// `None` for any other statement, and for one that makes something temporary.
pub(crate) fn read(sql: &Sql) -> Result<Option<Definition>> {
    Ok(Some(match sql {
        Sql::CreateTable(table) if !table.temporary => {
            Definition::CreateTable(create_table(table.clone())?.into())
        }
        Sql::CreateView(view) if !view.temporary => create_view(view.clone())?,
        Sql::Drop {
            object_type: kind @ (ObjectType::Table | ObjectType::View),
            names,
            if_exists,
            temporary,
            ..
        } => {
            if *temporary {
                return plan_err!(
                    "cannot drop {}: this script made no such temporary table or view",
                    names[0]
                );
            }
            normalise(&mut sql.clone())?;
            let action = if *kind == ObjectType::Table { Action::DropTable } else { Action::DropView };
            Definition::Remove {
                names: names.iter().map(own_name).try_collect()?,
                action,
                if_exists: *if_exists,
            }
        }
        Sql::Truncate(Truncate {
            table_names,
            if_exists,
            table: _,
            partitions: None,
            identity: None,
            cascade: None,
            on_cluster: None,
        }) if table_names.iter().all(|target| !target.only && !target.has_asterisk) => Definition::Remove {
            names: table_names.iter().map(|target| own_name(&target.name)).try_collect()?,
            action: Action::Truncate,
            if_exists: *if_exists,
        },
        Sql::Truncate(_) => {
            return plan_err!("write TRUNCATE [TABLE] [IF EXISTS] name, with no other clause");
        }
        Sql::AlterTable(AlterTable {
            name,
            if_exists,
            operations,
            end_token: _,
            only: false,
            location: None,
            on_cluster: None,
            table_type: None,
        }) => Definition::Alter {
            name: own_name(name)?,
            alterations: operations.iter().map(alterations).flatten_ok().try_collect()?,
            if_exists: *if_exists,
        },
        Sql::ShowCreate { obj_type, obj_name } => {
            Definition::Show { name: own_name(obj_name)?, as_manifest: *obj_type == AS_MANIFEST }
        }
        _ if let Some((verb, name, moment)) = history_statement(sql) => Definition::History {
            name: if verb == HistoryVerb::CreateSnapshot { new_name(&name)? } else { own_name(&name)? },
            moment: moment.map(moment_query).transpose()?.map(Box::new),
            verb,
        },
        _ => return Ok(None),
    }))
}

fn new_name(name: &ObjectName) -> Result<String> {
    let own = own_name(name)?;
    check_name(&own).map_err(|rule| error_at(name, format_args!("cannot use the name {name}: {rule}")))?;
    Ok(own)
}

pub(crate) fn if_exists(or_replace: bool, if_not_exists: bool) -> Result<IfExists> {
    match (or_replace, if_not_exists) {
        (true, true) => plan_err!("write OR REPLACE or IF NOT EXISTS, and not both"),
        (true, false) => Ok(IfExists::Replace),
        (false, true) => Ok(IfExists::Keep),
        (false, false) => Ok(IfExists::Fail),
    }
}

fn create_table(mut table: CreateTable) -> Result<TableStatement> {
    let (name, if_exists) = (new_name(&table.name)?, if_exists(table.or_replace, table.if_not_exists)?);
    let written = match take(&mut table.table_options) {
        CreateTableOptions::None => Vec::new(),
        CreateTableOptions::With(options) => options,
        other => return plan_err!("`{other}` is not supported; a table's options go in WITH (…)"),
    };
    let mut keys: Vec<_> = take(&mut table.constraints).iter().map(primary_key).try_collect()?;
    for column in &mut table.columns {
        let marks = column.options.extract_if(.., |option| option.to_string() == "PRIMARY KEY");
        keys.extend(marks.map(|_| vec![name_of(&column.name)]));
        check_options(column)?;
    }
    let Ok(key) = keys.into_iter().at_most_one() else {
        return plan_err!("a table has one PRIMARY KEY at most");
    };
    let (columns, query) = (take(&mut table.columns), table.query.take());
    let bare = CreateTableBuilder::new(table.name.clone());
    if bare.clone().or_replace(table.or_replace).if_not_exists(table.if_not_exists).build().to_string()
        != table.to_string()
    {
        return plan_err!(
            "write CREATE [OR REPLACE] TABLE name [(columns)] [WITH (options)] [AS query], with no other clause"
        );
    }
    let types = columns.iter().map(|column| ColumnDef { options: Vec::new(), ..column.clone() });
    let plain = Sql::CreateTable(bare.columns(types.collect()).query(query).build());
    Ok(TableStatement { name, options: options::of_table(&written, key)?, if_exists, columns, plain })
}

fn primary_key(constraint: &TableConstraint) -> Result<Vec<String>> {
    if let TableConstraint::PrimaryKey(key) = constraint {
        let names = key.columns.iter().filter_map(|part| match &part.column.expr {
            Expr::Identifier(name) => Some(name),
            _ => None,
        });
        if constraint.to_string() == format!("PRIMARY KEY ({})", names.clone().join(", ")) {
            return Ok(names.map(name_of).collect());
        }
    }
    plan_err!("`{constraint}` is not supported; the only constraints are NOT NULL and PRIMARY KEY (columns)")
}

fn check_options(column: &ColumnDef) -> Result<()> {
    let is_known = |option: &&ast::ColumnOptionDef| {
        option.name.is_none() && matches!(option.option, ColumnOption::Null | ColumnOption::NotNull)
    };
    match column.options.iter().find(|option| !is_known(option)) {
        Some(other) => Err(error_at(column, format_args!("`{other}` on a column is not supported"))),
        None if column.options.len() > 1 => Err(error_at(column, "write NULL or NOT NULL once")),
        None => Ok(()),
    }
}

fn create_view(mut view: CreateView) -> Result<Definition> {
    let (name, if_exists) =
        (new_name(&view.name)?, if_exists(view.or_replace, take(&mut view.if_not_exists))?);
    let stop_at_parameter =
        |part: &Expr| parameter(part).map_or(ControlFlow::Continue(()), |_| ControlFlow::Break(()));
    if search_expressions(&view.query, stop_at_parameter).is_break() {
        return plan_err!("a view's query cannot have parameters");
    }
    let (sql, columns) =
        (syntax::as_written(&view.query), view.columns.iter().map(|column| name_of(&column.name)).collect());
    // The parser prints a few things wrongly, such as two quotes in a row within a string.
    let read_back = syntax::read(&sql, |parser| parser.parse_statement());
    if read_back.ok() != Some(Statement::Statement(Sql::Query(view.query.clone()).into())) {
        return plan_err!(
            "the query of view {name} would not read back as it is written; if a string has a quote after a quote or a \
             backslash, write that quote as chr(39)"
        );
    }
    *view.query = syntax::query_of(ast::SetExpr::Select(syntax::template("SELECT 1").into()));
    normalise(&mut Sql::CreateView(view))?;
    Ok(Definition::CreateView { name, definition: ViewDefinition { sql, columns }, if_exists })
}

fn alterations(operation: &AlterTableOperation) -> Result<Vec<Alteration>> {
    use AlterTableOperation as Operation;
    Ok(vec![match operation {
        Operation::AddColumn { column_def, if_not_exists, column_keyword: _, column_position: None } => {
            check_options(column_def)?;
            Alteration::AddColumn { column: column_def.clone(), if_not_exists: *if_not_exists }
        }
        Operation::DropColumn { column_names, if_exists, has_column_keyword: _, drop_behavior: None } => {
            let dropped = |name| Alteration::DropColumn { name: name_of(name), if_exists: *if_exists };
            return Ok(column_names.iter().map(dropped).collect());
        }
        Operation::RenameColumn { old_column_name: from, new_column_name: to } => {
            Alteration::Other(Action::ChangeColumn(ColumnChange::Rename {
                from: name_of(from),
                to: name_of(to),
            }))
        }
        Operation::RenameTable { table_name: RenameTableNameKind::To(to) | RenameTableNameKind::As(to) } => {
            Alteration::Other(Action::Rename(new_name(to)?))
        }
        Operation::AlterColumn {
            column_name,
            op: AlterColumnOperation::SetDataType { data_type, using: None, had_set: _ },
        } => Alteration::SetType { name: name_of(column_name), data_type: data_type.clone() },
        Operation::AlterColumn { column_name, op: AlterColumnOperation::DropNotNull } => {
            Alteration::AllowNull { name: name_of(column_name) }
        }
        Operation::SetOptionsParens { options } => {
            return Ok(options::to_set(options)?.into_iter().map(Alteration::Other).collect());
        }
        other => {
            return plan_err!(
                "`{other}` is not supported; ALTER TABLE takes ADD COLUMN, DROP COLUMN, RENAME COLUMN, ALTER COLUMN … TYPE, \
                 ALTER COLUMN … DROP NOT NULL, RENAME TO and SET (options)"
            );
        }
    }])
}
