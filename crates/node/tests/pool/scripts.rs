//! Scripts are transactions, and reach nothing but tables.

use serde_json::json;
use tonic::Code;

use crate::support::{Pool, TOTALS, eventually, insert_trades, table, totals, trades};

#[tokio::test]
async fn later_statements_see_earlier_writes_also_through_an_older_view() {
    let pool = Pool::with_trades().await;
    let script = format!(
        "CREATE TEMPORARY VIEW live AS SELECT count(*) AS n FROM trades;
         CREATE TEMP TABLE seen AS SELECT * FROM live;
         {};
         INSERT INTO seen SELECT * FROM live;
         INSERT INTO trades SELECT * FROM trades;
         INSERT INTO seen SELECT * FROM live;
         DROP VIEW live;
         SELECT n FROM seen ORDER BY n",
        insert_trades(3000, 3100)
    );
    let mut client = pool.client(1).await;
    assert_eq!(client.rows(&script).await, ["3000", "3100", "6200"]);
    assert_eq!(client.error("SELECT * FROM seen").await.code(), Code::NotFound);
    assert_eq!(client.rows("SELECT sequence, rows_added FROM system.commits").await, ["1|3000", "2|3200"]);
}

#[tokio::test]
async fn a_script_that_fails_leaves_neither_rows_nor_files() {
    let pool = Pool::with_trades().await;
    let mut client = pool.client(0).await;
    client
        .refuses(&format!("{}; SELECT 1 / (id - 7) FROM trades", insert_trades(3000, 4000)), "Divide by zero")
        .await;
    assert_eq!(client.rows(TOTALS).await, totals(3000));
    let files = || (0..3).map(|at| pool.files(at, "segments").len()).sum::<usize>();
    eventually(async || (files() == 18 * 2).then_some(())).await;
}

#[tokio::test]
async fn a_row_that_fits_no_partition_is_named() {
    let levels = json!([{"column": "n", "type": "Range", "bounds": ["0", "9000"]}]);
    let pool = Pool::start(2, vec![table("t", "n BIGINT, note VARCHAR", levels, &[])]).await;
    let mut client = pool.client(0).await;
    let cause = "row 9001, column n: \"9000\" fits no partition; see the table's partitionBy[0]. The row is (9000, x)";
    client.refuses("INSERT INTO t SELECT value, 'x' FROM range(0, 9100)", cause).await;
    client.refuses("INSERT INTO t (note) VALUES ('y')", "row 1, column n: NULL is not allowed").await;
    assert_eq!(client.rows("SELECT count(*) FROM t").await, ["0"]);
}

#[tokio::test]
async fn an_insert_binds_by_position_whatever_its_columns_are_called() {
    let pool =
        Pool::start(2, vec![table("t", "a BIGINT, b VARCHAR, c BIGINT, d BIGINT", json!([]), &[])]).await;
    let source =
        "SELECT value, CAST(value AS VARCHAR), value, 0 FROM range(1, 3) UNION ALL SELECT 0, '0', 0, 0";
    let rows =
        pool.client(0).await.rows(&format!("INSERT INTO t {source}; SELECT * FROM t ORDER BY a")).await;
    assert_eq!(rows, ["0|0|0|0", "1|1|1|0", "2|2|2|0"]);
}

#[tokio::test]
async fn no_file_setting_or_other_statement_is_reachable() {
    let pool = Pool::with_trades().await;
    let folder = tempfile::tempdir().unwrap();
    let (secret, copy) = (folder.path().join("secret.csv"), folder.path().join("copy.csv"));
    std::fs::write(&secret, "a\n1\n").unwrap();
    let (secret, copy) = (secret.display(), copy.display());

    let mut client = pool.client(0).await;
    for (sql, cause) in [
        (format!("SELECT * FROM '{secret}'"), "does not exist"),
        (format!("SELECT * FROM read_csv('{secret}')"), "does not exist"),
        (format!("CREATE EXTERNAL TABLE x STORED AS CSV LOCATION '{secret}'"), "is not supported"),
        (format!("COPY trades TO '{copy}'"), "is not supported"),
        (format!("EXPLAIN ANALYZE COPY trades TO '{copy}'"), "EXPLAIN takes a query"),
        ("SET datafusion.execution.batch_size = 1".into(), "is not supported"),
        ("SHOW ALL".into(), "is not supported"),
        ("REPLACE INTO trades SELECT * FROM trades".into(), "no clause for conflicts"),
        ("INSERT OVERWRITE trades PARTITION (day) SELECT * FROM trades".into(), "takes no PARTITION"),
        (format!("SELECT {}1{}", "(".repeat(200), ")".repeat(200)), "nested more than 128 levels"),
        ("CREATE TEMPORARY TABLE k (a INT PRIMARY KEY)".into(), "cannot have PRIMARY KEY"),
        ("SELECT * INTO kept FROM trades".into(), "cannot change anything"),
        ("INSERT INTO system.jobs SELECT * FROM system.jobs".into(), "only the schema public"),
        ("EXPLAIN ANALYZE INSERT INTO trades SELECT * FROM trades".into(), "EXPLAIN takes a query"),
        ("-- nothing".into(), "no statement"),
        ("SELECT $day".into(), "$day has no value"),
        (format!("SELECT '{}'", "x".repeat(1 << 20)), "the limit is"),
    ] {
        client.refuses(&sql, cause).await;
    }
    client.error("WITH t AS (SELECT * FROM trades) INSERT INTO trades SELECT * FROM t").await;
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    assert_eq!(client.rows(TOTALS).await, totals(3000));
}

#[tokio::test]
async fn rows_outlive_their_resource_and_only_a_fitting_one_adopts_them() {
    let mut pool = Pool::with_trades().await;
    let mut client = pool.client(0).await;
    pool.apply(Vec::new());
    client.refuses(TOTALS, "table trades does not exist").await;

    pool.apply(vec![table("trades", "id BIGINT", json!([]), &[])]);
    client.refuses(TOTALS, "table trades differs from the one stored").await;
    eventually(async || pool.node(0).report().holdings.tables.get("trades")?.conflict.clone()).await;

    let mut wider = trades();
    wider.definition.columns.extend(table("", "venue VARCHAR", json!([]), &[]).definition.columns);
    pool.apply(vec![wider]);
    client.rows("INSERT INTO trades (id, day, symbol, venue) VALUES (3000, '2024-03-01', 'S1', 'X')").await;
    assert_eq!(client.rows(TOTALS).await, totals(3001));
    assert_eq!(
        client.rows("SELECT venue, count(*) FROM trades GROUP BY 1 ORDER BY 1").await,
        ["X|1", "NULL|3000"]
    );
}
