//! The names and encodings by which the operator, the workers and clients find a pool's parts.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

pub use dorsal_model::MAX_REPLICATION_FACTOR;
use dorsal_model::{Head, Placement};
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::ResourceExt;
use kube::core::ObjectMeta;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The pool that is made when a table or Job first needs it.
pub const DEFAULT: &str = "default";

/// The label whose value is the pool's name, on everything that belongs to a pool.
pub const LABEL: &str = "dorsal.dev/pool";

pub const SQL_PORT: u16 = 50051;
pub const PEER_PORT: u16 = 50052;
pub const METRICS_PORT: u16 = 9090;

/// The resource of [`GROUP`](crate::GROUP) on which, by the pool's name, clients are given their rights.
pub const RESOURCE: &str = "workerpools";

/// The key of the CA's certificate in the ConfigMap [`ca_name`], and its file in a worker's TLS folder.
pub const CA_KEY: &str = "ca.crt";

const PLACEMENT_KEY: &str = "placement.json";
const HEAD_KEY: &str = "head.json";
/// The version of what the two ConfigMaps hold. One that does not say has version 1.
const FORMAT_KEY: &str = "format";
const FORMAT: &str = "1";

/// Where a worker has a folder for each source: its files, or the keys of its Secret.
pub const SOURCES_FOLDER: &str = "/etc/dorsal/sources";
/// The same for each destination.
pub const DESTINATIONS_FOLDER: &str = "/etc/dorsal/destinations";

/// On the head's ConfigMap, so that an admission webhook can leave it out.
const HEAD_LABEL: &str = "dorsal.dev/head";
const ARGO_CD_IGNORE: &str = "argocd.argoproj.io/ignore-resource-updates";

