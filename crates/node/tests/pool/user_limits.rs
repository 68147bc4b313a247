//! The limits that a pool sets for each user.

use tonic::Code;

use crate::support::{ENDLESS, Pool};

const STATES: &str =
    "SELECT state, count(*) FROM system.jobs WHERE end_time IS NULL AND NOT is_self GROUP BY 1 ORDER BY 1";

#[tokio::test]
async fn queries_over_the_limit_queue_across_the_pool() {
    let pool = Pool::start(2, Vec::new()).await;
    let student = async |at| pool.client(at).await.with("authorization", "Bearer student");
    let (mut watcher, mut first, mut second, mut third) =
        (student(1).await, student(0).await, student(1).await, student(1).await);
    let running = [first.stream(ENDLESS).await, second.stream(ENDLESS).await];

    let observe = async {
        // The user can still read the system tables, and another user does not wait.
        watcher.until(STATES, &["Queued|1", "Running|2"]).await;
        assert_eq!(pool.metric(1, r#"dorsal_jobs{kind="Query",phase="Queued""#).await, 1.0);
        assert_eq!(pool.client(0).await.rows("SELECT 2").await, ["2"]);
        drop(running);
    };
    assert_eq!(tokio::join!(third.rows("SELECT 1"), observe).0, ["1"]);
    watcher
        .until("SELECT count(*) FROM system.jobs WHERE queued_seconds > 0 AND state = 'Succeeded'", &["1"])
        .await;
}

#[tokio::test]
async fn a_queued_query_can_be_cancelled() {
    let pool = Pool::start(1, Vec::new()).await;
    let student = async || pool.client(0).await.with("authorization", "Bearer student");
    let _running = [student().await.stream(ENDLESS).await, student().await.stream(ENDLESS).await];
    let (mut queued, mut watcher) = (student().await, student().await);
    let cancel = async {
        watcher.until(STATES, &["Queued|1", "Running|2"]).await;
        let id = watcher.rows("SELECT id FROM system.jobs WHERE state = 'Queued'").await;
        watcher.cancel(&id[0]).await.unwrap();
    };
    assert_eq!(tokio::join!(queued.error("SELECT 1"), cancel).0.code(), Code::Cancelled);
}

#[tokio::test]
async fn a_query_that_runs_too_long_is_stopped() {
    let pool = Pool::start(1, Vec::new()).await;
    let error = pool.client(0).await.with("authorization", "Bearer hurried").error(ENDLESS).await;
    assert_eq!(error.code(), Code::DeadlineExceeded);
    assert!(error.message().contains("queryTimeoutSeconds for hurried"), "{error}");
}

#[tokio::test]
async fn what_cannot_spill_fails_at_the_users_memory_limit() {
    let pool = Pool::start(1, Vec::new()).await;
    let sql = "SELECT length(repeat('x', 20000000))";
    assert_eq!(pool.client(0).await.rows(sql).await, ["20000000"]);
    pool.client(0)
        .await
        .with("authorization", "Bearer student")
        .refuses(sql, "maxMemory for student is 16 MiB")
        .await;
}
