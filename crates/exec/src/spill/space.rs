//! The limit on spilled bytes, and each job's part of it.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use dorsal_error::{FailureKind, Result};

/// A worker's spill space.
pub struct SpillSpace {
    pub(super) folder: PathBuf,
    most_bytes: Option<u64>,
    /// The bytes that ordinary writes could still put on the volume.
    room_bytes: Box<dyn Fn() -> Result<u64> + Send + Sync>,
    held: AtomicU64,
    written: AtomicU64,
}

impl SpillSpace {
    pub fn new(
        folder: PathBuf,
        most_bytes: Option<u64>,
        room_bytes: impl Fn() -> Result<u64> + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            folder,
            most_bytes,
            room_bytes: Box::new(room_bytes),
            held: 0.into(),
            written: 0.into(),
        })
    }

    pub fn for_job(self: &Arc<Self>) -> Arc<JobSpill> {
        Arc::new(JobSpill { space: self.clone(), held: 0.into(), unreported: 0.into() })
    }

    /// The size of all spill files now.
    pub fn held_bytes(&self) -> u64 {
        self.held.load(Relaxed)
    }

    /// All that jobs have spilled since the worker started.
    pub fn written_bytes(&self) -> u64 {
        self.written.load(Relaxed)
    }

    /// Spill files may take half of the room that the volume would have without them. Writes keep the other half.
    pub fn limit_bytes(&self) -> Result<u64> {
        Ok((((self.room_bytes)()? + self.held_bytes()) / 2).min(self.most_bytes.unwrap_or(u64::MAX)))
    }
}

/// One job's use of the spill space.
pub struct JobSpill {
    pub(super) space: Arc<SpillSpace>,
    held: AtomicU64,
    unreported: AtomicU64,
}

impl JobSpill {
    /// The bytes that the job has spilled since the last call.
    pub fn take_written_bytes(&self) -> u64 {
        self.unreported.swap(0, Relaxed)
    }

    /// A job may hold four fifths of what the other jobs leave. So the job that fails is a large one, and a smaller job
    /// that comes later still has room.
    pub(super) fn claim(&self, bytes: u64) -> Result<()> {
        let (limit, held) = (self.space.limit_bytes()?, self.held.load(Relaxed));
        let (wanted, others) = (held + bytes, self.space.held_bytes().saturating_sub(held));
        if wanted > limit.saturating_sub(others) / 5 * 4 {
            let [wanted, limit, others] = [wanted, limit, others].map(|bytes| bytes.div_ceil(1 << 20));
            return Err(FailureKind::OutOfSpillSpace.because(format!(
                "the job needs over {wanted} MiB of spill space on one worker, which is more than its part of the \
                 {limit} MiB there for all jobs; others hold {others} MiB. Read fewer rows or columns, or give the \
                 pool more memory, larger volumes or a higher scheduler.maxSpill"
            )));
        }
        for count in [&self.held, &self.unreported, &self.space.held, &self.space.written] {
            count.fetch_add(bytes, Relaxed);
        }
        Ok(())
    }

    pub(super) fn release(&self, bytes: u64) {
        self.held.fetch_sub(bytes, Relaxed);
        self.space.held.fetch_sub(bytes, Relaxed);
    }
}

impl fmt::Debug for JobSpill {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a job's spill space, {} bytes in use", self.held.load(Relaxed))
    }
}
