//! A subscriber gets each change of a table once, from any worker.

use std::time::Duration;

use arrow_flight::decode::{DecodedPayload, FlightDataDecoder};
use dorsal_model::{Keep, Table};
use dorsal_protocol::{WatchOptions, flight};
use futures::StreamExt;
use tonic::Status;

use crate::support::{Pool, eventually, forgetful, lines, prices};

struct Watcher {
    messages: FlightDataDecoder,
    position: String,
}

fn all() -> WatchOptions {
    WatchOptions { table: "prices".into(), ..WatchOptions::default() }
}

fn after(position: &str) -> WatchOptions {
    WatchOptions { from: Some(position.into()), ..all() }
}

impl Watcher {
    async fn open(pool: &Pool, at: usize, token: &str, options: WatchOptions) -> Result<Self, Status> {
        let mut client = pool.client(at).await.with("authorization", &format!("Bearer {token}"));
        Ok(Self {
            messages: client.0.do_get(flight::watch(&options)).await?.into_inner(),
            position: String::new(),
        })
    }

    /// Reads to the first position at which it has this many rows.
    async fn read(&mut self, count: usize) -> Result<Vec<String>, Status> {
        let mut rows = Vec::new();
        loop {
            let message = self.messages.next().await.unwrap()?;
            if let DecodedPayload::RecordBatch(batch) = &message.payload {
                rows.extend(lines(std::slice::from_ref(batch)));
            }
            if !message.app_metadata().is_empty() && rows.len() >= count {
                self.position = String::from_utf8(message.app_metadata().into()).unwrap();
                return Ok(rows);
            }
        }
    }
}

#[tokio::test]
async fn it_resumes_on_another_worker_after_compaction_and_garbage_collection() {
    let mut pool = Pool::configured(3, vec![prices(Some(Keep::Last))], |config| {
        config.settle = Duration::from_millis(30)
    })
    .await;
    let mut client = pool.client(0).await;
    client.rows("INSERT INTO prices VALUES (1, 1, 10), (1, 2, 99)").await;
    let cheap = |options| WatchOptions { filter: Some("price < 50".into()), ..options };
    let mut watcher =
        Watcher::open(&pool, 2, "reader", cheap(WatchOptions { snapshot: true, ..all() })).await.unwrap();
    assert_eq!(watcher.read(0).await.unwrap(), ["add|1|1|10"]);
    client.rows("INSERT INTO prices VALUES (1, 1, 11)").await;
    assert_eq!(watcher.read(1).await.unwrap(), ["remove|1|1|10", "add|1|1|11"]);

    pool.kill(2);
    for change in [
        "INSERT INTO prices VALUES (1, 3, 30)",
        "UPDATE prices SET price = 20 WHERE id = 2",
        "DELETE FROM prices WHERE id = 3",
    ] {
        client.rows(change).await;
    }
    pool.boot(2).await;
    pool.until_all_answer().await;
    pool.until_merged(1).await;
    for at in [0, 1, 2, 0] {
        pool.node(at).collect_garbage().await.unwrap();
    }
    let mut resumed = Watcher::open(&pool, 1, "reader", cheap(after(&watcher.position))).await.unwrap();
    assert_eq!(resumed.read(3).await.unwrap(), ["add|1|3|30", "add|1|2|20", "remove|1|3|30"]);

    pool.apply(vec![Table { dropping: true, ..prices(Some(Keep::Last)) }]);
    assert!(resumed.read(1).await.unwrap_err().message().contains("prices"));
}

#[tokio::test]
async fn one_that_stops_reading_keeps_no_files_and_gets_an_error() {
    let pool = Pool::configured(2, vec![forgetful(prices(None))], |config| {
        config.max_subscriber_lag = Duration::from_secs(2)
    })
    .await;
    let (mut client, mut watcher) =
        (pool.client(0).await, Watcher::open(&pool, 1, "reader", all()).await.unwrap());
    watcher.read(0).await.unwrap();
    client.rows("INSERT INTO prices SELECT 1, value, value FROM range(1000000)").await;
    client.rows("DELETE FROM prices").await;
    eventually(async || pool.files(0, "segments").is_empty().then_some(())).await;
    let position = watcher.position.clone();
    assert!(watcher.read(2_000_000).await.unwrap_err().message().contains("no longer kept"));
    let resumed = Watcher::open(&pool, 0, "reader", after(&position)).await;
    assert!(resumed.err().unwrap().message().contains("no longer kept"));
}

#[tokio::test]
async fn a_wrong_subscription_is_refused() {
    let pool = Pool::start(2, vec![prices(None)]).await;
    pool.client(0).await.rows("INSERT INTO prices VALUES (1, 1, 1)").await;
    for (token, options, cause) in [
        ("visitor", all(), "may not read"),
        ("reader", WatchOptions { table: "nothing".into(), ..all() }, "nothing"),
        ("reader", WatchOptions { filter: Some("cost > 1".into()), ..all() }, "cost"),
        ("reader", WatchOptions { filter: Some("true; DELETE FROM prices".into()), ..all() }, ";"),
        ("reader", after("yesterday"), "is not a position"),
        ("reader", after("0-abc"), "not from this pool"),
        ("reader", after("900-abc"), "not from this pool"),
        ("reader", WatchOptions { snapshot: true, ..after("1-0") }, "cannot be combined"),
    ] {
        let refusal = Watcher::open(&pool, 0, token, options).await.err().unwrap();
        assert!(refusal.message().contains(cause), "{}", refusal.message());
    }
}

#[tokio::test]
async fn a_change_of_columns_ends_the_feed_and_its_positions() {
    let pool = Pool::start(1, vec![]).await;
    let mut client = pool.client(0).await;
    client.rows("CREATE TABLE prices (a INT, b INT)").await;
    let mut watcher = Watcher::open(&pool, 0, "reader", all()).await.unwrap();
    watcher.read(0).await.unwrap();
    let start = watcher.position.clone();
    client.rows("ALTER TABLE prices ADD COLUMN c INT; INSERT INTO prices VALUES (1, 2, 3)").await;
    assert_eq!(watcher.read(1).await.unwrap(), ["add|1|2"]);

    client.rows("ALTER TABLE prices DROP COLUMN a").await;
    let resumed = Watcher::open(&pool, 0, "reader", after(&start)).await;
    for ended in [watcher.read(1).await.unwrap_err(), resumed.err().unwrap()] {
        assert!(ended.message().contains("has been altered, replaced"), "{ended}");
    }
}
