//! `DELETE` removes exactly the rows that match, atomically, and their files go once nobody reads them.

use std::time::Duration;

use dorsal_model::Table;
use dorsal_storage::Ending;
use futures::TryStreamExt;
use tonic::Code;

use crate::support::{
    ENDLESS, Pool, TOTALS, WIDE, eventually, forgetful, insert_trades, table, totals, trades,
};

const ALL: &str = "SELECT * FROM trades ORDER BY id";

fn segments(pool: &Pool) -> usize {
    (0..3).map(|at| pool.files(at, "segments").len()).sum()
}

async fn without_history() -> Pool {
    let pool = Pool::start(3, vec![forgetful(trades())]).await;
    pool.client(0).await.rows(&insert_trades(0, 3000)).await;
    pool.client(0).await.until("SELECT history FROM system.history", &["0s"]).await;
    pool
}

#[tokio::test]
async fn it_removes_the_rows_that_a_select_would_give_and_no_others() {
    let pool = Pool::start(3, vec![trades()]).await;
    let mut client = pool.client(0).await;
    // One segment has more than one batch of rows.
    client
        .rows(
            "INSERT INTO trades (id, day, symbol) SELECT -value, DATE '2024-03-01', 'S1' FROM range(1, 9000)",
        )
        .await;
    client.rows(&insert_trades(0, 600)).await;
    for condition in [
        "1 = 0",
        "NULL",
        "id < -10 AND id % 1000 <> -500",
        "size > 11",
        "id IN (SELECT value * 7 FROM range(0, 20))",
        "id NOT IN (SELECT nullif(value, 3) FROM range(0, 20))",
        "price = (SELECT max(price) FROM trades)",
        "EXISTS (SELECT 1 FROM trades AS u WHERE u.id = t.id + 1 AND u.flag = 'late' AND u.size = 3)",
        "symbol = 'S7' OR t.day = '2024-03-02'",
        "flag IS NULL",
    ] {
        let matches = client.rows(&format!("SELECT * FROM trades AS t WHERE {condition}")).await;
        let matches: std::collections::HashSet<_> = matches.into_iter().collect();
        let mut left = client.rows(ALL).await;
        left.retain(|row| !matches.contains(row));
        let count = client.rows(&format!("DELETE FROM trades AS t WHERE {condition}")).await;
        assert_eq!(
            (count, pool.client(1).await.rows(ALL).await),
            (vec![matches.len().to_string()], left),
            "{condition}"
        );
    }
    assert_ne!(client.rows("DELETE FROM trades").await, ["0"]);
    assert_eq!(client.rows("SELECT count(*) FROM trades").await, ["0"]);
}

#[tokio::test]
async fn explaining_it_failing_or_an_unknown_clause_deletes_nothing() {
    let pool = Pool::with_trades().await;
    let mut client = pool.client(0).await;
    assert!(
        client
            .rows("EXPLAIN DELETE FROM trades WHERE day = '2024-03-01'")
            .await
            .concat()
            .contains("pruned=12")
    );
    client.rows("EXPLAIN ANALYZE DELETE FROM trades").await;
    for (sql, cause) in [
        ("DELETE FROM trades; SELECT 1 / 0", "Divide by zero"),
        ("DELETE FROM trades WHERE 1 / (id - 2999) = 0", "Divide by zero"),
        ("DELETE FROM trades WHERE nothing = 1", "nothing"),
        ("DELETE FROM trades LIMIT 1", "write DELETE FROM"),
        ("DELETE FROM trades USING trades AS u WHERE u.id = 1", "write DELETE FROM"),
        ("DELETE FROM trades JOIN trades AS u ON false", "write DELETE FROM"),
        ("DELETE FROM trades RETURNING id", "write DELETE FROM"),
        ("CREATE TEMP TABLE t AS SELECT 1; DELETE FROM t", "temporary"),
        ("DELETE FROM system.jobs", "only the schema public"),
    ] {
        client.refuses(sql, cause).await;
    }
    let mut reader = pool.client(0).await.with("authorization", "Bearer reader");
    assert_eq!(reader.error("DELETE FROM trades").await.code(), Code::PermissionDenied);
    assert_eq!(client.rows(TOTALS).await, totals(3000));
}

