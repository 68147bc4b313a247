//! In-memory columns that keep their run-length and dictionary encodings.
//!
//! In a sorted segment, a symbol or date column has a few long runs, and an exchange column has a few distinct values.
//! A [`Vector`] stores each such value once, so that an operator processes the value once and not for every row.
//!
//! - `vector` is one column, and `chunk` is several columns of the same rows.
//! - `encode` chooses a column's encoding, and `joint` finds the combinations of values in several columns.
//! - `sizes` measures values, so that a chunk can be bounded in bytes as well as in rows.
//! - `floats` makes NaNs canonical, `ordinals` maps values to sortable integers, and `texts` does the like for short strings.
//! - `bits` builds bitmaps.
//!
//! Invariant: whatever its encoding, a vector behaves as the list of its rows. The encoding is not part of a column's
//! type, and can differ from one [`Chunk`] to the next.

mod bits;
mod chunk;
mod encode;
mod floats;
pub mod ipc;
mod joint;
mod ordinals;
mod sizes;
mod texts;
mod types;
mod vector;

pub use bits::bits_where;
pub use chunk::Chunk;
pub use encode::changes;
pub use floats::canonical_nans;
pub use joint::Joint;
pub use ordinals::{float_ordinal, has_ordinals, ordinals};
pub use sizes::{fixed_size, value_sizes};
pub use texts::{LONG_TEXT, text_numbers};
pub use types::{arrow_schema, column_type, type_name};
pub use vector::{Index, Vector, run_ranges};

/// Enough rows to spread the cost of a step, and few enough to stay in a core's own cache. It is
/// just short of a power of two, since the allocator pads for alignment and then rounds up by a quarter.
pub const CHUNK_ROWS: usize = 16_320;

/// The most that a chunk's rows take as flat arrays, unless the chunk has only one row.
pub const CHUNK_BYTES: usize = 4 << 20;

type Result<T> = std::result::Result<T, arrow::error::ArrowError>;

#[cfg(test)]
mod tests;
