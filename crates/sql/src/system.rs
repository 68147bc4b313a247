//! The names and columns of the tables in the schema `system`.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SystemTable {
    Backups,
    Commits,
    History,
    Jobs,
    Replicas,
    Snapshots,
    Streams,
    Workers,
}

impl SystemTable {
    pub(crate) const ALL: [Self; 8] = [
        Self::Backups,
        Self::Commits,
        Self::History,
        Self::Jobs,
        Self::Replicas,
        Self::Snapshots,
        Self::Streams,
        Self::Workers,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Backups => "backups",
            Self::Commits => "commits",
            Self::History => "history",
            Self::Jobs => "jobs",
            Self::Replicas => "replicas",
            Self::Snapshots => "snapshots",
            Self::Streams => "streams",
            Self::Workers => "workers",
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|table| table.name() == name)
    }

    pub fn schema(self) -> SchemaRef {
        use DataType::{Boolean, Float64, Int64, Utf8};
        let time = || DataType::Timestamp(TimeUnit::Nanosecond, Some("UTC".into()));
        let columns = match self {
            Self::Backups => vec![("folder", Utf8), ("name", Utf8), ("sequence", Int64)],
            Self::Commits => vec![
                ("sequence", Int64),
                ("commit_time", time()),
                ("job_id", Utf8),
                ("job_name", Utf8),
                ("outcome", Utf8),
                ("tables", Utf8),
                ("rows_added", Int64),
                ("segments_added", Int64),
                ("segments_removed", Int64),
                ("bytes_added", Int64),
                ("user_name", Utf8),
                ("rows_removed", Int64),
                ("changes", Utf8),
            ],
            Self::History => vec![
                ("table_name", Utf8),
                ("is_dropped", Boolean),
                ("history", Utf8),
                ("earliest_time", time()),
                ("bytes", Int64),
            ],
            Self::Snapshots => vec![
                ("name", Utf8),
                ("sequence", Int64),
                ("commit_time", time()),
                ("user_name", Utf8),
                ("tables", Int64),
                ("bytes", Int64),
            ],
            Self::Jobs => vec![
                ("id", Utf8),
                ("name", Utf8),
                ("kind", Utf8),
                ("user_name", Utf8),
                ("coordinator", Utf8),
                ("priority", Int64),
                ("parallelism", Int64),
                ("level", Int64),
                ("state", Utf8),
                ("start_time", time()),
                ("end_time", time()),
                ("cpu_seconds", Float64),
                ("waiting_seconds", Float64),
                ("longest_slice_seconds", Float64),
                ("subtasks_total", Int64),
                ("subtasks_completed", Int64),
                ("subtasks_retried", Int64),
                ("is_self", Boolean),
                ("queued_seconds", Float64),
                ("memory_bytes", Int64),
                ("peak_memory_bytes", Int64),
                ("spilled_bytes", Int64),
                ("subtasks_taken_over", Int64),
            ],
            Self::Replicas => vec![
                ("table_name", Utf8),
                ("partition_key", Utf8),
                ("worker", Utf8),
                ("state", Utf8),
                ("row_count", Int64),
                ("bytes", Int64),
                ("cached_bytes", Int64),
            ],
            Self::Streams => vec![
                ("name", Utf8),
                ("job_id", Utf8),
                ("table_name", Utf8),
                ("into_table", Utf8),
                ("batches", Int64),
                ("read_rows", Int64),
                ("written_rows", Int64),
                ("late_rows", Int64),
                ("lag_rows", Int64),
                ("lag_seconds", Int64),
                ("closed_until", time()),
                ("mode", Utf8),
                ("is_suspended", Boolean),
                ("is_rebuilding", Boolean),
            ],
            Self::Workers => vec![
                ("name", Utf8),
                ("id", Utf8),
                ("address", Utf8),
                ("state", Utf8),
                ("threads", Int64),
                ("subtasks", Int64),
                ("cached_bytes", Int64),
                ("job_bytes", Int64),
                ("sequence", Int64),
            ],
        };
        let fields = columns.into_iter().map(|(name, data_type)| Field::new(name, data_type, true));
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    }
}
