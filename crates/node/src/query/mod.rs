//! Clients' queries, and the cancelling of any job at a client's request.
//!
//! A query is a job that its client waits for. It ends when the client goes away.

mod cancel;
mod queues;
mod runner;

pub(crate) use cancel::Canceller;
pub(crate) use queues::QueryQueues;
pub(crate) use runner::QueryRunner;
