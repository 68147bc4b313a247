//! A stream Job on its coordinator: one transaction for each batch, and a wait for commits in between.
//!
//! All its state is in the commit log, and each batch starts from there. So an attempt needs nothing from the attempt
//! before it, and a batch whose commit got no answer can simply be tried again.
//!
//! - `runner` is the loop. `spec` reads the Job, and `configure` decides what a new or edited Job does to the log.
//! - `query` runs the user's query on a part of the table, and `output` writes and finds the stream's rows.
//! - A batch is one of `append`, for that mode, and `update_rows` and `update_windows`, for the mode `Update`.
//! - `windows`, `schedule` and `scope` decide which windows and groups a batch computes. They do no IO.

mod append;
mod configure;
mod metrics;
mod output;
mod query;
mod runner;
mod schedule;
mod scope;
mod spec;
mod update_rows;
mod update_windows;
mod windows;

pub(crate) use metrics::StreamMetrics;
pub(crate) use runner::StreamRunner;
pub(super) use runner::may_pass;
