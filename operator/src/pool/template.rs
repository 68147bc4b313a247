//! Builds a worker's pod and claim.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use dorsal_crds::{Resources, WorkerPool, pool as names};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::{python, sources};
use crate::runtime::api::title;
use crate::settings::Workers;
use crate::view::CONTAINER;

pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
pub const HOST_LABEL: &str = "kubernetes.io/hostname";

/// On a claim: the uid of the pool for which the operator created the claim as an empty volume.
pub const MADE_FOR: &str = "dorsal.dev/made-for";
/// On a claim whose class came from the pool's spec, and is not the cluster's default.
pub const CLASS_NAMED: &str = "dorsal.dev/class-named";
/// On a pod: the fingerprint of the certificates that it should have.
pub const TLS_REVISION: &str = "dorsal.dev/tls";
/// On a pod: the hash of the template that it was made from.
const REVISION: &str = "dorsal.dev/revision";

const DATA_VOLUME: &str = "data";
const DATA: &str = "/var/lib/dorsal";
const TLS: &str = "/etc/dorsal/tls";

/// The desired pod for every worker of a pool, apart from its name.
pub struct Template {
    pod: Pod,
    revision: String,
}

impl Template {
    #[cfg(test)]
    pub fn of_image(pool: &WorkerPool, image: &str) -> Self {
        Self::new(pool, &Workers { image: image.into(), ..Workers::default() })
    }

    pub fn new(pool: &WorkerPool, all: &Workers) -> Self {
        let mut metadata = metadata(pool, String::new());
        let mut labels = pool.spec.pod_labels.clone().unwrap_or_default();
        labels.extend(names::labels(&pool.name_any()));
        metadata.labels = Some(labels);
        // Without this annotation, the cluster autoscaler never removes a node that runs a pod whose controller it does
        // not know.
        let mut annotations =
            BTreeMap::from([("cluster-autoscaler.kubernetes.io/safe-to-evict".into(), "true".into())]);
        annotations.extend(all.pod_annotations.clone());
        annotations.extend(pool.spec.pod_annotations.clone().unwrap_or_default());
        let mut spec = spec(pool, all);
        if let Some(python) = pool.spec.python() {
            python::add_to(&mut spec, pool, python, all);
            annotations.insert("kubectl.kubernetes.io/default-container".into(), CONTAINER.into());
            // EKS would give every container the credentials of the account's role.
            annotations.insert("eks.amazonaws.com/skip-containers".into(), python::CONTAINER.into());
        }
        metadata.annotations = Some(annotations);
        let pod = Pod { metadata, spec: object(spec), status: None };
        let revision = format!("{:016x}", xxh3_64(json!(pod).to_string().as_bytes()));
        Self { pod, revision }
    }

    pub fn matches(&self, pod: &Pod) -> bool {
        pod.annotations().get(REVISION) == Some(&self.revision)
    }

    pub fn pod(&self, name: &str, claim: &str, tls: &str) -> Pod {
        let mut pod = self.pod.clone();
        pod.metadata.name = Some(name.into());
        pod.annotations_mut()
            .extend([(REVISION.into(), self.revision.clone()), (TLS_REVISION.into(), tls.into())]);
        let volumes = pod.spec.iter_mut().flat_map(|spec| spec.volumes.iter_mut().flatten());
        volumes
            .filter(|volume| volume.name == DATA_VOLUME)
            .filter_map(|volume| volume.persistent_volume_claim.as_mut())
            .for_each(|data| data.claim_name = claim.into());
        pod
    }
}

fn spec(pool: &WorkerPool, all: &Workers) -> Value {
    let (name, spec) = (pool.name_any(), &pool.spec);
    let peers = json!({"matchLabels": {names::LABEL: name}});
    let spread = [HOST_LABEL, ZONE_LABEL].map(
        |key| json!({"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": peers}),
    );
    // The scheduler ignores topology spread constraints on nodes that have no zone, so anti-affinity is needed too.
    let mut affinity = spec.affinity.clone().unwrap_or_default();
    affinity.pod_anti_affinity.get_or_insert_with(|| {
        let term =
            json!({"weight": 100, "podAffinityTerm": {"topologyKey": HOST_LABEL, "labelSelector": peers}});
        object(json!({"preferredDuringSchedulingIgnoredDuringExecution": [term]}))
    });
    let mut volumes = vec![
        json!({"name": DATA_VOLUME, "persistentVolumeClaim": {"claimName": ""}}),
        json!({"name": "tls", "secret": {"secretName": secret_name(&name), "defaultMode": 0o440}}),
    ];
    volumes.extend(sources::mounted(pool).map(|source| source.volume));
    let mut security = all.pod_security_context.clone();
    security.run_as_non_root.get_or_insert(true);
    security.fs_group_change_policy.get_or_insert("OnRootMismatch".into());
    security.seccomp_profile.get_or_insert_with(|| object(json!({"type": "RuntimeDefault"})));
    json!({
        "serviceAccountName": account_name(&name),
        // A Service named dorsal would otherwise add variables that look like the worker's own.
        "enableServiceLinks": false,
        "securityContext": security,
        "containers": [container(pool, all)],
        "volumes": volumes,
        "affinity": affinity,
        "topologySpreadConstraints": spec.topology_spread_constraints.as_ref().map_or(json!(spread), |own| json!(own)),
        "nodeSelector": spec.node_selector,
        "tolerations": spec.tolerations,
        "priorityClassName": spec.priority_class_name,
        "imagePullSecrets": spec.image_pull_secrets.as_ref().unwrap_or(&all.image_pull_secrets),
    })
}

