//! Each shape of query and of window gives what a batch query gives, before and after a correction. A query that could not
//! is refused.

use serde_json::{Value, json};

use super::{SUMS, attempt, follow, insert, readings, refusal, settled, until_idle, windowed, with};
use crate::support::Pool;

const MINUTES: &str = "SELECT *, date_bin('1 minute', ts) AS window_start, date_bin('1 minute', ts) + INTERVAL '1 minute' AS window_end FROM a";
const BARS: &str = "(SELECT window_start AS t, device, sum(n) AS n FROM a GROUP BY 1, 2)";

/// `view` gives the table as the stream's query should see it. The rows are `step` seconds apart.
async fn check(cases: Vec<(Value, &str)>, first_second: i64, step: i64) {
    let outputs = (0..cases.len()).map(|at| readings(&format!("b{at}")));
    let pool = Pool::configured(2, outputs.chain([readings("a")]).collect(), |config| {
        config.stream_batch_rows = 100
    })
    .await;
    let (mut client, mut streams) = (pool.client(0).await, Vec::new());
    let rows = |range| {
        format!(
            "INSERT INTO a SELECT to_timestamp_seconds({first_second} + value * {step}), 'd' || nullif(value % 3, 0), value FROM range({range})"
        )
    };
    client.rows(&rows("0, 60")).await;
    for (at, (stream, _)) in cases.iter().enumerate() {
        let name = format!("b{at}");
        streams
            .push(follow(attempt(&pool, at % 2, &name, &name, &with(stream.clone(), "into", &*name))).await);
    }
    for change in
        [&rows("60, 90"), "UPDATE a SET n = 1000 WHERE n IN (31, 60)", "DELETE FROM a WHERE n IN (14, 85)"]
    {
        client.rows(change).await;
        until_idle(&pool).await;
        for (at, (stream, view)) in cases.iter().enumerate() {
            let batch = format!(
                "WITH a AS ({}) SELECT * FROM ({}) ORDER BY 1, 2, 3",
                view.replace("FROM a", "FROM public.a AS a"),
                stream["sql"].as_str().unwrap()
            );
            let expected = client.rows(&batch).await;
            assert!(!expected.is_empty(), "{stream}");
            assert_eq!(
                client.rows(&format!("SELECT * FROM b{at} ORDER BY 1, 2, 3")).await,
                expected,
                "{stream}\nafter {change}"
            );
        }
    }
}

#[tokio::test]
async fn queries_within_a_window() {
    let queries = [
        "SELECT window_end AS ts, device, sum(n) AS n FROM a GROUP BY window_end, device".into(),
        "SELECT max(ts) AS ts, upper(device) AS device, count(*) AS n FROM a GROUP BY date_trunc('minute', ts), 2".into(),
        "SELECT window_start AS ts, device, sum(n) AS n FROM a GROUP BY window_start, ROLLUP (device)".into(),
        "SELECT DISTINCT window_start AS ts, device, n / 50 AS n FROM a".into(),
        "SELECT DISTINCT ON (window_start) ts, device, n FROM a ORDER BY window_start, n DESC".into(),
        "SELECT ts, device, unnest([n, -n]) AS n FROM a WHERE n IN (SELECT value FROM range(0, 2000, 2)) ORDER BY ts".into(),
        format!("SELECT t AS ts, device, CAST(rank() OVER (PARTITION BY t ORDER BY n) AS BIGINT) AS n FROM {BARS}"),
        format!("WITH c AS {BARS} SELECT t AS ts, x.device, x.n - y.n AS n FROM c x JOIN c y USING (t) WHERE y.device = 'd1'"),
        format!("WITH c AS {BARS} SELECT t AS ts, x.device, y.n FROM (SELECT * FROM c WHERE n % 2 = 0) x FULL JOIN (SELECT * FROM c WHERE n % 3 = 0) y USING (t)"),
        format!("{SUMS} UNION ALL SELECT window_start, 'all', sum(n) FROM a GROUP BY 1"),
    ];
    check(queries.iter().map(|sql: &String| (windowed(sql, json!({})), MINUTES)).collect(), -300, 7).await;
}

