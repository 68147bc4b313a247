//! Lets the parser read DuckDB's `ASOF [LEFT] JOIN`, which has no `MATCH_CONDITION`.
//!
//! Such a join gets a `MATCH_CONDITION` that only names its kind. The [binder](crate::bind) then finds the real
//! condition in the `ON`.

use datafusion::sql::sqlparser::ast::{Query, Value};
use datafusion::sql::sqlparser::keywords::Keyword::{
    self, ASOF, INNER, JOIN, LEFT, MATCH_CONDITION, ON, OUTER, USING,
};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer, Whitespace};

use super::dialect::Dorsal;

pub(crate) const INNER_AS_OF: &str = "in the ON of an inner join";
pub(crate) const LEFT_AS_OF: &str = "in the ON of a left join";

fn keyword(token: &TokenWithSpan) -> Keyword {
    if let Token::Word(word) = &token.token { word.keyword } else { Keyword::NoKeyword }
}

pub(super) fn with_match_conditions(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    if !tokens.iter().any(|token| keyword(token) == ASOF) {
        return tokens;
    }
    // For each open bracket, the kind of the join whose table is being read.
    let (mut all, mut kinds) = (Vec::<TokenWithSpan>::with_capacity(tokens.len()), vec![None]);
    for token in tokens {
        let depth = kinds.len() - 1;
        match (&token.token, keyword(&token)) {
            (Token::LParen, _) => kinds.push(None),
            (Token::RParen, _) if depth > 0 => _ = kinds.pop(),
            (Token::SemiColon, _) => kinds[depth] = None,
            (_, JOIN) => kinds[depth] = take_kind(&mut all),
            // With a `MATCH_CONDITION`, the join is a left one, so `INNER` would be ignored.
            (_, MATCH_CONDITION) if let Some((_, true)) = kinds[depth].take() => {
                all.push(TokenWithSpan::new(Token::make_keyword("INNER"), token.span));
            }
            (_, ON | USING) if let Some((kind, _)) = kinds[depth].take() => {
                let clause = [
                    Token::make_keyword("MATCH_CONDITION"),
                    Token::LParen,
                    Token::SingleQuotedString(kind.into()),
                    Token::RParen,
                ];
                all.extend(clause.map(|part| TokenWithSpan::new(part, token.span)));
            }
            _ => {}
        }
        all.push(token);
    }
    all
}

/// Prints the query, with each such join as DuckDB spells it.
pub(crate) fn as_written(query: &Query) -> String {
    let sql = query.to_string();
    let has_kinds = sql.contains(INNER_AS_OF) || sql.contains(LEFT_AS_OF);
    let mut tokenizer = Tokenizer::new(&Dorsal { has_time_travel: false }, &sql).with_unescape(false);
    let Some(Ok(tokens)) = has_kinds.then(|| tokenizer.tokenize_with_location()) else { return sql };
    let text = |token: &TokenWithSpan| match token.token.clone() {
        // The tokenizer always reads the escapes of these two.
        Token::EscapedStringLiteral(text) => Value::EscapedStringLiteral(text).to_string(),
        Token::UnicodeStringLiteral(text) => Value::UnicodeStringLiteral(text).to_string(),
        other => other.to_string(),
    };
    let mut parts: Vec<_> = tokens.iter().map(text).collect();
    // The printer puts one space between words. `joins` has each `ASOF` whose condition is still to come.
    let mut joins = Vec::new();
    for (at, next) in tokens.windows(5).enumerate() {
        match (keyword(&next[0]), keyword(&next[2]), &next[2].token) {
            (ASOF, JOIN, _) => joins.push(at),
            (MATCH_CONDITION, _, Token::LParen) => {
                if let (Some(join), Token::SingleQuotedString(kind)) = (joins.pop(), &next[3].token)
                    && [INNER_AS_OF, LEFT_AS_OF].contains(&kind.as_str())
                {
                    parts[at - 1..at + 5].fill(String::new());
                    parts[join] += if kind == LEFT_AS_OF { " LEFT" } else { "" };
                }
            }
            _ => {}
        }
    }
    parts.concat()
}

/// If the tokens end in `ASOF` and perhaps a kind of join, blanks out the kind. Returns it, and whether it was `INNER`.
fn take_kind(tokens: &mut [TokenWithSpan]) -> Option<(&'static str, bool)> {
    let last = tokens.iter_mut().rev().filter(|token| !matches!(token.token, Token::Whitespace(_)));
    let mut last: Vec<_> = last.take(4).collect();
    let (count, kind) = match last.iter().map(|token| keyword(token)).collect::<Vec<_>>()[..] {
        [ASOF, ..] => (0, (INNER_AS_OF, false)),
        [INNER, ASOF, ..] => (1, (INNER_AS_OF, true)),
        [LEFT, ASOF, ..] => (1, (LEFT_AS_OF, false)),
        [OUTER, LEFT, ASOF, ..] => (2, (LEFT_AS_OF, false)),
        _ => return None,
    };
    ends_table(last.get(count + 1)?).then_some(())?;
    last[..count].iter_mut().for_each(|word| word.token = Token::Whitespace(Whitespace::Space));
    Some(kind)
}

/// Whether a table or a condition may end in this token. After any other, `asof` is the name of a column or a table.
fn ends_table(token: &TokenWithSpan) -> bool {
    use Keyword::{AND, AS, FROM, ILIKE, LIKE, NOT, OR, XOR};
    match &token.token {
        Token::Word(word) => ![AND, AS, FROM, ILIKE, JOIN, LIKE, NOT, ON, OR, XOR].contains(&word.keyword),
        other => matches!(
            other,
            Token::RParen
                | Token::RBracket
                | Token::Number(..)
                | Token::SingleQuotedString(_)
                | Token::Placeholder(_)
        ),
    }
}
