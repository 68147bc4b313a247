//! A Job's states, and the only ways between them.
//!
//! The operator binds and the coordinator ends, each by a write that is conditional on the
//! resource's version. Only the commit log knows whether an attempt committed, so the operator
//! never ends a Job that [was ever bound](JobStatus::was_bound) and may write.

use dorsal_model::{BackupSummary, CANCELLED, JobResult, LoadCounts, StreamProgress, SubtaskCounts, Wait};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::JobSpec;
use crate::conditions::{self, COMPLETE, Cause, FAILED, READY, RECONCILING, STALLED, time};

/// An error can quote a whole script, and a status that is too large cannot be stored.
const MAX_MESSAGE_BYTES: usize = 4096;

/// How far the Job has come, and its result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,
    /// Pending, Running, Succeeded, Failed or Cancelled. The last three are final.
    #[serde(default)]
    pub phase: Phase,
    /// What the Job is waiting for or doing, or why it failed. It quotes no row; `dorsal logs` has the
    /// whole error.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// Complete and Failed, as in batch/v1; a cancelled Job is Failed with the reason Cancelled.
    /// Reconciling and Stalled say the same to tools that use kstatus. A stream is Ready while
    /// it follows its table.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The worker pod that plans the Job, sends out its subtasks and commits it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub coordinator: Option<String>,
    /// The uid and restart count of the coordinator's pod when the Job was bound to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub coordinator_instance: Option<String>,
    /// The number of attempts so far. One that only found it had to wait does not count, nor one
    /// that a drain or a rollout cut short.
    #[serde(default)]
    pub attempts: u32,
    /// A stream's attempts before the last one that made progress. They do not count toward backoffLimit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forgiven_attempts: Option<u32>,
    /// Set when the coordinator is to end the Job rather than run it. The Job still succeeds if
    /// an earlier attempt committed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop_reason: Option<StopReason>,
    /// Whether the script changes a table. A coordinator notes it once the Job has run for a second.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writes: Option<bool>,
    /// Set once a mapReduce has had to start again because a Python runner died. The second time,
    /// the Job fails.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lost_runner: Option<bool>,
    /// What a coordinator found missing when it handed the Job back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_for: Option<WaitingFor>,
    /// When the Job was first bound to a coordinator.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_time: Option<Time>,
    /// When the Job reached its final phase.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completion_time: Option<Time>,
    /// The subtasks of the current attempt. There is about one for each partition that a scan reads,
    /// and one for each file of a load.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subtasks: Option<SubtaskCounts>,
    /// What a load has read so far. None of it is in the table until the Job succeeds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load: Option<LoadCounts>,
    /// What a backup has made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup: Option<BackupSummary>,
    /// How far a stream has come.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stream: Option<StreamProgress>,
    /// The completed subtasks and all so far, as in 12/20, and the round of an iterative mapReduce.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<String>,
    /// The time from startTime to completionTime, as in 1m 5s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration: Option<String>,
    /// The sequence number of the commit as of which the Job read its tables. A Job with this as its asOf reads the same
    /// rows, for as long as the tables' history or a named snapshot keeps them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<u64>,
    /// What the script's last statement gave. `dorsal result` fetches all of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<JobResult>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
    Cancelled,
}

impl Phase {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Pending | Self::Running)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum StopReason {
    BackoffLimitExceeded,
    DeadlineExceeded,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WaitingFor {
    /// The PartitionTables that every serving worker must know first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tables: Vec<String>,
    /// The Job is not admitted again before this time.
    pub retry_time: Time,
}

impl JobStatus {
    /// Whether `attempt` on `worker` is the one that may write this status.
    pub fn is_bound_to(&self, worker: &str, attempt: u32) -> bool {
        self.phase == Phase::Running
            && self.coordinator.as_deref() == Some(worker)
            && self.attempts == attempt
    }

    /// Whether an attempt may have run, and so may have committed.
    pub fn was_bound(&self) -> bool {
        self.start_time.is_some()
    }

    /// The CamelCase reason for the current state.
    pub fn reason(&self) -> &str {
        conditions::find(&self.conditions, COMPLETE).map_or("", |condition| &condition.reason)
    }

    /// Whether it waits for something that its spec names, and not for its turn or for workers.
    pub fn lacks_something(&self) -> bool {
        match self.reason() {
            "WaitingForTables" | "WaitingForPython" | "PoolNotFound" | "DependencyCycle" | "InvalidEdit" => {
                true
            }
            // These also stand for a Job that is still running, and for a bucket that is down.
            "WaitingForJobs" | "WaitingForSource" | "WaitingForDestination" => {
                self.message.contains("does not exist")
            }
            _ => false,
        }
    }

