//! Splits CSV into records of cells.
//!
//! `csv_core` finds the cells. This adds what it leaves out: whether a cell was quoted, spaces
//! around quotes, the line of each record, and an error for a quote that is not closed properly.

use std::io::{self, BufRead};

use csv_core::ReadFieldResult;

use crate::error::{Fault, Place, quoted};
use crate::option::{COMPRESSION, ENCODING};
use crate::rows::MAX_ROW_BYTES;

const QUOTING: &str = "put quotes around the whole cell, and double each quote inside it";

/// The cells of one record. An unquoted cell is trimmed, and `None` if that leaves nothing.
#[derive(Default)]
pub(super) struct Record {
    pub line: u64,
    text: String,
    cells: Vec<Option<(usize, usize)>>,
    pub quoted: Vec<bool>,
}

impl Record {
    pub fn cells(&self) -> impl ExactSizeIterator<Item = Option<&str>> {
        self.cells.iter().map(|cell| cell.map(|(start, end)| &self.text[start..end]))
    }

    /// The cells that hold more than spaces.
    pub fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells().flatten().filter(|text| !text.trim().is_empty())
    }

    pub fn bytes(&self) -> usize {
        self.text.len() + self.cells.len() * size_of::<usize>()
    }

    fn push(&mut self, cell: Option<&str>, is_quoted: bool) {
        self.quoted.push(is_quoted);
        let start = self.text.len();
        self.text.push_str(cell.unwrap_or_default());
        self.cells.push(cell.map(|_| (start, self.text.len())));
    }
}

pub(super) struct Records<R> {
    input: R,
    parser: csv_core::Reader,
    delimiter: u8,
    lines: LineCount,
    /// The current cell as the file has it, kept only if it is quoted.
    raw: Vec<u8>,
    cell: Vec<u8>,
    scratch: [u8; 1024],
    pub blank_lines: u64,
    pub separator_lines: u64,
    keeps_blank_lines: bool,
    keeps_separator_lines: bool,
}

struct LineCount {
    ended: u64,
    after_return: bool,
}

impl LineCount {
    fn pass(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.ended += u64::from(byte == b'\r' || (byte == b'\n' && !self.after_return));
            self.after_return = byte == b'\r';
        }
    }
}

impl<R: BufRead> Records<R> {
    /// The input comes after `lines_before` lines of the file.
    pub fn new(input: R, delimiter: u8, lines_before: u64) -> Self {
        Self {
            input,
            parser: csv_core::ReaderBuilder::new().delimiter(delimiter).build(),
            delimiter,
            lines: LineCount { ended: lines_before, after_return: false },
            raw: Vec::new(),
            cell: Vec::new(),
            scratch: [0; 1024],
            blank_lines: 0,
            separator_lines: 0,
            keeps_blank_lines: false,
            keeps_separator_lines: false,
        }
    }

    /// Only where there is one column can a blank line be a row.
    pub fn keep_empty_rows(&mut self, keeps: bool, columns: usize) {
        (self.keeps_separator_lines, self.keeps_blank_lines) = (keeps, keeps && columns == 1);
    }

    /// Reads the next record that holds anything, or is to be kept. Returns false at the end.
    pub fn read(&mut self, record: &mut Record) -> Result<bool, Fault> {
        loop {
            record.line = self.lines.ended + 1;
            record.text.clear();
            record.cells.clear();
            record.quoted.clear();
            match self.skip(b" \t")? {
                None => return Ok(false),
                Some(end @ (b'\r' | b'\n')) => {
                    self.lines.pass(&[end]);
                    self.input.consume(1);
                    // The second half of a CRLF ends no line.
                    if self.lines.ended < record.line {
                        continue;
                    }
                    if self.keeps_blank_lines {
                        record.push(None, false);
                        return Ok(true);
                    }
                    self.blank_lines += 1;
                }
                Some(_) => {
                    while !self.read_cell(record)? {}
                    if self.keeps_separator_lines || record.cells.iter().any(Option::is_some) {
                        return Ok(true);
                    }
                    self.separator_lines += 1;
                }
            }
        }
    }

    /// Passes over `blanks` other than the delimiter, and returns the byte after them.
    fn skip(&mut self, blanks: &[u8]) -> io::Result<Option<u8>> {
        loop {
            match self.input.fill_buf()?.first().copied() {
                Some(byte) if byte != self.delimiter && blanks.contains(&byte) => {
                    self.lines.pass(&[byte]);
                    self.input.consume(1);
                }
                next => return Ok(next),
            }
        }
    }

    /// Adds one cell to `record`. Returns whether it was the last.
    fn read_cell(&mut self, record: &mut Record) -> Result<bool, Fault> {
        let place = Place::Line(record.line);
        let is_quoted = self.skip(b" \t")? == Some(b'"');
        self.raw.clear();
        self.cell.clear();
        let last = loop {
            let input = self.input.fill_buf()?;
            let (result, read, written) = self.parser.read_field(input, &mut self.scratch);
            self.cell.extend_from_slice(&self.scratch[..written]);
            self.lines.pass(&input[..read]);
            if is_quoted {
                let separator = usize::from(read > 0 && matches!(result, ReadFieldResult::Field { .. }));
                self.raw.extend_from_slice(&input[..read - separator]);
            }
            self.input.consume(read);
            if record.bytes() + self.cell.len() > MAX_ROW_BYTES {
                let cause = format!("the row is over {} MiB; is a quote left open?", MAX_ROW_BYTES >> 20);
                return Err(Fault::at(place, cause));
            }
            match result {
                ReadFieldResult::InputEmpty | ReadFieldResult::OutputFull => {}
                ReadFieldResult::Field { record_end } => break record_end,
                ReadFieldResult::End => break true,
            }
        };
        let number = record.cells.len() + 1;
        let refuse = |bytes: &[u8], cause: &str, fix: &str| {
            Fault::at(
                place,
                format!("cell {number}, {}, {cause}; {fix}", quoted(&String::from_utf8_lossy(bytes))),
            )
        };
        let text = str::from_utf8(&self.cell).map_err(|_| refuse(&self.cell, "is not UTF-8", &not_utf8()))?;
        let cell = if is_quoted {
            Some(
                between_quotes(&self.raw, text)
                    .ok_or_else(|| refuse(&self.raw, "has a stray quote", QUOTING))?,
            )
        } else {
            Some(text.trim()).filter(|text| !text.is_empty())
        };
        record.push(cell, is_quoted);
        Ok(last)
    }
}

pub(super) fn not_utf8() -> String {
    format!("give {ENCODING}, such as windows-1252 or utf-16le, or {COMPRESSION} if it is packed")
}

/// What is inside the quotes of `raw`, if only spaces follow them. The parser copies whatever does
/// follow into `text`, and takes the end of the file for a closing quote.
fn between_quotes<'a>(raw: &[u8], text: &'a str) -> Option<&'a str> {
    let trimmed = raw.trim_ascii_end();
    let inside = text.get(..text.len().checked_sub(raw.len() - trimmed.len())?)?;
    let escaped = inside.len() + inside.bytes().filter(|&byte| byte == b'"').count();
    (trimmed.ends_with(b"\"") && trimmed.len() == escaped + 2).then_some(inside)
}
