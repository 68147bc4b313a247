//! Small writes that wait together share their segments, their read of the head and their swap.

use std::time::{Duration, Instant};

use futures::future::join_all;

use crate::support::{Pool, prices};

#[tokio::test]
async fn waiting_writes_cost_as_much_as_one_and_a_bad_one_fails_alone() {
    let pool = &Pool::start(2, vec![prices(None)]).await;
    let (release, mut watcher) = (pool.head.hold_next_swap(), pool.client(0).await);
    let insert = |id: i32| async move {
        let day = if id == 5 { "NULL" } else { "1" };
        pool.client(0)
            .await
            .try_rows(&format!("INSERT INTO prices VALUES ({day}, {id}, 0), (2, {id}, 0)"))
            .await
            .is_ok()
    };
    let others = async {
        pool.head.until_faults_are_used().await;
        let release = async {
            let planned = "SELECT count(*) FROM system.jobs WHERE state = 'Running' AND memory_bytes > 0 AND kind = 'Query'";
            watcher.until(planned, &["9"]).await;
            let reads = pool.head.0.lock().reads;
            drop(release);
            reads
        };
        tokio::join!(join_all((1..10).map(insert)), release)
    };
    let (_, (succeeded, reads)) = tokio::join!(insert(0), others);
    assert_eq!(succeeded, (1..10).map(|id| id != 5).collect::<Vec<_>>());
    assert_eq!(pool.head.0.lock().reads, reads + 1);
    let records = "SELECT count(DISTINCT job_id), sum(rows_added), sum(segments_added) FROM system.commits GROUP BY sequence ORDER BY sequence";
    assert_eq!(watcher.rows(records).await, ["1|2|2", "8|16|2"]);
    assert_eq!(watcher.rows("SELECT count(*), sum(id) FROM prices").await, ["18|80"]);
}

#[tokio::test]
async fn the_pool_keeps_to_the_pace_of_its_head() {
    let mut pool = Pool::start(3, vec![prices(None)]).await;
    pool.head.0.lock().least_interval = Duration::from_millis(50);
    for at in 0..3 {
        pool.kill(at);
        pool.boot(at).await;
    }
    pool.until_all_answer().await;
    let (pool, start) = (&pool, Instant::now());
    let writers = (0..3).map(|at| async move {
        for round in 0..15 {
            pool.job(at, &format!("job-{at}-{round}"), "SELECT 1").abort(dorsal_model::CANCELLED, "").await;
        }
    });
    join_all(writers).await;
    // The first ten or so need not wait.
    assert!(start.elapsed() >= Duration::from_millis(50) * (45 - 12), "{:?}", start.elapsed());
}
