//! The worker's Kubernetes Events. The log has the same information, so losing an Event is harmless.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use dorsal_crds::{Job, Phase, WorkerPool};
use dorsal_node::{Node, Reclaimed};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Resource, ResourceExt};
use serde_json::json;
use tokio::sync::Mutex;
use tokio::sync::broadcast::error::RecvError;
use tokio::time::Instant;

use crate::api::{ApiError, ApiServer, call, call_unless_conflict};

const MAX_NOTE_BYTES: usize = 1000;
/// An Event costs the API server as much as a Job's final status, so routine ones are rationed.
const ROUTINE_INTERVAL: Duration = Duration::from_secs(2);
const ROUTINE_BURST: u32 = 25;

pub struct Events {
    api: Arc<ApiServer>,
    ration: Mutex<Ration>,
}

impl Events {
    pub fn new(api: Arc<ApiServer>) -> Self {
        Self { api, ration: Mutex::new(Ration { full_at: Instant::now() }) }
    }

    pub async fn attempt_ended(&self, job: &Job) {
        let (Some(status), id, job_name) = (&job.status, job.uid(), job.name_any()) else { return };
        let (reason, attempt) = (status.reason(), status.attempts);
        tracing::info!(job = id, job_name, attempt, reason, "attempt ended");
        let is_routine = status.phase != Phase::Failed;
        if is_routine && !self.ration.lock().await.take(Instant::now()) {
            return;
        }
        let mut event = self.event(job.object_ref(&()), reason, &status.message);
        event.type_ = Some(if is_routine { "Normal" } else { "Warning" }.into());
        // A waiting Job is retried every few seconds, on any worker. A fixed name makes all the retries count towards
        // one Event.
        event.metadata.name =
            Some(format!("{job_name}.{}.{}", id.unwrap_or_default(), reason.to_lowercase()));
        self.emit(event).await;
    }

    pub async fn announce(&self, about: ObjectReference, reason: &str, note: &str) {
        self.emit(self.separate_event(about, reason, note)).await;
    }

    /// Emits a Warning on the pool each time that this worker gives up history.
    pub async fn announce_reclamations(&self, node: &Node) -> Result<()> {
        let mut reclamations = node.reclamations();
        loop {
            let Reclaimed { tables, until, bytes } = match reclamations.recv().await {
                Ok(reclaimed) => reclaimed,
                Err(RecvError::Lagged(_)) => continue,
                Err(RecvError::Closed) => bail!("the node has stopped"),
            };
            let (worker, tables) = (&self.api.worker, tables.join(", "));
            let note = format!(
                "the disk of {worker} is nearly full, so {bytes} bytes of history from before {until} were given up; raise \
                 spec.storage.size, or drop snapshots. The tables are {tables}"
            );
            // `kubectl describe` finds a resource's Events by its uid.
            if let Ok(pool) = call(self.api.of::<WorkerPool>().get(&self.api.pool)).await {
                let event = self.separate_event(pool.object_ref(&()), "HistoryGivenUp", &note);
                self.emit(Event { type_: Some("Warning".into()), ..event }).await;
            }
        }
    }

    fn separate_event(&self, about: ObjectReference, reason: &str, note: &str) -> Event {
        let generate_name = about.name.as_ref().map(|name| format!("{name}-"));
        Event {
            metadata: ObjectMeta { generate_name, ..ObjectMeta::default() },
            ..self.event(about, reason, note)
        }
    }

    fn event(&self, about: ObjectReference, reason: &str, note: &str) -> Event {
        Event {
            type_: Some("Normal".into()),
            reason: Some(reason.into()),
            note: Some(note[..note.floor_char_boundary(MAX_NOTE_BYTES)].into()),
            action: Some("Coordinate".into()),
            regarding: Some(about),
            event_time: Some(MicroTime(Timestamp::now())),
            reporting_controller: Some("dorsal.dev/worker".into()),
            reporting_instance: Some(self.api.worker.clone()),
            ..Event::default()
        }
    }

    async fn emit(&self, event: Event) {
        if let Err(cause) = self.create_or_count(&event).await {
            tracing::warn!(reason = event.reason, %cause, "cannot emit an event");
        }
    }

    async fn create_or_count(&self, event: &Event) -> Result<(), ApiError> {
        let (events, name) = (self.api.of::<Event>(), event.name_any());
        if call_unless_conflict(events.create(&PostParams::default(), event)).await?.is_none() {
            let count = call(events.get(&name)).await?.series.map_or(1, |series| series.count) + 1;
            let series =
                Patch::Merge(json!({"series": {"count": count, "lastObservedTime": event.event_time}}));
            call(events.patch(&name, &PatchParams::default(), &series)).await?;
        }
        Ok(())
    }
}

/// A token bucket.
struct Ration {
    full_at: Instant,
}

impl Ration {
    fn take(&mut self, now: Instant) -> bool {
        let full_at = self.full_at.max(now) + ROUTINE_INTERVAL;
        let is_allowed = full_at <= now + ROUTINE_INTERVAL * ROUTINE_BURST;
        if is_allowed {
            self.full_at = full_at;
        }
        is_allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_allowed_and_then_a_trickle() {
        let start = Instant::now();
        let mut ration = Ration { full_at: start };
        let allowed = [0, 1, 4, 1000]
            .map(|second| (0..100).filter(|_| ration.take(start + Duration::from_secs(second))).count());
        assert_eq!(allowed, [25, 0, 2, 25]);
    }
}
