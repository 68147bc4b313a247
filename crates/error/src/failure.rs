//! Why something failed, sorted by what the caller should do about it.

use arrow::error::ArrowError;
use datafusion_common::DataFusionError;
use dorsal_model::InvalidTable;
use serde::{Deserialize, Serialize};
use tonic::{Code, Status};

use crate::sql_message::sql_message;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    /// For those who may read the pool. It may quote rows.
    pub message: String,
    /// The message without the values that it is known to quote.
    pub summary: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FailureKind {
    /// The SQL or its rows are wrong. It would fail the same way anywhere.
    Invalid,
    /// A mapReduce's own code raised an exception, or ended its process.
    Python,
    /// A Python runner died under a call. The call's own code may have brought it down.
    RunnerLost,
    NotFound,
    AlreadyExists,
    Unauthenticated,
    Forbidden,
    OutOfMemory,
    OutOfSpillSpace,
    /// The job's own work ended a worker's process, and would end another.
    Crashed,
    /// A query ran for longer than its user may.
    TimedOut,
    Cancelled,
    /// A later write got in the way of this one, which may run again.
    Conflict,
    /// A transaction that a client began cannot go on. Its writes are gone.
    TransactionLost,
    SnapshotExpired,
    /// A worker, its disk or the head did not answer. Nothing was committed; try elsewhere or later.
    Unavailable,
    /// A subtask cannot read the output of an earlier one, which must run again. The coordinator sees to that.
    OutputLost,
    /// A copy failed its checksum.
    Damaged,
    /// A commit may or may not have happened. Only the commit log can tell.
    Unknown,
    Internal,
}

impl FailureKind {
    /// For a message that quotes no row, and so may be shown in a status.
    pub fn openly(self, message: String) -> Failure {
        self.because(&message).summarised(message)
    }

    pub fn because(self, message: impl ToString) -> Failure {
        Failure { kind: self, message: message.to_string(), summary: None }
    }
}

impl From<ArrowError> for Failure {
    fn from(error: ArrowError) -> Self {
        FailureKind::Internal.because(error)
    }
}

impl From<DataFusionError> for Failure {
    fn from(error: DataFusionError) -> Self {
        match error.find_root() {
            root if let Some(ours) = failure_in_io(root) => ours,
            DataFusionError::External(ours) => {
                ours.downcast_ref().cloned().unwrap_or_else(|| FailureKind::Invalid.because(ours))
            }
            DataFusionError::ResourcesExhausted(cause) => FailureKind::OutOfMemory.because(format!(
                "{cause}. Read fewer rows or columns, lower its parallelism, or raise the pool's memory limit"
            )),
            DataFusionError::ArrowError(cause, _) if matches!(**cause, ArrowError::DivideByZero) => {
                // It names the columns, and no value.
                let message = sql_message(&error);
                FailureKind::Invalid.openly(message)
            }
            DataFusionError::IoError(cause) => FailureKind::Unavailable.because(cause),
            DataFusionError::Internal(_) => FailureKind::Internal.because(sql_message(&error)),
            _ => FailureKind::Invalid.because(sql_message(&error)),
        }
    }
}

/// The failure of a spill file, which DataFusion's operators pass on within an IO error.
fn failure_in_io(error: &DataFusionError) -> Option<Failure> {
    let cause = match error {
        DataFusionError::IoError(cause) => cause,
        DataFusionError::ArrowError(cause, _) if let ArrowError::IoError(_, cause) = &**cause => cause,
        _ => return None,
    };
    cause.get_ref()?.downcast_ref().cloned()
}

/// Carries a failure through DataFusion's operators, to come out unchanged.
impl From<Failure> for DataFusionError {
    fn from(failure: Failure) -> Self {
        Self::External(Box::new(failure))
    }
}

impl From<Failure> for Status {
    fn from(failure: Failure) -> Self {
        let code = match failure.kind {
            FailureKind::Invalid | FailureKind::Python => Code::InvalidArgument,
            FailureKind::NotFound => Code::NotFound,
            FailureKind::AlreadyExists => Code::AlreadyExists,
            FailureKind::Unauthenticated => Code::Unauthenticated,
            FailureKind::Forbidden => Code::PermissionDenied,
            FailureKind::OutOfMemory | FailureKind::OutOfSpillSpace => Code::ResourceExhausted,
            FailureKind::Cancelled => Code::Cancelled,
            FailureKind::Conflict | FailureKind::TransactionLost => Code::Aborted,
            FailureKind::SnapshotExpired | FailureKind::TimedOut => Code::DeadlineExceeded,
            FailureKind::Unavailable | FailureKind::RunnerLost | FailureKind::OutputLost => Code::Unavailable,
            FailureKind::Damaged => Code::DataLoss,
            FailureKind::Unknown => Code::Unknown,
            FailureKind::Internal | FailureKind::Crashed => Code::Internal,
        };
        Self::new(code, failure.brief())
    }
}

impl Failure {
    pub fn summarised(self, summary: String) -> Self {
        Self { summary: Some(summary), ..self }
    }

    /// An invalid request. The message must quote no row.
    pub fn refusal(message: String) -> Self {
        FailureKind::Invalid.openly(message)
    }

    pub fn no_such_table(table: &str) -> Self {
        FailureKind::NotFound
            .because(format!("table {table} does not exist; use CREATE TABLE, or apply a PartitionTable"))
    }

    pub fn no_column_type(column: &str, type_name: &str) -> Self {
        let message = format!(
            "column {column:?} is {type_name}, and a table has no such type; convert it, or leave it out"
        );
        FailureKind::Invalid.openly(message)
    }

    /// The rows that are stored under a table's name do not fit its definition.
    pub fn table_conflict(table: &str, cause: &InvalidTable) -> Self {
        FailureKind::Invalid.because(format!(
            "table {table} differs from the one stored under that name ({cause}); apply it as it was, or use another name"
))
    }

    /// What a status, an Event or a log may say of it, if its job has seen rows. `None` if nothing is known to be safe.
    pub fn public(&self) -> Option<&str> {
        let may_quote_rows =
            matches!(self.kind, FailureKind::Invalid | FailureKind::Python | FailureKind::Internal);
        self.summary.as_deref().or((!may_quote_rows).then_some(&self.message))
    }

    /// Whether the fault lies with one replica or its worker, so that another replica may succeed.
    pub fn is_local_to_replica(&self) -> bool {
        matches!(self.kind, FailureKind::Unavailable | FailureKind::Damaged | FailureKind::RunnerLost)
    }

    /// The message, cut to fit a gRPC trailer or a status. It can quote any amount of a user's text.
    pub fn brief(&self) -> String {
        brief(&self.message)
    }
}

/// Cuts a message to a length that fits a gRPC trailer or a status.
pub fn brief(message: &str) -> String {
    const MAX_BYTES: usize = 2000;
    match message.floor_char_boundary(MAX_BYTES) {
        end if end < message.len() => format!("{}…", &message[..end]),
        _ => message.into(),
    }
}
