//! The tables and views that SQL can see: those that a resource declares, and those that SQL has made.
//!
//! - `registry` holds the resources, which the embedder passes in. `lookup` joins them with a catalog.
//! - `known` is one table as a job sees it.
//!
//! Rows stored under a name outlive its resource. A resource adopts them if its definition is the stored one or extends
//! it. It adopts a table that SQL has made in the same way.

mod known;
mod lookup;
mod registry;

pub(crate) use known::KnownTable;
pub(crate) use lookup::{Replication, Tables, TablesAt};
pub(crate) use registry::TableRegistry;