#[tokio::test]
async fn queries_that_look_back() {
    let queries = [
        format!("SELECT t AS ts, device, lag(n) OVER (PARTITION BY device ORDER BY t) AS n FROM {BARS}"),
        format!("SELECT t AS ts, device, sum(n) OVER (ORDER BY t RANGE INTERVAL '2 minutes' PRECEDING) AS n FROM {BARS}"),
        "SELECT ts, device, n - lag(n, 2) OVER (PARTITION BY device ORDER BY ts) AS n FROM a".into(),
        "SELECT x.ts, x.device, y.n FROM a x ASOF JOIN (SELECT * FROM a WHERE device = 'd1') y MATCH_CONDITION (x.ts > y.ts)".into(),
        "SELECT x.ts, x.device, y.n FROM a x ASOF LEFT JOIN a y ON x.ts - INTERVAL '30 seconds' >= y.ts".into(),
        "SELECT x.ts, x.device, y.n FROM a x ASOF JOIN a y ON x.window_end > y.ts".into(),
        "SELECT max(ts) AS ts, device, lag(sum(n)) OVER (PARTITION BY device ORDER BY max(ts)) AS n FROM a GROUP BY window_end, 2".into(),
        "SELECT date_bin('30 seconds', ts) AS ts, 'all' AS device, lag(sum(n)) OVER (ORDER BY date_bin('30 seconds', ts)) AS n FROM a GROUP BY 1".into(),
        "SELECT ts, device, sum(n) OVER (ORDER BY date_trunc('minute', ts) RANGE INTERVAL '1 minute' PRECEDING) AS n FROM a".into(),
    ];
    check(queries.iter().map(|sql| (windowed(sql, json!({"lookback": "2m"})), MINUTES)).collect(), 0, 7)
        .await;
}

#[tokio::test]
async fn days_and_weeks_look_back_by_their_own_buckets() {
    let before = |key: &str, size: &str| {
        let sql = format!(
            "SELECT min(ts) AS ts, 'all' AS device, lag(sum(n)) OVER (ORDER BY {key}) AS n FROM a GROUP BY {key}"
        );
        (windowed(&sql, json!({"size": size, "lookback": "7d"})), "SELECT * FROM a")
    };
    let cases = vec![
        before("CAST(ts AS DATE)", "1d"),
        before("time_bucket('1 day', ts)", "1d"),
        before("INTERVAL '1 hour' + date_bin('7 days', ts)", "7d"),
    ];
    check(cases, 0, 20_000).await;
}

#[tokio::test]
async fn sliding_windows_and_local_days_across_a_change_of_the_clocks() {
    let sliding = "SELECT a.*, date_bin('1 hour', ts) - back * INTERVAL '1 hour' AS window_start FROM a, (VALUES (0), (1), (2)) AS v (back)";
    // New York's clocks went forward at 07:00 UTC on 10 March 2024.
    let starts = |hours: [&str; 5], length: &str| {
        let starts = (8..)
            .zip(hours)
            .map(|(day, hour)| format!("(TIMESTAMP '2024-03-{day:02} {hour}:00')"))
            .collect::<Vec<_>>()
            .join(", ");
        format!(
            "SELECT a.*, window_start FROM a JOIN (SELECT t AS window_start, {length} AS until FROM (VALUES {starts}) AS v (t)) ON ts >= window_start AND ts < until"
        )
    };
    let days = starts(["22:00", "22:00", "21:00", "21:00", "21:00"], "lead(t) OVER (ORDER BY t)");
    let pairs = starts(
        ["05:00", "05:00", "05:00", "04:00", "04:00"],
        "coalesce(lead(t, 2) OVER (ORDER BY t), TIMESTAMP '2025-01-01')",
    );
    let sessions = starts(["14:30", "14:30", "13:30", "13:30", "13:30"], "t + INTERVAL '390 minutes'");
    let local = |mut window: Value| {
        window["timeZone"] = json!("America/New_York");
        windowed(SUMS, window)
    };
    let cases = vec![
        (windowed(SUMS, json!({"size": "3h", "slide": "1h"})), sliding),
        (
            windowed(SUMS, json!({"size": "1h", "offset": "-15m"})),
            "SELECT *, date_bin('1 hour', ts, '1970-01-01 00:45:00') AS window_start FROM a",
        ),
        (local(json!({"size": "1d", "offset": "17h"})), &days),
        (local(json!({"size": "2d", "slide": "1d"})), &pairs),
        (local(json!({"size": "6h30m", "slide": "1d", "offset": "9h30m"})), &sessions),
    ];
    check(cases, 1_709_964_000, 2400).await;
}

