//! What a PartitionTable or a View does to what is stored, and to what SQL has made.

use dorsal_model::{FormerColumns, Table, View, ViewDefinition, Wait};
use serde_json::json;

use crate::support::{Pool, eventually, table};

fn declared(columns: &str, renamed: &[(&str, &str)], dropped: &[&str]) -> Table {
    let renamed = renamed.iter().map(|&(old, new)| (old.into(), new.into())).collect();
    let former_columns =
        FormerColumns { renamed, dropped: dropped.iter().map(|&name| name.into()).collect() };
    Table { former_columns, revision: columns.into(), ..table("t", columns, json!([]), &[]) }
}

#[tokio::test]
async fn columns_change_once_every_worker_has_the_spec_and_never_by_a_slip() {
    let mut pool = Pool::start(2, vec![declared("a INTEGER, b VARCHAR, c REAL", &[], &[])]).await;
    let mut client = pool.client(0).await;
    client.rows("INSERT INTO t VALUES (1, 'x', 2.5)").await;

    pool.apply(vec![declared("a INTEGER, c REAL", &[], &["bb"])]);
    client.refuses("SELECT * FROM t", "the stored column \"b\" is missing").await;

    let changed = declared("a BIGINT, d REAL, e DATE", &[("c", "d")], &["b"]);
    pool.apply(vec![declared("a INTEGER, b VARCHAR, c REAL", &[], &[])]);
    pool.node(0).declare([changed.clone()], []);
    pool.node(0).settle_tables().await.ok();
    assert_eq!(client.rows("SELECT * FROM t").await, ["1|x|2.5"]);
    assert_eq!(pool.job(0, "early", "SELECT d FROM t").run().await, Err(Wait::Tables(vec!["t".into()])));

    pool.apply(vec![changed]);
    client.until("SELECT * FROM t", &["1|2.5|NULL"]).await;
    client.rows("INSERT INTO t VALUES (9000000000, 1, '2024-03-01')").await;
    assert_eq!(pool.client(1).await.rows("SELECT sum(a), sum(d) FROM t").await, ["9000000001|3.5"]);
}

#[tokio::test]
async fn a_manifest_takes_a_table_that_it_fits_and_keeps_it_when_deleted() {
    let mut pool = Pool::start(2, vec![]).await;
    let mut client = pool.client(0).await;
    client.rows("CREATE TABLE t (a INT, b INT) WITH (partition_by = []) AS VALUES (1, 2)").await;

    let misfit = Table { uid: "misfit".into(), ..declared("a INTEGER", &[], &["b"]) };
    pool.apply(vec![misfit.clone()]);
    let conflict =
        eventually(async || pool.node(0).report().holdings.tables.get("t")?.conflict.clone()).await;
    assert!(conflict.contains("SQL has made a table of this name"), "{conflict}");
    pool.apply(vec![Table { dropping: true, ..misfit }]);
    eventually(async || pool.node(0).report().holdings.tables["t"].dropped.then_some(())).await;
    assert_eq!(client.rows("SELECT * FROM t").await, ["1|2"]);

    pool.apply(vec![declared("a INTEGER, b INTEGER", &[], &[])]);
    pool.node(0).settle_tables().await.unwrap();
    pool.apply(vec![]);
    client.refuses("SELECT * FROM t", "does not exist").await;
    for sql in [
        "CREATE TABLE t (n INT)",
        "CREATE OR REPLACE TABLE t (n INT)",
        "DROP TABLE t",
        "CREATE VIEW t AS SELECT 1",
    ] {
        client.refuses(sql, "retains the rows of the deleted PartitionTable t").await;
    }
}

#[tokio::test]
async fn a_job_waits_for_the_tables_under_a_declared_view() {
    let pool = Pool::start(1, vec![]).await;
    let definition = ViewDefinition { sql: "SELECT n + 1 FROM later".into(), columns: vec!["next".into()] };
    pool.node(0).declare([], [View { name: "v".into(), revision: "1".into(), definition }]);
    let problem = async || pool.node(0).fresh_report().await.unwrap().views["v"].problem.clone();
    assert!(problem().await.unwrap().contains("later does not exist"));
    assert_eq!(
        pool.job(0, "reads", "SELECT next FROM v").run().await,
        Err(Wait::Tables(vec!["later".into()]))
    );

    pool.job(0, "makes", "CREATE TABLE later AS SELECT 1 AS n").run().await.unwrap();
    let mut client = pool.client(0).await;
    assert_eq!((client.rows("SELECT next FROM v").await, problem().await), (vec!["2".into()], None));
    client.refuses("DROP VIEW v", "belongs to the View v").await;
}
