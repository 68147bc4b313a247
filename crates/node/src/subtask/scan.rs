//! Reads segments' columns, from the cache if they are there.
//!
//! A column that is not there is decoded whole, and cached. If the job has no room for that, the segment is decoded a few
//! rows at a time instead, and not cached.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, UInt64Array, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};
use datafusion::error::DataFusionError;
use datafusion::execution::memory_pool::MemoryReservation;
use dorsal_cluster::ReplicaStore;
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_exec::{Chunks, Source, pace, paced};
use dorsal_runtime::{JobThreads, MemoryBudget, MemoryLimits};
use dorsal_sql::{Piece, ROW_ID, ROW_NUMBER, Work};
use dorsal_storage::{
    DecodedColumn, Hidden, Positions, RowIds, Segment, StorageError, StoredFile, column_bytes, decode_column,
    decode_rows, position_in_file,
};
use dorsal_vector::{CHUNK_ROWS, Chunk, Vector, canonical_nans, fixed_size};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

/// The positions that stand for the [hidden columns](dorsal_storage::trace_fields) of a stream's output.
pub(crate) const TRACE_COLUMNS: [usize; 2] = [ROW_ID - 2, ROW_ID - 1];

/// The position that stands for an archive's [last column](dorsal_storage::REMOVAL_COLUMN).
pub(crate) const REMOVAL: usize = ROW_ID - 3;

/// What a scan needs to know of a [`Piece`].
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Input {
    scan: usize,
    time_group: u32,
    file: StoredFile,
    rows: Range<usize>,
    columns: usize,
    dropped_columns: Vec<usize>,
    deleted: Positions,
    hidden: Option<Arc<Hidden>>,
    row_ids: Option<RowIds>,
    has_traces: bool,
    /// The rows of the whole segment, and their size in memory.
    segment_rows: usize,
    plain_bytes: usize,
    /// The segment's place among its table's, for a scan that numbers the rows.
    number: u32,
    /// Whether a worker that has no good copy should read another's.
    may_borrow: bool,
}

impl Input {
    pub fn of(Piece { scan, segment, rows, time_group }: &Piece, number: u32, may_borrow: bool) -> Self {
        let (file, columns) = (segment.file.clone(), segment.columns.len());
        let (segment_rows, plain_bytes) =
            (segment.rows as usize, segment.plain_bytes.max(file.bytes) as usize);
        let (scan, time_group, rows) = (*scan, *time_group, rows.clone());
        let (deleted, row_ids) = (segment.deleted.clone(), segment.row_ids);
        Self {
            scan,
            time_group,
            file,
            rows,
            columns,
            dropped_columns: segment.dropped_columns.clone(),
            deleted,
            hidden: segment.hidden.clone(),
            row_ids,
            has_traces: segment.traced.is_some(),
            segment_rows,
            plain_bytes,
            number,
            may_borrow,
        }
    }

    /// The position in the file of a column that is in it.
    fn stored(&self, column: usize) -> Option<usize> {
        let traces = if self.has_traces { &TRACE_COLUMNS[..] } else { &[] };
        let position = match (column, self.row_ids) {
            (ROW_ID, Some(RowIds::Stored { .. })) => Some(self.columns + traces.len()),
            (REMOVAL, _) => Some(self.columns + traces.len() + 1),
            _ if let Some(at) = traces.iter().position(|&trace| trace == column) => Some(self.columns + at),
            _ => (column < self.columns).then_some(column),
        };
        position.map(|position| position_in_file(position, &self.dropped_columns))
    }

    /// The columns that tell which rows are hidden.
    fn telling_columns(&self) -> &'static [usize] {
        match self.hidden.as_deref() {
            Some(Hidden { removed_until: Some(_), .. }) => &[ROW_ID, REMOVAL],
            Some(_) => &[ROW_ID],
            None => &[],
        }
    }

    /// The most that one decoded column of this type can take.
    fn column_bytes(&self, data_type: &DataType) -> usize {
        fixed_size(data_type).map_or(self.plain_bytes, |bytes| bytes * self.segment_rows)
    }
}

#[derive(Clone)]
pub(crate) struct SegmentReader {
    pub replicas: Arc<ReplicaStore>,
    pub budget: Arc<MemoryBudget>,
    pub limits: MemoryLimits,
}

impl SegmentReader {
    /// `columns` has, for each scan, the positions in its table of the columns to read.
    pub fn scan(&self, job: Arc<JobThreads>, columns: Arc<[Vec<usize>]>, inputs: Vec<Input>) -> Scan {
        Scan(Arc::new(Reader { segments: self.clone(), job, columns, inputs, work: Mutex::default() }))
    }

