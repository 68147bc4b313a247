//! Earlier states of tables: reading them, restoring them, naming them and erasing them.

mod purge;
mod random;
mod reading;
mod restoring;
mod space;

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use dorsal_model::Table;
use dorsal_runtime::{Platform, SystemPlatform};
use futures::future::BoxFuture;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::support::{Client, Pool, table};

/// The real clock, which a test can put forward.
#[derive(Default)]
struct Clock(AtomicI64);

impl Clock {
    fn pass_hours(&self, hours: i64) {
        self.0.fetch_add(hours, Ordering::Relaxed);
    }
}

impl Platform for Clock {
    fn now(&self) -> Timestamp {
        Timestamp::now() + SignedDuration::from_hours(self.0.load(Ordering::Relaxed))
    }

    fn unique(&self) -> uuid::Uuid {
        SystemPlatform.unique()
    }

    fn block(&self, io: Box<dyn FnOnce() + Send>) -> BoxFuture<'static, ()> {
        SystemPlatform.block(io)
    }

    fn has_threads(&self) -> bool {
        true
    }
}

fn numbers() -> Table {
    table("t", "n BIGINT, note VARCHAR", json!([]), &["n"])
}

/// Two workers that merge, archive and make pages of the timeline all the time.
async fn busy_pool(tables: Vec<Table>) -> (Pool, Arc<Clock>) {
    let clock = Arc::new(Clock::default());
    let platform = clock.clone();
    let pool = Pool::configured(2, tables, move |config| {
        (config.settle, config.timeline_page_marks) = (Duration::from_millis(50), 8);
        config.platform = platform.clone();
    });
    (pool.await, clock)
}

/// Runs a script, and gives a commit as of which its writes are the last.
async fn commit(pool: &Pool, client: &mut Client, sql: &str) -> u64 {
    client.rows(sql).await;
    pool.sequence()
}

fn segment_bytes(pool: &Pool) -> u64 {
    pool.files(0, "segments").iter().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum()
}
