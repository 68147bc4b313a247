//! A condition on the rows of one table, such as a load's `replace`.

use arrow::datatypes::Schema;
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::Ident;
use itertools::Itertools;

use crate::syntax::{has_query, read};
use crate::{Parameters, Script};

#[derive(Clone, Debug)]
pub struct Predicate {
    table: Ident,
    /// Exactly one expression, in brackets, so it cannot alter the statement that it is pasted into.
    text: String,
    parameters: Parameters,
}

impl Predicate {
    pub fn parse(table: &str, text: &str, parameters: &Parameters) -> Result<Self> {
        let parsed = read(text, |parser| parser.parse_into_expr())?;
        // A subquery could give different results when the condition runs on the old rows and on the new rows.
        if parsed.alias.is_some() || has_query(&parsed.expr) {
            return plan_err!(
                "it must be one condition on the table's columns, with no WHERE and no subquery"
            );
        }
        // The text may end in a line comment, so the closing bracket needs a new line.
        let text = format!("({text}\n)");
        Ok(Self { table: Ident::with_quote('"', table), text, parameters: parameters.clone() })
    }

    pub fn delete_matches(&self) -> Result<Script> {
        Script::parse(&format!("DELETE FROM {} WHERE {}", self.table, self.text), &self.parameters)
    }

    /// The matching rows, after a column `_change` that has `kind`. Columns that the table gains later are left out.
    pub fn as_changes(&self, kind: &'static str, columns: &Schema) -> Result<Script> {
        let Self { table, text, parameters } = self;
        let columns = columns.fields().iter().map(|field| Ident::with_quote('"', field.name())).join(", ");
        Script::parse(&format!("SELECT '{kind}' AS _change, {columns} FROM {table} WHERE {text}"), parameters)
    }

    pub fn count_others(&self) -> Result<Script> {
        self.of_others("count(*)")
    }

    pub fn first_other(&self) -> Result<Script> {
        self.of_others("*")
    }

    fn of_others(&self, columns: &str) -> Result<Script> {
        let Self { table, text, parameters } = self;
        Script::parse(&format!("SELECT {columns} FROM {table} WHERE {text} IS NOT TRUE LIMIT 1"), parameters)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_cannot_be_more_than_a_condition() {
        let parse = |text| Predicate::parse("t", text, &Parameters::new())?.delete_matches();
        for text in ["a = 1) OR (true", "a = 1; DELETE FROM u", "a = 1 AS b", "a IN (SELECT 1)", "a /*", ""] {
            assert!(parse(text).is_err(), "{text}");
        }
        assert_eq!(parse("a = ');' -- the bad day").unwrap().steps.len(), 1);
    }
}
