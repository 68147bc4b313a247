//! The headers, actions and tickets that Dorsal adds to standard Flight SQL.

use arrow_flight::sql::Any;
use arrow_flight::{Action, FlightData, FlightDescriptor, Ticket};
use bytes::Bytes;
use prost::Message;
use serde::Serialize;

use crate::backend::{LoadOptions, WatchOptions};

pub const PRIORITY_HEADER: &str = "x-dorsal-priority";
pub const PARALLELISM_HEADER: &str = "x-dorsal-parallelism";
/// A time, a sequence number or a snapshot's name, as of which a script reads every table.
pub const AS_OF_HEADER: &str = "x-dorsal-as-of";
/// Any text that is unique to one query, and the same when the client sends that query again.
pub const QUERY_ID_HEADER: &str = "x-dorsal-query-id";
/// In the metadata of an error: nothing ran, and another worker may take the call.
pub const TURNED_AWAY: &str = "x-dorsal-turned-away";

/// The largest gRPC message that either side accepts.
pub const MAX_MESSAGE_BYTES: usize = 512 << 20;

pub const CANCEL: &str = "dorsal.dev/Cancel";
pub const DESCRIBE: &str = "dorsal.dev/Describe";
pub const LOAD: &str = "dorsal.dev/Load";
pub const LOG: &str = "dorsal.dev/Log";
pub const PROGRESS: &str = "dorsal.dev/Progress";
pub const RESOURCES: &str = "dorsal.dev/Resources";
pub const RESULT: &str = "dorsal.dev/Result";
pub const SCHEDULE: &str = "dorsal.dev/Schedule";
pub const TRIGGER: &str = "dorsal.dev/Trigger";
pub const WATCH: &str = "dorsal.dev/Watch";
pub const END_OF_LOAD: &[u8] = b"dorsal.dev/EndOfLoad";

fn command(kind: &str, name: &str) -> Vec<u8> {
    Any { type_url: kind.into(), value: name.to_owned().into() }.encode_to_vec()
}

/// For `DoAction`. The one reply is the table's `TableDefinition` as JSON.
pub fn describe(table: &str) -> Action {
    Action::new(DESCRIBE, table.to_owned())
}

/// For `DoAction`: stops the running job with this id, or the Job with this name. There is no reply.
pub fn cancel(job: &str) -> Action {
    Action::new(CANCEL, job.to_owned())
}

/// For `DoAction` on the worker that runs a query, whose `FlightInfo` has `tag` as its metadata. The one
/// reply is `SubtaskCounts` as JSON, or `null` if the query is not running.
pub fn progress(tag: Bytes) -> Action {
    Action::new(PROGRESS, tag)
}

/// For `DoAction` on `dorsal serve`: makes runs of a ScheduledJob. The one reply is the first run's name.
pub fn trigger(name: &str, request: &impl Serialize) -> Action {
    Action::new(TRIGGER, serde_json::json!([name, request]).to_string())
}

/// For `DoAction` on `dorsal serve`. The one reply is the status of the ScheduledJob with this name, as JSON.
pub fn schedule(name: &str) -> Action {
    Action::new(SCHEDULE, name.to_owned())
}

/// For `DoAction` on `dorsal serve`: applies, gets or deletes resources. The one reply is JSON.
pub fn resources(request: &impl Serialize) -> Action {
    Action::new(RESOURCES, serde_json::json!(request).to_string())
}

/// For `DoGet`: the whole result of the Job with this name.
pub fn result(job: &str) -> Ticket {
    Ticket::new(command(RESULT, job))
}

/// For `DoGet`: a table's changes. A batch with no rows has a position as its metadata.
///
/// The ticket is plain text, so that a client needs no Protocol Buffers to write it.
pub fn watch(options: &WatchOptions) -> Ticket {
    Ticket::new(format!("{WATCH} {}", serde_json::json!(options)))
}

/// For `DoAction`. The one reply is the [`JobLog`](crate::JobLog) of the Job with this name, as JSON.
pub fn log(job: &str) -> Action {
    Action::new(LOG, job.to_owned())
}

/// For `DoPut`: batches in the table's schema follow, then [`end_of_load`]. The one reply comes
/// after the commit, and its metadata is `LoadCounts` as JSON.
pub fn load(options: &LoadOptions) -> FlightDescriptor {
    FlightDescriptor::new_cmd(command(LOAD, &serde_json::json!(options).to_string()))
}

/// The last message of a load, without which it commits nothing.
pub fn end_of_load() -> FlightData {
    FlightData::new().with_app_metadata(END_OF_LOAD)
}
