//! Rows as bytes, in Arrow's stream format, which holds every type that SQL can make.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::buffer::Buffer;
use arrow::datatypes::{DataType, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use bytes::Bytes;

use crate::sizes::size_of_values;

pub fn encode(schema: &Schema, batches: &[RecordBatch]) -> Result<Bytes, ArrowError> {
    let mut writer = StreamWriter::try_new(Vec::new(), schema)?;
    batches.iter().try_for_each(|batch| writer.write(&with_own_texts(batch)?))?;
    Ok(writer.into_inner()?.into())
}

/// The writer would copy all the buffers that a column of views shares with its parent.
fn with_own_texts(batch: &RecordBatch) -> Result<RecordBatch, ArrowError> {
    let own = |column: &ArrayRef| -> ArrayRef {
        match column.data_type() {
            DataType::Utf8View => Arc::new(column.as_string_view().gc()),
            DataType::BinaryView => Arc::new(column.as_binary_view().gc()),
            _ => column.clone(),
        }
    };
    let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(batch.schema(), batch.columns().iter().map(own).collect(), &rows)
}

pub fn decode(bytes: Bytes) -> Result<(SchemaRef, Vec<RecordBatch>), ArrowError> {
    let (mut decoder, mut buffer, mut batches) = (StreamDecoder::new(), Buffer::from(bytes), Vec::new());
    while let Some(batch) = decoder.decode(&mut buffer)? {
        batches.push(batch);
    }
    decoder.finish()?;
    Ok((decoder.schema().ok_or(ArrowError::IpcError("the stream has no schema".into()))?, batches))
}

/// The size of the batch's own rows, not of the larger buffers that it may be a slice of.
pub fn size(batch: &RecordBatch) -> Result<usize, ArrowError> {
    Ok(batch.columns().iter().map(|column| size_of_values(column)).sum())
}

/// Slices of the batch, in order, each of at most `most_bytes` or else of one row.
pub fn cut(batch: RecordBatch, most_bytes: usize) -> Result<Vec<RecordBatch>, ArrowError> {
    let (rows, half) = (batch.num_rows(), batch.num_rows() / 2);
    if half == 0 || size(&batch)? <= most_bytes {
        return Ok(vec![batch]);
    }
    Ok([cut(batch.slice(0, half), most_bytes)?, cut(batch.slice(half, rows - half), most_bytes)?].concat())
}

#[cfg(test)]
mod tests {
    use arrow::array::{ListArray, StringViewArray};
    use arrow::buffer::OffsetBuffer;
    use arrow::datatypes::Field;

    use super::*;

    #[test]
    fn a_slice_is_sized_and_written_without_its_parents_values() {
        let texts: ArrayRef = Arc::new(StringViewArray::from_iter_values(vec!["x".repeat(100); 1000]));
        let item = Arc::new(Field::new_list_field(DataType::Utf8View, true));
        let lists = ListArray::new(item, OffsetBuffer::from_lengths([2; 500]), texts.clone(), None);
        let slice = |column| RecordBatch::try_from_iter([("c", column)]).unwrap().slice(7, 3);
        assert_eq!(size(&slice(Arc::new(lists))).unwrap(), 4 * 4 + 6 * 116);
        let texts = slice(texts);
        assert_eq!(size(&texts).unwrap(), 3 * 116);
        let written = encode(&texts.schema(), std::slice::from_ref(&texts)).unwrap();
        assert!(written.len() < 2000, "{} bytes", written.len());
        assert_eq!(decode(written).unwrap().1, [texts]);
    }
}
