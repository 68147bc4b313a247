//! The resources of one worker: threads, memory, the disk and the clock.
//!
//! - The [`Executor`] runs all CPU work, in the order that `dorsal-scheduler` decides. A job reaches it through
//!   its [`JobThreads`].
//! - The [`MemoryBudget`] is shared by running jobs and the column cache. [`MemoryLimits`] derives all sizes from
//!   the worker's memory limit.
//! - The executor's monitor keeps the whole process under that limit, by stopping a job as a last resort.
//! - The [`Disk`] runs blocking calls on the volume.
//! - The [`Platform`] supplies the time and random ids, so that a simulation can replace them.
//!
//! Invariant: the threads that serve the network never do a job's CPU work and never wait for the disk. So a
//! busy worker still answers its heartbeats.

mod disk;
mod executor;
mod limits;
mod memory;
mod platform;
mod relay;

pub use disk::Disk;
pub use executor::{Executor, ExecutorOptions, JobLevel, JobThreads, Meter, Usage, block_on, occupy};
pub use limits::MemoryLimits;
pub use memory::MemoryBudget;
pub use platform::{Platform, SystemPlatform};
pub use relay::relay;
