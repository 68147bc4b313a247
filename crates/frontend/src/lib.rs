//! Serves clients over Flight SQL.
//!
//! [`serve`] authenticates each call through the embedder's [`Directory`], and then turns it into a call of a
//! [`Backend`](dorsal_protocol::Backend). This crate knows nothing of how a worker runs a script, so another wire
//! protocol would be one more folder beside `flight/`.
//!
//! Invariant: no call reaches the backend without a token whose user may read the pool.

mod auth;
mod connection;
mod flight;
mod gathering;
mod server;

pub use auth::Directory;
pub use server::serve;
