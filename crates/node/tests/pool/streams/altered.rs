//! Streams on tables whose columns change.

use dorsal_model::{FormerColumns, Table};
use serde_json::json;

use super::{SUMS, attempt, follow, readings, settled, windowed};
use crate::support::{Pool, table};

#[tokio::test]
async fn a_queued_change_is_read_by_the_new_columns() {
    let source = |columns| table("a", columns, json!([]), &[]);
    let old = source("junk BIGINT, ts TIMESTAMP, device VARCHAR, n INTEGER");
    let mut pool = Pool::start(2, vec![old, readings("b")]).await;
    let (mut client, stream) = (pool.client(0).await, windowed(SUMS, json!({})));
    drop(follow(attempt(&pool, 0, "sums", "sums", &stream)).await);
    client
        .rows("INSERT INTO a VALUES (7, '1970-01-01 00:00:01', 'x', 1), (7, '1970-01-01 00:01:01', 'x', 2)")
        .await;

    let former_columns = FormerColumns { dropped: vec!["junk".into()], ..Default::default() };
    pool.apply(vec![
        Table { former_columns, ..source("ts TIMESTAMP, device VARCHAR, n BIGINT") },
        readings("b"),
    ]);
    client.until("SELECT count(*) FROM information_schema.columns WHERE table_name = 'a'", &["3"]).await;
    let _running = follow(attempt(&pool, 1, "sums", "sums", &stream)).await;
    assert_eq!(settled(&pool, "b").await, ["0|x|1", "60|x|2"]);
}

#[tokio::test]
async fn sql_may_widen_but_takes_nothing_from_under_a_stream() {
    let pool = Pool::start(2, vec![]).await;
    let mut client = pool.client(0).await;
    client
        .rows("CREATE TABLE a (ts TIMESTAMP, device VARCHAR, n INT); CREATE TABLE b AS SELECT * FROM a")
        .await;
    let _running = follow(attempt(&pool, 0, "sums", "sums", &windowed(SUMS, json!({})))).await;
    client.rows("INSERT INTO a VALUES ('1970-01-01 00:00:01', 'x', 1)").await;
    assert_eq!(settled(&pool, "b").await, ["0|x|1"]);
    for sql in [
        "DROP TABLE a",
        "ALTER TABLE b RENAME TO c",
        "ALTER TABLE a DROP COLUMN n",
        "CREATE OR REPLACE TABLE a AS SELECT * FROM a",
    ] {
        client.refuses(sql, "the stream sums reads or writes").await;
    }
    client.refuses("TRUNCATE b", "that stream sums wrote").await;

    client.rows("ALTER TABLE a ALTER COLUMN n TYPE BIGINT; ALTER TABLE b ALTER COLUMN n TYPE BIGINT").await;
    client.rows("INSERT INTO a VALUES ('1970-01-01 00:00:02', 'x', 9000000000)").await;
    assert_eq!(settled(&pool, "b").await, ["0|x|9000000001"]);
    client.rows("TRUNCATE a").await;
    assert!(settled(&pool, "b").await.is_empty());
}
