//! Splitting a query over partitions and workers never changes its answer.

use datafusion::prelude::{SessionConfig, SessionContext};
use serde_json::json;

use crate::support::{Pool, insert_trades, lines, table, trade_rows};

/// Each ends with an order in which no two different rows tie, or gives one row.
const QUERIES: &[&str] = &[
    "SELECT * FROM trades ORDER BY id",
    "SELECT count(*), count(size), sum(size), min(ts), max(symbol), avg(price) FROM trades",
    "SELECT count(*) FROM trades WHERE price > 60",
    "SELECT count(*), sum(size), max(ts) FROM trades WHERE day = '2024-03-09'",
    "SELECT count(*), sum(size) FROM trades WHERE price < 0",
    "SELECT day, count(*) FROM trades WHERE symbol = 'none' GROUP BY ROLLUP (day) ORDER BY 1",
    "SELECT day, count(*) FROM trades WHERE price < 0 GROUP BY ROLLUP (day) ORDER BY 1",
    "SELECT day, flag, grouping(flag), sum(size) FROM trades GROUP BY CUBE (day, flag) ORDER BY 1, 2, 3, 4",
    "SELECT flag, count(DISTINCT symbol), sum(DISTINCT size), median(price) FROM trades GROUP BY flag ORDER BY 1",
    "SELECT count(DISTINCT size) FROM trades",
    "SELECT DISTINCT size FROM trades ORDER BY 1 LIMIT 5",
    "SELECT count(*) FROM (SELECT DISTINCT size FROM trades LIMIT 5)",
    "SELECT DISTINCT ON (symbol) symbol, id FROM trades ORDER BY symbol, ts DESC, id",
    "SELECT symbol, max(id) FROM trades GROUP BY symbol ORDER BY 2 DESC LIMIT 3",
    "SELECT symbol, day, sum(size) FROM trades WHERE symbol = 'S7' GROUP BY symbol, day ORDER BY symbol, day",
    "SELECT symbol, sum(size) FROM trades WHERE symbol = 'S7' GROUP BY symbol ORDER BY symbol",
    "SELECT symbol, sum(size) FILTER (WHERE flag = 'odd') FROM trades GROUP BY 1 HAVING count(*) > 73 ORDER BY 1",
    "SELECT symbol, first_value(price ORDER BY ts), last_value(price ORDER BY ts) FROM trades GROUP BY 1 ORDER BY 1",
    "SELECT day, array_agg(id ORDER BY id DESC), string_agg(symbol, ',' ORDER BY id) FROM trades WHERE id < 20 GROUP BY 1 ORDER BY 1",
    "SELECT round(stddev(price), 6), round(corr(price, size), 6), bool_or(size > 11), bit_xor(id) FROM trades",
    "SELECT percentile_cont(0.75) WITHIN GROUP (ORDER BY price DESC), approx_distinct(symbol) FROM trades",
    "SELECT id FROM trades ORDER BY price * size DESC NULLS LAST, id LIMIT 7 OFFSET 5",
    "SELECT count(*) FROM (SELECT id FROM trades WHERE size > 3 LIMIT 10 OFFSET 4)",
    "SELECT count(*) FROM (SELECT id FROM trades OFFSET 2990)",
    "SELECT sum(id) FROM (SELECT * FROM trades ORDER BY id DESC LIMIT 100) WHERE size > 6",
    "SELECT id FROM trades WHERE price > (SELECT max(price) - 1 FROM trades) ORDER BY id",
    "SELECT sum(price - (SELECT min(price) FROM trades WHERE id > 2990)) FROM trades",
    "SELECT id FROM trades t WHERE price = (SELECT max(price) FROM trades WHERE symbol = t.symbol) ORDER BY id",
    "SELECT count(*) FROM trades WHERE id NOT IN (SELECT size FROM trades)",
    "SELECT count(*), count(b.id) FROM trades a LEFT JOIN trades b ON a.id = b.id + 1 AND b.flag = 'odd'",
    "SELECT count(*) FROM trades a, trades b WHERE a.id < 30 AND b.id < 30 AND a.price < b.price",
    "SELECT id, lag(price) OVER (PARTITION BY symbol ORDER BY ts) FROM trades WHERE symbol = 'S3' ORDER BY id",
    "SELECT id, sum(size) OVER (ORDER BY id ROWS 2 PRECEDING) FROM trades ORDER BY id LIMIT 9",
    "SELECT symbol FROM trades WHERE id < 30 EXCEPT SELECT symbol FROM trades WHERE id < 20 ORDER BY 1",
    "SELECT id FROM trades WHERE id < 2 UNION ALL SELECT id FROM trades WHERE id > 2997 ORDER BY 1 LIMIT 3",
    "WITH RECURSIVE c AS (SELECT 0 AS n UNION ALL SELECT id + 1 FROM c JOIN trades ON id = n AND n < 3) SELECT * FROM c ORDER BY 1",
    "SELECT date_bin('6 hours', ts), count(*) FROM trades WHERE CAST(ts AS TIME) > '00:20:00' GROUP BY 1 ORDER BY 1",
    "SELECT id, ts + INTERVAL '1 month', [id, size], named_struct('s', symbol) FROM trades WHERE id < 4 ORDER BY id",
    "SELECT count(*) FROM trades WHERE symbol = 'S1' OR day = '2024-03-02'",
    "SELECT count(*) FROM trades WHERE symbol = 'S1' OR size = 2",
    "SELECT count(*) FROM trades WHERE symbol IN ('S1', 'S2', 'S3', 'S4', NULL) AND day <> '2024-03-02'",
    "SELECT count(*) FROM trades WHERE symbol NOT IN ('S1', 'S2', 'S3', 'S4')",
    "SELECT count(*) FROM trades WHERE symbol BETWEEN 'S2' AND 'S3' AND '2024-03-02' <= day",
    "SELECT count(*) FROM trades WHERE lower(symbol) = 's1' OR symbol LIKE 'S2_' OR symbol ~ '^S3'",
    "SELECT count(*) FROM trades WHERE flag IS DISTINCT FROM 'odd' AND id >= 1499 AND 1501 > id",
];

