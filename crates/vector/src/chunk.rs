//! Some rows of several columns.

use std::ops::Range;

use arrow::array::{BooleanArray, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::FilterBuilder;
use arrow::datatypes::{Field, Fields, Schema, SchemaRef};

use crate::{CHUNK_BYTES, CHUNK_ROWS, Result, Vector, fixed_size};

#[derive(Clone, Debug)]
pub struct Chunk {
    pub columns: Vec<Vector>,
    pub rows: usize,
}

impl From<RecordBatch> for Chunk {
    fn from(batch: RecordBatch) -> Self {
        let (_, columns, rows) = batch.into_parts();
        Self { columns: columns.into_iter().map(Vector::from).collect(), rows }
    }
}

impl Chunk {
    pub fn to_batch(&self, schema: &SchemaRef) -> Result<RecordBatch> {
        let columns = self.columns.iter().map(Vector::flat).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(self.rows));
        RecordBatch::try_new_with_options(schema.clone(), columns, &options)
    }

    /// The rows with a schema of their own, in which columns have no names.
    pub fn to_unnamed_batch(&self) -> Result<RecordBatch> {
        let fields = self.columns.iter().map(|column| Field::new("", column.data_type().clone(), true));
        self.to_batch(&Schema::new(fields.collect::<Fields>()).into())
    }

    pub fn bytes(&self) -> usize {
        self.columns.iter().map(Vector::bytes).sum()
    }

    pub fn slice(&self, rows: Range<usize>) -> Self {
        Self {
            columns: self.columns.iter().map(|column| column.slice(rows.clone())).collect(),
            rows: rows.len(),
        }
    }

    /// About the size of its rows as flat arrays.
    pub fn flat_bytes(&self) -> usize {
        self.columns.iter().map(Vector::flat_bytes).sum()
    }

    /// Whether it is within [`CHUNK_ROWS`] and [`CHUNK_BYTES`].
    pub fn is_bounded(&self) -> bool {
        self.rows <= 1 || (self.rows <= CHUNK_ROWS && self.flat_bytes() <= CHUNK_BYTES)
    }

    /// The rows in order, in chunks that are [bounded](Self::is_bounded).
    pub fn pieces(self) -> impl Iterator<Item = Result<Self>> + Send {
        self.pieces_of(CHUNK_BYTES)
    }

    /// The rows in order. Each piece has at most [`CHUNK_ROWS`], and about `most_bytes` unless it has only one row.
    pub fn pieces_of(self, most_bytes: usize) -> impl Iterator<Item = Result<Self>> + Send {
        (0..self.rows).step_by(CHUNK_ROWS).flat_map(move |start| {
            let part = self.slice(start..self.rows.min(start + CHUNK_ROWS));
            part.ranges_of(most_bytes).into_iter().map(move |rows| {
                let columns = part.columns.iter().map(|column| match rows.len() == part.rows {
                    true => Ok(column.clone()),
                    false => column.compact_slice(rows.clone()),
                });
                Ok(Self { columns: columns.collect::<Result<_>>()?, rows: rows.len() })
            })
        })
    }

    fn ranges_of(&self, most_bytes: usize) -> Vec<Range<usize>> {
        let bytes = self.flat_bytes();
        let varying: Vec<_> =
            self.columns.iter().filter(|column| fixed_size(column.data_type()).is_none()).collect();
        if bytes <= most_bytes || varying.is_empty() {
            let step = self.rows.div_ceil(bytes.div_ceil(most_bytes).max(1));
            return (0..self.rows).step_by(step).map(|start| start..self.rows.min(start + step)).collect();
        }
        let mut sizes =
            vec![self.columns.iter().filter_map(|column| fixed_size(column.data_type())).sum(); self.rows];
        for column in varying {
            sizes.iter_mut().zip(column.row_bytes()).for_each(|(size, more): (&mut usize, _)| *size += more);
        }
        let (mut ranges, mut start, mut bytes) = (Vec::new(), 0, 0);
        for (row, size) in sizes.into_iter().enumerate() {
            if bytes + size > most_bytes && row > start {
                ranges.push(start..row);
                (start, bytes) = (row, 0);
            }
            bytes += size;
        }
        ranges.push(start..self.rows);
        ranges
    }

    pub fn filter(&self, mask: &BooleanBuffer) -> Result<Self> {
        let rows = mask.count_set_bits();
        if rows == self.rows {
            return Ok(self.clone());
        }
        let predicate = FilterBuilder::new(&BooleanArray::new(mask.clone(), None)).optimize().build();
        let columns = self.columns.iter().map(|column| column.filter(mask, &predicate));
        Ok(Self { columns: columns.collect::<Result<_>>()?, rows })
    }

    pub fn take(&self, positions: &UInt32Array) -> Result<Self> {
        let columns = self.columns.iter().map(|column| column.take(positions));
        Ok(Self { columns: columns.collect::<Result<_>>()?, rows: positions.len() })
    }

    /// Puts the parts end to end. There must be one at least.
    pub fn concat(parts: &[Self]) -> Result<Self> {
        let columns = parts[0].columns.iter().enumerate().map(|(at, first)| {
            Vector::concat(&parts.iter().map(|part| &part.columns[at]).collect::<Vec<_>>(), first.data_type())
        });
        Ok(Self { columns: columns.collect::<Result<_>>()?, rows: parts.iter().map(|part| part.rows).sum() })
    }

    /// With more columns for the same rows.
    pub fn with(mut self, more: impl IntoIterator<Item = Vector>) -> Self {
        self.columns.extend(more);
        self
    }
}
