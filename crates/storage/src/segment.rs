//! Segments: the sorted Parquet files that hold a partition's rows.
//!
//! Encoding and decoding go a batch at a time and await the caller's `pause` after each, so that
//! neither holds a thread for long.

use std::collections::BTreeSet;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, MutableArrayData, RecordBatch, make_array};
use arrow::compute::{interleave, interleave_record_batch};
use arrow::datatypes::{Schema, SchemaRef};
use bytes::Bytes;
use dorsal_model::{ColumnChange, Keep, PartitionKey, Scalar, TableDefinition};
use dorsal_vector::{CHUNK_BYTES, CHUNK_ROWS, Vector, canonical_nans, ipc};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{DEFAULT_WRITE_BATCH_SIZE, EnabledStatistics, WriterProperties};
use parquet::schema::types::ColumnPath;
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use crate::order::order;
use crate::output::WRITER_COLUMN;
use crate::{
    ColumnStats, FileId, Hidden, KeyIndex, Layout, Positions, REMOVAL_COLUMN, ROW_ID_COLUMN, Result, RowIds,
    StoredFile, TraceStats,
};

pub const BATCH_ROWS: usize = 8192;
pub const MAX_SEGMENT_ROWS: usize = 1 << 20;

/// One column of a segment, in pieces of [`CHUNK_ROWS`] rows. The last piece may be shorter.
pub type DecodedColumn = Arc<[Vector]>;

/// Locates a row among batches: the index of the batch, then the index of the row within the batch.
pub type Position = (usize, usize);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Segment {
    pub file: StoredFile,
    pub partition: PartitionKey,
    /// The rows in the file, with those that have been deleted.
    pub rows: u64,
    /// The size of its rows as plain Arrow arrays, or 0 if that is not known.
    #[serde(default)]
    pub plain_bytes: u64,
    /// Statistics for the table's first columns. The file lacks the later columns, which are all NULL.
    pub columns: Vec<ColumnStats>,
    /// The positions in the file of the columns that the table has dropped since, in ascending order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dropped_columns: Vec<usize>,
    /// If this segment was rewritten from other segments, the combined [origins](Self::origins) of those segments.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rewritten_from: Option<(u64, u64)>,
    /// `None` until the segment is in a table that [numbers its rows](crate::TableChange::numbers_rows).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub row_ids: Option<RowIds>,
    /// The rows of the file that are no longer in the table. The statistics still cover them.
    #[serde(default, skip_serializing_if = "Positions::is_empty")]
    pub deleted: Positions,
    /// Present if the file has the hidden columns of rows that a stream has written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traced: Option<Arc<TraceStats>>,
    /// Only a segment of an earlier state has it. Those rows still count as [live](Self::live_rows).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hidden: Option<Arc<Hidden>>,
}

impl Segment {
    pub fn live_rows(&self) -> u64 {
        self.rows - self.deleted.len()
    }

    pub fn id_range(&self) -> Option<RangeInclusive<u64>> {
        self.row_ids.map(|ids| ids.range(self.rows))
    }

    pub fn live_positions(&self) -> RoaringBitmap {
        let mut all = RoaringBitmap::new();
        all.insert_range(0..self.rows as u32);
        all - &*self.deleted
    }

    /// Whether the file holds deleted rows, or the values of a dropped column.
    pub fn has_leftovers(&self) -> bool {
        !self.deleted.is_empty() || !self.dropped_columns.is_empty()
    }

    /// Whether some of its rows' ids could be among `ids`.
    pub fn may_have_ids(&self, ids: &RangeInclusive<u64>) -> bool {
        self.id_range().is_some_and(|own| own.start() <= ids.end() && ids.start() <= own.end())
    }

    /// The same file, with these rows deleted too.
    pub fn without(&self, positions: &RoaringBitmap) -> Arc<Self> {
        Arc::new(Self { deleted: (&*self.deleted | positions).into(), ..self.clone() })
    }

    /// The same file, with no live rows but those at `positions`.
    pub fn only(&self, positions: &RoaringBitmap) -> Arc<Self> {
        self.without(&(self.live_positions() - positions))
    }

