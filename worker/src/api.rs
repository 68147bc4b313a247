//! The worker's connection to the API server. Calls have a short timeout.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use dorsal_error::{Failure, FailureKind};
use futures::{Stream, StreamExt};
use k8s_openapi::NamespaceResourceScope;
use kube::core::DeserializeGuard;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client, Config, Resource, ResourceExt};
use serde::de::DeserializeOwned;

const CALL_TIMEOUT: Duration = Duration::from_secs(5);
/// A watch whose traffic is silently dropped is reopened soon after this long.
const WATCH_SECONDS: u32 = 30;
/// A list comes in pages of this many objects, since a Job may hold a long script.
const PAGE_SIZE: u32 = 100;

/// Objects by name.
pub type Objects<K> = BTreeMap<String, Arc<K>>;

/// Selects the objects that match a field selector.
pub fn with_fields(fields: &str) -> watcher::Config {
    watcher::Config::default().fields(fields)
}

pub struct ApiServer {
    pub client: Client,
    pub namespace: String,
    pub pool: String,
    /// This worker's pod.
    pub worker: String,
}

impl ApiServer {
    pub async fn connect(namespace: &str, pool: &str, worker: &str) -> Result<Self> {
        let mut config = Config::infer().await.context("cannot find a cluster")?;
        config.connect_timeout = Some(CALL_TIMEOUT);
        Ok(Self {
            client: dorsal_kube::connect(config)?,
            namespace: namespace.into(),
            pool: pool.into(),
            worker: worker.into(),
        })
    }

    pub fn of<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    /// Streams the events of the selected objects. After a failure, the watch resumes or lists again.
    pub fn watch<K>(
        &self,
        selection: watcher::Config,
    ) -> impl Stream<Item = Event<DeserializeGuard<K>>> + use<K>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
        K: Clone + Debug + DeserializeOwned + Send + 'static,
    {
        let config = selection.timeout(WATCH_SECONDS).page_size(PAGE_SIZE);
        watcher(self.of(), config).default_backoff().filter_map(|event| {
            let warn = |cause: &watcher::Error| tracing::warn!(kind = %K::kind(&()), %cause, "watch failed");
            std::future::ready(event.inspect_err(warn).ok())
        })
    }

    /// Calls `changed` with all the selected objects, after the initial list and after each change. Objects
    /// that cannot be decoded are left out.
    pub async fn follow<K>(
        &self,
        selection: watcher::Config,
        mut changed: impl FnMut(&Objects<K>),
    ) -> Result<()>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
        K: Clone + Debug + DeserializeOwned + Send + 'static,
    {
        let mut events = pin!(self.watch::<K>(selection));
        let mut objects = Objects::new();
        while let Some(event) = events.next().await {
            let settled = matches!(event, Event::InitDone | Event::Apply(_) | Event::Delete(_));
            match event {
                Event::Init => objects.clear(),
                Event::InitDone => {}
                Event::InitApply(object) | Event::Apply(object) => {
                    let name = object.name_any();
                    objects.remove(&name);
                    match object.0 {
                        Ok(object) => drop(objects.insert(name, Arc::new(object))),
                        Err(invalid) => {
                            tracing::warn!(kind = %K::kind(&()), name, cause = invalid.error, "cannot decode")
                        }
                    }
                }
                Event::Delete(object) => drop(objects.remove(&object.name_any())),
            }
            if settled {
                changed(&objects);
            }
        }
        bail!("the watch of {} ended", K::kind(&()))
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    /// The API server said no, and did nothing.
    #[error("Kubernetes API: {0}")]
    Refused(String),
    /// The API server asked the worker to retry later, and did nothing.
    #[error("Kubernetes API: {0}")]
    Overloaded(String),
    /// The API server did not answer, or failed. The request may or may not have taken effect.
    #[error("Kubernetes API: {0}")]
    Unanswered(String),
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        FailureKind::Unavailable.because(error)
    }
}

/// Like [`call`], but a conflict returns `None`, since it is an expected answer and not a fault.
pub async fn call_unless_conflict<T>(
    request: impl Future<Output = kube::Result<T>>,
) -> Result<Option<T>, ApiError> {
    call(async {
        match request.await {
            Err(kube::Error::Api(status)) if status.code == 409 => Ok(None),
            other => other.map(Some),
        }
    })
    .await
}

/// Makes a call with a timeout, and classifies its error.
pub async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    Err(match tokio::time::timeout(CALL_TIMEOUT, request).await {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(kube::Error::Api(status))) => match status.code {
            429 => ApiError::Overloaded(status.message.trim().into()),
            408 | 500.. => ApiError::Unanswered(status.message),
            _ => ApiError::Refused(status.message),
        },
        Ok(Err(error)) => ApiError::Unanswered(error.to_string()),
        Err(_) => ApiError::Unanswered("no answer".into()),
    })
}
