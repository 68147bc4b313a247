//! Each operator gives the same answer when it spills as when it has all the memory that it needs.

use serde_json::json;
use tonic::Code;

use crate::support::{Client, Pool, eventually, table};

/// `pad` makes 120,000 rows outgrow the 16 MiB that the user `student` may have. `few` has long runs of ties, `skew` is
/// mostly one value, and `maybe` is NULL in long stretches.
const FILL: &str = "INSERT INTO big SELECT n, n * 7919 % 30011, n / 50000, CASE WHEN n % 10 = 0 THEN n ELSE 7 END,
    CASE WHEN n % 40000 < 900 THEN n % 13 END, CAST(n * 31 % 1009 AS DOUBLE) / 4, lpad(CAST(n AS VARCHAR), 150, 'x')
    FROM range(120000) r(n)";

struct Users {
    pool: Pool,
    unlimited: Client,
    limited: Client,
}

impl Users {
    async fn start() -> Self {
        let columns = "id BIGINT, k BIGINT, few BIGINT, skew BIGINT, maybe BIGINT, x DOUBLE, pad VARCHAR";
        let big = table("big", columns, json!([{"column": "id", "type": "Hash", "buckets": 6}]), &[]);
        let pool = Pool::configured(2, vec![big], |config| config.memory_bytes = 8 << 30).await;
        let (mut unlimited, limited) =
            (pool.client(0).await, pool.client(0).await.with("authorization", "Bearer student"));
        unlimited.rows(FILL).await;
        Self { pool, unlimited, limited }
    }

    async fn spilled(&self) -> f64 {
        self.pool.metric(0, "dorsal_spilled_bytes_total").await
            + self.pool.metric(1, "dorsal_spilled_bytes_total").await
    }

    async fn agree(&mut self, sql: &str) {
        let before = self.spilled().await;
        let expected = self.unlimited.rows(sql).await;
        assert_eq!(self.spilled().await, before, "{sql} spilled with no limit");
        assert_eq!(self.limited.rows(sql).await, expected, "{sql}");
        assert!(self.spilled().await > before, "{sql} did not spill");
    }
}

#[tokio::test]
async fn sorts_and_large_limits() {
    let mut users = Users::start().await;
    for sql in [
        "SELECT id, pad FROM big ORDER BY x DESC, maybe NULLS FIRST, id LIMIT 5 OFFSET 100000",
        "SELECT sum(id), max(pad) FROM (SELECT * FROM big ORDER BY pad DESC LIMIT 90000)",
        // Ties keep the order of the inner sort.
        "SELECT id, pad FROM (SELECT * FROM big ORDER BY id DESC LIMIT 119000) ORDER BY few OFFSET 118995",
        "CREATE TEMPORARY TABLE copy AS SELECT * FROM big; INSERT INTO copy SELECT * FROM copy;
         SELECT count(*), sum(id), max(pad) FROM copy",
    ] {
        users.agree(sql).await;
    }
}

#[tokio::test]
async fn joins_of_every_kind() {
    let mut users = Users::start().await;
    let totals = "count(*), count(a.id), count(b.id), sum(a.id), sum(b.id), max(a.pad), min(b.pad)";
    for join in [
        "JOIN big b ON a.id = b.k + 100000",
        "LEFT JOIN big b ON a.id = b.k AND a.x < b.x",
        "FULL JOIN big b ON a.pad = b.pad AND a.id + b.id < 1000",
        "ASOF JOIN big b MATCH_CONDITION (a.id > b.id) ON a.k = b.k",
        "ASOF JOIN big b MATCH_CONDITION (a.id * 2 <= b.id) ON a.few = b.few",
        "ASOF JOIN big b MATCH_CONDITION (a.id >= b.id + CASE WHEN b.x > 9 THEN 3 END)",
    ] {
        users.agree(&format!("SELECT {totals} FROM big a {join}")).await;
    }
    for condition in [
        "pad IN (SELECT pad FROM big WHERE id % 5 > 0)",
        "pad NOT IN (SELECT pad FROM big WHERE id % 5 > 0)",
        "nullif(pad, lpad('5', 150, 'x')) NOT IN (SELECT pad FROM big WHERE id % 5 > 0)",
        "(pad IN (SELECT CASE WHEN id > 9 THEN pad END FROM big)) IS NULL",
        "NOT EXISTS (SELECT 1 FROM big b WHERE b.pad = a.pad AND b.x + a.x > 100)",
    ] {
        users.agree(&format!("SELECT count(*), sum(id) FROM big a WHERE {condition}")).await;
    }
}

#[tokio::test]
async fn joins_that_partitioning_cannot_divide() {
    let mut users = Users::start().await;
    // Each side has 200 rows of 100 kB.
    let side = "(SELECT id, skew, repeat(pad, 700) AS body FROM big WHERE id < 200 ORDER BY id LIMIT 200)";
    let totals =
        "count(*), count(a.id), count(b.id), sum(a.id * 3 + b.id), sum(length(a.body)), sum(length(b.body))";
    for condition in ["a.skew = b.skew AND a.id + b.id IN (1, 300)", "a.id + b.id IN (1, 300)"] {
        let [a, b] = ["a", "b"].map(|name| format!("{side} {name}"));
        users.agree(&format!("SELECT {totals} FROM {a} FULL JOIN {b} ON {condition}")).await;
    }
}

