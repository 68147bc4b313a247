//! Name resolution: walks a statement's queries, tracking the tables and columns that each query can see.

use std::collections::HashMap;
use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::error::Result;
use datafusion::logical_expr::planner::ContextProvider;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::*;
use dorsal_exec::pace;

use super::outputs::{Outputs, Renamed, Side};
use super::provider::Provider;
use super::scope::{Relation, Scope, check_reads_own_rows, shared_value};
use super::{as_of, grouping, insert, pivot, positions, sorting, spelling};
use crate::syntax::{
    Part, alias_of, all_references, count_references, last_name, name_of, search_expressions, select_all,
    walk,
};

/// The names of a query's columns. `None` if only DataFusion can determine them.
type Names = Option<Vec<String>>;

pub(super) struct Resolver<'a> {
    provider: &'a Provider<'a>,
    /// The common table expressions in scope, innermost last.
    common: Vec<Common>,
    /// The scope of each enclosing `FROM`, innermost last.
    scopes: Vec<Scope>,
    /// The number of unaliased subqueries in `FROM` so far.
    unnamed: usize,
    renamed: Renamed,
}

struct Common {
    name: String,
    columns: Names,
    /// Whether evaluating it twice could give different rows.
    is_volatile: bool,
    /// How many tables one reference to it reads, once the expressions that it names are written out.
    tables: usize,
}

/// A common table expression that reads more tables than this runs once, however often it is named. Otherwise a chain
/// of them that each name the last twice would double the plan at each step.
const MOST_COPIED_TABLES: usize = 8;

impl<'a> Resolver<'a> {
    pub fn new(provider: &'a Provider<'a>) -> Self {
        Self { provider, common: Vec::new(), scopes: Vec::new(), unnamed: 0, renamed: Renamed::default() }
    }

    /// Resolves the statement in place, and returns the result columns that were renamed.
    pub fn statement(mut self, sql: &mut Statement) -> Result<Renamed> {
        match sql {
            Statement::Query(query) => return self.query(query, Side::Only).map(|_| self.renamed),
            Statement::Insert(Insert { source: Some(query), .. })
            | Statement::CreateTable(CreateTable { query: Some(query), .. })
                if insert::is_values(query) =>
            {
                self.expressions(&mut query.body)?;
            }
            other => self.expressions(other)?,
        }
        Ok(Renamed::default())
    }

    fn query(&mut self, query: &mut Query, side: Side) -> Result<Names> {
        let outer = self.common.len();
        self.with(query)?;
        let (mut names, mut hidden) = (None, false);
        let terms = match &mut query.order_by {
            Some(OrderBy { kind: OrderByKind::Expressions(terms), .. }) => terms,
            _ => &mut Vec::new(),
        };
        match &mut *query.body {
            SetExpr::Select(select) => hidden = self.select(select, terms, side, &mut names)?,
            other => {
                positions::in_set_operation(other, terms);
                names = self.body(other, side)?;
                positions::spell_out(terms, names.as_ref().map(Vec::len))?;
                names.as_ref().map(|names| positions::check_given(other, names, terms)).transpose()?;
                self.subqueries(terms)?;
            }
        }
        self.subqueries(&mut query.limit_clause)?;
        if !query.pipe_operators.is_empty() {
            names = None;
            self.scopes.push(Scope::of(Relation { name: String::new(), columns: None }));
            self.expressions(&mut query.pipe_operators)?;
            self.scopes.pop();
        }
        self.common.truncate(outer);
        if let (true, Some(names)) = (hidden, &names) {
            let subquery = Box::new(query.clone());
            let alias = Some(alias_of(&self.new_name(), names));
            let relation = TableFactor::Derived { lateral: false, subquery, alias, sample: None };
            *query = select_all(TableWithJoins { relation, joins: Vec::new() });
        }
        Ok(names)
    }

