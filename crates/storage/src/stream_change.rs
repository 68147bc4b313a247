//! What one commit does to one stream.

use std::ops::Range;

use dorsal_model::{Checksum, StreamMode, StreamStart, Window};
use serde::{Deserialize, Serialize};

use crate::TableChange;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StreamChange {
    pub name: String,
    pub step: StreamStep,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum StreamStep {
    /// How format 1 starts a stream, or hands it to a new Job. Such a stream has no [`StreamSettings`].
    Start {
        #[serde(rename = "course")]
        definition: StreamDefinition,
        start: StreamStart,
    },
    Configure(Box<Configuration>),
    Batch(Box<StreamBatch>),
}

impl StreamChange {
    /// Whether format 1 can hold it.
    pub(crate) fn is_plain(&self) -> bool {
        match &self.step {
            StreamStep::Start { .. } => true,
            StreamStep::Configure(_) => false,
            StreamStep::Batch(batch) => {
                batch.open.is_plain() && batch.pending.is_empty() && batch.clock.flushed_until.is_none()
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StreamDefinition {
    pub table: String,
    pub into: String,
    /// The column of times, and the windows' size in nanoseconds.
    pub window: Option<(String, i64)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StreamSettings {
    pub mode: StreamMode,
    /// The [fingerprint](dorsal_model::Work::fingerprint) of the Job's work, which every edit changes.
    pub work: Checksum,
    /// The checksum of the SQL and its parameters.
    pub query: Checksum,
    pub window: Option<Window>,
    pub is_suspended: bool,
}

/// Starts a stream, edits it, or hands it to a new Job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Configuration {
    /// The version of the stream that this was decided for. `None` if there was no stream of the name.
    pub version: Option<u64>,
    pub definition: StreamDefinition,
    pub settings: StreamSettings,
    /// `None` if the stream keeps its place.
    pub restart: Option<Restart>,
}

/// Gives a stream a new place. The first three fields become those of its [`Writer`](crate::Writer).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Restart {
    /// `None` stands for the id of the first row that the stream has not read, which only the commit's place in the
    /// log decides.
    pub floor: Option<i64>,
    pub since: Option<i64>,
    pub dropped_until: Option<i64>,
    /// Whether the stream reads the rows that the table has.
    pub reads_table: bool,
    /// Whether earlier output must be replaced.
    pub is_rebuild: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StreamBatch {
    /// The stream's version when the batch began. The commit log accepts only one batch for each version.
    pub version: u64,
    /// How many queued changes the batch read.
    pub appends: usize,
    /// The change to the open segments, applied after the segments that were read have moved there.
    pub open: TableChange,
    /// The new value of [`StoredStream::pending`](crate::StoredStream::pending).
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pending: Vec<Range<i64>>,
    pub clock: EventClock,
    /// Whether the batch left some windows that are due to the next batch.
    pub is_partial: bool,
    pub written_rows: u64,
    pub late_rows: u64,
}

/// A stream's progress in event time, in nanoseconds, as read from its time column.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EventClock {
    pub newest: Option<i64>,
    /// The watermark: all windows that start before this time have been written.
    pub closed_until: Option<i64>,
    /// The open windows that start before this time have been written too, while the table was quiet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub flushed_until: Option<i64>,
}
