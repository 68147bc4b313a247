//! Parses a script, and refuses the statements that Dorsal does not run.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use arrow::array::RecordBatch;
use datafusion::common::format::ExplainStatementOptions;
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::sql::parser::Statement;
use datafusion::sql::resolve::resolve_table_references;
use datafusion::sql::sqlparser::ast::{self, ObjectType, Spanned, Statement as Sql, TableObject};
use dorsal_error::place;
use dorsal_exec::pace;
use dorsal_model::{Moment, ViewDefinition};

use crate::definitions::{self, Definition};
use crate::functions::{self, Declaration};
use crate::parameters::{Parameters, Values, bind, limit_repeats, named};
use crate::schemas::{ARGUMENTS, PAST, is_public, own_name, public_name};
use crate::syntax::{balance_chains, name_past_tables, normalise, quoted, read, search_relations};
use crate::{StreamView, corrections, show};

const TABLE_FUNCTIONS: [&str; 2] = ["generate_series", "range"];

#[derive(Clone, Debug)]
pub(crate) enum Step {
    Sql(Statement),
    Define(Box<Definition>),
}

#[derive(Clone, Debug, Default)]
pub struct Script {
    pub(crate) steps: Vec<Step>,
    pub(crate) functions: Vec<Declaration>,
    /// The temporary tables and views that exist after the steps so far. Each hides the pool's table of its name.
    temporary: BTreeSet<String>,
    /// The pool's tables and views that the steps so far have made.
    made: BTreeSet<String>,
    tables: BTreeSet<String>,
    writes: bool,
    names_system_tables: bool,
    names_past_tables: bool,
    as_of: Option<Moment>,
    pub(crate) stream: Option<StreamView>,
    /// The columns by which to sort the last query's rows.
    pub(crate) sorted_by: Vec<String>,
    /// The rows of the temporary table [`ARGUMENTS`].
    pub(crate) arguments: Option<RecordBatch>,
}

/// Whether the script is known to change nothing, so that it can safely be sent twice.
pub fn only_reads(sql: &str) -> bool {
    Script::parse(sql, &Default::default()).is_ok_and(|script| !script.writes())
}

impl Script {
    pub fn parse(sql: &str, parameters: &Parameters) -> Result<Self> {
        Self::of(read(sql, |parser| parser.parse_statements())?, &|name| named(parameters, name), None)
    }

    pub(crate) fn of(
        statements: impl IntoIterator<Item = Statement>,
        values: Values<'_>,
        arguments: Option<RecordBatch>,
    ) -> Result<Self> {
        let temporary = arguments.iter().map(|_| ARGUMENTS.into()).collect();
        let mut statements = Vec::from_iter(statements);
        let mut script = Self {
            temporary,
            arguments,
            functions: functions::take_out(&mut statements)?,
            ..Self::default()
        };
        let values = &limit_repeats(values);
        for statement in statements {
            pace::pause()?;
            let mut statement = show::expand(statement)?;
            let step = match script.definition_in(&statement)? {
                Some(mut definition) => {
                    script.admit_definition(&mut definition, values)?;
                    Step::Define(definition.into())
                }
                None => {
                    script.admit(&mut statement, values)?;
                    script.note_statement(&statement)?;
                    Step::Sql(statement)
                }
            };
            script.steps.push(step);
        }
        if script.steps.is_empty() {
            return plan_err!("the SQL has no statement");
        }
        Ok(script)
    }

    /// Parses a script that must end in a query and write to no table. `field` names the script in an error.
    pub fn parse_query(sql: &str, parameters: &Parameters, field: &str) -> Result<Self> {
        let script = Self::parse(sql, parameters)?;
        let ends_in_query = matches!(script.steps.last(), Some(Step::Sql(Statement::Statement(sql))) if matches!(**sql, Sql::Query(_)));
        match ends_in_query && !script.writes {
            true => Ok(script),
            false => {
                plan_err!("{field} must end in a query and write to no table; `into` names where rows go")
            }
        }
    }

