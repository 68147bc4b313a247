//! Decides when a Job may start, and when it must stop.
//!
//! - [`Dependencies`] says what `spec.after` means for a Job that has not started.
//! - [`Runs`] adds what a ScheduledJob's run waits for: other schedules, and its turn.
//! - [`Stop`] says whether `spec.cancel` or `spec.activeDeadlineSeconds` ends a Job, with the reason and the message.
//!
//! The operator, the workers and embedded mode all decide by this crate, so a Job behaves the same everywhere.
//! It does no IO and reads no clock.

mod dependencies;
mod runs;
mod stop;

pub use dependencies::{Dependencies, JobState, Readiness};
pub use runs::Runs;
pub use stop::{Stop, deadline};
