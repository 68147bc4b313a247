//! Writes a result to standard output as it arrives, in bounded memory and with every value exact.

mod json;
mod pointer;
mod table;
#[cfg(test)]
mod tests;

use std::future::ready;
use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result, ensure};
use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use dorsal_export::{Audience, Csv, Encoder, Parquet, distinct_names, with_schema};
use dorsal_sql::{MANIFEST_COLUMN, STATEMENT_COLUMN};
use futures::{Stream, StreamExt, TryStreamExt, stream};

pub use self::pointer::point_at;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Aligned columns, for reading
    #[default]
    Table,
    /// With a header. NULL is an empty cell, and the empty string is ""
    Csv,
    /// CSV to open in a spreadsheet. Text that could pass for a formula or a number gets a ' first
    Spreadsheet,
    /// One object a line
    Json,
    /// One file; redirect it
    Parquet,
}

impl Format {
    /// Refuses a format that standard output cannot take. Call it before work that may write.
    pub fn check(self) -> Result<()> {
        ensure!(
            self != Self::Parquet || !io::stdout().is_terminal(),
            "Parquet cannot be shown on a terminal; redirect it, as in `> result.parquet`"
        );
        Ok(())
    }

    fn encoder(self, schema: SchemaRef, width: Option<u16>) -> Result<Box<dyn Encoder>> {
        Ok(match self {
            Self::Table if is_source(&schema) => Box::new(table::Source),
            Self::Table => Box::new(table::Table::new(&schema, width)),
            Self::Csv => Box::new(Csv::new(&schema, Audience::Programs)),
            Self::Spreadsheet => Box::new(Csv::new(&schema, Audience::Spreadsheets)),
            Self::Json => Box::new(json::Json::new(&schema)),
            Self::Parquet => Box::new(Parquet::new(&schema)?),
        })
    }
}

/// Whoever read standard output has stopped, as `head` does.
#[derive(Debug, thiserror::Error)]
#[error("standard output was closed")]
pub struct Closed;

pub async fn print<E: Into<anyhow::Error>>(
    format: Format,
    schema: SchemaRef,
    batches: impl Stream<Item = Result<RecordBatch, E>>,
) -> Result<()> {
    format.check()?;
    encode(format, schema, batches)?.try_for_each(|piece| ready(write(&piece))).await
}

/// The result's bytes, in pieces that are never empty. A reader must stop at the first error.
pub fn encode<E: Into<anyhow::Error>>(
    format: Format,
    schema: SchemaRef,
    batches: impl Stream<Item = Result<RecordBatch, E>>,
) -> Result<impl Stream<Item = Result<Vec<u8>>>> {
    let mut encoder = format.encoder(schema, terminal_width())?;
    let pieces = batches.map(Some).chain(stream::iter([None])).map(move |batch| match batch {
        Some(batch) => encoder.encode(&batch.map_err(Into::into)?),
        None => encoder.finish(),
    });
    Ok(pieces.try_filter(|piece| ready(!piece.is_empty())))
}

/// Each row's values, exact to the last digit.
pub fn texts(batch: &RecordBatch) -> Result<Vec<Vec<Option<String>>>> {
    let mut rows = vec![Vec::new(); batch.num_rows()];
    for array in batch.columns() {
        let (formatter, nulls) =
            (ArrayFormatter::try_new(array, &FormatOptions::new().with_null("NULL"))?, array.logical_nulls());
        for (at, row) in rows.iter_mut().enumerate() {
            let is_valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(at));
            row.push(is_valid.then(|| formatter.value(at).try_to_string()).transpose()?);
        }
    }
    Ok(rows)
}

/// Whether these are the columns of `EXPLAIN`, which gives each plan as one value of many lines.
pub fn is_plan(schema: &Schema) -> bool {
    schema.fields().iter().map(|field| field.name()).eq(["plan_type", "plan"])
}

/// Whether these are the columns of `SHOW CREATE`, whose one value is meant to be pasted or piped elsewhere.
pub fn is_source(schema: &Schema) -> bool {
    matches!(&schema.fields()[..], [only] if [STATEMENT_COLUMN, MANIFEST_COLUMN].contains(&only.name().as_str()))
}

fn terminal_width() -> Option<u16> {
    console::Term::stdout().size_checked().map(|(_, columns)| columns)
}

/// Writes to standard output. Unlike `println!`, it does not panic when that is closed.
pub fn write(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(Closed.into()),
        written => written.context("cannot write to standard output"),
    }
}

/// Prints a message on standard error. A failure to print is ignored, so that the work continues.
pub fn note(message: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{message}");
}

/// A note that may quote a file.
pub fn remark(message: &str) {
    note(format_args!("note: {}", table::escape(message, false)));
}

/// Shows what a Job's code has printed.
pub fn printed(job: &str, text: &str) {
    text.lines().for_each(|line| note(format_args!("{job}: {}", table::escape(line, false))));
}

/// Writes lines to standard output, escaping any characters that could control a terminal.
pub fn write_lines<'a>(mut lines: impl Iterator<Item = &'a str>) -> Result<()> {
    lines.try_for_each(|line| write(format!("{}\n", table::escape(line, false)).as_bytes()))
}

/// Shows an error with its causes. Many errors quote their own cause, which is then not repeated.
pub fn report(error: &anyhow::Error) {
    let mut message = String::from("error");
    for cause in error.chain().map(ToString::to_string) {
        if !message.contains(&cause) {
            message = format!("{message}: {cause}");
        }
    }
    note(table::escape(&message, true));
}

/// `1 row`, `2 rows`.
pub fn count(number: impl std::fmt::Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}
