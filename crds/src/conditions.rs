//! Status conditions, in the form that `kubectl wait` and kstatus read.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

pub const READY: &str = "Ready";
pub const COMPLETE: &str = "Complete";
pub const FAILED: &str = "Failed";
pub const SOURCES_FOUND: &str = "SourcesFound";
pub const RESTORED: &str = "Restored";
/// kstatus takes this as "in progress".
pub const RECONCILING: &str = "Reconciling";
/// kstatus takes this as "failed".
pub const STALLED: &str = "Stalled";

/// Why a resource is in its state, as seen at one generation of its spec.
#[derive(Clone, Copy, Debug)]
pub struct Cause<'a> {
    pub reason: &'a str,
    pub message: &'a str,
    pub generation: i64,
    pub now: Timestamp,
}

/// Sets one condition. Its time moves only when its status does.
pub fn set(conditions: &mut Vec<Condition>, name: &str, holds: bool, cause: Cause<'_>) {
    let mut condition = Condition {
        type_: name.into(),
        status: if holds { "True" } else { "False" }.into(),
        reason: cause.reason.into(),
        // The others would only repeat a message that may be long.
        message: if holds || [READY, SOURCES_FOUND, RESTORED].contains(&name) {
            cause.message.into()
        } else {
            String::new()
        },
        observed_generation: Some(cause.generation),
        last_transition_time: time(cause.now),
    };
    match conditions.iter_mut().find(|old| old.type_ == name) {
        Some(old) => {
            if old.status == condition.status {
                condition.last_transition_time = old.last_transition_time.clone();
            }
            *old = condition;
        }
        None => conditions.push(condition),
    }
}

pub fn find<'a>(conditions: &'a [Condition], name: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == name)
}

pub fn is_true(conditions: &[Condition], name: &str) -> bool {
    find(conditions, name).is_some_and(|condition| condition.status == "True")
}

/// Kubernetes stores whole seconds, and a status must equal itself when it is read back.
pub(crate) fn time(at: Timestamp) -> Time {
    Time(Timestamp::from_second(at.as_second()).unwrap_or(at))
}
