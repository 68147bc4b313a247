//! Where rows go when a job's memory has no room for them.
//!
//! - `space` shares the volume's free space among jobs, and `file` is one temporary file in that space.
//! - A [`Spool`] keeps a sequence of chunks in memory, or in a file once it has outgrown the memory.
//! - A `Partitioner` deals rows into spools by the hash of their keys, for joins and aggregates.
//! - `capped` limits the memory of rows that stay for long, so that they spill before the operators must.
//! - `stock` lets DataFusion's operators spill into the same space.
//!
//! Reads and writes block, and are not synced, so they usually touch only the kernel's page cache. They must not run on
//! the threads that serve the network.

mod capped;
mod file;
mod partitioner;
mod space;
mod spool;
mod stock;

use std::sync::Arc;

use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};

pub(crate) use self::partitioner::{MOST_DEPTH, Partitioner, partitions_by_hash};
pub use self::space::{JobSpill, SpillSpace};
pub use self::spool::{Block, Spool, Spooled};

/// The memory and the spill space that a job may use on this worker.
#[derive(Clone, Debug)]
pub struct Resources {
    pub memory: Arc<dyn MemoryPool>,
    pub spill: Arc<JobSpill>,
}

impl Resources {
    /// The same resources, of which all reservations together may take at most `most_bytes` of memory.
    pub fn capped(&self, most_bytes: usize) -> Self {
        let memory = capped::Capped { job: self.memory.clone(), most_bytes, held: 0.into() };
        Self { memory: Arc::new(memory), spill: self.spill.clone() }
    }

    /// An empty reservation for something that fails if it cannot grow.
    pub fn reserve(&self, purpose: &str) -> MemoryReservation {
        MemoryConsumer::new(purpose).register(&self.memory)
    }

    /// An empty reservation for something that spills if it cannot grow. It is refused earlier, which leaves room for
    /// the job's other operators.
    pub fn reserve_spillable(&self, purpose: &str) -> MemoryReservation {
        MemoryConsumer::new(purpose).with_can_spill(true).register(&self.memory)
    }
}
