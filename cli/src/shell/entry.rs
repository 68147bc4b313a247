//! Tells whether the lines typed so far are ready to run.

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

#[derive(Debug, PartialEq)]
pub(super) enum Entry {
    Blank,
    Open,
    Complete,
}

/// A semicolon in a string, a quoted name or a comment ends nothing.
pub(super) fn state(entry: &str) -> Entry {
    let Ok(mut tokens) = Tokenizer::new(&GenericDialect, entry).tokenize() else { return Entry::Open };
    tokens.retain(|token| !matches!(token, Token::Whitespace(_)));
    if tokens.iter().all(|token| *token == Token::SemiColon) {
        Entry::Blank
    } else if tokens.last() == Some(&Token::SemiColon) {
        Entry::Complete
    } else {
        Entry::Open
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_bare_semicolon_ends_an_entry() {
        for (entry, expected) in [
            ("SELECT 1; -- it's done\n", Entry::Complete),
            ("SELECT 'a;\nb';\n", Entry::Complete),
            ("SELECT 1; SELECT\n", Entry::Open),
            ("SELECT 'a;\n", Entry::Open),
            ("SELECT \"a;\n", Entry::Open),
            ("SELECT 1 -- ;\n", Entry::Open),
            ("SELECT 1 /* ;\n", Entry::Open),
            (" ; -- nothing\n", Entry::Blank),
        ] {
            assert_eq!(state(entry), expected, "{entry:?}");
        }
    }
}
