//! Statements whose plans or values grow far beyond their text.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use dorsal_model::Table;
use serde_json::json;
use tonic::Code;

use crate::support::{Client, Pool, table};

async fn start() -> (Pool, Client) {
    let levels = json!([{"column": "k", "type": "Hash", "buckets": 2}]);
    let tables = vec![table("t", "k BIGINT, s VARCHAR, v DOUBLE", levels, &[])];
    let pool = Pool::configured(2, tables, |config| config.memory_bytes = 256 << 20).await;
    let mut client = pool.client(0).await;
    client.rows("INSERT INTO t SELECT value, 's' || value % 10, nullif(value % 7, 0) FROM range(2000)").await;
    (pool, client)
}

fn nested(depth: usize, innermost: &str, wrap: impl Fn(String, usize) -> String) -> String {
    (0..depth).fold(innermost.into(), wrap)
}

/// `WITH` queries up to `last`, each of which reads the one before as `{}`.
fn chain(length: usize, first: &str, step: &str) -> String {
    let steps =
        (1..=length).map(|at| format!(", c{at} AS ({})", step.replace("{}", &format!("c{}", at - 1))));
    format!("WITH c0 AS ({first}){}, last AS (SELECT * FROM c{length})", steps.collect::<String>())
}

#[tokio::test]
async fn nesting_and_chains_do_not_multiply_the_plan() {
    let (_pool, mut client) = start().await;
    let coalesced = nested(40, "v", |inner, at| format!("coalesce({inner}, v + {at})"));
    let cases = chain(30, "SELECT v FROM t", "SELECT CASE WHEN v > 3 THEN v - 1 ELSE v END AS v FROM {}");
    let joins = chain(24, "SELECT k FROM t WHERE k < 9", "SELECT a.k FROM {} a JOIN {} b ON a.k = b.k");
    let scalars =
        chain(12, "SELECT k FROM t WHERE k < 20", "SELECT k FROM {} WHERE k < (SELECT max(k) FROM {})");
    let branches = (0..300).map(|k| format!("SELECT k FROM t WHERE k = {k}")).collect::<Vec<_>>();
    let ranges =
        (0..1500).map(|k| format!("(s = 's{}' AND k BETWEEN {k} AND {k} + 3)", k % 10)).collect::<Vec<_>>();
    for (sql, expected) in [
        (format!("SELECT count({coalesced}) FROM t"), "1714"),
        // The last operand divides by zero only in rows where the first is not NULL.
        (format!("SELECT count(coalesce({coalesced}, 7 / (k - 1))) FROM t"), "2000"),
        (
            format!("SELECT count({}) FROM t", nested(40, "v", |inner, _| format!("ifnull({inner}, v)"))),
            "1714",
        ),
        (
            format!(
                "SELECT sum({}) FROM t",
                nested(24, "k", |inner, at| format!("CASE WHEN k > {at} THEN {inner} + 1 END"))
            ),
            "2046148",
        ),
        (
            format!(
                "SELECT sum({}) FROM t",
                nested(24, "k", |inner, _| format!("CASE WHEN {inner} > 9 THEN k ELSE 0 END"))
            ),
            "1998955",
        ),
        (format!("{cases} SELECT count(*) FROM last WHERE v = 3"), "1142"),
        (format!("{joins} SELECT sum(k) FROM last"), "36"),
        (format!("{scalars} SELECT sum(k) FROM last"), "28"),
        (format!("SELECT sum({} - 0.5 + v) FROM t", vec!["k + k * 2 - k"; 50].join(" + ")), "171376638.0"),
        (format!("SELECT sum(k) FROM ({})", branches.join(" UNION ALL ")), "44850"),
        (
            format!(
                "SELECT count(*) FROM ({} UNION SELECT 5)",
                vec!["SELECT k % 6 FROM t"; 50].join(" UNION ")
            ),
            "6",
        ),
        (format!("SELECT count(*) FROM t WHERE {}", ranges.join(" OR ")), "1500"),
    ] {
        assert_eq!(client.rows(&sql).await, [expected], "{}", &sql[..80]);
    }
}

#[tokio::test]
async fn what_would_still_multiply_is_refused() {
    let (_pool, mut client) = start().await;
    let between = nested(30, "k", |inner, _| format!("CAST({inner} BETWEEN 1 AND k AS BIGINT)"));
    let views =
        (1..30).map(|at| format!("CREATE TEMPORARY VIEW v{at} AS FROM v{0} UNION ALL FROM v{0};", at - 1));
    for (sql, cause) in [
        (format!("SELECT 9223372036854775000{} FROM t", " + k".repeat(64)), "Overflow"),
        (format!("SELECT {between} FROM t"), "nests BETWEEN"),
        (
            format!("CREATE TEMPORARY VIEW v0 AS SELECT 1; {} FROM v29", views.collect::<String>()),
            "20000 steps",
        ),
        (
            format!("SELECT {}", nested(30, "1", |inner, _| format!("(SELECT {inner})"))),
            "nested more than 16 deep",
        ),
        (format!("SELECT 1 FROM t GROUP BY CUBE ({})", vec!["k"; 30].join(", ")), "12 keys at most"),
        (format!("SELECT {} FROM t", vec!["v"; 5000].join(" + ")), "chains more than"),
    ] {
        client.refuses(&sql, cause).await;
    }
}

