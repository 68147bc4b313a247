//! In the mode `Update`, a stream's output follows every change to its table, but for retention and a drop.

use dorsal_model::{Keep, Key, Retention, Table};
use serde_json::json;

use super::{SUMS, attempt, follow, insert, readings, settled, until_idle, windowed, with};
use crate::support::Pool;

fn keyed(name: &str) -> Table {
    Table {
        key: Some(Key { columns: vec!["ts".into(), "device".into()], keep: Keep::Last }),
        ..readings(name)
    }
}

#[tokio::test]
async fn every_kind_of_correction_passes_down_a_chain() {
    let pool = Pool::start(2, vec![keyed("a"), readings("b"), readings("c")]).await;
    let daily = with(
        with(windowed(&SUMS.replace("FROM a", "FROM b"), json!({"size": "1d"})), "table", "b"),
        "into",
        "c",
    );
    let _minutes = follow(attempt(&pool, 0, "minutes", "minutes", &windowed(SUMS, json!({})))).await;
    let (mut client, _days) = (pool.client(1).await, follow(attempt(&pool, 1, "days", "days", &daily)).await);
    insert(&mut client, &[(1, "x", 100), (2, "y", 5), (61, "x", 7)]).await;
    assert_eq!(settled(&pool, "b").await, ["0|x|100", "0|y|5", "60|x|7"]);
    let merge =
        "MERGE INTO a USING (SELECT 'z' AS name) s ON device = name WHEN MATCHED THEN UPDATE SET n = n * 2";
    for (change, minutes, days) in [
        ("INSERT INTO a VALUES ('1970-01-01 00:00:01', 'x', 150)", "0|x|150 0|y|5 60|x|7", "0|x|157 0|y|5"),
        ("INSERT INTO a VALUES ('1970-01-01 00:00:03', 'y', 1)", "0|x|150 0|y|6 60|x|7", "0|x|157 0|y|6"),
        (
            "UPDATE a SET ts = '1970-01-02', device = 'z' WHERE n = 7",
            "0|x|150 0|y|6 86400|z|7",
            "0|x|150 0|y|6 86400|z|7",
        ),
        (merge, "0|x|150 0|y|6 86400|z|14", "0|x|150 0|y|6 86400|z|14"),
        ("DELETE FROM a WHERE device = 'y'", "0|x|150 86400|z|14", "0|x|150 86400|z|14"),
        ("INSERT OVERWRITE a VALUES ('1970-01-01 00:02:00', 'w', 1)", "120|w|1", "0|w|1"),
    ] {
        client.rows(change).await;
        assert_eq!(
            [settled(&pool, "b").await.join(" "), settled(&pool, "c").await.join(" ")],
            [minutes, days],
            "{change}"
        );
    }
}

#[tokio::test]
async fn one_late_device_renews_only_its_own_windows() {
    let pool = Pool::start(2, vec![readings("a"), readings("b")]).await;
    let (mut client, written) = (pool.client(0).await, "SELECT written_rows FROM system.streams");
    client.rows("INSERT INTO a SELECT to_timestamp_seconds(value / 10 * 60), 'd' || value % 10, 1 FROM range(1000)").await;
    let _stream = follow(attempt(&pool, 0, "s", "s", &windowed(SUMS, json!({})))).await;
    until_idle(&pool).await;
    assert_eq!(client.rows(written).await, ["1000"]);
    client.rows("INSERT INTO a SELECT to_timestamp_seconds(value * 120), 'd3', 1 FROM range(45) UNION ALL SELECT to_timestamp_seconds(5940), NULL, 1").await;
    until_idle(&pool).await;
    // The 45 late windows of one device, some gaps between them, and the open window of all.
    assert_eq!(
        client.rows("SELECT written_rows - 1000 BETWEEN 56 AND 70 FROM system.streams").await,
        ["true"]
    );
    assert_eq!(client.rows("SELECT count(*), sum(n) FROM b").await, ["1001|1046"]);
}