    /// The rows of whole segments, from any worker that has them. `schema` has a field for each of `columns`.
    pub fn read(
        &self,
        job: Arc<JobThreads>,
        segments: &[Arc<Segment>],
        columns: Vec<usize>,
        schema: &SchemaRef,
    ) -> Chunks {
        let whole = |segment: &Arc<Segment>| Piece {
            scan: 0,
            segment: segment.clone(),
            rows: 0..segment.rows as usize,
            time_group: 0,
        };
        let inputs = segments.iter().map(|segment| Input::of(&whole(segment), 0, true)).collect();
        paced(self.scan(job, [columns].into(), inputs).read(0, schema, None))
    }
}

/// The rows of one subtask.
#[derive(Clone)]
pub(crate) struct Scan(Arc<Reader>);

struct Reader {
    segments: SegmentReader,
    job: Arc<JobThreads>,
    columns: Arc<[Vec<usize>]>,
    inputs: Vec<Input>,
    work: Mutex<Work>,
}

enum Column {
    Stored(DecodedColumn),
    /// The column was added to the table after this segment was written.
    Null(ArrayRef),
    /// It comes from [`Opened::streamed`].
    Streamed,
    /// With the number of the segment's first row.
    RowNumbers(u64),
    /// With the id of the segment's first row.
    RowIds(i64),
}

/// A segment while it is being scanned.
struct Opened {
    rows: Range<usize>,
    deleted: Positions,
    /// With it, `columns` ends in the [telling ones](Input::telling_columns).
    hidden: Option<Arc<Hidden>>,
    columns: Vec<Column>,
    schema: SchemaRef,
    /// The columns that are not decoded whole, a few rows at a time.
    streamed: Option<Box<dyn Iterator<Item = Result<Vec<Vector>, StorageError>> + Send>>,
    /// The columns that this scan decoded, since the cache may have had no room for them, and the file that it streams.
    _held: MemoryReservation,
}

impl Scan {
    /// The rows and bytes read so far.
    pub fn work(&self) -> Work {
        *self.0.work.lock()
    }
}

impl Source for Scan {
    fn read(&self, scan: usize, schema: &SchemaRef, time_group: Option<u32>) -> Chunks {
        let wanted = self.0.inputs.iter().filter(|input| {
            input.scan == scan && time_group.is_none_or(|time_group| time_group == input.time_group)
        });
        let (reader, meter, schema) = (self.0.clone(), self.0.clone(), schema.clone());
        let segments = stream::iter(wanted.cloned().collect::<Vec<_>>())
            .then(move |input| reader.clone().open(input, schema.clone()));
        let chunks = segments.map_ok(|segment| stream::iter(segment).err_into());
        let count = move |chunk: &Chunk| {
            let (rows_scanned, bytes_scanned) = (chunk.rows as u64, chunk.bytes() as u64);
            *meter.work.lock() += Work { rows_scanned, bytes_scanned, ..Work::default() };
        };
        chunks.err_into::<DataFusionError>().try_flatten().inspect_ok(count).boxed()
    }

    fn may_have_rows(&self, scan: usize) -> bool {
        self.0.inputs.iter().any(|input| input.scan == scan)
    }

    fn time_groups(&self) -> u32 {
        self.0.inputs.iter().map(|input| input.time_group + 1).max().unwrap_or(1)
    }
}

impl Reader {
    /// The file is read once at most.
    async fn open(self: Arc<Self>, input: Input, mut schema: SchemaRef) -> Result<Opened> {
        let SegmentReader { replicas, budget, limits } = &self.segments;
        let wanted = [&self.columns[input.scan], input.telling_columns()].concat();
        if input.hidden.is_some() {
            let telling =
                input.telling_columns().iter().map(|_| Arc::new(Field::new("", DataType::Int64, false)));
            schema =
                Arc::new(Schema::new(schema.fields().iter().cloned().chain(telling).collect::<Vec<_>>()));
        }
        let read = || match input.may_borrow {
            true => replicas.read_anywhere(&input.file).left_future(),
            false => replicas.read_local(&input.file).right_future(),
        };
        if wanted.iter().all(|&column| input.stored(column).is_none()) && !replicas.has(input.file.id) {
            // A bare count needs no file, but it too must come from a worker that holds the rows.
            read().await?;
        }
        let (content, held) = (OnceCell::new(), self.job.reserve("decoded columns"));
        let content = async || content.get_or_try_init(read).await.cloned();
        let (mut columns, mut streamed) = (Vec::new(), Vec::new());
        for (&column, field) in wanted.iter().zip(schema.fields()) {
            let Some(column) = input.stored(column) else {
                columns.push(match (column, input.row_ids) {
                    (ROW_NUMBER, _) => Column::RowNumbers(u64::from(input.number) << 32),
                    (ROW_ID, Some(RowIds::From(first))) => Column::RowIds(first.cast_signed()),
                    _ => Column::Null(new_null_array(field.data_type(), 1)),
                });
                continue;
            };
            // The error is `None` if there is no room to decode the column.
            let decode = async {
                let (before, bytes) = (held.size(), input.column_bytes(field.data_type()));
                if bytes > limits.whole_column_bytes() || held.try_grow(bytes).is_err() {
                    return Err(None);
                }
                let values =
                    decode_column(content().await?, column, pace::checkpoint).await.map_err(Failure::from)?;
                held.resize(before + column_bytes(&values));
                Ok(values)
            };
            columns.push(match budget.cache.column(input.file.id, column, decode).await {
                Ok(values) => Column::Stored(values),
                Err(Some(failure)) => return Err(failure),
                Err(None) => {
                    streamed.push(column);
                    Column::Streamed
                }
            });
        }
        let mut opened = Opened {
            rows: input.rows.clone(),
            deleted: input.deleted.clone(),
            hidden: input.hidden.clone(),
            columns,
            schema,
            streamed: None,
            _held: held,
        };
        if !streamed.is_empty() {
            opened._held.grow(input.file.bytes as usize);
            let row_bytes = input.plain_bytes / input.segment_rows;
            opened.streamed =
                Some(Box::new(decode_rows(content().await?, &streamed, input.rows.clone(), row_bytes)?));
        }
        Ok(opened)
    }
}