    /// Gives the Job to `worker`: for a new attempt or, once `backoff_limit` is used up, to end it.
    pub fn bind(
        &mut self,
        worker: &str,
        instance: &str,
        backoff_limit: u32,
        generation: i64,
        now: Timestamp,
    ) {
        if self.attempts.saturating_sub(self.forgiven_attempts.unwrap_or_default()) > backoff_limit {
            self.stop_reason.get_or_insert(StopReason::BackoffLimitExceeded);
        } else {
            self.attempts += 1;
            (self.subtasks, self.load) = (None, None);
        }
        self.coordinator = Some(worker.into());
        self.coordinator_instance = Some(instance.into());
        self.waiting_for = None;
        self.start_time.get_or_insert(time(now));
        self.resume(generation, now);
    }

    /// Shows that the bound coordinator is at work.
    pub fn resume(&mut self, generation: i64, now: Timestamp) {
        let (worker, attempts) = (self.coordinator.as_deref().unwrap_or_default(), self.attempts);
        let (reason, message) = match self.stop_reason {
            None => ("Running", format!("attempt {attempts} is running on {worker}")),
            Some(StopReason::BackoffLimitExceeded) => (
                "Stopping",
                format!(
                    "attempt {attempts} was lost and backoffLimit allows no more; {worker} is ending the Job"
                ),
            ),
            Some(StopReason::DeadlineExceeded) => {
                ("Stopping", format!("activeDeadlineSeconds has passed; {worker} is ending the Job"))
            }
        };
        self.enter(Phase::Running, reason, &message, generation, now);
    }

    /// Shows why the Job is not moving, and leaves its phase and binding as they are.
    pub fn hold(&mut self, reason: &str, message: &str, generation: i64, now: Timestamp) {
        self.enter(self.phase, reason, message, generation, now);
    }

    /// Notes that an edit of the spec was seen and changes nothing.
    pub fn observe(&mut self, generation: i64, now: Timestamp) {
        let (reason, message) = (self.reason().to_owned(), self.message.clone());
        self.hold(&reason, &message, generation, now);
    }

    /// A load's counts, or a backup's summary, must have been set.
    pub fn succeed(&mut self, result: JobResult, subtasks: SubtaskCounts, generation: i64, now: Timestamp) {
        let message = match &self.load {
            Some(load) => load.to_string(),
            None if let Some(backup) = &self.backup => {
                format!("backup {} is whole and verified", backup.name)
            }
            None => format!("the result has {} row{}", result.rows, if result.rows == 1 { "" } else { "s" }),
        };
        self.result = Some(result);
        self.subtasks = Some(subtasks);
        self.enter(Phase::Succeeded, "Succeeded", &message, generation, now);
    }

    /// A result from format 1 has a preview whatever the spec says.
    pub fn has_unwanted_preview(&self, spec: &JobSpec) -> bool {
        spec.preview_rows() == 0 && self.result.as_ref().is_some_and(|result| !result.preview.is_empty())
    }

    pub fn hide_unwanted_preview(&mut self, spec: &JobSpec) {
        if let Some(result) = self.result.as_mut().filter(|_| spec.preview_rows() == 0) {
            result.preview.clear();
        }
    }

    /// For a Job that has ended with the outcome of an earlier one.
    pub fn note_adoption(&mut self, generation: i64, now: Timestamp) {
        let message = format!(
            "an earlier Job with this name, work and parameters has committed, so nothing was written again: {}. To \
             run it anew, delete this Job and apply it again",
            self.message
        );
        let reason = self.reason().to_owned();
        self.hold(&reason, &message, generation, now);
    }

    /// Ends the Job without a result. The reason [`CANCELLED`] gives the phase of that name.
    pub fn fail(&mut self, reason: &str, message: &str, generation: i64, now: Timestamp) {
        let phase = if reason == CANCELLED { Phase::Cancelled } else { Phase::Failed };
        self.enter(phase, reason, message, generation, now);
    }

    /// Hands the attempt back, so that waiting uses no `backoffLimit` and no admission slot.
    ///
    /// Every wait has a pause, so that an operator and a worker who disagree cannot spin.
    pub fn release(&mut self, wait: Wait, generation: i64, now: Timestamp) {
        let (reason, message, tables, pause_seconds) = match wait {
            Wait::Tables(tables) => {
                ("WaitingForTables", format!("waiting for PartitionTable {}", tables.join(", ")), tables, 2)
            }
            Wait::Workers(message) => ("WaitingForWorkers", message, Vec::new(), 5),
            Wait::Edit(message) => (
                "InvalidEdit",
                format!("the stream keeps its place until this is corrected: {message}"),
                Vec::new(),
                5,
            ),
            Wait::Source(message) => ("WaitingForSource", message, Vec::new(), 10),
            Wait::Files(message) => ("WaitingForFiles", message, Vec::new(), 10),
            Wait::Destination(message) => ("WaitingForDestination", message, Vec::new(), 10),
            Wait::Python(message) => ("WaitingForPython", message, Vec::new(), 5),
            Wait::Runner(message) => {
                self.lost_runner = Some(true);
                ("WaitingForPython", message, Vec::new(), 5)
            }
        };
        let retry_time = time(now + SignedDuration::from_secs(pause_seconds));
        self.waiting_for = Some(WaitingFor { tables, retry_time });
        self.attempts = self.attempts.saturating_sub(1);
        self.coordinator = None;
        self.coordinator_instance = None;
        (self.subtasks, self.load) = (None, None);
        self.enter(Phase::Pending, reason, &message, generation, now);
    }

