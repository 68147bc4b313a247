//! Streams, and what their tests share.

mod altered;
mod append;
mod corrections;
mod operations;
mod queries;
mod random;
mod restored;

use std::sync::Arc;
use std::time::Duration;

use dorsal_model::{JobId, Table, Wait, Work};
use dorsal_node::{JobAttempt, JobOrder};
use dorsal_storage::{Ending, Outcome};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use crate::support::{Client, Pool, eventually, order, table};

const SUMS: &str = "SELECT window_start AS ts, device, sum(n) AS n FROM a GROUP BY window_start, device";

pub fn readings(name: &str) -> Table {
    table(name, "ts TIMESTAMP, device VARCHAR, n BIGINT", json!([]), &["device", "ts"])
}

/// A stream from `a` to `b`, with windows of a minute unless `window` says otherwise.
fn windowed(sql: &str, mut window: Value) -> Value {
    for (field, default) in [("column", "ts"), ("size", "1m"), ("idle", "20ms")] {
        window.as_object_mut().unwrap().entry(field).or_insert(default.into());
    }
    json!({"table": "a", "into": "b", "sql": sql, "window": window})
}

fn with(mut stream: Value, field: &str, value: impl Into<Value>) -> Value {
    stream[field] = value.into();
    stream
}

/// Each row is a second of 1970, a device and a number.
pub async fn insert(client: &mut Client, rows: &[(i64, &str, i64)]) {
    let rows: Vec<_> = rows
        .iter()
        .map(|(second, device, n)| format!("(to_timestamp_seconds({second}), '{device}', {n})"))
        .collect();
    client.rows(&format!("INSERT INTO a VALUES {}", rows.join(", "))).await;
}

/// It asks every worker, since one may not have heard yet of a stream that another has started.
async fn until_idle(pool: &Pool) {
    let streams = || pool.nodes().flat_map(|node| node.streams().into_values());
    eventually(async || streams().all(|stream| stream.is_idle).then_some(())).await;
}

/// The rows of a table of readings, once the streams have caught up.
pub async fn settled(pool: &Pool, table: &str) -> Vec<String> {
    until_idle(pool).await;
    pool.client(0)
        .await
        .rows(&format!("SELECT to_unixtime(ts), device, n FROM {table} ORDER BY 1, 2, 3"))
        .await
}

fn stream_order(name: &str, id: &str, stream: &Value) -> JobOrder {
    let work = Work::Stream(serde_json::from_value(stream.clone()).unwrap());
    JobOrder { id: JobId(id.into()), work, ..order(name, "") }
}

pub fn attempt(pool: &Pool, at: usize, name: &str, id: &str, stream: &Value) -> JobAttempt {
    pool.node(at).coordinate(stream_order(name, id, stream))
}

type Following = AbortOnDropHandle<Result<Arc<Outcome>, Wait>>;

/// Returns once it has its place. Like the operator, it starts again when the attempt is handed back.
pub async fn follow(job: JobAttempt) -> Following {
    let job = Arc::new(job);
    let running = job.clone();
    let task = AbortOnDropHandle::new(tokio::runtime::Handle::current().spawn(async move {
        loop {
            match running.run().await {
                Err(Wait::Workers(_)) => tokio::time::sleep(Duration::from_millis(50)).await,
                ended => return ended,
            }
        }
    }));
    eventually(async || (job.stream_progress().is_some() || task.is_finished()).then_some(())).await;
    if task.is_finished() {
        panic!("{:?}", task.await);
    }
    task
}

async fn refusal(job: JobAttempt) -> String {
    match &job.run().await.unwrap().ending {
        Ending::Aborted { message, .. } => message.clone(),
        other => panic!("{other:?}"),
    }
}