#[tokio::test]
async fn the_mode_append_can_slide_and_look_back() {
    let pool = Pool::start(2, vec![readings("a"), readings("b")]).await;
    let sql = format!("SELECT t AS ts, device, n * 100 + lag(n, 1, 0) OVER (ORDER BY t) AS n FROM {BARS}");
    let window = json!({"column": "ts", "size": "2m", "slide": "1m", "lookback": "1s"});
    let stream = json!({"table": "a", "into": "b", "sql": sql, "window": window, "mode": "Append"});
    let (mut client, _stream) = (pool.client(0).await, follow(attempt(&pool, 0, "s", "s", &stream)).await);
    for (second, n) in [(1, 1), (61, 2), (121, 4), (181, 8), (600, 0)] {
        insert(&mut client, &[(second, "x", n)]).await;
        until_idle(&pool).await;
    }
    assert_eq!(settled(&pool, "b").await, ["-60|x|100", "0|x|301", "60|x|603", "120|x|1206", "180|x|812"]);
}

#[tokio::test]
async fn a_query_that_depends_on_how_windows_are_batched_is_refused() {
    let pool = Pool::start(2, vec![readings("a"), readings("b"), readings("c")]).await;
    let (rows, minutes) =
        (|sql| json!({"table": "a", "into": "b", "sql": sql}), |sql| windowed(sql, json!({})));
    let back = |sql| windowed(sql, json!({"lookback": "1h"}));
    let cases = [
        (rows("SELECT sum(n) AS n FROM a"), "give the stream a window, or set mode: Append"),
        (rows("SELECT DISTINCT device FROM a"), "a DISTINCT"),
        (rows("SELECT * FROM a LIMIT 1"), "a LIMIT"),
        (rows("SELECT c.* FROM c LEFT JOIN a USING (n)"), "keeps rows of another table"),
        (rows("SELECT * FROM c WHERE n IN (SELECT n FROM a)"), "a subquery"),
        (rows("SELECT * FROM a UNION ALL SELECT * FROM c"), "a UNION"),
        (rows("CREATE TEMPORARY TABLE t AS SELECT * FROM a; SELECT * FROM t"), "use a view"),
        (minutes("SELECT max(window_start) AS ts, device FROM a GROUP BY device"), "add window_start"),
        (minutes("SELECT lag(n) OVER (ORDER BY ts) AS n FROM a"), "set window.lookback"),
        (minutes("SELECT x.n FROM a x JOIN a y USING (device)"), "an equal window_start"),
        (back("SELECT lead(n) OVER (ORDER BY ts) AS n FROM a"), "later windows"),
        (back("SELECT sum(n) OVER (ORDER BY ts) AS n FROM a"), "all earlier windows"),
        (back("SELECT y.n FROM a x ASOF JOIN a y MATCH_CONDITION (x.ts < y.ts)"), "match earlier times"),
        (
            back("SELECT y.n FROM a x ASOF JOIN a y ON x.ts + INTERVAL '5 seconds' >= y.ts"),
            "match earlier times",
        ),
        (
            back("SELECT y.n FROM a x ASOF JOIN a y ON x.ts >= y.ts - INTERVAL '5 seconds'"),
            "match earlier times",
        ),
        (back("SELECT y.n FROM a x ASOF JOIN a y ON x.window_end >= y.ts"), "match earlier times"),
        (
            back("SELECT y.n FROM a x ASOF JOIN a y ON x.ts >= date_trunc('hour', y.ts)"),
            "match earlier times",
        ),
        (back("SELECT lag(n, -1) OVER (ORDER BY ts) AS n FROM a"), "later windows"),
        (back("SELECT lag(n) OVER (ORDER BY CAST(ts AS DATE)) AS n FROM a"), "later windows"),
        (back("SELECT lag(n) OVER (ORDER BY extract(second FROM ts)) AS n FROM a"), "later windows"),
        (back("SELECT lag(n) OVER (ORDER BY date_trunc('hour', ts), n) AS n FROM a"), "later windows"),
        (
            windowed(
                "SELECT lag(n) OVER (ORDER BY ts) AS n FROM a",
                json!({"slide": "30s", "lookback": "1h"}),
            ),
            "later windows",
        ),
        (windowed(SUMS, json!({"size": "1d", "slide": "1s"})), "3600 times its slide"),
    ];
    for (at, (stream, cause)) in cases.into_iter().enumerate() {
        let message = refusal(attempt(&pool, 0, "wrong", &format!("wrong-{at}"), &stream)).await;
        assert!(message.contains(cause), "{stream}\n{message}");
    }
    let view = rows("CREATE TEMPORARY VIEW v AS SELECT n FROM a; SELECT * FROM v");
    let _right = follow(attempt(&pool, 0, "right", "right", &view)).await;
}