#[tokio::test]
async fn a_script_deletes_its_own_rows_and_whole_partitions_go_without_a_rewrite() {
    let pool = without_history().await;
    let mut client = pool.client(0).await;
    let script = format!(
        "{}; DELETE FROM trades WHERE id >= 3050; DELETE FROM trades WHERE id >= 2000; {TOTALS}",
        insert_trades(3000, 3100)
    );
    assert_eq!(client.rows(&script).await, totals(2000));
    client.rows("DELETE FROM trades WHERE day = '2024-03-01'").await;
    let changes = "SELECT segments_added, segments_removed FROM system.commits WHERE user_name IS NOT NULL ORDER BY sequence";
    assert_eq!(client.rows(changes).await, ["18|0", "18|18", "0|6"]);
    eventually(async || (segments(&pool) == 12 * 2).then_some(())).await;
}

#[tokio::test]
async fn rows_that_are_appended_meanwhile_survive_it() {
    let pool = Pool::with_trades().await;
    let (release, mut client) = (pool.head.hold_next_swap(), pool.client(0).await);
    let overtake = async {
        pool.head.until_faults_are_used().await;
        pool.client(1).await.rows(&insert_trades(3000, 3100)).await;
        drop(release);
    };
    assert_eq!(tokio::join!(client.rows("DELETE FROM trades WHERE id >= 2000"), overtake).0, ["1000"]);
    assert_eq!(pool.metric(0, r#"dorsal_commit_conflicts_total{cause="Rows"}"#).await, 0.0);
    assert_eq!(client.rows("SELECT count(*), min(id) FROM trades WHERE id >= 2000").await, ["100|3000"]);
}

#[tokio::test]
async fn a_worker_that_was_away_never_brings_deleted_rows_back() {
    let mut pool = without_history().await;
    pool.kill(1);
    pool.client(0).await.rows("DELETE FROM trades WHERE id >= 1000").await;
    pool.boot(1).await;
    assert_eq!(pool.client(1).await.rows(TOTALS).await, totals(1000));
    eventually(async || (segments(&pool) == 18 * 2).then_some(())).await;
    pool.kill(0);
    assert_eq!(pool.client(1).await.rows(TOTALS).await, totals(1000));
}

#[tokio::test]
async fn a_running_query_keeps_its_snapshot_and_the_files_go_when_it_ends() {
    let pool = without_history().await;
    let unread = pool.client(1).await.stream(WIDE).await;
    let mut client = pool.client(0).await;
    client.rows("DELETE FROM trades").await;
    for id in 0..4 {
        client.rows(&insert_trades(id, id + 1)).await;
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    assert_eq!(segments(&pool), (18 + 4) * 2);
    let rows = unread.try_fold(0, |rows, batch| std::future::ready(Ok(rows + batch.num_rows())));
    assert_eq!(rows.await.unwrap(), 3000);
    eventually(async || (segments(&pool) == 4 * 2).then_some(())).await;
}

#[tokio::test]
async fn a_job_that_keeps_its_snapshot_too_long_fails() {
    let pool =
        Pool::configured(1, Vec::new(), |config| config.max_snapshot_age = Duration::from_secs(3)).await;
    let outcome = pool.job(0, "endless", ENDLESS).run().await.unwrap();
    assert!(
        matches!(&outcome.ending, Ending::Aborted { reason, .. } if reason == "SnapshotExpired"),
        "{outcome:?}"
    );
}

#[tokio::test]
async fn a_dropped_table_takes_its_own_rows_once_and_never_anothers() {
    let mut pool = without_history().await;
    let mut client = pool.client(0).await;
    let drop = async |pool: &mut Pool, table: Table| {
        pool.apply(vec![Table { dropping: true, ..table }]);
        eventually(async || pool.node(2).report().holdings.tables["trades"].dropped.then_some(())).await;
    };
    drop(
        &mut pool,
        Table { uid: "misfit".into(), ..table("trades", "id BIGINT", serde_json::json!([]), &[]) },
    )
    .await;
    pool.apply(vec![forgetful(trades())]);
    assert_eq!(client.rows(TOTALS).await, totals(3000));

    eventually(async || (!pool.node(2).report().holdings.tables["trades"].dropped).then_some(())).await;
    drop(&mut pool, forgetful(trades())).await;
    eventually(async || (segments(&pool) == 0).then_some(())).await;
    pool.apply(vec![trades()]);
    client.refuses(&insert_trades(0, 10), "does not exist").await;

    pool.apply(vec![Table { uid: "new".into(), ..trades() }]);
    client.rows(&insert_trades(0, 10)).await;
    drop(&mut pool, trades()).await;
    pool.apply(vec![Table { uid: "new".into(), ..trades() }]);
    assert_eq!(client.rows(TOTALS).await, totals(10));
}
