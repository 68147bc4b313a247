//! Decides what to do as the process nears its memory limit.
//!
//! Reservations keep a worker well under its limit. This is the last resort, for memory that nothing reserved.

use dorsal_allocator::Resident;

use crate::limits::MemoryLimits;

/// The kernel can drop the program's own pages, so no more of them count than a release build keeps resident.
const MOST_PROGRAM_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Pressure {
    Low,
    /// Freed memory must go back to the kernel at once. If that is not enough, the cache shrinks and operators spill.
    Raised,
    /// A job must be stopped.
    Critical,
}

pub(super) fn used_bytes(resident: Resident) -> u64 {
    resident.anonymous_bytes + resident.file_bytes.min(MOST_PROGRAM_BYTES)
}

impl Pressure {
    pub fn of(resident: Resident, limits: MemoryLimits) -> Self {
        match used_bytes(resident) * 100 / limits.total_bytes.max(1) {
            ..80 => Self::Low,
            80..92 => Self::Raised,
            _ => Self::Critical,
        }
    }
}

/// One poll may allocate this much. No operator could have reserved that.
pub(super) fn poll_allowance_bytes(limits: MemoryLimits) -> usize {
    (limits.total_bytes / 10 * 7) as usize
}

/// The position of the job to stop, given each job's bytes. `None` if no job holds enough for its end to matter.
pub(super) fn victim(job_bytes: &[u64], limits: MemoryLimits) -> Option<usize> {
    let largest = (0..job_bytes.len()).max_by_key(|&at| job_bytes[at])?;
    (job_bytes[largest] >= limits.total_bytes / 100).then_some(largest)
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: MemoryLimits = MemoryLimits { total_bytes: 1000 << 20 };

    #[test]
    fn a_large_program_alone_does_not_raise_the_pressure() {
        let pressure = |anonymous: u64, file: u64| {
            Pressure::of(Resident { anonymous_bytes: anonymous << 20, file_bytes: file << 20 }, LIMITS)
        };
        assert_eq!([pressure(600, 400), pressure(860, 64)], [Pressure::Low, Pressure::Critical]);
    }

    #[test]
    fn the_largest_job_is_stopped_unless_all_are_small() {
        assert_eq!(victim(&[20 << 20, 300 << 20, 0], LIMITS), Some(1));
        assert_eq!(victim(&[1 << 20, 2 << 20], LIMITS), None);
    }
}