/// To try in turn, for a listener on every address that a pod has. The first takes IPv4 too, but needs IPv6 in the kernel.
pub fn every_address(port: u16) -> [SocketAddr; 2] {
    [(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()]
}

pub(crate) fn default_name() -> String {
    DEFAULT.into()
}

pub fn labels(pool: &str) -> BTreeMap<String, String> {
    [(LABEL, pool), ("app.kubernetes.io/name", "dorsal-worker"), ("app.kubernetes.io/part-of", "dorsal")]
        .map(|(key, value)| (key.into(), value.into()))
        .into()
}

/// The label selector of the pool's pods.
pub fn selector(pool: &str) -> String {
    format!("{LABEL}={pool}")
}

/// The name of a worker's pod, and of its first claim.
pub fn worker_name(pool: &str, index: u32) -> String {
    format!("{pool}-worker-{index}")
}

/// The inverse of [`worker_name`].
pub fn worker_index(pool: &str, name: &str) -> Option<u32> {
    let index = name.rsplit('-').next()?.parse().ok()?;
    (worker_name(pool, index) == name).then_some(index)
}

/// Whether the Service sends clients to this pod.
pub fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

/// The Service for Flight SQL.
pub fn service_name(pool: &str) -> String {
    format!("{pool}-sql")
}

/// The headless Service that lists the workers' other ports.
pub fn peers_service_name(pool: &str) -> String {
    format!("{pool}-peers")
}

/// The name for which every worker's certificate is valid, at whichever address it is reached.
pub fn server_name(namespace: &str, pool: &str) -> String {
    format!("{}.{namespace}.svc", service_name(pool))
}

/// The audience of clients' tokens. A token for one pool opens no other, nor the API server.
pub fn audience(namespace: &str, pool: &str) -> String {
    format!("dorsal.dev/{namespace}/{pool}")
}

/// The service account that may read and write the pool's tables.
pub fn client_name(pool: &str) -> String {
    format!("{pool}-client")
}

/// The ConfigMap from which clients learn the pool's CA.
pub fn ca_name(pool: &str) -> String {
    format!("{pool}-ca")
}

/// The ConfigMap that holds the [`Placement`].
pub fn placement_name(pool: &str) -> String {
    format!("{pool}-placement")
}

/// The ConfigMap that holds the [`Head`]. It has no owner, so that it outlives the pool as the volumes do.
pub fn head_name(pool: &str) -> String {
    format!("{pool}-head")
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("ConfigMap {name} has no valid {key}: {cause}")]
pub struct Undecodable {
    name: String,
    key: &'static str,
    cause: String,
}

/// The whole ConfigMap. To swap the head, give it the `resourceVersion` that was read, and replace.
pub fn encode_head(namespace: &str, pool: &str, head: &Head) -> ConfigMap {
    let mut map = encode(namespace, pool, head_name(pool), HEAD_KEY, head);
    map.labels_mut().insert(HEAD_LABEL.into(), "true".into());
    map.annotations_mut().insert(ARGO_CD_IGNORE.into(), "true".into());
    map
}

pub fn decode_head(map: &ConfigMap) -> Result<Head, Undecodable> {
    decode(map, HEAD_KEY)
}

pub fn encode_placement(namespace: &str, pool: &str, placement: &Placement) -> ConfigMap {
    encode(namespace, pool, placement_name(pool), PLACEMENT_KEY, placement)
}

pub fn decode_placement(map: &ConfigMap) -> Result<Placement, Undecodable> {
    let placement: Placement = decode(map, PLACEMENT_KEY)?;
    if !placement.is_valid() {
        let cause = "there must be slots, and each must list members".into();
        return Err(Undecodable { name: map.name_any(), key: PLACEMENT_KEY, cause });
    }
    Ok(placement)
}

fn encode(namespace: &str, pool: &str, name: String, key: &str, value: &impl Serialize) -> ConfigMap {
    let json = serde_json::to_string(value).expect("the type has only string keys");
    ConfigMap {
        metadata: ObjectMeta {
            name: Some(name),
            namespace: Some(namespace.into()),
            labels: Some(labels(pool)),
            ..ObjectMeta::default()
        },
        data: Some([(key.into(), json), (FORMAT_KEY.into(), FORMAT.into())].into()),
        ..ConfigMap::default()
    }
}

fn decode<T: DeserializeOwned>(map: &ConfigMap, key: &'static str) -> Result<T, Undecodable> {
    let refuse = |cause| Undecodable { name: map.name_any(), key, cause };
    let value = |key| map.data.as_ref()?.get(key);
    if let Some(newer) = value(FORMAT_KEY).filter(|format| *format != FORMAT) {
        return Err(refuse(format!("it has format {newer}, which needs a newer Dorsal")));
    }
    let json = value(key).ok_or_else(|| refuse("the key is missing".into()))?;
    serde_json::from_str(json).map_err(|error| refuse(error.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_format_is_refused_by_name() {
        let mut map = encode_head("ns", "p", &Head::default());
        map.data.get_or_insert_default().insert(FORMAT_KEY.into(), "2".into());
        assert!(decode_head(&map).unwrap_err().to_string().ends_with("format 2, which needs a newer Dorsal"));
    }

    #[test]
    fn the_stored_form_of_a_head_never_changes() {
        let head = Head { sequence: 7, ..Head::default() };
        let map = encode_head("ns", "p", &head);
        let stored = r#"{"sequence":7,"checksum":"00000000000000000000000000000000"}"#;
        assert_eq!(map.data.as_ref().unwrap()["head.json"], stored);
        assert_eq!(decode_head(&map), Ok(head));
    }

    #[test]
    fn an_emptied_head_is_not_the_head_of_a_new_pool() {
        let map = ConfigMap { data: None, ..encode_head("ns", "p", &Head::default()) };
        assert!(decode_head(&map).unwrap_err().to_string().contains("p-head"));
    }

    #[test]
    fn a_placement_must_list_members_in_its_slots() {
        for slots in [vec![], vec![vec![]], vec![vec![0]]] {
            assert!(
                decode_placement(&encode_placement(
                    "ns",
                    "p",
                    &Placement { generation: 1, members: vec![], slots }
                ))
                .is_err()
            );
        }
    }

    #[test]
    fn only_a_pools_own_names_have_an_index() {
        let index = |name| worker_index("a", name);
        assert_eq!(["a-worker-12", "a-worker-01", "a-worker-worker-1"].map(index), [Some(12), None, None]);
    }
}
