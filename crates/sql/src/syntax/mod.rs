//! Parses SQL text within the size and depth limits, and accepts only the clauses that take effect.

mod as_of;
mod chains;
mod clauses;
mod dialect;
mod history;
mod rewrite;
mod rows;
pub(crate) mod shorthands;
mod statements;
mod tree;
mod visit;

use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::sql::parser::{DFParser, DFParserBuilder, ParserInput};
use datafusion::sql::sqlparser::ast::Statement;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer, Whitespace};
use itertools::Itertools;

pub(crate) use self::as_of::{INNER_AS_OF, LEFT_AS_OF, as_written};
pub(crate) use self::chains::{LONG_CHAIN, balance_chains, balanced};
pub(crate) use self::dialect::AS_MANIFEST;
use self::dialect::Dorsal;
pub(crate) use self::history::{HistoryVerb, history_statement, name_past_tables};
pub(crate) use self::tree::*;
pub(crate) use self::visit::{NodeMut, edit, edit_expressions, search_expressions, search_relations};

pub const MAX_SCRIPT_BYTES: usize = 1 << 20;
/// The nesting limit, in the parser's levels: a bracket or a call takes one level, and a subquery takes two.
const MAX_DEPTH: usize = 128;

pub(crate) fn read<T>(sql: &str, work: impl FnOnce(&mut DFParser<'_>) -> Result<T>) -> Result<T> {
    parse(tokens(sql)?, work)
}

/// Tokenises `sql`, and numbers its `?` placeholders as `$1`, `$2` and so on.
pub(crate) fn tokens(sql: &str) -> Result<Vec<TokenWithSpan>> {
    if sql.len() > MAX_SCRIPT_BYTES {
        return plan_err!("the SQL has {} bytes, and the limit is {MAX_SCRIPT_BYTES}", sql.len());
    }
    let mut tokens = Tokenizer::new(&Dorsal { has_time_travel: false }, sql)
        .tokenize_with_location()
        .map_err(ParserError::from)?;
    let (mut marks, mut has_others) = (0, false);
    for token in &mut tokens {
        match &mut token.token {
            Token::Placeholder(name) if name == "?" => {
                marks += 1;
                *name = format!("${marks}");
            }
            Token::Placeholder(_) => has_others = true,
            // Only a line feed ends a comment, so statements after a bare carriage return would be silently skipped.
            Token::Whitespace(Whitespace::SingleLineComment { comment, .. })
                if comment.trim_end().contains('\r') =>
            {
                return plan_err!(
                    "a line of the SQL ends in a carriage return alone; save it with LF or CRLF"
                );
            }
            _ => {}
        }
    }
    if marks > 0 && has_others {
        return plan_err!("the SQL has both ? and $ parameters; use one kind");
    }
    history::join_create_snapshot(&mut tokens);
    Ok(as_of::with_match_conditions(with_aggregates_named(tokens)))
}

/// The parser has no `CREATE TEMPORARY AGGREGATE FUNCTION f`, so that becomes a plain function with this before its name.
pub(crate) const AGGREGATE: &str = "an aggregate";

fn with_aggregates_named(mut tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let words = tokens.iter().enumerate().filter(|(_, token)| !matches!(token.token, Token::Whitespace(_)));
    let is_one_of = |token: &TokenWithSpan, keywords: &[Keyword]| matches!(&token.token, Token::Word(word) if keywords.contains(&word.keyword));
    let found = words.tuple_windows().filter_map(|((_, before), (at, kind), (next, function))| {
        let is_aggregate =
            is_one_of(kind, &[Keyword::AGGREGATE]) && is_one_of(function, &[Keyword::FUNCTION]);
        (is_aggregate && is_one_of(before, &[Keyword::CREATE, Keyword::TEMPORARY, Keyword::TEMP]))
            .then_some([at, next])
    });
    // The two words have a space between them, which makes room for the third token.
    for [at, next] in found.collect_vec() {
        tokens.swap(at, next);
        (tokens[next - 1].token, tokens[next].token) =
            (Token::make_word(AGGREGATE, Some('"')), Token::Period);
    }
    tokens
}

/// Where the parser has met `SYSTEM_TIME`, if it has taken the `FOR` before it for that of `FOR UPDATE`.
fn misplaced_history(cause: &ParserError) -> Option<String> {
    let text = cause.to_string();
    let (_, found) = text.split_once("UPDATE or SHARE, found: ")?;
    let (word, place) = found.split_once(' ')?;
    word.eq_ignore_ascii_case("SYSTEM_TIME").then(|| place.into())
}

pub(crate) fn parse<T>(
    tokens: Vec<TokenWithSpan>,
    work: impl FnOnce(&mut DFParser<'_>) -> Result<T>,
) -> Result<T> {
    let is_clause = |token: &TokenWithSpan| matches!(&token.token, Token::Word(word) if word.keyword == Keyword::SYSTEM_TIME);
    let dialect = Dorsal { has_time_travel: tokens.iter().any(is_clause) };
    let mut parser = DFParserBuilder::new(ParserInput::Tokens(tokens))
        .with_dialect(&dialect)
        .with_recursion_limit(MAX_DEPTH)
        .build()?;
    work(&mut parser).map_err(|error| match error.find_root() {
        DataFusionError::SQL(cause, _) if **cause == ParserError::RecursionLimitExceeded => {
            plan_datafusion_err!("the SQL is nested more than {MAX_DEPTH} levels deep; move parts into WITH")
        }
        DataFusionError::SQL(cause, _) if let Some(place) = misplaced_history(cause) => {
            plan_datafusion_err!("write FOR SYSTEM_TIME AS OF and one moment, right after a table's name and before its alias, {place}")
        }
        _ => error,
    })
}

/// The line and column of the first column that `expr` reads, or zeros.
pub(crate) fn start_of(expr: &datafusion::logical_expr::Expr) -> (u64, u64) {
    let spans = expr.column_refs().into_iter().filter_map(|column| column.spans().first());
    spans.map(|span| (span.start.line, span.start.column)).min().unwrap_or_default()
}

/// Refuses clauses that would have no effect, and rewrites the remaining clauses into the form that the planner needs.
pub(crate) fn normalise(sql: &mut Statement) -> Result<()> {
    statements::check(sql).map_err(|cause| error_at(sql, cause))?;
    clauses::check(sql)?;
    rewrite::apply(sql)
}
