//! What a job has had of the threads, the memory and the spill space.

use std::time::Duration;

use dorsal_model::JobId;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    /// Time on executor threads.
    pub cpu: Duration,
    /// Time with a subtask ready and no thread.
    pub waited: Duration,
    pub longest_slice: Duration,
    /// The most that it has reserved on one worker.
    pub peak_memory_bytes: u64,
    pub spilled_bytes: u64,
}

impl Usage {
    pub fn and(self, other: Self) -> Self {
        Self {
            cpu: self.cpu + other.cpu,
            waited: self.waited + other.waited,
            longest_slice: self.longest_slice.max(other.longest_slice),
            peak_memory_bytes: self.peak_memory_bytes.max(other.peak_memory_bytes),
            spilled_bytes: self.spilled_bytes + other.spilled_bytes,
        }
    }
}

#[derive(Debug, Default)]
pub struct Meter(Mutex<Usage>);

impl Meter {
    pub fn add(&self, more: Usage) {
        let mut usage = self.0.lock();
        *usage = usage.and(more);
    }

    pub fn get(&self) -> Usage {
        *self.0.lock()
    }

    pub fn take(&self) -> Usage {
        std::mem::take(&mut self.0.lock())
    }
}

/// A job as one worker's scheduler sees it.
#[derive(Serialize, Deserialize)]
pub struct JobLevel {
    pub job: JobId,
    pub level: u8,
    /// What this worker has not passed on to the coordinator.
    pub usage: Usage,
    /// What the job has reserved on this worker now.
    pub memory_bytes: u64,
}
