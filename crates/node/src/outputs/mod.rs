//! The outputs of finished subtasks, and their keeping on the workers that made them.
//!
//! A worker keeps the rows that another stage is to read, and the small outputs that it has sent to a coordinator. Each
//! is named by a hash of all that went into it. So a job whose coordinator has died can take over any output whose name
//! it arrives at, and can never be given the wrong rows.
//!
//! - `output` is one subtask's result, and `names` has the keys and the claims that say whose it is.
//! - `store` keeps outputs on this worker, and `calls` answers for them.
//! - `reader` gives a subtask its part of earlier stages' rows, from any worker.
//! - `ledger` is a coordinator's record of what workers keep for one run of a job.

mod calls;
mod ledger;
mod names;
mod output;
mod reader;
mod store;

pub(crate) use calls::OutputService;
pub(crate) use ledger::Ledger;
pub(crate) use names::{Claim, OutputKey, SavedRound, Start, digest};
pub(crate) use output::{Output, OutputWriter, Product};
pub(crate) use reader::{ExchangeReader, Producer, Slice};
pub(crate) use store::{Kept, OutputStore};
