//! `dorsal schema`: a PartitionTable that would take the rows of files.

use std::path::{Path, PathBuf};

use anyhow::Result;
use dorsal_crds::model::{Column, ColumnType};
use serde_json::json;

use super::reading::{self, ReadingArgs};
use crate::output;

#[derive(clap::Args)]
pub struct SchemaArgs {
    /// Files of CSV, JSON, Parquet, Feather or Excel, folders of them, or - for standard input. All are read whole
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    reading: ReadingArgs,
}

pub fn run(args: SchemaArgs) -> Result<()> {
    let (reader, files) = (args.reading.reader(false)?, reading::files(&args.files)?);
    let columns = reading::infer(&reader, &files, reading::open)?;
    output::write(manifest(&table_name(&args.files), columns).as_bytes())
}

/// Suggests a table name from the name of the single file, or of the folder that holds all the files. Numbers such as
/// dates are left out.
fn table_name(paths: &[PathBuf]) -> String {
    let holds_all = |folder: &&Path| paths.iter().all(|path| path.starts_with(folder));
    let stem = paths[0].ancestors().find(holds_all).and_then(Path::file_prefix).or(paths[0].file_prefix());
    let stem = stem.unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let words = stem
        .split(|letter: char| !letter.is_ascii_alphanumeric())
        .filter(|word| word.starts_with(char::is_alphabetic));
    let name: String = words.collect::<Vec<_>>().join("-").chars().take(63).collect();
    if name.is_empty() { "loaded".into() } else { name.trim_end_matches('-').into() }
}

/// Names are written as JSON, which YAML reads as text whatever they hold.
fn manifest(name: &str, columns: Vec<Column>) -> String {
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
