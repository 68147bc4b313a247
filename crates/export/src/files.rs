//! Writes an export's rows to files, one file at a time.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::partition;
use arrow::datatypes::{Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use dorsal_error::Failure;
use dorsal_model::ExportFormat;
use object_store::ObjectStore;
use object_store::buffered::BufWriter;
use object_store::path::Path;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::io::AsyncWriteExt;

use crate::csv::{Audience, Csv};
use crate::encoder::Encoder;
use crate::folder::Folder;
use crate::parquet::Parquet;

/// About what an export holds: a row group, and the parts of an upload.
pub const MEMORY_BYTES: usize = 64 << 20;
/// S3 moves a file by copying it, and copies 5 GiB at most.
const MOST_PART_BYTES: u64 = 1 << 30;
const MOST_FILES: usize = 50_000;
const NULL_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    /// The Job is wrong. The message quotes no row.
    #[error("{0}")]
    Invalid(String),
    /// For the caller, whose query has failed.
    #[error(transparent)]
    Query(Failure),
    /// The format cannot hold a column or a value.
    #[error("{0:#}")]
    Rows(#[from] anyhow::Error),
    #[error(transparent)]
    Store(#[from] object_store::Error),
}

impl From<ArrowError> for ExportError {
    fn from(error: ArrowError) -> Self {
        Self::Rows(error.into())
    }
}

type Result<T> = std::result::Result<T, ExportError>;

#[derive(Clone, Copy, Default)]
pub struct Exported {
    pub files: u64,
    pub bytes: u64,
    pub rows: u64,
}

pub struct Exporter {
    store: Arc<dyn ObjectStore>,
    path: Path,
    format: ExportFormat,
    attempt: String,
    /// The positions of the partition columns, and of the columns in the files.
    keys: Vec<usize>,
    kept: Vec<usize>,
    columns: Schema,
    open: Option<OpenFile>,
    /// Where each staged file is to go.
    parts: Vec<Path>,
    taken: HashSet<Path>,
    counts: Exported,
}

struct OpenFile {
    partition: String,
    /// Its place among the partition's files.
    number: usize,
    encoder: Box<dyn Encoder>,
    upload: BufWriter,
    bytes: u64,
}

impl Exporter {
    /// `attempt` must differ from that of any other export. It finds what is wrong before any row is written.
    pub async fn open(
        store: Arc<dyn ObjectStore>,
        path: &str,
        format: Option<ExportFormat>,
        partition_by: &[String],
        schema: &SchemaRef,
        attempt: String,
    ) -> Result<Self> {
        let invalid = ExportError::Invalid;
        let is_csv = path.to_lowercase().ends_with(".csv");
        let format = format.unwrap_or(if is_csv { ExportFormat::Csv } else { ExportFormat::Parquet });
        let path = (Path::parse(path).ok().filter(|parsed| !parsed.is_root() && !path.starts_with('/')))
            .ok_or_else(|| {
                invalid(format!("the path {path:?} must name a file or a folder within the destination"))
            })?;
        let find = |name| {
            schema
                .index_of(name)
                .map_err(|_| invalid(format!("the query has no column {name} to partition by")))
        };
        let keys = partition_by.iter().map(|name| find(name)).collect::<Result<Vec<_>>>()?;
        let kept: Vec<_> = (0..schema.fields().len()).filter(|at| !keys.contains(at)).collect();
        if kept.is_empty() || kept.len() + keys.len() != schema.fields().len() {
            return Err(invalid(
                "partitionBy must name each column once, and leave one for the files".into(),
            ));
        }
        let (columns, (open, parts, taken, counts)) = (schema.project(&kept)?, Default::default());
        let mut exporter =
            Self { store, path, format, attempt, keys, kept, columns, open, parts, taken, counts };
        if exporter.keys.is_empty() {
            exporter.open = Some(exporter.file(exporter.path.clone(), String::new(), 0)?);
        } else {
            check_is_replaceable(exporter.folder()).await?;
        }
        Ok(exporter)
    }

    /// The rows of a partition must come together.
    pub async fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        self.counts.rows += rows.num_rows() as u64;
        if self.keys.is_empty() {
            return self.append(rows).await;
        }
        let keys = rows.project(&self.keys)?;
        for run in partition(keys.columns())?.ranges() {
            let partition = folders_of(&keys, run.start)?;
            let open = self.open.as_ref().filter(|open| open.partition == partition);
            match open.map(|open| (open.bytes, open.number)) {
                None => self.begin_part(partition, 0).await?,
                Some((MOST_PART_BYTES.., number)) => self.begin_part(partition, number + 1).await?,
                Some(_) => {}
            }
            self.append(&rows.project(&self.kept)?.slice(run.start, run.len())).await?;
        }
        Ok(())
    }

    pub async fn finish(mut self) -> Result<Exported> {
        self.close().await?;
        if !self.keys.is_empty() {
            check_is_replaceable(self.folder()).await?;
            self.folder().publish(&self.parts).await?;
        }
        Ok(self.counts)
    }

    fn folder(&self) -> Folder<'_> {
        let extension = if self.format == ExportFormat::Csv { "csv" } else { "parquet" };
        Folder { store: &*self.store, path: &self.path, extension, attempt: &self.attempt }
    }

    async fn begin_part(&mut self, partition: String, number: usize) -> Result<()> {
        self.close().await?;
        if self.parts.len() == MOST_FILES {
            return Err(ExportError::Invalid(format!(
                "an export may have {MOST_FILES} files at most; partition more coarsely"
            )));
        }
        let (staged, part) =
            (self.folder().staged(self.parts.len()), self.folder().part(&partition, number)?);
        // Values that differ may be spelt alike, as the text that stands for NULL is.
        if !self.taken.insert(part.clone()) {
            return Err(ExportError::Invalid(
                "two values of partitionBy would share a folder; partition by other columns".into(),
            ));
        }
        self.parts.push(part);
        self.open = Some(self.file(staged, partition, number)?);
        Ok(())
    }

    fn file(&self, path: Path, partition: String, number: usize) -> Result<OpenFile> {
        let encoder: Box<dyn Encoder> = match self.format {
            ExportFormat::Csv => Box::new(Csv::new(&self.columns, Audience::Programs)),
            ExportFormat::Parquet => Box::new(Parquet::new(&self.columns)?),
        };
        let upload = BufWriter::new(self.store.clone(), path).with_max_concurrency(2);
        Ok(OpenFile { partition, number, encoder, upload, bytes: 0 })
    }

    async fn append(&mut self, rows: &RecordBatch) -> Result<()> {
        let Some(open) = &mut self.open else { return Ok(()) };
        let bytes = open.encoder.encode(rows)?;
        open.bytes += bytes.len() as u64;
        Ok(open.upload.put(bytes.into()).await?)
    }

    async fn close(&mut self) -> Result<()> {
        let Some(OpenFile { mut encoder, mut upload, bytes, .. }) = self.open.take() else { return Ok(()) };
        let last = encoder.finish()?;
        (self.counts.files, self.counts.bytes) =
            (self.counts.files + 1, self.counts.bytes + bytes + last.len() as u64);
        upload.put(last.into()).await?;
        let failed = |error: std::io::Error| {
            error.downcast().unwrap_or_else(|other| object_store::Error::Generic {
                store: "the destination",
                source: other.into(),
            })
        };
        Ok(upload.shutdown().await.map_err(failed)?)
    }
}

async fn check_is_replaceable(folder: Folder<'_>) -> Result<()> {
    match folder.is_replaceable().await? {
        true => Ok(()),
        false => Err(ExportError::Invalid(format!(
            "the folder {} has files that no export wrote; remove them, or choose another path",
            folder.path
        ))),
    }
}

/// The `key=value` folders of a row, as Hive names them.
fn folders_of(keys: &RecordBatch, row: usize) -> Result<String> {
    let (options, mut folders) = (FormatOptions::new().with_display_error(false), Vec::new());
    for (field, values) in keys.schema_ref().fields().iter().zip(keys.columns()) {
        let value = match values.logical_nulls().is_some_and(|nulls| nulls.is_null(row)) {
            true => NULL_FOLDER.into(),
            false => ArrayFormatter::try_new(values, &options)?.value(row).try_to_string()?,
        };
        folders.push(format!(
            "{}={}",
            utf8_percent_encode(field.name(), ESCAPED),
            utf8_percent_encode(&value, ESCAPED)
        ));
    }
    Ok(folders.join("/"))
}
