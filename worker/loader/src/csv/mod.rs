//! CSV, as people and spreadsheets save it.

mod dialect;
mod header;
mod nulls;
mod numbers;
mod records;
mod start;

use std::io::{BufRead, Chain, Cursor, Read};

use arrow::array::{Array, ArrayRef, StringArray, StringBuilder};
use dorsal_model::{Column, ColumnType, TableDefinition};

pub(crate) use self::dialect::Dialect;
use self::header::Header;
pub use self::nulls::NULL_MARKERS;
use self::nulls::Nulls;
use self::numbers::Marks;
use self::records::{Record, Records};
use crate::binding::needs_value;
use crate::error::{Fault, Place, quoted};
use crate::kind::Stream;
use crate::option::{ENCODING, KEEP_EMPTY_ROWS};
use crate::rows::{CHUNK_BYTES, CHUNK_ROWS, Source};
use crate::value::{self, BadValue, Forms};

const HEAD_BYTES: u64 = 256 << 10;

pub(crate) struct CsvFile {
    records: Records<Chain<Cursor<Vec<u8>>, Stream>>,
    /// A row that was read while the file was opened.
    first: Option<Record>,
    header: Header,
    forms: Forms,
    /// A converter puts U+FFFD for bytes that it cannot read.
    is_converted: bool,
    notes: Vec<String>,
    columns: Vec<Cells>,
    lines: Vec<u64>,
}

/// One column of the current chunk, and what is known of it so far.
#[derive(Clone)]
struct Cells {
    texts: StringArray,
    quoted: Vec<bool>,
    marks: Option<Marks>,
    nulls: Nulls,
}

impl CsvFile {
    pub fn open(
        bytes: Stream,
        dialect: &Dialect,
        columns: &[Column],
        skips_unknown: bool,
    ) -> Result<Self, Fault> {
        let ((mut text, is_converted), options) = (dialect.decode(bytes)?, &dialect.options);
        let (skipped, mut head) = (options.skip_lines.unwrap_or_default(), Vec::new());
        (0..skipped).try_for_each(|_| text.skip_until(b'\n').map(drop))?;
        text.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
        let start = start::find(&head, dialect, columns)?;
        let rest = Cursor::new(head.split_off(start.offset)).chain(text);
        let mut records = Records::new(rest, start.delimiter, u64::from(skipped) + start.lines_before);

        let (mut first, keeps_empty_rows) = (Record::default(), options.keep_empty_rows == Some(true));
        let width = options.columns.as_ref().map_or(columns.len(), Vec::len);
        records.keep_empty_rows(keeps_empty_rows && !dialect.has_header(), width);
        let is_empty = !records.read(&mut first)?;
        if is_empty && dialect.has_header() {
            return Err(Fault::new("the file is empty; it needs at least a line that names its columns"));
        }
        let (header, mut notes) = (Header::new(&first, dialect, columns, skips_unknown)?, Vec::new());
        if dialect.has_header() {
            (records.blank_lines, records.separator_lines) = (0, 0);
            records.keep_empty_rows(keeps_empty_rows, header.named.len());
            if start.has_title || options.columns.is_some() {
                notes.push(format!(
                    "has its header on line {}, and only the lines after it were loaded",
                    first.line
                ));
            }
        }
        let cells = Cells {
            texts: StringArray::new_null(0),
            quoted: Vec::new(),
            marks: dialect.marks.or((start.delimiter == b',').then_some(Marks::PLAIN)),
            nulls: Nulls::new(options.nulls.clone()),
        };
        let (first, columns) =
            ((!is_empty && !dialect.has_header()).then_some(first), vec![cells; header.names.len()]);
        Ok(Self {
            records,
            first,
            header,
            forms: dialect.forms.clone(),
            is_converted,
            notes,
            columns,
            lines: Vec::new(),
        })
    }

    fn read(&mut self, record: &mut Record) -> Result<bool, Fault> {
        match self.first.take() {
            Some(first) => *record = first,
            None if self.records.read(record)? => {}
            None => return Ok(false),
        }
        if self.is_converted
            && let Some(text) = record.filled().find(|text| text.contains(char::REPLACEMENT_CHARACTER))
        {
            let cause =
                format!("{} has bytes that are not of the file's encoding; check {ENCODING}", quoted(text));
            return Err(Fault::at(Place::Line(record.line), cause));
        }
        self.header.check(record).map(|()| true)
    }
}

impl Source for CsvFile {
    fn names(&self) -> &[String] {
        &self.header.names
    }

    fn advance(&mut self) -> Result<usize, Fault> {
        let mut built: Vec<_> = self.columns.iter().map(|_| (StringBuilder::new(), Vec::new())).collect();
        let (mut record, mut bytes) = (Record::default(), 0);
        self.lines.clear();
        while self.lines.len() < CHUNK_ROWS && bytes < CHUNK_BYTES && self.read(&mut record)? {
            let cells =
                record.cells().zip(&record.quoted).zip(&self.header.named).filter(|(_, named)| **named);
            for ((texts, quoted), ((cell, is_quoted), _)) in built.iter_mut().zip(cells) {
                texts.append_option(cell);
                quoted.push(*is_quoted);
            }
            self.lines.push(record.line);
            bytes += record.bytes();
        }
        for (column, (mut texts, quoted)) in self.columns.iter_mut().zip(built) {
            (column.texts, column.quoted) = (texts.finish(), quoted);
        }
        Ok(self.lines.len())
    }

    fn column(&mut self, at: usize, column_type: ColumnType) -> Result<ArrayRef, BadValue> {
        use ColumnType::{BigInt, Decimal, Double, Integer, Real, SmallInt};
        let Cells { texts, quoted, marks, nulls } = &mut self.columns[at];
        let mut cells = nulls.apply(texts, quoted, column_type);
        if matches!(column_type, SmallInt | Integer | BigInt | Real | Double | Decimal { .. }) {
            *marks = marks.or_else(|| Marks::shown_by(&cells));
            cells = marks.unwrap_or(Marks::PLAIN).plain(cells)?;
        }
        value::parse(&cells, column_type, &self.forms).map_err(|bad| nulls::explain(bad, texts))
    }

    fn text(&self, at: usize, row: usize) -> Option<String> {
        let texts = &self.columns[at].texts;
        texts.is_valid(row).then(|| texts.value(row).into())
    }

    fn place(&self, row: usize) -> Place {
        Place::Line(self.lines[row])
    }

    fn notes(&self, table: &TableDefinition) -> Vec<String> {
        let mut notes = self.notes.clone();
        notes.extend(
            self.columns.iter().zip(self.names()).flat_map(|(column, name)| column.nulls.notes(name)),
        );
        let empty = self.records.separator_lines
            + if self.header.named.len() == 1 { self.records.blank_lines } else { 0 };
        if empty > 0 && !table.columns.iter().any(|column| needs_value(column, table)) {
            let lines = if empty == 1 { "line" } else { "lines" };
            notes.push(format!("has {empty} {lines} with no values; to load such lines as rows of NULLs, give {KEEP_EMPTY_ROWS}"));
        }
        notes
    }
}
