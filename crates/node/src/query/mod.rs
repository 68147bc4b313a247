//! Clients' queries, and the cancelling of any job at a client's request.
//!
//! A query is a job that its client waits for. It ends when the client goes away. Each query is a transaction of its
//! own, unless the client has begun one of the `sessions`.

mod cancel;
mod queues;
mod runner;
mod sessions;
mod within;

pub(crate) use cancel::Canceller;
pub(crate) use queues::QueryQueues;
pub(crate) use runner::QueryRunner;
pub(crate) use sessions::Sessions;
pub(crate) use within::ClientTransactions;
