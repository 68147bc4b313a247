//! Streams follow a `RESTORE` of their table.

use dorsal_model::{Retention, Table};
use serde_json::json;

use super::{SUMS, attempt, follow, insert, readings, settled, windowed, with};
use crate::support::Pool;

#[tokio::test]
async fn updating_streams_go_back_and_an_appending_one_repeats_nothing() {
    let pool = Pool::start(2, ["a", "b", "c", "d"].map(readings).into()).await;
    let copy = json!({"table": "a", "into": "c", "sql": "SELECT * FROM a"});
    let _streams = [
        follow(attempt(&pool, 0, "sums", "sums", &windowed(SUMS, json!({})))).await,
        follow(attempt(&pool, 1, "copy", "copy", &copy)).await,
        follow(attempt(&pool, 1, "log", "log", &with(with(copy.clone(), "into", "d"), "mode", "Append")))
            .await,
    ];
    let mut client = pool.client(0).await;
    insert(&mut client, &[(1, "x", 1), (2, "x", 2), (61, "x", 4)]).await;
    let (before, rows, sums) = (pool.sequence(), settled(&pool, "c").await, settled(&pool, "b").await);
    client.rows("DELETE FROM a WHERE n = 2").await;
    insert(&mut client, &[(3, "x", 8), (121, "x", 16)]).await;
    assert_eq!(settled(&pool, "b").await, ["0|x|9", "60|x|4", "120|x|16"]);

    client
        .refuses(&format!("RESTORE TABLE b TO {before}"), "restore table a, and the stream will follow")
        .await;
    client.rows(&format!("RESTORE TABLE a TO {before}")).await;
    assert_eq!((settled(&pool, "c").await, settled(&pool, "b").await), (rows, sums));
    insert(&mut client, &[(4, "x", 32)]).await;
    assert_eq!(settled(&pool, "b").await, ["0|x|35", "60|x|4"]);
    assert_eq!(settled(&pool, "d").await, ["1|x|1", "2|x|2", "3|x|8", "4|x|32", "61|x|4", "121|x|16"]);
}

#[tokio::test]
async fn the_output_of_an_expired_row_is_not_doubled_when_the_row_comes_back() {
    let mut pool = Pool::start(2, ["a", "c"].map(readings).into()).await;
    let _copy = follow(attempt(
        &pool,
        1,
        "copy",
        "copy",
        &json!({"table": "a", "into": "c", "sql": "SELECT * FROM a"}),
    ))
    .await;
    let mut client = pool.client(0).await;
    insert(&mut client, &[(1, "x", 1)]).await;
    let (before, rows) = (pool.sequence(), settled(&pool, "c").await);
    pool.apply(vec![
        Table { retention: Some(Retention { column: "ts".into(), days: 2 }), ..readings("a") },
        readings("c"),
    ]);
    pool.node(0).expire_rows().await.unwrap();
    pool.apply(["a", "c"].map(readings).into());
    assert_eq!(client.rows(&format!("SELECT count(*) FROM a; RESTORE TABLE a TO {before}")).await, ["1"]);
    assert_eq!(settled(&pool, "c").await, rows);
}
