//! Editing, suspending and applying a stream again.

use dorsal_model::{JobId, Table, Wait};
use dorsal_node::JobOrder;
use serde_json::{Value, json};

use super::{SUMS, attempt, follow, insert, readings, refusal, settled, stream_order, windowed, with};
use crate::support::{Pool, table};

const ROWS: [(i64, &str, i64); 4] = [(1, "x", 1), (61, "x", 2), (121, "x", 4), (181, "x", 8)];

async fn start(stream: &Value) -> Pool {
    let pool =
        Pool::configured(2, vec![readings("a"), readings("b")], |config| config.stream_batch_rows = 1).await;
    let (mut client, _stream) = (pool.client(0).await, follow(attempt(&pool, 0, "s", "s", stream)).await);
    for row in ROWS {
        insert(&mut client, &[row]).await;
    }
    settled(&pool, "b").await;
    pool
}

async fn output_after(pool: &Pool, id: &str, stream: &Value) -> String {
    let _stream = follow(attempt(pool, 0, "s", id, stream)).await;
    settled(pool, "b").await.join(" ")
}

fn append() -> Value {
    json!({"table": "a", "into": "b", "sql": SUMS, "window": {"column": "ts", "size": "1m"}, "mode": "Append"})
}

#[tokio::test]
async fn an_edit_replaces_the_output_in_one_commit() {
    let pool = start(&windowed(SUMS, json!({}))).await;
    let commits = async || {
        pool.client(0).await.rows("SELECT count(*) FROM system.commits WHERE tables = 'b'").await[0]
            .parse::<u64>()
            .unwrap()
    };
    let rows = json!({"table": "a", "into": "b", "sql": "SELECT * FROM a WHERE n > 2"});
    for (stream, output, writes) in [
        (windowed(SUMS, json!({"size": "2m"})), "0|x|3 120|x|12", 1),
        (windowed(SUMS, json!({"size": "120s", "lateness": "1s"})), "0|x|3 120|x|12", 0),
        (windowed(&format!("{SUMS} HAVING sum(n) > 5"), json!({"size": "2m"})), "120|x|12", 1),
        (rows, "121|x|4 181|x|8", 1),
    ] {
        let before = commits().await;
        assert_eq!(
            (output_after(&pool, "s", &stream).await, commits().await - before),
            (output.into(), writes),
            "{stream}"
        );
    }
}

#[tokio::test]
async fn a_wrong_edit_waits_and_the_stream_keeps_its_place() {
    let stream = windowed(SUMS, json!({}));
    let pool = start(&stream).await;
    for (wrong, cause) in [
        (with(stream.clone(), "sql", "SELEC 1"), "SELEC"),
        (with(stream.clone(), "sql", "SELECT nothing FROM a"), "nothing"),
        (windowed(SUMS, json!({"timeZone": "Mars/Olympus"})), "IANA zone"),
        (append(), "another mode"),
    ] {
        let waiting = attempt(&pool, 0, "s", "s", &wrong).run().await;
        assert!(matches!(&waiting, Err(Wait::Edit(why)) if why.contains(cause)), "{waiting:?}");
    }
    pool.client(0).await.rows("DELETE FROM a WHERE n > 1").await;
    assert_eq!(output_after(&pool, "s", &stream).await, "0|x|1");
}

#[tokio::test]
async fn an_output_that_is_dropped_and_made_again_with_other_columns_is_filled_anew() {
    let stream = windowed(SUMS, json!({}));
    let mut pool = start(&stream).await;
    let (mut client, _stream) = (pool.client(0).await, follow(attempt(&pool, 1, "s", "s", &stream)).await);
    insert(&mut client, &[(2, "x", 0)]).await;
    settled(&pool, "b").await;
    let again =
        Table { uid: "again".into(), ..table("b", "device VARCHAR, n BIGINT, ts TIMESTAMP", json!([]), &[]) };
    pool.node(1).declare([readings("a"), again.clone()], []);
    pool.node(0).declare([readings("a"), Table { dropping: true, ..readings("b") }], []);
    client.until("SELECT count(*) FROM system.commits WHERE outcome = 'Deleted'", &["1"]).await;
    pool.apply(vec![readings("a"), again]);
    client.until("SELECT sum(n) FROM b", &["15"]).await;
    client.rows("UPDATE a SET n = 3 WHERE n = 1").await;
    assert_eq!(settled(&pool, "b").await, ["0|x|3", "60|x|2", "120|x|4", "180|x|8"]);
}

