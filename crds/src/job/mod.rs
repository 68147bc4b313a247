//! The Job resource.

mod status;

use std::borrow::Cow;
use std::collections::BTreeMap;

use dorsal_model::{Export, Load, MapReduce, RestoreTable, Share, Stream, TakeBackup, Work};
use jiff::{SignedDuration, Timestamp};
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

pub use self::status::{JobStatus, Phase, StopReason, WaitingFor};
use crate::pool;

/// What to run. Only priority, parallelism, ttlSecondsAfterFinished, cancel, suspend and most of stream may change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "dorsal.dev",
    version = "v1alpha1",
    kind = "Job",
    doc = "Work for a pool: a SQL script, a load, Python, an export, a backup or a restore, which run once as one transaction, or a stream. \
           Call it djob in kubectl, where job means batch/v1.",
    namespaced,
    status = "JobStatus",
    derive = "PartialEq",
    shortname = "djob",
    category = "dorsal",
    selectable = ".spec.pool",
    selectable = ".status.phase",
    selectable = ".status.coordinator",
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Complete")].reason"#
    ),
    printcolumn(name = "Priority", type_ = "integer", json_path = ".spec.priority"),
    printcolumn(name = "Subtasks", type_ = "string", json_path = ".status.progress"),
    printcolumn(name = "Rows", type_ = "integer", json_path = ".status.result.rows"),
    printcolumn(name = "Duration", type_ = "string", json_path = ".status.duration"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Lag", type_ = "integer", json_path = ".status.stream.lagSeconds", priority = "1"),
    printcolumn(name = "Pool", type_ = "string", json_path = ".spec.pool", priority = "1"),
    printcolumn(name = "Coordinator", type_ = "string", json_path = ".status.coordinator", priority = "1"),
    printcolumn(name = "Attempts", type_ = "integer", json_path = ".status.attempts", priority = "1"),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.message", priority = "1")
)]
#[serde(rename_all = "camelCase")]
pub struct JobSpec {
    /// The WorkerPool in this namespace that runs the Job. The pool named default is made when
    /// it is first needed.
    #[serde(default = "pool::default_name")]
    pub pool: String,
    /// From 0 to 9; higher is admitted first, waits for no lower Job to end, and gets more of the
    /// CPU. It may be changed while the Job runs. Defaults to 4.
    #[serde(default = "default_priority")]
    #[schemars(range(min = *Share::PRIORITIES.start(), max = *Share::PRIORITIES.end()))]
    pub priority: u8,
    /// The most threads that the Job uses on each worker, from 1 to 1024. It may be changed
    /// while the Job runs. Defaults to 2.
    #[serde(default = "default_parallelism")]
    #[schemars(range(min = *Share::PARALLELISMS.start(), max = *Share::PARALLELISMS.end()))]
    pub parallelism: u16,
    /// Jobs in this namespace that must succeed first. This Job waits for one that does not exist
    /// yet, and fails as DependencyFailed if one fails.
    #[serde(default)]
    #[schemars(length(max = 256))]
    pub after: Vec<String>,
    /// Values for the script's $name placeholders: strings, numbers or booleans, but no lists or
    /// maps. They are bound as values, and never pasted into the text.
    #[serde(default)]
    pub parameters: BTreeMap<String, serde_json::Value>,
    /// Makes sql, mapReduce or export read every table as it was at a time such as 2026-03-02T09:30:00Z, at a commit's
    /// sequence number, or in a named snapshot. It may have parameters, as in $scheduled_time. Writes go to the present.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub as_of: Option<AsOf>,
    /// How many rows of the result, up to 100, to show in status.result.preview. Anyone who may see
    /// the Job can read them there. By default there is no preview.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 100))]
    pub preview_rows: Option<u8>,
    /// Set it to stop the Job, which then writes nothing beyond what it has already committed.
    /// It cannot be unset.
    #[serde(default)]
    pub cancel: bool,
    /// Set it to pause a stream, which keeps its place and catches up when this is unset.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub suspend: bool,
    /// How many new attempts may follow a lost coordinator. An error in the script itself is
    /// final. For a stream, the count starts again whenever it makes progress. Defaults to 6.
    #[serde(default = "default_backoff_limit")]
    #[schemars(range(max = i32::MAX))]
    pub backoff_limit: u32,
    /// How many seconds after status.startTime the Job fails as DeadlineExceeded, with nothing
    /// written. Later attempts and waits count too. So does a wait before that for a pool with no workers,
    /// or for a Job that is missing or can never succeed. By default there is no deadline.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub active_deadline_seconds: Option<u64>,
    /// How many seconds after status.completionTime the Job is deleted, with its result. It stays
    /// while a Job that is after it has yet to start. It may be changed. By default the Job is kept.
    /// A GitOps tool applies a deleted Job again, and then it runs again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl_seconds_after_finished: Option<u64>,
    /// The script. Statements run in order, later ones see earlier writes, and the last one gives
    /// the result. The Job waits for tables that do not exist yet. A Job has one of sql, load,
    /// mapReduce, export, backup, restore and stream.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 262144))]
    pub sql: Option<String>,
    /// Files from one of the pool's sources to add to a table. Each file is a subtask.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load: Option<Load>,
    /// Python that runs beside each partition. The Job waits until its pool has python.enabled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub map_reduce: Option<MapReduce>,
    /// A query whose result is written to files in one of the pool's destinations.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub export: Option<Export>,
    /// Makes one backup of the pool. A Backup resource makes such Jobs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup: Option<TakeBackup>,
    /// Copies one table from a backup into a new table.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore: Option<RestoreTable>,
    /// A query whose result is kept up to date in another table. It runs until it is cancelled, and each
    /// batch is one transaction.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stream: Option<Stream>,
    /// Set on the runs of a ScheduledJob, to its name. It fixes the priority at 4.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 52))]
    pub scheduled_by: Option<String>,
}

