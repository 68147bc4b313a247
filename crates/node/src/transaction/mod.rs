//! One job's view of the tables: a snapshot, with the job's own writes on top.
//!
//! Nobody else sees those writes until [`Transaction::commit`], and then all at once. Transactions take no locks. If a
//! commit cannot be ordered among the others, it is refused, and the job runs again.

mod append;
mod archive;
mod backups;
mod corrections;
mod definitions;
mod finish;
mod history;
mod rewrite;
mod rights;
mod scripts;
mod stages;
mod state;

pub(crate) use state::{Suspended, Transaction, Transactions};
