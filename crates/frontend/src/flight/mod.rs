//! Flight SQL, with the few additions of [`dorsal_protocol::flight`].

mod actions;
mod codec;
mod features;
mod feed;
mod handle;
mod metadata;
mod result;
mod service;
mod session;
mod share;
mod upload;

pub(crate) use service::FlightSql;
