//! How the rows that a stream has written are told from a table's other rows.
//!
//! Each such row has two hidden columns. Its *writer* is the id of the stream. Its *trace* is what it was computed
//! from: the start of its window or, in a stream with no windows, the id of its source row.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow::datatypes::{DataType, Field};
use dorsal_model::{Scalar, StreamMode, Window};
use serde::{Deserialize, Serialize};

use crate::ColumnStats;

/// It is longer than a table's own column may be.
pub(crate) const WRITER_COLUMN: &str =
    "the id that the stream which wrote each row has among the table's writers";
const TRACE_COLUMN: &str = "the start of the window, or the id of the row, that each row was computed from";

/// The writer and the trace, which follow a table's own columns.
pub fn trace_fields() -> [Field; 2] {
    [WRITER_COLUMN, TRACE_COLUMN].map(|name| Field::new(name, DataType::Int64, true))
}

/// The statistics of a segment's hidden columns.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TraceStats {
    pub writers: ColumnStats,
    pub traces: ColumnStats,
}

impl TraceStats {
    pub fn may_have_writer(&self, id: i64) -> bool {
        may_overlap(&self.writers, &(id..id + 1))
    }

    pub fn may_have_traces(&self, traces: &Range<i64>) -> bool {
        may_overlap(&self.traces, traces)
    }
}

fn may_overlap(column: &ColumnStats, values: &Range<i64>) -> bool {
    column.range.as_ref().is_some_and(|(least, greatest)| {
        *least < Scalar::Int(values.end.into()) && Scalar::Int(values.start.into()) <= *greatest
    })
}

/// What a table remembers of a stream that has written to it. It outlives the stream, so that a new stream of the same
/// name writes nothing twice.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Writer {
    pub id: i64,
    pub source: String,
    pub mode: StreamMode,
    pub window: Option<Window>,
    /// The stream neither writes nor replaces the output of a lower trace, because that output cannot be traced or
    /// computed again.
    pub floor: i64,
    /// For `start: Latest`, the source's latest time when the stream began.
    pub since: Option<i64>,
    /// The source's latest time when it was dropped.
    pub dropped_until: Option<i64>,
}

/// How far retention has deleted a table's rows. The output that streams computed from those rows must stay.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExpiredRows {
    /// For each timestamp column, the latest time that an expired row had.
    pub times: BTreeMap<String, i64>,
    /// No expired row had a higher id.
    pub row_id: Option<u64>,
}

impl ExpiredRows {
    pub(crate) fn include(&mut self, more: &Self) {
        for (column, &time) in &more.times {
            self.times.entry(column.clone()).and_modify(|latest| *latest = time.max(*latest)).or_insert(time);
        }
        self.row_id = self.row_id.max(more.row_id);
    }
}
