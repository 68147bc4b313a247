//! The objects that a pool's pods and clients depend on: the Service, accounts, rights, CA,
//! disruption budget and NetworkPolicy.
//!
//! They are read now and then rather than watched, which spares the operator the right to list
//! every Secret and Role in the cluster. They are written only when they differ.

use std::fmt::Debug;

use anyhow::{Context as _, Result, ensure};
use dorsal_crds::{GROUP, WorkerPool, pool as names};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Service, ServiceAccount};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::rbac::v1::{ClusterRoleBinding, Role, RoleBinding};
use kube::api::{DeleteParams, Patch, PatchParams};
use kube::{Api, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::snapshot::Snapshot;
use super::template::{account_name, metadata, object, owners};
use super::tls::{self, Trust};
use super::{network, python};
use crate::context::Context;
use crate::runtime::Key;
use crate::runtime::api::{Kind, MANAGER, explain, title};

const RBAC: &str = "rbac.authorization.k8s.io";

pub async fn ensure(context: &Context, snapshot: &Snapshot, now: Timestamp) -> Result<Trust> {
    let (pool, name) = (&*snapshot.pool, snapshot.view.name.clone());
    let trust = tls::ensure(&context.api, snapshot, now).await?;
    keep::<ConfigMap>(
        context,
        pool,
        names::ca_name(&name),
        json!({"data": {names::CA_KEY: trust.authorities}}),
    )
    .await?;

    // A worker is Ready only once it has caught up, so an eviction waits for the last one's return.
    let pods = json!({"matchLabels": {names::LABEL: name}});
    let budget = json!({"spec": {"selector": pods, "minAvailable": size(snapshot).saturating_sub(1)}});
    keep::<PodDisruptionBudget>(context, pool, account_name(&name), budget).await?;

    let port = json!({"name": "sql", "port": names::SQL_PORT, "targetPort": "sql"});
    let service = json!({"spec": {"selector": {names::LABEL: name}, "ports": [port]}});
    keep::<Service>(context, pool, names::service_name(&name), service).await?;

    for (account, rules) in
        [(account_name(&name), worker_rules(&name)), (names::client_name(&name), client_rules(&name))]
    {
        keep::<ServiceAccount>(context, pool, account.clone(), json!({})).await?;
        keep::<Role>(context, pool, account.clone(), json!({"rules": rules})).await?;
        keep::<RoleBinding>(context, pool, account.clone(), binding(pool, "Role", &account, &account))
            .await?;
    }
    if pool.spec.python().is_some() {
        keep::<ConfigMap>(context, pool, python::code_name(pool), python::code()).await?;
    }
    let_workers_review(context, pool).await?;
    keep_network_policy(context, pool).await?;
    Ok(trust)
}

/// Anything more in a policy lets more in, so unlike the others it must be exactly as wanted.
async fn keep_network_policy(context: &Context, pool: &WorkerPool) -> Result<()> {
    let api = Api::<NetworkPolicy>::namespaced(context.api.client(), &pool.namespace().unwrap_or_default());
    let name = account_name(&pool.name_any());
    let live = api.get_opt(&name).await.map_err(explain).context("cannot read the NetworkPolicy")?;
    let Some(visitors) = &context.settings.network_policy else {
        if live.is_some_and(|live| live.owner_references() == owners(pool)) {
            api.delete(&name, &DeleteParams::default()).await.map_err(explain)?;
        }
        return Ok(());
    };
    let mut wanted: NetworkPolicy = object(network::policy(&pool.name_any(), visitors));
    wanted.metadata = metadata(pool, name);
    live.iter().try_for_each(ensure_ours)?;
    if live.is_none_or(|live| live.spec != wanted.spec) {
        apply(&api, &wanted).await?;
    }
    Ok(())
}

/// The workers that may hold data. One that has never joined must not block drains.
pub fn size(snapshot: &Snapshot) -> usize {
    snapshot
        .view
        .placement
        .as_ref()
        .map_or(snapshot.pool.spec.workers as usize, |placement| placement.members.len())
}

fn worker_rules(pool: &str) -> Value {
    let map = |name, verbs| json!({"apiGroups": [""], "resources": ["configmaps"], "resourceNames": [name], "verbs": verbs});
    json!([
        {"apiGroups": [GROUP], "resources": ["partitiontables"], "verbs": ["list", "watch"]},
        {"apiGroups": [GROUP], "resources": ["jobs"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": [GROUP], "resources": [names::RESOURCE], "resourceNames": [pool], "verbs": ["get"]},
        {"apiGroups": [GROUP], "resources": ["jobs/status"], "verbs": ["update"]},
        map(names::placement_name(pool), json!(["get", "list", "watch"])),
        map(names::head_name(pool), json!(["get", "update"])),
        // A repeated Event is patched, to count it.
        {"apiGroups": ["events.k8s.io"], "resources": ["events"], "verbs": ["create", "patch"]},
    ])
}

fn client_rules(pool: &str) -> Value {
    json!([
        {"apiGroups": [GROUP], "resources": [names::RESOURCE], "resourceNames": [pool], "verbs": ["read", "write"]},
        {"apiGroups": [GROUP], "resources": ["jobs"], "verbs": ["get"]},
    ])
}

fn binding(pool: &WorkerPool, kind: &str, role: &str, account: &str) -> Value {
    json!({
        "roleRef": {"apiGroup": RBAC, "kind": kind, "name": role},
        "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": pool.namespace()}],
    })
}

/// A binding's role cannot change, so the role is part of its name.
fn reviewer_binding_name(context: &Context, pool: &Key) -> String {
    format!("{}:{}:{}", context.settings.reviewer_role, pool.namespace, pool.name)
}

/// Reviews are cluster-wide, and a pool cannot own what is. The Namespace does, in case the pool
/// is deleted while no operator runs.
async fn let_workers_review(context: &Context, pool: &WorkerPool) -> Result<()> {
    let (client, key) = (context.api.client(), Key::of(pool));
    let namespace = Api::<Namespace>::all(client.clone()).get(&key.namespace).await.map_err(explain)?;
    let mut wanted: ClusterRoleBinding =
        object(binding(pool, "ClusterRole", &context.settings.reviewer_role, &account_name(&key.name)));
    wanted.metadata.name = Some(reviewer_binding_name(context, &key));
    wanted.metadata.labels = Some(names::labels(&key.name));
    wanted.metadata.owner_references = Some(namespace.owner_ref(&()).into_iter().collect());
    converge(Api::all(client), &wanted).await
}

/// Removes what the garbage collector does not, once the pool is gone.
pub async fn remove(context: &Context, pool: &Key) -> Result<()> {
    let bindings = Api::<ClusterRoleBinding>::all(context.api.client());
    match bindings.delete(&reviewer_binding_name(context, pool), &DeleteParams::default()).await {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
        deleted => deleted.map(drop).map_err(explain),
    }
}

async fn keep<K: Kind>(context: &Context, pool: &WorkerPool, name: String, mut body: Value) -> Result<()> {
    body["metadata"] = json!(metadata(pool, name));
    let wanted: K = object(body);
    converge(context.api.of(&wanted), &wanted).await
}

async fn converge<K>(api: Api<K>, wanted: &K) -> Result<()>
where
    K: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned,
{
    let name = wanted.name_any();
    let live = api
        .get_opt(&name)
        .await
        .map_err(explain)
        .with_context(|| format!("cannot read {}", title(wanted)))?;
    if let Some(live) = live {
        ensure_ours(&live)?;
        if covers(&json!(live), &json!(wanted)) {
            return Ok(());
        }
    }
    apply(&api, wanted).await
}

async fn apply<K>(api: &Api<K>, wanted: &K) -> Result<()>
where
    K: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned,
{
    let applied =
        api.patch(&wanted.name_any(), &PatchParams::apply(MANAGER).force(), &Patch::Apply(wanted)).await;
    applied.map(drop).map_err(explain).with_context(|| format!("cannot write {}", title(wanted)))
}

/// Taking over a user's object would overwrite it, and delete it with the pool.
pub fn ensure_ours<K: Resource<DynamicType = ()>>(live: &K) -> Result<()> {
    let fix = "delete it, or give the pool another name";
    ensure!(live.labels().contains_key(names::LABEL), "{} exists and is not Dorsal's; {fix}", title(live));
    Ok(())
}

/// Whether `live` says all that `wanted` does. It may say more, such as defaults.
fn covers(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (_, Value::Object(fields)) => fields.iter().all(|(name, field)| covers(&live[name], field)),
        (Value::Array(have), Value::Array(items)) => {
            items.iter().all(|item| have.iter().any(|had| covers(had, item)))
        }
        _ => live == wanted,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defaults_are_not_drift_but_edits_are() {
        let wanted = json!({"spec": {"ports": [{"port": 1}]}});
        assert!(covers(
            &json!({"spec": {"type": "NodePort", "ports": [{"port": 1, "protocol": "TCP"}]}}),
            &wanted
        ));
        assert!(!covers(&json!({"spec": {"ports": [{"port": 2}]}}), &wanted));
        assert!(!covers(&json!({}), &wanted));
    }
}