    /// The script `CREATE TEMPORARY VIEW … AS query`, by which a stored view is planned as a temporary one is.
    pub fn of_view(view: &ViewDefinition) -> Result<Self> {
        let mut statements = read(&view.sql, |parser| parser.parse_statements())?;
        let mut made =
            read("CREATE TEMPORARY VIEW \"a view\" AS SELECT 1", |parser| parser.parse_statement())?;
        if let (Some(Statement::Statement(sql)), Statement::Statement(template)) =
            (statements.pop_front(), &mut made)
            && let (Sql::Query(query), Sql::CreateView(template), true) =
                (*sql, &mut **template, statements.is_empty())
        {
            let column = |name| ast::ViewColumnDef { name: quoted(name), data_type: None, options: None };
            (template.query, template.columns) = (query, view.columns.iter().map(column).collect());
            return Self::of(
                [made],
                &|name| plan_err!("a view's query cannot have the parameter {name}"),
                None,
            );
        }
        plan_err!("a view's SQL must be one query")
    }

    /// Sorts the last query's rows by these of its columns. Rows that are equal in them keep their order.
    pub fn sorted_by(self, sorted_by: Vec<String>) -> Self {
        Self { sorted_by, ..self }
    }

    /// Makes the script read each table as it was then, unless the table has a moment of its own or the script has
    /// created it. Writes still go to the present.
    pub fn as_of(self, as_of: Option<Moment>) -> Self {
        Self { as_of, ..self }
    }

    pub fn moment(&self) -> Option<&Moment> {
        self.as_of.as_ref()
    }

    /// Makes the script see a stream's table through `view`.
    pub fn for_stream(self, view: StreamView) -> Self {
        Self { stream: Some(view), ..self }
    }

    fn note_statement(&mut self, statement: &Statement) -> Result<()> {
        let Statement::Statement(sql) = statement else { return self.note_tables(statement) };
        let (name, query) = match &**sql {
            Sql::CreateTable(table) => (&table.name, table.query.as_deref()),
            Sql::CreateView(view) => (&view.name, Some(&*view.query)),
            Sql::Drop { .. } => return Ok(()),
            _ => return self.note_tables(statement),
        };
        query.map_or(Ok(()), |query| self.note_query(query))?;
        self.temporary.insert(own_name(name)?);
        Ok(())
    }

    fn note_query(&mut self, query: &ast::Query) -> Result<()> {
        self.note_tables(&Statement::Statement(Sql::Query(query.clone().into()).into()))
    }

    fn note_tables(&mut self, statement: &Statement) -> Result<()> {
        let named = resolve_table_references(statement, true)?.0;
        self.names_past_tables |=
            named.iter().any(|name| name.schema().is_some_and(|schema| schema.starts_with(PAST)));
        self.names_system_tables |= named.iter().any(|name| !is_public(name));
        let named = named.into_iter().filter_map(public_name);
        let stored = |name: &String| {
            !self.made.contains(name) && !self.temporary.contains(name) && !TABLE_FUNCTIONS.contains(&&**name)
        };
        let stored: Vec<_> = named.filter(stored).collect();
        self.tables.extend(stored);
        Ok(())
    }

    /// The pool's tables and views that the script needs. Those that it makes itself are left out.
    pub fn tables(&self) -> &BTreeSet<String> {
        &self.tables
    }

    /// The position where the script first names `table`, formatted as a suffix for an error message.
    pub fn place_of(&self, table: &str) -> String {
        let find = |name: &ast::ObjectName| match own_name(name) {
            Ok(named) if named == table => ControlFlow::Break(name.span().start),
            _ => ControlFlow::Continue(()),
        };
        let found = self.steps.iter().find_map(|step| match step {
            Step::Sql(Statement::Statement(sql)) => search_relations(sql, find).break_value(),
            Step::Define(definition) if let Definition::CreateTable(table) = &**definition => {
                search_relations(&table.plain, find).break_value()
            }
            _ => None,
        });
        found.map(|start| place(start.line, start.column)).unwrap_or_default()
    }

    /// Whether the last statement returns a result set, rather than a row count or nothing.
    pub fn gives_rows(&self) -> bool {
        match self.steps.last() {
            Some(Step::Sql(Statement::Statement(sql))) => {
                matches!(**sql, Sql::Query(_) | Sql::ExplainTable { .. })
            }
            Some(Step::Define(definition)) => definition.gives_rows(),
            _ => true,
        }
    }

