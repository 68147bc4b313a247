//! The one budget that the cache and running jobs share.
//!
//! Jobs come first, and the cache has what they leave. A job's part is a multiple of what is still
//! free. So one job alone can have most of the memory, several end up with equal parts, and however
//! many are large there is always room for a small one.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryPool, MemoryReservation};
use dorsal_model::Owner;
use dorsal_storage::ColumnCache;
use parking_lot::Mutex;

/// The cache is resized in steps of this fraction of the budget, and always keeps a few of them.
const STEPS: usize = 32;
const STEPS_KEPT_FOR_CACHE: usize = 3;
/// A job may always have one step or this much, whichever is less, however much the other jobs hold.
const LEAST_JOB_BYTES: usize = 8 << 20;

pub struct MemoryBudget {
    pub cache: ColumnCache,
    step_bytes: usize,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    /// The bytes that all jobs hold together.
    bytes: usize,
    /// The same for each user who has a limit.
    by_user: HashMap<String, usize>,
    /// Whether the process is near its memory limit, so that the cache must keep only its least size, and operators must
    /// spill sooner.
    is_tight: bool,
}

impl MemoryBudget {
    pub fn new(bytes: usize) -> Arc<Self> {
        let step_bytes = (bytes / STEPS).max(1);
        Arc::new(Self { cache: ColumnCache::new(bytes as u64), step_bytes, held: Mutex::default() })
    }

    pub(crate) fn for_job(self: &Arc<Self>, owner: Owner) -> Arc<JobMemory> {
        Arc::new(JobMemory { budget: self.clone(), owner, held: 0.into(), peak: 0.into() })
    }

    pub fn reserved_bytes(&self) -> usize {
        self.held.lock().bytes
    }

    pub(crate) fn set_tight(&self, is_tight: bool) {
        self.change(&mut self.held.lock(), |held| held.is_tight = is_tight);
    }

    fn change(&self, held: &mut Held, change: impl FnOnce(&mut Held)) {
        let cache_steps = |held: &Held| {
            let left =
                if held.is_tight { 0 } else { STEPS.saturating_sub(held.bytes.div_ceil(self.step_bytes)) };
            left.max(STEPS_KEPT_FOR_CACHE)
        };
        let before = cache_steps(held);
        change(held);
        if cache_steps(held) != before {
            self.cache.set_budget((cache_steps(held) * self.step_bytes) as u64);
        }
    }
}

pub(crate) struct JobMemory {
    budget: Arc<MemoryBudget>,
    owner: Owner,
    /// Changed only under the budget's lock.
    held: AtomicUsize,
    peak: AtomicUsize,
}

impl JobMemory {
    /// The most that the job has held at once.
    pub fn peak_bytes(&self) -> usize {
        self.peak.load(Ordering::Relaxed)
    }

    fn set(&self, held: &mut Held, bytes: usize) {
        let before = self.held.swap(bytes, Ordering::Relaxed);
        self.peak.fetch_max(bytes, Ordering::Relaxed);
        self.budget.change(held, |held| held.bytes = held.bytes - before + bytes);
        if self.owner.max_memory_bytes.is_some() {
            match self.held_by_user(held) - before + bytes {
                0 => held.by_user.remove(&self.owner.user),
                all => held.by_user.insert(self.owner.user.clone(), all),
            };
        }
    }

    fn held_by_user(&self, held: &Held) -> usize {
        held.by_user.get(&self.owner.user).copied().unwrap_or(0)
    }

    /// Whether the reservation may grow, in a job that may hold `part_bytes`.
    ///
    /// An operator that can spill stops at two thirds of what the job's other operators leave, so that there is room for
    /// the next operator. It can always have a little, since it could not work with nothing.
    fn fits(&self, reservation: &MemoryReservation, more_bytes: usize, part_bytes: usize) -> bool {
        let least_bytes = self.budget.step_bytes.min(LEAST_JOB_BYTES);
        let left = part_bytes.max(least_bytes).checked_sub(self.reserved().saturating_add(more_bytes));
        let size = reservation.size().saturating_add(more_bytes);
        match reservation.consumer().can_spill() {
            _ if more_bytes == 0 || size <= least_bytes / 4 => true,
            true => left.is_some_and(|left| size <= left.saturating_mul(2)),
            false => left.is_some(),
        }
    }
}

fn mebibytes(bytes: usize) -> usize {
    bytes.div_ceil(1 << 20)
}

impl MemoryPool for JobMemory {
    fn name(&self) -> &str {
        "job"
    }

    fn grow(&self, _: &MemoryReservation, bytes: usize) {
        let held = &mut *self.budget.held.lock();
        self.set(held, self.reserved() + bytes);
    }

