//! Runs the stages of a plan. A subtask that scans goes to a worker that holds its partition, and one that reads an
//! exchange goes to any worker.
//!
//! - `runner` runs the stages in order, and again where a worker has taken outputs with it.
//! - `prepared` fixes a stage's subtasks, once the stages that it reads have run. `division` decides them from the sizes.
//! - `subtasks` describes them to the dispatcher, with `routing` to choose a replica.
//! - `row_calls` and `map_calls` read the workers' replies.

mod division;
mod map_calls;
mod prepared;
mod routing;
mod row_calls;
mod runner;
mod subtasks;

pub(crate) use runner::StageRunner;
pub(crate) use subtasks::{Senders, Sink, StageOptions};
