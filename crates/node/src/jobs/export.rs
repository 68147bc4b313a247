//! An export Job on its coordinator: it runs the query, and writes its rows to one of the pool's destinations.

use std::sync::Arc;

use dorsal_error::{Failure, FailureKind, Result};
use dorsal_exec::pace;
use dorsal_export::{ExportError, Exported, Exporter, MEMORY_BYTES};
use dorsal_loader::{StoreError, Stores, without_folder_values};
use dorsal_model::{Attempted, Export, Moment, Wait, as_path_part, fill_parameters};
use dorsal_runtime::Platform;
use dorsal_sql::{Parameters, Script};
use futures::TryStreamExt;

use crate::transaction::Transaction;

pub(crate) struct ExportRunner {
    pub destinations: Stores,
    pub platform: Arc<dyn Platform>,
}

impl ExportRunner {
    /// A second attempt replaces what the first has written. It must be polled on the job's threads.
    pub(super) async fn run(
        &self,
        transaction: &Arc<Transaction>,
        export: Export,
        parameters: &Parameters,
        as_of: Option<Moment>,
    ) -> Result<Attempted<Exported>> {
        let Export { sql, destination, path, format, partition_by } = export;
        let script =
            Script::parse_query(&sql, parameters, "export.sql")?.sorted_by(partition_by.clone()).as_of(as_of);
        let path = fill_parameters(&path, parameters, as_path_part)
            .map_err(|cause| FailureKind::Invalid.because(cause))?;
        if let Some(wait) = transaction.missing_for(&script)? {
            return Ok(Attempted::MustWait(wait));
        }
        let wait = |cause: StoreError| {
            let message = format!("destination {destination}: {}", without_folder_values(&cause.to_string()));
            Ok(Attempted::MustWait(Wait::Destination(message)))
        };
        let unknown = || {
            StoreError::Unreachable(
                "it does not exist in the pool; see the WorkerPool's spec.destinations".into(),
            )
        };
        let opened = self.destinations.get(&destination).ok_or_else(unknown).and_then(|store| store.open());
        let (store, place) = match opened.and_then(|place| Ok((place.writable()?, place))) {
            Ok(opened) => opened,
            Err(cause) => return wait(cause),
        };

        let (mut rows, memory) =
            (transaction.execute(script).await?, transaction.job.threads.reserve("the export's files"));
        memory.try_grow(MEMORY_BYTES)?;
        let attempt = self.platform.unique().simple().to_string();
        let write = async {
            let mut files =
                Exporter::open(store, &path, format, &partition_by, &rows.schema(), attempt).await?;
            transaction.job.progress().has_seen_rows = true;
            while let Some(batch) = rows.try_next().await.map_err(|error| ExportError::Query(error.into()))? {
                files.write(&batch).await?;
                pace::checkpoint().await;
            }
            files.finish().await
        };
        match write.await {
            Err(ExportError::Query(failure)) => Err(failure),
            Ok(exported) => Ok(Attempted::Done(exported)),
            Err(ExportError::Invalid(message)) => Err(Failure::refusal(message)),
            Err(error @ ExportError::Rows(_)) => Err(FailureKind::Invalid.because(error)),
            Err(ExportError::Store(error)) => wait(place.failure("write to", &error)),
        }
    }
}
