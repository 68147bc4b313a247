//! All that the pool controller decides from.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use dorsal_crds::WorkerPool;
use dorsal_crds::model::{Duty, Member};
use dorsal_crds::pool::{worker_index, worker_name};
use dorsal_placement::ReplicaHealth;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::ResourceExt;

use super::template::MADE_FOR;
use crate::cache::Cache;
use crate::runtime::Key;
use crate::view::PoolView;

/// How long new workers that answer wait for the remaining workers before they join the placement.
const JOIN_GRACE: Duration = Duration::from_secs(30);

pub type Claim = Arc<PersistentVolumeClaim>;

pub struct Snapshot {
    pub pool: Arc<WorkerPool>,
    pub view: PoolView,
    /// Each worker's newest claim, by the worker's name.
    pub claims: BTreeMap<String, Claim>,
    /// Claims that a newer claim has replaced.
    pub superseded: Vec<Claim>,
    /// The highest replicationFactor among the pool's PartitionTables, and that table.
    pub most_copies: Option<(usize, String)>,
    /// The nodes that this pass has read, by name.
    pub nodes: BTreeMap<String, Node>,
    pub volumes: Volumes,
    /// Whether the API server has refused to grow a claim.
    pub cannot_grow: bool,
    /// Whether the workers are being stopped, so that their empty volumes can be replaced.
    pub starts_over: bool,
}

impl Snapshot {
    pub fn take(cache: &Cache, key: &Key) -> Option<Self> {
        let (view, tables) = (cache.view(key), cache.tables.namespace(&key.namespace));
        let (claims, superseded) = sort_claims(&key.name, &cache.claims.namespace(&key.namespace));
        let tables = tables.values().filter(|table| table.spec.pool == key.name);
        let most_copies = tables.max_by_key(|table| table.spec.replication_factor);
        let most_copies = most_copies.map(|table| (table.spec.replication_factor, table.sql_name()));
        Some(Self { superseded, most_copies, ..Self::new(view, claims)? })
    }

    fn new(view: PoolView, claims: BTreeMap<String, Claim>) -> Option<Self> {
        let (superseded, most_copies, nodes, volumes, cannot_grow, starts_over) = Default::default();
        let pool = view.pool.clone()?;
        Some(Self { pool, view, claims, superseded, most_copies, nodes, volumes, cannot_grow, starts_over })
    }

    /// Why all the pool's workers should be stopped, if they should.
    pub fn pause(&self) -> Option<&'static str> {
        let suspended = self.pool.spec.is_suspended().then_some("the pool is suspended");
        suspended.or(self.starts_over.then_some("spec.storage has changed, and the pool has no data"))
    }

    /// The workers that the spec asks for, and any others that still have a volume or a pod.
    pub fn names(&self) -> Vec<String> {
        let (pool, wanted) = (&self.view.name, self.pool.spec.workers);
        let kept =
            self.claims.keys().chain(self.view.workers.keys()).filter_map(|name| worker_index(pool, name));
        let indexes: BTreeSet<_> = (0..wanted).chain(kept).collect();
        indexes.into_iter().map(|index| worker_name(pool, index)).collect()
    }

    pub fn member(&self, name: &str) -> Option<&Member> {
        self.view.placement.as_ref()?.named(name)
    }

    pub fn is_beyond_spec(&self, name: &str) -> bool {
        worker_index(&self.view.name, name).is_some_and(|index| index >= self.pool.spec.workers)
    }

    /// Whether the worker is beyond the spec only because an earlier pool of this name had more. Nobody has
    /// asked to scale in, so its volume stays.
    pub fn is_surplus(&self, name: &str) -> bool {
        let most =
            self.pool.status.as_ref().map_or(0, |status| status.most_workers).max(self.pool.spec.workers);
        let is_inherited =
            |claim: &Claim| claim.annotations().get(MADE_FOR) != self.pool.metadata.uid.as_ref();
        worker_index(&self.view.name, name).is_some_and(|index| index >= most)
            && self.claims.get(name).is_some_and(is_inherited)
    }

    /// Whether the worker was due for removal and its claim has been deleted. From then on, the removal cannot be
    /// undone.
    pub fn is_removed(&self, name: &str) -> bool {
        let is_leaving = self.member(name).is_some_and(|member| member.duty == Duty::Leaving);
        match self.claims.get(name) {
            Some(claim) => {
                claim.metadata.deletion_timestamp.is_some() && (is_leaving || self.is_beyond_spec(name))
            }
            None => self.is_beyond_spec(name),
        }
    }

    /// The table that needs more workers than the spec asks for, and how many.
    pub fn too_few_for(&self) -> Option<&(usize, String)> {
        let stored = self.view.reports().filter_map(|report| report.holdings.most_copies.as_ref());
        stored.chain(&self.most_copies).max().filter(|(copies, _)| *copies > self.pool.spec.workers as usize)
    }

    pub fn is_wanted(&self, name: &str) -> bool {
        !self.is_removed(name)
            && (!self.is_beyond_spec(name) || self.is_surplus(name) || self.too_few_for().is_some())
    }

    pub fn is_whole(&self) -> bool {
        self.names().iter().all(|name| self.view.is_ready(name))
    }

    pub fn replica_health(&self) -> Option<ReplicaHealth<'_>> {
        Some(ReplicaHealth::new(self.view.placement.as_ref()?, |member| self.view.report(&member.name)))
    }

    /// Whether any worker answers and is not a member.
    pub fn has_newcomers(&self) -> bool {
        self.view.reports().any(|report| self.member(&report.name).is_none())
    }

    /// Whether new workers may join now. Workers that join together get even shares with the least data moved, so they
    /// wait a while for each other. They also wait until the head exists, so that a pool with a placement and no head
    /// has certainly lost its head.
    pub fn admits(&self, since_first_answer: Duration) -> bool {
        let all_answer =
            self.names().iter().all(|name| self.member(name).is_some() || self.view.report(name).is_some());
        self.view.head.is_some() && (all_answer || since_first_answer >= JOIN_GRACE)
    }

    /// A serving pool whose claims were all made for it, and are bound.
    #[cfg(test)]
    pub fn serving(workers: u32) -> Self {
        let view = crate::fixtures::serving_pool(workers);
        let pool = view.pool.clone().unwrap();
        let bound = |name: &String| {
            let mut claim = super::template::claim(&pool, name);
            claim.spec.as_mut().unwrap().volume_name = Some(name.clone());
            (name.clone(), Arc::new(claim))
        };
        let claims = view.workers.keys().map(bound).collect();
        Self::new(view, claims).unwrap()
    }
}