    fn with(&mut self, query: &mut Query) -> Result<()> {
        let count = query.with.as_ref().map_or(0, |with| with.cte_tables.len());
        let references = if count > 0 { all_references(query) } else { HashMap::new() };
        for at in 0..count {
            pace::pause()?;
            let With { recursive, cte_tables, .. } = query.with.as_mut().expect("it has been counted");
            let Cte { alias, query: definition, .. } = &mut cte_tables[at];
            let name = name_of(&alias.name);
            let listed = listed_columns(Some(alias));
            let columns = match &mut *definition.body {
                // In a recursive CTE, the recursive term reads the columns of the anchor term.
                SetExpr::SetOperation { left, right, .. }
                    if *recursive && count_references(right, &name) > 0 =>
                {
                    let first = self.body(left, Side::First)?;
                    let columns = listed.or(first);
                    self.common.push(Common {
                        name: name.clone(),
                        columns: columns.clone(),
                        is_volatile: false,
                        tables: 1,
                    });
                    self.body(right, Side::Later)?;
                    self.common.pop();
                    columns
                }
                _ => listed.or(self.query(definition, Side::Only)?),
            };
            let (mut is_volatile, mut tables) = (self.calls_volatile(definition), 0);
            for (read, times) in all_references(definition) {
                let common = self.common.iter().rfind(|common| common.name == read);
                is_volatile |= common.is_some_and(|common| common.is_volatile);
                tables += times * common.map_or(1, |common| common.tables);
            }
            // DataFusion would run the CTE once for each reference.
            if (is_volatile || tables > MOST_COPIED_TABLES)
                && references.get(&name).is_some_and(|&times| times > 1)
            {
                query.with.as_mut().expect("it has been counted").cte_tables[at].materialized =
                    Some(CteAsMaterialized::Materialized);
                (is_volatile, tables) = (false, 1);
            }
            self.common.push(Common { name, columns, is_volatile, tables: tables.max(1) });
        }
        Ok(())
    }

    fn calls_volatile(&self, query: &Query) -> bool {
        let stop_at_volatile = |expr: &Expr| match expr {
            Expr::Function(call) if self.provider.is_volatile(call) => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        };
        search_expressions(query, stop_at_volatile).is_break()
    }

    fn body(&mut self, body: &mut SetExpr, side: Side) -> Result<Names> {
        let mut names = None;
        match body {
            SetExpr::Select(select) => _ = self.select(select, &mut Vec::new(), side, &mut names)?,
            SetExpr::Query(query) => names = self.query(query, side)?,
            SetExpr::SetOperation { left, right, set_quantifier, .. } => {
                use SetQuantifier::{AllByName, ByName, DistinctByName};
                let is_by_name = matches!(set_quantifier, ByName | AllByName | DistinctByName);
                let first = side.max(Side::First);
                let sides = (
                    self.body(left, first)?,
                    self.body(right, if is_by_name { first } else { Side::Later })?,
                );
                names = match is_by_name {
                    true => sides.0.zip(sides.1).map(|(mut names, mut more)| {
                        more.retain(|name| !names.contains(name));
                        names.append(&mut more);
                        names
                    }),
                    false => sides.0,
                };
            }
            SetExpr::Values(values) => {
                self.expressions(values)?;
                names =
                    values.rows.first().map(|row| (1..=row.len()).map(|at| format!("column{at}")).collect());
                // The analyzer must tell the casts that DataFusion adds from those that were written.
                let cells = values.rows.iter_mut().flat_map(|row| &mut row.content);
                cells.filter(|cell| !matches!(cell, Expr::Value(_))).for_each(spelling::mark);
            }
            _ => {}
        }
        Ok(names)
    }

