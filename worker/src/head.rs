//! The pool's head, in a ConfigMap. Its `resourceVersion` is the compare-and-swap.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use dorsal_cluster::{HeadStore, HeadVersion};
use dorsal_crds::model::Head;
use dorsal_crds::pool;
use dorsal_error::{Failure, FailureKind};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::PostParams;

use crate::api::{ApiError, ApiServer, call, call_unless_conflict};

pub struct ConfigMapHead(pub Arc<ApiServer>);

#[async_trait]
impl HeadStore for ConfigMapHead {
    /// Each swap is a write to etcd, which the whole cluster shares.
    fn least_interval(&self) -> Duration {
        Duration::from_millis(50)
    }

    /// A read that names no `resourceVersion` is linearisable.
    async fn read(&self) -> Result<(Head, HeadVersion), Failure> {
        let map = call(self.0.of::<ConfigMap>().get(&pool::head_name(&self.0.pool))).await?;
        let head = pool::decode_head(&map).map_err(|cause| FailureKind::Unavailable.because(cause))?;
        // An update with no version would be unconditional.
        let version = map
            .resource_version()
            .ok_or_else(|| FailureKind::Unavailable.because("the head has no version"))?;
        Ok((head, HeadVersion(version)))
    }

    async fn swap(&self, version: &HeadVersion, head: Head) -> Result<bool, Failure> {
        let mut map = pool::encode_head(&self.0.namespace, &self.0.pool, &head);
        map.metadata.resource_version = Some(version.0.clone());
        let (maps, name) = (self.0.of::<ConfigMap>(), map.name_any());
        match call_unless_conflict(maps.replace(&name, &PostParams::default(), &map)).await {
            Ok(written) => Ok(written.is_some()),
            Err(unanswered @ ApiError::Unanswered(_)) => Err(unanswered.into()),
            Err(refusal) => Err(FailureKind::Forbidden.because(refusal)),
        }
    }
}
