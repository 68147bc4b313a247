//! Brings a job's writes into the commit log.
//!
//! A job decides what to write from its snapshot, and other jobs commit meanwhile. Before each commit, the writes are
//! *rebased* onto the latest state. That follows the rows to delete into the segments that compaction has moved them to,
//! and applies the table's key to the rows that have arrived since. So no other append or merge makes a job run again.
//!
//! - `table_write` is what a job does to one table, and `rebase` moves that onto a later state.
//! - `definitions` is what a job does to the tables and views themselves.
//! - `reads` tells whether what a job read has changed.
//! - `pending` is a whole commit, as the committer sees it.
//! - `groups` lets small writes share their segments and their commit.
//! - `throttle` slows the writers that outrun compaction.

mod definitions;
mod groups;
mod pending;
mod reads;
mod rebase;
mod table_write;
mod throttle;

pub(crate) use definitions::OWN_SHAPE;
pub(crate) use groups::{GroupCommitter, GroupQueue};
pub(crate) use pending::{Changes, PendingCommit};
pub(crate) use reads::ReadLog;
pub(crate) use table_write::{Arrival, Author, TableWrite};
pub(crate) use throttle::Throttle;
