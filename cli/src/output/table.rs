//! A text table. Aligning columns needs all their rows, so a long result comes as several tables.

use std::mem;

use anyhow::Result;
use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use comfy_table::{
    CellAlignment, ColumnConstraint, ContentArrangement, LineStyle, TableStyle, Width, presets,
};
use unicode_width::UnicodeWidthStr;

use super::Encoder;

const STYLE: TableStyle = presets::ASCII_FULL_CONDENSED.header_separator(LineStyle::new('+', '-', '+', '+'));
const PAGE_ROWS: usize = 10_000;
const PAGE_BYTES: usize = 16 << 20;
/// To fit a terminal, text wraps down to this width. Numbers and times never wrap.
const NARROWEST_TEXT: usize = 12;
/// A column's border and padding.
const MARGIN: usize = 3;

pub struct Table {
    columns: Vec<Column>,
    /// The terminal's width, if the output goes to a terminal.
    width: Option<u16>,
    keep_lines: bool,
    page: Vec<Vec<String>>,
    page_bytes: usize,
    printed_rows: usize,
}

struct Column {
    name: String,
    is_number: bool,
    may_wrap: bool,
}

impl Table {
    pub fn new(schema: &Schema, width: Option<u16>) -> Self {
        let columns = schema.fields().iter().map(|field| {
            let is_number = field.data_type().is_numeric();
            Column {
                name: escape(field.name(), false),
                is_number,
                may_wrap: !is_number && !field.data_type().is_temporal(),
            }
        });
        let keep_lines = super::is_plan(schema);
        Self {
            columns: columns.collect(),
            width,
            keep_lines,
            page: Vec::new(),
            page_bytes: 0,
            printed_rows: 0,
        }
    }

    fn take_page(&mut self) -> Vec<u8> {
        let rows = mem::take(&mut self.page);
        let least = self.least_widths(&rows);
        let needed = least.iter().map(|width| width + MARGIN).sum::<usize>() + 1;
        let count = rows.len();
        let text = match self.width {
            Some(width) if needed > width.into() && count > 0 => self.records(&rows),
            _ => self.grid(rows, &least),
        };
        (self.page_bytes, self.printed_rows) = (0, self.printed_rows + count);
        text.into_bytes()
    }

    fn least_widths(&self, rows: &[Vec<String>]) -> Vec<usize> {
        let least = self.columns.iter().enumerate().map(|(at, column)| {
            let values = rows.iter().map(|row| row[at].width()).max().unwrap_or_default();
            let all = values.max(column.name.width()).min(NARROWEST_TEXT);
            if column.may_wrap { all } else { all.max(values) }
        });
        least.collect()
    }

    fn grid(&self, rows: Vec<Vec<String>>, least: &[usize]) -> String {
        let mut table = comfy_table::Table::new();
        table.load_style(STYLE).set_header(self.columns.iter().map(|column| &column.name)).add_rows(rows);
        if let Some(width) = self.width {
            table.set_width(width).set_content_arrangement(ContentArrangement::Dynamic);
        }
        for ((laid_out, column), least) in table.column_iter_mut().zip(&self.columns).zip(least) {
            laid_out.set_cell_alignment(if column.is_number {
                CellAlignment::Right
            } else {
                CellAlignment::Left
            });
            let padded = u16::try_from(*least).unwrap_or(u16::MAX).saturating_add(laid_out.padding_width());
            laid_out.set_constraint(ColumnConstraint::LowerBoundary(Width::Fixed(padded)));
        }
        format!("{table}\n")
    }

    /// A line for each value, for rows that are too wide.
    fn records(&self, rows: &[Vec<String>]) -> String {
        let widest = self.columns.iter().map(|column| column.name.width()).max().unwrap_or_default();
        let mut text = String::new();
        for (row, number) in rows.iter().zip(self.printed_rows + 1..) {
            text += &format!("-- row {number}\n");
            for (column, value) in self.columns.iter().zip(row) {
                text += &format!("{}{} | {value}\n", column.name, " ".repeat(widest - column.name.width()));
            }
        }
        text
    }
}

/// Prints each value as it is, with no frame.
pub struct Source;

impl Encoder for Source {
    fn encode(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let values = super::texts(batch)?.into_iter().flatten().flatten();
        Ok(values.map(|value| escape(&value, true) + "\n").collect::<String>().into())
    }

    fn finish(&mut self) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }
}

impl Encoder for Table {
    fn encode(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        for row in super::texts(batch)?.into_iter().filter(|row| !row.is_empty()) {
            let row: Vec<_> =
                row.iter().map(|value| escape(value.as_deref().unwrap_or("NULL"), self.keep_lines)).collect();
            self.page_bytes += row.iter().map(|value| value.len() + size_of::<String>()).sum::<usize>();
            self.page.push(row);
        }
        let is_full = self.page.len() >= PAGE_ROWS || self.page_bytes >= PAGE_BYTES;
        Ok(if is_full { self.take_page() } else { Vec::new() })
    }

    fn finish(&mut self) -> Result<Vec<u8>> {
        let nothing_left = self.columns.is_empty() || (self.printed_rows > 0 && self.page.is_empty());
        Ok(if nothing_left { Vec::new() } else { self.take_page() })
    }
}

/// Stored text must not move the cursor, recolour the terminal or reverse the rest of its line.
pub(super) fn escape(text: &str, keep_lines: bool) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || (c.is_control() && !(keep_lines && c == '\n')) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped
}
