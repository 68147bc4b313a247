use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use dorsal_error::FailureKind;
use dorsal_exec::pace;
use futures::future::try_join_all;

use super::*;

fn start(threads: usize, lend_idle_threads: bool) -> Arc<Executor> {
    let (quantum, limits) = (Duration::from_millis(5), MemoryLimits { total_bytes: 0 });
    let options = ExecutorOptions {
        interpreters: None,
        threads,
        lend_idle_threads,
        share_by_user: false,
        quantum,
        limits,
        guards_process: false,
        has_threads: true,
    };
    Executor::start(options, MemoryBudget::new(1 << 20), SpillSpace::new(Default::default(), None, || Ok(0)))
        .unwrap()
}

fn join(executor: &Arc<Executor>, id: &str, parallelism: u16) -> Arc<JobThreads> {
    executor.join(&JobId(id.into()), Share { priority: 4, parallelism }, Kind::Background, &Owner::default())
}

#[tokio::test]
async fn endless_work_shares_its_thread_and_stops_when_dropped() {
    let executor = start(1, false);
    let (alive, stopped) = tokio::sync::oneshot::channel::<()>();
    let endless = join(&executor, "endless", 1).run::<(), _>(async move {
        let _alive = alive;
        loop {
            pace::checkpoint().await;
            thread::yield_now();
        }
    });
    assert_eq!(join(&executor, "short", 1).run(async { Ok(7) }).await, Ok(7));
    drop(endless);
    assert!(stopped.await.is_err());
    executor.stop();
}

#[tokio::test]
async fn a_panic_fails_one_subtask_and_spares_the_thread() {
    let executor = start(1, false);
    let job = join(&executor, "job", 1);
    let failure = job.run::<(), _>(async { panic!("bad {}", "index") }).await.unwrap_err();
    assert_eq!(failure, FailureKind::Internal.because("panic: bad index"));
    assert_eq!(job.run(async { Ok(7) }).await, Ok(7));
    executor.stop();
}

#[tokio::test]
async fn a_job_holds_no_more_threads_than_its_parallelism() {
    let executor = start(4, false);
    let (job, inside) = (join(&executor, "job", 1), Arc::new(AtomicUsize::new(0)));
    let subtasks = (0..20).map(|_| {
        let inside = inside.clone();
        job.run(async move {
            let others = inside.fetch_add(1, Ordering::SeqCst);
            thread::sleep(Duration::from_millis(1));
            inside.fetch_sub(1, Ordering::SeqCst);
            Ok(others)
        })
    });
    assert_eq!(try_join_all(subtasks).await.unwrap(), [0; 20]);
    executor.stop();
}

#[tokio::test]
async fn idle_threads_are_lent_beyond_it() {
    let executor = start(3, true);
    let (job, together) = (join(&executor, "job", 1), Arc::new(std::sync::Barrier::new(3)));
    let subtasks = [(); 3].map(|()| {
        let together = together.clone();
        job.run(async move { Ok(together.wait().is_leader()) })
    });
    assert_eq!(try_join_all(subtasks).await.unwrap().into_iter().filter(|leader| *leader).count(), 1);
    executor.stop();
}

#[tokio::test]
async fn code_that_cannot_await_pauses_and_stops_when_dropped() {
    let executor = start(1, false);
    // More of them than the monitor would replace, so only pausing can let the short job run.
    let (mut endless, mut ends) = (Vec::new(), Vec::new());
    for name in ["a", "b", "c", "d", "e", "f", "g"] {
        let ((begun, has_begun), (alive, ended)) =
            (tokio::sync::oneshot::channel(), tokio::sync::oneshot::channel::<()>());
        endless.push(join(&executor, name, 1).run::<(), _>(async move {
            let _alive = (alive, begun.send(()));
            loop {
                pace::pause()?;
            }
        }));
        has_begun.await.unwrap();
        ends.push(ended);
    }
    assert_eq!(join(&executor, "short", 1).run(async { Ok(7) }).await, Ok(7));
    drop(endless);
    assert!(futures::future::join_all(ends).await.iter().all(Result::is_err));
    executor.stop();
}

#[tokio::test]
async fn a_step_that_never_yields_does_not_keep_other_jobs_waiting() {
    let executor = start(1, false);
    let (release, released) = std::sync::mpsc::channel::<()>();
    let stuck = join(&executor, "stuck", 1).run(async move { Ok(released.recv().is_ok()) });
    let other = join(&executor, "other", 1).run(async move { Ok(release.send(()).is_ok()) });
    assert_eq!(tokio::join!(stuck, other), (Ok(true), Ok(true)));
    executor.stop();
}
