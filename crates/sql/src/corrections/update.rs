//! `UPDATE table [AS alias] SET … [FROM …] [WHERE condition]`.

use arrow::datatypes::Schema;
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{Update, UpdateTableFromKind};

use super::outline::{Action, Outline, Target};

pub(super) fn target(update: &Update) -> Result<Target> {
    match update {
        Update {
            update_token: _,
            optimizer_hints,
            table,
            assignments: _,
            from: _,
            selection: _,
            returning: None,
            output: None,
            or: None,
            order_by,
            limit: None,
        } if optimizer_hints.is_empty() && order_by.is_empty() && table.joins.is_empty() => {
            Target::new(&table.relation)
        }
        _ => plan_err!("write UPDATE table [AS alias] SET column = value, … [FROM tables] [WHERE condition]"),
    }
}

pub(super) fn outline(update: &Update, columns: &Schema) -> Result<Outline> {
    let target = target(update)?;
    let mut from = vec![target.relation()];
    if let Some(UpdateTableFromKind::BeforeSet(others) | UpdateTableFromKind::AfterSet(others)) = &update.from
    {
        from.extend(others.iter().cloned());
    }
    let actions = vec![Action::Write(target.assignments(&update.assignments, columns)?)];
    Ok(Outline { target, from, filter: update.selection.clone(), choice: None, actions })
}
