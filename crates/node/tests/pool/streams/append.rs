//! In the mode `Append`, every appended row counts once, whatever happens to the table or to the coordinator.

use std::time::Duration;

use dorsal_model::{Table, Wait};
use dorsal_storage::Ending;
use serde_json::{Value, json};

use super::{attempt, follow, refusal};
use crate::support::{Client, Pool, eventually, forgetful, insert_trades, table, trades};

const BARS: &str = "SELECT window_start, symbol, first(price ORDER BY ts) AS open, sum(size) AS volume
                    FROM trades GROUP BY window_start, symbol";

fn events(name: &str) -> Table {
    table(name, "ts TIMESTAMP, n BIGINT", json!([{"column": "n", "type": "Hash", "buckets": 2}]), &["ts"])
}

fn bars(name: &str) -> Table {
    table(name, "window_start TIMESTAMP, symbol VARCHAR, open DOUBLE, volume BIGINT", json!([]), &[])
}

fn copy(from: &str, into: &str) -> Value {
    json!({"mode": "Append", "table": from, "into": into, "sql": format!("SELECT * FROM {from}")})
}

fn sums() -> Value {
    let sql = "SELECT window_start AS ts, sum(n) AS n FROM a GROUP BY window_start";
    json!({"mode": "Append", "table": "a", "into": "b", "sql": sql, "window": {"column": "ts", "size": "1m", "lateness": "5s"}})
}

/// Each row is a time on 1 January 1970 and a number.
async fn append(client: &mut Client, rows: &[(&str, i64)]) {
    let rows: Vec<_> = rows.iter().map(|(time, n)| format!("('1970-01-01 00:{time}', {n})")).collect();
    client.rows(&format!("INSERT INTO a VALUES {}", rows.join(", "))).await;
    client.until("SELECT sum(lag_rows) FROM system.streams", &["0"]).await;
}

#[tokio::test]
async fn a_window_closes_after_its_lateness_and_later_rows_are_counted_as_late() {
    let pool = Pool::start(2, vec![events("a"), events("b")]).await;
    let (mut client, _stream) = (pool.client(1).await, follow(attempt(&pool, 0, "s", "s", &sums())).await);
    let written = "SELECT date_part('minute', ts), n FROM b ORDER BY ts";
    append(&mut client, &[("00:10", 1), ("01:04.999", 2)]).await;
    append(&mut client, &[("00:59.999", 4)]).await;
    assert!(client.rows(written).await.is_empty());
    append(&mut client, &[("01:05", 8)]).await;
    assert_eq!(client.rows(written).await, ["0|5"]);

    append(&mut client, &[("00:59.999", 16), ("01:00", 32)]).await;
    client.rows("INSERT INTO a VALUES (NULL, 64)").await;
    append(&mut client, &[("05:00", 128)]).await;
    assert_eq!(client.rows(written).await, ["0|5", "1|42"]);
    let counts = "SELECT read_rows, written_rows, late_rows, closed_until FROM system.streams";
    assert_eq!(client.rows(counts).await, ["8|2|2|1970-01-01T00:04:00Z"]);
    assert_eq!(pool.metric(0, "dorsal_stream_late_rows_total").await, 2.0);
}

#[tokio::test]
async fn a_backfill_in_steps_gives_the_batch_querys_bars_and_so_does_a_stream_of_those() {
    let tables = vec![trades(), bars("bars"), bars("coarse")];
    let pool = Pool::configured(3, tables, |config| config.stream_batch_rows = 500).await;
    let mut client = pool.client(0).await;
    client.rows(&insert_trades(1500, 3000)).await;
    client.rows(&insert_trades(0, 1500)).await;
    let coarse = json!({
        "mode": "Append", "table": "bars", "into": "coarse", "window": {"column": "window_start", "size": "30m"},
        "sql": "SELECT window_start, symbol, first(open ORDER BY source_window_start), sum(volume) FROM public.bars GROUP BY 1, 2",
    });
    let _coarse = follow(attempt(&pool, 2, "coarse", "coarse", &coarse)).await;
    let fine = json!({"mode": "Append", "table": "trades", "into": "bars", "sql": BARS, "window": {"column": "ts", "size": "5m"}});
    let _fine = follow(attempt(&pool, 1, "fine", "fine", &fine)).await;

    let closed = "SELECT name, late_rows, closed_until FROM system.streams ORDER BY name";
    client.until(closed, &["coarse|0|2024-03-03T00:30:00Z", "fine|0|2024-03-03T00:45:00Z"]).await;
    for (table, size, end) in [("bars", 5, "00:45"), ("coarse", 30, "00:30")] {
        let batch = format!(
            "SELECT date_bin('{size} minutes', ts), symbol, first(price ORDER BY ts), sum(size) FROM trades
             WHERE ts < '2024-03-03 {end}:00' GROUP BY 1, 2 ORDER BY 1, 2"
        );
        let expected = client.rows(&batch).await;
        assert_eq!(client.rows(&format!("SELECT * FROM {table} ORDER BY 1, 2")).await, expected, "{table}");
    }
    assert_eq!(client.rows("SELECT batches >= 3 FROM system.streams WHERE name = 'fine'").await, ["true"]);
}

