//! Makes a pool's sources and destinations available in its workers' pods, and finds those whose ConfigMap or Secret is
//! missing.

use anyhow::{Context as _, Result};
use dorsal_crds::WorkerPool;
use dorsal_crds::model::Source;
use dorsal_crds::pool::{DESTINATIONS_FOLDER, SOURCES_FOLDER};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use crate::runtime::api::{ApiServer, Kind, explain};

pub struct Mounted {
    pub volume: Value,
    pub mount: Value,
}

/// All of a pool's sources, or all of its destinations.
struct Places {
    noun: &'static str,
    variable: &'static str,
    folder: &'static str,
    is_read_only: bool,
    all: Vec<Source>,
}

fn places(pool: &WorkerPool) -> [Places; 2] {
    let sources = pool.spec.sources.clone().unwrap_or_default();
    let destinations = pool.spec.destinations.iter().flatten().cloned().map(Source::from).collect();
    [
        Places {
            noun: "source",
            variable: "DORSAL_SOURCES",
            folder: SOURCES_FOLDER,
            is_read_only: true,
            all: sources,
        },
        Places {
            noun: "destination",
            variable: "DORSAL_DESTINATIONS",
            folder: DESTINATIONS_FOLDER,
            is_read_only: false,
            all: destinations,
        },
    ]
}

/// The environment variables that list the places for a worker, and name any backup to start from.
pub fn variables(pool: &WorkerPool) -> impl Iterator<Item = Value> {
    let listed = places(pool).into_iter().filter(|places| !places.all.is_empty());
    let restore = pool.spec.restore.as_ref().map(|from| ("DORSAL_RESTORE", json!(from)));
    let variables = listed.map(|places| (places.variable, json!(places.all))).chain(restore);
    // Escape `$`, or the kubelet would expand `$(NAME)` as a reference to another variable.
    variables.map(|(name, value)| json!({"name": name, "value": value.to_string().replace('$', "$$")}))
}

pub fn mounted(pool: &WorkerPool) -> impl Iterator<Item = Mounted> {
    places(pool).into_iter().flat_map(|Places { noun, folder, is_read_only, all, .. }| {
        all.into_iter().filter_map(move |place| {
            let (name, mut volume) = (format!("{noun}-{}", place.name), volume(&place, is_read_only)?);
            volume["name"] = json!(name);
            let (path, is_read_only) =
                (format!("{folder}/{}", place.name), is_read_only || place.s3.is_some());
            Some(Mounted {
                volume,
                mount: json!({"name": name, "mountPath": path, "readOnly": is_read_only}),
            })
        })
    })
}

/// The pod volume for a place. A Secret is optional, so a missing Secret blocks only the Jobs that need it.
/// Kubernetes has no such option for a claim. A ConfigMap needs no volume, since workers read it from the API server.
fn volume(source: &Source, is_read_only: bool) -> Option<Value> {
    if let Some(claim) = &source.persistent_volume_claim {
        return Some(
            json!({"persistentVolumeClaim": {"claimName": claim.claim_name, "readOnly": is_read_only}}),
        );
    }
    let bucket = source.s3.as_ref()?;
    if bucket.workload_identity.as_ref().is_some_and(|identity| identity.role_arn.is_some()) {
        let token = json!({"serviceAccountToken": {"path": "token", "audience": "sts.amazonaws.com"}});
        return Some(json!({"projected": {"sources": [token]}}));
    }
    Some(
        json!({"secret": {"secretName": bucket.secret_name.as_ref()?, "optional": true, "defaultMode": 0o440}}),
    )
}

/// A sentence for each place whose ConfigMap or Secret does not exist.
pub async fn missing(api: &ApiServer, pool: &WorkerPool) -> Result<Vec<String>> {
    let mut missing = Vec::new();
    let all = places(pool).map(|Places { noun, all, .. }| all.into_iter().map(move |place| (noun, place)));
    for (noun, source) in all.into_iter().flatten().collect::<Vec<_>>() {
        let secret = source.s3.as_ref().and_then(|bucket| bucket.secret_name.as_ref());
        let lacks = match (&source.config_map, secret) {
            (Some(map), _) => lacks::<ConfigMap>(api, pool, &map.name).await?,
            (None, Some(secret)) => lacks::<Secret>(api, pool, secret).await?,
            (None, None) => None,
        };
        missing.extend(
            lacks.map(|object| format!("{noun} {} needs {object}, which does not exist", source.name)),
        );
    }
    Ok(missing)
}

async fn lacks<K: Kind>(api: &ApiServer, pool: &WorkerPool, name: &str) -> Result<Option<String>> {
    let api = Api::<K>::namespaced(api.client(), &pool.namespace().unwrap_or_default());
    let title = format!("{} {name}", K::kind(&()));
    let found =
        api.get_metadata_opt(name).await.map_err(explain).with_context(|| format!("cannot read {title}"))?;
    Ok(found.is_none().then_some(title))
}