#[tokio::test]
async fn a_percentile_of_values_that_seldom_repeat() {
    let pool = Pool::start(1, Vec::new()).await;
    let sql = "SELECT median(x), percentile_cont(0.25) WITHIN GROUP (ORDER BY x) FROM t";
    let rows =
        "CREATE TEMPORARY TABLE t AS SELECT CAST(value * 7919 % 10000 AS DOUBLE) AS x FROM range(10000)";
    assert_eq!(pool.client(0).await.rows(&format!("{rows}; {sql}")).await, ["4999.5|2499.75"]);
}

#[tokio::test]
async fn three_workers_agree_with_plain_datafusion_on_one_table() {
    let pool = Pool::start(3, vec![crate::support::trades()]).await;
    // Two writes, so that each partition has two segments.
    pool.client(0).await.rows(&insert_trades(0, 1500)).await;
    pool.client(1).await.rows(&insert_trades(1500, 3000)).await;
    let plain = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1));
    plain.sql(&format!("CREATE TABLE trades AS {}", trade_rows(0, 3000))).await.unwrap();

    let mut client = pool.client(2).await;
    for sql in QUERIES {
        let expected = lines(&plain.sql(sql).await.unwrap().collect().await.unwrap());
        assert_eq!(client.rows(sql).await, expected, "{sql}");
    }
}

#[tokio::test]
async fn every_type_comes_back_exactly_and_can_be_a_key() {
    let cases = [
        ("BOOLEAN", "true", "true"),
        ("SMALLINT", "-32768", "-32768"),
        ("INTEGER", "2147483647", "2147483647"),
        ("BIGINT", "'-9223372036854775808'", "-9223372036854775808"),
        ("REAL", "0.1", "0.1"),
        ("DOUBLE", "'NaN'", "NaN"),
        (
            "DECIMAL(38,4)",
            "'-1234567890123456789012345678901234.5678'",
            "-1234567890123456789012345678901234.5678",
        ),
        ("VARCHAR", "'żółw'", "żółw"),
        ("BYTEA", "X'00ff'", "00ff"),
        ("DATE", "'1969-12-31'", "1969-12-31"),
        ("TIME", "'23:59:59.999999999'", "23:59:59.999999999"),
        ("TIMESTAMP", "'2024-03-01 10:00:00.000000001'", "2024-03-01T10:00:00.000000001"),
        ("TIMESTAMPTZ", "'2024-03-01 10:00:00.000000001+02:00'", "2024-03-01T08:00:00.000000001Z"),
    ];
    let levels = json!([{"column": "k", "type": "Value"}, {"column": "k", "type": "Hash", "buckets": 5}]);
    let tables = cases.iter().enumerate().map(|(at, (kind, ..))| {
        table(&format!("t{at}"), &format!("k {kind}, v {kind}"), levels.clone(), &["v"])
    });
    let pool = Pool::start(3, tables.collect()).await;
    let (mut writer, mut reader) = (pool.client(0).await, pool.client(1).await);
    for (at, (kind, literal, shown)) in cases.into_iter().enumerate() {
        let value = format!("CAST({literal} AS {kind})");
        writer.rows(&format!("INSERT INTO t{at} VALUES ({value}, NULL), ({value}, {value})")).await;
        let rows = reader.rows(&format!("SELECT * FROM t{at} WHERE k = {value}")).await;
        assert_eq!(rows, [format!("{shown}|{shown}"), format!("{shown}|NULL")], "{kind}");
    }
}

