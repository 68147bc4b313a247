//! Deals a subtask's rows into partitions, for the subtasks of the next stage to read.
//!
//! - `routing` finds each row's partition, by a hash or, in `ranges`, by bounds that come from a sample.
//! - `writer` puts the rows of each partition together, and `partitioned` reads them back, any number of times.

mod partitioned;
mod ranges;
mod routing;
mod writer;

pub use self::partitioned::{Partitioned, Sizes, coalesced};
pub(crate) use self::ranges::sample;
pub use self::ranges::{bounds, sampling};
pub use self::routing::Router;