    /// The entry for the same file in a table that had the definition `before`, and has gone through `change`.
    pub fn after(self: &Arc<Self>, change: &ColumnChange, before: &TableDefinition) -> Arc<Self> {
        let mut new = self.clone();
        match (change, before.column_index(change.column()).filter(|&at| at < self.columns.len())) {
            (ColumnChange::Drop(_), Some(at)) => {
                let Self { columns, dropped_columns, .. } = Arc::make_mut(&mut new);
                columns.remove(at);
                dropped_columns.push(position_in_file(at, &self.dropped_columns));
                dropped_columns.sort_unstable();
            }
            (ColumnChange::Widen(wider), Some(at)) => {
                let widened = |value| before.columns[at].column_type.widened(value, wider.column_type);
                Arc::make_mut(&mut new).columns[at].range = self.columns[at]
                    .range
                    .as_ref()
                    .map(|(least, greatest)| (widened(least), widened(greatest)));
            }
            _ => {}
        }
        new
    }

    /// The least and the greatest time in a column of timestamps, in nanoseconds. `None` if all are NULL.
    pub fn times(&self, column: usize) -> Option<(i64, i64)> {
        match self.columns.get(column)?.range.as_ref()? {
            (Scalar::Int(least), Scalar::Int(greatest)) => Some((*least as i64, *greatest as i64)),
            _ => None,
        }
    }

    /// Whether a row of each could have the same values in these columns.
    pub fn may_overlap(&self, other: &Self, columns: &[usize]) -> bool {
        columns.iter().all(|&at| {
            let [own, other] =
                [self, other].map(|segment| segment.columns.get(at).and_then(|stats| stats.range.as_ref()));
            own.zip(other).is_none_or(|(own, other)| overlap(own, other))
        })
    }

    /// The range of snapshots, by sequence number, of the jobs that originally wrote this segment's rows.
    pub fn origins(&self) -> (u64, u64) {
        self.rewritten_from.unwrap_or((self.file.id.base, self.file.id.base))
    }

    /// The range that covers the origins of all `segments`.
    pub fn origins_of(segments: &[Arc<Self>]) -> Option<(u64, u64)> {
        segments.iter().map(|segment| segment.origins()).reduce(span)
    }
}

/// Where a file has the column that comes after `column` others, not counting its [dropped](Segment::dropped_columns) ones.
pub fn position_in_file(column: usize, dropped: &[usize]) -> usize {
    dropped.iter().fold(column, |position, &gap| position + usize::from(gap <= position))
}

/// The rows of one segment, in their order of arrival and not yet copied out of their batches.
pub struct Draft {
    pub layout: Arc<Layout>,
    pub partition: PartitionKey,
    /// They have the table's columns, then any [traces](crate::trace_fields), in a rewrite [`ROW_ID_COLUMN`], and in
    /// an archive [`REMOVAL_COLUMN`].
    pub batches: Arc<[RecordBatch]>,
    /// There must be at least one.
    pub rows: Vec<Position>,
}

impl Draft {
    /// A draft that holds every row of the batches.
    pub fn of_all(layout: Arc<Layout>, partition: PartitionKey, batches: Vec<RecordBatch>) -> Self {
        let rows = batches
            .iter()
            .enumerate()
            .flat_map(|(at, batch)| (0..batch.num_rows()).map(move |row| (at, row)));
        Self { layout, partition, rows: rows.collect(), batches: batches.into() }
    }

    /// If the layout has a key, all but one of each key's rows are marked as deleted.
    pub async fn encode<P: Future<Output = ()>>(
        self,
        id: FileId,
        pause: fn() -> P,
    ) -> Result<(Segment, Bytes)> {
        let (schema, definition) = (self.batches[0].schema_ref(), self.layout.definition());
        let keys = definition.sort_by.iter().rev().filter_map(|name| definition.column_index(name));
        let keys: Vec<_> = keys.collect();
        let order =
            order(self.rows.len(), keys.into_iter().map(|key| self.gather(key, &self.rows)), pause).await?;

        let batches: Vec<_> = self.batches.iter().collect();
        let (bytes, rows) = (
            batches.iter().copied().map(ipc::size).sum::<Result<usize, _>>()?,
            batches.iter().map(|batch| batch.num_rows()).sum::<usize>(),
        );
        let mut encoder = Encoder::new(schema, bytes / rows)?;
        for places in order.chunks(rows_per_step(bytes / rows).min(BATCH_ROWS)) {
            let rows = match *places {
                // A single row may be huge, so it is not copied.
                [only] => {
                    let (batch, row) = self.rows[only as usize];
                    batches[batch].slice(row, 1)
                }
                _ => {
                    let positions: Vec<_> = places.iter().map(|&place| self.rows[place as usize]).collect();
                    interleave_record_batch(&batches, &positions)?
                }
            };
            encoder.write(&rows)?;
            pause().await;
        }
        let repeated = self.repeated_rows(pause).await?;
        let positions = (0..)
            .zip(order)
            .take_while(|_| !repeated.is_empty())
            .filter(|(_, place)| repeated.contains(*place));
        let deleted = positions.map(|(position, _)| position).collect::<RoaringBitmap>().into();
        encoder.finish(id, self.partition).map(|(segment, content)| (Segment { deleted, ..segment }, content))
    }

