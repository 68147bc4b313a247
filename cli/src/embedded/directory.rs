//! Embedded mode's one user, and what that user's client asks about resources.

use std::sync::Arc;

use async_trait::async_trait;
use dorsal_crds::model::JobId;
use dorsal_crds::{WorkerPoolSpec, users};
use dorsal_error::{Failure, FailureKind};
use dorsal_frontend::Directory;
use dorsal_protocol::{Caller, Right};
use serde_json::{Value, json};
use subtle::ConstantTimeEq;

use super::api::Api;
use super::running::id_of;

pub struct LocalDirectory {
    pub token: String,
    pub user: Caller,
    pub api: Arc<Api>,
}

/// The user `local` may do anything, within any limits that the pool sets for that name.
pub fn local_user(pool: Option<&WorkerPoolSpec>, has_python: bool) -> Caller {
    const NAME: &str = "local";
    let caps = pool.and_then(|pool| pool.users.as_deref()).unwrap_or_default();
    let rights = Right::ALL.into_iter().filter(|&right| has_python || right != Right::Python).collect();
    Caller {
        name: NAME.into(),
        rights,
        cap: users::cap(caps, NAME, &[]),
        limits: users::limits(caps, NAME, &[]),
    }
}

fn invalid(cause: anyhow::Error) -> Failure {
    FailureKind::Invalid.because(format!("{cause:#}"))
}

#[async_trait]
impl Directory for LocalDirectory {
    async fn identify(&self, token: &str) -> Result<Caller, Failure> {
        match bool::from(token.as_bytes().ct_eq(self.token.as_bytes())) {
            true => Ok(self.user.clone()),
            false => {
                Err(FailureKind::Unauthenticated.because("the token is not the one that `dorsal serve` uses; set DORSAL_TOKEN to that one, and start this client again"))
            }
        }
    }

    /// A Job in the store hides earlier Jobs of its name, even before it ends.
    async fn job_id(&self, name: &str) -> Result<Option<JobId>, Failure> {
        let pool = &self.api.pool;
        let last_ended = || pool.node.ended_jobs(|_, outcome| outcome.name == name).pop().map(|(id, _)| id);
        Ok(pool.store.lock().jobs.get(name).map(id_of).or_else(last_ended))
    }

    async fn trigger(&self, name: &str, request: Value) -> Result<String, Failure> {
        let trigger = || self.api.trigger(name, &serde_json::from_value(request)?);
        trigger().map_err(invalid)
    }

    async fn schedule_status(&self, name: &str) -> Result<Value, Failure> {
        let store = self.api.pool.store.lock();
        let schedule = store.schedule(name).map_err(|cause| FailureKind::NotFound.because(cause))?;
        Ok(json!(schedule.status.clone().unwrap_or_default()))
    }

    async fn resources(&self, request: Value) -> Result<Value, Failure> {
        async { self.api.answer(serde_json::from_value(request)?).await }.await.map_err(invalid)
    }
}