fn container(pool: &WorkerPool, all: &Workers) -> Value {
    let resources = resources(pool.spec.resources.clone().unwrap_or_default());
    let has_limit = resources.limits.as_ref().is_some_and(|limits| limits.contains_key("memory"));
    let memory = if has_limit { "limits.memory" } else { "requests.memory" };
    let mut env = vec![
        json!({"name": "DORSAL_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}),
        json!({"name": "DORSAL_NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}}),
        json!({"name": "DORSAL_POOL", "value": pool.name_any()}),
        json!({"name": "DORSAL_DATA", "value": DATA}),
        json!({"name": "DORSAL_TLS", "value": TLS}),
        json!({"name": "DORSAL_MEMORY_BYTES", "valueFrom": {"resourceFieldRef": {"resource": memory}}}),
    ];
    for (name, value) in [("DORSAL_LOG_LEVEL", &all.log_level), ("DORSAL_LOG_FORMAT", &all.log_format)] {
        env.extend(value.as_ref().map(|value| json!({"name": name, "value": value})));
    }
    let scheduler = pool.spec.scheduler.clone().unwrap_or_default();
    if let Some(threads) = scheduler.threads {
        env.push(json!({"name": "DORSAL_THREADS", "value": threads.to_string()}));
    }
    if scheduler.lend_idle_threads == Some(true) {
        env.push(json!({"name": "DORSAL_LEND_IDLE_THREADS", "value": "true"}));
    }
    if scheduler.shares_by_user() {
        env.push(json!({"name": "DORSAL_SHARE_BY_USER", "value": "true"}));
    }
    if let Some(bytes) = scheduler.max_spill_bytes() {
        env.push(json!({"name": "DORSAL_MAX_SPILL_BYTES", "value": bytes.to_string()}));
    }
    env.extend(sources::variables(pool));
    env.push(json!({"name": "DORSAL_SESSION_POLICY", "value": all.session_policy}));
    let mut mounts = vec![
        json!({"name": DATA_VOLUME, "mountPath": DATA}),
        json!({"name": "tls", "mountPath": TLS, "readOnly": true}),
    ];
    mounts.extend(sources::mounted(pool).map(|source| source.mount));
    json!({
        "name": CONTAINER,
        "image": all.image,
        "imagePullPolicy": all.pull_policy,
        "env": env,
        "ports": [
            {"name": "sql", "containerPort": names::SQL_PORT},
            {"name": "peers", "containerPort": names::PEER_PORT},
            {"name": "metrics", "containerPort": names::METRICS_PORT},
        ],
        "resources": resources,
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": "metrics"}, "periodSeconds": 1, "timeoutSeconds": 2},
        "livenessProbe": {"httpGet": {"path": "/healthz", "port": "metrics"}, "timeoutSeconds": 5, "failureThreshold": 6},
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": true,
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": mounts,
    })
}

/// Fills in default CPU and memory where the pool sets none. A worker always gets a memory request or limit, or it
/// would budget for all of its node's memory.
fn resources(mut resources: Resources) -> Resources {
    for (name, request, limit) in [("cpu", "250m", None), ("memory", "1Gi", Some("2Gi"))] {
        if [&resources.requests, &resources.limits].into_iter().flatten().all(|set| !set.contains_key(name)) {
            resources.requests.get_or_insert_default().insert(name.into(), Quantity(request.into()));
            if let Some(limit) = limit {
                resources.limits.get_or_insert_default().insert(name.into(), Quantity(limit.into()));
            }
        }
    }
    resources
}

/// The claim has no owner, so that it outlives the pool.
pub fn claim(pool: &WorkerPool, name: &str) -> PersistentVolumeClaim {
    let mut metadata = ObjectMeta { owner_references: None, ..metadata(pool, name.into()) };
    let named = pool.spec.storage.storage_class_name.as_ref().map(|_| (CLASS_NAMED.into(), "true".into()));
    metadata.annotations =
        Some([(MADE_FOR.into(), pool.uid().unwrap_or_default())].into_iter().chain(named).collect());
    let spec = object(json!({
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": pool.spec.storage.storage_class_name,
        "resources": {"requests": {"storage": pool.spec.storage.size}},
    }));
    PersistentVolumeClaim { metadata, spec, status: None }
}

/// The workers' service account.
pub fn account_name(pool: &str) -> String {
    format!("{pool}-worker")
}

pub fn owners(pool: &WorkerPool) -> Vec<OwnerReference> {
    // Blocking the owner's deletion would need permission on the owner's finalizers, and would gain nothing.
    let owner =
        pool.controller_owner_ref(&()).map(|owner| OwnerReference { block_owner_deletion: None, ..owner });
    owner.into_iter().collect()
}

/// The metadata of an object that is deleted with the pool.
pub fn metadata(pool: &WorkerPool, name: String) -> ObjectMeta {
    ObjectMeta {
        name: Some(name),
        namespace: pool.namespace(),
        labels: Some(names::labels(&pool.name_any())),
        owner_references: Some(owners(pool)),
        ..ObjectMeta::default()
    }
}

/// Builds a typed object from a JSON literal, so that the code reads like a manifest.
pub fn object<T: DeserializeOwned>(literal: Value) -> T {
    serde_json::from_value(literal).expect("the literal has the type's shape")
}

/// The Secret that workers mount.
pub fn secret_name(pool: &str) -> String {
    format!("{pool}-worker-tls")
}

/// Taking over a user's object would overwrite it, and delete it with the pool.
pub fn ensure_ours<K: Resource<DynamicType = ()>>(live: &K) -> Result<()> {
    let fix = "delete it, or give the pool another name";
    ensure!(live.labels().contains_key(names::LABEL), "{} exists and is not Dorsal's; {fix}", title(live));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::from_json;

    fn pod(spec: Value) -> Value {
        let pool = from_json(json!({"metadata": {"name": "p", "uid": "u"}, "spec": spec}));
        json!(Template::of_image(&pool, "image").pod("p-worker-1", "p-worker-1-r1", ""))
    }

    #[test]
    fn a_worker_budgets_by_its_limit_or_else_its_request() {
        let budget = |resources| {
            let container = pod(json!({"resources": resources}))["spec"]["containers"][0].take();
            let source = container["env"][5]["valueFrom"]["resourceFieldRef"]["resource"].as_str().unwrap();
            container["resources"][source.strip_suffix(".memory").unwrap()]["memory"].clone()
        };
        assert_eq!(budget(json!({"limits": {"cpu": 1}})), "2Gi");
        assert_eq!(budget(json!({"requests": {"memory": "8Gi"}})), "8Gi");
        assert_eq!(budget(json!({"requests": {"memory": "8Gi"}, "limits": {"memory": "9Gi"}})), "9Gi");
    }

    #[test]
    fn a_pod_mounts_its_own_claim_and_keeps_its_pools_label() {
        let pod = pod(json!({"podLabels": {"team": "a", "dorsal.dev/pool": "other"}}));
        assert_eq!(pod["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"], "p-worker-1-r1");
        assert_eq!(
            [&pod["metadata"]["labels"]["team"], &pod["metadata"]["labels"][names::LABEL]],
            ["a", "p"]
        );
    }

    #[test]
    fn sources_are_mounted_read_only_and_their_text_is_not_expanded() {
        let pod = pod(json!({"sources": [
            {"name": "open", "s3": {"bucket": "b", "prefix": "$(DORSAL_NAME)"}},
            {"name": "drop", "persistentVolumeClaim": {"claimName": "files"}},
        ]}));
        let (volumes, container) = (&pod["spec"]["volumes"], &pod["spec"]["containers"][0]);
        assert_eq!(volumes[2]["persistentVolumeClaim"], json!({"claimName": "files", "readOnly": true}));
        assert_eq!(container["volumeMounts"][2]["mountPath"], "/etc/dorsal/sources/drop");
        assert!(container["env"][6]["value"].as_str().unwrap().contains("$$(DORSAL_NAME)"));
    }

    #[test]
    fn a_pools_own_settings_outrank_those_for_all_pools() {
        let all = json!({"image": "i", "pythonImage": "p", "imagePullSecrets": [{"name": "all"}], "podAnnotations": {"a": "1", "b": "1"}});
        let made = |spec| {
            let pool = from_json(json!({"metadata": {"name": "p", "uid": "u"}, "spec": spec}));
            let pod = json!(Template::new(&pool, &from_json(all.clone())).pod);
            let annotations = &pod["metadata"]["annotations"];
            json!([pod["spec"]["imagePullSecrets"], {"a": annotations["a"], "b": annotations["b"]}])
        };
        assert_eq!(made(json!({})), json!([[{"name": "all"}], {"a": "1", "b": "1"}]));
        let own = json!({"imagePullSecrets": [{"name": "own"}], "podAnnotations": {"b": "2"}});
        assert_eq!(made(own), json!([[{"name": "own"}], {"a": "1", "b": "2"}]));
    }

    #[test]
    fn only_settings_that_reach_the_pod_change_its_revision() {
        let revision = |spec| pod(spec)["metadata"]["annotations"][REVISION].clone();
        assert_eq!(revision(json!({})), revision(json!({"workers": 9, "scheduler": {"maxRunningJobs": 1}})));
        assert_ne!(revision(json!({})), revision(json!({"scheduler": {"threads": 1}})));
        assert_eq!(revision(json!({})), revision(json!({"scheduler": {"lendIdleThreads": false}})));
        assert_ne!(revision(json!({})), revision(json!({"scheduler": {"lendIdleThreads": true}})));
        assert_ne!(revision(json!({})), revision(json!({"podAnnotations": {"restarted": "today"}})));
    }
}