#[tokio::test]
async fn a_suspended_stream_catches_up() {
    let stream = windowed(SUMS, json!({}));
    let pool = start(&stream).await;
    let order = JobOrder { is_suspended: true, ..stream_order("s", "s", &stream) };
    let (mut client, suspended) = (pool.client(0).await, follow(pool.node(1).coordinate(order)).await);
    client.rows("DELETE FROM a WHERE n > 1").await;
    client.refuses("DELETE FROM b", "stream s").await;
    assert_eq!(
        client.rows("SELECT is_suspended, lag_rows, lag_seconds FROM system.streams").await,
        ["true|3|0"]
    );
    drop(suspended);
    assert_eq!(output_after(&pool, "s", &stream).await, "0|x|1");
}

#[tokio::test]
async fn a_stream_that_is_deleted_and_applied_again_doubles_nothing() {
    let copy = json!({"table": "a", "into": "b", "sql": "SELECT * FROM a"});
    for (stream, output, emptied) in [
        (windowed(SUMS, json!({})), "60|x|2 120|x|4 180|x|8 240|x|16", None),
        (copy.clone(), "61|x|2 121|x|4 181|x|8 241|x|16", None),
        (append(), "0|x|1 60|x|2 120|x|4 180|x|8", Some("60|x|2 120|x|4 180|x|8")),
        (
            with(copy, "mode", "Append"),
            "1|x|1 61|x|2 121|x|4 181|x|8 241|x|16",
            Some("61|x|2 121|x|4 181|x|8 241|x|16"),
        ),
    ] {
        let pool = start(&stream).await;
        let mut client = pool.client(0).await;
        pool.node(0).delete_job(JobId("s".into()), "s".into()).await;
        client.rows("DELETE FROM a WHERE n = 1").await;
        insert(&mut client, &[(241, "x", 16)]).await;
        assert_eq!(output_after(&pool, "second", &stream).await, output, "{stream}");
        pool.node(0).delete_job(JobId("second".into()), "s".into()).await;
        if emptied.is_none() {
            assert!(refusal(attempt(&pool, 0, "s", "other", &append())).await.contains("another mode"));
        }
        client.rows("DELETE FROM b").await;
        assert_eq!(output_after(&pool, "third", &stream).await, emptied.unwrap_or(output), "{stream}");
    }
}

#[tokio::test]
async fn appended_output_stays_when_the_stream_begins_to_follow_corrections() {
    let copy = json!({"table": "a", "into": "b", "sql": "SELECT * FROM a"});
    for (old, new, output) in [
        (append(), windowed(SUMS, json!({})), "0|x|1 60|x|2 120|x|4 180|x|80"),
        (with(copy.clone(), "mode", "Append"), copy, "1|x|1 61|x|2 121|x|4 181|x|8 181|x|80"),
    ] {
        let pool = start(&old).await;
        output_after(&pool, "s", &new).await;
        pool.client(0).await.rows("DELETE FROM a WHERE n = 1; UPDATE a SET n = 80 WHERE n = 8").await;
        assert_eq!(output_after(&pool, "s", &new).await, output);
    }
}

#[tokio::test]
async fn latest_covers_whole_windows_from_the_newest_row_on() {
    let pool = Pool::start(2, vec![readings("a"), readings("b")]).await;
    let (mut client, stream) = (pool.client(0).await, with(windowed(SUMS, json!({})), "start", "Latest"));
    insert(&mut client, &[(1, "x", 1), (61, "x", 2), (62, "y", 4)]).await;
    assert_eq!(output_after(&pool, "s", &stream).await, "");
    insert(&mut client, &[(2, "x", 8)]).await;
    insert(&mut client, &[(121, "x", 16)]).await;
    assert_eq!(output_after(&pool, "s", &stream).await, "120|x|16");
    insert(&mut client, &[(63, "x", 32)]).await;
    assert_eq!(output_after(&pool, "s", &stream).await, "60|x|34 60|y|4 120|x|16");
}
