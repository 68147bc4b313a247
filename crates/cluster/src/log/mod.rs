//! The commit log: one order of commits that all workers agree on.
//!
//! The log is a list of records. Each record holds one or more jobs' commits, and the checksum of the record before
//! it. The *head* is the sequence number and checksum of the last record, and it lives in a compare-and-swap
//! register, the [`HeadStore`]. A record is committed at the moment at which it becomes the head.
//!
//! Every worker keeps a copy of the log on its volume. [`CommitLog`] keeps that copy up to date, and hands out
//! snapshots of it. [`Committer`] appends to the log.

mod batch;
mod calls;
mod commit_log;
mod committer;
mod head;
mod metrics;
mod pending;
mod snapshots;
mod streams;
mod transfer;
mod turns;
mod writes;

pub use batch::Preconditions;
pub use commit_log::CommitLog;
pub use committer::{CommitQueue, Committer};
pub use head::{HeadStore, HeadVersion, LocalHead};
pub use snapshots::Snapshot;
pub use writes::Writes;
