//! Cooperative yielding: ends a time slice when its quantum has passed.
//!
//! There are two ways to yield. Async code awaits a [`checkpoint`], which makes the future's poll return. Code that
//! cannot await, such as an optimiser rule or the loop of a sort, calls [`pause`], which blocks its thread until the
//! job's next slice. A checkpoint is cheaper, so operators use it between chunks.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::ops::Range;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};

use crate::python::Interpreter;

/// Simple work on this many rows takes about a millisecond.
const STEP_ROWS: usize = 1 << 15;

/// The job that this thread is working for. The executor implements it.
pub trait RunningJob {
    /// Blocks until the job's next slice, and returns that slice's deadline. Fails if the work has been stopped.
    fn wait_for_next_slice(&self) -> Result<Instant>;

    fn memory(&self) -> &Arc<dyn MemoryPool>;

    /// The bytes that the current poll has allocated, less those that it has freed.
    fn allocated_bytes(&self) -> isize;

    /// `None` on a worker that cannot run Python.
    fn interpreter(&self) -> Option<Arc<dyn Interpreter>>;
}

thread_local! {
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
    static JOB: RefCell<Option<Arc<dyn RunningJob>>> = const { RefCell::new(None) };
    /// Within [`charging`]: the reservation, and the allocated bytes at the start.
    static CHARGED: RefCell<Option<(MemoryReservation, isize)>> = const { RefCell::new(None) };
}

/// Runs one slice on this thread.
pub fn until<T>(deadline: Instant, slice: impl FnOnce() -> T) -> T {
    DEADLINE.set(Some(deadline));
    let output = slice();
    DEADLINE.set(None);
    output
}

/// Polls one of the job's futures on this thread. `poll` must not unwind.
pub fn on_behalf_of<T>(job: Arc<dyn RunningJob>, poll: impl FnOnce() -> T) -> T {
    JOB.set(Some(job));
    let output = poll();
    JOB.set(None);
    CHARGED.set(None);
    output
}

/// Whether this thread is polling one of a job's futures, so that it may block for a moment.
pub fn is_in_job() -> bool {
    JOB.with_borrow(Option::is_some)
}

/// What is left of the slice that this thread is running.
pub fn time_left() -> Duration {
    DEADLINE.get().map_or(Duration::ZERO, |deadline| deadline.saturating_duration_since(Instant::now()))
}

fn is_time_up() -> bool {
    DEADLINE.get().is_some_and(|deadline| Instant::now() >= deadline)
}

/// Gives the thread back if the slice's time is up.
pub async fn checkpoint() {
    poll_fn(poll_checkpoint).await;
}

pub fn poll_checkpoint(context: &mut Context<'_>) -> Poll<()> {
    if is_time_up() {
        context.waker().wake_by_ref();
        return Poll::Pending;
    }
    Poll::Ready(())
}

/// Waits for the job's next slice, if this slice's time is up. Fails if the job has been stopped. The caller must hold
/// no lock that another subtask needs.
pub fn pause() -> Result<()> {
    let Some(job) = is_time_up().then(|| JOB.with_borrow(Clone::clone)).flatten() else { return Ok(()) };
    CHARGED.with_borrow(|charged| match charged {
        Some((memory, before)) => memory.try_resize((job.allocated_bytes() - before).max(0).cast_unsigned()),
        None => Ok(()),
    })?;
    DEADLINE.set(Some(job.wait_for_next_slice()?));
    Ok(())
}

/// Calls `step` on consecutive ranges of `rows`, with a [`pause`] before each.
pub fn in_steps(rows: usize, mut step: impl FnMut(Range<usize>)) -> Result<()> {
    (0..rows)
        .step_by(STEP_ROWS)
        .try_for_each(|start| pause().map(|()| step(start..rows.min(start + STEP_ROWS))))
}

/// An empty reservation of the running job's memory. `None` outside a job.
pub fn reservation(purpose: &str) -> Option<MemoryReservation> {
    JOB.with_borrow(|job| Some(MemoryConsumer::new(purpose).register(job.as_ref()?.memory())))
}

pub(crate) fn interpreter() -> Option<Arc<dyn Interpreter>> {
    JOB.with_borrow(|job| job.as_ref()?.interpreter())
}

/// Runs `work`, which reserves no memory itself. Each [`pause`] charges what `work` has allocated to the job, and fails
/// if the job may not have that much.
pub fn charging<T>(purpose: &str, work: impl FnOnce() -> T) -> T {
    let before = JOB.with_borrow(|job| job.as_ref().map(|job| job.allocated_bytes()));
    let outer = CHARGED.replace(reservation(purpose).zip(before));
    let output = work();
    CHARGED.set(outer);
    output
}
