//! A part of a job's memory, with a limit of its own.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::common::resources_err;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryPool, MemoryReservation};

#[derive(Debug)]
pub(super) struct Capped {
    pub job: Arc<dyn MemoryPool>,
    pub most_bytes: usize,
    pub held: AtomicUsize,
}

impl MemoryPool for Capped {
    fn name(&self) -> &str {
        "capped"
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.held.fetch_add(bytes, Relaxed);
        self.job.grow(reservation, bytes);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.held.fetch_sub(bytes, Relaxed);
        self.job.shrink(reservation, bytes);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        if self.reserved() + bytes > self.most_bytes {
            return resources_err!("{self} is full");
        }
        self.job.try_grow(reservation, bytes)?;
        self.held.fetch_add(bytes, Relaxed);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.held.load(Relaxed)
    }
}

impl fmt::Display for Capped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a part of {} bytes of a job's memory", self.most_bytes)
    }
}
