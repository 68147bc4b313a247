//! Records: the immutable entries of the commit log.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use dorsal_model::{Checksum, Head, JobId, JobResult, LoadCounts, SubtaskCounts};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{DefinitionChange, Lease, Reads, Result, StoredFile, StreamChange, TableChange, sealed};

/// One entry of the commit log. It holds all the commits that shared one compare-and-swap of the head.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Record {
    pub parent: Head,
    pub time: Timestamp,
    /// The garbage collection watermark: from this record on, no snapshot before this sequence number is in use. It
    /// never decreases. A commit with files from an older snapshot is refused, so workers can delete files without
    /// further coordination.
    pub horizon: u64,
    pub commits: Vec<Commit>,
}

/// All that one job did, or one batch of a stream, or the small writes of several jobs to one table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Commit {
    pub job: JobId,
    /// They apply in order, and before `tables`. So `tables` has the names and the columns that result from them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub definitions: Vec<DefinitionChange>,
    pub tables: BTreeMap<String, TableChange>,
    /// Present for a Job, which can have several attempts. Once the log has an outcome, no later attempt can commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Arc<Outcome>>,
    /// Present for a stream's start and for each of its batches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stream: Option<StreamChange>,
    /// Present for a script that read tables before it wrote.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reads: Option<Reads>,
    /// If several jobs share the commit, each one with the number of its rows. The first is `job`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shared_by: Vec<(JobId, u64)>,
    /// Present for a subscriber.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lease: Option<Lease>,
}

impl Commit {
    pub fn new(job: JobId, tables: BTreeMap<String, TableChange>, outcome: Option<Outcome>) -> Self {
        let (definitions, stream, reads, shared_by, lease) = Default::default();
        Self { job, definitions, tables, outcome: outcome.map(Arc::new), stream, reads, shared_by, lease }
    }

    /// The tables and views that it changes in any way. A name may come several times.
    pub fn changed_names(&self) -> impl Iterator<Item = &String> {
        self.definitions.iter().flat_map(DefinitionChange::names).chain(self.tables.keys())
    }

    /// The oldest storage format that can hold this commit. A new stored field must be counted here.
    pub fn format(&self) -> u32 {
        let has_details =
            |outcome: &Arc<Outcome>| **outcome != Outcome::new(outcome.name.clone(), Ending::Deleted);
        if !self.tables.values().all(TableChange::is_plain)
            || !self.stream.iter().all(StreamChange::is_plain)
            || !self.definitions.is_empty()
            || self.lease.is_some()
            || self.reads.is_some()
            || !self.shared_by.is_empty()
            || self.outcome.as_ref().is_some_and(has_details)
        {
            2
        } else {
            sealed::FIRST_FORMAT
        }
    }
}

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
}

impl Outcome {
    pub fn new(name: String, ending: Ending) -> Self {
        Self { name, ending, fingerprint: None, adopted: None, printed: String::new() }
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

/// A record with its exact bytes, which are what its checksum covers and what peers exchange.
#[derive(Clone, Debug)]
pub struct SealedRecord {
    record: Arc<Record>,
    format: u32,
    head: Head,
    bytes: Bytes,
}

impl SealedRecord {
    pub fn new(record: Record) -> Self {
        let format = record.commits.iter().map(Commit::format).max().unwrap_or(sealed::FIRST_FORMAT);
        let (checksum, bytes) = sealed::seal(format, &record);
        let head = Head { sequence: record.parent.sequence + 1, checksum };
        Self { record: Arc::new(record), format, head, bytes: bytes.into() }
    }

    /// `what` names the bytes in an error.
    pub fn open(bytes: Bytes, what: &str) -> Result<Self> {
        let sealed::Opened { format, checksum, value: record } = sealed::open::<Record>(&bytes, what)?;
        let head = Head { sequence: record.parent.sequence + 1, checksum };
        Ok(Self { record: Arc::new(record), format, head, bytes })
    }

    pub fn format(&self) -> u32 {
        self.format
    }

    pub fn record(&self) -> &Record {
        &self.record
    }

    /// The head of a commit log that ends with this record.
    pub fn head(&self) -> Head {
        self.head
    }

    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }
}
