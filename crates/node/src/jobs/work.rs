//! Does the work of a Job that is one transaction: a script, a load, a mapReduce, an export, a backup or a restore.

use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::memory::MemoryStream;
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_export::Exported;
use dorsal_model::{Attempted, LoadCounts, Wait, Work};
use dorsal_sql::Script;
use dorsal_storage::{Ending, Outcome};
use jiff::Timestamp;

use super::export::ExportRunner;
use super::map_reduce::map_reduce;
use super::order::JobOrder;
use super::results::{StoredResult, store_result};
use crate::backup::Backups;
use crate::load::SourceLoader;
use crate::python::PythonRunner;
use crate::transaction::Transaction;

pub(crate) struct WorkRunner {
    pub loader: SourceLoader,
    pub python: PythonRunner,
    pub exports: ExportRunner,
    pub backups: Backups,
    pub max_result_bytes: u64,
}

impl WorkRunner {
    /// Leaves the writes and the stored result in the transaction, uncommitted. It sets `writes` as soon as it knows
    /// whether the Job changes a table. `since` is a time from before the transaction began. It must be polled on the
    /// job's threads.
    pub(super) async fn run(
        self: Arc<Self>,
        transaction: Arc<Transaction>,
        order: JobOrder,
        writes: Arc<OnceLock<bool>>,
        since: Timestamp,
    ) -> Result<Attempted<Outcome>> {
        let (as_of, mut backup) = (order.moment()?, None);
        let moment = as_of.clone();
        let (rows, load) = match order.work {
            Work::Sql(sql) => {
                let script = Script::parse(&sql, &order.parameters)?.as_of(as_of);
                writes.get_or_init(|| script.writes());
                match transaction.missing_for(&script)? {
                    Some(wait) => return Ok(Attempted::MustWait(wait)),
                    None => (transaction.resume(script).await?, None),
                }
            }
            Work::Load(load) => {
                writes.get_or_init(|| true);
                match self.loader.load(&transaction, *load, &order.parameters).await? {
                    Attempted::MustWait(wait) => return Ok(Attempted::MustWait(wait)),
                    Attempted::Done(counts @ LoadCounts { files, bytes, rows, replaced_rows, .. }) => {
                        let row = [
                            ("files", files),
                            ("bytes", bytes),
                            ("rows", rows),
                            ("replaced_rows", replaced_rows),
                        ];
                        (row_about(None, row)?, Some(counts))
                    }
                }
            }
            Work::MapReduce(work) => {
                writes.get_or_init(|| work.into.is_some());
                match map_reduce(&self.python, &transaction, *work, order.parameters, as_of).await? {
                    Attempted::MustWait(wait) => return Ok(Attempted::MustWait(wait)),
                    Attempted::Done(rows) => (rows, None),
                }
            }
            Work::Export(export) => {
                writes.get_or_init(|| false);
                match Box::pin(self.exports.run(&transaction, *export, &order.parameters, as_of)).await? {
                    Attempted::MustWait(wait) => return Ok(Attempted::MustWait(wait)),
                    Attempted::Done(Exported { files, bytes, rows }) => {
                        (row_about(None, [("files", files), ("bytes", bytes), ("rows", rows)])?, None)
                    }
                }
            }
            Work::Backup(work) => {
                writes.get_or_init(|| false);
                let place = format!("destination {}", work.destination);
                let made = match Box::pin(self.backups.take(&transaction, *work, since)).await {
                    Ok(made) => backup.insert(made),
                    Err(failure) => return wait_for(Wait::Destination, &place, failure),
                };
                let counts = [
                    ("files", made.files),
                    ("bytes", made.bytes),
                    ("sent_bytes", made.sent_bytes),
                    ("pruned", made.pruned),
                ];
                (row_about(Some(&made.name), counts)?, None)
            }
            Work::Restore(work) => {
                writes.get_or_init(|| true);
                let place = format!("source {}", work.from.source);
                match Box::pin(self.backups.restore_table(&transaction, *work)).await {
                    Ok(restored) => (row_about(Some(&restored.backup), [("rows", restored.rows)])?, None),
                    Err(failure) => return wait_for(Wait::Source, &place, failure),
                }
            }
            Work::Stream(_) => return Err(FailureKind::Internal.because("a stream is not one transaction")),
        };
        let StoredResult { result, files } =
            store_result(&transaction, rows, order.preview_rows, self.max_result_bytes).await?;
        let ending =
            Ending::Succeeded { result, subtasks: transaction.job.progress().subtasks.clone(), load, files };
        let snapshot = Some(match moment {
            Some(moment) => transaction.sequence_at(&moment).await?,
            None => transaction.ledger.start().sequence,
        });
        Ok(Attempted::Done(Outcome { snapshot, backup, ..Outcome::new(order.name, ending) }))
    }
}

/// A Job waits for a store that cannot be reached.
fn wait_for(wait: fn(String) -> Wait, place: &str, failure: Failure) -> Result<Attempted<Outcome>> {
    match failure.kind {
        FailureKind::Unavailable => Ok(Attempted::MustWait(wait(format!("{place}: {}", failure.brief())))),
        _ => Err(failure),
    }
}

/// One row with the name of any backup, and then the counts.
fn row_about<const N: usize>(
    backup: Option<&str>,
    counts: [(&str, u64); N],
) -> Result<SendableRecordBatchStream> {
    let backup = backup.map(|name| ("backup", Arc::new(StringArray::from(vec![name])) as ArrayRef));
    let counts =
        counts.map(|(name, count)| (name, Arc::new(Int64Array::from(vec![count.cast_signed()])) as ArrayRef));
    let row = RecordBatch::try_from_iter(backup.into_iter().chain(counts))?;
    let schema = row.schema();
    Ok(Box::pin(MemoryStream::try_new(vec![row], schema, None)?))
}
