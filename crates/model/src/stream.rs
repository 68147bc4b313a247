//! What a stream follows, and how far it has come. Doc comments here become `kubectl explain`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Window;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Stream {
    /// The PartitionTable to follow, by its resource name or its SQL name. It cannot change.
    #[schemars(length(min = 1, max = 63))]
    pub table: String,
    /// Earliest begins with the rows that the table has. Latest begins with the changes that are made
    /// once the Job is Ready. It cannot change. Defaults to Earliest.
    #[serde(default)]
    pub start: StreamStart,
    /// Update keeps the output equal to the query's result, whatever is corrected in the table. Append reads only
    /// appended rows, and never takes output back. Defaults to Update, but a stream that began in a release
    /// without this field is Append until it is edited.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<StreamMode>,
    /// Divides the rows into windows of time. Without it, the query must treat each row by itself, unless mode is
    /// Append. An edit rebuilds the output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<Window>,
    /// OnClose writes a window when it closes, or when the table has been quiet for window.idle. Live keeps open
    /// windows current as rows arrive. Defaults to OnClose.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub emit: Option<Emit>,
    /// A query that reads the table, and may look up rows in other tables. An edit rebuilds the output.
    #[schemars(length(max = 262144))]
    pub sql: String,
    /// The PartitionTable that takes the query's rows. It cannot change.
    #[schemars(length(min = 1, max = 63))]
    pub into: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum StreamMode {
    #[default]
    Update,
    Append,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Emit {
    OnClose,
    Live,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum StreamStart {
    #[default]
    Earliest,
    Latest,
}

/// The counts are of committed batches, over all attempts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StreamProgress {
    /// The mode in force: Update or Append.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<StreamMode>,
    /// Whether spec.suspend has paused the stream.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub suspended: bool,
    /// Whether the stream is computing its output anew. Readers see the old output meanwhile.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rebuilding: bool,
    /// The batches committed.
    pub batches: u64,
    /// The added and removed rows that the stream has read, late ones included.
    pub read_rows: u64,
    /// The rows written to `into`, including those that replaced earlier ones.
    pub written_rows: u64,
    /// The rows left out because their time is NULL, or because their window can no longer be written.
    pub late_rows: u64,
    /// The rows added to or removed from the table, and not read yet.
    pub lag_rows: u64,
    /// For how long the oldest work that the stream could do has waited. It is 0 when there is none.
    pub lag_seconds: u64,
    /// All windows before this time have closed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub closed_until: Option<String>,
}
