//! A job that outgrows its part of the memory spills or fails alone.

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;
use serde_json::json;
use tonic::Code;

use crate::support::{Pool, table};

/// About 87 MiB of it are for jobs.
fn little_memory(config: &mut dorsal_node::Config) {
    config.memory_bytes = 192 << 20;
}

/// 24,000 rows of 10 kB, in 120 partitions.
const NOTES: &str = "(SELECT n, n || repeat('x', 10000) AS note FROM notes)";

async fn pool_with_notes() -> Pool {
    let levels = json!([{"column": "part", "type": "Value"}]);
    let pool =
        Pool::configured(2, vec![table("notes", "n BIGINT, part BIGINT", levels, &[])], little_memory).await;
    pool.client(0).await.rows("INSERT INTO notes SELECT value, value / 200 FROM range(0, 24000)").await;
    pool
}

#[tokio::test]
async fn what_cannot_spill_fails_alone_and_says_what_to_change() {
    let pool = pool_with_notes().await;
    let (mut large, mut small) = (pool.client(0).await, pool.client(0).await);
    for sql in [
        format!("SELECT length(string_agg(note, ',')) FROM {NOTES}"),
        format!("SELECT count(*) FROM {NOTES} GROUP BY n % 2 HAVING cardinality(array_agg(note)) > 1"),
    ] {
        let beside = async {
            loop {
                assert_eq!(small.rows("SELECT max(n) FROM notes WHERE part = 7").await, ["1599"]);
            }
        };
        let error = tokio::select! {
            error = large.error(&sql) => error,
            () = beside => unreachable!(),
        };
        assert_eq!(error.code(), Code::ResourceExhausted, "{error}");
        assert!(error.message().contains("raise the pool's memory limit"), "{error}");
    }
    small.until("SELECT sum(job_bytes) FROM system.workers", &["0"]).await;
}

#[tokio::test]
async fn a_sort_spills() {
    let pool = Pool::configured(1, Vec::new(), little_memory).await;
    let rows = "SELECT value * 7919 % 600000 AS n, repeat('x', 200) || value AS note FROM range(0, 600000)";
    let mut sorted = pool.client(0).await.stream(&format!("SELECT * FROM ({rows}) ORDER BY n")).await;
    let mut next = 0;
    while let Some(batch) = sorted.try_next().await.unwrap() {
        let numbers = batch.column(0).as_primitive::<Int64Type>().values();
        assert!(numbers.iter().copied().eq(next..next + numbers.len() as i64));
        next += numbers.len() as i64;
    }
    assert_eq!(next, 600_000);
    assert!(pool.metric(0, "dorsal_spilled_bytes_total").await > 50e6);
}

#[tokio::test]
async fn a_result_larger_than_memory_streams_at_its_readers_pace() {
    let pool = pool_with_notes().await;
    let unread = pool.client(0).await.stream(&format!("SELECT * FROM {NOTES}")).await;
    let mut other = pool.client(1).await;
    // It stalls with work left, while heartbeats and other queries go on over the same connections.
    other
        .until("SELECT count(*) FROM system.workers WHERE job_bytes > 1000000 AND subtasks > 0", &["2"])
        .await;
    assert_eq!(other.rows("SELECT count(*), sum(n) FROM notes").await, ["24000|287988000"]);
    let rows = unread.try_fold(0, |rows, batch| std::future::ready(Ok(rows + batch.num_rows())));
    assert_eq!(rows.await.unwrap(), 24_000);
}

#[tokio::test]
async fn a_scan_streams_a_partition_that_is_larger_than_memory() {
    let levels = json!([{"column": "part", "type": "Value"}]);
    let notes = table("notes", "n BIGINT, part BIGINT, note VARCHAR", levels, &[]);
    let pool = Pool::configured(2, vec![notes], little_memory).await;
    let mut client = pool.client(0).await;
    // It takes next to no room on the disk or in the cache, and 100 MB in a result.
    client.rows("INSERT INTO notes SELECT value, 0, repeat('x', 200) FROM range(0, 500000)").await;
    let rows = client.stream("SELECT * FROM notes").await;
    let sum = rows.try_fold(0, |sum, batch| {
        std::future::ready(Ok(sum + batch.column(0).as_primitive::<Int64Type>().values().iter().sum::<i64>()))
    });
    assert_eq!(sum.await.unwrap(), (0..500_000).sum::<i64>());
}