#[tokio::test]
async fn band_joins_with_and_without_pairs() {
    let mut users = Users::start().await;
    for keys in ["a.skew = b.skew AND", ""] {
        let band = format!("{keys} b.id BETWEEN a.id - 2 AND a.id AND b.id >= a.k");
        users
            .agree(&format!(
                "SELECT count(*), count(b.id), max(a.pad || b.pad) FROM big a LEFT JOIN big b ON {band}"
            ))
            .await;
        let totals = format!(
            "SELECT a.id, a.pad, count(*) AS n, sum(length(b.pad) + b.k) AS total FROM big a
             LEFT JOIN big b ON {keys} b.id BETWEEN a.id - 40000 AND a.id - 50 GROUP BY 1, 2"
        );
        users
            .agree(&format!("SELECT count(*), sum(n), sum(total), count(total), max(pad) FROM ({totals})"))
            .await;
    }
}

#[tokio::test]
async fn aggregates_with_many_groups_or_many_values() {
    let mut users = Users::start().await;
    for sql in [
        "SELECT count(*), sum(n), max(total), min(pad) FROM (SELECT pad, count(*) AS n, sum(x) AS total FROM big GROUP BY pad)",
        "SELECT count(*), sum(length(joined)) FROM (SELECT string_agg(pad, ',') AS joined FROM big GROUP BY k)",
        "SELECT count(DISTINCT pad), count(DISTINCT k), sum(DISTINCT x), avg(x), median(x) FROM big",
        "SELECT maybe, count(DISTINCT pad) FILTER (WHERE k > 5), count(DISTINCT 100 / k) FILTER (WHERE k > 0), count(*),
            median(x), percentile_cont(0.37) WITHIN GROUP (ORDER BY x DESC), median(x) FILTER (WHERE maybe = 3)
         FROM big GROUP BY maybe ORDER BY maybe",
    ] {
        users.agree(sql).await;
    }
}

#[tokio::test]
async fn windows_over_a_partition_that_does_not_fit() {
    let mut users = Users::start().await;
    let calls = [
        ("ORDER BY few", "rank()|dense_rank()|percent_rank() * 119999|cume_dist() * 120000|sum(x)"),
        ("ORDER BY k DESC", "rank()|dense_rank()|count(*)"),
        (
            "PARTITION BY id < 100000 ORDER BY id",
            "row_number()|ntile(7)|lag(id, 20000, 5)|lead(maybe, 2) IGNORE NULLS",
        ),
        ("ORDER BY id", "last_value(maybe) IGNORE NULLS|nth_value(x, 3)"),
        ("ORDER BY id", "arg_max(id, x)|sum(x)"),
        ("ORDER BY id", "ema(x, 9)"),
        ("ORDER BY id ROWS BETWEEN 30000 PRECEDING AND 5 FOLLOWING", "sum(x)|first_value(k)|min(k)"),
        ("ORDER BY k RANGE BETWEEN 10 FOLLOWING AND UNBOUNDED FOLLOWING", "sum(x)|max(id)|arg_min(id, id)"),
        ("ORDER BY k GROUPS BETWEEN UNBOUNDED PRECEDING AND 3 PRECEDING", "count(maybe)|bit_or(id)"),
        ("", "sum(x)|count(DISTINCT k)|median(x)"),
    ];
    for (window, calls) in calls {
        let calls = calls.split('|').map(|call| match call.split_once(" * ") {
            Some((call, factor)) => format!("{call} OVER w * {factor}"),
            None => format!("{call} OVER w"),
        });
        let (columns, sums): (Vec<_>, Vec<_>) = calls
            .enumerate()
            .map(|(at, call)| {
                (
                    format!("{call} AS c{at}"),
                    format!("count(c{at}), sum(CAST(round(c{at} * 4) AS BIGINT) * (id % 101))"),
                )
            })
            .unzip();
        let rows = format!("SELECT id, pad, {} FROM big WINDOW w AS ({window})", columns.join(", "));
        users.agree(&format!("SELECT max(pad), {} FROM ({rows})", sums.join(", "))).await;
    }
}

#[tokio::test]
async fn a_broadcast_that_is_larger_than_its_estimate() {
    let mut users = Users::start().await;
    let small = "(SELECT id, repeat(pad, 500) AS body FROM big WHERE id % 3 = 0 ORDER BY id LIMIT 300)";
    let sql =
        format!("SELECT count(*), sum(a.id), sum(length(b.body)) FROM big a JOIN {small} b ON a.k = b.id");
    assert!(users.limited.rows(&format!("EXPLAIN {sql}")).await.concat().contains("Broadcast"));
    users.agree(&sql).await;
}

#[tokio::test]
async fn a_job_that_outgrows_the_spill_space_fails_alone() {
    let pool = Pool::configured(1, Vec::new(), |config| config.max_spill_bytes = Some(16 << 20)).await;
    let mut client = pool.client(0).await.with("authorization", "Bearer student");
    let rows = "SELECT value AS n, lpad(CAST(value AS VARCHAR), 200, 'x') AS pad FROM range(300000)";
    // DataFusion's operator runs the second query.
    for sql in [
        format!("{rows} ORDER BY pad DESC"),
        format!("SELECT pad, count(*) FROM ({rows}) GROUP BY ROLLUP (pad)"),
    ] {
        let error = client.error(&sql).await;
        assert_eq!(error.code(), Code::ResourceExhausted, "{error}");
        assert!(error.message().contains("spill space"), "{error}");
    }
    eventually(async || (pool.metric(0, "dorsal_spill_bytes").await == 0.0).then_some(())).await;
}
