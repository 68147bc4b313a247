//! The allow-list of statement-level clauses. It follows the same conventions as the
//! [list for queries](super::clauses).

use datafusion::sql::sqlparser::ast::helpers::stmt_create_table::CreateTableBuilder;
use datafusion::sql::sqlparser::ast::*;

use super::clauses::{Checked, absent, refuse};

pub(super) fn check(sql: &Statement) -> Checked {
    match sql {
        Statement::Insert(statement) => insert(statement),
        Statement::CreateTable(statement) => create_table(statement),
        Statement::CreateView(statement) => create_view(statement),
        Statement::Drop {
            object_type: _,
            if_exists: _,
            names: _,
            cascade,
            restrict,
            purge,
            temporary: _,
            table,
        } => absent([
            (*cascade, "CASCADE"),
            (*restrict, "RESTRICT"),
            (*purge, "PURGE"),
            (table.is_some(), "DROP … ON"),
        ]),
        // A script admits no other statement that has options, except those that `corrections` checks.
        _ => Ok(()),
    }
}

fn insert(insert: &Insert) -> Checked {
    let Insert {
        insert_token: _,
        optimizer_hints,
        or,
        ignore,
        into: _,
        table: _,
        table_alias,
        columns: _,
        overwrite: _,
        source,
        assignments,
        partitioned,
        after_columns,
        has_table_keyword: _,
        on,
        returning,
        output,
        replace_into,
        priority,
        insert_alias,
        settings,
        format_clause,
        multi_table_insert_type,
        multi_table_into_clauses,
        multi_table_when_clauses,
        multi_table_else_clause,
    } = insert;
    if *replace_into || *ignore || or.is_some() || on.is_some() {
        return Err("an INSERT has no clause for conflicts; a plain INSERT INTO follows the table's key, and MERGE does the rest".into());
    }
    if partitioned.is_some() || !after_columns.is_empty() {
        return Err(
            "INSERT takes no PARTITION; to replace some rows, put a DELETE before an INSERT INTO".into()
        );
    }
    let has_many_tables = multi_table_insert_type.is_some()
        || !multi_table_into_clauses.is_empty()
        || !multi_table_when_clauses.is_empty()
        || multi_table_else_clause.is_some();
    absent([
        (!optimizer_hints.is_empty(), "an optimizer hint"),
        (table_alias.is_some() || insert_alias.is_some(), "an alias in an INSERT"),
        (returning.is_some() || output.is_some(), "RETURNING or OUTPUT"),
        (priority.is_some(), "a priority in an INSERT"),
        (settings.is_some(), "SETTINGS"),
        (format_clause.is_some(), "FORMAT"),
        (has_many_tables, "an INSERT into several tables"),
        (source.is_none() || !assignments.is_empty(), "an INSERT without VALUES or a query"),
    ])
}

fn create_table(table: &CreateTable) -> Checked {
    let plain = CreateTableBuilder::new(table.name.clone())
        .temporary(table.temporary)
        .or_replace(table.or_replace)
        .if_not_exists(table.if_not_exists)
        .columns(table.columns.clone())
        .constraints(table.constraints.clone())
        .query(table.query.clone());
    if plain.build().to_string() != table.to_string() {
        return Err("write CREATE TEMPORARY TABLE name [(columns)] [AS query], with no other clause".into());
    }
    // DataFusion would rely on constraints without enforcing them.
    let constraint = || Err("a temporary table cannot have PRIMARY KEY, UNIQUE or another constraint".into());
    for ColumnDef { name: _, data_type: _, options } in &table.columns {
        for ColumnOptionDef { name: _, option } in options {
            match option {
                ColumnOption::Null | ColumnOption::NotNull | ColumnOption::Default(_) => {}
                ColumnOption::PrimaryKey(_) | ColumnOption::Unique(_) => return constraint(),
                other => refuse(format_args!("`{other}` on a column"))?,
            }
        }
    }
    if table.constraints.is_empty() { Ok(()) } else { constraint() }
}

fn create_view(view: &CreateView) -> Checked {
    let CreateView {
        or_alter,
        or_replace: _,
        materialized,
        secure,
        name: _,
        name_before_not_exists: _,
        columns,
        query: _,
        options,
        cluster_by,
        comment,
        with_no_schema_binding,
        if_not_exists,
        temporary: _,
        copy_grants,
        to,
        params,
    } = view;
    let is_more_than_a_name = |ViewColumnDef { name: _, data_type, options }: &ViewColumnDef| {
        data_type.is_some() || options.is_some()
    };
    let has_others = [or_alter, materialized, secure, with_no_schema_binding, if_not_exists, copy_grants]
        .contains(&&true)
        || *options != CreateTableOptions::None
        || !cluster_by.is_empty()
        || comment.is_some()
        || to.is_some()
        || params.is_some()
        || columns.iter().any(is_more_than_a_name);
    match has_others {
        true => {
            Err("write CREATE [OR REPLACE] [TEMPORARY] VIEW name [(names)] AS query, with no other clause"
                .into())
        }
        false => Ok(()),
    }
}
