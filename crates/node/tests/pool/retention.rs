//! Old rows go, once every worker agrees that they are old.

use std::time::Duration;

use dorsal_model::{Retention, Table};
use serde_json::json;

use crate::support::{Pool, table};

fn keeping(days: u32) -> Table {
    let retention = Some(Retention { column: "Taken\"At".into(), days });
    Table { retention, ..table("t", "Taken\"At TIMESTAMPTZ, age BIGINT", json!([]), &[]) }
}

#[tokio::test]
async fn rows_past_the_longest_retention_that_any_worker_knows_are_deleted() {
    let mut pool =
        Pool::configured(2, vec![keeping(100)], |config| config.settle = Duration::from_millis(50)).await;
    pool.node(0).declare([keeping(5)], []);
    let (mut client, ages) = (pool.client(1).await, "SELECT age FROM t ORDER BY age");
    let rows = "SELECT to_timestamp_seconds(to_unixtime(now()) - age * 86400), age FROM (VALUES (3), (50), (200), (NULL)) AS v(age)";
    client.rows(&format!("INSERT INTO t {rows}")).await;
    client.until(ages, &["3", "50", "NULL"]).await;
    pool.apply(vec![keeping(5)]);
    client.until(ages, &["3", "NULL"]).await;
}
