//! `dorsal schema`: a PartitionTable that would take a file's rows.

use std::path::{Path, PathBuf};

use anyhow::Result;
use dorsal_crds::model::{Column, ColumnType};
use serde_json::json;

use super::reading::{self, ReadingArgs};
use crate::output;

#[derive(clap::Args)]
pub struct SchemaArgs {
    /// A file of CSV, JSON Lines or Parquet, or - for standard input. All of it is read
    file: PathBuf,
    #[command(flatten)]
    reading: ReadingArgs,
}

pub fn run(SchemaArgs { file, reading }: SchemaArgs) -> Result<()> {
    let (reader, name) = (reading.reader(false)?, reading::name(&file));
    reader.check_names([&*name])?;
    output::write(manifest(&table_name(&file), reader.columns(&name, reading::open(&file)?)?).as_bytes())
}

/// The words in the file's name, less numbers such as its date.
fn table_name(file: &Path) -> String {
    let stem = file.file_prefix().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let words = stem
        .split(|letter: char| !letter.is_ascii_alphanumeric())
        .filter(|word| word.starts_with(char::is_alphabetic));
    let name: String = words.collect::<Vec<_>>().join("-").chars().take(63).collect();
    if name.is_empty() { "loaded".into() } else { name.trim_end_matches('-').into() }
}

/// Names are written as JSON, which YAML reads as text whatever they hold.
fn manifest(name: &str, mut columns: Vec<Column>) -> String {
    // SQL reads a plain name in lower case.
    let lower: Vec<_> = columns.iter().map(|column| column.name.trim().to_lowercase()).collect();
    for (column, name) in columns
        .iter_mut()
        .zip(&lower)
        .filter(|(_, name)| lower.iter().filter(|other| other == name).count() == 1)
    {
        column.name.clone_from(name);
    }
    let mut lines = vec![
        "apiVersion: dorsal.dev/v1alpha1\nkind: PartitionTable".into(),
        format!("metadata: {{name: {}}}\nspec:\n  columns:", json!(name)),
    ];
    lines.extend(columns.iter().map(|column| {
        let is_decimal = matches!(column.column_type, ColumnType::Decimal { .. });
        let column_type =
            if is_decimal { json!(column.column_type).to_string() } else { column.column_type.to_string() };
        format!("    - {{name: {}, type: {column_type}}}", json!(column.name))
    }));
    let first = |types: &[ColumnType]| {
        columns.iter().find(|column| !column.nullable && types.contains(&column.column_type))
    };
    let (time, day) = (first(&[ColumnType::Timestamp, ColumnType::TimestampTz]), first(&[ColumnType::Date]));
    if let Some((key, order)) = day.or(time).zip(time.or(day)) {
        lines.push("  # These cannot change later. Aim for partitions of 100,000 rows or more.".into());
        lines
            .push(format!("  partitionBy:\n    - {{column: {}, type: Value, unit: Month}}", json!(key.name)));
        lines.push(format!("  sortBy: [{}]", json!(order.name)));
    }
    lines.join("\n") + "\n"
}
