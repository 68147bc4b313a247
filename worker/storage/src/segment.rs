//! Segments: the sorted Parquet files that hold a partition's rows.
//!
//! Encoding and decoding go a batch at a time and await the caller's `pause` after each, so that
//! neither holds a thread for long.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::compute::{SortOptions, interleave, interleave_record_batch};
use arrow::row::{RowConverter, Rows, SortField};
use bytes::Bytes;
use dorsal_model::{PartitionKey, Scalar};
use dorsal_vector::{CHUNK_ROWS, Vector};
use itertools::Itertools;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use serde::{Deserialize, Serialize};

use crate::{FileId, Layout, Result, StoredFile, scalar_at};

pub const BATCH_ROWS: usize = 8192;

/// Longer values are left out of statistics, which every worker keeps in memory.
const MAX_STATISTIC_BYTES: usize = 128;

/// One column of a segment, in pieces of [`CHUNK_ROWS`] but for the last.
pub type DecodedColumn = Arc<[Vector]>;

/// A row among some batches: its batch, and its place in that.
pub type Position = (usize, usize);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Segment {
    pub file: StoredFile,
    pub partition: PartitionKey,
    pub rows: u64,
    /// One for each column that the table had at the time. Columns appended since are all NULL.
    pub columns: Vec<ColumnStats>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ColumnStats {
    pub nulls: u64,
    /// The least and the greatest value, if known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub range: Option<(Scalar<'static>, Scalar<'static>)>,
}

/// The rows of one segment, in their order of arrival and not yet copied out of their batches.
pub struct Draft {
    pub layout: Arc<Layout>,
    pub partition: PartitionKey,
    pub batches: Arc<[RecordBatch]>,
    /// There must be at least one.
    pub rows: Vec<Position>,
}

impl Draft {
    pub async fn encode<P: Future<Output = ()>>(
        self,
        id: FileId,
        pause: fn() -> P,
    ) -> Result<(Segment, Bytes)> {
        let properties = WriterProperties::builder().set_compression(Compression::ZSTD(Default::default()));
        let mut writer =
            ArrowWriter::try_new(Vec::new(), self.layout.schema().clone(), Some(properties.build()))?;
        let mut columns = vec![ColumnStats::default(); self.layout.schema().fields().len()];
        let batches: Vec<_> = self.batches.iter().collect();
        for positions in self.sorted(pause).await?.chunks(BATCH_ROWS) {
            let rows = interleave_record_batch(&batches, positions)?;
            columns
                .iter_mut()
                .zip(rows.columns())
                .for_each(|(statistics, values)| statistics.include(values));
            writer.write(&rows)?;
            pause().await;
        }
        columns.iter_mut().for_each(ColumnStats::drop_long_range);
        let content = Bytes::from(writer.into_inner()?);
        let file = StoredFile::new(id, &content);
        Ok((Segment { file, partition: self.partition, rows: self.rows.len() as u64, columns }, content))
    }

    /// Ascending, with NULL last. Ties keep their order of arrival.
    async fn sorted<P: Future<Output = ()>>(&self, pause: fn() -> P) -> Result<Vec<Position>> {
        let definition = self.layout.definition();
        let sort_by: Vec<_> =
            definition.sort_by.iter().filter_map(|name| definition.column_index(name)).collect();
        if sort_by.is_empty() {
            return Ok(self.rows.clone());
        }
        let options = SortOptions { descending: false, nulls_first: false };
        let field = |&column: &usize| {
            SortField::new_with_options(self.layout.schema().field(column).data_type().clone(), options)
        };
        let converter = RowConverter::new(sort_by.iter().map(field).collect())?;

        let mut runs: Vec<(Rows, Vec<usize>)> = Vec::new();
        for positions in self.rows.chunks(BATCH_ROWS) {
            let keys = converter.convert_columns(&self.gather(&sort_by, positions)?)?;
            let order = (0..positions.len()).sorted_by_key(|&row| keys.row(row)).collect();
            runs.push((keys, order));
            pause().await;
        }
        let mut merged = merge(&runs);
        let mut sorted = Vec::with_capacity(self.rows.len());
        while sorted.len() < self.rows.len() {
            sorted.extend(merged.by_ref().take(BATCH_ROWS).map(|arrival| self.rows[arrival]));
            pause().await;
        }
        Ok(sorted)
    }

    fn gather(&self, columns: &[usize], positions: &[Position]) -> Result<Vec<ArrayRef>> {
        let gather = |&column: &usize| {
            let sources: Vec<_> = self.batches.iter().map(|batch| batch.column(column).as_ref()).collect();
            Ok(interleave(&sources, positions)?)
        };
        columns.iter().map(gather).collect()
    }
}

/// Merges runs of [`BATCH_ROWS`] keys, each with its order. Gives each row's number across all runs.
fn merge(runs: &[(Rows, Vec<usize>)]) -> impl Iterator<Item = usize> + Send {
    let runs = runs.iter().enumerate();
    let runs = runs
        .map(|(run, (keys, order))| order.iter().map(move |&row| (keys.row(row), run * BATCH_ROWS + row)));
    runs.kmerge().map(|(_, arrival)| arrival)
}

/// Decodes one whole column of a segment's verified content.
pub async fn decode_column<P: Future<Output = ()>>(
    content: Bytes,
    column: usize,
    pause: fn() -> P,
) -> Result<DecodedColumn> {
    let file = ParquetRecordBatchReaderBuilder::try_new(content)?;
    let only = ProjectionMask::roots(file.parquet_schema(), [column]);
    let mut pieces = Vec::new();
    for batch in file.with_projection(only).with_batch_size(CHUNK_ROWS).build()? {
        let mut piece = batch?.into_parts().1.remove(0);
        piece.shrink_to_fit();
        pieces.push(Vector::encode(piece)?);
        pause().await;
    }
    Ok(pieces.into())
}

impl ColumnStats {
    fn include(&mut self, column: &dyn Array) {
        self.nulls += column.null_count() as u64;
        let so_far: Option<(Scalar<'_>, Scalar<'_>)> = self.range.take();
        let earlier = so_far.into_iter().flat_map(|(least, greatest)| [least, greatest]);
        let values = (0..column.len()).filter_map(|row| scalar_at(column, row));
        let range = values.chain(earlier).minmax().into_option();
        self.range = range.map(|(least, greatest)| (least.into_owned(), greatest.into_owned()));
    }

    fn drop_long_range(&mut self) {
        let is_long = |value: &Scalar<'_>| match value {
            Scalar::Int(_) => false,
            Scalar::Text(text) => text.len() > MAX_STATISTIC_BYTES,
            Scalar::Bytes(bytes) => bytes.len() > MAX_STATISTIC_BYTES,
        };
        self.range.take_if(|(least, greatest)| is_long(least) || is_long(greatest));
    }
}