    /// Whether the script reads `system` or `information_schema`, and none of the pool's tables.
    pub fn only_describes_pool(&self) -> bool {
        self.names_system_tables && !self.names_past_tables && self.tables.is_empty() && !self.writes
    }

    pub fn has_python(&self) -> bool {
        !self.functions.is_empty()
    }

    /// Whether the script changes any of the pool's tables or views.
    pub fn writes(&self) -> bool {
        self.writes
    }

    /// The table, if the script is one `INSERT INTO` that reads no table.
    pub fn only_appends_to(&self) -> Option<&String> {
        let [Step::Sql(Statement::Statement(sql))] = &self.steps[..] else { return None };
        let Sql::Insert(ast::Insert { overwrite: false, source: Some(source), .. }) = &**sql else {
            return None;
        };
        let stop_at_table = |name: &ast::ObjectName| match own_name(name) {
            Ok(name) if name == ARGUMENTS || TABLE_FUNCTIONS.contains(&&*name) => ControlFlow::Continue(()),
            _ => ControlFlow::Break(()),
        };
        self.tables.first().filter(|_| search_relations(source, stop_at_table).is_continue())
    }

    fn remove_from(&mut self, table: &str) -> Result<()> {
        if self.temporary.contains(table) {
            return plan_err!("cannot change the rows of the temporary {table}; make another from a query");
        }
        self.writes = true;
        Ok(())
    }

    /// `None` if the statement defines nothing, or only something temporary.
    fn definition_in(&self, statement: &Statement) -> Result<Option<Definition>> {
        let Statement::Statement(sql) = statement else { return Ok(None) };
        let is_temporary = |name| own_name(name).is_ok_and(|name| self.temporary.contains(&name));
        match &**sql {
            Sql::Drop { names, .. } if names.iter().any(is_temporary) => Ok(None),
            other => definitions::read(other),
        }
    }

    fn admit_definition(&mut self, definition: &mut Definition, values: Values<'_>) -> Result<()> {
        if let Some(name) =
            definition.needed().iter().chain(definition.made()).find(|name| self.temporary.contains(*name))
        {
            return plan_err!("{name} is temporary in this script, so this statement cannot name it");
        }
        self.writes |= !matches!(definition, Definition::Show { .. });
        let mut needed = definition.needed().to_vec();
        match definition {
            Definition::CreateTable(table) => {
                prepare(&mut table.plain, values)?;
                if let Sql::CreateTable(ast::CreateTable { query: Some(query), .. }) = &table.plain {
                    self.note_query(query)?;
                }
            }
            Definition::History { moment: Some(query), .. } => prepare(query, values)?,
            Definition::CreateView { definition, .. } => needed.extend(Self::of_view(definition)?.tables),
            _ => {}
        }
        if let Some(name) = needed.iter().find(|name| self.temporary.contains(*name)) {
            return plan_err!("a view outlasts its script, so it cannot read the temporary {name}");
        }
        self.tables.extend(needed.into_iter().filter(|name| !self.made.contains(name)));
        self.made.extend(definition.made().into_iter().cloned());
        Ok(())
    }

