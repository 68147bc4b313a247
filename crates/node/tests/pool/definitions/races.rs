//! Definitions beside other jobs' writes. Each test holds one transaction open while another commits.

use std::time::Duration;

use tonic::Code;

use crate::support::{Client, Pool, eventually};

const ALL: &str = "SELECT * FROM t ORDER BY 1";

/// A pool with the table `t`, and a client on each of its workers.
async fn start() -> (Pool, Client, Client) {
    let pool = Pool::configured(2, vec![], |config| config.settle = Duration::from_millis(300)).await;
    let (mut first, second) = (pool.client(0).await, pool.client(1).await);
    first.rows("CREATE TABLE t (a INT, b INT, c INT) AS VALUES (1, 2, 3)").await;
    (pool, first, second)
}

#[tokio::test]
async fn a_write_never_lands_in_columns_that_have_moved() {
    let (_pool, mut writer, mut other) = start().await;
    for (change, is_kept) in [
        ("ALTER TABLE t ADD COLUMN d INT", true),
        ("ALTER TABLE t DROP COLUMN b", false),
        ("ALTER TABLE t ALTER COLUMN c TYPE BIGINT", false),
        ("CREATE OR REPLACE TABLE t AS SELECT * FROM t", false),
        ("ALTER TABLE t RENAME TO u; CREATE TABLE t AS SELECT * FROM u", false),
    ] {
        writer = writer.begin().await;
        writer.rows("INSERT INTO t (a, c) VALUES (4, 6)").await;
        other.rows(change).await;
        assert_eq!(
            writer.commit().await.map_err(|error| error.code()),
            if is_kept { Ok(()) } else { Err(Code::Aborted) }
        );
        assert_eq!(other.rows("SELECT a, c FROM t ORDER BY a").await, ["1|3", "4|6"], "{change}");
    }
}

#[tokio::test]
async fn an_alteration_takes_along_the_rows_that_were_committed_meanwhile() {
    let (_pool, first, mut other) = start().await;
    let mut altering = first.begin().await;
    altering
        .rows("INSERT INTO t VALUES (4, 5, 6); DELETE FROM t WHERE a = 1; ALTER TABLE t DROP COLUMN b")
        .await;
    altering.rows("ALTER TABLE t RENAME TO u; INSERT INTO u VALUES (10, 12)").await;
    other.rows("INSERT INTO t VALUES (7, 8, 9)").await;
    altering.commit().await.unwrap();
    assert_eq!(other.rows("SELECT * FROM u WHERE c > 3 ORDER BY 1").await, ["4|6", "7|9", "10|12"]);
}

#[tokio::test]
async fn a_copy_loses_no_row_to_a_write_and_is_not_held_up_by_compaction() {
    let (pool, mut copying, mut other) = start().await;
    let copies = [
        "CREATE OR REPLACE TABLE t WITH (partition_by = a) AS SELECT * FROM t",
        "ALTER TABLE t RENAME TO old; CREATE TABLE t AS SELECT * FROM old; DROP TABLE old",
    ];
    for (copy, write) in
        copies.into_iter().zip(["INSERT INTO t VALUES (4, 5, 6)", "UPDATE t SET b = 0 WHERE a = 1"])
    {
        copying = copying.begin().await;
        copying.rows(copy).await;
        other.rows(write).await;
        assert!(copying.commit().await.unwrap_err().message().contains("copy would lose"));
    }
    other.rows("INSERT INTO t VALUES (7, 8, 9)").await;
    copying = copying.begin().await;
    copying.rows(copies[0]).await;
    pool.until_merged(1).await;
    copying.commit().await.unwrap();
    assert_eq!(other.rows(ALL).await, ["1|0|3", "4|5|6", "7|8|9"]);
}

#[tokio::test]
async fn of_two_creations_one_wins_and_a_dropped_table_frees_its_files() {
    let (pool, first, mut other) = start().await;
    let mut slow = first.begin().await;
    slow.rows("CREATE TABLE u AS SELECT 1 AS n").await;
    other.refuses("SELECT * FROM u", "does not exist").await;
    other.rows("CREATE VIEW u AS SELECT 2").await;
    assert_eq!(slow.commit().await.unwrap_err().code(), Code::Aborted);
    other.rows("ALTER TABLE t SET (history = '0s')").await;
    other.rows("DROP TABLE t").await;
    eventually(async || (0..2).all(|at| pool.files(at, "segments").is_empty()).then_some(())).await;
}

#[tokio::test]
async fn a_feed_goes_on_while_its_table_is_altered() {
    let (pool, mut first, _) = start().await;
    let feed = async |at: usize| {
        let mut client = pool.client(at).await;
        for n in 0..25 {
            client.rows(&format!("INSERT INTO t (a, c) VALUES ({n}, -{n})")).await;
        }
    };
    let alter = async {
        for _ in 0..5 {
            first.rows("ALTER TABLE t DROP COLUMN b; ALTER TABLE t ADD COLUMN b INT").await;
        }
    };
    tokio::join!(feed(0), feed(1), alter);
    assert_eq!(first.rows("SELECT count(*), count(b) FROM t WHERE a = -c").await, ["50|0"]);
}

#[tokio::test]
async fn a_wiped_worker_gets_back_the_tables_and_views() {
    let (mut pool, mut first, _) = start().await;
    first.rows("ALTER TABLE t DROP COLUMN a; CREATE VIEW v AS SELECT b + c FROM t").await;
    pool.wipe(1);
    pool.boot(1).await;
    eventually(async || (pool.node(1).is_ready() && !pool.files(1, "segments").is_empty()).then_some(()))
        .await;
    pool.kill(0);
    assert_eq!(pool.client(1).await.rows("SELECT * FROM v").await, ["5"]);
}
