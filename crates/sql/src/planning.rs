//! Keeps planning within its job's share of the worker.
//!
//! DataFusion plans in one long call. Dorsal's hooks in that call [pause](pace::pause), which lets other jobs run, notices
//! a cancellation, and charges the planner's allocations to the job.

use dorsal_exec::functions::growth;
use dorsal_exec::pace;

/// A larger constant stays an expression, since the planner would copy its value many times.
const MOST_FOLDED_BYTES: usize = 64 << 10;

/// Runs one step of planning.
pub(crate) fn planning<T>(step: impl FnOnce() -> T) -> T {
    pace::charging("planning", || growth::at_most(Some(MOST_FOLDED_BYTES), step))
}
