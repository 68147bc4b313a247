//! Turns the columns of a file, in any format, into checked batches of a table.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use dorsal_model::{ColumnType, TableDefinition};
use dorsal_storage::Layout;

use crate::binding::{absent_note, bind};
use crate::error::{Fault, LoadError, Place, quoted};
use crate::value::BadValue;

/// A chunk ends at whichever of these it reaches first.
pub(crate) const CHUNK_ROWS: usize = 8192;
pub(crate) const CHUNK_BYTES: usize = 8 << 20;

/// This also keeps a stray quote from pulling the rest of a large file into memory.
pub(crate) const MAX_ROW_BYTES: usize = 64 << 20;

/// A file that is read a chunk at a time. Rows are numbered within the current chunk.
pub(crate) trait Source: Send {
    fn names(&self) -> &[String];
    /// Reads the next chunk and returns its number of rows, which is 0 only at the end.
    fn advance(&mut self) -> Result<usize, Fault>;
    fn column(&mut self, at: usize, column_type: ColumnType) -> Result<ArrayRef, BadValue>;
    /// The value as the file has it, for messages.
    fn text(&self, at: usize, row: usize) -> Option<String>;
    fn place(&self, row: usize) -> Place;
    /// The type that suits the column, if the file has types.
    fn declared(&self, _at: usize) -> Option<ColumnType> {
        None
    }
    /// What the user should hear of the part read so far.
    fn notes(&self, table: &TableDefinition) -> Vec<String>;
}

/// The rows of one file. Nothing follows an error.
pub struct Rows {
    file: String,
    layout: Arc<Layout>,
    source: Box<dyn Source>,
    binding: Vec<Option<usize>>,
    failed: bool,
}

impl Rows {
    pub(crate) fn new(
        file: &str,
        source: Box<dyn Source>,
        layout: Arc<Layout>,
        skips_unknown: bool,
    ) -> Result<Self, Fault> {
        let binding = bind(source.names(), layout.definition(), skips_unknown).map_err(Fault::new)?;
        Ok(Self { file: file.into(), layout, source, binding, failed: false })
    }

    /// What the user should hear once the file is read, though it is no error.
    pub fn notes(&self) -> Vec<String> {
        let table = self.layout.definition();
        let absent = table.columns.iter().zip(&self.binding).filter(|(_, source)| source.is_none());
        let notes = absent.map(|(column, _)| absent_note(&column.name)).chain(self.source.notes(table));
        notes.map(|note| format!("{} {note}", self.file)).collect()
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>, Fault> {
        let rows = self.source.advance()?;
        if rows == 0 {
            return Ok(None);
        }
        let (table, schema) = (self.layout.definition(), self.layout.schema().clone());
        let (mut arrays, mut refused) = (Vec::new(), Vec::new());
        for (at, column) in table.columns.iter().enumerate() {
            match self.binding[at].map(|source| self.source.column(source, column.column_type)) {
                Some(Ok(array)) => arrays.push(array),
                Some(Err(bad)) => refused.push((at, bad)),
                None => arrays.push(new_null_array(schema.field(at).data_type(), rows)),
            }
        }
        if let Some((at, bad)) = refused.into_iter().min_by_key(|(_, bad)| bad.row) {
            let column = &table.columns[at];
            let text = self.binding[at].and_then(|source| self.source.text(source, bad.row));
            let value = text.map_or_else(|| "the value".into(), |text| quoted(&text));
            let cause = format!("cannot load {value} as {}: {}", column.column_type, bad.cause);
            return Err(self.fault(bad.row, &column.name, cause));
        }
        self.layout.check(&arrays).map_err(|bad| self.fault(bad.row, &bad.column, bad.cause))?;
        RecordBatch::try_new(schema, arrays).map(Some).map_err(Fault::new)
    }

    fn fault(&self, row: usize, column: &str, cause: String) -> Fault {
        Fault { place: Some(self.source.place(row)), column: Some(column.into()), cause }
    }
}

impl Iterator for Rows {
    type Item = Result<RecordBatch, LoadError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.failed {
            return None;
        }
        let batch = self.next_batch().map_err(|fault| LoadError { file: self.file.clone(), fault });
        self.failed = batch.is_err();
        batch.transpose()
    }
}
