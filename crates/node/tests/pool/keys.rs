//! A table with a key has one row for each key, at once and in every query.

use std::time::Duration;

use arrow_flight::sql::{CommandGetPrimaryKeys, ProstMessageExt};
use dorsal_model::{Keep, Key, KeyViolations, Table};
use futures::future::join_all;
use prost::Message;
use serde_json::json;

use crate::support::{PRICES, Pool, eventually, prices, table};

#[tokio::test]
async fn row_order_decides_within_a_write_and_commit_order_between_writes() {
    for (keep, expected) in
        [(Keep::Last, ["1|1|7", "1|2|1", "2|1|4"]), (Keep::First, ["1|1|9", "1|2|5", "2|1|4"])]
    {
        let pool = Pool::start(3, vec![prices(Some(keep))]).await;
        let mut client = pool.client(0).await;
        let first = "INSERT INTO prices VALUES (1, 1, 9), (1, 2, 5), (1, 1, 3), (2, 1, 4), (1, 1, 7)";
        assert_eq!(client.rows(first).await, ["5"]);
        let script =
            format!("INSERT INTO prices VALUES (1, 2, 8); INSERT INTO prices VALUES (1, 2, 1); {PRICES}");
        assert_eq!(pool.client(1).await.rows(&script).await, expected);
        assert_eq!(pool.client(2).await.rows(PRICES).await, expected);
    }
}

#[tokio::test]
async fn no_filter_finds_an_old_version_and_no_delete_revives_one() {
    let pool = Pool::start(2, vec![prices(Some(Keep::Last))]).await;
    let mut client = pool.client(0).await;
    client.rows("INSERT INTO prices SELECT 1, value, 100 FROM range(40000)").await;
    client.rows("INSERT INTO prices VALUES (1, 7, 500), (1, 30000, 500)").await;
    let versions = "SELECT count(*), count(*) FILTER (WHERE id IN (7, 30000)) FROM prices WHERE price < 200";
    assert_eq!(client.rows(versions).await, ["39998|0"]);
    assert_eq!(client.rows("DELETE FROM prices WHERE price = 500").await, ["2"]);
    assert_eq!(client.rows(versions).await, ["39998|0"]);
    assert_eq!(client.rows("SELECT count(*) FROM prices").await, ["39998"]);
}

#[tokio::test]
async fn a_write_of_several_segments_and_a_key_of_every_kind_of_value() {
    let columns = ["s", "x", "d", "b"].map(String::from).into();
    let mixed = table("mixed", "s VARCHAR, x DOUBLE, d DECIMAL(9,2), b BOOLEAN, n BIGINT", json!([]), &[]);
    let mixed = Table { key: Some(Key { columns, keep: Keep::Last }), ..mixed };
    let pool = Pool::configured(2, vec![mixed], |config| config.memory_bytes = 64 << 20).await;
    let mut client = pool.client(0).await;
    client
        .rows("INSERT INTO mixed SELECT 'k' || value % 90000, 0.5, 1, true, value FROM range(200000)")
        .await;
    assert!(pool.files(0, "segments").len() > 2);
    assert_eq!(client.rows("SELECT count(*), min(n) FROM mixed").await, ["90000|110000"]);
    client.rows("INSERT OVERWRITE mixed VALUES ('', 0.0, 1.5, false, 1), ('', 'NaN', 1.5, false, 2)").await;
    client.rows("INSERT INTO mixed VALUES ('', -0.0, 1.50, false, 3), ('', '-NaN', 1.5, false, 4)").await;
    assert_eq!(client.rows("SELECT n FROM mixed ORDER BY n").await, ["3", "4"]);
    client
        .refuses(
            "INSERT INTO mixed VALUES (NULL, 1, 1, true, 5)",
            "NULL is not allowed in a column of the table's key",
        )
        .await;
}

#[tokio::test]
async fn racing_writers_of_one_key_all_succeed() {
    let pool = &Pool::start(3, vec![prices(Some(Keep::Last))]).await;
    let writers = (0..9).map(|writer| async move {
        let mut client = pool.client(writer % 3).await;
        // A script of two statements shares its commit with no other.
        let extra = if writer % 2 == 0 { "; SELECT 1" } else { "" };
        for round in 0..5 {
            let price = round * 10 + writer;
            client
                .rows(&format!("INSERT INTO prices SELECT value % 2, value, {price} FROM range(6){extra}"))
                .await;
            assert_eq!(client.rows("SELECT count(*), count(DISTINCT price) FROM prices").await, ["6|1"]);
        }
    });
    join_all(writers).await;
}

