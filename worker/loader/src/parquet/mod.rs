//! Parquet from any writer.

pub(crate) mod convert;

use std::fmt::Display;
use std::fs::File;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Schema, TimeUnit, TimestampNanosecondType, TimestampSecondType};
use arrow::util::display::array_value_to_string;
use dorsal_model::{ColumnType, TableDefinition};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type as PhysicalType;
use parquet::file::metadata::ParquetMetaData;

use crate::error::{Fault, Place};
use crate::rows::{CHUNK_BYTES, CHUNK_ROWS, Source};
use crate::value::time::SECOND;
use crate::value::{BadValue, Forms};

pub(crate) struct ParquetFile {
    names: Vec<String>,
    reader: ParquetRecordBatchReader,
    /// INT96 reaches further than 64 bits of nanoseconds, where the reader wraps around. So this
    /// reads those columns again, in seconds.
    seconds_reader: Option<ParquetRecordBatchReader>,
    chunk: RecordBatch,
    seconds: Option<RecordBatch>,
    rows_before: u64,
    forms: Forms,
}

fn unreadable(error: impl Display) -> Fault {
    Fault::new(format!("the file is damaged, incomplete or not Parquet ({error})"))
}

impl ParquetFile {
    pub fn open(file: File, forms: Forms) -> Result<Self, Fault> {
        let builder = ParquetRecordBatchReaderBuilder::try_new(file.try_clone()?).map_err(unreadable)?;
        let (schema, rows) = (builder.schema().clone(), chunk_rows(builder.metadata()));
        if schema.fields().is_empty() {
            return Err(Fault::new("the file has no columns"));
        }
        let (mut fields, mut int96) = (schema.fields().to_vec(), Vec::new());
        for (at, (field, stored)) in
            fields.iter_mut().zip(builder.parquet_schema().root_schema().get_fields()).enumerate()
        {
            if let DataType::Timestamp(TimeUnit::Nanosecond, zone) = field.data_type()
                && stored.is_primitive()
                && stored.get_physical_type() == PhysicalType::INT96
            {
                let seconds = DataType::Timestamp(TimeUnit::Second, zone.clone());
                *field = Arc::new(field.as_ref().clone().with_data_type(seconds));
                int96.push(at);
            }
        }
        let mut seconds_reader = None;
        if !int96.is_empty() {
            let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
            let again = ParquetRecordBatchReaderBuilder::try_new_with_options(file, options);
            let again = again
                .map_err(unreadable)?
                .with_projection(ProjectionMask::roots(builder.parquet_schema(), int96));
            seconds_reader = Some(again.with_batch_size(rows).build().map_err(unreadable)?);
        }
        Ok(Self {
            names: schema.fields().iter().map(|field| field.name().clone()).collect(),
            reader: builder.with_batch_size(rows).build().map_err(unreadable)?,
            seconds_reader,
            chunk: RecordBatch::new_empty(schema),
            seconds: None,
            rows_before: 0,
            forms,
        })
    }

    fn seconds(&self, at: usize) -> Option<&ArrayRef> {
        self.seconds.as_ref()?.column_by_name(&self.names[at])
    }
}

/// As many rows as fit in a chunk, going by the row group with the widest.
fn chunk_rows(metadata: &ParquetMetaData) -> usize {
    let widths = metadata.row_groups().iter().map(|group| {
        // A dictionary makes long strings look small. Newer writers also give their decoded size.
        let sizes = group.columns().iter().map(|column| {
            column.uncompressed_size().max(column.unencoded_byte_array_data_bytes().unwrap_or_default())
        });
        sizes.fold(0, i64::saturating_add) / group.num_rows().max(1)
    });
    let widest = usize::try_from(widths.max().unwrap_or_default()).unwrap_or_default();
    (CHUNK_BYTES / widest.max(1)).clamp(1, CHUNK_ROWS)
}

impl Source for ParquetFile {
    fn names(&self) -> &[String] {
        &self.names
    }

    fn advance(&mut self) -> Result<usize, Fault> {
        self.rows_before += self.chunk.num_rows() as u64;
        self.seconds =
            self.seconds_reader.as_mut().and_then(Iterator::next).transpose().map_err(unreadable)?;
        let next = self.reader.next().transpose().map_err(unreadable)?;
        self.chunk = next.unwrap_or_else(|| self.chunk.slice(0, 0));
        Ok(self.chunk.num_rows())
    }

    fn column(&mut self, at: usize, column_type: ColumnType) -> Result<ArrayRef, BadValue> {
        let array = self.chunk.column(at);
        let Some(seconds) = self.seconds(at) else {
            return convert::convert(array, column_type, &self.forms);
        };
        let pairs = seconds
            .as_primitive::<TimestampSecondType>()
            .iter()
            .zip(array.as_primitive::<TimestampNanosecondType>());
        let nanos = pairs.map(|(seconds, wrapped)| {
            let whole = i128::from(seconds?) * SECOND;
            Some(whole + i128::from(wrapped?.wrapping_sub(whole as i64)))
        });
        convert::moments(array, nanos, column_type, &self.forms)
    }

    fn text(&self, at: usize, row: usize) -> Option<String> {
        array_value_to_string(self.seconds(at).unwrap_or(self.chunk.column(at)), row).ok()
    }

    fn place(&self, row: usize) -> Place {
        Place::Row(self.rows_before + row as u64 + 1)
    }

    fn declared(&self, at: usize) -> Option<ColumnType> {
        convert::suiting(self.chunk.column(at).data_type())
    }

    fn notes(&self, _: &TableDefinition) -> Vec<String> {
        Vec::new()
    }
}
