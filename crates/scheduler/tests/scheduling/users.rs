//! Shares by user.

use std::collections::HashMap;
use std::time::Duration;

use dorsal_scheduler::{Kind, Scheduler};

const QUANTUM: Duration = Duration::from_millis(5);

/// Runs endless jobs, each given by its user and priority, and returns each job's share of 6,000 slices.
fn slices(jobs: &[(&str, u8)], kind: Kind) -> Vec<usize> {
    let (mut scheduler, mut counts) = (Scheduler::new(1, false), HashMap::<_, usize>::new());
    let keys: Vec<_> =
        jobs.iter().map(|&(user, priority)| scheduler.add_job_of(user, priority, 1, kind)).collect();
    keys.iter().for_each(|&job| scheduler.submit(job, (), Duration::ZERO).unwrap());
    for slice in 0..6000 {
        let (job, ()) = scheduler.start_slice(QUANTUM * slice).unwrap();
        scheduler.resume(job, (), QUANTUM * (slice + 1)).unwrap();
        scheduler.end_slice(job, QUANTUM, QUANTUM * (slice + 1));
        *counts.entry(job).or_default() += 1;
    }
    keys.iter().map(|job| counts[job]).collect()
}

#[test]
fn users_of_one_priority_get_equal_shares_however_many_jobs_they_run() {
    let jobs = [("ann", 4), ("bob", 4), ("bob", 4), ("bob", 4), ("bob", 4), ("bob", 4)];
    for kind in [Kind::Background, Kind::Interactive] {
        let counts = slices(&jobs, kind);
        assert_eq!(counts[0], 3000);
        assert!(counts[1..].iter().all(|count| count.abs_diff(600) <= 50), "{counts:?}");
    }
}

#[test]
fn priorities_keep_their_shares() {
    let counts = slices(&[("ann", 9), ("ann", 4), ("bob", 0)], Kind::Background);
    assert!(counts.iter().zip([3750, 1875, 375]).all(|(count, due)| count.abs_diff(due) <= 1), "{counts:?}");
}
