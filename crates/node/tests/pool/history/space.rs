//! History takes about as much space as the rows that have been removed.

use super::{busy_pool, numbers, segment_bytes};
use crate::support::{eventually, forgetful};

fn insert(from: u64, rows: u64) -> String {
    format!("INSERT INTO t SELECT value, md5(CAST(value AS VARCHAR)) FROM range({from}, {})", from + rows)
}

#[tokio::test]
async fn merges_cost_nothing_and_a_delete_costs_its_rows() {
    let (pool, clock) = busy_pool(vec![numbers()]).await;
    let mut client = pool.client(0).await;
    for batch in 0..20 {
        client.rows(&insert(batch * 1000, 1000)).await;
    }
    eventually(async || (pool.files(0, "segments").len() == 1).then_some(())).await;
    let whole = segment_bytes(&pool);

    for tenth in 0..3 {
        client.rows(&format!("DELETE FROM t WHERE n % 10 = {tenth}")).await;
    }
    eventually(async || (segment_bytes(&pool) < whole * 11 / 10).then_some(())).await;
    let history: u64 = client.rows("SELECT bytes FROM system.history").await[0].parse().unwrap();
    assert!((whole / 4..whole * 4 / 10).contains(&history), "{history} of {whole}");
    eventually(async || (pool.metric(0, "dorsal_history_bytes").await == history as f64).then_some(())).await;

    clock.pass_hours(25);
    eventually(async || (pool.files(0, "segments").len() == 1).then_some(())).await;
}

#[tokio::test]
async fn a_table_with_no_history_frees_its_space_at_once() {
    let (pool, _) = busy_pool(vec![forgetful(numbers())]).await;
    let mut client = pool.client(0).await;
    client.rows(&insert(0, 100)).await;
    client.rows("DELETE FROM t").await;
    eventually(async || pool.files(0, "segments").is_empty().then_some(())).await;
}
