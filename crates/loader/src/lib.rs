//! Reads users' files as batches in exactly a table's schema, in bounded memory.
//!
//! - `reader` is the entry point. `store` finds files, and `kind` detects their format and unpacks them.
//! - Each format is a `Source` of columns. `csv` and `json` parse text with `value`, and `xlsx` converts a sheet to
//!   CSV. `parquet` and `feather` convert typed columns with `typed`.
//! - `rows` fits a source to a table, using `binding` to match names and `hive` for columns in folder names. `infer`
//!   proposes a table for a source.
//!
//! Invariant: a value loads exactly as the file has it, or the load fails and names the value. Nothing is rounded,
//! truncated, wrapped or guessed, except that text takes the nearest value of a floating-point column.

mod batch;
mod binding;
mod csv;
mod error;
mod failure;
mod feather;
mod hive;
mod infer;
mod json;
mod kind;
mod option;
mod parquet;
mod reader;
mod rows;
mod scratch;
mod source;
mod store;
mod typed;
mod unzip;
mod value;
mod xlsx;

pub use batch::conform;
pub use csv::NULL_MARKERS;
pub use error::{LoadError, without_folder_values};
pub use failure::failure_naming_files;
pub use infer::{Inference, Proposal};
pub use kind::STANDARD_INPUT;
pub use option::BadOption;
pub use reader::Reader;
pub use rows::Rows;
pub use store::{
    Files, Found, Keys, OpenStore, ReadFiles, Store, StoreError, Stores, as_pattern_part, files_in,
    is_left_by_spark,
};