    /// The allow-list. Whatever is not named here is refused.
    fn admit(&mut self, statement: &mut Statement, values: Values<'_>) -> Result<()> {
        let sql = match statement {
            Statement::Statement(sql) => &mut **sql,
            Statement::Explain(explain) => {
                let ExplainStatementOptions {
                    analyze: _,
                    verbose: false,
                    format: None,
                    analyze_level: None,
                    analyze_categories: None,
                    show_statistics: None,
                } = explain.options
                else {
                    return plan_err!("EXPLAIN has no option but ANALYZE");
                };
                return match &mut *explain.statement {
                    Statement::Statement(sql) if matches!(**sql, Sql::Query(_)) => prepare(sql, values),
                    Statement::Statement(sql) if corrections::table_of(sql)?.is_some() => {
                        prepare(sql, values)
                    }
                    _ => plan_err!("EXPLAIN takes a query, a DELETE, an UPDATE or a MERGE"),
                };
            }
            other => return refuse(other),
        };
        match sql {
            Sql::Query(_) | Sql::ExplainTable { hive_format: None, .. } => {}
            Sql::Insert(ast::Insert { table: TableObject::TableName(target), overwrite, .. }) => {
                let table = own_name(target)?;
                self.writes |= !self.temporary.contains(&table);
                if *overwrite {
                    self.remove_from(&table)?;
                }
            }
            _ if let Some(table) = corrections::table_of(sql)? => self.remove_from(&table)?,
            Sql::CreateTable(ast::CreateTable { temporary, .. })
            | Sql::CreateView(ast::CreateView { temporary, .. }) => {
                // DataFusion refuses the keyword TEMPORARY, so strip it. Everything that DataFusion creates ends with
                // the script anyway.
                *temporary = false;
            }
            Sql::Drop { object_type: ObjectType::Table | ObjectType::View, names, .. } => {
                for name in names {
                    if !self.temporary.remove(&own_name(name)?) {
                        return plan_err!(
                            "{name} is not temporary, as others in this DROP are; drop it by itself"
                        );
                    }
                }
            }
            other => return refuse(other),
        }
        prepare(sql, values)
    }
}

fn refuse(statement: &impl ToString) -> Result<()> {
    let words: Vec<_> = statement.to_string().split_whitespace().take(2).map(str::to_owned).collect();
    plan_err!(
        "`{}` is not supported; a script may have SELECT, EXPLAIN, INSERT INTO, INSERT OVERWRITE, UPDATE, DELETE, MERGE, TRUNCATE, ALTER TABLE, DESCRIBE, SHOW TABLES, RESTORE TABLE, PURGE TABLE, CREATE TEMPORARY FUNCTION, CREATE or DROP of a snapshot, and CREATE, DROP or SHOW CREATE of a table or view",
        words.join(" ")
    )
}

fn prepare(sql: &mut Sql, values: Values<'_>) -> Result<()> {
    balance_chains(sql)?;
    bind(sql, values)?;
    name_past_tables(sql)?;
    // A correction is normalised once it has become a query.
    if corrections::table_of(sql)?.is_some() { Ok(()) } else { normalise(sql) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(sql: &str) -> Result<Script> {
        Script::parse(sql, &Parameters::new())
    }

    #[test]
    fn only_the_pools_tables_are_needed() {
        let script = parse(
            "CREATE TEMPORARY TABLE t AS SELECT * FROM Trades, generate_series(1, 2), system.jobs;
             INSERT INTO t WITH c AS (SELECT * FROM public.quotes) SELECT * FROM c;
             DROP TABLE t",
        )
        .unwrap();
        assert_eq!(Vec::from_iter(script.tables()), ["quotes", "trades"]);
        assert!(!script.writes());
    }

    #[test]
    fn a_script_does_not_need_what_it_has_made() {
        let script = parse(
            "CREATE OR REPLACE TABLE a AS SELECT * FROM a; CREATE VIEW b AS SELECT * FROM a, c; DROP TABLE d;
             ALTER TABLE e RENAME TO f; SELECT * FROM b, f",
        );
        assert_eq!(Vec::from_iter(script.unwrap().tables()), ["a", "c", "e"]);
    }

    #[test]
    fn a_large_value_cannot_be_repeated_without_bound() {
        let parameters = Parameters::from([("a".into(), "x".repeat(1 << 20).into())]);
        assert!(Script::parse(&"SELECT $a;".repeat(4), &parameters).is_ok());
        let refused = Script::parse(&"SELECT $a;".repeat(50_000), &parameters).unwrap_err();
        assert!(refused.to_string().contains("name $a once"), "{refused}");
    }

    #[test]
    fn a_comment_never_swallows_the_lines_after_it() {
        assert_eq!(parse("SELECT 1; -- a\r\nSELECT 2").unwrap().steps.len(), 2);
        assert!(parse("SELECT 1; -- a\rSELECT 2").is_err());
    }

    #[test]
    fn an_insert_needs_its_table_and_writes() {
        let script = parse("INSERT INTO bars VALUES (1)").unwrap();
        assert_eq!(Vec::from_iter(script.tables()), ["bars"]);
        assert!(script.writes());
    }
}
