//! The grammar that Dorsal reads: the parser's generic one, with PostgreSQL's operator precedence.

use std::any::TypeId;

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, ShowCreateObject, Statement, UnaryOperator};
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect, PostgreSqlDialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

/// Marks `SHOW CREATE … AS MANIFEST`, for which the syntax tree has no field.
pub(crate) const AS_MANIFEST: ShowCreateObject = ShowCreateObject::Event;

#[derive(Debug)]
pub(super) struct Dorsal {
    /// The parser's clauses for time travel take away the aliases `at`, `before` and `changes`. So only a script that has
    /// `SYSTEM_TIME` in it is read with them.
    pub has_time_travel: bool,
}

macro_rules! allow {
    ($($feature:ident),* $(,)?) => { $(fn $feature(&self) -> bool { true })* };
}

impl Dialect for Dorsal {
    /// Reports the generic dialect, because parts of the parser test the dialect's type instead of a feature flag.
    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    fn is_delimited_identifier_start(&self, character: char) -> bool {
        GenericDialect.is_delimited_identifier_start(character)
    }

    fn is_identifier_start(&self, character: char) -> bool {
        GenericDialect.is_identifier_start(character)
    }

    fn is_identifier_part(&self, character: char) -> bool {
        GenericDialect.is_identifier_part(character)
    }

    allow![
        allow_extract_custom,
        allow_extract_single_quotes,
        support_map_literal_syntax,
        supports_aliased_function_args,
        supports_array_typedef_with_brackets,
        supports_bitwise_shift_operators,
        supports_comma_separated_trim,
        supports_cte_without_as,
        supports_dictionary_syntax,
        supports_empty_projections,
        supports_explain_with_utility_options,
        supports_extract_comma_syntax,
        supports_filter_during_aggregation,
        supports_from_first_select,
        supports_group_by_expr,
        supports_group_by_with_modifier,
        supports_left_associative_joins_without_parens,
        supports_limit_comma,
        supports_named_fn_args_with_assignment_operator,
        supports_nested_comments,
        supports_numeric_literal_underscores,
        supports_parens_around_table_factor,
        supports_pipe_operator,
        supports_projection_trailing_commas,
        supports_select_wildcard_except,
        supports_select_wildcard_exclude,
        supports_select_wildcard_replace,
        supports_string_escape_constant,
        supports_struct_literal,
        supports_values_as_table_factor,
        supports_window_clause_named_window_reference,
        supports_window_function_null_treatment_arg,
    ];

    fn parse_statement(&self, parser: &mut Parser) -> Option<Result<Statement, ParserError>> {
        let shown =
            parser.parse_keywords(&[Keyword::SHOW, Keyword::CREATE]).then(|| parse_show_create(parser));
        shown.or_else(|| super::history::parse_statement(parser))
    }

    fn supports_table_versioning(&self) -> bool {
        self.has_time_travel
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        PostgreSqlDialect {}.prec_value(precedence)
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        use Token::*;
        let is_other_operator = matches!(
            parser.peek_token_ref().token,
            StringConcat
                | ShiftLeft
                | ShiftRight
                | Tilde
                | TildeAsterisk
                | ExclamationMarkTilde
                | ExclamationMarkTildeAsterisk
        );
        is_other_operator.then(|| Ok(self.prec_value(Precedence::PgOther)))
    }

    /// A sign binds more tightly than `^`, so `-1.5 ^ 2` is positive.
    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        parser.consume_token(&Token::Minus).then(|| {
            let expr = parser.parse_subexpr(self.prec_value(Precedence::Caret))?.into();
            Ok(Expr::UnaryOp { op: UnaryOperator::Minus, expr })
        })
    }

    fn parse_infix(
        &self,
        parser: &mut Parser,
        left: &Expr,
        precedence: u8,
    ) -> Option<Result<Expr, ParserError>> {
        if starts_list_with_bracket(parser) {
            return Some(parse_list(parser, left));
        }
        parser.consume_token(&Token::Caret).then(|| {
            let right = parser.parse_subexpr(precedence)?.into();
            Ok(Expr::BinaryOp { left: left.clone().into(), op: BinaryOperator::PGExp, right })
        })
    }
}

fn parse_show_create(parser: &mut Parser) -> Result<Statement, ParserError> {
    parser.expect_one_of_keywords(&[Keyword::TABLE, Keyword::VIEW])?;
    let obj_name = parser.parse_object_name(false)?;
    if !parser.parse_keyword(Keyword::AS) {
        return Ok(Statement::ShowCreate { obj_type: ShowCreateObject::Table, obj_name });
    }
    match parser.next_token() {
        form if form.to_string().eq_ignore_ascii_case("manifest") => {
            Ok(Statement::ShowCreate { obj_type: AS_MANIFEST, obj_name })
        }
        other => parser.expected("MANIFEST", other),
    }
}

/// Whether the next tokens look like `IN ((SELECT 1), 2)`. The parser would read that whole list as one subquery.
fn starts_list_with_bracket(parser: &Parser) -> bool {
    let is = |token: &Token, keyword| matches!(token, Token::Word(word) if word.keyword == keyword);
    let tokens = (parser.index()..).map(|at| &parser.token_at(at).token);
    let mut tokens = tokens
        .take_while(|token| **token != Token::EOF)
        .filter(|token| !matches!(token, Token::Whitespace(_)))
        .skip_while(|token| is(token, Keyword::NOT));
    let mut depth = 1;
    let closes_first = |token: &Token| {
        depth += i32::from(*token == Token::LParen) - i32::from(*token == Token::RParen);
        depth == 0
    };
    tokens.next().is_some_and(|token| is(token, Keyword::IN))
        && tokens.by_ref().take(2).eq([&Token::LParen; 2])
        && tokens.any(closes_first)
        && tokens.next() == Some(&Token::Comma)
}

fn parse_list(parser: &mut Parser, left: &Expr) -> Result<Expr, ParserError> {
    let negated = parser.parse_keyword(Keyword::NOT);
    parser.expect_keyword_is(Keyword::IN)?;
    parser.expect_token(&Token::LParen)?;
    let list = parser.parse_comma_separated(Parser::parse_expr)?;
    parser.expect_token(&Token::RParen)?;
    Ok(Expr::InList { expr: left.clone().into(), list, negated })
}
