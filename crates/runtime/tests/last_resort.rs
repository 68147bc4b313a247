//! A job that endangers the process. Each case needs a process of its own, so a test runs itself as a child.

use std::hint::black_box;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Output};
use std::sync::Arc;
use std::time::Duration;

use dorsal_error::Result;
use dorsal_exec::pace;
use dorsal_exec::spill::SpillSpace;
use dorsal_model::{JobId, Owner, Share};
use dorsal_runtime::{Executor, ExecutorOptions, JobThreads, MemoryBudget, MemoryLimits};
use dorsal_scheduler::Kind;

#[global_allocator]
static ALLOCATOR: dorsal_allocator::Allocator = dorsal_allocator::Allocator;

const MIB: usize = 1 << 20;
const CHILD: &str = "DORSAL_TEST_CHILD";

/// In the child, it runs `harm` as a job beside a small job, and prints how both end. In the parent, it gives the child's
/// output.
async fn in_child(harm: fn() -> Result<()>) -> Output {
    if std::env::var_os(CHILD).is_none() {
        let test = std::thread::current().name().unwrap().to_owned();
        let mut child = Command::new(std::env::current_exe().unwrap());
        return child.args([&test, "--exact", "--nocapture"]).env(CHILD, "1").output().unwrap();
    }
    let limits = MemoryLimits { total_bytes: 512 << 20 };
    let options = ExecutorOptions {
        interpreters: None,
        threads: 1,
        lend_idle_threads: false,
        share_by_user: false,
        quantum: Duration::from_millis(5),
        limits,
        guards_process: true,
        has_threads: true,
    };
    let spill = SpillSpace::new(Default::default(), None, || Ok(0));
    let executor = Executor::start(options, MemoryBudget::new(limits.budget_bytes()), spill).unwrap();
    let join = |id: &str| -> Arc<JobThreads> {
        executor.join(&JobId(id.into()), Share::DEFAULT, Kind::Background, &Owner::default())
    };
    let (small, harmful) = (join("small"), join("harmful"));
    let held = small.reserve("rows");
    held.grow(20 * MIB);
    println!("harmful: {:?}", harmful.run(async move { harm() }).await);
    println!("small: {:?}", small.run(async { Ok(7) }).await);
    // The meter moves when the harmful step first pauses or ends.
    while harmful.meter.get().cpu.is_zero() {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    std::process::exit(0)
}

fn assert_fails_alone(output: &Output, cause: &str) {
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(printed.contains(cause) && printed.contains("small: Ok(7)"), "{output:?}");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_job_that_holds_the_most_is_stopped_near_the_limit() {
    let output = in_child(|| {
        // Each poll stays under its allowance, as if the rest came from other polls.
        let mut kept = vec![std::thread::spawn(|| vec![1_u8; 200 * MIB]).join().unwrap()];
        loop {
            kept.push(black_box(vec![1_u8; MIB]));
            pace::pause()?;
        }
    });
    let output = output.await;
    assert_fails_alone(&output, "this job held the most");
    assert!(output.status.success(), "{output:?}");
}

#[tokio::test]
async fn a_huge_allocation_fails_its_job_before_it_is_made() {
    let output = in_child(|| {
        black_box(Vec::<u8>::with_capacity(400 * MIB));
        Ok(())
    });
    let output = output.await;
    assert_fails_alone(&output, "asked for more than the worker has");
}

#[tokio::test]
async fn a_crash_fails_its_job_before_the_process_ends() {
    let output = in_child(|| std::process::abort()).await;
    assert_fails_alone(&output, "kind: Crashed");
    assert_eq!(output.status.signal(), Some(6));
}
