//! Small writes that wait together share their segments, their read of the head and their swap.

use std::time::{Duration, Instant};

use dorsal_model::PLAIN_TYPES;
use futures::future::join_all;
use serde_json::json;

use crate::support::{Pool, prices, table};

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

/// A list of plain literals is not planned, while one that holds `+ 0` is.
#[tokio::test]
async fn a_literal_is_stored_or_refused_alike_with_and_without_a_plan() {
    let literals = "NULL true 0 -0 7 -32769 16777217 9007199254740993 -9223372036854775808 9223372036854775808 \
        1.0 -0.0 0.1 .5 1.005 1.50 1e3 1e-400 1e400 9007199254740993.0 0.12345678901234567890123 \
        '' '7' '1.5' 'true' 'it''s' '2024-03-01' '09:30' '2024-03-01T09:30:00+02:00'";
    let types = PLAIN_TYPES.iter().map(ToString::to_string);
    let types: Vec<_> = types.chain(["DECIMAL(9,2)", "DECIMAL(38,25)"].map(String::from)).collect();
    let columns: Vec<_> = types.iter().enumerate().map(|(at, of)| format!("c{at} {of}")).collect();
    let all = table("all_types", &format!("k BIGINT, {}", columns.join(", ")), json!([]), &[]);
    let pool = Pool::start(1, vec![all]).await;
    let (mut client, mut k) = (pool.client(0).await, 0);
    for (at, of) in types.iter().enumerate() {
        for literal in literals.split(' ') {
            let mut outcomes = vec![];
            for suffix in ["", " + 0"] {
                k += 1;
                let insert = format!("INSERT INTO all_types (c{at}, k) VALUES ({literal}, {k}{suffix})");
                let stored = client.try_rows(&insert).await.map_err(|error| error.message().to_owned());
                outcomes
                    .push((stored, client.rows(&format!("SELECT c{at} FROM all_types WHERE k = {k}")).await));
            }
            assert_eq!(outcomes[0], outcomes[1], "{literal} as {of}");
        }
    }
}
