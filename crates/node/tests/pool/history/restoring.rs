//! `RESTORE TABLE`, and who may run it.

use dorsal_model::{Keep, Table};
use dorsal_protocol::LoadOptions;

use super::{commit, numbers};
use crate::loads::upload_numbers;
use crate::support::{PRICES, Pool, prices, table};

#[tokio::test]
async fn a_restore_copies_no_rows_and_can_be_undone() {
    let pool = Pool::with_trades().await;
    let mut client = pool.client(0).await;
    let whole = pool.sequence();
    let damaged = commit(&pool, &mut client, "DELETE FROM trades WHERE id % 2 = 0").await;
    let files = pool.files(0, "segments").len();
    assert_eq!(client.rows(&format!("RESTORE TABLE trades TO {whole}")).await, ["3000"]);
    assert_eq!(pool.client(1).await.rows(crate::support::TOTALS).await, crate::support::totals(3000));
    assert_eq!(
        client.rows(&format!("RESTORE TABLE trades TO {damaged}; SELECT count(*) FROM trades")).await,
        ["1500"]
    );
    assert_eq!(pool.files(0, "segments").len(), files);
}

#[tokio::test]
async fn load_ids_go_back_with_the_rows() {
    let pool = Pool::start(2, vec![table("t", "n BIGINT", serde_json::json!([]), &[])]).await;
    let mut client = pool.client(0).await;
    let load = async |id: &str, n| {
        let options = LoadOptions { id: Some(id.into()), ..LoadOptions::default() };
        upload_numbers(&mut pool.client(0).await, options, &[n]).await.rows
    };
    load("monday", 1).await;
    let monday = pool.sequence();
    load("tuesday", 2).await;
    client.rows("TRUNCATE t").await;
    client.rows(&format!("RESTORE TABLE t TO {monday}")).await;
    assert_eq!([load("monday", 1).await, load("tuesday", 2).await], [0, 1]);
    assert_eq!(client.rows("FROM t ORDER BY n").await, ["1", "2"]);
}

#[tokio::test]
async fn a_write_that_began_before_a_restore_runs_again_and_keeps_to_the_key() {
    let pool = Pool::start(2, vec![prices(Some(Keep::Last))]).await;
    let mut client = pool.client(0).await;
    let before = commit(&pool, &mut client, "INSERT INTO prices VALUES (1, 1, 10), (1, 2, 20)").await;
    client.rows("DELETE FROM prices WHERE id = 1").await;
    let held = pool.head.hold_next_swap();
    let mut late = pool.client(1).await;
    let restore = async {
        pool.head.until_faults_are_used().await;
        client.rows(&format!("RESTORE TABLE prices TO {before}")).await;
        drop(held);
    };
    tokio::join!(late.rows("INSERT INTO prices VALUES (1, 1, 11)"), restore);
    assert_eq!(client.rows(PRICES).await, ["1|1|11", "1|2|20"]);
}

#[tokio::test]
async fn a_deleted_manifest_gets_its_rows_back_before_or_after_it_is_applied_again() {
    let mut pool = Pool::start(2, vec![numbers()]).await;
    let mut client = pool.client(0).await;
    let before = commit(&pool, &mut client, "INSERT INTO t (n) VALUES (1)").await;
    for (uid, is_applied_first) in [("", true), ("second", false)] {
        pool.apply(vec![Table { uid: uid.into(), dropping: true, ..numbers() }]);
        client.until("SELECT is_dropped FROM system.history", &["true"]).await;
        pool.apply(Vec::from_iter(is_applied_first.then(|| Table { uid: "second".into(), ..numbers() })));
        assert_eq!(client.rows(&format!("RESTORE TABLE t TO {before}; SELECT n FROM t")).await, ["1"]);
    }
    pool.apply(vec![Table { uid: "third".into(), ..numbers() }]);
    assert_eq!(client.rows("INSERT INTO t (n) VALUES (2); SELECT n FROM t ORDER BY n").await, ["1", "2"]);
}

#[tokio::test]
async fn only_creators_and_managers_restore_and_only_managers_name_or_erase() {
    let pool = Pool::start(2, vec![numbers()]).await;
    let as_user = async |name| pool.client(0).await.with("authorization", &format!("Bearer {name}"));
    let (mut ann, mut bob) = (as_user("ann").await, as_user("bob").await);
    let made = commit(&pool, &mut ann, "CREATE TABLE a AS SELECT 1 AS n; INSERT INTO t (n) VALUES (1)").await;
    ann.rows("DROP TABLE a").await;
    bob.refuses(&format!("RESTORE TABLE a TO {made}"), "only its creator, ann,").await;
    ann.refuses(&format!("RESTORE TABLE t TO {made}"), "only the pool's managers").await;
    assert_eq!(ann.rows(&format!("RESTORE TABLE a TO {made}")).await, ["1"]);
    for sql in ["CREATE SNAPSHOT s", "DROP SNAPSHOT IF EXISTS s", "PURGE TABLE a"] {
        ann.refuses(sql, "the verb manage").await;
    }
    assert_eq!(as_user("reader").await.rows(&format!("FROM a FOR SYSTEM_TIME AS OF {made}")).await, ["1"]);
}