#[tokio::test]
async fn open_windows_wait_for_quiet_unless_they_are_live() {
    let pool = Pool::start(2, vec![readings("a"), readings("b"), readings("c")]).await;
    let (patient, read) =
        (windowed(SUMS, json!({"idle": "1h"})), "SELECT min(read_rows) FROM system.streams");
    let _live =
        follow(attempt(&pool, 0, "live", "live", &with(with(patient.clone(), "emit", "Live"), "into", "c")))
            .await;
    let (mut client, _closed) = (pool.client(0).await, follow(attempt(&pool, 1, "s", "s", &patient)).await);
    // The row of 2042 must not close the windows of the rows after it.
    for (at, row) in [(2_272_147_200, "x", 1), (1, "x", 2), (2, "x", 4), (61, "x", 8)].into_iter().enumerate()
    {
        insert(&mut client, &[row]).await;
        client.until(read, &[&(at + 1).to_string()]).await;
        assert_eq!(client.rows("SELECT sum(n) FROM c").await, [((2 << at) - 1).to_string()]);
        assert_eq!(client.rows("SELECT sum(n) FROM b").await, [if at < 3 { "NULL" } else { "6" }]);
    }
}

#[tokio::test]
async fn a_stream_with_no_window_follows_its_rows_and_keeps_old_lookups() {
    let pool = Pool::start(2, vec![readings("a"), readings("b"), readings("factors")]).await;
    let mut client = pool.client(0).await;
    client.rows("INSERT INTO factors VALUES (NULL, 'x', 10), (NULL, 'y', 10)").await;
    insert(&mut client, &[(1, "x", 1), (1, "x", 1), (2, "y", 2), (3, "y", -1)]).await;
    let sql = "SELECT a.ts, device, a.n * f.n AS n FROM a JOIN factors f USING (device) WHERE a.n > 0";
    let _stream = follow(attempt(&pool, 1, "s", "s", &json!({"table": "a", "into": "b", "sql": sql}))).await;
    assert_eq!(settled(&pool, "b").await, ["1|x|10", "1|x|10", "2|y|20"]);
    client.rows("UPDATE factors SET n = 100; UPDATE a SET n = -n WHERE device = 'y'").await;
    assert_eq!(settled(&pool, "b").await, ["1|x|10", "1|x|10", "3|y|100"]);
    client.rows("DELETE FROM a WHERE device = 'x'").await;
    assert_eq!(settled(&pool, "b").await, ["3|y|100"]);
}

#[tokio::test]
async fn only_the_stream_and_retention_change_the_streams_rows() {
    let mut pool = Pool::start(2, vec![readings("a"), keyed("b")]).await;
    let (mut client, stream) =
        (pool.client(0).await, follow(attempt(&pool, 1, "s", "s", &windowed(SUMS, json!({})))).await);
    client.rows("INSERT INTO b VALUES ('1970-01-01', 'own', 9)").await;
    insert(&mut client, &[(1, "x", 1), (61, "x", 2)]).await;
    until_idle(&pool).await;
    for change in [
        "DELETE FROM b",
        "UPDATE b SET n = 0 WHERE n = 1",
        "INSERT OVERWRITE b SELECT * FROM a",
        "INSERT INTO b VALUES ('1970-01-01', 'x', 0)",
    ] {
        client.refuses(change, "that stream s wrote; correct table a").await;
    }
    client.rows("UPDATE b SET n = 8 WHERE device = 'own'; DELETE FROM a WHERE n = 1").await;
    assert_eq!(settled(&pool, "b").await, ["0|own|8", "60|x|2"]);

    pool.apply(vec![
        readings("a"),
        Table { retention: Some(Retention { column: "ts".into(), days: 1 }), ..keyed("b") },
    ]);
    pool.node(0).expire_rows().await.unwrap();
    client.rows("INSERT INTO a VALUES (now(), 'x', 3)").await;
    assert_eq!(settled(&pool, "b").await.len(), 1);
    client.cancel("s").await.unwrap();
    stream.await.unwrap().unwrap();
    assert_eq!(client.rows("DELETE FROM b").await, ["1"]);
}

