//! What a client may ask of a pool.
//!
//! - [`Backend`] is all that a front end, such as Flight SQL, can ask of a worker. `dorsal-node` implements it.
//! - A [`Caller`] is an authenticated user, with their [`Right`]s.
//! - [`flight`] has the headers, actions and tickets that Dorsal adds to standard Flight SQL. The server and the
//!   `dorsal` command both use them.
//!
//! This crate does no IO. Calls between workers are not here: each is defined beside its handler.

mod backend;
mod caller;
pub mod flight;

pub use backend::{
    Backend, Batches, Client, Feed, FeedItem, IfExists, JobLog, Listed, LoadOptions, Rows, ScriptSchemas,
    Statement, TicketState, WatchOptions, Within,
};
pub use caller::{Caller, JOBS_USER, Right};
