//! Records: the immutable entries of the commit log.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use dorsal_model::{Head, JobId};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    CommitSummary, DefinitionChange, Ending, HistoryChange, Lease, Outcome, Reads, Result, StreamChange,
    TableChange, sealed,
};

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
    /// Who asked for the job. A worker's own commits have none, and nor has format 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// They apply in order, and before `tables`. So `tables` has the names and the columns that result from them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub definitions: Vec<DefinitionChange>,
    pub tables: BTreeMap<String, TableChange>,
    /// They apply in order, and after `tables`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<HistoryChange>,
    /// Present for a Job, which can have several attempts. Once the log has an outcome, no later attempt can commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Arc<Outcome>>,
    /// Present for a stream's start and for each of its batches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stream: Option<StreamChange>,
    /// Present for a script that read tables before it wrote.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reads: Option<Reads>,
    /// The jobs, if several share the commit. The first is `job`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shared_by: Vec<Sharer>,
    /// Present for a subscriber.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lease: Option<Lease>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sharer {
    pub job: JobId,
    pub user: String,
    pub rows: u64,
}

impl Commit {
    pub fn new(job: JobId, tables: BTreeMap<String, TableChange>, outcome: Option<Outcome>) -> Self {
        let (user, definitions, history, stream, reads, shared_by, lease) = Default::default();
        Self {
            job,
            user,
            definitions,
            tables,
            history,
            outcome: outcome.map(Arc::new),
            stream,
            reads,
            shared_by,
            lease,
        }
    }

    /// The tables and views that it changes in any way. A name may come several times.
    pub fn changed_names(&self) -> impl Iterator<Item = &String> {
        self.definitions.iter().flat_map(DefinitionChange::names).chain(self.tables.keys())
    }

    pub fn summary(&self) -> CommitSummary {
        let dropped = self.tables.iter().filter(|(_, change)| change.dropped);
        let changes = (self.definitions.iter().map(DefinitionChange::summary))
            .chain(dropped.map(|(name, _)| format!("drop table {name}")))
            .chain(self.history.iter().filter_map(HistoryChange::summary));
        let job_name = self.outcome.as_ref().map(|outcome| &outcome.name);
        CommitSummary {
            job: self.job.clone(),
            job_name: job_name.or(self.stream.as_ref().map(|stream| &stream.name)).cloned(),
            user: self.user.clone(),
            tables: self.changed_names().collect::<BTreeSet<_>>().into_iter().cloned().collect(),
            changes: changes.collect(),
            rows_added: self
                .tables
                .values()
                .flat_map(|change| &change.added)
                .map(|segment| segment.rows)
                .sum(),
            rows_removed: self.tables.values().filter_map(|change| change.removed_rows).map(u64::from).sum(),
        }
    }

    /// The summary, if a user might want to undo the commit. The steady work of feeds and streams does not count.
    pub(crate) fn notable(&self) -> Option<CommitSummary> {
        let only_removes =
            |change: &TableChange| change.removed_rows.is_some() && change.appended().next().is_none();
        let is_feed =
            self.stream.is_some() || (self.reads.is_none() && !self.tables.values().any(only_removes));
        let summary = self.summary();
        (!summary.changes.is_empty() || (summary.rows_removed > 0 && !is_feed)).then_some(summary)
    }

    /// The oldest storage format that can hold this commit. A new stored field must be counted here.
    pub fn format(&self) -> u32 {
        let has_details =
            |outcome: &Arc<Outcome>| **outcome != Outcome::new(outcome.name.clone(), Ending::Deleted);
        if !self.tables.values().all(TableChange::is_plain)
            || !self.stream.iter().all(StreamChange::is_plain)
            || !self.definitions.is_empty()
            || !self.history.is_empty()
            || self.user.is_some()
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