#[tokio::test]
async fn a_row_that_gave_way_to_one_that_is_deleted_first_is_not_lost() {
    let pool = Pool::start(2, vec![prices(Some(Keep::First))]).await;
    pool.client(1).await.rows("INSERT INTO prices VALUES (1, 1, 1), (1, 2, 1)").await;
    let (release, mut writer) = (pool.head.hold_next_swap(), pool.client(0).await);
    let delete = async {
        pool.head.until_faults_are_used().await;
        pool.client(1).await.rows("DELETE FROM prices WHERE id = 1").await;
        drop(release);
    };
    tokio::join!(writer.rows("INSERT INTO prices VALUES (1, 1, 2), (1, 2, 2)"), delete);
    assert_eq!(writer.rows(PRICES).await, ["1|1|2", "1|2|1"]);
}

#[tokio::test]
async fn a_new_key_waits_for_the_duplicates_to_go_and_can_be_taken_away() {
    let mut pool =
        Pool::configured(2, vec![prices(None)], |config| config.settle = Duration::from_millis(50)).await;
    let mut client = pool.client(1).await;
    client.rows("INSERT INTO prices VALUES (1, 1, 1), (1, 1, 2), (1, 1, 3), (1, 2, 4), (1, NULL, 5)").await;
    let keyed = prices(Some(Keep::Last));
    pool.apply(vec![keyed.clone()]);
    let report = |pool: &Pool| pool.node(0).report().holdings.tables["prices"].clone();
    let found = eventually(async || report(&pool).key_violations).await;
    assert_eq!(found, KeyViolations { duplicate_rows: 2, null_rows: 1 });
    let finder = keyed.key.as_ref().unwrap().violations_query("prices") + " ORDER BY 2";
    assert_eq!(client.rows(&finder).await, ["1|1|3", "1|NULL|1"]);

    let mut late = pool.client(0).await.begin().await;
    late.rows("INSERT INTO prices VALUES (1, 2, 6)").await;
    client.rows("DELETE FROM prices WHERE price < 3 OR id IS NULL").await;
    eventually(async || (!report(&pool).is_key_pending).then_some(())).await;
    assert!(late.commit().await.unwrap_err().message().contains("its key has changed"));
    client.rows("INSERT INTO prices VALUES (1, 2, 7)").await;
    assert_eq!(client.rows(PRICES).await, ["1|1|3", "1|2|7"]);
    let asked = CommandGetPrimaryKeys { catalog: None, db_schema: None, table: "prices".into() };
    let listed = client.get(arrow_flight::Ticket::new(asked.as_any().encode_to_vec())).await.unwrap();
    assert_eq!(listed, ["dorsal|public|prices|day|prices_key|1", "dorsal|public|prices|id|prices_key|2"]);

    pool.apply(vec![prices(None)]);
    pool.node(0).apply_keys().await.unwrap();
    client.rows("INSERT INTO prices VALUES (1, 2, 8)").await;
    assert_eq!(client.rows(PRICES).await, ["1|1|3", "1|2|7", "1|2|8"]);
}

#[tokio::test]
async fn a_duplicate_that_arrives_during_the_check_holds_the_key_back() {
    let mut pool = Pool::start(2, vec![prices(None)]).await;
    let mut client = pool.client(1).await;
    client.rows("INSERT INTO prices VALUES (1, 1, 1)").await;
    let release = pool.head.hold_next_swap();
    pool.apply(vec![prices(Some(Keep::Last))]);
    pool.head.until_faults_are_used().await;
    client.rows("INSERT INTO prices VALUES (1, 2, 2), (1, 2, 3)").await;
    drop(release);
    let found = eventually(async || pool.node(0).report().holdings.tables["prices"].key_violations).await;
    assert_eq!(found.duplicate_rows, 1);
}

#[tokio::test]
async fn the_key_and_the_deleted_rows_outlive_a_restart_and_a_checkpoint() {
    let mut pool = Pool::start(1, vec![Table { replication_factor: 1, ..prices(Some(Keep::Last)) }]).await;
    let mut client = pool.client(0).await;
    client.rows("INSERT INTO prices SELECT 1, value, 0 FROM range(100)").await;
    client.rows("UPDATE prices SET price = 5 WHERE id = 1").await;
    for at in 0..256 {
        pool.job(0, &format!("filler-{at}"), "SELECT 1").abort(dorsal_model::CANCELLED, "").await;
    }
    assert_eq!(pool.files(0, "checkpoints").len(), 1);
    pool.kill(0);
    pool.boot(0).await;
    let mut client = pool.client(0).await;
    client.rows("INSERT INTO prices VALUES (1, 2, 7)").await;
    assert_eq!(client.rows("SELECT count(*), sum(price) FROM prices").await, ["100|12"]);
}
