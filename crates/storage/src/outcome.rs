//! How a Job ended, as the commit log keeps it.

use std::sync::Arc;

use dorsal_model::{BackupSummary, Checksum, JobId, JobResult, LoadCounts, SubtaskCounts};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::StoredFile;

/// How a Job ended. It holds all that the Job's status needs, since the coordinator may die before it writes the
/// status.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Outcome {
    pub name: String,
    pub ending: Ending,
    /// The [fingerprint](dorsal_model::Work::fingerprint) of the Job's work. Format 1 has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<Checksum>,
    /// Set if the Job did not run, but took over the outcome of this earlier Job of its name and fingerprint.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub adopted: Option<JobId>,
    /// The last part of what the Job's Python code printed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub printed: String,
    /// The sequence number of the commit as of which the Job read its tables.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<u64>,
    /// What a backup Job has made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backup: Option<BackupSummary>,
}

impl Outcome {
    pub fn new(name: String, ending: Ending) -> Self {
        Self {
            name,
            ending,
            fingerprint: None,
            adopted: None,
            printed: String::new(),
            snapshot: None,
            backup: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum Ending {
    Succeeded {
        result: JobResult,
        subtasks: SubtaskCounts,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        load: Option<LoadCounts>,
        /// The whole result, in order. There is at least one file, so that the columns are known.
        files: Vec<StoredFile>,
    },
    /// The Job failed or was stopped. It wrote nothing, unless it is a stream.
    Aborted {
        reason: String,
        /// The full error message, which may quote row values.
        message: String,
        /// The part of the message that is known to quote no row values.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        summary: Option<String>,
    },
    /// The resource was deleted: a Job with its result, or a table with its rows. This ending may follow `Succeeded` or
    /// `Aborted`, and it too keeps old attempts from committing.
    Deleted,
}

impl Ending {
    /// An abort whose message is known to quote no row values.
    pub fn aborted(reason: &str, message: &str) -> Self {
        Self::Aborted { reason: reason.into(), message: message.into(), summary: Some(message.into()) }
    }

    pub fn files(&self) -> &[StoredFile] {
        match self {
            Self::Succeeded { files, .. } => files,
            Self::Aborted { .. } | Self::Deleted => &[],
        }
    }
}

/// A Job's outcome, and the record that holds it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ended {
    pub sequence: u64,
    pub time: Timestamp,
    pub outcome: Arc<Outcome>,
    /// Whether the Job was a stream whose start is in the commit log. Such a Job may have written rows.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub had_started: bool,
}

impl Ended {
    /// Whether the Job's writes, if it has any, are in the tables.
    pub(crate) fn took_effect(&self) -> bool {
        match self.outcome.ending {
            Ending::Succeeded { .. } => true,
            Ending::Aborted { .. } => self.had_started,
            Ending::Deleted => false,
        }
    }

    /// Whether this Job may have done the work with `fingerprint`. Format 1 stores no fingerprints, except as the
    /// prefix of a Job's id in embedded mode. An unknown fingerprint counts as a match.
    pub(crate) fn may_have_done(&self, id: &JobId, fingerprint: Checksum) -> bool {
        self.outcome.fingerprint.or_else(|| id.fingerprint()).is_none_or(|own| own == fingerprint)
    }
}