#[tokio::test]
async fn large_values_are_built_a_few_rows_at_a_time() {
    let (_pool, mut client) = start().await;
    // Each would take 200 MB or more for all its rows at once.
    for (sql, expected) in [
        ("SELECT sum(length(repeat('x', 100000 + k))) FROM t", "201999000"),
        ("SELECT sum(length(repeat('x', 100000 + value))) FROM range(2000)", "201999000"),
        ("SELECT count(*) FROM range(2000) WHERE length(repeat('x', 100000 + value)) % 2 = 0", "1000"),
        (
            &format!(
                "SELECT sum(length(concat({}))) FROM (SELECT repeat(s, 500 + k % 2) AS b FROM t LIMIT 2000)",
                vec!["b"; 100].join(", ")
            ),
            "200200000",
        ),
        (
            "SELECT sum(levenshtein(s, 'ss3é')), count(levenshtein(NULL, s)), levenshtein('kitten', 'sitting') FROM t",
            "5800|0|3",
        ),
        ("SELECT sum(length(s || repeat('x', 100000))) FROM t", "200004000"),
        ("SELECT count(DISTINCT body) FROM (SELECT repeat(s, 50000) AS body FROM t)", "10"),
        ("SELECT count(*) FROM (SELECT unnest(range(k, k + 13000)) FROM t)", "26000000"),
        (
            "SELECT sum(length(a)) FROM (SELECT repeat('x', 99999 + value) AS a, unnest(range(3000)) FROM range(1, 2))",
            "300000000",
        ),
        (
            "SELECT max(cardinality(a)) FROM (SELECT array_agg(value) OVER (ORDER BY value) AS a FROM range(7500))",
            "7500",
        ),
    ] {
        assert_eq!(client.rows(sql).await, [expected], "{sql}");
    }
}

#[tokio::test]
async fn a_value_that_cannot_fit_fails_before_it_is_built() {
    let (_pool, mut client) = start().await;
    for value in [
        "repeat(s, 1000000000)",
        "repeat('x', 2000000000)",
        "lpad(s, 1000000000)",
        "rpad(s, 1000000000, 'ab')",
        "replace(repeat(s, 50000), 's', repeat('y', 50000))",
        "regexp_replace(repeat(s, 50000), '.', repeat('y', 50000), 'g')",
        "range(k, 9000000000)",
        "generate_series(TIMESTAMP '2000-01-01', TIMESTAMP '2100-01-01', INTERVAL '1 second')",
        "array_repeat(s, 1000000000)",
        "array_resize([k], 1000000000)",
        "array_to_string(range(k + 50000), repeat(s, 50000))",
    ] {
        let error = client.error(&format!("SELECT {value} FROM t")).await;
        assert_eq!(error.code(), Code::ResourceExhausted, "{value}: {error}");
    }
    let doubling =
        "WITH RECURSIVE r(s) AS (SELECT 'x' UNION ALL SELECT s || s FROM r) SELECT max(length(s)) FROM r";
    assert_eq!(client.error(doubling).await.code(), Code::ResourceExhausted);
}

#[tokio::test]
async fn wide_rows_can_be_read_and_deleted_by_a_worker_with_less_memory() {
    let news = table("news", "id BIGINT, body VARCHAR", json!([]), &[]);
    let memory = Arc::new(AtomicU64::new(8 << 30));
    let at_boot = memory.clone();
    let mut pool = Pool::configured(1, vec![Table { replication_factor: 1, ..news }], move |config| {
        config.memory_bytes = at_boot.load(Relaxed);
    })
    .await;
    let insert =
        "INSERT INTO news SELECT value, repeat(CAST(value + 1000000000 AS VARCHAR), 3000) FROM range(3000)";
    pool.client(0).await.rows(insert).await;
    assert_eq!(pool.files(0, "segments").len(), 1);

    pool.kill(0);
    memory.store(128 << 20, Relaxed);
    pool.boot(0).await;
    pool.until_all_answer().await;
    let mut client = pool.client(0).await;
    assert_eq!(client.rows("DELETE FROM news WHERE id = 5").await, ["1"]);
    let check = "SELECT count(*) FROM news WHERE right(body, 10) = CAST(id + 1000000000 AS VARCHAR)";
    assert_eq!(client.rows(check).await, ["2999"]);
    client.rows(insert).await;
    assert_eq!(client.rows(check).await, ["5999"]);
}
