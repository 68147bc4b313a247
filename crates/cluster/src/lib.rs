//! Makes a pool's workers act as one store. Each module uses only those that are listed after it.
//!
//! | Module | Job |
//! |---|---|
//! | `log` | The commit log: one order of commits, which all workers agree on |
//! | `replicas` | Copies of segment and result files: storing, reading and deleting them |
//! | `membership` | Who is in the pool, who answers heartbeats, and how to call them |
//! | `rpc` | Typed calls between workers, and their transport |
//!
//! There is no consensus protocol. The operator decides the membership, and one compare-and-swap register, the
//! [`HeadStore`], decides the order of commits. This crate knows nothing of SQL.
//!
//! Invariant: a commit is acknowledged only after its files and its record are synced on enough workers, and the
//! head names that record.

#[cfg(test)]
mod interruptions;
mod log;
mod membership;
mod replicas;
mod rpc;

pub use log::{
    CommitLog, CommitQueue, Committer, HeadStore, HeadVersion, LocalHead, Preconditions, Snapshot, Writes,
};
pub use membership::{GetState, Membership, Peer, PeerState, Pool, send_heartbeats};
pub use replicas::{DiscardQueue, HasFiles, PlacedFile, Reclaimer, ReplicaStore, StagedFiles, Upload};
pub use rpc::{
    Call, Frame, Frames, GrpcNetwork, Link, MAX_FRAME_BYTES, Message, Network, Replies, Router, Traffic,
    serve_peers,
};
