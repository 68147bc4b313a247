//! Writes rows as files for other programs, on a terminal's output or in one of a pool's destinations.
//!
//! - `csv` and `parquet` are the formats, each an `encoder`.
//! - `files` writes an export's rows, to one file or to a folder for each partition. `folder` puts such a folder in place.
//!
//! Invariant: whatever stops an export, a reader finds the earlier export, the new one, none, or an error.

mod csv;
mod encoder;
mod files;
mod folder;
mod parquet;

pub use self::csv::{Audience, Csv};
pub use self::encoder::{Encoder, distinct_names, with_schema};
pub use self::files::{ExportError, Exported, Exporter, MEMORY_BYTES};
pub use self::parquet::Parquet;
