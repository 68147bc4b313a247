//! Subscriptions: a table's changes, sent to a client as they commit.
//!
//! A subscription reads the records of the commit log, and then the segments that they name. It has no state but its
//! position, so any worker can resume it. A [lease](dorsal_storage::Lease) in the log keeps those segments for a while.
//!
//! - `changes` reads a table's changes from the log, and keeps the lease.
//! - `subscriptions` runs a client's call.

mod changes;
mod subscriptions;

pub(crate) use changes::ChangeReader;
pub(crate) use subscriptions::Subscriptions;
