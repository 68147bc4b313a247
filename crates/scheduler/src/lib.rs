//! Decides which job gets a worker's next free thread.
//!
//! The [`Scheduler`] does no IO and reads no clock. Its caller owns the threads, tells it when a subtask is
//! ready and when a thread is free, and asks what to run next.
//!
//! `scheduler` has the rules below. They act on each `job`'s state, on the ten `queues`, and on the `shortcuts` for
//! short and starving jobs. `users` evens out the users of one priority, and `tally` counts what happens, for metrics.
//!
//! Invariant: between calls, a job is queued exactly when it has work, and its level lies between the lowest
//! priority of any queued job and its own priority.
//!
//! A *slice* is one run of one subtask on one thread. A *turn* is as many slices as the job can run at once:
//! its parallelism, or the number of threads if that is smaller. A job *has work* while it has a ready subtask
//! or holds a thread, and each job with work stands in one of ten queues, its *level*.
//!
//! - **Who runs.** Queues are searched from level 9 down, each from its front, for a job that has a ready
//!   subtask and is under its parallelism. Being skipped costs a job nothing.
//! - **Sinking.** Each turn takes a job one level down, until it has had a turn at the lowest priority of any
//!   job with work. Then it starts again from its own priority. So busy jobs at 9, 4 and 0 get ten turns, five
//!   and one in each round.
//! - **Arriving.** A new job starts no higher than any job of the same or a higher priority now stands.
//!   Otherwise a stream of short jobs, each gone before it sinks, would keep a long one waiting for ever.
//! - **Leaving.** When the lowest priority goes away, jobs that had sunk below the new lowest start again from
//!   their own, since nothing would sink far enough to let them run.
//! - **Pausing.** A job that runs out of work steps out of the queues, and later goes on from the level where it
//!   stopped. Jobs that its absence lifts keep the turns left in their round, so a pause gains it nothing.
//! - **Short queries.** For its first 250 ms of CPU, an interactive job also gets a slice after each one that
//!   the queues hand out, or after every nine if the job next in line has a higher priority.
//! - **Starving.** One slice in ten goes round the jobs that the queues have not reached for a second and that
//!   have a lower priority than the job next in line. Sinking alone would not save them from a flood of jobs
//!   that each end within one turn.
//! - **Users.** If jobs are added with their user, each slice goes to the user of its priority who has had the least
//!   CPU, and to that user's jobs in rotation.
//! - **Lending.** If allowed, a thread that no job may take goes to the first job with a ready subtask.
//!
//! ```
//! use std::time::Duration;
//!
//! use dorsal_scheduler::{Kind, Scheduler};
//!
//! let (start, quantum) = (Duration::ZERO, Duration::from_millis(5));
//! let mut scheduler = Scheduler::new(1, false);
//! let report = scheduler.add_job(4, 2, Kind::Background);
//! let alert = scheduler.add_job(5, 2, Kind::Background);
//! scheduler.submit(report, "scan March", start).unwrap();
//! scheduler.submit(alert, "scan today", start).unwrap();
//!
//! assert_eq!(scheduler.start_slice(start), Some((alert, "scan today")));
//! assert_eq!(scheduler.start_slice(start), None, "the only thread is taken");
//!
//! // The quantum passes before the scan ends. The alert has sunk to level 4, behind the report.
//! let now = start + quantum;
//! scheduler.resume(alert, "scan today", now).unwrap();
//! scheduler.end_slice(alert, quantum, now);
//! assert_eq!(scheduler.start_slice(now), Some((report, "scan March")));
//! ```

mod job;
mod key;
mod queues;
mod scheduler;
mod shortcuts;
mod tally;
mod users;

pub use job::Kind;
pub use key::JobKey;
pub use scheduler::Scheduler;
pub use tally::{Level, Levels};