#[tokio::test]
async fn only_appends_are_input_and_they_outlive_compaction_deletes_and_a_lost_disk() {
    let settle = |config: &mut dorsal_node::Config| config.settle = Duration::from_millis(50);
    let mut pool = Pool::configured(3, vec![forgetful(events("a")), events("b")], settle).await;
    let mut client = pool.client(0).await;
    client.rows("INSERT INTO a VALUES (NULL, 100)").await;
    let mut latest = copy("a", "b");
    latest["start"] = json!("Latest");
    drop(follow(attempt(&pool, 0, "s", "s", &latest)).await);

    for n in 0..6 {
        client.rows(&format!("INSERT INTO a VALUES (NULL, {n}), (NULL, {n} + 10)")).await;
    }
    client
        .until(
            "SELECT count(*) > 0 FROM system.jobs WHERE kind = 'Compaction' AND state = 'Succeeded'",
            &["true"],
        )
        .await;
    client.rows("DELETE FROM a WHERE n IN (3, 12); INSERT INTO a VALUES (NULL, 20), (NULL, 22); DELETE FROM a WHERE n = 22").await;
    client.rows("INSERT OVERWRITE a VALUES (NULL, 30)").await;
    assert_eq!(client.rows("SELECT lag_rows FROM system.streams").await, ["14"]);
    let kept = |pool: &Pool| (0..3).map(|at| pool.files(at, "segments").len()).sum::<usize>();
    for at in [1, 2] {
        pool.wipe(at);
        pool.boot(at).await;
        eventually(async || pool.node(at).is_ready().then_some(())).await;
    }

    let _stream = follow(attempt(&pool, 1, "s", "s", &latest)).await;
    client
        .until(
            "SELECT string_agg(CAST(n AS VARCHAR), ' ' ORDER BY n) FROM b",
            &["0 1 2 3 4 5 10 11 12 13 14 15 20 30"],
        )
        .await;
    // Two copies of one segment of a, and of two of b.
    eventually(async || (kept(&pool) == 6).then_some(())).await;
}

#[tokio::test]
async fn attempts_that_race_and_die_count_each_row_once() {
    let mut pool = Pool::start(3, vec![events("a"), events("b")]).await;
    let mut client = pool.client(0).await;
    let _steady = follow(attempt(&pool, 1, "s", "s", &sums())).await;
    let mut doomed = Some(follow(attempt(&pool, 2, "s", "s", &sums())).await);
    for n in 0..40 {
        client.rows(&format!("INSERT INTO a VALUES (to_timestamp_seconds({n} / 20 * 60), {n}), (to_timestamp_seconds({n} / 20 * 60), 1000)")).await;
        if n == 30 {
            doomed.take();
            pool.kill(2);
        }
    }
    append(&mut client, &[("09:00", 0)]).await;
    assert_eq!(client.rows("SELECT n FROM b ORDER BY ts").await, ["20190", "20590"]);
}

#[tokio::test]
async fn a_long_window_merges_its_segments() {
    let pool = Pool::start(2, vec![forgetful(events("a")), events("b")]).await;
    let (mut client, _stream) = (pool.client(0).await, follow(attempt(&pool, 0, "s", "s", &sums())).await);
    for _ in 0..17 {
        append(&mut client, &[("00:01", 7)]).await;
    }
    client.rows("DELETE FROM a").await;
    eventually(async || (pool.files(0, "segments").len() == 2).then_some(())).await;
    append(&mut client, &[("09:00", 0)]).await;
    assert_eq!(client.rows("SELECT n FROM b").await, ["119"]);
}

#[tokio::test]
async fn a_new_job_of_the_name_goes_on_from_a_stream_that_never_ended() {
    let pool = Pool::start(2, vec![events("a"), events("b"), events("c")]).await;
    let (mut client, old) =
        (pool.client(0).await, follow(attempt(&pool, 0, "s", "old", &copy("a", "b"))).await);
    append(&mut client, &[("00:00", 1)]).await;
    assert!(
        refusal(attempt(&pool, 1, "s", "other", &copy("a", "c"))).await.contains("another table or into")
    );
    let new = follow(attempt(&pool, 1, "s", "new", &copy("a", "b"))).await;
    assert_eq!(old.await.unwrap().unwrap().ending, Ending::Deleted);
    append(&mut client, &[("00:00", 2)]).await;
    assert_eq!(client.rows("SELECT n FROM b ORDER BY n").await, ["1", "2"]);

    drop(new);
    client.until("SELECT count(*) FROM system.jobs WHERE name = 's' AND state = 'Running'", &["0"]).await;
    client.cancel("s").await.unwrap();
    assert_eq!(client.rows("SELECT count(*) FROM system.streams").await, ["0"]);
}

#[tokio::test]
async fn a_wrong_stream_is_refused_before_it_reads_a_row() {
    let pool = Pool::start(2, vec![events("a"), events("b"), events("c")]).await;
    let _first = follow(attempt(&pool, 0, "first", "first", &copy("a", "b"))).await;
    let _second = follow(attempt(&pool, 1, "second", "second", &copy("b", "c"))).await;
    let with = |field: &str, value: Value| {
        let mut stream = sums();
        stream[field] = value;
        stream
    };
    let cases = [
        (copy("c", "a"), "cycle: c → a → (stream first) b → (stream second) c"),
        (with("into", json!("A")), "cycle: a → a"),
        (with("sql", json!("DELETE FROM a")), "must end in a query"),
        (with("sql", json!("SELECT * FROM c")), "must read a"),
        (with("sql", json!("SELECT n, ts, 1 FROM a")), "the table has (ts, n)"),
        (with("window", json!({"column": "n", "size": "1s"})), "no TIMESTAMP or TIMESTAMPTZ column"),
    ];
    for (at, (stream, cause)) in cases.into_iter().enumerate() {
        let message = refusal(attempt(&pool, 0, "wrong", &format!("wrong-{at}"), &stream)).await;
        assert!(message.contains(cause), "{message}");
    }
    let waiting = attempt(&pool, 0, "early", "early", &copy("a", "later")).run().await;
    assert_eq!(waiting, Err(Wait::Tables(vec!["later".into()])));
}