#[derive(Clone, Debug)]
pub enum Node {
    Present { zone: Option<String>, is_ready: bool },
    Deleted,
}

#[derive(Default)]
pub struct Volumes {
    /// The workers whose pods fit no node, and whose volumes only their last node can reach.
    pub pinned: BTreeSet<String>,
    /// The classes that claims wait for, and that do not exist.
    pub missing_classes: BTreeSet<String>,
}

/// A replacement claim is named `<worker>-r<n>`. Returns the worker's name and `n`, which is 0 for an original claim.
pub fn parse_claim_name(name: &str) -> (&str, u32) {
    name.rsplit_once("-r")
        .and_then(|(worker, number)| Some((worker, number.parse().ok()?)))
        .unwrap_or((name, 0))
}

/// Splits the pool's claims into each worker's newest claim and the superseded claims.
pub fn sort_claims(pool: &str, claims: &BTreeMap<String, Claim>) -> (BTreeMap<String, Claim>, Vec<Claim>) {
    let mut own: Vec<_> = claims.iter().map(|(name, claim)| (parse_claim_name(name), claim)).collect();
    own.retain(|((worker, _), _)| worker_index(pool, worker).is_some());
    own.sort_by_key(|(name, _)| *name);
    let mut newest = BTreeMap::new();
    let older = own
        .into_iter()
        .filter_map(|((worker, _), claim)| newest.insert(worker.to_owned(), claim.clone()))
        .collect();
    (newest, older)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{edit_report, name, set_health};
    use crate::health::Health;

    #[test]
    fn the_first_placement_waits_a_while_for_stragglers() {
        let mut snapshot = Snapshot::serving(3);
        snapshot.view.placement = None;
        assert!(snapshot.admits(Duration::ZERO));
        set_health(&mut snapshot.view, 2, Health::Down);
        assert!(!snapshot.admits(Duration::from_secs(29)) && snapshot.admits(Duration::from_secs(30)));
    }

    #[test]
    fn every_surviving_volume_gets_a_worker() {
        let mut snapshot = Snapshot::serving(3);
        snapshot.view.workers.clear();
        Arc::make_mut(&mut snapshot.pool).spec.workers = 1;
        snapshot.claims.remove(&name(1));
        assert_eq!(snapshot.names(), [name(0), name(2)]);
    }

    #[test]
    fn no_worker_leaves_while_stored_rows_need_it_even_with_no_resource() {
        let mut snapshot = Snapshot::serving(3);
        Arc::make_mut(&mut snapshot.pool).spec.workers = 2;
        assert!(!snapshot.is_wanted(&name(2)));
        edit_report(&mut snapshot.view, 0, |report| report.holdings.most_copies = Some((3, "kept".into())));
        assert!(snapshot.is_wanted(&name(2)));
    }
}
