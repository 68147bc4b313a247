//! Rows that a client sends as Arrow. They are held to the rules for a Parquet file.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::util::display::array_value_to_string;
use dorsal_model::{ColumnType, TableDefinition};
use dorsal_storage::Layout;

use crate::error::{Fault, LoadError, Place};
use crate::parquet::convert::convert;
use crate::rows::{Rows, Source};
use crate::value::{BadValue, Forms};

const NAME: &str = "the upload";

/// The same rows in the table's schema. `rows_before` numbers them in an error.
pub fn conform(batch: RecordBatch, layout: &Arc<Layout>, rows_before: u64) -> Result<RecordBatch, LoadError> {
    let names = batch.schema_ref().fields().iter().map(|field| field.name().clone()).collect();
    let sent = Box::new(Sent { names, unread: batch.num_rows(), batch, rows_before });
    let mut rows = Rows::new(NAME, sent, layout.clone(), false)
        .map_err(|fault| LoadError { file: NAME.into(), fault })?;
    rows.next().unwrap_or_else(|| Ok(RecordBatch::new_empty(layout.schema().clone())))
}

struct Sent {
    names: Vec<String>,
    batch: RecordBatch,
    unread: usize,
    rows_before: u64,
}

impl Source for Sent {
    fn names(&self) -> &[String] {
        &self.names
    }

    fn advance(&mut self) -> Result<usize, Fault> {
        Ok(std::mem::take(&mut self.unread))
    }

    fn column(&mut self, at: usize, column_type: ColumnType) -> Result<ArrayRef, BadValue> {
        convert(self.batch.column(at), column_type, &Forms::default())
    }

    fn text(&self, at: usize, row: usize) -> Option<String> {
        array_value_to_string(self.batch.column(at), row).ok()
    }

    fn place(&self, row: usize) -> Place {
        Place::Row(self.rows_before + row as u64 + 1)
    }

    fn notes(&self, _: &TableDefinition) -> Vec<String> {
        Vec::new()
    }
}
