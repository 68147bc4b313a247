//! A Job's load from one of the pool's sources, on its coordinator.

use std::sync::Arc;

use dorsal_cluster::Membership;
use dorsal_error::{FailureKind, Result};
use dorsal_loader::{StoreError, as_pattern_part, failure_naming_files, without_folder_values};
use dorsal_model::{Attempted, Load, LoadCounts, Wait, fill_parameters, table_name};
use dorsal_protocol::LoadOptions;
use dorsal_sql::Parameters;
use futures::TryStreamExt;

use super::file::FileLoader;
use super::file_subtasks::FileSubtasks;
use super::loading::{Loading, REPEATED};
use crate::dispatch::Dispatcher;
use crate::transaction::Transaction;

pub(crate) struct SourceLoader {
    pub files: Arc<FileLoader>,
    pub dispatcher: Dispatcher,
    pub membership: Arc<Membership>,
}

impl SourceLoader {
    /// Leaves the rows in the transaction, uncommitted. It must be polled on the job's threads.
    pub async fn load(
        &self,
        transaction: &Arc<Transaction>,
        mut load: Load,
        parameters: &Parameters,
    ) -> Result<Attempted<LoadCounts>> {
        let (job, table, reader) =
            (&transaction.job, table_name(&load.table), self.files.reader(&load.options)?);
        if let Some(wait) = transaction.missing_tables([&table])? {
            return Ok(Attempted::MustWait(wait));
        }
        let fill = |template: &String, encode: fn(&str) -> Result<String, String>| {
            fill_parameters(template, parameters, encode).map_err(|cause| FailureKind::Invalid.because(cause))
        };
        load.paths = load.paths.iter().map(|path| fill(path, as_pattern_part)).collect::<Result<_>>()?;
        load.id = load.id.as_ref().map(|id| fill(id, |value| Ok(value.into()))).transpose()?;
        let options = LoadOptions {
            table: table.clone(),
            id: load.id.clone(),
            replace: load.replace.clone(),
            ..LoadOptions::default()
        };
        let loading = Loading::begin(transaction, options, parameters).await?;
        if loading.is_repeat(transaction)? {
            return Ok(Attempted::Done(REPEATED));
        }

        let found = async { self.files.open(&load.source)?.find(&load.paths).await }.await;
        // The names of `key=value` folders are values too.
        job.progress().has_seen_rows = true;
        let files = match found {
            Ok(files) => files,
            Err(StoreError::NoMatch(cause)) if load.wait_for_files => {
                return Ok(Attempted::MustWait(Wait::Files(without_folder_values(&cause))));
            }
            Err(StoreError::Invalid(cause) | StoreError::NoMatch(cause)) => {
                return Err(failure_naming_files(FailureKind::Invalid, &cause));
            }
            Err(StoreError::Unreachable(cause)) => {
                return Ok(Attempted::MustWait(Wait::Source(format!(
                    "source {}: {}",
                    load.source,
                    without_folder_values(&cause)
                ))));
            }
        };
        reader.check_names(files.iter().map(|file| &*file.name))?;

        job.progress().load = Some(LoadCounts::default());
        let subtasks = FileSubtasks {
            transaction: transaction.clone(),
            membership: self.membership.clone(),
            table,
            load,
            offsets: files
                .iter()
                .scan(0, |end, file| Some(std::mem::replace(end, *end + file.bytes)))
                .collect(),
            files,
        };
        let segments = self
            .dispatcher
            .run(job.clone(), subtasks)
            .map_ok(|written| written.segments)
            .try_concat()
            .await?;
        let read = job.progress().load.clone().unwrap_or_default();
        loading.check(transaction, &segments).await?;
        let applied = loading.apply(transaction, segments).await?;
        Ok(Attempted::Done(LoadCounts { rows: applied.rows, replaced_rows: applied.replaced_rows, ..read }))
    }
}