    /// Sets `names`. Returns whether the `SELECT`'s aliases were replaced, in which case the caller must restore them.
    fn select(
        &mut self,
        select: &mut Select,
        order: &mut Vec<OrderByExpr>,
        side: Side,
        names: &mut Names,
    ) -> Result<bool> {
        let (mut scope, mut relations) = (Scope::default(), Vec::new());
        for tables in &mut select.from {
            let joined = self.joined(tables, &scope, &mut relations)?;
            scope = scope.beside(joined);
        }
        let aliases = sorting::aliases_among_keys(select, order);
        let mut outputs = Outputs { scope: &scope, side, renamed: &mut self.renamed };
        let is_grouped = grouping::is_grouped(select, self.provider)?;
        // Positions count the columns of a `*`.
        let is_expanded = (is_grouped || positions::count_columns(select, order))
            && outputs.expand_all(&mut select.projection)?;
        grouping::list_all(select, self.provider)?;
        positions::in_select(select, order)?;
        if is_grouped && !order.is_empty() {
            positions::name_computed(select, order, self.provider);
        }
        let named = outputs.name(&mut select.projection)?;
        sorting::follow_aliases(&aliases, select, order, &self.renamed);
        positions::in_distinct_on(select)?;
        let sorting =
            sorting::resolve(select, order, &scope, self.provider, is_grouped, named.names.is_some())?;
        let mut from = std::mem::take(&mut select.from);
        if is_expanded
            || named.is_expanded
            || sorting.names_tables
            || relations.iter().any(|(_, is_needed)| *is_needed)
        {
            let mut relations = relations.into_iter().map(|(relation, _)| relation);
            from.iter_mut().for_each(|tables| pin_names(tables, &mut relations));
        }

        self.scopes.push(scope);
        let distinct = select.distinct.take();
        self.expressions(select)?;
        select.distinct = distinct;
        let outputs: HashSet<_> = named.names.iter().flatten().collect();
        for key in sorting::keys(select, order) {
            if !matches!(key, Expr::Identifier(name) if outputs.contains(&name_of(name))) {
                self.expressions(key)?;
            }
        }
        self.scopes.pop();

        spelling::mark_if_needed(select, order, self.provider)?;
        grouping::keys_as_sets(select);
        (select.from, *names) = (from, named.names);
        Ok(sorting.hides_aliases)
    }

    /// `before` holds the tables that precede `tables` in `FROM`. Each table is added to `relations`, with a flag that
    /// says whether a generated join condition relies on its names.
    fn joined(
        &mut self,
        tables: &mut TableWithJoins,
        before: &Scope,
        relations: &mut Vec<(Relation, bool)>,
    ) -> Result<Scope> {
        let mut scope = self.table(&mut tables.relation, [before, &Scope::default()], relations)?;
        for Join { relation, join_operator, .. } in &mut tables.joins {
            let right = self.table(relation, [before, &scope], relations)?;
            self.scopes.push(scope.clone().beside(right.clone()));
            self.expressions(join_operator)?;
            self.scopes.pop();
            let written = join_operator.clone();
            scope = scope.join(right.clone(), join_operator, relation)?;
            let had_using =
                matches!(written, JoinOperator::AsOf { constraint: JoinConstraint::Using(_), .. });
            if let Some((_, is_needed)) = relations.last_mut() {
                *is_needed |= written != *join_operator;
            }
            as_of::spell_out(join_operator, had_using, &right, relation)?;
        }
        Ok(scope)
    }

    /// `before` holds the tables that a `LATERAL` subquery may read.
    fn table(
        &mut self,
        table: &mut TableFactor,
        before: [&Scope; 2],
        relations: &mut Vec<(Relation, bool)>,
    ) -> Result<Scope> {
        let beside = || before[0].clone().beside(before[1].clone());
        let (name, columns) = match table {
            TableFactor::NestedJoin { table_with_joins, alias: None } => {
                return self.joined(table_with_joins, &beside(), relations);
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let subquery = select_all(TableWithJoins::clone(table_with_joins)).into();
                *table = TableFactor::Derived { lateral: false, subquery, alias: alias.take(), sample: None };
                return self.table(table, before, relations);
            }
            TableFactor::Pivot { table: source, .. } | TableFactor::Unpivot { table: source, .. } => {
                pace::pause()?;
                // The rewritten query is resolved anew, so this pass only finds the source's names.
                let scope = self.table(&mut source.clone(), before, &mut Vec::new())?;
                if let (Some(alias), [Relation { name, columns: Some(columns) }]) =
                    (alias_of_table(source), &scope.relations[..])
                {
                    *alias = Some(alias_of(name, columns));
                }
                *table = pivot::as_query(table, &scope, self.provider)?;
                return self.table(table, before, relations);
            }
            TableFactor::Table { name, args: None, .. } => (last_name(name), self.columns_of(name)?),
            TableFactor::Table { name, .. } | TableFactor::Function { name, .. } => {
                (format!("{}()", last_name(name)), Some(vec!["value".into()]))
            }
            TableFactor::Derived { lateral: false, subquery, .. } => {
                (self.new_name(), self.query(subquery, Side::Only)?)
            }
            _ => {
                self.scopes.push(beside());
                let columns = match table {
                    TableFactor::Derived { subquery, .. } => self.query(subquery, Side::Only)?,
                    _ => self.expressions(table).map(|()| None)?,
                };
                self.scopes.pop();
                (self.new_name(), columns)
            }
        };
        let alias = alias_of_table(table).and_then(|alias| alias.as_ref());
        let name = alias.map_or(name, |alias| name_of(&alias.name));
        let relation = Relation { name, columns: listed_columns(alias).or(columns) };
        relations.push((relation.clone(), false));
        Ok(Scope::of(relation))
    }

