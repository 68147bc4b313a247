//! What one commit does to the pool's past: its named snapshots, its backups, its timeline, and the rows that tables have lost.

use std::collections::BTreeMap;
use std::sync::Arc;

use dorsal_model::{Checksum, JobId, PartitionKey};
use serde::{Deserialize, Serialize};

use crate::{Ended, FileId, Mark, Point, Segment, StoredFile, StoredPage, StoredStream};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum HistoryChange {
    /// Names the state at a mark or, without one, the state just before this record.
    CreateSnapshot {
        name: String,
        creator: String,
        at: Option<Mark>,
    },
    DropSnapshot {
        name: String,
    },
    /// The table can no longer be read as it was before `until`.
    Forget {
        table: String,
        until: Point,
        /// Whether the files go at once, even if a query is reading that history. The query then fails.
        is_urgent: bool,
    },
    Archive(Archive),
    SealTimeline(StoredPage),
    /// Drops the pages up to this record.
    TrimTimeline(u64),
    /// Lists the backups that a folder has now, each with its snapshot, or with 0 if that is not known.
    ListBackups {
        folder: String,
        backups: BTreeMap<String, u64>,
    },
    /// Makes an empty pool go on from a backup. The same commit restores the tables and views.
    Resume(Box<Resumption>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Resumption {
    /// The backup's name, and the checksum of its image.
    pub backup: (String, Checksum),
    pub ended: BTreeMap<JobId, Ended>,
    pub streams: BTreeMap<String, StoredStream>,
    pub next_row_id: u64,
}

/// Replaces the files that history keeps for some removed rows with one file that has only those rows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Archive {
    pub table: String,
    /// The record with which the rows' era begins.
    pub era: u64,
    pub partition: PartitionKey,
    /// For each file, the first and the last of its removals that `segment` has.
    pub taken: BTreeMap<FileId, (Point, Point)>,
    pub segment: Arc<Segment>,
}

impl HistoryChange {
    pub fn new_files(&self) -> Vec<&StoredFile> {
        match self {
            Self::Archive(archive) => vec![&archive.segment.file],
            Self::SealTimeline(page) => vec![&page.file],
            Self::Resume(resumed) => {
                let queued =
                    resumed.streams.values().flat_map(StoredStream::segments).map(|segment| &segment.file);
                queued.chain(resumed.ended.values().flat_map(|ended| ended.outcome.ending.files())).collect()
            }
            _ => Vec::new(),
        }
    }

    /// For `system.commits`.
    pub(crate) fn summary(&self) -> Option<String> {
        match self {
            Self::CreateSnapshot { name, .. } => Some(format!("create snapshot {name}")),
            Self::DropSnapshot { name } => Some(format!("drop snapshot {name}")),
            Self::Forget { table, until, is_urgent: true } => {
                Some(format!("forget table {table} before commit {}, for lack of space", until.sequence))
            }
            Self::Resume(resumed) => Some(format!("restore the pool from backup {}", resumed.backup.0)),
            _ => None,
        }
    }
}
