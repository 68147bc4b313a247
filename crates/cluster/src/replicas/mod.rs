//! The copies of segment and result files that the pool's workers hold.
//!
//! Files are immutable and carry a checksum, so any intact copy is as good as another. The commit log says which
//! files exist, and the placement says who should hold them.

mod calls;
mod staging;
mod store;
mod surplus;

pub use calls::HasFiles;
pub use staging::{StagedFiles, Upload};
pub use store::{DiscardQueue, Reclaimer, ReplicaStore};
pub use surplus::PlacedFile;
