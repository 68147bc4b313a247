//! Reads users' files as batches in exactly a table's schema, in bounded memory.
//!
//! A value arrives as the file has it, or the load fails and names it. Nothing is rounded, cut,
//! wrapped or guessed, except that text takes the nearest value of a floating-point column.

mod batch;
mod binding;
mod csv;
mod error;
mod infer;
mod json;
mod kind;
mod option;
mod parquet;
mod reader;
mod rows;
mod store;
mod value;

pub use batch::conform;
pub use csv::NULL_MARKERS;
pub use error::LoadError;
pub use kind::STANDARD_INPUT;
pub use option::BadOption;
pub use reader::Reader;
pub use rows::Rows;
pub use store::{Found, Keys, OpenStore, Store, StoreError};
