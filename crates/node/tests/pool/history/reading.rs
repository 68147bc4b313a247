//! What can be read as of when, and what is said if it cannot.

use dorsal_model::Table;
use dorsal_node::JobOrder;
use dorsal_runtime::Platform;
use dorsal_storage::{Ending, Volume};

use super::{busy_pool, commit, numbers};
use crate::support::{Pool, eventually, order};

fn as_of(moment: impl ToString) -> String {
    format!("SELECT n FROM t FOR SYSTEM_TIME AS OF {} ORDER BY n", moment.to_string())
}

#[tokio::test]
async fn a_time_past_the_history_names_the_earliest_and_a_snapshot_outlasts_it() {
    let (pool, clock) = busy_pool(vec![Table { history: "2h".parse().unwrap(), ..numbers() }]).await;
    let mut client = pool.client(0).await;
    let first = commit(&pool, &mut client, "INSERT INTO t (n) VALUES (1), (2)").await;
    client.until("SELECT history FROM system.history", &["2h"]).await;
    let (time, pinned) = (
        format!("TIMESTAMP '{}'", clock.now()),
        commit(&pool, &mut client, "INSERT INTO t (n) VALUES (3)").await,
    );
    client.rows("CREATE SNAPSHOT three; DELETE FROM t WHERE n > 1").await;
    let pinned = client
        .rows(&format!("SELECT sequence FROM system.snapshots WHERE sequence >= {pinned}"))
        .await
        .remove(0);
    clock.pass_hours(1);
    assert_eq!([client.rows(&as_of(first)).await, client.rows(&as_of(&time)).await], [["1", "2"]; 2]);

    clock.pass_hours(2);
    for moment in [first.to_string(), time] {
        client.refuses(&as_of(&moment), "the earliest time that is kept is 20").await;
        client.refuses(&format!("RESTORE TABLE t TO {moment}"), "the earliest time that is kept is 20").await;
    }
    let earliest =
        client.error(&as_of(first)).await.message().split("(commit ").last().unwrap().replace(')', "");
    assert_eq!(client.rows(&as_of(earliest)).await, ["1"]);
    client.until("SELECT bytes FROM system.history", &["0"]).await;
    assert_eq!([client.rows(&as_of("three")).await, client.rows(&as_of(pinned)).await], [["1", "2", "3"]; 2]);

    client.rows("DROP SNAPSHOT three").await;
    eventually(async || (pool.files(0, "segments").len() == 1).then_some(())).await;
}

#[tokio::test]
async fn a_job_reads_again_what_another_has_read() {
    let pool = Pool::start(2, vec![numbers()]).await;
    let mut client = pool.client(0).await;
    client
        .rows(
            "INSERT INTO t (n) VALUES (1), (2); CREATE TABLE gone AS SELECT 10 AS n; CREATE VIEW v AS FROM t",
        )
        .await;
    let sql = "CREATE OR REPLACE TABLE sums AS SELECT sum(v.n * gone.n) AS n FROM v, gone; INSERT INTO t (n) FROM sums; FROM sums";
    let first = pool.job(0, "first", sql).run().await.unwrap();
    client.rows("DROP TABLE gone").await;

    let parameters = [("commit".into(), first.snapshot.into())].into();
    let again = JobOrder { as_of: Some("$commit".into()), parameters, ..order("again", sql) };
    let again = pool.node(1).coordinate(again).run().await.unwrap();
    assert!(
        matches!(&again.ending, Ending::Succeeded { result, .. } if result.preview.contains("30")),
        "{again:?}"
    );
    assert_eq!(again.snapshot, first.snapshot);
    assert_eq!(client.rows("SELECT n FROM t ORDER BY n").await, ["1", "2", "30", "30"]);

    let mut past = pool.client(1).await.with("x-dorsal-as-of", &first.snapshot.unwrap().to_string());
    assert_eq!(past.rows("SELECT count(*) FROM t, gone").await, ["2"]);
    past.refuses("FROM sums", "table sums did not exist as of commit").await;
    pool.client(1).await.with("x-dorsal-as-of", "last week").refuses("FROM t", "neither a time").await;
}

