//! What a Job asks a worker to do.

use dorsal_error::{FailureKind, Result};
use dorsal_model::{Checksum, JobId, Moment, Share, Work, fill_parameters};
use dorsal_sql::{Parameters, Script};

#[derive(Clone, Debug)]
pub struct JobOrder {
    pub id: JobId,
    pub name: String,
    pub work: Work,
    pub parameters: Parameters,
    /// As the Job's spec has it, so it may have parameters.
    pub as_of: Option<String>,
    pub share: Share,
    /// How many of the result's rows its outcome is to show.
    pub preview_rows: usize,
    /// Whether a stream is to keep its place and do nothing.
    pub is_suspended: bool,
}

impl JobOrder {
    pub fn fingerprint(&self) -> Checksum {
        self.work.fingerprint(&self.parameters, self.as_of.as_deref())
    }

    pub(crate) fn moment(&self) -> Result<Option<Moment>> {
        let read = |text: &String| fill_parameters(text, &self.parameters, |value| Ok(value.into()))?.parse();
        let moment = self.as_of.as_ref().map(read).transpose();
        moment.map_err(|cause: String| FailureKind::Invalid.because(format!("spec.asOf: {cause}")))
    }

    /// Whether it changes a table. It parses a script, so it must run on a job's threads.
    pub(crate) fn writes(&self) -> Result<bool> {
        Ok(match &self.work {
            Work::Sql(sql) => Script::parse(sql, &self.parameters)?.writes(),
            Work::MapReduce(work) => work.into.is_some(),
            Work::Load(_) | Work::Stream(_) | Work::Restore(_) => true,
            Work::Export(_) | Work::Backup(_) => false,
        })
    }

    /// The reason in the Job's conditions, if it fails in this way.
    pub(crate) fn failure_reason(&self, kind: FailureKind) -> &'static str {
        match kind {
            FailureKind::Invalid | FailureKind::NotFound if matches!(self.work, Work::Load(_)) => "LoadError",
            FailureKind::Invalid | FailureKind::NotFound | FailureKind::AlreadyExists => match self.work {
                Work::Backup(_) => "BackupError",
                Work::Restore(_) => "RestoreError",
                _ => "SqlError",
            },
            FailureKind::Forbidden => "Forbidden",
            FailureKind::Python => dorsal_model::PYTHON_ERROR,
            FailureKind::OutOfMemory => "OutOfMemory",
            FailureKind::OutOfSpillSpace => "OutOfSpillSpace",
            FailureKind::Crashed => "WorkerCrashed",
            FailureKind::Conflict => "Conflict",
            FailureKind::SnapshotExpired => "SnapshotExpired",
            FailureKind::Damaged => "DataDamaged",
            FailureKind::Cancelled => dorsal_model::CANCELLED,
            _ => "InternalError",
        }
    }
}
