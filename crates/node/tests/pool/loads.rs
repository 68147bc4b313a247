//! An upload commits whole or not at all, at most once for an id, and replaces exactly what it says.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch};
use arrow_flight::encode::FlightDataEncoderBuilder;
use dorsal_model::{LoadCounts, Table};
use dorsal_protocol::{IfExists, LoadOptions, flight};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use tonic::{Code, Status};

use crate::support::{Client, Pool, table};

async fn upload(
    client: &mut Client,
    terms: LoadOptions,
    values: ArrayRef,
    finish: bool,
) -> Result<LoadCounts, Status> {
    let batch = RecordBatch::try_from_iter([("n", values)]).unwrap();
    let descriptor = flight::load(&LoadOptions { table: "t".into(), ..terms });
    let batches = FlightDataEncoderBuilder::new()
        .with_flight_descriptor(Some(descriptor))
        .build(stream::iter([Ok(batch)]));
    let mut replies =
        client.0.do_put(batches.chain(stream::iter(finish.then(flight::end_of_load).map(Ok)))).await?;
    Ok(serde_json::from_slice(&replies.try_next().await?.unwrap().app_metadata).unwrap())
}

pub async fn upload_numbers(client: &mut Client, options: LoadOptions, numbers: &[i64]) -> LoadCounts {
    upload(client, options, Arc::new(Int64Array::from(numbers.to_vec())), true).await.unwrap()
}

async fn load(client: &mut Client, values: ArrayRef, finish: bool) -> Result<u64, Status> {
    Ok(upload(client, LoadOptions::default(), values, finish).await?.rows)
}

/// Gives what the command line would say.
async fn correct(
    client: &mut Client,
    id: Option<&str>,
    replace: Option<&str>,
    values: &[Option<i64>],
) -> String {
    let terms = LoadOptions {
        id: id.map(String::from),
        replace: replace.map(String::from),
        ..LoadOptions::default()
    };
    let ended = upload(client, terms, Arc::new(Int64Array::from(values.to_vec())), true).await;
    ended.map_or_else(|error| error.message().into(), |counts| counts.to_string())
}

fn numbers() -> Table {
    table("t", "n BIGINT", json!([]), &[])
}

const ALL: &str = "SELECT n FROM t ORDER BY n";

#[tokio::test]
async fn only_a_finished_upload_of_the_right_columns_by_a_writer_commits() {
    let pool =
        Pool::start(2, vec![table("t", "n BIGINT", json!([{"column": "n", "type": "Value"}]), &[])]).await;
    let (mut writer, mut reader) =
        (pool.client(0).await, pool.client(0).await.with("authorization", "Bearer reader"));
    let good: ArrayRef = Arc::new(Int64Array::from(vec![1, 2, 3]));

    let unfinished = load(&mut writer, good.clone(), false).await.unwrap_err();
    assert!(unfinished.message().contains("the upload stopped before its end"), "{unfinished}");
    let inexact = load(&mut writer, Arc::new(Float64Array::from(vec![1.5])), true).await.unwrap_err();
    assert!(inexact.message().contains("row 1, column n: cannot load \"1.5\" as BIGINT"), "{inexact}");
    let null_key =
        load(&mut writer, Arc::new(Int64Array::from(vec![Some(1), None])), true).await.unwrap_err();
    assert!(null_key.message().contains("row 2, column n"), "{null_key}");
    assert_eq!(load(&mut reader, good.clone(), true).await.unwrap_err().code(), Code::PermissionDenied);
    assert_eq!(reader.rows("SELECT count(*) FROM t").await, ["0"]);

    assert_eq!(load(&mut writer, good, true).await.unwrap(), 3);
    assert_eq!(reader.rows("SELECT count(*), sum(n) FROM t").await, ["3|6"]);
}

#[tokio::test]
async fn of_two_loads_with_one_id_only_the_first_to_commit_counts() {
    let mut pool = Pool::start(3, vec![numbers()]).await;
    let (mut slow, mut quick, held) =
        (pool.client(0).await, pool.client(1).await, pool.head.hold_next_swap());
    let overtake = async {
        pool.head.until_faults_are_used().await;
        assert_eq!(correct(&mut quick, Some("monday"), None, &[Some(2)]).await, "loaded 1 row");
        drop(held);
    };
    let (said, ()) = tokio::join!(correct(&mut slow, Some("monday"), None, &[Some(1)]), overtake);
    assert!(said.starts_with("loaded nothing"), "{said}");

    (0..3).for_each(|at| pool.kill(at));
    for at in 0..3 {
        pool.boot(at).await;
    }
    pool.until_all_answer().await;
    let mut client = pool.client(2).await;
    assert!(
        correct(&mut client, Some("monday"), Some("true"), &[Some(3)]).await.starts_with("loaded nothing")
    );
    assert_eq!(correct(&mut client, Some("tuesday"), None, &[Some(4)]).await, "loaded 1 row");
    assert_eq!(client.rows(ALL).await, ["2", "4"]);
}

