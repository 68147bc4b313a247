//! `dorsal load`: streams files to a worker, which commits all their rows or none.
//!
//! The worker commits only when it gets the end marker, which is sent only after every row was read without error.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use arrow::array::RecordBatch;
use arrow_flight::encode::FlightDataEncoderBuilder;
use dorsal_crds::model::{Column, TableDefinition, table_name};
use dorsal_loader::Reader;
use dorsal_protocol::{IfExists, LoadOptions, flight};
use dorsal_storage::Layout;
use futures::{StreamExt, TryStreamExt};
use indicatif::{ProgressBar, ProgressStyle};
use tempfile::NamedTempFile;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::reading;
use super::reading::{ReadingArgs, STANDARD_INPUT};
use crate::client::{ConnectionLost, TargetArgs};
use crate::output;

#[derive(clap::Args)]
pub struct LoadArgs {
    /// The table, by its resource name or its SQL name
    table: String,
    /// Files of CSV, JSON, Parquet, Feather or Excel, folders of them, or - for standard input. Columns are matched by name
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Make the table, with the columns and types that the files have
    #[arg(long, conflicts_with = "replace")]
    create: bool,
    /// Swap the rows that match this SQL condition for the files' rows, which must all match it
    #[arg(long, value_name = "PREDICATE")]
    replace: Option<String>,
    /// A name for this load. If the table has taken a load of that name, nothing is loaded
    #[arg(long)]
    id: Option<String>,
    /// Leave out the files' columns that the table lacks
    #[arg(long)]
    skip_unknown_columns: bool,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    reading: ReadingArgs,
}

struct Files {
    paths: Vec<PathBuf>,
    reader: Reader,
    /// The content of those that can be read only once, if they must be read twice.
    copies: HashMap<PathBuf, NamedTempFile>,
}

pub async fn run(args: LoadArgs) -> Result<()> {
    let terms = LoadOptions {
        table: table_name(&args.table),
        id: args.id,
        replace: args.replace,
        creates: args.create,
        if_exists: if args.create { IfExists::Fail } else { IfExists::Append },
    };
    let reader = args.reading.reader(args.skip_unknown_columns)?.replacing(terms.replace.is_some());
    let mut connection = args.target.connect().await?;
    let existing = if args.create { None } else { Some(connection.describe(&terms.table).await?) };
    let paths = reading::files(&args.files).context("nothing was loaded")?;
    let mut files = Files { paths, reader, copies: HashMap::new() };
    let layout =
        Arc::new(Layout::new(existing.map_or_else(|| files.infer().context("nothing was loaded"), Ok)?)?);
    files.check(&layout).context("nothing was loaded")?;

    let (batch_sender, batches) = mpsc::channel(2);
    let mut messages = FlightDataEncoderBuilder::new()
        .with_flight_descriptor(Some(flight::load(&terms)))
        .with_schema(layout.schema().clone())
        .build(ReceiverStream::new(batches).map(Ok));
    let progress = progress()?;
    let shown = progress.clone();
    let reader = tokio::task::spawn_blocking(move || files.read(&layout, &batch_sender, &shown));

    let (wire, outgoing) = mpsc::channel(2);
    let (mut may_commit, mut bad_file) = (false, None);
    let upload = async {
        // A send fails only when the call has ended, and the call's result then gives the reason.
        while let Some(message) = messages.try_next().await? {
            if wire.send(message).await.is_err() {
                return Ok(Vec::new());
            }
        }
        // Close the call cleanly, or the worker would list this failed load as cancelled.
        let Ok(notes) = reader.await?.map_err(|error| bad_file = Some(error)) else {
            drop(wire);
            return Ok(Vec::new());
        };
        progress.set_message("committing");
        may_commit = wire.send(flight::end_of_load()).await.is_ok();
        drop(wire);
        Ok(notes)
    };
    let ended = tokio::try_join!(biased; upload, connection.put(ReceiverStream::new(outgoing)));
    progress.finish_and_clear();
    match bad_file.map_or(ended, Err) {
        Ok((notes, counts)) => {
            if !counts.repeated {
                reading::remark_on(&notes);
            }
            output::note(format_args!("{}: {counts}", terms.table));
            Ok(())
        }
        Err(error) if !may_commit => Err(error.context("nothing was loaded")),
        Err(error) if error.is::<ConnectionLost>() => Err(match terms.id {
            Some(_) => anyhow!("{error}; repeat the command, which loads nothing if this load was committed"),
            None => anyhow!(
                "{error}; the load may have been committed, so see system.commits before you repeat it"
            ),
        }),
        Err(error) => Err(error),
    }
}

/// It shows only on a terminal.
fn progress() -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{spinner} {human_pos} rows in {elapsed}, {msg}")?;
    let progress = ProgressBar::new_spinner().with_style(style);
    progress.enable_steady_tick(Duration::from_millis(200));
    Ok(progress)
}

/// A pipe can be read only once.
fn is_pipe(path: &Path) -> bool {
    path == STANDARD_INPUT || (path.exists() && !path.is_file())
}

impl Files {
    fn open(&self, path: &Path) -> Result<File> {
        self.copies.get(path).map_or_else(|| reading::open(path), |copy| Ok(copy.reopen()?))
    }

    /// The columns of a new table. The worker chooses its layout.
    fn infer(&mut self) -> Result<TableDefinition> {
        for path in self.paths.iter().filter(|path| is_pipe(path)) {
            let mut copy = NamedTempFile::new().context("cannot make a temporary file")?;
            std::io::copy(&mut reading::open(path)?, &mut copy)
                .with_context(|| format!("cannot copy {}", reading::name(path)))?;
            self.copies.insert(path.clone(), copy);
        }
        let columns = reading::infer(&self.reader, &self.paths, |path| self.open(path))?;
        let columns = columns.into_iter().map(|column| Column { nullable: true, ..column }).collect();
        Ok(TableDefinition { columns, ..TableDefinition::default() })
    }

    /// Checks every file's name and header before any upload starts.
    fn check(&self, layout: &Arc<Layout>) -> Result<()> {
        let (mut seen, names) =
            (HashSet::new(), self.paths.iter().map(|path| reading::name(path)).collect::<Vec<_>>());
        for (path, name) in self.paths.iter().zip(&names) {
            if !is_pipe(path) {
                self.reader.rows(name, reading::open(path)?, layout.clone())?;
            }
            let is_first = seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone()));
            ensure!(is_first, "{name} is named twice, which would load its rows twice");
        }
        Ok(self.reader.check_names(names.iter().map(String::as_str))?)
    }

    /// Succeeds, with the loader's notes, only if every row of every file went into `batches`.
    fn read(
        &self,
        layout: &Arc<Layout>,
        batches: &mpsc::Sender<RecordBatch>,
        progress: &ProgressBar,
    ) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        for (path, number) in self.paths.iter().zip(1..) {
            progress.set_message(format!("file {number} of {}", self.paths.len()));
            let mut rows = self.reader.rows(&reading::name(path), self.open(path)?, layout.clone())?;
            for batch in &mut rows {
                let batch = batch?;
                progress.inc(batch.num_rows() as u64);
                batches.blocking_send(batch)?;
            }
            notes.extend(rows.notes());
        }
        Ok(notes)
    }
}
