//! One version of the placement, with a way to reach each of its members.

use std::sync::Arc;

use dorsal_model::{Duty, Placement, Slot, Versions};

use super::peer::Peer;

/// This worker is always one of the members.
pub struct Pool {
    pub placement: Placement,
    /// In the order of the placement's members.
    pub members: Vec<Arc<Peer>>,
    /// This worker's duty.
    pub duty: Duty,
    /// If this worker is leaving, the last record that it had when it learned so. It may hold a copy of the next
    /// record, but of no later one.
    pub leaving_since: Option<u64>,
}

impl Pool {
    pub fn others(&self) -> impl Iterator<Item = &Arc<Peer>> {
        self.members.iter().filter(|peer| !peer.is_local())
    }

    /// The members that are not leaving, and so take files and records.
    pub fn staying(&self) -> impl Iterator<Item = &Arc<Peer>> {
        let members = self.members.iter().zip(&self.placement.members);
        members.filter(|(_, member)| member.duty != Duty::Leaving).map(|(peer, _)| peer)
    }

    /// Whether the member at this position can run this worker's subtasks. During an upgrade, those of another version cannot.
    pub fn shares_protocol(&self, member: usize) -> bool {
        self.members[member].is_local()
            || self.placement.members[member].versions.protocol == Versions::CURRENT.protocol
    }

    /// Whether this worker is the one that does the pool's work that needs doing only once.
    pub fn is_first_live(&self) -> bool {
        self.staying().find(|peer| peer.is_live()).is_some_and(|peer| peer.is_local())
    }

    pub fn is_leaving(&self) -> bool {
        self.leaving_since.is_some()
    }

    pub fn holders(&self, slot: Slot, copies: usize) -> impl Iterator<Item = &Arc<Peer>> {
        self.placement.holders(slot).take(copies).map(|at| &self.members[at])
    }

    /// Positions of all members: the slot's holders in order, then those that hold nothing.
    pub fn ranked(&self, slot: Slot) -> Vec<usize> {
        let others = (0..self.members.len()).filter(|&at| self.placement.members[at].duty != Duty::Holding);
        self.placement.holders(slot).chain(others).collect()
    }

    /// The copies of a page of the timeline. Every table needs it, and `most` is their highest replication factor.
    pub fn page_copies(&self, most: Option<usize>) -> usize {
        most.unwrap_or_default().min(self.staying().count()).max(self.least_copies())
    }

    /// The fewest copies of a record or a result: two, unless only one worker stays.
    pub fn least_copies(&self) -> usize {
        self.staying().take(2).count().max(1)
    }
}
