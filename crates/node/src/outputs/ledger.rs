//! A coordinator's record of the outputs that workers keep for one of its runs. Dropping it frees them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dorsal_cluster::Peer;
use dorsal_error::Result;
use dorsal_model::{JobId, Owner, Share, WorkerId};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::OnceCell;

use super::calls::{GetSavedRound, ListOutputs, OutputService, ReleaseOutputs, SaveRound};
use super::names::{Claim, OutputKey, RunId, SavedRound, Start, digest};

pub(crate) struct Ledger {
    service: Arc<OutputService>,
    run: RunId,
    state: Mutex<State>,
    /// What the latest abandoned run of the same lineage read, once the workers have been asked.
    earlier: OnceCell<Option<Start>>,
}

struct State {
    start: Start,
    lineage: Option<u128>,
    outlives: bool,
    /// The workers that may keep something.
    keepers: BTreeMap<WorkerId, Arc<Peer>>,
    /// What they had when they were last asked.
    listed: BTreeSet<(OutputKey, WorkerId)>,
    /// How many stages have had each plan.
    plans: BTreeMap<u128, u64>,
    /// Stages whose reader has stopped before their end.
    interrupted: Vec<u128>,
}

impl Ledger {
    pub fn new(service: Arc<OutputService>, start: Start) -> Arc<Self> {
        let (keepers, listed, plans, interrupted) = Default::default();
        let state =
            Mutex::new(State { start, lineage: None, outlives: false, keepers, listed, plans, interrupted });
        Arc::new(Self { run: service.begin_run(), service, state, earlier: OnceCell::new() })
    }

    pub fn start(&self) -> Start {
        self.state.lock().start
    }

    pub fn set_start(&self, start: Start) {
        self.state.lock().start = start;
    }

    /// Lets runs with the same `job` take over from each other. The outputs in a pool of one die with their coordinator.
    pub fn identify(&self, job: &impl Serialize) {
        let has_peers = self.service.membership.pool().is_ok_and(|pool| pool.members.len() > 1);
        self.state.lock().lineage = has_peers.then(|| digest(job));
    }

    pub fn has_lineage(&self) -> bool {
        self.state.lock().lineage.is_some()
    }

    /// While this is set, dropping the ledger leaves the outputs for the job's next attempt.
    pub fn set_outlives(&self, outlives: bool) {
        self.state.lock().outlives = outlives;
    }

    fn outlives(&self) -> bool {
        let state = self.state.lock();
        state.outlives && state.lineage.is_some()
    }

    pub fn claim(&self) -> Claim {
        let (coordinator, state) = (self.service.membership.own_id(), self.state.lock());
        Claim { run: self.run, coordinator, lineage: state.lineage, start: state.start }
    }

    /// Takes over the outputs of abandoned runs, the first time it is called. Returns what the latest of them read.
    pub async fn take_over(&self) -> Result<Option<Start>> {
        let ask = async || if self.has_lineage() { self.refresh().await } else { Ok(None) };
        self.earlier.get_or_try_init(ask).await.copied()
    }

    pub fn has_looked(&self) -> bool {
        self.earlier.initialized()
    }

    /// Asks the workers what they keep. One that does not answer keeps nothing.
    pub async fn refresh(&self) -> Result<Option<Start>> {
        let listings = self.service.membership.ask_all(&ListOutputs(self.claim())).await?;
        let (mut state, mut earlier) = (self.state.lock(), Vec::new());
        state.listed.clear();
        for (peer, listing) in listings.into_iter().filter_map(|(peer, listing)| Some((peer, listing?))) {
            if !listing.keys.is_empty() {
                state.keepers.insert(peer.id.clone(), peer.clone());
            }
            state.listed.extend(listing.keys.into_iter().map(|key| (key, peer.id.clone())));
            earlier.extend(listing.earlier);
        }
        Ok(earlier.into_iter().max_by_key(|start| start.now))
    }

    /// Leaves the saved round with every worker that answers, for the job's next attempt.
    pub async fn save_round(&self, job: (JobId, Share, Owner), round: u32, value: Arc<str>) -> Result<()> {
        if self.has_lineage() {
            let call = SaveRound {
                claim: self.claim(),
                job,
                saved_round: SavedRound { start: self.start(), round, value },
            };
            self.service
                .membership
                .ask_all(&call)
                .await?
                .iter()
                .for_each(|(worker, _)| self.note_keeper(worker));
        }
        Ok(())
    }

    /// The latest saved round that an abandoned run has left.
    pub async fn take_over_round(&self) -> Result<Option<SavedRound>> {
        if self.take_over().await?.is_none() {
            return Ok(None);
        }
        let kept = self.service.membership.ask_all(&GetSavedRound(self.run)).await?;
        Ok(kept
            .into_iter()
            .filter_map(|(_, saved_round)| saved_round?)
            .max_by_key(|one| (one.start.now, one.round)))
    }

    /// Whether the worker had the output when it was last asked.
    pub fn is_listed(&self, key: OutputKey, worker: &WorkerId) -> bool {
        self.state.lock().listed.contains(&(key, worker.clone()))
    }

    pub fn has_listed_any(&self) -> bool {
        !self.state.lock().listed.is_empty()
    }

    /// A name for a stage with this plan, which the same stage gets in the job's next attempt too.
    pub fn name_stage(&self, plan: u128) -> u128 {
        digest(&(plan, *self.state.lock().plans.entry(plan).and_modify(|count| *count += 1).or_default()))
    }

    pub fn note_keeper(&self, worker: &Arc<Peer>) {
        self.state.lock().keepers.insert(worker.id.clone(), worker.clone());
    }

    /// Frees the outputs of stages that are no longer read. If they had not ended, the attempt may be failing, and the
    /// next one would take them over. They then stay until [`Self::go_on`] shows that only a limit had stopped them.
    pub fn close(&self, stages: Vec<u128>, have_ended: bool) {
        if !have_ended && self.outlives() {
            self.state.lock().interrupted.extend(stages);
        } else if !stages.is_empty() {
            self.release(Some(stages));
        }
    }

    /// Notes that the attempt starts more stages.
    pub fn go_on(&self) {
        let interrupted = std::mem::take(&mut self.state.lock().interrupted);
        self.close(interrupted, true);
    }

    /// Frees the outputs of these stages, or of all.
    fn release(&self, stages: Option<Vec<u128>>) {
        let (keepers, release) =
            (self.state.lock().keepers.clone(), ReleaseOutputs { run: self.run, stages });
        keepers.values().for_each(|worker| self.service.release(worker, &release));
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        self.service.end_run(self.run, self.outlives());
        if !self.outlives() {
            self.release(None);
        }
    }
}