#[tokio::test]
async fn each_kind_of_level_makes_its_partitions() {
    let by = |name, level| table(name, "n INTEGER, ts TIMESTAMP", level, &[]);
    let tables = vec![
        by("whole", json!([])),
        by("months", json!([{"column": "ts", "type": "Value", "unit": "Month"}])),
        by("ranges", json!([{"column": "n", "type": "Range", "bounds": ["0", "2", "9"]}])),
        by("lists", json!([{"column": "n", "type": "List", "lists": [["1", "3"], ["2"]]}])),
    ];
    let pool = Pool::start(3, tables.clone()).await;
    let mut client = pool.client(0).await;
    for table in &tables {
        let name = &table.name;
        client
            .rows(&format!(
                "INSERT INTO {name} VALUES (1, '2024-01-31'), (2, '2024-02-01'), (3, '2024-02-29')"
            ))
            .await;
        assert_eq!(
            client.rows(&format!("SELECT n FROM {name} WHERE n = 3 AND ts > '2024-02-01'")).await,
            ["3"]
        );
    }
    let replicas = "SELECT table_name, partition_key, row_count, count(DISTINCT worker) FROM system.replicas GROUP BY 1, 2, 3 ORDER BY 1, 2";
    let expected = [
        "lists|n=list 0|2|2",
        "lists|n=list 1|1|2",
        "months|ts=2024-01|1|2",
        "months|ts=2024-02|2|2",
        "ranges|n=[0, 2)|1|2",
        "ranges|n=[2, 9)|2|2",
        "whole|all|3|2",
    ];
    assert_eq!(client.rows(replicas).await, expected);
}

#[tokio::test]
async fn all_jobs_share_one_decoded_copy() {
    let pool =
        Pool::start(1, vec![dorsal_model::Table { replication_factor: 1, ..crate::support::trades() }]).await;
    let mut client = pool.client(0).await;
    client.rows(&insert_trades(0, 3000)).await;
    let cached = "SELECT sum(cached_bytes) FROM system.replicas";
    assert_eq!(client.rows(cached).await, ["0"]);

    client.rows("SELECT sum(id) FROM trades").await;
    let once = client.rows(cached).await;
    assert!((24_000..30_000).contains(&once[0].parse::<i64>().unwrap()), "{once:?}");
    pool.files(0, "segments").iter().for_each(|file| std::fs::remove_file(file).unwrap());
    assert_eq!(pool.client(0).await.rows("SELECT max(id) FROM trades").await, ["2999"]);
    assert_eq!(client.rows(cached).await, once);
}

#[tokio::test]
async fn a_long_list_of_rows_treats_null_as_a_short_one_does() {
    let pool = Pool::start(1, Vec::new()).await;
    for length in [10, 1200] {
        let list: String = (0..length).map(|n| format!("({n}, {n}), ")).collect();
        let sql = format!("SELECT (a, b) IN ({list} (5000, NULL)), (a, b) NOT IN ({list} (5000, NULL))
             FROM (VALUES (1, 1, 1), (2, 1, NULL), (3, 5000, NULL), (4, 5000, 1), (5, 7, 8), (6, -1, NULL)) t(n, a, b) ORDER BY n");
        let expected = ["true|false", "NULL|NULL", "NULL|NULL", "NULL|NULL", "false|true", "false|true"];
        assert_eq!(pool.client(0).await.rows(&sql).await, expected, "{length}");
    }
}
