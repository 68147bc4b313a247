//! Reads `RESTORE`, `PURGE` and the statements on snapshots, which the parser lacks, and `FOR SYSTEM_TIME AS OF`, which the
//! planner would drop.

use std::ops::ControlFlow;

use datafusion::error::{DataFusionError, Result};
use datafusion::sql::sqlparser::ast::{
    Expr, Function, Ident, ObjectName, ObjectNamePart, Query, Statement, TableAlias, TableFactor,
    TableVersion, Value,
};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Whitespace};

use super::tree::{call, error_at, first_argument, name_of, quoted};
use super::visit::{NodeMut, edit, search_expressions};
use crate::schemas::{PAST, own_name};

/// Each statement becomes a `CALL` of one of these. No user can write such a name without quotes.
const RESTORE: &str = "RESTORE TABLE";
const PURGE: &str = "PURGE TABLE";
const CREATE_SNAPSHOT: &str = "CREATE SNAPSHOT";
const DROP_SNAPSHOT: &str = "DROP SNAPSHOT";
const DROP_ANY_SNAPSHOT: &str = "DROP SNAPSHOT IF EXISTS";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum HistoryVerb {
    Restore,
    Purge,
    CreateSnapshot,
    DropSnapshot { if_exists: bool },
}

fn is_word(token: &Token, text: &str) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(text))
}

/// DataFusion takes every statement that begins with `CREATE` past the dialect, so these two words become one.
pub(super) fn join_create_snapshot(tokens: &mut [TokenWithSpan]) {
    let words = (0..tokens.len()).filter(|&at| !matches!(tokens[at].token, Token::Whitespace(_)));
    let (mut previous, mut pairs) = ([None::<usize>; 2], Vec::new());
    for at in words {
        if let [before, Some(create)] = previous
            && is_word(&tokens[at].token, "SNAPSHOT")
            && is_word(&tokens[create].token, "CREATE")
            && before.is_none_or(|before| tokens[before].token == Token::SemiColon)
        {
            pairs.push((create, at));
        }
        previous = [previous[1], Some(at)];
    }
    for (create, snapshot) in pairs {
        tokens[create].token = Token::make_word(CREATE_SNAPSHOT, None);
        tokens[snapshot].token = Token::Whitespace(Whitespace::Space);
    }
}

/// `None` if the next statement is of another kind.
pub(super) fn parse_statement(parser: &mut Parser) -> Option<Result<Statement, ParserError>> {
    let verbs =
        [RESTORE, PURGE, DROP_ANY_SNAPSHOT, DROP_SNAPSHOT].map(|verb| (verb, verb.split(' ').collect()));
    let starts_with = |words: &Vec<&str>| {
        words.iter().enumerate().all(|(at, word)| is_word(&parser.peek_nth_token_ref(at).token, word))
    };
    let (verb, words) = verbs
        .into_iter()
        .chain([(CREATE_SNAPSHOT, vec![CREATE_SNAPSHOT])])
        .find(|(_, words)| starts_with(words))?;
    words.iter().for_each(|_| parser.advance_token());
    Some(parse_rest(parser, verb))
}

fn parse_rest(parser: &mut Parser, verb: &str) -> Result<Statement, ParserError> {
    let mut name = parser.parse_object_name(false)?;
    name.0.insert(0, ObjectNamePart::Identifier(Ident::new(verb)));
    let has_moment = match verb {
        RESTORE => parser.expect_keyword_is(Keyword::TO).map(|()| true)?,
        _ => verb == CREATE_SNAPSHOT && parser.parse_keywords(&[Keyword::AS, Keyword::OF]),
    };
    let moment = has_moment.then(|| parser.parse_expr()).transpose()?;
    let Expr::Function(plain) = call(verb, moment.map(as_moment)) else { unreachable!("it makes a call") };
    Ok(Statement::Call(Function { name, ..plain }))
}

