//! Asks Kubernetes whose token a client holds and what they may do, and which Job has a name.

use std::convert::Infallible;
use std::sync::Arc;

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use dorsal_crds::model::JobId;
use dorsal_crds::{GROUP, Job, WorkerPool, pool, users};
use dorsal_node::{Caller, Directory, Failure, FailureKind, Right};
use futures::future::try_join_all;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec, UserInfo};
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use kube::api::PostParams;
use kube::{Api, ResourceExt};
use quick_cache::sync::Cache;
use tokio::sync::Mutex;

use crate::api::{ApiServer, call};

/// A withdrawn right, a new cap or a deleted account takes effect within this time.
const REVIEW_INTERVAL: SignedDuration = SignedDuration::from_secs(30);
const TOKENS_KEPT: usize = 4096;

pub struct KubernetesDirectory {
    api: Arc<ApiServer>,
    /// The lock lets many calls with one token share a review.
    known: Cache<String, Arc<Mutex<Option<Known>>>>,
}

#[derive(Clone)]
struct Known {
    caller: Caller,
    review_at: Timestamp,
    expires: Timestamp,
}

impl KubernetesDirectory {
    pub fn new(api: Arc<ApiServer>) -> Self {
        Self { api, known: Cache::new(TOKENS_KEPT) }
    }

    async fn review(&self, token: &str) -> Result<Caller, Failure> {
        let audience = pool::audience(&self.api.namespace, &self.api.pool);
        let spec = TokenReviewSpec { token: Some(token.into()), audiences: Some(vec![audience.clone()]) };
        let (reviews, review) =
            (Api::all(self.api.client.clone()), TokenReview { spec, ..Default::default() });
        let status = call(reviews.create(&PostParams::default(), &review)).await?.status.unwrap_or_default();
        // An authenticator that knows nothing of audiences accepts the token without echoing ours.
        let accepted =
            status.authenticated == Some(true) && status.audiences.unwrap_or_default().contains(&audience);
        let user = status.user.filter(|_| accepted).ok_or_else(|| {
            FailureKind::Unauthenticated.because(format!(
                "the token is not valid, has expired, or is not for the audience {audience}; `dorsal token` makes one"
            ))
        })?;
        let granted = try_join_all(Right::ALL.map(|right| self.may(&user, right)));
        let pools = self.api.of::<WorkerPool>();
        let (granted, pool) = tokio::try_join!(granted, call(pools.get(&self.api.pool)))?;
        let rights =
            Right::ALL.into_iter().zip(granted).filter_map(|(right, has)| has.then_some(right)).collect();
        let (name, groups) = (user.username.unwrap_or_default(), user.groups.unwrap_or_default());
        Ok(Caller { cap: users::cap(&pool.spec.users.unwrap_or_default(), &name, &groups), name, rights })
    }

    async fn may(&self, user: &UserInfo, right: Right) -> Result<bool, Failure> {
        let (verb, resource) = right.rule();
        let resource_attributes = Some(ResourceAttributes {
            group: Some(GROUP.into()),
            resource: Some(resource.into()),
            namespace: Some(self.api.namespace.clone()),
            name: (resource == pool::RESOURCE).then(|| self.api.pool.clone()),
            verb: Some(verb.into()),
            ..Default::default()
        });
        let UserInfo { username: user, groups, uid, extra } = user.clone();
        let spec =
            SubjectAccessReviewSpec { user, groups, uid, extra, resource_attributes, ..Default::default() };
        let (reviews, review) =
            (Api::all(self.api.client.clone()), SubjectAccessReview { spec, ..Default::default() });
        Ok(call(reviews.create(&PostParams::default(), &review))
            .await?
            .status
            .is_some_and(|status| status.allowed))
    }
}

#[async_trait]
impl Directory for KubernetesDirectory {
    async fn identify(&self, token: &str) -> Result<Caller, Failure> {
        let Ok(slot) = self.known.get_or_insert_with(token, || Ok::<_, Infallible>(Arc::default()));
        let mut slot = slot.lock().await;
        let now = Timestamp::now();
        let known = slot.clone().filter(|known| now < known.expires);
        if let Some(known) = known.as_ref().filter(|known| now < known.review_at) {
            return Ok(known.caller.clone());
        }
        let caller = match (self.review(token).await, known) {
            // While the API server is down, a client that it let in goes on until its token expires.
            (Err(Failure { kind: FailureKind::Unavailable, .. }), Some(known)) => known.caller,
            (reviewed, _) => reviewed.inspect_err(|_| {
                *slot = None;
                self.known.remove(token);
            })?,
        };
        let review_at = Timestamp::now() + REVIEW_INTERVAL;
        let expires = expiry(token).unwrap_or(review_at);
        *slot = Some(Known { caller: caller.clone(), review_at, expires });
        Ok(caller)
    }

    async fn job_id(&self, name: &str) -> Result<Option<JobId>, Failure> {
        // The name becomes part of a URL, so it must be one that a Job can have.
        if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte))
            || name.starts_with('.')
        {
            return Ok(None);
        }
        let job = call(self.api.of::<Job>().get_opt(name)).await?;
        Ok(job.filter(|job| job.spec.pool == self.api.pool).and_then(|job| job.uid()).map(JobId))
    }
}

/// The `exp` claim. Only for a token that Kubernetes has verified.
fn expiry(token: &str) -> Option<Timestamp> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    Timestamp::from_second(serde_json::from_slice::<serde_json::Value>(&claims).ok()?["exp"].as_i64()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_remembered_no_longer_than_it_says() {
        let token = format!("header.{}.signature", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp": 1709287200}"#));
        assert_eq!(expiry(&token), "2024-03-01T10:00:00Z".parse().ok());
        assert_eq!(expiry("opaque"), None);
    }
}
