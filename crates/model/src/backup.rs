//! What a backup and a restore are asked to do, and what they report. Doc comments here become `kubectl explain`.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Where backups go, and which of them stay.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TakeBackup {
    /// One of the pool's destinations. The backup waits until the pool has it.
    #[schemars(length(min = 1, max = 48))]
    pub destination: String,
    /// The folder within the destination. Backups in one folder share their files, so only one pool may write there.
    #[schemars(length(min = 1, max = 512))]
    pub path: String,
    /// After each backup, all but this many of the newest are deleted. By default there is no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 10000))]
    pub keep_last: Option<u32>,
    /// After each backup, those that are more than this many days old are deleted. By default there is no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 36500))]
    pub keep_days: Option<u32>,
}

/// One backup.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct BackupSource {
    /// One of the pool's sources, or else one of its destinations.
    #[schemars(length(min = 1, max = 48))]
    pub source: String,
    /// The folder there that the backups were written to.
    #[schemars(length(min = 1, max = 512))]
    pub path: String,
    /// The backup's name, such as 20260302T020000Z. Defaults to the newest.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub backup: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RestoreTable {
    #[serde(flatten)]
    pub from: BackupSource,
    /// The table in the backup.
    #[schemars(length(min = 1, max = 63))]
    pub table: String,
    /// The new table. No table or view may have this name yet.
    #[schemars(length(min = 1, max = 63))]
    pub into: String,
}

/// A backup that is whole, and whose checksums have been verified.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackupSummary {
    /// What a restore calls it.
    pub name: String,
    /// It has every write that was acknowledged before this time.
    #[schemars(with = "String")]
    pub time: Timestamp,
    /// The number of its files.
    pub files: u64,
    /// Their size, in bytes.
    pub bytes: u64,
    /// How many bytes were sent, since no earlier backup had them.
    pub sent_bytes: u64,
    /// How many older backups were deleted afterwards.
    pub pruned: u64,
}

/// How far a pool that is to start from a backup has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RestoreState {
    UnderWay,
    /// The last try failed for this reason, and another will follow.
    Failing(String),
    /// With the backup's name.
    Done(String),
    /// The pool had tables or views of its own, so nothing was restored.
    NotEmpty,
}

impl RestoreState {
    pub fn is_pending(&self) -> bool {
        matches!(self, Self::UnderWay | Self::Failing(_))
    }
}