    /// The places in `self.rows` of the rows that give way to another row with their key.
    async fn repeated_rows<P: Future<Output = ()>>(&self, pause: fn() -> P) -> Result<RoaringBitmap> {
        let Some(key) = self.layout.key() else { return Ok(RoaringBitmap::new()) };
        // The row that stays must come first.
        let place =
            |number: usize| if key.keep == Keep::Last { self.rows.len() - 1 - number } else { number };
        let (mut index, mut repeated) = (KeyIndex::new(&self.layout)?, RoaringBitmap::new());
        for start in (0..self.rows.len()).step_by(BATCH_ROWS) {
            let rows: Vec<_> = (start..self.rows.len().min(start + BATCH_ROWS))
                .map(|number| self.rows[place(number)])
                .collect();
            let columns = self.layout.key_columns().iter().map(|&column| self.gather(column, &rows));
            let numbers = index.insert(&columns.collect::<Result<Vec<_>>>()?)?;
            repeated.extend(numbers.into_iter().map(|number| place(number as usize) as u32));
            pause().await;
        }
        Ok(repeated)
    }

    fn gather(&self, column: usize, rows: &[Position]) -> Result<ArrayRef> {
        let sources: Vec<_> = self.batches.iter().map(|batch| batch.column(column).as_ref()).collect();
        Ok(interleave(&sources, rows)?)
    }
}

/// How many rows of this size to handle at once.
fn rows_per_step(row_bytes: usize) -> usize {
    (CHUNK_BYTES / 4 / row_bytes.max(1)).clamp(1, CHUNK_ROWS)
}

/// Builds a segment from rows that are already in the table's order. It holds only their encoded form.
pub struct Encoder {
    writer: ArrowWriter<Vec<u8>>,
    columns: Vec<ColumnStats>,
    rows: u64,
    plain_bytes: u64,
    has_ids: bool,
    has_traces: bool,
    has_removals: bool,
}

impl Encoder {
    /// `row_bytes` is the average size of a row.
    pub fn new(schema: &SchemaRef, row_bytes: usize) -> Result<Self> {
        let writer = ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties(schema, row_bytes)))?;
        Ok(Self {
            writer,
            columns: vec![ColumnStats::default(); schema.fields().len()],
            rows: 0,
            plain_bytes: 0,
            has_ids: schema.index_of(ROW_ID_COLUMN).is_ok(),
            has_removals: schema.index_of(REMOVAL_COLUMN).is_ok(),
            has_traces: schema.index_of(WRITER_COLUMN).is_ok(),
        })
    }

    pub fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        for (statistics, values) in self.columns.iter_mut().zip(rows.columns()) {
            statistics.include(values);
            self.plain_bytes += values.to_data().get_slice_memory_size()? as u64;
        }
        self.rows += rows.num_rows() as u64;
        Ok(self.writer.write(rows)?)
    }

    pub fn held_bytes(&self) -> usize {
        self.writer.memory_size() + self.writer.bytes_written()
    }

    /// There must be at least one row.
    pub fn finish(self, id: FileId, partition: PartitionKey) -> Result<(Segment, Bytes)> {
        let Self { writer, mut columns, rows, mut plain_bytes, has_ids, has_traces, has_removals } = self;
        columns.pop_if(|_| has_removals);
        let row_ids = match columns.pop_if(|_| has_ids).and_then(|ids| ids.range) {
            Some((Scalar::Int(least), Scalar::Int(greatest))) => {
                plain_bytes -= rows * size_of::<i64>() as u64;
                Some(RowIds::Stored { least: least as u64, greatest: greatest as u64 })
            }
            _ => None,
        };
        let [traces, writers] = [(); 2].map(|()| columns.pop_if(|_| has_traces));
        let traced = writers.zip(traces).map(|(writers, traces)| Arc::new(TraceStats { writers, traces }));
        columns.iter_mut().for_each(ColumnStats::drop_long_range);
        let content = Bytes::from(writer.into_inner()?);
        let file = StoredFile::new(id, &content);
        Ok((
            Segment {
                file,
                partition,
                rows,
                plain_bytes,
                columns,
                dropped_columns: Vec::new(),
                rewritten_from: None,
                row_ids,
                deleted: Positions::default(),
                traced,
                hidden: None,
            },
            content,
        ))
    }
}

