//! Makes the table for a client's load that asks for that, from the columns of its rows.

use arrow::datatypes::{DataType, Field, Schema};
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_model::{Column, ColumnType, check_name};
use dorsal_protocol::{IfExists, LoadOptions};
use dorsal_sql::{Names, NewTable};
use dorsal_vector::{column_type, type_name};

use crate::transaction::Transaction;

/// Creates or replaces the table in the transaction, as `options` ask. Returns the options for the load that follows.
pub(super) fn provide_table(
    transaction: &Transaction,
    options: &LoadOptions,
    rows: &Schema,
) -> Result<LoadOptions> {
    let LoadOptions { table: name, id, creates, if_exists, .. } = options;
    let is_repeat = id
        .as_ref()
        .zip(transaction.stored_table(name))
        .is_some_and(|(id, table)| table.loads.contains_key(id));
    let needs_table = match (transaction.has(name), if_exists) {
        (false, _) => *creates,
        (true, _) if is_repeat => false,
        (true, IfExists::Append) => false,
        (true, IfExists::Fail) => {
            return Err(FailureKind::AlreadyExists
                .because(format!("{name} exists already; append to it, or replace it")));
        }
        (true, IfExists::Replace) if transaction.is_declared(name) => {
            return Ok(LoadOptions { replace: Some("true".into()), ..options.clone() });
        }
        (true, IfExists::Replace) => true,
    };
    if needs_table {
        check_name(name)
            .map_err(|rule| FailureKind::Invalid.because(format!("cannot use the name {name:?}: {rule}")))?;
        let columns = rows.fields().iter().map(|field| column_for(field)).collect::<Result<_>>()?;
        let table = NewTable {
            name: name.clone(),
            columns,
            options: Default::default(),
            may_replace: true,
            is_copy: false,
        };
        transaction.create(&transaction.plan_creation(&table)?)?;
    }
    Ok(options.clone())
}

/// Every column allows NULL, since the first rows say nothing of later ones.
fn column_for(field: &Field) -> Result<Column> {
    let column_type = match field.data_type() {
        DataType::Null => ColumnType::Varchar,
        other => {
            column_type(other).ok_or_else(|| Failure::no_column_type(field.name(), &type_name(other)))?
        }
    };
    Ok(Column { name: field.name().clone(), column_type, nullable: true })
}
