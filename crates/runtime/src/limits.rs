//! Derives the sizes of budgets and buffers from a worker's memory limit.

/// With this much for each thread, a subtask may hold 42 MiB.
const MEMORY_PER_THREAD: u64 = 256 << 20;

/// The program, its threads and its connections take about this much, whatever the limit.
const FIXED_BYTES: u64 = 128 << 20;

#[derive(Clone, Copy, Debug)]
pub struct MemoryLimits {
    /// All the memory that the process may use.
    pub total_bytes: u64,
}

impl MemoryLimits {
    /// The most threads that one job may use. With more, each subtask would get so little memory that the planner
    /// would leave its work to the coordinator.
    pub fn threads_per_job(self) -> usize {
        (self.total_bytes / MEMORY_PER_THREAD).max(2) as usize
    }

    /// What the cache and running jobs share. The rest is for the program, network buffers, the allocator's slack,
    /// and what operators use before they report it. The program's part is fixed, so a small limit leaves less than half.
    pub fn budget_bytes(self) -> usize {
        let beside_program = self.total_bytes.saturating_sub(FIXED_BYTES) / 3 * 2;
        beside_program.clamp(self.total_bytes / 4, self.total_bytes / 2) as usize
    }

    /// What one operator of a job that runs alone can hold without spilling.
    pub fn operator_bytes(self) -> usize {
        self.budget_bytes() / 20 * 9
    }

    /// How much of the rows that wait for a job's later stages stays in memory, given its user's limit. The rest spills.
    pub fn kept_bytes(self, user_bytes: Option<u64>) -> usize {
        user_bytes.map_or(usize::MAX, |bytes| bytes as usize).min(self.budget_bytes()) / 10 * 3
    }

    /// What the planner lets one subtask hold, in a job that can use `threads`. A job runs two subtasks for each thread.
    pub fn subtask_bytes(self, threads: usize) -> usize {
        self.budget_bytes() / (threads * 3)
    }

    /// How much finished output may wait for its reader, or for a slower subtask, before no more is made.
    pub fn read_ahead_bytes(self) -> usize {
        (self.total_bytes / 64).clamp(1, 16 << 20) as usize
    }

    /// The largest column of a segment that is decoded whole. This worker's own segments have smaller columns, unless
    /// a single row is larger.
    pub fn whole_column_bytes(self) -> usize {
        self.write_buffer_bytes() * 2
    }

    /// How much one write buffers before it makes segments.
    pub fn write_buffer_bytes(self) -> usize {
        (self.total_bytes / 16).min(256 << 20) as usize
    }
}
