//! `DELETE FROM table [AS alias] [WHERE condition]`.

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{Delete, FromTable};

use super::outline::{Action, Outline, Target};

pub(super) fn target(delete: &Delete) -> Result<Target> {
    let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) = &delete.from;
    // Refuse any other clause that the parser accepts, such as USING or LIMIT, rather than ignore it.
    let written = Delete { selection: None, ..delete.clone() }.to_string();
    match &from[..] {
        [only] if written == format!("DELETE FROM {}", only.relation) => Target::new(&only.relation),
        _ => plan_err!(
            "write DELETE FROM table [AS alias] [WHERE condition]; the condition may have subqueries"
        ),
    }
}

pub(super) fn outline(delete: &Delete) -> Result<Outline> {
    let target = target(delete)?;
    let (from, filter) = (vec![target.relation()], delete.selection.clone());
    Ok(Outline { target, from, filter, choice: None, actions: vec![Action::Delete] })
}
