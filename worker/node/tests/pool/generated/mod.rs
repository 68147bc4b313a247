//! Generated queries, rows and partitionings give the answers of plain DataFusion on unpartitioned tables.
//!
//! `DORSAL_SEEDS=100..200` runs other seeds.

mod data;
mod queries;

use datafusion::prelude::{SessionConfig, SessionContext};
use fastrand::Rng;

use crate::support::{Pool, lines};

const QUERIES_PER_SEED: usize = 60;

fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

/// In order, with floats rounded, since sums round differently when they are split. The factor
/// moves short fractions away from the halfway points.
fn comparable(rows: Vec<String>) -> Vec<String> {
    let value = |text: &str| match text.parse::<f64>() {
        Ok(float) if text.contains(['.', 'e']) && float.abs() < 1e-6 => "0".into(),
        Ok(float) if text.contains(['.', 'e']) => format!("{:.7e}", float * 1.000_123_456_789),
        _ => text.to_owned(),
    };
    let mut rows: Vec<_> =
        rows.iter().map(|row| row.split('|').map(value).collect::<Vec<_>>().join("|")).collect();
    rows.sort();
    rows
}

async fn check(seed: u64) -> Vec<String> {
    let random = &mut Rng::with_seed(seed);
    let (workers, tables) = (pick(random, &[1, 3]), data::tables(random));
    let described = serde_json::json!(
        tables.each_ref().map(|table| (&table.definition.partition_by, &table.definition.sort_by))
    );
    let tables = tables.map(|table| dorsal_model::Table { replication_factor: workers.min(2), ..table });
    let pool = Pool::start(workers, tables.into()).await;
    let mut client = pool.client(0).await;
    let plain = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1));
    for (name, rows) in
        [("a", [30, 700, 4000, 20_000][seed as usize % 4]), ("b", pick(random, &[0, 40, 300, 300, 2000]))]
    {
        let source = data::rows(random, rows);
        plain.sql(&format!("CREATE TABLE {name} AS {source}")).await.unwrap();
        let split = pick(random, &["true".to_owned(), "id % 3 = 0".to_owned(), format!("id < {}", rows / 3)]);
        for half in [split.clone(), format!("NOT ({split})")] {
            client.rows(&format!("INSERT INTO {name} SELECT * FROM ({source}) WHERE {half}")).await;
        }
    }
    let mut failures = Vec::new();
    for _ in 0..QUERIES_PER_SEED {
        let sql = queries::query(random);
        let expected =
            async { plain.sql(&sql).await?.collect().await }.await.map(|rows| comparable(lines(&rows)));
        let cause = match (client.try_rows(&sql).await.map(comparable), expected) {
            (_, Err(error)) => format!("DataFusion fails: {error}"),
            (Err(error), _) => error.message().to_owned(),
            (Ok(actual), Ok(expected)) if actual == expected => continue,
            (Ok(actual), Ok(expected)) => {
                let first = actual.iter().zip(&expected).find(|(a, b)| a != b);
                format!(
                    "{} rows for {}, and (actual, expected) first differ at {first:?}",
                    actual.len(),
                    expected.len()
                )
            }
        };
        failures.push(format!("seed {seed}: {sql}\n{cause}"));
    }
    failures.extend((!failures.is_empty()).then(|| described.to_string()));
    failures
}

#[tokio::test]
async fn partitioning_never_changes_an_answer() {
    let seeds = std::env::var("DORSAL_SEEDS").unwrap_or("0..4".into());
    let (first, end) = seeds.split_once("..").expect("DORSAL_SEEDS is like 100..200");
    let mut failures = Vec::new();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        failures.extend(check(seed).await);
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}
