//! What the operator knows of the cluster: the resources that it watches, and each worker's latest report.

use std::collections::HashMap;

use dorsal_crds::{Backup, Job, PartitionTable, ScheduledJob, Session, View, WorkerPool, pool as names};
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, Pod};
use kube::ResourceExt;
use parking_lot::Mutex;

use crate::health::{Health, Record};
use crate::runtime::Key;
use crate::runtime::store::Store;
use crate::view::{Absence, PoolView, Worker, instance, is_running};

#[derive(Default)]
pub struct Cache {
    pub pools: Store<WorkerPool>,
    pub tables: Store<PartitionTable>,
    pub views: Store<View>,
    pub jobs: Store<Job>,
    pub scheduled_jobs: Store<ScheduledJob>,
    pub backups: Store<Backup>,
    pub sessions: Store<Session>,
    pub pods: Store<Pod>,
    pub claims: Store<PersistentVolumeClaim>,
    pub config_maps: Store<ConfigMap>,
    /// Keyed by pod.
    pub probes: Mutex<HashMap<Key, Record>>,
    /// Whether the operator makes the pool `default` when a table or Job needs it.
    pub makes_default_pool: bool,
}

impl Cache {
    pub fn view(&self, key: &Key) -> PoolView {
        let map = |name| self.config_maps.get(&key.sibling(name));
        let pods = self.pods.namespace(&key.namespace);
        let workers = pods.iter().filter(|(name, _)| names::worker_index(&key.name, name).is_some());
        let workers =
            workers.map(|(name, pod)| (name.clone(), Worker { pod: pod.clone(), health: self.health(pod) }));
        let placement_map = map(names::placement_name(&key.name));
        let pool = self.pools.get(key);
        PoolView {
            name: key.name.clone(),
            absence: pool.is_none().then(|| self.absence(key)),
            pool,
            workers: workers.collect(),
            // An unreadable placement counts as missing and is recreated. No data is lost: existing replicas stay
            // readable.
            placement: placement_map.as_ref().and_then(|map| names::decode_placement(map).ok()),
            placement_version: placement_map.and_then(|map| map.metadata.resource_version.clone()),
            head: map(names::head_name(&key.name)).map(|map| names::decode_head(&map)),
        }
    }

    fn health(&self, pod: &Pod) -> Health {
        if !is_running(pod) {
            return Health::Down;
        }
        let records = self.probes.lock();
        let record = records.get(&Key::of(pod)).filter(|record| record.instance == instance(pod));
        record.map_or(Health::Unknown, |record| record.health.clone())
    }

    /// Why the pool does not exist. A pool's claims and head outlive it, so they show that the pool was deleted even if
    /// this operator never saw the deletion.
    fn absence(&self, key: &Key) -> Absence {
        let claims = self.claims.namespace(&key.namespace);
        let has_claims = claims.values().any(|claim| claim.labels().get(names::LABEL) == Some(&key.name));
        if has_claims || self.config_maps.get(&key.sibling(names::head_name(&key.name))).is_some() {
            Absence::Deleted
        } else if key.name == names::DEFAULT && self.makes_default_pool {
            Absence::MadeWhenNeeded
        } else {
            Absence::Unknown
        }
    }
}
