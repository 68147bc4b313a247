//! Who belongs to a pool, and which of them should hold each slot. The operator writes it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Checksum, JobId, Versions, WorkerId};

/// The most workers that a slot lists.
pub const MAX_REPLICATION_FACTOR: usize = 5;
/// The pages of the timeline are small, so they all go to the same workers.
pub const TIMELINE_SLOT: Slot = Slot(0);

/// A group of partitions that are placed together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Slot(pub u32);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    pub id: WorkerId,
    /// The pod's name.
    pub name: String,
    /// Where peers last reached it, as `host:port`.
    pub address: String,
    #[serde(flatten)]
    pub site: Site,
    pub duty: Duty,
    /// As it last reported them.
    #[serde(default)]
    pub versions: Versions,
    /// Set while the operator has withdrawn it, so that it is sent no work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub down_since: Option<Timestamp>,
}

/// The node and zone where a member last ran. An unknown node or zone counts as shared with no other member.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Site {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Duty {
    Holding,
    /// The member has been down for too long, so the next member of each of its slots holds the data instead. It stays
    /// in the slots' lists, so that on its return it fetches only what it missed.
    Lost,
    /// The member is in no slot's list, takes no new data, and hands over all its files.
    Leaving,
}

impl Member {
    pub fn new(id: WorkerId, name: String, address: String) -> Self {
        Self {
            id,
            name,
            address,
            site: Site::default(),
            duty: Duty::Holding,
            versions: Versions::CURRENT,
            down_since: None,
        }
    }

    pub fn is_up(&self) -> bool {
        self.down_since.is_none()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Placement {
    /// Increases with every change. A worker's report names the generation that it describes.
    pub generation: u64,
    pub members: Vec<Member>,
    /// For each slot, positions in `members`. The number of slots is fixed when the pool is made,
    /// and is never zero.
    pub slots: Vec<Vec<usize>>,
}

impl Placement {
    /// The indexes of all members with the duty `Holding`, starting with the members in the slot's list. A table uses
    /// the first `replicationFactor` of them.
    pub fn holders(&self, slot: Slot) -> impl Iterator<Item = usize> {
        let (slot, count) = (slot.0 as usize, self.members.len());
        let listed = self.slots.get(slot).map_or(&[][..], Vec::as_slice);
        let others = (slot..slot + count).map(move |at| at % count).filter(|at| !listed.contains(at));
        listed.iter().copied().chain(others).filter(|&at| self.members[at].duty == Duty::Holding)
    }

    /// Whether `worker` is among the first `copies` holders of the slot.
    pub fn assigns(&self, slot: Slot, copies: usize, worker: &WorkerId) -> bool {
        self.holders(slot).take(copies).any(|at| self.members[at].id == *worker)
    }

    /// A Job's result is placed by the hash of the Job's id.
    pub fn result_slot(&self, job: &JobId) -> Slot {
        Slot(Checksum::of(job.0.as_bytes()).below(self.slots.len() as u32))
    }

    /// A member that cannot read this storage format, if there is one. A lost member does not count, since the operator
    /// replaces its pod before it can return.
    pub fn member_behind(&self, format: u32) -> Option<&Member> {
        self.members.iter().find(|member| member.duty != Duty::Lost && member.versions.format < format)
    }

    pub fn member(&self, id: &WorkerId) -> Option<&Member> {
        self.members.iter().find(|member| member.id == *id)
    }

    pub fn named(&self, name: &str) -> Option<&Member> {
        self.members.iter().find(|member| member.name == name)
    }

    /// Whether it has slots, and each lists only members.
    pub fn is_valid(&self) -> bool {
        let is_valid = |list: &Vec<usize>| !list.is_empty() && list.iter().all(|&at| at < self.members.len());
        !self.slots.is_empty() && self.slots.iter().all(is_valid)
    }
}
