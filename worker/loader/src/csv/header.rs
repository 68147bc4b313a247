//! The names of a CSV file's cells.

use dorsal_model::Column;

use super::dialect::Dialect;
use super::records::{Record, not_utf8};
use crate::binding::candidates;
use crate::error::{Fault, Place, quoted};
use crate::option::{COLUMNS, NO_HEADER, SKIP_UNKNOWN};

pub(super) struct Header {
    /// Whether each cell has a name. Spreadsheets add empty columns that have none.
    pub named: Vec<bool>,
    pub names: Vec<String>,
    skips_unnamed: bool,
}

impl Header {
    /// `first` is the file's first record, which is a row if the options say that it has no header.
    pub fn new(
        first: &Record,
        dialect: &Dialect,
        columns: &[Column],
        skips_unnamed: bool,
    ) -> Result<Self, Fault> {
        let refuse = |cause: String| Err(Fault::at(Place::Line(first.line), cause));
        // UTF-16 with no byte-order mark passes for UTF-8 that is full of NULs.
        if first.filled().any(|name| name.contains('\0')) {
            return refuse(format!("the file is not UTF-8; {}", not_utf8()));
        }
        let is_name = |text: &str| !candidates(text, columns).is_empty();
        let is_value = |text: &str| {
            text.starts_with(|first: char| first.is_ascii_digit() || first == '-') && !is_name(text)
        };
        let mut cells: Vec<String> = match (&dialect.options.columns, dialect.has_header()) {
            (_, false) if first.filled().count() > 1 && first.filled().all(is_name) => {
                return refuse(format!("this looks like a header; leave out {NO_HEADER}"));
            }
            (Some(_), true) if dialect.options.header.is_none() && first.filled().any(is_value) => {
                return refuse(format!(
                    "this looks like a row, and would be taken for the header; give {NO_HEADER}"
                ));
            }
            (None, true) if columns.is_empty() && first.filled().all(is_value) => {
                return refuse(format!("this looks like a row; give {NO_HEADER}, and perhaps {COLUMNS}"));
            }
            (Some(given), _) => given.iter().map(|name| name.trim().into()).collect(),
            (None, true) => first.cells().map(|cell| cell.unwrap_or_default().into()).collect(),
            (None, false) if columns.is_empty() => {
                (1..=first.cells().len()).map(|at| format!("column{at}")).collect()
            }
            (None, false) => columns.iter().map(|column| column.name.clone()).collect(),
        };
        // Some programs end every line with a separator.
        if first.cells().skip(cells.len()).all(|cell| cell.is_none()) {
            cells.resize(cells.len().max(first.cells().len()), String::new());
        }
        let named: Vec<_> = cells.iter().map(|name| !name.trim().is_empty()).collect();
        cells.retain(|name| !name.trim().is_empty());
        Ok(Self { named, names: cells, skips_unnamed: skips_unnamed || columns.is_empty() })
    }

    /// A cell too many or too few means that the others may be in the wrong columns.
    pub fn check(&self, record: &Record) -> Result<(), Fault> {
        let (cells, width) = (record.cells().len(), self.named.len());
        let refuse = |cause| Err(Fault::at(Place::Line(record.line), cause));
        if cells > width {
            let fix = "put quotes around a cell that holds the separator";
            return refuse(format!("the row has {cells} cells but there are {width} columns; {fix}"));
        }
        if self.named[cells..].contains(&true) {
            let fix =
                format!("give each a cell, an empty one for NULL, or name those that it has in {COLUMNS}");
            return refuse(format!("the row has cells for only {cells} of {width} columns; {fix}"));
        }
        let mut unnamed =
            record.cells().zip(&self.named).filter(|(_, named)| !**named && !self.skips_unnamed);
        match unnamed.find_map(|(cell, _)| cell.filter(|text| !text.trim().is_empty())) {
            Some(text) => refuse(format!(
                "{} is in a column with no name; name it, or give {SKIP_UNKNOWN}",
                quoted(text)
            )),
            None => Ok(()),
        }
    }
}
