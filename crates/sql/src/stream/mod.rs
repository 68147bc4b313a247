//! A stream's query.
//!
//! - `view` is the followed table as the query sees it.
//! - `trace` makes the query say which window or source row each of its rows came from, and refuses a query for which
//!   that has no answer. `origins` follows single columns through a plan, `position` says which times ascend with the
//!   windows, and `locality` holds the rules.

mod locality;
mod origins;
mod position;
mod trace;
mod view;

pub(crate) use trace::{TracedQuery, reads_source, traced};
pub use view::{Region, StreamInput, StreamView};
