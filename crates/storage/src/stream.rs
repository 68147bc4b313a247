//! A stream's state in the commit log: the rows that it has yet to read, and the rows of its open windows.
//!
//! Each commit that appends to the stream's table also queues the new segments here. The segments stay until the stream
//! has processed them, even if compaction or a delete removes them from the table. So the stream needs no old log
//! records, and never mistakes a rewritten row for a new row.

use std::sync::Arc;

use dorsal_model::{JobId, StreamProgress, StreamStart};
use jiff::Timestamp;
use rpds::QueueSync;
use serde::{Deserialize, Serialize};

use crate::{FileId, Partitions, Segment, TableChange};

/// What one commit does to the named stream.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StreamChange {
    pub name: String,
    pub step: StreamStep,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum StreamStep {
    /// Starts the stream. If a stream of that name has not ended, the job resumes from that stream's position instead.
    Start {
        #[serde(rename = "course")]
        definition: StreamDefinition,
        start: StreamStart,
    },
    Batch(Box<StreamBatch>),
}

/// The settings that must not change, or the stream's stored position would lose its meaning.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StreamDefinition {
    pub table: String,
    pub into: String,
    /// The column of times, and the windows' size in nanoseconds.
    pub window: Option<(String, i64)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StreamBatch {
    /// The stream's version when the batch began. The commit log accepts only one batch for each version.
    pub version: u64,
    /// How many queued appends the batch read. In a windowed stream, their segments move to the open segments.
    pub appends: usize,
    /// The change to the open segments, applied after the appends have moved there.
    pub open: TableChange,
    pub clock: EventClock,
    /// Whether the batch left some windows that could already close to the next batch.
    pub is_partial: bool,
    pub written_rows: u64,
    pub late_rows: u64,
}

/// A stream's progress in event time, in nanoseconds, as read from its time column.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EventClock {
    pub newest: Option<i64>,
    /// The watermark: all windows before this time have been written.
    pub closed_until: Option<i64>,
}

/// The rows that one commit appended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Append {
    pub time: Timestamp,
    pub segments: Arc<[Arc<Segment>]>,
}

impl Append {
    pub fn rows(&self) -> u64 {
        self.segments.iter().map(|segment| segment.live_rows()).sum()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StoredStream {
    pub job: JobId,
    #[serde(rename = "course")]
    pub definition: StreamDefinition,
    pub version: u64,
    #[serde(with = "as_list")]
    pub unread: QueueSync<Append>,
    /// Segments that the stream has read and that hold rows of open windows. They may also hold rows of closed windows.
    pub open: Partitions,
    pub clock: EventClock,
    /// Since when some windows have been due to close.
    pub behind_since: Option<Timestamp>,
    pub read_rows: u64,
    pub written_rows: u64,
    pub late_rows: u64,
}

impl StoredStream {
    pub(crate) fn new(job: JobId, definition: StreamDefinition) -> Self {
        let (unread, open, clock) = Default::default();
        let (version, read_rows, written_rows, late_rows) = Default::default();
        Self {
            job,
            definition,
            version,
            unread,
            open,
            clock,
            behind_since: None,
            read_rows,
            written_rows,
            late_rows,
        }
    }

    /// All the segments that the stream protects from garbage collection.
    pub fn segments(&self) -> impl Iterator<Item = &Arc<Segment>> {
        self.open.segments().chain(self.unread.iter().flat_map(|append| append.segments.iter()))
    }

    /// Since when the stream has had work waiting. `None` if it is idle.
    pub fn due_since(&self) -> Option<Timestamp> {
        self.behind_since.or(self.unread.peek().map(|append| append.time))
    }

    pub fn progress(&self, now: Timestamp) -> StreamProgress {
        let time = |nanos: i64| Some(Timestamp::from_nanosecond(nanos.into()).ok()?.to_string());
        StreamProgress {
            batches: self.version,
            read_rows: self.read_rows,
            written_rows: self.written_rows,
            late_rows: self.late_rows,
            lag_rows: self.unread.iter().map(Append::rows).sum(),
            lag_seconds: self
                .due_since()
                .map_or(0, |since| now.duration_since(since).as_secs().max(0) as u64),
            closed_until: self.clock.closed_until.and_then(time),
        }
    }

    pub(crate) fn notice(&mut self, segments: Arc<[Arc<Segment>]>, time: Timestamp) {
        if !segments.is_empty() {
            self.unread.enqueue_mut(Append { time, segments });
        }
    }

    /// Applies a batch. Returns the files that the stream no longer needs.
    pub(crate) fn advance(&mut self, batch: &StreamBatch) -> Vec<FileId> {
        self.behind_since = self.due_since().filter(|_| batch.is_partial);
        let mut freed: Vec<_> = batch.open.removed.keys().copied().collect();
        for _ in 0..batch.appends {
            let Some(append) = self.unread.peek().cloned() else { break };
            self.unread.dequeue_mut();
            self.read_rows += append.rows();
            match self.definition.window {
                Some(_) => self.open.extend(append.segments.iter()),
                None => freed.extend(append.segments.iter().map(|segment| segment.file.id)),
            }
        }
        self.open.change(&batch.open);
        (self.version, self.clock) = (self.version + 1, batch.clock);
        self.written_rows += batch.written_rows;
        self.late_rows += batch.late_rows;
        freed
    }

    /// Discards the stream's rows because its table was dropped. A batch that is under way then fails to commit.
    pub(crate) fn clear(&mut self) -> Vec<FileId> {
        let freed = self.segments().map(|segment| segment.file.id).collect();
        (self.unread, self.open, self.behind_since) = Default::default();
        self.version += 1;
        freed
    }
}

mod as_list {
    use rpds::QueueSync;
    use serde::{Deserialize, Deserializer, Serializer};

    use super::Append;

    pub fn serialize<S: Serializer>(queue: &QueueSync<Append>, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(queue.iter())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<QueueSync<Append>, D::Error> {
        Ok(Vec::deserialize(from)?.into_iter().collect())
    }
}
