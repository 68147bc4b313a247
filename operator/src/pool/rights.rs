//! What a pool's two service accounts may do in its namespace.

use dorsal_crds::{GROUP, WorkerPool, pool as names};
use kube::ResourceExt;
use serde_json::{Value, json};

pub fn of_workers(pool: &WorkerPool) -> Value {
    let name = pool.name_any();
    let maps = |names, verbs| json!({"apiGroups": [""], "resources": ["configmaps"], "resourceNames": names, "verbs": verbs});
    let sources = pool.spec.sources.iter().flatten().filter_map(|source| source.config_map.as_ref());
    let read: Vec<_> =
        [names::head_name(&name)].into_iter().chain(sources.map(|map| map.name.clone())).collect();
    json!([
        {"apiGroups": [GROUP], "resources": ["partitiontables", "views"], "verbs": ["list", "watch"]},
        {"apiGroups": [GROUP], "resources": ["jobs"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": [GROUP], "resources": [names::RESOURCE], "resourceNames": [name], "verbs": ["get"]},
        {"apiGroups": [GROUP], "resources": ["jobs/status"], "verbs": ["update"]},
        // A worker creates a Session only as a dry run, to see the admission policy refuse it.
        {"apiGroups": [GROUP], "resources": ["sessions"], "verbs": ["get", "create"]},
        {"apiGroups": ["authorization.k8s.io"], "resources": ["localsubjectaccessreviews"], "verbs": ["create"]},
        // A worker reads its namespace to tell a Job that a user deleted from a Job that goes with the namespace.
        {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["get"]},
        maps(json!([names::placement_name(&name)]), json!(["get", "list", "watch"])),
        maps(json!([names::head_name(&name)]), json!(["update"])),
        maps(json!(read), json!(["get"])),
        // A repeated Event is read and patched, to count it.
        {"apiGroups": ["events.k8s.io"], "resources": ["events"], "verbs": ["get", "create", "patch"]},
    ])
}

pub fn of_clients(pool: &WorkerPool) -> Value {
    json!([
        {"apiGroups": [GROUP], "resources": [names::RESOURCE], "resourceNames": [pool.name_any()], "verbs": ["read", "write"]},
        {"apiGroups": [GROUP], "resources": ["workerpools/tables"], "resourceNames": [pool.name_any()], "verbs": ["create"]},
        {"apiGroups": [GROUP], "resources": ["jobs"], "verbs": ["get"]},
    ])
}
