//! After a purge, no file on any disk has a deleted value.

use std::path::Path;

use arrow::util::pretty::pretty_format_batches;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::{busy_pool, commit};
use crate::support::{Pool, eventually};

fn text_of(file: &Path) -> String {
    let bytes = std::fs::read(file).unwrap_or_default();
    match ParquetRecordBatchReaderBuilder::try_new(bytes::Bytes::from(bytes.clone())) {
        Ok(rows) => pretty_format_batches(&rows.build().unwrap().map(Result::unwrap).collect::<Vec<_>>())
            .unwrap()
            .to_string(),
        Err(_) => String::from_utf8_lossy(&bytes).into(),
    }
}

fn is_anywhere(pool: &Pool, value: &str) -> bool {
    let folders = ["segments", "commits", "checkpoints", "proposals", "timeline"];
    let mut files =
        (0..pool.workers.len()).flat_map(|at| folders.map(|folder| pool.files(at, folder))).flatten();
    files.any(|file| text_of(&file).contains(value))
}

#[tokio::test]
async fn rows_columns_and_records_are_erased_and_a_snapshot_that_holds_them_is_named() {
    let pool = Pool::start(2, Vec::new()).await;
    let mut client = pool.client(0).await;
    let create = "CREATE TABLE old AS SELECT value AS n, 'person ' || value AS name, 'secret column' AS extra FROM range(100)";
    client.rows(&format!("{create}; INSERT INTO old VALUES (100, 'zz secret', ''), (101, 'a', '')")).await;
    let before = commit(&pool, &mut client, "CREATE SNAPSHOT kept; ALTER TABLE old RENAME TO people").await;
    client.rows("ALTER TABLE people DROP COLUMN extra").await;
    assert_eq!(
        client.rows("DELETE FROM people WHERE n IN (55, 100); PURGE TABLE people").await,
        ["snapshot|kept"]
    );
    client.refuses(&format!("FROM people FOR SYSTEM_TIME AS OF {before}"), "the earliest time").await;
    client.refuses("FROM old FOR SYSTEM_TIME AS OF now() - INTERVAL '1 hour'", "the earliest time").await;
    assert!(is_anywhere(&pool, "person 55"));

    assert!(
        client.rows("DROP SNAPSHOT kept").await.is_empty()
            && client.rows("PURGE TABLE people").await.is_empty()
    );
    eventually(async || (!is_anywhere(&pool, "secret") && !is_anywhere(&pool, "person 55")).then_some(()))
        .await;
    assert_eq!(client.rows("SELECT count(*) FROM people").await, ["100"]);
    let purges = "SELECT user_name, rows_removed FROM system.commits WHERE changes = 'purge table people' ORDER BY sequence";
    assert_eq!(client.rows(purges).await, ["owner|2", "owner|0"]);
}

#[tokio::test]
async fn a_worker_that_was_down_erases_too_and_a_dropped_table_can_be_purged() {
    let (mut pool, _) = busy_pool(Vec::new()).await;
    let mut client = pool.client(0).await;
    client.rows("CREATE TABLE a AS SELECT 'secret' AS name; CREATE TABLE b AS SELECT 1 AS n").await;
    client.rows("DROP TABLE a").await;
    client.rows("PURGE TABLE a").await;
    pool.kill(1);
    pool.boot(1).await;
    eventually(async || (!is_anywhere(&pool, "secret")).then_some(())).await;
    for at in 0..2 {
        pool.kill(at);
        pool.boot(at).await;
    }
    assert_eq!(pool.client(1).await.rows("FROM b").await, ["1"]);
}