#[tokio::test]
async fn a_transaction_reads_a_time_after_its_own_snapshot() {
    let pool = Pool::start(1, vec![Table { replication_factor: 1, ..numbers() }]).await;
    let mut open = pool.client(0).await.begin().await;
    open.rows("INSERT INTO t (n) VALUES (1)").await;
    pool.client(0).await.rows("INSERT INTO t (n) VALUES (2)").await;
    assert_eq!(open.rows(&as_of("now()")).await, ["2"]);
}

#[tokio::test]
async fn a_scattered_delete_too_large_for_its_record_is_read_before_and_after_it_is_archived() {
    let pool = Pool::start(1, Vec::new()).await;
    let mut client = pool.client(0).await;
    let create = "CREATE TABLE t WITH (partition_rows = 20000) AS SELECT value AS n FROM range(4000000)";
    let whole = commit(&pool, &mut client, create).await;
    let half = commit(&pool, &mut client, "DELETE FROM t WHERE n % 3 = 0").await;
    client.rows("DELETE FROM t WHERE n % 100000 = 1").await;
    let records: String =
        pool.files(0, "commits").iter().map(|file| std::fs::read_to_string(file).unwrap()).collect();
    assert!(records.contains(".parquet\":null"), "every removed row is listed");
    for _ in 0..2 {
        let count = |at| format!("SELECT count(*), sum(n) FROM t FOR SYSTEM_TIME AS OF {at}");
        assert_eq!(client.rows(&count(whole)).await, ["4000000|7999998000000"]);
        assert_eq!(client.rows(&count(half)).await, ["2666666|5333330666667"]);
        pool.node(0).expire_rows().await.unwrap();
    }
}

#[tokio::test]
async fn a_checkpoint_holds_the_whole_history() {
    let (mut pool, _) = busy_pool(vec![numbers()]).await;
    let mut client = pool.client(0).await;
    for sql in [
        "INSERT INTO t (n) FROM range(100); CREATE TABLE u AS FROM t",
        "CREATE SNAPSHOT a; DELETE FROM t WHERE n % 2 = 0; ALTER TABLE u DROP COLUMN note",
        "CREATE SNAPSHOT b AS OF 1; ALTER TABLE u RENAME TO w; DELETE FROM t WHERE n = 1",
    ] {
        client.rows(sql).await;
    }
    client.until("SELECT count(*) > 0 FROM system.jobs WHERE kind = 'History'", &["true"]).await;
    pool.kill(0);
    let catalog = eventually(async || Volume::open(pool.workers[0].folder.path()).ok()).await.log.snapshot();
    assert_eq!(dorsal_storage::Catalog::open(&catalog.seal(), "it").unwrap(), catalog);
}

#[tokio::test]
async fn commits_say_who_changed_what() {
    let pool = Pool::start(2, vec![numbers()]).await;
    let mut ann = pool.client(0).await.with("authorization", "Bearer ann");
    for sql in [
        "INSERT INTO t (n) FROM range(50)",
        "DELETE FROM t WHERE n < 2",
        "CREATE TABLE u (a INT); DROP TABLE u",
    ] {
        ann.rows(sql).await;
    }
    pool.job(1, "fix", "UPDATE t SET note = 'x' WHERE n = 7").run().await.unwrap();
    assert_eq!(
        ann.rows(
            "SELECT user_name, job_name, tables, rows_removed, changes FROM system.commits ORDER BY sequence"
        )
        .await,
        [
            "ann|NULL|t|0|",
            "ann|NULL|t|2|",
            "ann|NULL|u|0|create table u; drop table u",
            "system:dorsal:jobs|fix|t|1|"
        ]
    );
}
