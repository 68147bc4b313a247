//! Compaction changes no answer, and keeps the order among ties.

use std::time::Duration;

use dorsal_model::Table;
use serde_json::json;

use crate::support::{Pool, eventually, forgetful, table};

const COMPACTIONS: &str =
    "SELECT count(*) FROM system.jobs WHERE kind = 'Compaction' AND state = 'Succeeded'";

fn ties(columns: &str) -> Table {
    forgetful(table("t", columns, json!([]), &["k"]))
}

async fn pool() -> Pool {
    Pool::configured(2, vec![ties("k BIGINT, n BIGINT")], |config| config.settle = Duration::from_millis(100))
        .await
}

async fn until_one_segment(pool: &Pool) {
    eventually(async || (0..2).all(|at| pool.files(at, "segments").len() == 1).then_some(())).await;
}

#[tokio::test]
async fn ties_keep_their_order_through_deletes_new_columns_and_merges() {
    let mut pool = pool().await;
    let mut client = pool.client(0).await;
    let inserts: String =
        (0..20).map(|n| format!("INSERT INTO t VALUES (1, {n}), (0, {n}), (2, {n});")).collect();
    client.rows(&format!("{inserts} DELETE FROM t WHERE k = 2 AND n % 3 = 0")).await;
    client.rows("DELETE FROM t WHERE k = 2").await;
    pool.apply(vec![ties("k BIGINT, n BIGINT, note VARCHAR")]);
    client.rows("INSERT INTO t VALUES (0, 20, 'new'), (1, 20, 'new')").await;

    until_one_segment(&pool).await;
    let row = |at: i32| format!("{}|{}|{}", at / 21, at % 21, if at % 21 == 20 { "new" } else { "NULL" });
    assert_eq!(client.rows("SELECT * FROM t").await, (0..42).map(row).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_merge_that_a_delete_overtakes_brings_no_row_back() {
    let pool = pool().await;
    let mut client = pool.client(1).await;
    client.rows("INSERT INTO t VALUES (0, 0); INSERT INTO t VALUES (0, 1), (0, 2)").await;
    until_one_segment(&pool).await;
    client.until(COMPACTIONS, &["1"]).await;
    let (insert, held) = (pool.head.hold_next_swap(), pool.head.hold_next_swap());
    drop(insert);
    client.rows("INSERT INTO t VALUES (0, 3)").await;
    pool.head.until_faults_are_used().await;
    assert_eq!(client.rows("DELETE FROM t WHERE n = 2").await, ["1"]);
    drop(held);

    until_one_segment(&pool).await;
    assert_eq!(client.rows("SELECT n FROM t").await, ["0", "1", "3"]);
}
