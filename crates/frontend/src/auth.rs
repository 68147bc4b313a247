//! Finds out who a client is.

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_model::JobId;
use dorsal_protocol::{Caller, Right};
use serde_json::Value;
use tonic::codegen::http::{HeaderMap, header};

/// What the embedder knows about users and Jobs. In a cluster it asks Kubernetes.
#[async_trait]
pub trait Directory: Send + Sync + 'static {
    /// Whose token this is. An error must not repeat the token.
    async fn identify(&self, token: &str) -> Result<Caller>;

    /// The Job that has this name now.
    async fn job_id(&self, name: &str) -> Result<Option<JobId>>;

    /// Makes the runs of a ScheduledJob that `request` asks for, and gives the name of the first.
    async fn trigger(&self, _name: &str, _request: Value) -> Result<String> {
        Err(only_embedded())
    }

    async fn schedule_status(&self, _name: &str) -> Result<Value> {
        Err(only_embedded())
    }

    /// Applies, gets or deletes resources, where there is no API server for that.
    async fn resources(&self, _request: Value) -> Result<Value> {
        Err(FailureKind::Invalid.because("this pool is in a cluster, so use kubectl for its resources"))
    }
}

/// In a cluster, the user's own rights decide about ScheduledJobs, so no worker acts on one.
fn only_embedded() -> Failure {
    FailureKind::Invalid.because("a run is a Job resource; trigger it through a kubeconfig, with no URL")
}

/// The Job whose result or log the caller asks for.
pub(crate) async fn find_job(directory: &dyn Directory, caller: &Caller, name: &str) -> Result<JobId> {
    caller.check(Right::SeeJobs)?;
    let job = directory.job_id(name).await?;
    job.ok_or_else(|| FailureKind::NotFound.because(format!("this pool has no Job {name}")))
}

/// Some tools have only a user and a password to fill in. The password is then the token.
pub(crate) fn token(headers: &HeaderMap) -> Option<String> {
    let (scheme, credentials) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    match &*scheme.to_ascii_lowercase() {
        "bearer" => Some(credentials.trim().into()),
        "basic" => {
            // Go's client leaves the padding out.
            let pair = BASE64_STANDARD_NO_PAD.decode(credentials.trim().trim_end_matches('=')).ok()?;
            Some(str::from_utf8(&pair).ok()?.rsplit_once(':')?.1.trim().into())
        }
        _ => None,
    }
}

pub(crate) async fn authenticate(directory: &dyn Directory, headers: &HeaderMap) -> Result<Caller> {
    let Some(token) = token(headers) else {
        return Err(FailureKind::Unauthenticated.because("send the header `authorization: Bearer TOKEN`"));
    };
    let caller = directory.identify(&token).await?;
    caller.check(Right::Read).map(|()| caller)
}