    fn columns_of(&self, table: &ObjectName) -> Result<Names> {
        let name = object_name_to_table_reference(table.clone(), true)?;
        if let Some(common) =
            self.common.iter().rfind(|common| name.schema().is_none() && common.name == name.table())
        {
            return Ok(common.columns.clone());
        }
        let schema = self.provider.get_table_source(name).ok().map(|source| source.schema());
        Ok(schema.map(|schema| schema.fields().iter().map(|field| field.name().clone()).collect()))
    }

    fn new_name(&mut self) -> String {
        self.unnamed += 1;
        format!("subquery {}", self.unnamed)
    }

    /// For clauses that read no column of a `FROM` themselves.
    fn subqueries(&mut self, syntax: &mut impl VisitMut) -> Result<()> {
        walk(syntax, |part| match part {
            Part::Query(query) => self.query(query, Side::Only).map(drop),
            _ => Ok(()),
        })
    }

    /// Replaces the name of each `USING` or `NATURAL` column with its value, and resolves the subqueries.
    fn expressions(&mut self, syntax: &mut impl VisitMut) -> Result<()> {
        walk(syntax, |part| {
            match part {
                Part::Query(query) => _ = self.query(query, Side::Only)?,
                Part::Leave(expr) => {
                    if let Expr::Identifier(name) = expr
                        && let Some(value) = shared_value(&self.scopes, name)?
                    {
                        *expr = value;
                    }
                }
                Part::Enter(expr) if grouping::is_aggregate(expr, self.provider) => {
                    check_reads_own_rows(&self.scopes, expr)?;
                }
                Part::Enter(_) => {}
            }
            Ok(())
        })
    }
}

fn listed_columns(alias: Option<&TableAlias>) -> Names {
    let columns = &alias.filter(|alias| !alias.columns.is_empty())?.columns;
    Some(columns.iter().map(|column| name_of(&column.name)).collect())
}

fn alias_of_table(table: &mut TableFactor) -> Option<&mut Option<TableAlias>> {
    match table {
        TableFactor::Table { alias, .. }
        | TableFactor::Derived { alias, .. }
        | TableFactor::Function { alias, .. }
        | TableFactor::UNNEST { alias, .. } => Some(alias),
        _ => None,
    }
}

/// Aliases each table and its columns with the scope's names for them. DataFusion would otherwise generate different
/// names for unaliased subqueries and expressions.
fn pin_names(tables: &mut TableWithJoins, relations: &mut impl Iterator<Item = Relation>) {
    for table in
        std::iter::once(&mut tables.relation).chain(tables.joins.iter_mut().map(|join| &mut join.relation))
    {
        if let TableFactor::NestedJoin { table_with_joins, .. } = table {
            pin_names(table_with_joins, relations);
        } else if let Some(Relation { name, columns: Some(columns) }) = relations.next()
            && let Some(alias) = alias_of_table(table)
        {
            *alias = Some(alias_of(&name, &columns));
        }
    }
}
