//! The state that results from replaying the commit log up to one head. A clone is cheap, and serves as a snapshot.

mod definitions;
mod followers;
mod history;
mod jobs;
mod streams;
mod tables;

use std::collections::BTreeMap;
use std::num::NonZero;
use std::sync::Arc;

use dorsal_model::{Checksum, Head, JobId};
use jiff::Timestamp;
use rpds::{RedBlackTreeMapSync as Map, RedBlackTreeSetSync};
use serde::{Deserialize, Serialize};

use self::history::History;
pub use self::history::{ArchivePlan, Erasure, Kept, NamedSnapshot, Removals, Removed};
pub use self::tables::StoredTable;
use crate::{
    Commit, Ended, FileId, Footprints, Leases, Result, SealedRecord, StoredStream, StoredView, TableChange,
    TableDelta, sealed,
};

/// Expiring old Job deletions scans all Jobs, so it runs only once in this many records.
const FORGET_INTERVAL: u64 = 256;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "Checkpoint", from = "Checkpoint")]
pub struct Catalog {
    /// The newest format of any record so far, or 0 before the first. A checkpoint keeps it in its envelope.
    format: u32,
    head: Head,
    origin: Option<Checksum>,
    horizon: u64,
    tables: Map<String, StoredTable>,
    /// The views that SQL has made.
    views: Map<String, StoredView>,
    next_row_id: u64,
    footprints: Footprints,
    ended: Map<JobId, Ended>,
    /// The names and ids of those ended Jobs whose writes, if any, are in the tables.
    in_effect: RedBlackTreeSetSync<(String, JobId)>,
    /// The streams that have not ended, by Job name.
    streams: Map<String, StoredStream>,
    leases: Arc<Leases>,
    history: History,
    /// Files that only older snapshots refer to, keyed by the sequence number of the record that removed them.
    retired: Map<u64, Arc<[FileId]>>,
}

impl Catalog {
    pub fn head(&self) -> Head {
        self.head
    }

    /// The checksum of the first record.
    pub fn origin(&self) -> Option<Checksum> {
        self.origin
    }

    /// See [`Record::horizon`](crate::Record::horizon).
    pub fn horizon(&self) -> u64 {
        self.horizon
    }

    /// Every row that is added after this catalog gets this id or a higher one.
    pub fn next_row_id(&self) -> u64 {
        self.next_row_id
    }

    pub fn footprints(&self) -> &Footprints {
        &self.footprints
    }

    pub fn leases(&self) -> &Leases {
        &self.leases
    }

    /// Each removed file that a snapshot may still read, with the horizon at which the file can be deleted.
    pub fn retired(&self) -> impl Iterator<Item = (FileId, u64)> {
        self.retired.iter().flat_map(|(&sequence, files)| files.iter().map(move |&file| (file, sequence)))
    }

    /// The newest storage format that the log has used.
    pub fn format(&self) -> u32 {
        self.format.max(sealed::FIRST_FORMAT)
    }

    pub fn seal(&self) -> Vec<u8> {
        sealed::seal(self.format(), self).1
    }

    /// `what` names the bytes in an error.
    pub fn open(bytes: &[u8], what: &str) -> Result<Self> {
        let opened = sealed::open(bytes, what)?;
        Ok(Self { format: opened.format, ..opened.value })
    }

    pub fn table(&self, name: &str) -> Option<&StoredTable> {
        self.tables.get(name)
    }

    pub fn tables(&self) -> impl Iterator<Item = (&String, &StoredTable)> {
        self.tables.iter()
    }

    pub fn stream(&self, name: &str) -> Option<&StoredStream> {
        self.streams.get(name)
    }

    pub fn streams(&self) -> impl Iterator<Item = (&String, &StoredStream)> {
        self.streams.iter()
    }

    /// Applies the record that follows the head.
    pub(crate) fn advance(&mut self, next: &SealedRecord) {
        let (record, sequence) = (next.record(), next.head().sequence);
        self.format = self.format.max(next.format());
        if self.format > sealed::FIRST_FORMAT {
            self.begin_history(record.time);
        }
        let parent = self.clone();
        (self.head, self.horizon) = (next.head(), record.horizon);
        self.origin.get_or_insert(self.head.checksum);
        let retired: Vec<_> =
            record.commits.iter().flat_map(|commit| self.apply(commit, &parent, record.time)).collect();
        self.mark(record, &parent);
        if !retired.is_empty() {
            self.retired.insert_mut(sequence, retired.into());
        }
        while let Some((&freed, _)) = self.retired.first().filter(|(at, _)| **at <= self.horizon) {
            self.retired.remove_mut(&freed);
        }
        if !self.leases.is_empty() {
            Arc::make_mut(&mut self.leases).expire(record.time);
        }
        if sequence.is_multiple_of(FORGET_INTERVAL) {
            self.forget_deletions(record.time);
        }
    }

