//! Brings a pool's sources into its workers' pods.

use dorsal_crds::model::Source;
use dorsal_crds::{WorkerPool, pool::SOURCES_FOLDER};
use serde_json::{Value, json};

pub struct Mounted {
    pub volume: Value,
    pub mount: Value,
}

/// Tells a worker of them.
pub fn variable(pool: &WorkerPool) -> Option<Value> {
    let sources = pool.spec.sources.as_ref().filter(|sources| !sources.is_empty())?;
    // The kubelet would take $(NAME) for another variable.
    Some(json!({"name": "DORSAL_SOURCES", "value": json!(sources).to_string().replace('$', "$$")}))
}

pub fn mounted(pool: &WorkerPool) -> impl Iterator<Item = Mounted> {
    pool.spec.sources.iter().flatten().filter_map(|source| {
        let (name, mut volume) = (format!("source-{}", source.name), volume(source)?);
        volume["name"] = json!(name);
        let path = format!("{SOURCES_FOLDER}/{}", source.name);
        Some(Mounted { volume, mount: json!({"name": name, "mountPath": path, "readOnly": true}) })
    })
}

/// A missing ConfigMap or Secret holds up only the loads that need it. Kubernetes offers no such
/// choice for a claim.
fn volume(source: &Source) -> Option<Value> {
    if let Some(claim) = &source.persistent_volume_claim {
        return Some(json!({"persistentVolumeClaim": {"claimName": claim.claim_name, "readOnly": true}}));
    }
    if let Some(map) = &source.config_map {
        return Some(json!({"configMap": {"name": map.name, "optional": true}}));
    }
    let secret = source.s3.as_ref()?.secret_name.as_ref()?;
    Some(json!({"secret": {"secretName": secret, "optional": true, "defaultMode": 0o440}}))
}
