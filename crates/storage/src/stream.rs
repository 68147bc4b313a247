//! A stream's state in the commit log: the changes that it has yet to read, and its open windows.
//!
//! Each commit that changes the rows of the stream's table also queues the change here. The segments stay until the
//! stream has read them, even if compaction or a delete removes them from the table. So the stream needs no old log
//! records, and never mistakes a rewritten row for a new row.

use std::ops::Range;
use std::sync::Arc;

use dorsal_model::{JobId, StreamMode, StreamProgress};
use jiff::Timestamp;
use rpds::QueueSync;
use serde::{Deserialize, Serialize};

use crate::{EventClock, FileId, Partitions, Segment, StreamBatch, StreamDefinition, StreamSettings};

/// What one commit did to the table, or a part of that. The rows were removed before the others were added.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct QueuedChange {
    pub time: Timestamp,
    #[serde(rename = "segments")]
    pub added: Arc<[Arc<Segment>]>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub removed: Arc<[Arc<Segment>]>,
}

impl QueuedChange {
    pub fn segments(&self) -> impl Iterator<Item = &Arc<Segment>> {
        self.removed.iter().chain(self.added.iter())
    }

    pub fn rows(&self) -> u64 {
        self.segments().map(|segment| segment.live_rows()).sum()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StoredStream {
    pub job: JobId,
    #[serde(rename = "course")]
    pub definition: StreamDefinition,
    /// `None` for a stream that format 1 started, until a Job has configured it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settings: Option<Arc<StreamSettings>>,
    pub version: u64,
    #[serde(with = "as_list")]
    pub unread: QueueSync<QueuedChange>,
    /// In the mode `Append`, the segments that hold rows of open windows. They may also hold rows of closed windows.
    pub open: Partitions,
    /// In the mode `Update`, the starts of the windows that have changed and have yet to be computed, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pending: Vec<Range<i64>>,
    /// In the mode `Update`, the sequence number of the last commit that queued a change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_change: Option<u64>,
    /// Whether the next batch must replace all of the output that can be computed again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_rebuilding: bool,
    pub clock: EventClock,
    /// Since when some work other than `unread` has been due.
    pub behind_since: Option<Timestamp>,
    pub read_rows: u64,
    pub written_rows: u64,
    pub late_rows: u64,
}

impl StoredStream {
    pub(crate) fn new(job: JobId, definition: StreamDefinition) -> Self {
        let (settings, unread, open, pending, last_change, is_rebuilding, clock) = Default::default();
        let (version, behind_since, read_rows, written_rows, late_rows) = Default::default();
        Self {
            job,
            definition,
            settings,
            version,
            unread,
            open,
            pending,
            last_change,
            is_rebuilding,
            clock,
            behind_since,
            read_rows,
            written_rows,
            late_rows,
        }
    }

    pub fn mode(&self) -> StreamMode {
        self.settings.as_ref().map_or(StreamMode::Append, |settings| settings.mode)
    }

    pub fn is_suspended(&self) -> bool {
        self.settings.as_ref().is_some_and(|settings| settings.is_suspended)
    }

    /// All the segments that the stream protects from garbage collection.
    pub fn segments(&self) -> impl Iterator<Item = &Arc<Segment>> {
        self.open.segments().chain(self.unread.iter().flat_map(QueuedChange::segments))
    }

    pub fn map_segments(&mut self, change: impl Fn(&Arc<Segment>) -> Arc<Segment>) {
        let all = |segments: &[Arc<Segment>]| segments.iter().map(&change).collect();
        let queued = |old: &QueuedChange| QueuedChange {
            time: old.time,
            added: all(&old.added),
            removed: all(&old.removed),
        };
        self.unread = self.unread.iter().map(queued).collect();
        self.open = self.open.map(&change);
    }

    /// Since when the stream has had work waiting. Open windows do not count.
    pub fn due_since(&self) -> Option<Timestamp> {
        self.behind_since.or(self.unread.peek().map(|change| change.time))
    }

    /// Whether the stream will write nothing more until its table or its Job changes.
    pub fn is_idle(&self) -> bool {
        self.is_suspended() || (self.due_since().is_none() && self.pending.is_empty())
    }

    pub fn progress(&self, now: Timestamp) -> StreamProgress {
        let time = |nanos: i64| Some(Timestamp::from_nanosecond(nanos.into()).ok()?.to_string());
        StreamProgress {
            mode: Some(self.mode()),
            suspended: self.is_suspended(),
            rebuilding: self.is_rebuilding,
            batches: self.version,
            read_rows: self.read_rows,
            written_rows: self.written_rows,
            late_rows: self.late_rows,
            lag_rows: self.unread.iter().map(QueuedChange::rows).sum(),
            lag_seconds: (self.due_since().filter(|_| !self.is_suspended()))
                .map_or(0, |since| now.duration_since(since).as_secs().max(0) as u64),
            closed_until: self.clock.closed_until.and_then(time),
        }
    }

    pub(crate) fn queue(&mut self, change: QueuedChange) {
        if change.segments().next().is_some() {
            self.unread.enqueue_mut(change);
        }
    }

    /// The least id among the added rows that the stream has yet to read.
    pub(crate) fn first_unread_id(&self) -> Option<u64> {
        let added = self.unread.iter().flat_map(|change| change.added.iter());
        added.filter_map(|segment| Some(*segment.id_range()?.start())).min()
    }

    /// Applies a batch. Returns the files that the stream no longer needs.
    pub(crate) fn advance(&mut self, batch: &StreamBatch) -> Vec<FileId> {
        self.behind_since = self.due_since().filter(|_| batch.is_partial);
        let mut freed: Vec<_> = batch.open.removed.keys().copied().collect();
        let keeps_rows = self.definition.window.is_some() && self.mode() == StreamMode::Append;
        for _ in 0..batch.appends {
            let Some(change) = self.unread.peek().cloned() else { break };
            self.unread.dequeue_mut();
            self.read_rows += change.rows();
            match keeps_rows {
                true => self.open.extend(change.added.iter()),
                false => freed.extend(change.segments().map(|segment| segment.file.id)),
            }
        }
        self.open.change(&batch.open);
        (self.version, self.clock) = (self.version + 1, batch.clock);
        (self.pending, self.is_rebuilding) = (batch.pending.clone(), false);
        self.written_rows += batch.written_rows;
        self.late_rows += batch.late_rows;
        freed
    }

    /// Discards all work that is waiting. Returns the files that the stream no longer needs.
    pub(crate) fn clear(&mut self) -> Vec<FileId> {
        let freed = self.segments().map(|segment| segment.file.id).collect();
        (self.unread, self.open, self.pending, self.behind_since, self.is_rebuilding) = Default::default();
        freed
    }
}

mod as_list {
    use rpds::QueueSync;
    use serde::{Deserialize, Deserializer, Serializer};

    use super::QueuedChange;

    pub fn serialize<S: Serializer>(queue: &QueueSync<QueuedChange>, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(queue.iter())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<QueueSync<QueuedChange>, D::Error> {
        Ok(Vec::deserialize(from)?.into_iter().collect())
    }
}
