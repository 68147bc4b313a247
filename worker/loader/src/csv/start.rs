//! Finds the separator, and the line on which a CSV file's table starts, from its first lines.

use dorsal_model::Column;

use super::dialect::Dialect;
use super::records::{Record, Records};
use crate::binding::candidates;
use crate::error::Fault;
use crate::option::DELIMITER;

/// Of those that fit equally well, the last is taken.
const DELIMITERS: [u8; 4] = *b"|\t;,";
const SAMPLE_LINES: usize = 64;

#[derive(Clone, Copy)]
pub(super) struct Start {
    pub delimiter: u8,
    pub offset: usize,
    pub lines_before: u64,
    pub has_title: bool,
}

/// The first lines that hold anything, each read as if the table started there.
struct Sample(Vec<(Start, Record)>);

pub(super) fn find(head: &[u8], dialect: &Dialect, columns: &[Column]) -> Result<Start, Fault> {
    let delimiters = dialect.delimiter.map_or(DELIMITERS.into(), |given| vec![given]);
    let first = |delimiter| Start { delimiter, offset: 0, lines_before: 0, has_title: false };
    let samples: Vec<_> =
        delimiters.iter().map(|&delimiter| (first(delimiter), Sample::new(head, delimiter))).collect();
    let may_have_title = dialect.has_header() && dialect.options.skip_lines.is_none();
    let most_even = samples.iter().max_by_key(|(_, sample)| sample.evenness()).expect("there is a delimiter");

    let width = dialect.options.columns.as_ref().map(Vec::len);
    if let Some(width) = width.or((!dialect.has_header() && !columns.is_empty()).then_some(columns.len())) {
        let mut fitting = samples.iter().filter(|(_, sample)| sample.starts_with_width(width));
        return match (fitting.next_back(), fitting.next()) {
            (Some(_), Some(_)) if width > 1 => Err(Fault::new(format!(
                "several separators give the first line {width} cells; give {DELIMITER}"
            ))),
            (only, _) => Ok(only.unwrap_or(most_even).0),
        };
    }
    if columns.is_empty() {
        let (first, sample) = most_even;
        return Ok(sample.first_wide_line().filter(|_| may_have_title).unwrap_or(*first));
    }
    let headers = samples.iter().filter_map(|(_, sample)| sample.header(columns, may_have_title));
    Ok(headers.max_by_key(|(_, fit)| *fit).map_or(most_even.0, |(start, _)| start))
}

impl Sample {
    fn new(head: &[u8], delimiter: u8) -> Self {
        let (mut lines, mut offset) = (Vec::new(), 0);
        for (line, lines_before) in head.split_inclusive(|&byte| byte == b'\n').zip(0..) {
            if line.iter().any(|&byte| !byte.is_ascii_whitespace() && byte != delimiter) {
                let mut record = Record::default();
                // A title need not be valid CSV.
                if Records::new(&head[offset..], delimiter, 0).read(&mut record).is_err() {
                    record = Record::default();
                }
                lines.push((Start { delimiter, offset, lines_before, has_title: !lines.is_empty() }, record));
            }
            if lines.len() == SAMPLE_LINES {
                break;
            }
            offset += line.len();
        }
        Self(lines)
    }

    fn records(&self) -> impl Iterator<Item = &Record> {
        self.0.iter().map(|(_, record)| record)
    }

    /// How many lines have the commonest number of cells above one, and that number.
    fn evenness(&self) -> Option<(usize, usize)> {
        let widths = || self.records().map(|record| record.cells().len()).filter(|&width| width > 1);
        widths().map(|width| (widths().filter(|&other| other == width).count(), width)).max()
    }

    fn starts_with_width(&self, width: usize) -> bool {
        self.records().next().is_some_and(|first| {
            first.cells().len() >= width && first.cells().skip(width).all(|cell| cell.is_none())
        })
    }

    fn first_wide_line(&self) -> Option<Start> {
        let widest = self.records().map(|record| record.filled().count()).max()?;
        self.0.iter().find(|(_, record)| record.filled().count() * 2 > widest).map(|(start, _)| *start)
    }

    /// The first line that names the most columns, with that count and its cells. A line with as
    /// many values above it could be a row, and is never taken for a title.
    fn header(&self, columns: &[Column], may_have_title: bool) -> Option<(Start, (usize, usize))> {
        let (mut best, mut widest_above) = (None, 0);
        for (start, record) in self.0.iter().take(if may_have_title { SAMPLE_LINES } else { 1 }) {
            let known = record.filled().filter(|name| !candidates(name, columns).is_empty()).count();
            let filled = record.filled().count();
            if filled > widest_above && known > best.map_or(0, |(_, (known, _))| known) {
                best = Some((*start, (known, record.cells().len())));
            }
            widest_above = widest_above.max(filled);
        }
        best
    }
}
