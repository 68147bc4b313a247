//! Small helpers to read and build the parser's syntax tree.

use std::collections::HashMap;
use std::fmt::Display;
use std::ops::ControlFlow;

use datafusion::error::DataFusionError;
use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast::*;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use dorsal_error::place;

use super::visit::{Node, NodeMut, edit, search, search_relations};

/// An error in the user's SQL, with the place where `node` starts.
pub(crate) fn error_at(node: &impl Spanned, cause: impl Display) -> DataFusionError {
    let start = node.span().start;
    DataFusionError::Plan(format!("{cause}{}", place(start.line, start.column)))
}

/// The identifier's name, in lower case unless it was quoted.
pub(crate) fn name_of(ident: &Ident) -> String {
    IdentNormalizer::new(true).normalize(ident.clone())
}

/// The last part of a name such as `public.trades`.
pub(crate) fn last_name(name: &ObjectName) -> String {
    name.0.last().and_then(ObjectNamePart::as_ident).map(name_of).unwrap_or_default()
}

pub(crate) fn quoted(name: impl Into<String>) -> Ident {
    Ident::with_quote('"', name)
}

/// Takes the expression, and leaves `NULL` in its place.
pub(crate) fn taken(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::value(Value::Null))
}

pub(crate) fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp { left: left.into(), op, right: right.into() }
}

pub(crate) fn call(function: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    let args = arguments.into_iter().map(|argument| FunctionArg::Unnamed(argument.into())).collect();
    Expr::Function(Function {
        name: ObjectName::from(vec![Ident::new(function)]),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        within_group: Vec::new(),
        filter: None,
        null_treatment: None,
        over: None,
    })
}

pub(crate) fn first_argument(call: &mut Function) -> Option<&mut Expr> {
    let FunctionArguments::List(list) = &mut call.args else { return None };
    let FunctionArg::Unnamed(FunctionArgExpr::Expr(first)) = list.args.first_mut()? else { return None };
    Some(first)
}

/// The key that means the selected column at `at`, as in `GROUP BY 2`. The first column is at 1.
pub(crate) fn position(at: usize) -> Expr {
    Expr::value(Value::Number(at.to_string(), false))
}

/// The position that a key such as `2` or `(2)` means. A number that is not whole gives 0, where no column is.
pub(crate) fn as_position(key: &Expr) -> Option<usize> {
    match key {
        Expr::Nested(inner) => as_position(inner),
        Expr::Value(ValueWithSpan { value: Value::Number(digits, _), .. }) => {
            Some(digits.parse().unwrap_or(0))
        }
        _ => None,
    }
}

/// The selected expressions before any `*`, each with its position.
pub(crate) fn selected(items: &[SelectItem]) -> impl Iterator<Item = (&Expr, usize)> {
    let values = items.iter().map_while(|item| match item {
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
        _ => None,
    });
    values.zip(1..)
}

pub(crate) fn selected_at(items: &[SelectItem], position: usize) -> Option<&Expr> {
    selected(items).find_map(|(value, at)| (at == position).then_some(value))
}

pub(crate) fn query_of(body: SetExpr) -> Query {
    Query {
        with: None,
        body: body.into(),
        order_by: None,
        limit_clause: None,
        fetch: None,
        locks: Vec::new(),
        for_clause: None,
        settings: None,
        format_clause: None,
        pipe_operators: Vec::new(),
    }
}

/// `SELECT * FROM from`.
pub(crate) fn select_all(from: TableWithJoins) -> Query {
    query_of(SetExpr::Select(Select { from: vec![from], ..template("SELECT *") }.into()))
}

/// `SELECT items FROM relation GROUP BY keys`.
pub(crate) fn select_of(items: Vec<SelectItem>, relation: TableFactor, keys: Vec<Expr>) -> Select {
    let (from, group_by) =
        (vec![TableWithJoins { relation, joins: Vec::new() }], GroupByExpr::Expressions(keys, Vec::new()));
    Select { projection: items, from, group_by, ..template("SELECT *") }
}

/// Parses a `SELECT` that Dorsal itself wrote, and that must be valid.
pub(crate) fn template(sql: &str) -> Select {
    Parser::new(&GenericDialect)
        .try_with_sql(sql)
        .and_then(|mut parser| parser.parse_select())
        .expect("it is SQL")
}

/// The number of references to `table` by its unqualified name.
pub(crate) fn count_references(syntax: &impl Visit, table: &str) -> usize {
    all_references(syntax).get(table).copied().unwrap_or(0)
}

/// How often each table is named without a schema.
pub(crate) fn all_references(syntax: &impl Visit) -> HashMap<String, usize> {
    let mut counts = HashMap::new();
    let _ = search_relations(syntax, |name| {
        if name.0.len() == 1 {
            *counts.entry(last_name(name)).or_default() += 1;
        }
        ControlFlow::<()>::Continue(())
    });
    counts
}

pub(crate) fn has_query(syntax: &impl Visit) -> bool {
    let stop_at_query = |node: Node<'_>| match node {
        Node::Query(_) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    search(syntax, stop_at_query).is_break()
}

/// An item that [`walk`] visits.
pub(crate) enum Part<'a> {
    /// An expression, before its operands.
    Enter(&'a mut Expr),
    /// An expression, after its operands.
    Leave(&'a mut Expr),
    /// A subquery. Nothing within it is visited.
    Query(&'a mut Query),
}

/// Visits the expressions that belong to one `SELECT`, and the subqueries among them.
pub(crate) fn walk(
    syntax: &mut impl VisitMut,
    mut visit: impl FnMut(Part<'_>) -> Result<(), DataFusionError>,
) -> Result<(), DataFusionError> {
    let mut depth = 0;
    let walked = edit(syntax, |node| {
        let part = match node {
            NodeMut::EnterQuery(_) => {
                depth += 1;
                None
            }
            NodeMut::LeaveQuery(query) => {
                depth -= 1;
                Some(Part::Query(query))
            }
            NodeMut::EnterExpr(expr) => Some(Part::Enter(expr)),
            NodeMut::LeaveExpr(expr) => Some(Part::Leave(expr)),
            _ => None,
        };
        part.filter(|_| depth == 0)
            .map_or(Ok(()), &mut visit)
            .map_or_else(ControlFlow::Break, ControlFlow::Continue)
    });
    walked.break_value().map_or(Ok(()), Err)
}

pub(crate) fn alias_of(name: &str, columns: &[String]) -> TableAlias {
    let columns =
        columns.iter().map(|name| TableAliasColumnDef { name: quoted(name), data_type: None }).collect();
    TableAlias { explicit: true, name: quoted(name), columns, at: None }
}