/// Kubernetes' own type for this has only 32 bits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum AsOf {
    Sequence(u64),
    Text(String),
}

impl JsonSchema for AsOf {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "AsOf".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-int-or-string": true, "minimum": 0, "minLength": 1, "maxLength": 256})
    }
}

fn default_priority() -> u8 {
    Share::DEFAULT.priority
}

fn default_parallelism() -> u16 {
    Share::DEFAULT.parallelism
}

fn default_backoff_limit() -> u32 {
    6
}

impl JobSpec {
    /// A spec of a kind that this version does not know gives an empty script, which fails.
    pub fn work(&self) -> Work {
        match (&self.load, &self.map_reduce, &self.export, &self.stream) {
            (Some(load), ..) => Work::Load(Box::new(load.clone())),
            (_, Some(map_reduce), ..) => Work::MapReduce(Box::new(map_reduce.clone())),
            (.., Some(export), _) => Work::Export(Box::new(export.clone())),
            (.., Some(stream)) => Work::Stream(Box::new(stream.clone())),
            _ if let Some(backup) = &self.backup => Work::Backup(Box::new(backup.clone())),
            _ if let Some(restore) = &self.restore => Work::Restore(Box::new(restore.clone())),
            _ => Work::Sql(self.sql.clone().unwrap_or_default()),
        }
    }

    pub fn as_of(&self) -> Option<String> {
        self.as_of.as_ref().map(|as_of| match as_of {
            AsOf::Sequence(sequence) => sequence.to_string(),
            AsOf::Text(text) => text.clone(),
        })
    }

    pub fn preview_rows(&self) -> usize {
        self.preview_rows.unwrap_or_default().into()
    }

    pub fn share(&self) -> Share {
        Share { priority: self.priority, parallelism: self.parallelism }
    }
}

impl Job {
    pub fn phase(&self) -> Phase {
        self.status.as_ref().map(|status| status.phase).unwrap_or_default()
    }

    /// Whether an attempt may have run, and so may have left something in the commit log.
    pub fn was_bound(&self) -> bool {
        self.status.as_ref().is_some_and(JobStatus::was_bound)
    }

    /// When `activeDeadlineSeconds` is over, if ever, for one who sees the Job at `now`.
    ///
    /// `startTime` is rounded down to a second. The start is taken to be as late as it can have
    /// been, so that no Job gets less time than it asked for.
    pub fn deadline(&self, now: Timestamp) -> Option<Timestamp> {
        let stored = self.status.as_ref()?.start_time.as_ref()?.0;
        later(now.clamp(stored, later(stored, 1)?), self.spec.active_deadline_seconds?)
    }

    pub fn is_unstarted(&self) -> bool {
        self.phase() == Phase::Pending && !self.was_bound()
    }

    /// When `ttlSecondsAfterFinished` is over, if ever.
    pub fn expiry(&self) -> Option<Timestamp> {
        later(self.status.as_ref()?.completion_time.as_ref()?.0, self.spec.ttl_seconds_after_finished?)
    }
}

/// `None` if that is past the end of the calendar.
fn later(time: Timestamp, seconds: u64) -> Option<Timestamp> {
    time.checked_add(SignedDuration::from_secs(seconds.try_into().ok()?)).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn at(millisecond: i64) -> Timestamp {
        Timestamp::from_millisecond(millisecond).unwrap()
    }

    fn started(seconds: u64) -> Job {
        let spec = json!({"sql": "", "activeDeadlineSeconds": seconds, "ttlSecondsAfterFinished": seconds});
        let mut job = Job::new("a", serde_json::from_value(spec).unwrap());
        job.status.get_or_insert_default().bind("w0", "a/0", 1, 1, at(10_900));
        job
    }

    #[test]
    fn rounding_the_start_never_shortens_a_deadline() {
        assert_eq!(started(1).deadline(at(10_950)), Some(at(11_950)));
        assert_eq!(started(1).deadline(at(99_000)), Some(at(12_000)));
    }

    #[test]
    fn only_a_finished_job_expires_and_huge_times_never_come() {
        for (seconds, expiry) in [(5, Some(at(25_000))), (i64::MAX as u64, None), (u64::MAX, None)] {
            let mut job = started(seconds);
            assert_eq!(job.expiry(), None);
            job.status.as_mut().unwrap().fail("Error", "", 1, at(20_000));
            assert_eq!((job.expiry(), job.deadline(at(20_000)).is_some()), (expiry, expiry.is_some()));
        }
    }
}
