//! CSV that `dorsal load` reads back to the same values, or that is safe to open in a spreadsheet.
//!
//! Quotes carry meaning here: they tell the empty string and the word NULL from NULL, and keep spaces at the ends of
//! text. The `csv` crate cannot choose them cell by cell.

use std::mem;

use anyhow::{Context, Result};
use arrow::array::{Array, RecordBatch};
use arrow::datatypes::{DataType, Schema};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use dorsal_loader::NULL_MARKERS;

use crate::encoder::Encoder;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    Programs,
    Spreadsheets,
}

pub struct Csv {
    header: Vec<u8>,
    audience: Audience,
}

impl Csv {
    pub fn new(schema: &Schema, audience: Audience) -> Self {
        // Without a byte-order mark, Excel does not read the file as UTF-8.
        let mut header = Vec::from(if audience == Audience::Spreadsheets { "\u{feff}" } else { "" });
        for (at, field) in schema.fields().iter().enumerate() {
            audience.push_text(&mut header, field.name());
            header.push(separator(at, schema.fields().len()));
        }
        Self { header, audience }
    }
}

impl Audience {
    /// A spreadsheet may take whatever does not begin with a letter for a formula, a number or a date.
    fn push_text(self, out: &mut Vec<u8>, text: &str) {
        match self {
            Self::Spreadsheets if text.starts_with(|first: char| !first.is_alphabetic()) => {
                push_cell(out, &format!("'{text}"))
            }
            _ => push_cell(out, text),
        }
    }
}

impl Encoder for Csv {
    fn encode(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let options = FormatOptions::new().with_display_error(false).with_null("NULL");
        let mut columns = Vec::new();
        for array in batch.columns() {
            let formatter = ArrayFormatter::try_new(array, &options)?;
            columns.push((formatter, array.logical_nulls(), prefix(array.data_type())));
        }
        let mut out = mem::take(&mut self.header);
        let mut cell = String::new();
        for row in 0..batch.num_rows() {
            for (at, (formatter, nulls, prefix)) in columns.iter().enumerate() {
                if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                    cell.replace_range(.., prefix);
                    formatter.value(row).write(&mut cell).with_context(|| {
                        format!("cannot write column {:?} as CSV", batch.schema_ref().field(at).name())
                    })?;
                    match is_number_or_time(batch.column(at).data_type()) {
                        true => push_cell(&mut out, &cell),
                        false => self.audience.push_text(&mut out, &cell),
                    }
                }
                out.push(separator(at, columns.len()));
            }
        }
        Ok(out)
    }

    fn finish(&mut self) -> Result<Vec<u8>> {
        Ok(mem::take(&mut self.header))
    }
}

/// Bytes are written as PostgreSQL writes them, since bare hex digits could be text.
fn prefix(data_type: &DataType) -> &'static str {
    match data_type {
        DataType::Dictionary(_, values) => prefix(values),
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_) => {
            r"\x"
        }
        _ => "",
    }
}

fn is_number_or_time(data_type: &DataType) -> bool {
    data_type.is_numeric()
        || (data_type.is_temporal() && !matches!(data_type, DataType::Interval(_) | DataType::Duration(_)))
}

fn separator(at: usize, columns: usize) -> u8 {
    if at + 1 == columns { b'\n' } else { b',' }
}

fn push_cell(out: &mut Vec<u8>, text: &str) {
    let special = |byte| matches!(byte, b',' | b';' | b'|' | b'\t' | b'"' | b'\r' | b'\n');
    if text.is_empty()
        || NULL_MARKERS.contains(&text)
        || text.trim().len() < text.len()
        || text.bytes().any(special)
    {
        out.push(b'"');
        out.extend(text.replace('"', "\"\"").bytes());
        out.push(b'"');
    } else {
        out.extend_from_slice(text.as_bytes());
    }
}
