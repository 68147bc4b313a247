//! Streams on the clients' tables, run by attempts that are never stopped.
//!
//! One copies every row that is appended. The others form a chain that follows corrections: `keyed` to `timed`, row by row,
//! and `timed` to `sums`, in overlapping windows.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use dorsal_model::{JobId, Share, Work};
use dorsal_node::JobOrder;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::clients::{Clients, counts};
use crate::host::Life;

/// Two at once, so that they race for each batch.
const ATTEMPTS: usize = 2;
const TIMED: &str = "SELECT batch, part, value, to_timestamp_seconds(value) AS ts FROM keyed";
/// Gives a row for each row that only one side has.
const DIFFERENCES: &str = "
    WITH rows AS (
        SELECT batch, value, to_timestamp_seconds(value) AS ts, 1 AS side FROM keyed
        UNION ALL SELECT batch, value, ts, -1 FROM timed
        UNION ALL SELECT batch + 100, value + 1, to_timestamp_seconds(value / 2 * 2 - back), 1
            FROM keyed, (VALUES (0), (2)) AS windows (back)
        UNION ALL SELECT batch + 100, value, ts, -1 FROM sums)
    SELECT batch, sum(side) FROM rows GROUP BY batch, value, ts HAVING sum(side) <> 0";

fn streams() -> [(&'static str, Value); 3] {
    let sums = "SELECT batch, min(part) AS part, sum(value + 1) AS value, window_start AS ts FROM timed GROUP BY window_start, batch";
    let window = json!({"column": "ts", "size": "4s", "slide": "2s", "idle": "2s"});
    [
        (
            "copy",
            json!({"table": "numbers", "into": "copies", "sql": "SELECT * FROM numbers", "start": "Latest", "mode": "Append"}),
        ),
        ("timed", json!({"table": "keyed", "into": "timed", "sql": TIMED})),
        ("sums", json!({"table": "timed", "into": "sums", "sql": sums, "window": window})),
    ]
}

pub fn start(clients: &Clients) -> Result<()> {
    for (name, stream) in streams() {
        let order = JobOrder {
            as_of: None,
            id: JobId(name.into()),
            name: name.into(),
            work: Work::Stream(serde_json::from_value(stream)?),
            parameters: [].into(),
            share: Share::DEFAULT,
            preview_rows: 0,
            is_suspended: false,
        };
        clients.world.spawn(keep_running(clients.clone(), order));
    }
    Ok(())
}

async fn keep_running(clients: Clients, order: JobOrder) {
    let places = Arc::new(Semaphore::new(ATTEMPTS));
    while let Ok(place) = places.clone().acquire_owned().await {
        let (attempting, order) = (clients.clone(), order.clone());
        clients.world.spawn(async move {
            let attempt = |life: Arc<Life>| async move { Ok(life.node.coordinate(order).run().await) };
            if let Some(Ok(Ok(outcome))) = attempting.on_some_worker(attempt).await {
                attempting.world.require(Err(anyhow!("a stream ended as {outcome:?}")));
            }
            drop(place);
        });
        clients.world.count("attempts at streams");
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// Whether every live worker knows all the streams and reports them as idle.
pub fn is_idle(clients: &Clients) -> bool {
    let idle = |life: &Arc<Life>| life.node.streams().values().filter(|stream| stream.is_idle).count();
    clients.hosts.lives().iter().all(|life| idle(life) == streams().len())
}

/// The copy has every row that was ever appended, once, and the chain's tables are what its queries give now.
pub async fn check(clients: &Clients) -> Result<()> {
    let appended = clients.ledger.lock().without_deletes();
    appended.check(&appended, &read(clients, "SELECT batch, count(*) FROM copies GROUP BY batch").await)?;
    let differences = read(clients, DIFFERENCES).await;
    ensure!(differences.is_empty(), "the chain has missed corrections: {differences:?}");
    Ok(())
}

async fn read(clients: &Clients, sql: &'static str) -> BTreeMap<i64, i64> {
    loop {
        let read = |life: Arc<Life>| async move { counts(life.node.query(sql.into()).await?).await };
        if let Some(Ok(rows)) = clients.on_some_worker(read).await {
            return rows;
        }
        clients.world.pause(100..500).await;
    }
}
