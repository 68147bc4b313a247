//! Plans that skip work, and give the answers of those that do not.

use dorsal_node::Config;
use serde_json::json;

use crate::support::{Client, Pool, outline, table};

/// Customers have orders, and orders have items. Three customers are `rare`.
async fn shop() -> (Pool, Client) {
    shop_that_exchanges(Config::EXCHANGE_ROWS).await
}

async fn shop_that_exchanges(rows: usize) -> (Pool, Client) {
    let by = |column: &str| json!([{"column": column, "type": "Hash", "buckets": 8}]);
    let tables = vec![
        table("customers", "c BIGINT, kind VARCHAR", by("c"), &[]),
        table("orders", "o BIGINT, c BIGINT", by("o"), &[]),
        table("items", "o BIGINT, c BIGINT, price BIGINT", by("o"), &[]),
        table("picks", "o BIGINT", json!([]), &[]),
    ];
    let pool = Pool::configured(2, tables, move |config| config.exchange_rows = rows).await;
    let mut client = pool.client(0).await;
    let fill =
        "INSERT INTO customers SELECT n, CASE WHEN n < 3 THEN 'rare' ELSE 'k' || n END FROM range(90) r(n);
        INSERT INTO orders SELECT n, n % 90 FROM range(900) r(n);
        INSERT INTO items SELECT n / 4, n / 4 % 90, n * 37 % 101 FROM range(3600) r(n);
        INSERT INTO picks VALUES (5), (NULL)";
    client.rows(fill).await;
    (pool, client)
}

