//! Why a Job ends before its work is done.

use std::time::Duration;

use dorsal_crds::{CANCELLED, JobSpec};
use jiff::Timestamp;

const DEPENDENCY_FAILED: &str = "DependencyFailed";
const DEADLINE_EXCEEDED: &str = "DeadlineExceeded";

/// The reason and the message for the Job's status. The message quotes no row.
#[derive(Clone, Debug, PartialEq)]
pub struct Stop {
    pub reason: &'static str,
    pub message: String,
}

/// When `activeDeadlineSeconds` is over, for a Job that counts from `start`. `None` if that is never.
pub fn deadline(spec: &JobSpec, start: Timestamp) -> Option<Timestamp> {
    start.checked_add(Duration::from_secs(spec.active_deadline_seconds?)).ok()
}

impl Stop {
    /// Whether the Job must stop now. Cancelling outranks the deadline.
    pub fn if_due(spec: &JobSpec, deadline: Option<Timestamp>, now: Timestamp) -> Option<Self> {
        if spec.cancel {
            return Some(Self {
                reason: CANCELLED,
                message: format!("cancelled by spec.cancel; {}", spec.work().what_stays()),
            });
        }
        deadline.is_some_and(|deadline| deadline <= now).then(|| Self::deadline_exceeded(spec))
    }

    /// The same for a Job that has never started, and that waits for the reason `wait`.
    pub fn if_due_while_waiting(deadline: Option<Timestamp>, wait: &str, now: Timestamp) -> Option<Self> {
        let message = || format!("activeDeadlineSeconds passed before it could start: {wait}");
        deadline
            .is_some_and(|deadline| deadline <= now)
            .then(|| Self { reason: DEADLINE_EXCEEDED, message: message() })
    }

    pub fn deadline_exceeded(spec: &JobSpec) -> Self {
        let (seconds, stays) = (spec.active_deadline_seconds.unwrap_or_default(), spec.work().what_stays());
        Self {
            reason: DEADLINE_EXCEEDED,
            message: format!("the Job did not end within its activeDeadlineSeconds of {seconds}; {stays}"),
        }
    }

    /// `attempt` is the number of the last attempt that ran.
    pub fn backoff_limit_exceeded(spec: &JobSpec, attempt: u32) -> Self {
        let (limit, stays) = (spec.backoff_limit, spec.work().what_stays());
        Self {
            reason: "BackoffLimitExceeded",
            message: format!("attempt {attempt} lost its coordinator, and backoffLimit is {limit}; {stays}"),
        }
    }

    pub(crate) fn run_was_missed(message: String) -> Self {
        Self { reason: DEPENDENCY_FAILED, message }
    }

    pub(crate) fn dependency_failed(job: &str, how: &str) -> Self {
        Self { reason: DEPENDENCY_FAILED, message: format!("Job {job}, which it is after, {how}") }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn cancelling_outranks_a_deadline_that_has_passed() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let reason = |cancel: bool, second| {
            let spec = from_value(json!({"sql": "SELECT 1", "activeDeadlineSeconds": 10, "cancel": cancel}))
                .unwrap();
            Stop::if_due(&spec, deadline(&spec, at(5)), at(second)).map(|stop| stop.reason)
        };
        assert_eq!(
            [reason(false, 14), reason(false, 15), reason(true, 15)],
            [None, Some(DEADLINE_EXCEEDED), Some(CANCELLED)]
        );
    }
}
