//! Tests of the scheduler through its public interface, in virtual time.

mod model;
mod outcomes;
mod properties;
mod rules;
mod simulation;
mod users;
mod waiting;

use std::time::Duration;

use dorsal_scheduler::{JobKey, Kind, Scheduler};
use proptest::test_runner::{Config, RngSeed};

/// For tests in which no job starves.
const NOW: Duration = Duration::ZERO;

fn seeded() -> Config {
    Config { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Adds a job with one subtask, which [`run_slices`] never lets end.
fn add_busy(scheduler: &mut Scheduler<()>, priority: u8, parallelism: usize) -> JobKey {
    let job = scheduler.add_job(priority, parallelism, Kind::Background);
    scheduler.submit(job, (), NOW).unwrap();
    job
}

/// Runs slices one after another, each until its quantum passes, and returns whose they were.
fn run_slices(scheduler: &mut Scheduler<()>, count: usize) -> Vec<JobKey> {
    let run_one = |_| {
        let (job, ()) = scheduler.start_slice(NOW).unwrap();
        scheduler.resume(job, (), NOW).unwrap();
        scheduler.end_slice(job, Duration::ZERO, NOW);
        job
    };
    (0..count).map(run_one).collect()
}
