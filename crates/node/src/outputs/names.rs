//! What outputs are called, and whom they are kept for.

use std::sync::Arc;

use dorsal_model::WorkerId;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

/// A hash that stands for the value.
pub(crate) fn digest(value: &impl Serialize) -> u128 {
    xxh3_128(&serde_json::to_vec(value).expect("what is hashed has only string keys"))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct OutputKey {
    /// It differs between any two stages of one run.
    pub stage: u128,
    /// The hash of the subtask's plan, broadcasts and inputs.
    pub subtask: u128,
}

/// One transaction of a job, on one coordinator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct RunId {
    /// It differs for each start of a worker's process.
    pub process: u64,
    pub number: u64,
}

/// What a run reads.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Start {
    /// The sequence number of its snapshot.
    pub sequence: u64,
    pub now: Timestamp,
}

/// Where an iterative mapReduce stands between two rounds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SavedRound {
    pub start: Start,
    /// The round that comes next, and the value that it starts from.
    pub round: u32,
    pub value: Arc<str>,
}

/// The run that outputs are kept for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Claim {
    pub run: RunId,
    pub coordinator: WorkerId,
    /// It is the same for every attempt at a job. Without it, no other run may take the outputs over.
    pub lineage: Option<u128>,
    pub start: Start,
}

/// What a coordinator says of one of its runs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum RunState {
    Running,
    /// It was cut short, and another attempt may follow.
    Abandoned,
    Ended,
}
