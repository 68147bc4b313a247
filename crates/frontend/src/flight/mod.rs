//! Flight SQL, with the few additions of [`dorsal_protocol::flight`].

mod actions;
mod codec;
mod features;
mod feed;
mod handle;
mod headers;
mod metadata;
mod result;
mod service;
mod session;
mod upload;

pub(crate) use service::FlightSql;