#[tokio::test]
async fn retention_and_a_drop_erase_no_output_and_a_late_row_makes_no_fragment() {
    let outputs = || vec![readings("b"), readings("c")];
    let and = |source: Table| [vec![source], outputs()].concat();
    let mut pool = Pool::start(2, and(readings("a"))).await;
    let copy = json!({"table": "a", "into": "c", "sql": "SELECT * FROM a"});
    let streams = [
        follow(attempt(&pool, 0, "s", "s", &windowed(SUMS, json!({})))).await,
        follow(attempt(&pool, 1, "t", "t", &copy)).await,
    ];
    let mut client = pool.client(0).await;
    let sums = async |pool: &Pool| {
        until_idle(pool).await;
        pool.client(0).await.rows("SELECT (SELECT sum(n) FROM b), (SELECT sum(n) FROM c)").await.remove(0)
    };
    client.rows("INSERT INTO a VALUES ('1970-01-01', 'x', 1), ('1970-01-01', 'x', 2), (now() - INTERVAL '1 hour', 'x', 4)").await;
    assert_eq!(sums(&pool).await, "7|7");
    pool.apply(and(Table { retention: Some(Retention { column: "ts".into(), days: 2 }), ..readings("a") }));
    pool.node(0).expire_rows().await.unwrap();
    insert(&mut client, &[(1, "x", 8)]).await;
    assert_eq!(sums(&pool).await, "7|15");
    assert_eq!(client.rows("SELECT late_rows FROM system.streams WHERE name = 's'").await, ["1"]);

    drop(streams);
    let edited = [
        windowed(&SUMS.replace("sum(n)", "sum(n * 100)"), json!({})),
        with(copy, "sql", "SELECT ts, device, n * 100 FROM a"),
    ];
    let start = async |pool: &Pool| {
        [
            follow(attempt(pool, 0, "s", "s", &edited[0])).await,
            follow(attempt(pool, 1, "t", "t", &edited[1])).await,
        ]
    };
    let streams = start(&pool).await;
    assert_eq!(sums(&pool).await, "403|1203");

    drop(streams);
    client.rows("INSERT INTO b SELECT ts, 'copy', 0 FROM a WHERE n = 4").await;
    pool.apply(and(Table { dropping: true, ..readings("a") }));
    client.until("SELECT count(*) FROM system.commits WHERE outcome = 'Deleted'", &["1"]).await;
    pool.apply(and(Table { uid: "again".into(), ..readings("a") }));
    client
        .rows("INSERT INTO a SELECT ts, 'x', 16 FROM b WHERE device = 'copy' UNION ALL SELECT now(), 'x', 32")
        .await;
    let _streams = start(&pool).await;
    assert_eq!(sums(&pool).await, "3603|6003");
}

#[tokio::test]
async fn a_delete_too_scattered_to_list_is_still_followed_exactly() {
    let pool = Pool::start(2, vec![readings("a"), readings("b")]).await;
    let mut client = pool.client(0).await;
    client.rows("INSERT INTO a (n) SELECT value FROM range(9000000)").await;
    let stream = json!({"table": "a", "into": "b", "sql": "SELECT * FROM a WHERE n % 1000001 = 0"});
    let _stream = follow(attempt(&pool, 0, "s", "s", &stream)).await;
    until_idle(&pool).await;
    client.rows("DELETE FROM a WHERE n % 2 = 0").await;
    until_idle(&pool).await;
    assert_eq!(client.rows("SELECT n FROM b ORDER BY n").await, ["1000001", "3000003", "5000005", "7000007"]);
    assert_eq!(client.rows("SELECT read_rows > 9000000 + 4500000 FROM system.streams").await, ["true"]);
}
