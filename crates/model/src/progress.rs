//! A job's work, its claim on threads, its progress and its result. Doc comments become `kubectl explain`.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Checksum, Export, Load, MapReduce, RestoreTable, Stream, TakeBackup};

/// How a step of a Job has ended, if it has not failed.
#[derive(Debug)]
pub enum Attempted<T> {
    Done(T),
    /// The Job is handed back, and starts again when this is over.
    MustWait(Wait),
}

impl<T> Attempted<T> {
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Attempted<U> {
        match self {
            Self::Done(done) => Attempted::Done(change(done)),
            Self::MustWait(wait) => Attempted::MustWait(wait),
        }
    }
}

/// What a Job does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum Work {
    Sql(String),
    Load(Box<Load>),
    MapReduce(Box<MapReduce>),
    Stream(Box<Stream>),
    Export(Box<Export>),
    Backup(Box<TakeBackup>),
    Restore(Box<RestoreTable>),
}

impl Work {
    /// Identifies a Job, together with its name, when the Job is applied again. Commits store the fingerprint, so it
    /// must stay the same in every release: a new field may be serialised only when it is set.
    pub fn fingerprint(&self, parameters: &impl Serialize, as_of: Option<&str>) -> Checksum {
        let parts = match as_of {
            Some(as_of) => serde_json::json!([self, parameters, as_of]),
            None => serde_json::json!([self, parameters]),
        };
        Checksum::of(parts.to_string().as_bytes())
    }

    /// Says which writes remain after the Job was stopped. This text ends the Job's status message.
    pub fn what_stays(&self) -> &'static str {
        match self {
            Self::Stream(_) => "the batches that it committed stay",
            Self::Export(_) => "the export may be missing, but no part of it passes for the whole",
            Self::Backup(_) => "the backup may be missing, but no part of it passes for the whole",
            _ => "nothing was written",
        }
    }
}

/// A job's claim on each worker's threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    pub priority: u8,
    pub parallelism: u16,
}

impl Share {
    pub const PRIORITIES: RangeInclusive<u8> = 0..=9;
    pub const PARALLELISMS: RangeInclusive<u16> = 1..=1024;
    pub const DEFAULT: Self = Self { priority: 4, parallelism: 2 };
    pub const MOST: Self = Self { priority: *Self::PRIORITIES.end(), parallelism: *Self::PARALLELISMS.end() };
}

impl Default for Share {
    fn default() -> Self {
        Self::DEFAULT
    }
}

/// The subtasks of the current attempt. A scan has one for each partition that it reads, and an exchange adds more.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SubtaskCounts {
    /// Subtasks started so far. It grows as a script moves on.
    pub total: u64,
    /// Subtasks whose output was used. Each counts once, however often it ran.
    pub completed: u64,
    /// How often a subtask was sent to another replica, or ran again because its output was lost.
    pub retried: u64,
    /// Completed subtasks that did not have to run, since an earlier attempt had left their output.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub taken_over: u64,
    /// For a mapReduce with maxIterations, the round that is running or ran last. The first is 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub round: Option<u32>,
    /// Completed subtasks by the pod that ran them.
    pub by_worker: BTreeMap<String, u64>,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// What the script's last statement gave. `dorsal result` fetches all of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobResult {
    /// The number of rows in the whole result.
    pub rows: u64,
    /// The first rows, as a text table, if spec.previewRows asks for any.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub preview: String,
}

/// The reason that makes a Job's failure a cancellation.
pub const CANCELLED: &str = "Cancelled";
/// The failure reason of a mapReduce whose own Python code failed.
pub const PYTHON_ERROR: &str = "PythonError";

/// Why a coordinator hands a Job back. The attempt has committed nothing and never will.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wait {
    /// These PartitionTables, by resource name, are missing or do not fit their stored rows.
    Tables(Vec<String>),
    /// Too few workers answer, or the head cannot be used, as the message explains.
    Workers(String),
    /// The pool lacks a load's source, or it cannot be read, as the message explains.
    Source(String),
    /// A path of a load matches no file yet, as the message explains.
    Files(String),
    /// The pool lacks an export's destination, or it cannot be written, as the message explains.
    Destination(String),
    /// The pool has no Python runner, as the message explains.
    Python(String),
    /// A Python runner died under the Job, as the message explains, and no other could stand in.
    Runner(String),
    /// A running stream has been edited into one that cannot run, as the message explains.
    Edit(String),
}
