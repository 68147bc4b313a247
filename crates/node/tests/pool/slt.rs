//! Runs the files in `tests/sql` on one worker and on three.

use async_trait::async_trait;
use dorsal_model::Table;
use dorsal_node::Config;
use serde_json::json;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};
use tonic::Status;

use crate::support::{Client, Pool, table};

/// Each file finds these empty.
fn tables() -> Vec<Table> {
    let daily = json!([{"column": "ts", "type": "Value", "unit": "Day"}, {"column": "symbol", "type": "Hash", "buckets": 4}]);
    let scattered = json!([{"column": "i", "type": "Hash", "buckets": 5}]);
    let by_desk = json!([{"column": "desk", "type": "Hash", "buckets": 2}]);
    let fills = "id BIGINT, desk INTEGER, ts TIMESTAMP, qty BIGINT, seq BIGINT, px DECIMAL(9,2), fee REAL, tag VARCHAR";
    vec![
        table("fills", fills, by_desk.clone(), &[]),
        table("desks", "desk INTEGER, cap BIGINT", by_desk, &[]),
        table(
            "trades",
            "symbol VARCHAR, ts TIMESTAMP, price DOUBLE, size BIGINT",
            daily.clone(),
            &["symbol", "ts"],
        ),
        table("quotes", "symbol VARCHAR, ts TIMESTAMP, bid DOUBLE", daily, &["symbol", "ts"]),
        table("series", "name VARCHAR, i INTEGER, x DOUBLE, y DOUBLE", scattered.clone(), &[]),
        table("exact", "i INTEGER, a INTEGER, b BIGINT, amount DECIMAL(38,2), day DATE", scattered, &[]),
    ]
}

#[async_trait]
impl AsyncDB for Client {
    type Error = Status;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Status> {
        let rows = self.try_rows(sql).await?;
        let rows = rows.iter().map(|row| row.split('|').map(String::from).collect()).collect();
        Ok(DBOutput::Rows { types: Vec::new(), rows })
    }

    async fn shutdown(&mut self) {}
}

async fn run_all(workers: usize, exchange_rows: usize) {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sql");
    let files: Vec<_> = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!files.is_empty());
    let mut failures = Vec::new();
    for file in files {
        let tables = tables().into_iter().map(|table| Table { replication_factor: workers.min(2), ..table });
        let pool =
            Pool::configured(workers, tables.collect(), move |config| config.exchange_rows = exchange_rows)
                .await;
        let mut runner = Runner::new(|| async { Ok(pool.client(0).await) });
        for record in sqllogictest::parse_file(file).unwrap() {
            failures
                .extend(runner.run_async(record).await.err().map(|error| error.display(false).to_string()));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[tokio::test]
async fn on_one_worker() {
    run_all(1, Config::EXCHANGE_ROWS).await;
}

#[tokio::test]
async fn on_three_workers() {
    run_all(3, Config::EXCHANGE_ROWS).await;
}

#[tokio::test]
async fn with_an_exchange_wherever_one_is_possible() {
    run_all(3, 1).await;
}
