//! A Job that is applied again writes only if a user has deleted the one before it.

use std::time::Duration;

use dorsal_model::{JobId, Work};
use dorsal_node::JobOrder;
use dorsal_storage::Ending;
use serde_json::{Value, from_value, json};

use crate::support::{Pool, order, table};

const FILL: &str = "INSERT INTO t VALUES ($n)";

async fn pool() -> Pool {
    Pool::start(2, vec![table("t", "n BIGINT", json!([]), &[])]).await
}

/// Runs the Job `fill` under a new id, and says whether it adopted an earlier commit.
async fn apply(pool: &Pool, id: &str, sql: &str, n: Value) -> bool {
    let order = JobOrder { id: JobId(id.into()), parameters: [("n".into(), n)].into(), ..order("fill", sql) };
    pool.node(0).coordinate(order).run().await.unwrap().adopted.is_some()
}

#[tokio::test]
async fn only_the_same_write_is_adopted() {
    let pool = pool().await;
    assert!(!apply(&pool, "a", FILL, json!(1)).await);
    assert!(apply(&pool, "b", FILL, json!(1)).await);
    assert!(!apply(&pool, "c", FILL, json!(2)).await);
    assert!(apply(&pool, "d", FILL, json!(1)).await);
    for id in ["e", "f"] {
        assert!(!apply(&pool, &format!("{id}-reads"), "SELECT $n FROM t", json!(1)).await);
        assert!(!apply(&pool, &format!("{id}-fails"), FILL, json!("one")).await);
    }
    assert_eq!(pool.client(1).await.rows("SELECT n FROM t ORDER BY n").await, ["1", "2"]);
}

#[tokio::test]
async fn a_job_waits_for_a_deletion_that_any_worker_has_heard_of() {
    let pool = pool().await;
    apply(&pool, "a", FILL, json!(1)).await;
    for (old, new, is_meant) in [("a", "b", false), ("b", "c", true)] {
        let deletion = pool.node(1).deletion(JobId(old.into()), "fill".into());
        let decide = async {
            tokio::time::sleep(Duration::from_millis(300)).await;
            is_meant
        };
        let (adopted, ()) = tokio::join!(apply(&pool, new, FILL, json!(1)), deletion.record_if(decide));
        assert_eq!(adopted, !is_meant);
    }
    assert_eq!(pool.client(1).await.rows("SELECT n FROM t").await, ["1", "1"]);
}

/// Stored commits hold these.
#[test]
fn fingerprints_stay_the_same_in_every_release() {
    let works = [
        Work::Sql(FILL.into()),
        Work::Load(from_value(json!({"table": "t", "source": "s", "paths": ["*.csv"], "id": "a"})).unwrap()),
        Work::MapReduce(from_value(json!({"source": "SELECT 1", "python": "pass", "into": "t"})).unwrap()),
        Work::Stream(from_value(json!({"table": "t", "into": "u", "sql": "SELECT * FROM t"})).unwrap()),
    ];
    let fingerprints = works.map(|work| work.fingerprint(&json!({"n": 1}), None).to_string());
    assert_eq!(
        fingerprints,
        [
            "97cad6c0a80370ff346d649aac6f32da",
            "5782f5aa9278432b45d06d0c83a2ecbc",
            "76a80657fd8dbd839efdee25217f2527",
            "d65c413c77ae671fcbc681ae46ad3ea9"
        ]
    );
}

#[tokio::test]
async fn an_error_is_public_only_if_it_cannot_quote_a_row() {
    let pool = Pool::start(2, vec![table("t", "word VARCHAR", json!([]), &[])]).await;
    pool.client(0).await.rows("INSERT INTO t VALUES ('hunter2')").await;
    for (sql, cause, is_public) in [
        ("SELECT wrod FROM t", "wrod", true),
        ("SELECT CAST(word AS BIGINT) FROM t", "hunter2", false),
        ("CREATE TEMPORARY TABLE u AS SELECT * FROM t; SELECT CAST(word AS DATE) FROM u", "hunter2", false),
        ("SELECT CAST((SELECT max(word) FROM t) AS BIGINT)", "hunter2", false),
    ] {
        let outcome = pool.job(0, sql, sql).run().await.unwrap();
        let Ending::Aborted { message, summary, .. } = &outcome.ending else { panic!("{sql}") };
        let public = summary.clone().unwrap_or_default();
        assert_eq!((message.contains(cause), public.contains(cause)), (true, is_public), "{sql}: {message}");
    }
}
