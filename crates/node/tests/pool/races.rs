//! A write whose commit other writes and merges overtake. Each is held open as a client's transaction meanwhile.

use std::collections::BTreeMap;
use std::time::Duration;

use dorsal_model::{Keep, Table};
use futures::future::join_all;
use serde_json::json;
use tonic::Code;

use crate::support::{PRICES, Pool, prices, table};

fn tables(keep: Option<Keep>) -> Vec<Table> {
    ["a", "b", "c"]
        .map(|name| table(name, "n BIGINT", json!([]), &[]))
        .into_iter()
        .chain([prices(keep)])
        .collect()
}

async fn merging_pool(keep: Option<Keep>) -> Pool {
    Pool::configured(2, tables(keep), |config| config.settle = Duration::from_millis(20)).await
}

/// For each day and id, the price and a number that is new with each write of the row.
#[derive(Clone)]
struct Model(BTreeMap<(u64, u64), (u64, u64)>, Keep, u64);

enum Write {
    Insert(Vec<(u64, u64, u64)>),
    /// The rows whose price leaves this remainder by 20. No range can rule out a segment for that.
    Delete(u64),
    Update(u64),
}

impl Write {
    fn insert(dice: &mut fastrand::Rng) -> Self {
        Self::Insert(
            (0..dice.u64(1..40)).map(|_| (dice.u64(..2), dice.u64(..60), dice.u64(..1000))).collect(),
        )
    }

    fn sql(&self) -> String {
        match self {
            Self::Insert(rows) => {
                format!(
                    "INSERT INTO prices VALUES {}",
                    rows.iter().map(|row| format!("{row:?}")).collect::<Vec<_>>().join(", ")
                )
            }
            Self::Delete(rest) => format!("DELETE FROM prices WHERE price % 20 = {rest}"),
            Self::Update(rest) => format!("UPDATE prices SET price = price + 1 WHERE price % 20 = {rest}"),
        }
    }

    fn apply(&self, snapshot: &Model, Model(rows, keep, writes): &mut Model) {
        *writes += 1;
        let is_chosen =
            |key: &_, row: &(u64, u64), rest| row.0 % 20 == rest && snapshot.0.get(key) == Some(row);
        match *self {
            Self::Insert(ref new) => {
                for &(day, id, price) in new {
                    if *keep == Keep::Last || !rows.contains_key(&(day, id)) {
                        rows.insert((day, id), (price, *writes));
                    }
                }
            }
            Self::Delete(rest) => rows.retain(|key, row| !is_chosen(key, row, rest)),
            Self::Update(rest) => {
                rows.iter_mut()
                    .filter(|(key, row)| is_chosen(key, row, rest))
                    .for_each(|(_, row)| *row = (row.0 + 1, *writes));
            }
        }
    }
}

#[tokio::test]
async fn inserts_and_merges_never_make_a_write_run_again() {
    for (seed, keep) in [(1, Keep::Last), (2, Keep::First)] {
        let (pool, mut dice) = (merging_pool(Some(keep)).await, fastrand::Rng::with_seed(seed));
        let (mut model, mut feed) = (Model(BTreeMap::new(), keep, 0), pool.client(1).await);
        let all = Write::Insert((0..100).map(|n| (n % 2, n / 2, n)).collect());
        feed.rows(&all.sql()).await;
        all.apply(&model.clone(), &mut model);
        for _ in 0..20 {
            let held = match dice.u8(..3) {
                0 => Write::insert(&mut dice),
                1 => Write::Delete(dice.u64(..20)),
                _ => Write::Update(dice.u64(..20)),
            };
            let (mut client, snapshot) = (pool.client(0).await.begin().await, model.clone());
            client.rows(&held.sql()).await;
            for _ in 0..dice.u8(1..3) {
                let insert = Write::insert(&mut dice);
                feed.rows(&insert.sql()).await;
                insert.apply(&snapshot, &mut model);
            }
            if dice.bool() {
                pool.until_merged(2).await;
            }
            client.commit().await.unwrap();
            held.apply(&snapshot, &mut model);
            let expected: Vec<_> =
                model.0.iter().map(|((day, id), (price, _))| format!("{day}|{id}|{price}")).collect();
            assert_eq!(feed.rows(PRICES).await, expected, "seed {seed}: {}", held.sql());
        }
    }
}

#[tokio::test]
async fn a_delete_follows_its_rows_through_several_merges_of_a_table_with_no_key() {
    let pool = merging_pool(None).await;
    let mut feed = pool.client(1).await;
    feed.rows("INSERT INTO prices SELECT 1, value, -value FROM range(20000)").await;
    feed.rows("DELETE FROM prices WHERE id = 0").await;
    let mut client = pool.client(0).await.begin().await;
    assert_eq!(client.rows("DELETE FROM prices WHERE id % 2 = 1").await, ["10000"]);
    for round in 0..2 {
        feed.rows(&format!("INSERT INTO prices SELECT 1, value, -value - {round} FROM range(5000)")).await;
        pool.until_merged(1).await;
    }
    client.commit().await.unwrap();
    assert_eq!(feed.rows("SELECT count(*), sum(id % 2) FROM prices").await, ["19999|5000"]);
}

#[tokio::test]
async fn only_scripts_that_form_a_cycle_are_refused() {
    let pool = Pool::start(2, tables(Some(Keep::Last))).await;
    let mut other = pool.client(1).await;
    other.rows("INSERT INTO prices SELECT 1, value, value FROM range(100)").await;
    let claim = "INSERT INTO a SELECT 1 WHERE NOT EXISTS (SELECT 1 FROM a)";
    let copy = |from: &str, to: &str| format!("INSERT INTO {to} SELECT count(*) FROM {from}");
    let raise = |id: &str| format!("UPDATE prices SET price = price + 1 WHERE id = {id}");
    let cases: [(String, Vec<String>, bool); 9] = [
        (claim.into(), vec![claim.into()], false),
        (copy("a", "b"), vec![copy("b", "a")], false),
        (copy("a", "b"), vec![copy("b", "c"), copy("c", "a")], false),
        (copy("a", "b"), vec!["INSERT INTO a VALUES (2)".into(), copy("b", "c")], true),
        (copy("a", "b"), vec!["INSERT INTO a VALUES (2)".into(), "INSERT INTO b VALUES (2)".into()], true),
        (raise("1"), vec![raise("1")], false),
        (raise("1"), vec!["DELETE FROM prices WHERE id = 1".into()], false),
        (raise("2"), vec![raise("3")], true),
        (
            "UPDATE prices SET id = 500 WHERE id = 4".into(),
            vec!["UPDATE prices SET id = 500 WHERE id = 5".into()],
            false,
        ),
    ];
    for (held, meanwhile, commits) in cases {
        let mut client = pool.client(0).await.begin().await;
        client.rows(&held).await;
        for sql in &meanwhile {
            other.rows(sql).await;
        }
        let code = client.commit().await.err().map(|error| error.code());
        assert_eq!(code, (!commits).then_some(Code::Aborted), "{held}, beside {meanwhile:?}");
    }
}

#[tokio::test]
async fn racing_scripts_behave_as_if_they_ran_one_at_a_time() {
    let pool = &merging_pool(None).await;
    let scripts = (0..4).map(|at| async move {
        let mut client = pool.client(at % 2).await;
        for _ in 0..3 {
            client.rows("INSERT INTO a SELECT count(*) FROM a").await;
        }
    });
    join_all(scripts).await;
    assert_eq!(pool.client(0).await.rows("SELECT count(DISTINCT n), max(n) FROM a").await, ["12|11"]);
}
