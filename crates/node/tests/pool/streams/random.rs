//! Random appends, corrections, compaction, retention and crashes, under a chain of streams.

use std::time::Duration;

use dorsal_model::{Keep, Key, Retention, Table};
use fastrand::Rng;
use serde_json::{Value, json};

use super::{Following, attempt, follow, readings, until_idle};
use crate::support::{Client, Pool, table};

const HOUR: &str = "date_bin('1 hour', ts)";
/// The rows are from the last ten days, and retention takes those of this many days ago and before.
const DAYS_KEPT: [u32; 2] = [8, 6];

fn tables(days: Option<u32>) -> Vec<Table> {
    let levels = json!([{"column": "device", "type": "Hash", "buckets": 2}]);
    let source = Table {
        key: Some(Key { columns: vec!["ts".into(), "device".into()], keep: Keep::Last }),
        retention: days.map(|days| Retention { column: "ts".into(), days }),
        ..table("a", "ts TIMESTAMP, device VARCHAR, n BIGINT", levels, &["ts"])
    };
    vec![source, readings("odd"), readings("hours"), readings("days"), readings("moving")]
}

/// Each stream, with the query over `a` that gives the same rows.
fn chain(rng: &mut Rng) -> Vec<(Value, String)> {
    let sums = |from: &str, into: &str, size: &str, rng: &mut Rng| {
        let sql = format!("SELECT window_start AS ts, device, sum(n) AS n FROM {from} GROUP BY 1, 2");
        let window =
            json!({"column": "ts", "size": size, "idle": "30ms", "lateness": rng.choice(["0s", "3h"])});
        json!({"table": from, "into": into, "sql": sql, "window": window, "emit": rng.choice(["OnClose", "Live"])})
    };
    let moving = "SELECT ts, device, sum(n) OVER (PARTITION BY device ORDER BY ts RANGE INTERVAL '5 hours' PRECEDING) AS n FROM a";
    let window = json!({"column": "ts", "size": "2h", "lookback": "5h", "idle": "30ms"});
    let odd = "SELECT * FROM a WHERE n % 2 = 1";
    vec![
        (json!({"table": "a", "into": "odd", "sql": odd}), odd.into()),
        (
            sums("odd", "hours", "1h", rng),
            format!("SELECT {HOUR} AS ts, device, sum(n) FROM ({odd}) GROUP BY 1, 2"),
        ),
        (
            sums("hours", "days", "1d", rng),
            format!("SELECT date_bin('1 day', ts) AS ts, device, sum(n) FROM ({odd}) GROUP BY 1, 2"),
        ),
        (json!({"table": "a", "into": "moving", "sql": moving, "window": window}), moving.into()),
    ]
}

fn change(rng: &mut Rng, today: &str) -> String {
    let time = |rng: &mut Rng| format!("TIMESTAMP '{today}' - INTERVAL '{} minutes'", rng.u32(1..480) * 30);
    let mut rows = || {
        let rows =
            (0..rng.usize(1..12)).map(|_| format!("({}, 'd{}', {})", time(rng), rng.u8(..4), rng.u8(..)));
        rows.collect::<Vec<_>>().join(", ")
    };
    let (rows, some) = (rows(), format!("n % 5 = {}", rng.u8(..5)));
    match rng.u8(..10) {
        0 => format!("DELETE FROM a WHERE {some}"),
        1 => format!("DELETE FROM a WHERE device = 'd{}' AND ts > {}", rng.u8(..4), time(rng)),
        2 | 3 => format!("UPDATE a SET n = n + 1 WHERE {some}"),
        4 => {
            format!("INSERT OVERWRITE a SELECT ts + INTERVAL '30 minutes', device, n FROM a WHERE NOT {some}")
        }
        _ => format!("INSERT INTO a VALUES {rows}"),
    }
}

async fn start(pool: &Pool, chain: &[(Value, String)]) -> Vec<Following> {
    let mut streams = Vec::new();
    for (stream, _) in chain {
        let name = stream["into"].as_str().unwrap();
        streams.push(follow(attempt(pool, 1, name, name, stream)).await);
    }
    streams
}

/// Compares the windows that retention cannot have touched.
async fn compare(pool: &Pool, client: &mut Client, chain: &[(Value, String)], since: &str, seed: u64) {
    until_idle(pool).await;
    for (stream, batch) in chain {
        let recent = |rows: &str| format!("SELECT * FROM ({rows}) WHERE ts >= {since} ORDER BY 1, 2, 3");
        let output = client.rows(&recent(&format!("SELECT * FROM {}", stream["into"]))).await;
        assert_eq!(output, client.rows(&recent(batch)).await, "seed {seed}: {stream}");
    }
}

async fn run(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let batch_rows = rng.choice([3, 1000]).unwrap();
    let mut pool = Pool::configured(2, tables(None), move |config| {
        (config.settle, config.stream_batch_rows) = (Duration::from_millis(30), batch_rows);
    })
    .await;
    let (chain, mut client) = (chain(&mut rng), pool.client(0).await);
    let today = client.rows("SELECT current_date").await.remove(0);
    let (mut streams, mut since) = (start(&pool, &chain).await, "TIMESTAMP '1970-01-01'".to_owned());
    for days in DAYS_KEPT.map(Some).into_iter().chain([None]) {
        for _ in 0..15 {
            client.rows(&change(&mut rng, &today)).await;
            if rng.u8(..12) == 0 {
                streams.clear();
                pool.kill(1);
                pool.boot(1).await;
                pool.until_all_answer().await;
                client.rows(&change(&mut rng, &today)).await;
                streams = start(&pool, &chain).await;
            }
        }
        compare(&pool, &mut client, &chain, &since, seed).await;
        let Some(days) = days else { break };
        let all =
            "SELECT * FROM odd UNION ALL SELECT * FROM days UNION ALL SELECT * FROM moving ORDER BY 1, 2, 3";
        let before = client.rows(all).await;
        pool.apply(tables(Some(days)));
        pool.node(0).expire_rows().await.unwrap();
        until_idle(&pool).await;
        assert_eq!(client.rows(all).await, before, "seed {seed}: retention has changed the output");
        // A test that runs past midnight loses one more day.
        since = format!("TIMESTAMP '{today}' - INTERVAL '{} days'", days - 2);
    }
}

/// `STREAM_SEEDS=200` tries more.
#[tokio::test]
async fn each_output_equals_its_batch_query() {
    for seed in 0..std::env::var("STREAM_SEEDS").map_or(3, |seeds| seeds.parse().unwrap()) {
        run(seed).await;
    }
}
