//! One Parquet file. Its footer comes last, so a result that fails midway is no valid file.

use std::mem;
use std::sync::Arc;

use anyhow::{Context, Result};
use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use crate::encoder::{Encoder, distinct_names, with_schema};

const ROW_GROUP_BYTES: usize = 32 << 20;
const UNWRITABLE: &str = "cannot write this result as Parquet; cast the column, or use another format";

pub struct Parquet {
    schema: SchemaRef,
    writer: ArrowWriter<Vec<u8>>,
}

impl Parquet {
    pub fn new(schema: &Schema) -> Result<Self> {
        let fields: Vec<_> = distinct_names(schema.fields()).iter().map(|field| portable(field)).collect();
        let schema = Arc::new(Schema::new(fields));
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let writer =
            ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties)).context(UNWRITABLE)?;
        Ok(Self { schema, writer })
    }
}

/// Parquet has no unit of seconds, and other readers would see such columns as plain integers.
fn portable(field: &Field) -> Field {
    field.clone().with_data_type(match field.data_type() {
        DataType::Timestamp(TimeUnit::Second, zone) => {
            DataType::Timestamp(TimeUnit::Millisecond, zone.clone())
        }
        DataType::Time32(TimeUnit::Second) => DataType::Time32(TimeUnit::Millisecond),
        DataType::Date64 => DataType::Timestamp(TimeUnit::Millisecond, None),
        other => other.clone(),
    })
}

impl Encoder for Parquet {
    fn encode(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        self.writer.write(&with_schema(batch, &self.schema)?).context(UNWRITABLE)?;
        if self.writer.memory_size() >= ROW_GROUP_BYTES {
            self.writer.flush()?;
        }
        // The writer tracks its own offsets, so taking the bytes out of its buffer is safe.
        Ok(mem::take(self.writer.inner_mut()))
    }

    fn finish(&mut self) -> Result<Vec<u8>> {
        self.writer.finish()?;
        self.writer.sync()?;
        Ok(mem::take(self.writer.inner_mut()))
    }
}
