//! Transactions that span a client's calls.

use std::time::Duration;

use arrow_flight::sql::EndTransaction::Rollback;
use tonic::Code;

use crate::support::{Client, PRICES, Pool, eventually, forgetful, prices};

const NONE: [&str; 0] = [];

#[tokio::test]
async fn its_writes_show_only_to_itself_until_the_commit_and_a_failed_call_undoes_only_itself() {
    let pool = Pool::start(2, vec![prices(None)]).await;
    let (mut client, mut other) = (pool.client(0).await.begin().await, pool.client(1).await);
    client.rows("INSERT INTO prices VALUES (1, 1, 1), (1, 2, 2)").await;
    client.refuses("DELETE FROM prices; SELECT 1 / 0", "Divide by zero").await;
    client.rows("UPDATE prices SET price = 5 WHERE id = 2").await;
    assert_eq!(client.rows(PRICES).await, ["1|1|1", "1|2|5"]);
    assert_eq!(other.rows(PRICES).await, NONE);
    client.commit().await.unwrap();
    assert_eq!(other.rows(PRICES).await, ["1|1|1", "1|2|5"]);

    let mut client = client.begin().await;
    client.rows("DELETE FROM prices").await;
    client.end(Rollback).await.unwrap();
    assert_eq!(client.rows(PRICES).await.len(), 2);
}

#[tokio::test]
async fn one_that_has_only_read_holds_no_snapshot_but_its_reads_count() {
    let pool = Pool::start(2, vec![forgetful(prices(None))]).await;
    let (mut client, mut other) = (pool.client(0).await.begin().await, pool.client(1).await);
    other.rows("INSERT INTO prices VALUES (1, 1, 100)").await;
    assert_eq!(client.rows("SELECT price FROM prices").await, ["100"]);
    other.rows("DELETE FROM prices").await;
    eventually(async || pool.files(0, "segments").is_empty().then_some(())).await;
    assert_eq!(client.rows(PRICES).await, NONE);

    client.rows("INSERT INTO prices VALUES (1, 1, 101)").await;
    assert_eq!(client.commit().await.unwrap_err().code(), Code::Aborted);
    client.refuses(PRICES, "roll it back").await;
    client.end(Rollback).await.unwrap();
    assert_eq!(client.rows(PRICES).await, NONE);
}

#[tokio::test]
async fn an_abandoned_one_expires_and_can_never_commit() {
    let pool = Pool::configured(2, vec![prices(None)], |config| {
        config.max_transaction_idle = Duration::from_secs(1)
    })
    .await;
    let (mut writer, mut reader) = (pool.client(0).await.begin().await, pool.client(0).await.begin().await);
    reader.rows(PRICES).await;
    writer.rows("INSERT INTO prices VALUES (1, 1, 1)").await;
    eventually(async || pool.files(0, "segments").is_empty().then_some(())).await;
    let refusal = writer.commit().await.unwrap_err();
    assert!(refusal.code() == Code::Aborted && refusal.message().contains("idle for 1 s"), "{refusal}");
    reader.rows("INSERT INTO prices VALUES (1, 2, 2)").await;
    reader.commit().await.unwrap();
    assert_eq!(reader.rows(PRICES).await, ["1|2|2"]);
}

#[tokio::test]
async fn it_moves_to_another_worker_only_if_it_has_not_written_and_never_to_another_user() {
    let pool = Pool::start(2, vec![prices(None)]).await;
    let first = pool.client(0).await.begin().await;
    let on = async |worker, user: &str| {
        Client(pool.client(worker).await.with("authorization", user).0, first.1.clone())
    };
    assert_eq!(on(0, "Bearer writer").await.error(PRICES).await.code(), Code::NotFound);
    let mut moved = on(1, "Bearer owner").await;
    moved.rows("INSERT INTO prices VALUES (1, 1, 1)").await;
    assert_eq!(on(0, "Bearer owner").await.commit().await.unwrap_err().code(), Code::Aborted);
    moved.commit().await.unwrap();
    assert_eq!(moved.rows(PRICES).await, ["1|1|1"]);
}
