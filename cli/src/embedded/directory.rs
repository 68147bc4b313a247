//! Embedded mode's one user, and its Jobs by name.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use dorsal_crds::model::JobId;
use dorsal_crds::users;
use dorsal_error::{Failure, FailureKind};
use dorsal_frontend::Directory;
use dorsal_node::Node;
use dorsal_protocol::Caller;
use serde_json::{Value, json};
use subtle::ConstantTimeEq;

use super::Manifests;
use super::schedules::Schedules;

pub struct LocalDirectory {
    pub token: String,
    pub user: Caller,
    /// The Jobs of this run. They hide earlier Jobs of the same name, even before they end.
    pub jobs: HashMap<String, JobId>,
    pub schedules: Arc<Schedules>,
    pub node: Arc<Node>,
}

/// The user `local` may do anything, within any limits that the manifests' pool sets for that name.
pub fn local_user(manifests: &Manifests) -> Caller {
    const NAME: &str = "local";
    let caps = manifests.pools.first().and_then(|pool| pool.spec.users.as_deref()).unwrap_or_default();
    Caller { cap: users::cap(caps, NAME, &[]), limits: users::limits(caps, NAME, &[]), ..Caller::owner(NAME) }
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

    async fn job_id(&self, name: &str) -> Result<Option<JobId>, Failure> {
        let last_ended = || self.node.ended_jobs(|_, outcome| outcome.name == name).pop().map(|(id, _)| id);
        Ok(self.jobs.get(name).cloned().or_else(last_ended))
    }

    async fn trigger(&self, name: &str, request: Value) -> Result<String, Failure> {
        let trigger = || self.schedules.trigger(name, &serde_json::from_value(request)?);
        trigger().map_err(|cause| FailureKind::Invalid.because(format!("{cause:#}")))
    }

    async fn schedule_status(&self, name: &str) -> Result<Value, Failure> {
        Ok(json!(self.schedules.status(name).map_err(|cause| FailureKind::NotFound.because(cause))?))
    }
}