#[tokio::test]
async fn a_replace_swaps_exactly_the_matches_and_refuses_other_rows() {
    let pool = Pool::start(2, vec![numbers()]).await;
    let mut client = pool.client(0).await;
    client.rows("INSERT INTO t VALUES (1), (10), (11), (NULL)").await;
    for (condition, value, cause) in [
        ("n >= 10", Some(9), "does not match 1 of the new rows, such as (9)"),
        ("n >= 10", None, "such as (NULL)"),
        ("m = 1", Some(1), "the condition to replace is wrong"),
        ("n = 1) OR (true", Some(1), "the condition to replace is wrong"),
    ] {
        let said = correct(&mut client, None, Some(condition), &[Some(12), value]).await;
        assert!(said.contains(cause), "{said}");
    }
    assert_eq!(correct(&mut client, None, Some("n >= 10"), &[Some(12)]).await, "loaded 1 row in place of 2");
    assert_eq!(client.rows(ALL).await, ["1", "12", "NULL"]);
}

#[tokio::test]
async fn a_replace_and_an_overwrite_count_as_earlier_than_an_append_that_overtakes_them() {
    let pool = Pool::start(2, vec![numbers()]).await;
    let (mut slow, mut quick) = (pool.client(0).await, pool.client(1).await);
    let mut overtake = async |held, expected: &[&str]| {
        pool.head.until_faults_are_used().await;
        quick.rows("INSERT INTO t VALUES (1), (10)").await;
        assert_eq!(quick.rows(ALL).await, expected);
        drop(held);
    };
    let held = pool.head.hold_next_swap();
    let (said, ()) =
        tokio::join!(correct(&mut slow, None, Some("n >= 10"), &[Some(12)]), overtake(held, &["1", "10"]));
    assert_eq!((&*said, slow.rows(ALL).await.join(" ")), ("loaded 1 row", "1 10 12".into()));

    let held = pool.head.hold_next_swap();
    let (count, ()) = tokio::join!(
        slow.rows("INSERT OVERWRITE t SELECT sum(n) FROM t"),
        overtake(held, &["1", "1", "10", "10", "12"])
    );
    assert_eq!((count.concat(), slow.rows(ALL).await.join(" ")), ("1".into(), "1 10 23".into()));
}

#[tokio::test]
async fn stored_nans_of_any_sign_and_payload_are_one_value() {
    let pool = Pool::start(2, vec![table("t", "n DOUBLE", json!([]), &["n"])]).await;
    let mut client = pool.client(0).await;
    let values = vec![-f64::NAN, 1.0, f64::NAN, f64::from_bits(0xfff8_0000_0000_0001), f64::NEG_INFINITY];
    load(&mut client, Arc::new(Float64Array::from(values)), true).await.unwrap();
    let groups = client.rows("SELECT n, count(*) FROM t GROUP BY n ORDER BY n").await;
    assert_eq!(groups, ["-inf|1", "1.0|1", "NaN|3"]);
    assert_eq!(client.rows("SELECT count(*) FROM t WHERE n > 1").await, ["3"]);
}

#[tokio::test]
async fn a_repeated_id_fails_once_all_its_rows_are_gone() {
    let pool = Pool::start(2, vec![numbers()]).await;
    let mut client = pool.client(0).await;
    correct(&mut client, Some("monday"), None, &[Some(1), Some(2)]).await;
    correct(&mut client, Some("tuesday"), None, &[Some(2), Some(3)]).await;
    correct(&mut client, Some("holiday"), None, &[]).await;
    client.rows("DELETE FROM t WHERE n = 1").await;
    assert!(correct(&mut client, Some("monday"), None, &[Some(1)]).await.starts_with("loaded nothing"));

    client.rows("DELETE FROM t WHERE n = 2; INSERT INTO t VALUES (1)").await;
    let said = correct(&mut client, Some("monday"), None, &[Some(1)]).await;
    assert!(said.contains("all those rows have been deleted"), "{said}");
    for id in ["tuesday", "holiday"] {
        assert!(correct(&mut client, Some(id), None, &[Some(9)]).await.starts_with("loaded nothing"), "{id}");
    }
    assert_eq!(client.rows(ALL).await, ["1", "3"]);
}

#[tokio::test]
async fn a_copy_keeps_the_load_ids_and_other_ways_to_empty_a_table_free_them() {
    let pool = Pool::start(2, vec![]).await;
    let mut client = pool.client(0).await;
    let terms = LoadOptions {
        id: Some("monday".into()),
        creates: true,
        if_exists: IfExists::Fail,
        ..Default::default()
    };
    let one = || Arc::new(Int64Array::from(vec![1]));
    for is_repeat in [false, true] {
        assert_eq!(upload(&mut client, terms.clone(), one(), true).await.unwrap().repeated, is_repeat);
    }
    let again = upload(&mut client, LoadOptions { id: None, ..terms }, one(), true).await;
    assert_eq!(again.unwrap_err().code(), Code::AlreadyExists);

    for (change, is_kept) in [
        ("CREATE OR REPLACE TABLE t WITH (partition_by = n) AS SELECT * FROM t", true),
        ("ALTER TABLE t RENAME TO u; ALTER TABLE u RENAME TO t", true),
        ("TRUNCATE t", false),
        ("DROP TABLE t; CREATE TABLE t (n BIGINT)", false),
        ("SELECT * FROM t; CREATE OR REPLACE TABLE t (n BIGINT) AS SELECT 5 WHERE false", false),
    ] {
        client.rows(change).await;
        let said = correct(&mut client, Some("monday"), None, &[Some(1)]).await;
        assert!(
            said.starts_with(if is_kept { "loaded nothing" } else { "loaded 1 row" }),
            "{change}: {said}"
        );
        assert_eq!(client.rows(ALL).await, ["1"]);
    }
}