/// The verb, the table or snapshot, and the moment.
pub(crate) fn history_statement(sql: &Statement) -> Option<(HistoryVerb, ObjectName, Option<Expr>)> {
    let Statement::Call(call) = sql else { return None };
    let (verb, name) = call.name.0.split_first()?;
    let verb = match &*verb.as_ident().filter(|verb| verb.quote_style.is_none())?.value {
        RESTORE => HistoryVerb::Restore,
        PURGE => HistoryVerb::Purge,
        CREATE_SNAPSHOT => HistoryVerb::CreateSnapshot,
        DROP_SNAPSHOT => HistoryVerb::DropSnapshot { if_exists: false },
        DROP_ANY_SNAPSHOT => HistoryVerb::DropSnapshot { if_exists: true },
        _ => return None,
    };
    Some((verb, ObjectName(name.into()), first_argument(&mut call.clone()).cloned()))
}

/// A bare name is a snapshot's.
fn as_moment(expr: Expr) -> Expr {
    match expr {
        Expr::Identifier(name) => Expr::value(Value::SingleQuotedString(name.value).with_span(name.span)),
        other => other,
    }
}

/// Moves each `FOR SYSTEM_TIME AS OF` into its table's name, as a schema that begins with [`PAST`].
pub(crate) fn name_past_tables(sql: &mut Statement) -> Result<()> {
    let mut scopes = Vec::new();
    let named = edit(sql, |node| {
        match node {
            NodeMut::EnterQuery(query) => scopes.push(WithScope::of(query)),
            NodeMut::LeaveQuery(_) => {
                scopes.pop();
                scopes.last_mut().into_iter().for_each(|outer| outer.defined += 1);
            }
            NodeMut::LeaveTable(table) => {
                name_past_table(table, &scopes).map_or_else(ControlFlow::Break, ControlFlow::Continue)?
            }
            _ => {}
        }
        ControlFlow::Continue(())
    });
    named.break_value().map_or(Ok(()), Err)
}

/// The names that a query's `WITH` gives. Its parts are the first queries within it, and each is visible once it has ended.
struct WithScope {
    names: Vec<String>,
    defined: usize,
}

impl WithScope {
    fn of(query: &Query) -> Self {
        let parts = query.with.iter().flat_map(|with| &with.cte_tables);
        let is_recursive = query.with.as_ref().is_some_and(|with| with.recursive);
        Self { names: parts.map(|part| name_of(&part.alias.name)).collect(), defined: is_recursive.into() }
    }

    fn has(&self, name: &str) -> bool {
        self.names.iter().take(self.defined).any(|own| own == name)
    }
}

fn name_past_table(table: &mut TableFactor, scopes: &[WithScope]) -> Result<(), DataFusionError> {
    let TableFactor::Table { name, alias, version, args: None, .. } = table else { return Ok(()) };
    let is_standard = |version: &mut TableVersion| matches!(version, TableVersion::ForSystemTimeAsOf(_));
    let Some(TableVersion::ForSystemTimeAsOf(moment)) = version.take_if(is_standard) else { return Ok(()) };
    let own = own_name(name).map_err(|_| error_at(name, format_args!("{name} has no history")))?;
    if name.0.len() == 1 && scopes.iter().any(|scope| scope.has(&own)) {
        return Err(error_at(name, format_args!("{name} is a query in WITH, so it has no history")));
    }
    let moment = as_moment(moment);
    // The expression is read again from its text, and the parser does not print every string as it was written.
    let is_odd = |part: &Expr| match part {
        Expr::Value(value)
            if value.value.clone().into_string().is_some_and(|text| text.contains(['\'', '\\'])) =>
        {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    };
    if search_expressions(&moment, is_odd).is_break() {
        return Err(error_at(name, "no time and no snapshot's name has a quote or a backslash"));
    }
    let last = name.0.last().and_then(ObjectNamePart::as_ident).map_or(quoted(&own), Ident::clone);
    alias.get_or_insert(TableAlias { explicit: true, name: last.clone(), columns: Vec::new(), at: None });
    *name = ObjectName::from(vec![quoted(format!("{PAST}{moment}")), last]);
    Ok(())
}
