//! What `SHOW CREATE` and `PURGE` print.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::error::Result;
use datafusion::sql::sqlparser::keywords::ALL_KEYWORDS;
use dorsal_model::{Level, TableSpec, ViewDefinition, resource_name};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::Holder;

/// The name of the result's one column.
pub const STATEMENT_COLUMN: &str = "create_statement";
pub const MANIFEST_COLUMN: &str = "create_manifest";

pub(crate) fn holder_rows(holders: &[Holder]) -> Result<RecordBatch> {
    let column = |text: fn(&Holder) -> &str| {
        Arc::new(StringArray::from_iter_values(holders.iter().map(text))) as ArrayRef
    };
    Ok(RecordBatch::try_from_iter([
        ("still_in", column(|holder| holder.kind)),
        ("name", column(|holder| &holder.name)),
    ])?)
}

fn identifier(name: impl AsRef<str>) -> String {
    let name = name.as_ref();
    let is_keyword = ALL_KEYWORDS.binary_search(&&*name.to_ascii_uppercase()).is_ok();
    match resource_name(name).is_some() && !is_keyword {
        true => name.into(),
        false => format!("\"{}\"", name.replace('"', "\"\"")),
    }
}

fn string(text: impl AsRef<str>) -> String {
    format!("'{}'", text.as_ref().replace('\'', "''"))
}

fn list<'a, T>(items: &'a [T], show: impl Fn(&'a T) -> String) -> String {
    format!("[{}]", items.iter().map(show).join(", "))
}

fn level(level: &Level) -> String {
    let column = identifier(&level.column);
    let (function, argument) = match level {
        Level { unit: Some(unit), time_zone, .. } => {
            (format!("{unit:?}").to_lowercase(), time_zone.as_ref().map(string))
        }
        Level { buckets: Some(buckets), .. } => ("hash".into(), Some(buckets.to_string())),
        Level { bounds: Some(bounds), .. } => ("range".into(), Some(list(bounds, string))),
        Level { lists: Some(lists), .. } => ("list".into(), Some(list(lists, |values| list(values, string)))),
        _ => return column,
    };
    format!("{function}({})", [column].into_iter().chain(argument).join(", "))
}

pub(crate) fn table_statement(name: &str, spec: &TableSpec) -> String {
    let TableSpec { definition, key, replication_factor, retention, history, created_by: _ } = spec;
    let mut columns = definition.columns.iter().map(|column| {
        format!(
            "{} {}{}",
            identifier(&column.name),
            column.column_type,
            if column.nullable { "" } else { " NOT NULL" }
        )
    });
    let mut options = vec![match definition.partition_rows {
        Some(rows) => format!("partition_rows = {rows}"),
        None => format!("partition_by = {}", list(&definition.partition_by, level)),
    }];
    if !definition.sort_by.is_empty() {
        options.push(format!("sort_by = {}", list(&definition.sort_by, identifier)));
    }
    options.extend(
        key.iter().map(|key| format!("key = {}, keep = '{:?}'", list(&key.columns, identifier), key.keep)),
    );
    options.push(format!("replication_factor = {replication_factor}"));
    options.extend((!history.is_default()).then(|| format!("history = '{history}'")));
    options.extend(retention.iter().map(|kept| {
        format!("retention_column = {}, retention_days = {}", identifier(&kept.column), kept.days)
    }));
    format!(
        "CREATE TABLE {} (\n  {}\n) WITH (\n  {}\n)",
        identifier(name),
        columns.join(",\n  "),
        options.join(",\n  ")
    )
}

pub(crate) fn view_statement(name: &str, ViewDefinition { sql, columns }: &ViewDefinition) -> String {
    let columns = if columns.is_empty() {
        String::new()
    } else {
        format!(" ({})", columns.iter().map(identifier).join(", "))
    };
    format!("CREATE VIEW {}{columns} AS\n{}", identifier(name), sql.trim())
}

pub(crate) fn table_manifest(name: &str, spec: TableSpec) -> String {
    manifest("PartitionTable", name, &json!(TableSpec { created_by: None, ..spec }))
}

pub(crate) fn view_manifest(name: &str, view: &ViewDefinition) -> String {
    manifest("View", name, &json!(view))
}

/// Values are written as JSON, which YAML reads unchanged whatever text they hold.
fn manifest(kind: &str, name: &str, spec: &Value) -> String {
    let mut fields = spec.as_object().into_iter().flatten().filter_map(|(field, value)| match value {
        Value::Array(items) if items.is_empty() => None,
        Value::Array(items) if items[0].is_object() => {
            Some(format!("  {field}:\n    - {}", items.iter().join("\n    - ")))
        }
        _ => Some(format!("  {field}: {value}")),
    });
    format!(
        "apiVersion: dorsal.dev/v1alpha1\nkind: {kind}\nmetadata: {{name: {}}}\nspec:\n{}",
        json!(resource_name(name)),
        fields.join("\n")
    )
}