    /// Applies one commit of the record that follows `parent`, without advancing the head. Returns the files that the commit
    /// releases. A table, a stream or the history may still refer to some of these files.
    pub fn apply(&mut self, commit: &Commit, parent: &Self, time: Timestamp) -> Vec<FileId> {
        let (sequence, mut freed) = (parent.head.sequence + 1, Vec::new());
        let before = commit.changed_names().map(|name| (name.as_str(), self.table(name).cloned())).collect();
        if let Some(reads) = &commit.reads {
            self.footprints.add(reads, commit.changed_names().cloned().collect(), sequence, self.horizon);
        }
        for change in &commit.definitions {
            freed.extend(self.define(change, sequence, time));
        }
        for (name, change) in &commit.tables {
            if change.dropped {
                freed.extend(self.drop_table(name, time));
                continue;
            }
            freed.extend(change.removed.keys());
            self.change(name, change);
            self.tell_followers(name, change, sequence, time);
        }
        freed.extend(self.remember(commit, &before, parent, time));
        if let Some(lease) = &commit.lease {
            Arc::make_mut(&mut self.leases).add(lease, sequence);
        }
        if let Some(change) = &commit.stream {
            freed.extend(self.change_stream(&commit.job, change, time));
        }
        if let Some(outcome) = &commit.outcome {
            freed.extend(self.end(commit.job.clone(), outcome.clone(), time));
        }
        freed
    }
}

/// The stored form of a catalog. Each table is stored as a single change that creates the whole table.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Checkpoint {
    head: Head,
    origin: Option<Checksum>,
    horizon: u64,
    tables: BTreeMap<String, TableChange>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    views: BTreeMap<String, StoredView>,
    ended: BTreeMap<JobId, Ended>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    streams: BTreeMap<String, StoredStream>,
    retired: BTreeMap<u64, Arc<[FileId]>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    next_row_id: Option<NonZero<u64>>,
    #[serde(default, skip_serializing_if = "Footprints::is_empty")]
    footprints: Footprints,
    #[serde(default, skip_serializing_if = "Leases::is_empty")]
    leases: Arc<Leases>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    history: Option<History<TableDelta>>,
}

impl From<Catalog> for Checkpoint {
    fn from(catalog: Catalog) -> Self {
        Self {
            head: catalog.head,
            origin: catalog.origin,
            horizon: catalog.horizon,
            next_row_id: NonZero::new(catalog.next_row_id),
            footprints: catalog.footprints.clone(),
            leases: catalog.leases.clone(),
            history: catalog.history.has_begun().then(|| catalog.history.as_deltas(&catalog.tables)),
            retired: catalog.retired.iter().map(|(sequence, files)| (*sequence, files.clone())).collect(),
            tables: catalog.tables().map(|(name, table)| (name.clone(), table.as_change())).collect(),
            views: catalog.views().map(|(name, view)| (name.clone(), view.clone())).collect(),
            ended: catalog.ended().map(|(job, ended)| (job.clone(), ended.clone())).collect(),
            streams: catalog.streams().map(|(name, stream)| (name.clone(), stream.clone())).collect(),
        }
    }
}

impl From<Checkpoint> for Catalog {
    fn from(stored: Checkpoint) -> Self {
        let Checkpoint {
            head,
            origin,
            horizon,
            tables,
            views,
            ended,
            streams,
            retired,
            next_row_id,
            footprints,
            leases,
            history,
        } = stored;
        let next_row_id = next_row_id.map_or(0, NonZero::get);
        let (streams, retired) = (streams.into_iter().collect(), retired.into_iter().collect());
        let mut catalog = Self {
            head,
            origin,
            horizon,
            streams,
            retired,
            next_row_id,
            footprints,
            leases,
            views: views.into_iter().collect(),
            ..Self::default()
        };
        ended.into_iter().for_each(|(job, ended)| catalog.note_end(job, ended));
        for (name, change) in &tables {
            catalog.change(name, change);
        }
        catalog.history = history.map(|history| history.with_tables(&catalog.tables)).unwrap_or_default();
        catalog
    }
}