impl Iterator for Opened {
    type Item = Result<Chunk>;

    fn next(&mut self) -> Option<Result<Chunk>> {
        let chunks = std::iter::from_fn(|| (!self.rows.is_empty()).then(|| self.next_chunk()));
        chunks.into_iter().find(|chunk| !chunk.as_ref().is_ok_and(|chunk| chunk.rows == 0))
    }
}

impl Opened {
    fn next_chunk(&mut self) -> Result<Chunk> {
        let streamed = self.streamed.as_mut().and_then(Iterator::next).transpose()?.unwrap_or_default();
        let start = self.rows.start;
        let rows = streamed.first().map_or(CHUNK_ROWS.min(self.rows.len()), Vector::rows);
        self.rows.start += rows;
        let mut streamed = streamed.into_iter();
        let columns = self.columns.iter().map(|column| match column {
            Column::Stored(pieces) => rows_of(pieces, start..start + rows),
            Column::Streamed => {
                streamed.next().ok_or_else(|| FailureKind::Internal.because("a segment has too few rows"))
            }
            Column::Null(null) => Ok(Vector::constant(null.clone(), rows)),
            Column::RowNumbers(first) => Ok(Vector::from(Arc::new(UInt64Array::from_iter_values(
                (first + start as u64..).take(rows),
            )) as ArrayRef)),
            Column::RowIds(first) => Ok(Vector::from(Arc::new(Int64Array::from_iter_values(
                (first + start as i64..).take(rows),
            )) as ArrayRef)),
        });
        let columns =
            columns.zip(self.schema.fields()).map(|(values, field)| widened(values?, field.data_type()));
        let mut chunk = Chunk { columns: columns.collect::<Result<_>>()?, rows };
        let shown = self.hidden.as_deref().map(|hidden| take_shown(hidden, &mut chunk)).transpose()?;
        Ok(
            match self
                .deleted
                .others(start, rows)
                .into_iter()
                .chain(shown)
                .reduce(|live, shown| &live & &shown)
            {
                Some(live) => chunk.filter(&live)?,
                None => chunk,
            },
        )
    }
}

/// Takes the telling columns off the chunk, and says for each row whether it is to be seen.
fn take_shown(hidden: &Hidden, chunk: &mut Chunk) -> Result<BooleanBuffer> {
    let telling =
        chunk.columns.split_off(chunk.columns.len() - 1 - usize::from(hidden.removed_until.is_some()));
    let (ids, removals) = (telling[0].flat()?, telling[telling.len() - 1].flat()?);
    let [ids, removals] = [&ids, &removals].map(|values| values.as_primitive::<Int64Type>().values());
    Ok(BooleanBuffer::collect_bool(chunk.rows, |at| {
        !hidden.hides(ids[at].cast_unsigned(), removals[at].cast_unsigned())
    }))
}

/// A file keeps the type that a column had when the file was written, and so does the cache.
fn widened(values: Vector, data_type: &DataType) -> Result<Vector> {
    if values.data_type() == data_type {
        return Ok(values);
    }
    Ok(Vector::new(canonical_nans(&cast(values.values(), data_type)?)?, values.index().clone()))
}

/// The rows are exactly one of the pieces, unless another column of the segment is streamed.
fn rows_of(pieces: &DecodedColumn, rows: Range<usize>) -> Result<Vector> {
    let parts = (rows.start / CHUNK_ROWS..rows.end.div_ceil(CHUNK_ROWS)).map(|at| {
        let (piece, first) = (&pieces[at], at * CHUNK_ROWS);
        let within = rows.start.saturating_sub(first)..piece.rows().min(rows.end - first);
        if within.len() == piece.rows() { piece.clone() } else { piece.slice(within) }
    });
    let parts: Vec<_> = parts.collect();
    Ok(Vector::concat(&parts.iter().collect::<Vec<_>>(), parts[0].data_type())?)
}
