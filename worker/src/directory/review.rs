//! One review of a token: whose it is, what they may do, and their caps.

use std::collections::BTreeSet;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use dorsal_crds::{GROUP, WorkerPool, pool, session, users};
use dorsal_protocol::{Caller, Right};
use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec, UserInfo};
use k8s_openapi::api::authorization::v1::{
    LocalSubjectAccessReview, ResourceAttributes, SubjectAccessReviewSpec,
};
use kube::Api;
use kube::api::{ObjectMeta, PostParams};

use super::denial::Denial;
use super::sessions;
use crate::api::{ApiError, ApiServer, call};

pub(super) struct Reviewer {
    pub api: Arc<ApiServer>,
    /// The name of the admission policy that checks Sessions, and of its binding.
    pub session_policy: String,
}

impl Reviewer {
    /// Returns the token's caller, and the token's expiry if known.
    pub async fn review(&self, token: &str, now: Timestamp) -> Result<(Caller, Option<Timestamp>), Denial> {
        let (user, expiry) = match session::name_of(token) {
            Some(name) => {
                let session = sessions::find(&self.api, &self.session_policy, &name, now).await?;
                (session.spec.clone().user_info(), Some(session.expiry()))
            }
            None => (self.account(token).await?, expiry(token)),
        };
        let pools = self.api.of::<WorkerPool>();
        let (granted, pool) = tokio::join!(
            join_all(Right::ALL.map(|right| self.may(&user, right))),
            call(pools.get(&self.api.pool))
        );
        let answers = Right::ALL.into_iter().zip(&granted);
        let withheld: BTreeSet<_> =
            answers.filter(|(_, answer)| matches!(answer, Ok(false))).map(|(right, _)| right).collect();
        let errors = granted.iter().filter_map(|answer| answer.as_ref().err()).chain(pool.as_ref().err());
        if let Some(error) = errors.max_by_key(|error| matches!(error, ApiError::Refused(_))) {
            return Err(match error.clone().into() {
                Denial::Outage { cause, .. } => Denial::Outage { cause, withheld },
                refusal => refusal,
            });
        }
        let rights = Right::ALL.into_iter().filter(|right| !withheld.contains(right)).collect();
        let (name, groups) = (user.username.unwrap_or_default(), user.groups.unwrap_or_default());
        let caps = pool?.spec.users.unwrap_or_default();
        let (cap, limits) = (users::cap(&caps, &name, &groups), users::limits(&caps, &name, &groups));
        Ok((Caller { name, rights, cap, limits }, expiry))
    }

    async fn account(&self, token: &str) -> Result<UserInfo, Denial> {
        let audience = pool::audience(&self.api.namespace, &self.api.pool);
        let spec = TokenReviewSpec { token: Some(token.into()), audiences: Some(vec![audience.clone()]) };
        let (reviews, review) =
            (Api::all(self.api.client.clone()), TokenReview { spec, ..Default::default() });
        let status = call(reviews.create(&PostParams::default(), &review)).await?.status.unwrap_or_default();
        // An authenticator that knows nothing of audiences accepts the token without echoing ours.
        let accepted =
            status.authenticated == Some(true) && status.audiences.unwrap_or_default().contains(&audience);
        status.user.filter(|_| accepted).ok_or_else(|| {
            Denial::Refusal(format!(
                "the token is not valid, has expired, or is not for the audience {audience}; `dorsal token` makes one"
            ))
        })
    }

    async fn may(&self, user: &UserInfo, right: Right) -> Result<bool, ApiError> {
        let ((verb, resource), namespace) = (right.rule(), Some(self.api.namespace.clone()));
        let (resource, subresource) =
            resource.split_once('/').map_or((resource, None), |(own, sub)| (own, Some(sub.into())));
        let resource_attributes = Some(ResourceAttributes {
            group: Some(GROUP.into()),
            resource: Some(resource.into()),
            subresource,
            namespace: namespace.clone(),
            name: (resource == pool::RESOURCE).then(|| self.api.pool.clone()),
            verb: Some(verb.into()),
            ..Default::default()
        });
        let UserInfo { username: user, groups, uid, extra } = user.clone();
        let spec =
            SubjectAccessReviewSpec { user, groups, uid, extra, resource_attributes, ..Default::default() };
        let metadata = ObjectMeta { namespace, ..ObjectMeta::default() };
        let (reviews, review) = (self.api.of(), LocalSubjectAccessReview { metadata, spec, status: None });
        Ok(call(reviews.create(&PostParams::default(), &review))
            .await?
            .status
            .is_some_and(|status| status.allowed))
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