    fn shrink(&self, _: &MemoryReservation, bytes: usize) {
        let held = &mut *self.budget.held.lock();
        self.set(held, self.reserved() - bytes);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        let held = &mut *self.budget.held.lock();
        let (for_jobs, others) =
            ((STEPS - STEPS_KEPT_FOR_CACHE) * self.budget.step_bytes, held.bytes - self.reserved());
        let needs = || {
            let (wanted, purpose) =
                (mebibytes(self.reserved().saturating_add(bytes)), reservation.consumer().name());
            format!("the job needs over {wanted} MiB on one worker, for {purpose}")
        };
        if let Some(most) = self.owner.max_memory_bytes.map(|most| most as usize) {
            let others = self.held_by_user(held) - self.reserved();
            if !self.fits(reservation, bytes, most.saturating_sub(others)) {
                let (user, [most, others]) = (&self.owner.user, [most, others].map(mebibytes));
                return Err(DataFusionError::ResourcesExhausted(format!(
                    "{}, but the pool's maxMemory for {user} is {most} MiB, of which their other jobs hold {others} MiB",
                    needs()
                )));
            }
        }
        let fifths = if held.is_tight && reservation.consumer().can_spill() { 2 } else { 4 };
        if !self.fits(reservation, bytes, for_jobs.saturating_sub(others) / 5 * fifths) {
            let [for_jobs, others] = [for_jobs, others].map(mebibytes);
            return Err(DataFusionError::ResourcesExhausted(format!(
                "{}, which is more than its part of the {for_jobs} MiB there for all jobs; others hold {others} MiB",
                needs()
            )));
        }
        self.set(held, self.reserved() + bytes);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.held.load(Ordering::Relaxed)
    }
}

impl fmt::Display for JobMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a job's memory, {} bytes in use", self.reserved())
    }
}

impl fmt::Debug for JobMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, Int64Array};
    use datafusion::execution::memory_pool::MemoryConsumer;
    use dorsal_storage::{FileId, FileKind};

    use super::*;

    const KIB: usize = 1024;

    /// A new job that takes all that it can, a KiB at a time.
    fn hog(budget: &Arc<MemoryBudget>, can_spill: bool) -> MemoryReservation {
        hog_in(budget.for_job(Owner::default()), can_spill)
    }

    fn hog_in(job: Arc<dyn MemoryPool>, can_spill: bool) -> MemoryReservation {
        let memory = MemoryConsumer::new("hog").with_can_spill(can_spill).register(&job);
        while memory.try_grow(KIB).is_ok() {}
        memory
    }

    #[test]
    fn each_large_job_leaves_room_for_the_next() {
        let budget = MemoryBudget::new(3200 * KIB);
        let hogs = [false, false, true].map(|can_spill| hog(&budget, can_spill));
        assert_eq!(hogs.each_ref().map(|hog| hog.size() / KIB), [2320, 464, 66]);
        drop(hogs);
        assert_eq!(budget.reserved_bytes(), 0);
    }

    #[test]
    fn each_operator_that_can_spill_leaves_room_for_the_next() {
        let job = MemoryBudget::new(3200 * KIB).for_job(Owner::default());
        let hogs = [true, true, false].map(|can_spill| hog_in(job.clone(), can_spill));
        assert_eq!(hogs.each_ref().map(|hog| hog.size() / KIB), [1546, 516, 258]);
    }

    #[test]
    fn a_users_jobs_share_the_users_limit() {
        let budget = MemoryBudget::new(3200 * KIB);
        let job = |user: &str| budget.for_job(Owner { user: user.into(), max_memory_bytes: Some(500 << 10) });
        let first = hog_in(job("ann"), true);
        let hogs = [first, hog_in(job("ann"), false), hog_in(job("bob"), false)];
        assert_eq!(hogs.each_ref().map(|hog| hog.size() / KIB), [333, 167, 500]);
        assert!(hogs[1].try_grow(KIB).unwrap_err().to_string().contains("maxMemory for ann"));
    }

    #[tokio::test]
    async fn the_cache_makes_way_for_a_job_and_grows_back() {
        let budget = MemoryBudget::new(3200 * KIB);
        let fill = async || {
            for _ in 0..400 {
                let column: ArrayRef = Arc::new(Int64Array::from_iter_values(0..1024));
                budget
                    .cache
                    .column(
                        FileId { base: 0, unique: uuid::Uuid::new_v4(), kind: FileKind::Segment },
                        0,
                        async { Ok::<_, ()>([column.into()].into()) },
                    )
                    .await
                    .unwrap();
            }
            budget.cache.bytes() as usize / KIB
        };
        assert!(fill().await > 3100);
        let hog = hog(&budget, false);
        assert!(budget.cache.bytes() as usize + hog.size() <= 3200 * KIB);
        assert!((700..=880).contains(&fill().await));
        drop(hog);
        assert!(fill().await > 3100);
    }
}
