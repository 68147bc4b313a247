//! The conditions that pools, tables and views share.

use dorsal_crds::conditions::{self, Cause, READY, RECONCILING, STALLED};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::runtime::events::EventType;

use super::api::{ApiServer, Kind};

/// The reasons that a pool or table passes through when all goes well.
const ROUTINE: [&str; 14] = [
    "Resizing",
    "ReplacingVolumes",
    "Serving",
    "Starting",
    "Terminating",
    "CatchingUp",
    "Updating",
    "ScalingIn",
    "Suspended",
    "Propagating",
    "ChangingColumns",
    "Deleting",
    "Restoring",
    "BackingUp",
];

/// The reasons for waiting that get a Warning Event, whatever the previous state was.
const TROUBLE: [&str; 5] = ["Crashed", "CannotStart", "Silent", "Unschedulable", "PartitionsUnavailable"];

/// A state, with its reason and message.
#[derive(Clone, Debug, PartialEq)]
pub enum Readiness {
    Ready(String),
    /// The problem should clear without help.
    Waiting(&'static str, String),
    /// It needs a user to act.
    Stalled(&'static str, String),
}

impl Readiness {
    pub fn write(&self, list: &mut Vec<Condition>, generation: i64, now: Timestamp) {
        let (holds, reason, message) = match self {
            Self::Ready(message) => (READY, "Serving", message),
            Self::Waiting(reason, message) => (RECONCILING, *reason, message),
            Self::Stalled(reason, message) => (STALLED, *reason, message),
        };
        for name in [READY, RECONCILING, STALLED] {
            conditions::set(list, name, name == holds, Cause { reason, message, generation, now });
        }
    }
}

/// Emits an Event if the reason of the Ready condition has changed.
pub async fn announce<K: Kind>(api: &ApiServer, object: &K, before: &[Condition], after: &[Condition]) {
    let Some(ready) = conditions::find(after, READY) else { return };
    if conditions::find(before, READY).is_none_or(|old| old.reason != ready.reason) {
        let is_routine = ROUTINE.contains(&&*ready.reason);
        let is_trouble = conditions::is_true(after, STALLED)
            || conditions::is_true(before, READY)
            || TROUBLE.contains(&&*ready.reason);
        let type_ = if is_trouble && !is_routine { EventType::Warning } else { EventType::Normal };
        api.announce(&object.object_ref(&()), type_, &ready.reason, &ready.message).await;
    }
}