    fn enter(&mut self, phase: Phase, reason: &str, message: &str, generation: i64, now: Timestamp) {
        let kept = &message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)];
        self.message = kept.into();
        self.phase = phase;
        self.observed_generation = generation;
        if phase.is_final() {
            self.waiting_for = None;
            let end = self.completion_time.get_or_insert(time(now)).0;
            // The two times may come from different machines' clocks.
            let since = |start: &Time| format!("{:#}", end.duration_since(start.0).max(SignedDuration::ZERO));
            self.duration = self.start_time.as_ref().map(since);
        }
        self.progress =
            self.subtasks.as_ref().map(|SubtaskCounts { completed, total, round, .. }| match round {
                Some(round) => format!("{completed}/{total}, round {round}"),
                None => format!("{completed}/{total}"),
            });
        let failed = matches!(phase, Phase::Failed | Phase::Cancelled);
        // A stream never completes, and a tool that waits for it should not wait for ever.
        let is_ready = self.stream.is_some().then_some(reason == "Running");
        let states = [
            (COMPLETE, phase == Phase::Succeeded),
            (FAILED, failed),
            (RECONCILING, !phase.is_final() && is_ready != Some(true)),
            (STALLED, failed),
        ];
        for (name, holds) in states.into_iter().chain(is_ready.map(|is_ready| (READY, is_ready))) {
            conditions::set(
                &mut self.conditions,
                name,
                holds,
                Cause { reason, message: kept, generation, now },
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::new(second, 500).unwrap()
    }

    fn running() -> JobStatus {
        let mut status = JobStatus::default();
        status.bind("w0", "a/0", 1, 1, at(10));
        status
    }

    fn true_conditions(status: &JobStatus) -> Vec<&str> {
        status.conditions.iter().filter(|c| c.status == "True").map(|c| c.type_.as_str()).collect()
    }

    #[test]
    fn a_new_attempt_fences_the_old_one() {
        let mut status = running();
        assert!(status.is_bound_to("w0", 1));
        status.bind("w0", "a/1", 1, 1, at(20));
        assert!(!status.is_bound_to("w0", 1) && status.is_bound_to("w0", 2));
        assert_eq!(status.start_time, Some(time(at(10))));
    }

    #[test]
    fn past_the_backoff_limit_a_binding_only_ends_the_job() {
        let mut status = running();
        status.bind("w1", "b/0", 1, 1, at(20));
        assert_eq!((status.attempts, status.stop_reason), (2, None));
        status.bind("w2", "c/0", 1, 1, at(30));
        assert!(status.is_bound_to("w2", 2));
        assert_eq!(status.stop_reason, Some(StopReason::BackoffLimitExceeded));
    }

    #[test]
    fn a_release_hands_back_the_attempt_but_not_the_doubt() {
        let mut status = running();
        status.release(Wait::Tables(vec!["trades".into()]), 1, at(11));
        assert_eq!((status.phase, status.attempts, status.reason()), (Phase::Pending, 0, "WaitingForTables"));
        assert!(status.was_bound() && status.coordinator.is_none());
    }

    #[test]
    fn conditions_follow_the_phase() {
        assert_eq!(true_conditions(&running()), [RECONCILING]);
        let mut status = running();
        status.succeed(JobResult { rows: 0, preview: String::new() }, SubtaskCounts::default(), 2, at(12));
        assert_eq!(true_conditions(&status), [COMPLETE]);
        assert_eq!(status.completion_time, Some(time(at(12))));
        assert_eq!((status.progress.unwrap(), status.duration.unwrap()), ("0/0".into(), "2s".into()));
        let mut status = running();
        status.fail(CANCELLED, "stopped", 2, at(12));
        assert_eq!((status.phase, true_conditions(&status)), (Phase::Cancelled, vec![FAILED, STALLED]));
        assert!(status.conditions.iter().all(|c| c.observed_generation == Some(2)));
    }

    #[test]
    fn an_unchanged_state_is_an_unchanged_status() {
        let stored: JobStatus = serde_json::from_value(serde_json::to_value(running()).unwrap()).unwrap();
        let mut status = running();
        status.observe(1, at(99));
        assert_eq!(status, stored);
    }

    #[test]
    fn a_long_message_is_cut_between_characters() {
        let mut status = running();
        status.fail("Error", &"€".repeat(5000), 1, at(12));
        assert_eq!(status.message, "€".repeat(MAX_MESSAGE_BYTES / 3));
    }
}
