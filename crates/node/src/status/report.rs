//! The heartbeat and the report. Neither waits for anything, so that a worker with a slow disk or many segments is not
//! taken for dead.

use std::sync::Arc;

use dorsal_cluster::{CommitLog, GetState, Membership, Peer, PeerState, Router};
use dorsal_error::Failure;
use dorsal_model::{Versions, WorkerReport};
use dorsal_runtime::MemoryBudget;
use dorsal_storage::Volume;
use dorsal_tls::{Certificates, Tls};

use crate::backup::RestoreGate;
use crate::maintenance::{InventoryUpdater, KeyKeeper, Repair, ViewChecker};
use crate::subtask::SubtaskRunner;

/// Answers peers' heartbeats.
pub(crate) struct Heartbeat {
    pub membership: Arc<Membership>,
    pub log: Arc<CommitLog>,
    pub subtasks: Arc<SubtaskRunner>,
    pub budget: Arc<MemoryBudget>,
    pub threads: usize,
}

impl Heartbeat {
    pub fn serve(self, router: &Router) -> Arc<Self> {
        let heartbeat = Arc::new(self);
        router.immediate(&heartbeat, |heartbeat, GetState| heartbeat.state());
        heartbeat
    }

    fn state(&self) -> PeerState {
        // Read before the head, so that it holds for that head.
        let is_serving = self.log.is_serving();
        PeerState {
            head: self.log.head(),
            is_serving,
            oldest_snapshot: self.log.oldest_local_snapshot(),
            placement: self.membership.pool().map_or(0, |pool| pool.placement.generation),
            load: self.subtasks.load(),
            threads: self.threads,
            cached_bytes: self.budget.cache.bytes(),
            job_bytes: self.budget.reserved_bytes(),
        }
    }
}

/// Makes the report from which the operator decides.
pub(crate) struct Reporter {
    pub name: String,
    pub volume: Arc<Volume>,
    pub membership: Arc<Membership>,
    pub log: Arc<CommitLog>,
    pub inventory: Arc<InventoryUpdater>,
    pub repair: Arc<Repair>,
    pub keys: Arc<KeyKeeper>,
    pub views: Arc<ViewChecker>,
    pub gate: RestoreGate,
    pub certificates: Certificates,
}

impl Reporter {
    pub fn report(&self) -> WorkerReport {
        let (head, proposals) = self.volume.log.head_and_proposals();
        let mut holdings = self.inventory.latest().holdings.clone();
        for (name, table) in holdings.tables.iter_mut().filter(|(_, table)| table.is_key_pending) {
            table.key_violations = self.keys.violations(name);
        }
        WorkerReport {
            id: self.volume.id.clone(),
            name: self.name.clone(),
            versions: Versions::CURRENT,
            head,
            origin: self.log.catalog().origin(),
            proposals,
            serving: self.log.is_serving(),
            tls: self.certificates.borrow().as_ref().map(Tls::fingerprint),
            damaged: self.volume.damaged(),
            stuck: self.repair.progress().stuck.as_ref().map(Failure::brief),
            emptied: self.is_emptied(),
            holdings,
            restore: self.gate.state(),
            views: self.views.reports.lock().clone(),
        }
    }

    /// Whether this worker is leaving and has no file, and every worker that stays has the last record that it can have taken.
    fn is_emptied(&self) -> bool {
        let Ok(pool) = self.membership.pool() else { return false };
        let Some(since) = pool.leaving_since else { return false };
        let has_passed = |peer: &Arc<Peer>| peer.state().is_some_and(|state| state.head.sequence > since);
        self.volume.files.is_empty() && pool.staying().all(has_passed)
    }
}
