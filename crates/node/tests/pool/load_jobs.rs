//! A Job's files are spread over the workers, and each counts once.

use dorsal_loader::Store;
use dorsal_model::{Wait, Work};
use dorsal_node::JobOrder;
use dorsal_storage::Ending;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Pool, order, table};

/// Nine files of 100 rows, in which `n` counts up and `k` is always 0.
async fn pool() -> (Pool, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    for file in 0..9 {
        let rows: String = (file * 100..file * 100 + 100).map(|n| format!("{n},0\n")).collect();
        std::fs::write(folder.path().join(format!("{file}.csv")), format!("n,k\n{rows}")).unwrap();
    }
    let (tables, files) =
        (vec![table("t", "n BIGINT, k BIGINT", json!([]), &["k"])], folder.path().to_owned());
    let pool = Pool::configured(3, tables, move |config| {
        config.sources.set([("drop".into(), Store::Folder(files.clone()))].into())
    });
    (pool.await, folder)
}

async fn run(pool: &Pool, name: &str, mut load: Value) -> Result<Ending, Wait> {
    for (field, usual) in [("table", json!("t")), ("source", json!("drop")), ("paths", json!(["*.csv"]))] {
        load.as_object_mut().unwrap().entry(field).or_insert(usual);
    }
    let (work, parameters) =
        (Work::Load(serde_json::from_value(load).unwrap()), [("least".into(), json!(800))].into());
    Ok(pool.node(0).coordinate(JobOrder { work, parameters, ..order(name, "") }).run().await?.ending.clone())
}

#[tokio::test]
async fn files_go_to_every_worker_and_one_that_fails_is_read_again() {
    let (pool, _folder) = pool().await;
    let Ok(Ending::Succeeded { subtasks, load: Some(load), .. }) = run(&pool, "first", json!({})).await
    else {
        panic!()
    };
    assert_eq!((load.files, load.rows, load.bytes, subtasks.by_worker.len()), (9, 900, 5326, 3));
    let in_order: Vec<_> = (0..900).map(|n| n.to_string()).collect();
    assert_eq!(pool.client(1).await.rows("SELECT n FROM t").await, in_order);

    pool.workers[2].link.silence();
    let again = run(&pool, "again", json!({"replace": "k = 0"})).await;
    let Ok(Ending::Succeeded { subtasks, load: Some(load), .. }) = again else { panic!("{again:?}") };
    assert!(subtasks.retried > 0 && (load.rows, load.replaced_rows) == (900, 900), "{subtasks:?} {load:?}");
    assert_eq!(pool.client(1).await.rows("SELECT n FROM t").await, in_order);
}

#[tokio::test]
async fn a_wrong_load_writes_nothing_and_a_missing_source_or_table_is_waited_for() {
    let (pool, folder) = pool().await;
    std::fs::write(folder.path().join("9.csv"), "n,k\n1,0\n2,x\n").unwrap();
    for (load, cause) in [
        (json!({}), "9.csv, line 3, column k: cannot load \"x\""),
        (json!({"paths": ["0.csv", "*.parquet"]}), "no file of the source matches \"*.parquet\""),
        (json!({"paths": ["[78].csv"], "replace": "n >= $least"}), "does not match 100 of the new rows"),
        (json!({"timeZone": "Mars"}), "no IANA zone"),
    ] {
        let ending = run(&pool, cause, load).await;
        assert!(
            matches!(&ending, Ok(Ending::Aborted { reason, message, .. }) if reason == "LoadError" && message.contains(cause)),
            "{ending:?}"
        );
    }
    assert!(matches!(run(&pool, "a", json!({"source": "other"})).await, Err(Wait::Source(_))));
    assert_eq!(
        run(&pool, "b", json!({"table": "new-table"})).await,
        Err(Wait::Tables(vec!["new-table".into()]))
    );
    let states = "SELECT state, count(*) FROM system.jobs WHERE kind = 'Job' GROUP BY 1";
    pool.client(0).await.until(states, &["Failed|6"]).await;

    for name in ["once", "twice"] {
        run(&pool, name, json!({"paths": ["8.csv"], "id": "eight"})).await.unwrap();
    }
    assert_eq!(pool.client(0).await.rows("SELECT count(*), min(n) FROM t").await, ["100|800"]);
}

#[tokio::test]
async fn a_parameter_in_a_path_matches_only_itself() {
    let (pool, folder) = pool().await;
    std::fs::write(folder.path().join("[1].csv"), "n,k\n-1,0\n").unwrap();
    let load = async |name: &str, value: &str| {
        let load = json!({"table": "t", "source": "drop", "paths": ["$file.csv"], "id": "$file", "waitForFiles": true});
        let (work, parameters) =
            (Work::Load(serde_json::from_value(load).unwrap()), [("file".into(), json!(value))].into());
        pool.node(0).coordinate(JobOrder { work, parameters, ..order(name, "") }).run().await
    };
    for (name, value) in [("a", "[1]"), ("b", "0"), ("c", "0")] {
        load(name, value).await.unwrap();
    }
    assert_eq!(pool.client(0).await.rows("SELECT count(*), min(n), max(n) FROM t").await, ["101|-1|99"]);
    assert!(matches!(load("d", "*").await, Err(Wait::Files(_))));
    assert!(matches!(load("e", "../0").await.unwrap().ending, Ending::Aborted { .. }));
}