/// Integers and times use delta encoding, which is smaller and faster than a dictionary. Parquet's statistics are off,
/// because the commit log already holds statistics for each segment.
///
/// The writer checks a page's size only between its batches, so wide rows get shorter batches. A dictionary would only
/// be one more copy of a huge value.
fn properties(schema: &Schema, row_bytes: usize) -> WriterProperties {
    let all = WriterProperties::builder()
        .set_write_batch_size(rows_per_step(row_bytes).min(DEFAULT_WRITE_BATCH_SIZE))
        .set_dictionary_enabled(row_bytes < CHUNK_BYTES)
        .set_compression(Compression::ZSTD(Default::default()))
        .set_statistics_enabled(EnabledStatistics::None);
    let counted = schema
        .fields()
        .iter()
        .filter(|field| field.data_type().is_integer() || field.data_type().is_temporal());
    let properties = counted.fold(all, |all, field| {
        let path = ColumnPath::new(vec![field.name().clone()]);
        all.set_column_dictionary_enabled(path.clone(), false)
            .set_column_encoding(path, Encoding::DELTA_BINARY_PACKED)
    });
    properties.build()
}

/// Decodes one whole column of a segment's verified content. A file may hold NaNs of any sign and payload, and all of
/// them decode to the canonical NaN.
pub async fn decode_column<P: Future<Output = ()>>(
    content: Bytes,
    column: usize,
    pause: fn() -> P,
) -> Result<DecodedColumn> {
    let file = ParquetRecordBatchReaderBuilder::try_new(content)?;
    let only = ProjectionMask::roots(file.parquet_schema(), [column]);
    let mut pieces = Vec::new();
    for batch in file.with_projection(only).with_batch_size(CHUNK_ROWS).build()? {
        pieces.push(Vector::encode(canonical_nans(&exact_copy(batch?.column(0))?)?)?);
        pause().await;
    }
    Ok(pieces.into())
}

/// Decodes some rows of some columns a few rows at a time, for a segment that is too large to decode whole. Each item has
/// the columns in the order given. `row_bytes` is the average size of the segment's rows.
pub fn decode_rows(
    content: Bytes,
    columns: &[usize],
    rows: Range<usize>,
    row_bytes: usize,
) -> Result<impl Iterator<Item = Result<Vec<Vector>>> + Send + use<>> {
    let file = ParquetRecordBatchReaderBuilder::try_new(content)?;
    let only = ProjectionMask::roots(file.parquet_schema(), columns.iter().copied());
    // The reader gives each column once, in the file's order.
    let read: BTreeSet<_> = columns.iter().collect();
    let places: Vec<_> = columns.iter().map(|column| read.range::<&usize, _>(..column).count()).collect();
    let file = file.with_projection(only).with_offset(rows.start).with_limit(rows.len());
    Ok(file.with_batch_size(rows_per_step(row_bytes)).build()?.map(move |batch| {
        let batch = batch?;
        places.iter().map(|&place| Ok(canonical_nans(batch.column(place))?.into())).collect()
    }))
}

/// Copies the values into buffers of the exact size. The Parquet reader's buffers grow by doubling, and shrinking a
/// buffer in place returns no memory to the allocator.
fn exact_copy(values: &dyn Array) -> Result<ArrayRef> {
    let data = values.to_data();
    let mut copy = MutableArrayData::new(vec![&data], false, data.len());
    copy.try_extend(0, 0, data.len())?;
    Ok(make_array(copy.freeze()))
}

pub(crate) fn overlap<T: Ord>(a: &(T, T), b: &(T, T)) -> bool {
    a.0 <= b.1 && b.0 <= a.1
}

/// The least range that covers both.
pub(crate) fn span<T: Ord>(a: (T, T), b: (T, T)) -> (T, T) {
    (a.0.min(b.0), a.1.max(b.1))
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
