//! What `EXPLAIN` says runs where.

use serde_json::json;

use crate::support::{Client, Pool, insert_trades, outline, table, trades};

async fn pool() -> (Pool, Client) {
    let names = table("names", "symbol VARCHAR, name VARCHAR", json!([]), &[]);
    let pool = Pool::start(3, vec![trades(), names]).await;
    let mut client = pool.client(0).await;
    client.rows(&insert_trades(0, 3000)).await;
    client.rows("INSERT INTO names VALUES ('S1', 'one'), ('S2', 'two')").await;
    (pool, client)
}

#[tokio::test]
async fn the_largest_correct_fragment_runs_beside_the_data() {
    let (_pool, mut client) = pool().await;
    for (sql, expected) in [
        (
            "SELECT flag, sum(size * 2) FROM trades WHERE price > 1 GROUP BY 1",
            "Merge < Subtasks: 18 < Partial aggregate < Filter < Scan",
        ),
        (
            "SELECT symbol, count(DISTINCT day), median(price) FROM trades GROUP BY 1",
            "Subtasks: 6 < Aggregate < Scan",
        ),
        (
            "SELECT count(DISTINCT symbol) FROM trades",
            "AggregateExec < Subtasks: 6 < Partial aggregate < Aggregate < Scan",
        ),
        (
            "SELECT symbol, day, wavg(price, size), arg_max(id, price), last(id ORDER BY ts) FROM trades GROUP BY 1, 2",
            "Subtasks: 18 < Aggregate < Scan",
        ),
        ("SELECT id FROM trades ORDER BY price LIMIT 3", "Top 3 < Subtasks: 18 < Top 3 < Scan"),
        (
            "SELECT ema(price, 9) OVER w, lag(size) IGNORE NULLS OVER w, rank() OVER w,
                    avg(price) FILTER (WHERE size > 1) OVER (w RANGE INTERVAL '1 hour' PRECEDING)
             FROM trades WINDOW w AS (PARTITION BY symbol ORDER BY ts)",
            "Subtasks: 6 < Window < Sort < Scan",
        ),
        (
            "SELECT rank() OVER (PARTITION BY day ORDER BY ts) FROM trades",
            "Window < Sort < Subtasks: 18 < Scan",
        ),
        (
            "SELECT b.id FROM trades a JOIN trades b ON a.symbol = b.symbol AND a.day = b.day",
            "Subtasks: 18 < Inner join < Scan < Scan",
        ),
        (
            "SELECT b.id FROM trades a ASOF JOIN trades b MATCH_CONDITION (a.ts > b.ts) ON a.symbol = b.symbol",
            "Subtasks: 6 < As-of join < Scan < Scan",
        ),
        (
            "SELECT name FROM trades LEFT JOIN names USING (symbol)",
            "Subtasks: 18 < Left join < Scan < Broadcast from the coordinator < Subtasks: 1 < Scan",
        ),
        (
            "SELECT name, id FROM names LEFT JOIN trades USING (symbol)",
            "Left join < The rows that were broadcast < Subtasks: 18 < RightSemi join < Broadcast from the coordinator < Subtasks: 1 < Scan < Scan",
        ),
        (
            "SELECT id FROM trades WHERE day = (SELECT max(day) FROM trades)",
            "Subtasks: 6 < Filter < Scan < Subquery < AggregateExec < Subtasks: 18 < Partial aggregate < Leading 1 < Scan",
        ),
    ] {
        assert_eq!(outline(&mut client, sql).await, expected, "{sql}");
    }
}

#[tokio::test]
async fn keys_and_ranges_prune() {
    let (_pool, mut client) = pool().await;
    for (condition, partitions) in [
        ("symbol = 'S7'", 3),
        ("symbol = 'S7' AND day = '2024-03-02'", 1),
        ("day IN ('2024-03-01', '2024-03-03')", 12),
        ("ts >= '2024-03-03'", 6),
        ("price > 125", 0),
        ("symbol = 'S7' OR size = 1", 18),
    ] {
        let plan = client.rows(&format!("EXPLAIN SELECT id FROM trades WHERE {condition}")).await.remove(1);
        assert!(
            plan.contains(&format!("partitions={partitions}, pruned={}", 18 - partitions)),
            "{condition}\n{plan}"
        );
    }
}

#[tokio::test]
async fn analyze_tells_what_each_worker_did() {
    let (_pool, mut client) = pool().await;
    let rows = client.rows("EXPLAIN ANALYZE SELECT symbol, sum(id) FROM trades GROUP BY 1").await;
    let workers: Vec<_> = rows[1].lines().filter(|line| line.contains("· worker-")).collect();
    let total = |name: &str| -> u64 {
        workers
            .iter()
            .map(|line| line.split_once(name).unwrap().1.split(',').next().unwrap().parse::<u64>().unwrap())
            .sum()
    };
    assert!(workers.len() > 1, "{}", rows[1]);
    assert_eq!(["subtasks=", "rows_scanned=", "rows_given="].map(total), [6, 3000, 41]);
    assert!(total("bytes_scanned=") > 3000 * 8 && total("bytes_given=") < 41 * 30, "{}", rows[1]);
    assert!(rows[2].starts_with("totals|rows=41, planning="), "{}", rows[2]);
}

#[tokio::test]
async fn a_large_segment_is_shared_among_subtasks_and_each_row_counts_once() {
    let noise = table("noise", "id BIGINT, a DOUBLE, b DOUBLE, c DOUBLE, d DOUBLE, e DOUBLE", json!([]), &[]);
    let pool = Pool::configured(2, vec![noise], |config| config.memory_bytes = 8 << 30).await;
    let mut client = pool.client(0).await;
    let noise = ["random()"; 5].join(", ");
    client.rows(&format!("INSERT INTO noise SELECT value, {noise} FROM range(0, 500000)")).await;
    let totals = "SELECT count(*), sum(id) FROM noise";
    assert_eq!(pool.files(0, "segments").len(), 1);
    assert_eq!(outline(&mut client, totals).await, "AggregateExec < Subtasks: 2 < Partial aggregate < Scan");
    assert_eq!(client.rows(totals).await, ["500000|124999750000"]);
    assert_eq!(client.rows("DELETE FROM noise WHERE id % 400000 = 7").await, ["2"]);
    assert_eq!(client.rows(totals).await, ["499998|124999349986"]);
}