/// The tables in the logical plan, from the top down.
async fn scans(client: &mut Client, sql: &str) -> Vec<String> {
    let plan = client.rows(&format!("EXPLAIN {sql}")).await.remove(0);
    plan.split("TableScan: ").skip(1).map(|rest| rest.split_whitespace().next().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn joins_are_ordered_by_size_however_they_are_written() {
    let (_pool, mut client) = shop().await;
    let condition = "items.o = orders.o AND orders.c = customers.c AND kind = 'rare' AND price > orders.c";
    for tables in ["items, orders, customers", "customers, items, orders", "orders, customers, items"] {
        let sql = format!("SELECT count(*), sum(price) FROM {tables} WHERE {condition}");
        assert_eq!(scans(&mut client, &sql).await, ["items", "orders", "customers"], "{sql}");
        let expected = client.rows("SELECT count(*), sum(price) FROM items WHERE c < 3 AND price > c").await;
        assert_eq!(client.rows(&sql).await, expected, "{sql}");
    }
}

#[tokio::test]
async fn a_correlated_subquery_aggregates_only_the_keys_that_are_wanted() {
    let (_pool, mut client) = shop().await;
    let sql = |condition| {
        format!(
            "SELECT c, (SELECT count(*) FROM items WHERE items.c = customers.c AND price < c) FROM customers WHERE {condition} ORDER BY 1"
        )
    };
    let plain = "SELECT c, (SELECT count(*) FROM items WHERE items.c = customers.c AND price < c) FROM customers ORDER BY 1";
    assert_eq!(scans(&mut client, &sql("kind = 'rare'")).await, ["customers", "items", "customers"]);
    assert_eq!(scans(&mut client, plain).await, ["customers", "items"]);
    assert_eq!(client.rows(&sql("kind = 'rare'")).await, client.rows(plain).await[..3]);
}

#[tokio::test]
async fn a_table_is_thinned_before_its_join_with_a_large_side() {
    let sql = "SELECT count(*), sum(price) FROM items, orders, customers
        WHERE items.c = orders.c AND orders.c = customers.c AND kind = 'rare'";
    let [(_small, mut small), (_large, mut large)] = [shop().await, shop_that_exchanges(1).await];
    assert_eq!(scans(&mut small, sql).await, ["items", "orders", "customers"]);
    assert_eq!(scans(&mut large, sql).await, ["items", "customers", "orders", "customers"]);
    assert_eq!(large.rows(sql).await, small.rows(sql).await);
}

#[tokio::test]
async fn a_scan_skips_the_partitions_that_have_none_of_a_joins_keys() {
    let (_pool, mut client) = shop().await;
    for (sql, answer, rows_scanned) in [
        ("SELECT count(*) FROM items JOIN picks USING (o)", "4", 1..1000),
        ("SELECT count(*) FROM items WHERE o IN (SELECT o FROM picks WHERE o > 9)", "0", 0..1),
        ("SELECT count(*) FROM items LEFT JOIN picks USING (o)", "3600", 3600..3601),
        (
            "SELECT count(*) FROM items WHERE NOT EXISTS (SELECT FROM picks WHERE o = items.o)",
            "3596",
            3600..3601,
        ),
    ] {
        assert_eq!(client.rows(sql).await, [answer], "{sql}");
        let plan = client.rows(&format!("EXPLAIN ANALYZE {sql}")).await.remove(1);
        let outer = plan.split("Broadcast").next().unwrap().split("rows_scanned=").skip(1);
        let scanned: u32 = outer.map(|rest| rest.split(',').next().unwrap().parse::<u32>().unwrap()).sum();
        assert!(rows_scanned.contains(&scanned), "{plan}");
    }
}

/// `sorted` has long stretches of ascending times, with ties, in two segments for each partition. `t` has the same rows
/// in a temporary table, where no shortcut applies.
#[tokio::test]
async fn the_ends_of_sorted_segments_give_the_latest_rows_and_windows() {
    let by_host = json!([{"column": "host", "type": "Hash", "buckets": 2}]);
    let readings =
        table("sorted", "host VARCHAR, ts TIMESTAMP, n BIGINT, v BIGINT", by_host, &["host", "ts"]);
    let pool = Pool::start(2, vec![readings]).await;
    let mut client = pool.client(0).await;
    for half in 0..2 {
        let fill = format!(
            "INSERT INTO sorted SELECT 'h' || n % 9, to_timestamp_seconds(1709251200 + n / 27 * 20 - n % 9 * 700), n,
                CASE WHEN n < 39000 OR n % 9 > 3 THEN n * 31 % 97 END FROM range(40000) r(n) WHERE n / 1000 % 2 = {half}"
        );
        client.rows(&fill).await;
    }
    client.rows("DELETE FROM sorted WHERE host = 'h1' AND n > 39500; INSERT INTO sorted VALUES ('h2', NULL, -1, 5)").await;
    for (sql, is_thinned) in [
        ("SELECT DISTINCT ON (host) host, ts, n FROM t ORDER BY host, ts DESC, n", true),
        ("SELECT host, max(ts), last(n ORDER BY ts NULLS FIRST, n) FROM t GROUP BY 1 ORDER BY 1", true),
        (
            "SELECT host, arg_max(v, ts ORDER BY n), arg_max(n, ts ORDER BY n) FROM t GROUP BY 1 ORDER BY 1",
            true,
        ),
        ("SELECT host, min(ts) FROM t WHERE v = 3 GROUP BY 1 ORDER BY 1", true),
        (
            "SELECT host, n FROM t QUALIFY rank() OVER (PARTITION BY host ORDER BY ts DESC) <= 4 ORDER BY 1, 2",
            true,
        ),
        (
            "SELECT host, n FROM t QUALIFY dense_rank() OVER (PARTITION BY host ORDER BY ts) = 70 ORDER BY 1, 2",
            true,
        ),
        (
            "SELECT date_trunc('minute', ts) AS m, count(*), sum(v) FROM t GROUP BY 1 ORDER BY m DESC LIMIT 5",
            true,
        ),
        (
            "SELECT date_bin('1 hour', ts) AS h, host, count(*) FROM t GROUP BY 1, 2 ORDER BY 1, 2 LIMIT 9 OFFSET 3",
            true,
        ),
        ("SELECT host, min(ts), max(ts) FROM t GROUP BY 1 ORDER BY 1", false),
        (
            "SELECT date_trunc('minute', ts) AS m FROM t GROUP BY 1 HAVING count(*) > 70 ORDER BY m DESC LIMIT 5",
            false,
        ),
        (
            "SELECT date_trunc('hour', ts), host, sum(n) FROM t WHERE ts BETWEEN '2024-03-01 01:00' AND '2024-03-01 06:10' GROUP BY 1, 2 ORDER BY 1, 2",
            false,
        ),
    ] {
        let (stored, copied) =
            (sql.replace("FROM t", "FROM sorted"), "CREATE TEMPORARY TABLE t AS SELECT * FROM sorted");
        assert_eq!(outline(&mut client, &stored).await.contains("Leading"), is_thinned, "{sql}");
        let expected = client.rows(&format!("{copied}; {sql}")).await;
        assert!(!expected.is_empty(), "{sql}");
        assert_eq!(client.rows(&stored).await, expected, "{sql}");
    }
}

#[tokio::test]
async fn the_latest_row_by_subquery_reads_each_table_once() {
    let (_pool, mut client) = shop().await;
    let latest = "SELECT o FROM items WHERE c = orders.c AND o < orders.o ORDER BY o DESC LIMIT 1";
    for (sql, expected) in [
        (format!("SELECT count(*), sum(o - ({latest})) FROM orders"), "900|72900"),
        (
            format!(
                "SELECT count(*), sum(orders.o - l.o) FROM orders LEFT JOIN LATERAL ({latest}) l ON true"
            ),
            "900|72900",
        ),
        (
            format!(
                "SELECT count(*), sum(orders.o - l.o) FROM orders JOIN LATERAL ({latest}) l ON l.o >= 10"
            ),
            "800|72000",
        ),
    ] {
        assert_eq!(scans(&mut client, &sql).await, ["orders", "items"], "{sql}");
        assert_eq!(client.rows(&sql).await, [expected], "{sql}");
    }
}

#[tokio::test]
async fn a_join_on_a_range_searches_sorted_rows() {
    let (_pool, mut client) = shop().await;
    let mean = |of, on| format!("SELECT orders.o, avg({of}) FROM orders JOIN items i ON {on} GROUP BY 1");
    let latest = "SELECT (SELECT price FROM items WHERE c = orders.c AND o <= orders.o ORDER BY o DESC LIMIT 1) FROM orders";
    for (sql, expected) in [
        (mean("price", "i.c = orders.c AND i.o BETWEEN orders.o - 5 AND orders.o"), [true, true, false]),
        (mean("price", "abs(i.o - orders.o) < 5"), [true, true, false]),
        (mean("price - orders.c", "i.o < orders.o"), [true, false, false]),
        (mean("price", "i.o + orders.o < 5"), [false; 3]),
        ("SELECT count(*) FROM range(9) a(n) JOIN range(9) b(n) ON a.n < b.n".into(), [true, true, false]),
        (
            "SELECT m, sum(n) FROM (SELECT a.n AS m, b.n FROM range(9) a(n) LEFT JOIN range(9) b(n) ON a.n < b.n) GROUP BY m".into(),
            [true, true, false],
        ),
        (latest.into(), [false, false, true]),
    ] {
        let plan = client.rows(&format!("EXPLAIN {sql}")).await.remove(1);
        assert_eq!(
            ["band join", "without pairs", "As-of join"].map(|words| plan.contains(words)),
            expected,
            "{plan}"
        );
    }
}
