//! Does the work of a Job that is one transaction: a script, a load, a mapReduce or an export.

use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::memory::MemoryStream;
use dorsal_error::{FailureKind, Result};
use dorsal_export::Exported;
use dorsal_model::{Attempted, LoadCounts, Work};
use dorsal_sql::Script;
use dorsal_storage::Ending;

use super::export::ExportRunner;
use super::map_reduce::map_reduce;
use super::order::JobOrder;
use super::results::{StoredResult, store_result};
use crate::load::SourceLoader;
use crate::python::PythonRunner;
use crate::transaction::Transaction;

pub(crate) struct WorkRunner {
    pub loader: SourceLoader,
    pub python: PythonRunner,
    pub exports: ExportRunner,
    pub max_result_bytes: u64,
}

impl WorkRunner {
    /// Leaves the writes and the stored result in the transaction, uncommitted. It sets `writes` as soon as it knows
    /// whether the Job changes a table. It must be polled on the job's threads.
    pub(super) async fn run(
        self: Arc<Self>,
        transaction: Arc<Transaction>,
        order: JobOrder,
        writes: Arc<OnceLock<bool>>,
    ) -> Result<Attempted<Ending>> {
        let (rows, load) = match order.work {
            Work::Sql(sql) => {
                let script = Script::parse(&sql, &order.parameters)?;
                writes.get_or_init(|| script.writes());
                match transaction.missing_tables(script.tables())? {
                    Some(wait) => return Ok(Attempted::MustWait(wait)),
                    None => (transaction.execute(script).await?, None),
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
                        (counts_as_row(row)?, Some(counts))
                    }
                }
            }
            Work::MapReduce(work) => {
                writes.get_or_init(|| work.into.is_some());
                match map_reduce(&self.python, &transaction, *work, order.parameters).await? {
                    Attempted::MustWait(wait) => return Ok(Attempted::MustWait(wait)),
                    Attempted::Done(rows) => (rows, None),
                }
            }
            Work::Export(export) => {
                writes.get_or_init(|| false);
                match Box::pin(self.exports.run(&transaction, *export, &order.parameters)).await? {
                    Attempted::MustWait(wait) => return Ok(Attempted::MustWait(wait)),
                    Attempted::Done(Exported { files, bytes, rows }) => {
                        (counts_as_row([("files", files), ("bytes", bytes), ("rows", rows)])?, None)
                    }
                }
            }
            Work::Stream(_) => return Err(FailureKind::Internal.because("a stream is not one transaction")),
        };
        let StoredResult { result, files } =
            store_result(&transaction, rows, order.preview_rows, self.max_result_bytes).await?;
        Ok(Attempted::Done(Ending::Succeeded {
            result,
            subtasks: transaction.job.progress().subtasks.clone(),
            load,
            files,
        }))
    }
}

fn counts_as_row<const N: usize>(columns: [(&str, u64); N]) -> Result<SendableRecordBatchStream> {
    let row = RecordBatch::try_from_iter(
        columns
            .map(|(name, count)| (name, Arc::new(Int64Array::from(vec![count.cast_signed()])) as ArrayRef)),
    )?;
    let schema = row.schema();
    Ok(Box::pin(MemoryStream::try_new(vec![row], schema, None)?))
}