#[cfg(test)]
mod tests {
    use futures::executor::block_on;

    use super::*;
    use crate::fixtures::{encode, no_pause, rows};

    #[test]
    fn rows_are_sorted_and_ties_keep_their_order() {
        let names = ["b", "c", "a"];
        let arriving: Vec<_> = (0..20_000).rev().map(|id| (Some(id), Some(names[id as usize % 3]))).collect();
        let (segment, content) = encode(&arriving);

        let mut sorted = arriving;
        sorted.sort_by_key(|(_, name)| *name);
        let decoded =
            [0, 1].map(|column| block_on(decode_column(content.clone(), column, no_pause)).unwrap());
        for (piece, expected) in sorted.chunks(CHUNK_ROWS).enumerate() {
            assert_eq!(decoded.each_ref().map(|column| column[piece].flat().unwrap()), *rows(expected));
        }
        assert_eq!(segment.columns[0].range, Some((Scalar::Int(0), Scalar::Int(19_999))));
        assert_eq!(segment.columns[1].range, Some((Scalar::Text("a".into()), Scalar::Text("c".into()))));
    }

    #[test]
    fn long_text_has_no_statistics() {
        let (segment, _) = encode(&[(Some(1), Some("a")), (Some(2), Some(&"z".repeat(200)))]);
        assert_eq!(segment.columns[1].range, None);
    }
}
