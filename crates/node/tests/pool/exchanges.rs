//! Rows that pass between subtasks: the answers, the plans, and what a lost worker costs.

use dorsal_model::{SubtaskCounts, Table};
use dorsal_node::Config;
use dorsal_storage::{Ending, Outcome};
use futures::TryStreamExt;
use serde_json::json;

use crate::support::{Client, Pool, eventually, lines, outline, table};

/// Half of the rows have the `hot` value 7. `k` has each value twice, and `word` is sometimes NULL.
const FILL: &str = "INSERT INTO facts SELECT n, n * 7919 % 3000, CASE WHEN n % 2 = 0 THEN 7 ELSE n % 500 END,
        CAST(n * 31 % 1009 AS DOUBLE) / 4, CASE WHEN n % 11 > 0 THEN 'w' || n % 300 END FROM range(6000) r(n);
    INSERT INTO others SELECT n, n * 13 % 4000, n % 700, CAST(n % 77 AS DOUBLE), 'w' || n % 450 FROM range(5000) r(n)";

fn tables() -> Vec<Table> {
    let columns = "id BIGINT, k BIGINT, hot BIGINT, x DOUBLE, word VARCHAR";
    let by = |column: &str| json!([{"column": column, "type": "Hash", "buckets": 6}]);
    ["facts", "others"]
        .map(|name| table(name, columns, by("id"), &[]))
        .into_iter()
        .chain([table("copy", columns, by("k"), &["k"])])
        .collect()
}

async fn pool(workers: usize, exchange_rows: usize) -> (Pool, Client) {
    let tables = tables().into_iter().map(|table| Table { replication_factor: workers.min(2), ..table });
    let pool =
        Pool::configured(workers, tables.collect(), move |config| config.exchange_rows = exchange_rows).await;
    let mut client = pool.client(0).await;
    client.rows(FILL).await;
    (pool, client)
}

const JOIN: &str = "SELECT count(*), sum(a.id * b.id) FROM facts a JOIN others b ON a.k = b.k";

const QUERIES: [&str; 21] = [
    JOIN,
    "SELECT a.id, b.id FROM facts a FULL JOIN others b ON a.k = b.k AND a.x > b.x ORDER BY 1, 2",
    "SELECT count(*), count(b.id), sum(b.id) FROM facts a LEFT JOIN others b ON a.hot = b.hot",
    "SELECT count(*), count(a.id), sum(a.id) FROM facts a RIGHT JOIN others b ON a.hot = b.hot",
    "SELECT a.hot, count(*) FROM facts a JOIN others b ON a.hot = b.hot GROUP BY 1 ORDER BY 1",
    "SELECT id FROM facts a WHERE NOT EXISTS (SELECT FROM others b WHERE a.word = b.word AND a.k < b.k) ORDER BY 1",
    "SELECT count(*) FROM facts a JOIN others b ON a.k = b.k JOIN facts c ON c.k = b.k AND c.id <> a.id",
    "SELECT word, count(*), sum(x), median(x), count(DISTINCT hot) FROM facts GROUP BY 1 ORDER BY 1",
    "SELECT hot, array_agg(id ORDER BY x DESC, id), string_agg(word, ',' ORDER BY x DESC, id) FROM facts GROUP BY 1 ORDER BY 1",
    "SELECT id, sum(x) OVER (PARTITION BY hot ORDER BY id), rank() OVER (PARTITION BY word ORDER BY x) FROM facts ORDER BY id",
    "SELECT hot, id FROM facts QUALIFY row_number() OVER (PARTITION BY hot ORDER BY x DESC, id) <= 2 ORDER BY 1, 2",
    "SELECT k, count(*), max(n) FROM (SELECT hot % 3, k, sum(x) AS n FROM facts GROUP BY 1, 2) GROUP BY 1 ORDER BY 1",
    "FROM (SELECT word, hot % 3 AS side, x FROM facts) PIVOT (sum(x) FOR side IN (0, 1)) ORDER BY 1",
    "SELECT DISTINCT word, hot FROM facts ORDER BY 1 DESC NULLS LAST, 2",
    "SELECT k FROM facts EXCEPT ALL SELECT k FROM others ORDER BY 1",
    "SELECT word FROM facts INTERSECT SELECT word FROM others ORDER BY 1",
    "SELECT count(*), sum(n) FROM (SELECT k, count(*) AS n FROM facts GROUP BY 1 UNION ALL SELECT id, k FROM others) GROUP BY k % 3 ORDER BY 1, 2",
    "SELECT a.id, b.id FROM facts a ASOF JOIN others b MATCH_CONDITION (a.id >= b.id) ON a.hot = b.hot ORDER BY 1",
    // Rows that tie keep the order in which the table has them.
    "SELECT id FROM facts ORDER BY hot",
    "SELECT id FROM facts ORDER BY word NULLS FIRST, x DESC LIMIT 2000 OFFSET 1500",
    "SELECT id, lag(id) OVER (ORDER BY x, id) FROM facts ORDER BY id",
];

#[tokio::test]
async fn answers_are_those_of_the_coordinator_alone() {
    let (_plain, mut plain) = pool(1, Config::EXCHANGE_ROWS).await;
    let [(_one, mut one), (three, mut of_three)] = [pool(1, 1).await, pool(3, 1).await];
    for sql in QUERIES {
        let expected = plain.rows(sql).await;
        assert!(!outline(&mut plain, sql).await.contains("Exchange"), "{sql}");
        assert!(outline(&mut of_three, sql).await.contains("Exchange"), "{sql}");
        assert_eq!(one.rows(sql).await, expected, "{sql}");
        assert_eq!(of_three.rows(sql).await, expected, "{sql}");
    }
    until_nothing_is_held(&three, 0..3).await;
}

async fn until_nothing_is_held(pool: &Pool, workers: impl IntoIterator<Item = usize>) {
    for at in workers {
        eventually(async || (pool.metric(at, "dorsal_memory_jobs_bytes").await == 0.0).then_some(())).await;
    }
}

#[tokio::test]
async fn rows_are_exchanged_only_where_they_are_not_together_yet() {
    let (_pool, mut client) = pool(3, 1000).await;
    let (later, scan) = ("Subtasks: as many as the exchanged rows need", "Exchange < Subtasks: 6");
    for (sql, expected) in [
        (
            "SELECT a.id FROM facts a JOIN others b ON a.k = b.k",
            format!("{later} < Inner join < {scan} < Scan < {scan} < Scan"),
        ),
        (
            "SELECT k, sum(x) FROM facts GROUP BY 1",
            format!("{later} < Merge < {scan} < Partial aggregate < Scan"),
        ),
        (
            "SELECT id % 2, sum(x) FROM facts GROUP BY 1",
            "Merge < Subtasks: 6 < Partial aggregate < Scan".into(),
        ),
        (
            "SELECT rank() OVER (PARTITION BY k ORDER BY sum(x)) FROM facts GROUP BY k",
            format!("{later} < Window < Sort < Merge < {scan} < Partial aggregate < Scan"),
        ),
        (
            "SELECT k, avg(n) FROM (SELECT k, hot % 3, sum(x) AS n FROM facts GROUP BY 1, 2) GROUP BY 1",
            format!("{later} < Aggregate < Merge < {scan} < Partial aggregate < Scan"),
        ),
        (
            "SELECT k, avg(n) FROM (SELECT k, word, sum(x) AS n FROM facts GROUP BY 1, 2) GROUP BY 1",
            format!(
                "{later} < Merge < Exchange < {later} < Partial aggregate < Merge < {scan} < Partial aggregate < Scan"
            ),
        ),
        ("SELECT id FROM facts ORDER BY x", format!("{later} < Sort < {scan} < Scan")),
        ("SELECT id FROM facts WHERE id < 50 ORDER BY x", "Sort < Subtasks: 6 < Filter < Scan".into()),
        (
            "SELECT id, array_agg(k ORDER BY x) FROM facts GROUP BY 1",
            "Subtasks: 6 < Aggregate < Sort < Scan".into(),
        ),
    ] {
        assert_eq!(outline(&mut client, sql).await, expected, "{sql}");
    }
}

/// The figure of each worker in the plan's first stage, which is the last to run.
async fn last_stage(client: &mut Client, sql: &str, figure: &str) -> Vec<u64> {
    let plan = client.rows(&format!("EXPLAIN ANALYZE {sql}")).await.remove(1);
    let workers = plan.lines().skip_while(|line| !line.contains('·')).take_while(|line| line.contains('·'));
    workers
        .map(|line| line.split_once(figure).unwrap().1.split(',').next().unwrap().parse().unwrap())
        .collect()
}

#[tokio::test]
async fn a_key_with_half_the_rows_is_shared_among_the_workers() {
    let (_pool, mut client) = pool(3, 1).await;
    client.rows("DELETE FROM others WHERE id >= 2100").await;
    for sql in [
        "SELECT a.id, b.id FROM facts a LEFT JOIN others b ON a.hot = b.hot",
        "SELECT id FROM facts ORDER BY hot",
    ] {
        let rows = last_stage(&mut client, sql, "rows_received=").await;
        assert_eq!(rows.len(), 3, "{sql}");
        assert!(rows.iter().max().unwrap() * 100 < rows.iter().sum::<u64>() * 45, "{sql}: {rows:?}");
    }
}

#[tokio::test]
async fn exchanged_rows_spill_within_a_users_memory() {
    let (pool, mut client) = pool(2, 1).await;
    let wide = "SELECT count(*), max(pad) > min(pad) FROM (SELECT pad, row_number() OVER (PARTITION BY k ORDER BY pad) AS place
        FROM (SELECT k, lpad(CAST(id AS VARCHAR), 8000, 'x') AS pad FROM facts)) WHERE place % 2 = 0";
    let mut limited = pool.client(0).await.with("authorization", "Bearer student");
    assert_eq!(client.rows(wide).await, ["3000|true"]);
    assert_eq!(pool.metric(1, "dorsal_spilled_bytes_total").await, 0.0);
    assert_eq!(limited.rows(wide).await, ["3000|true"]);
    assert!(pool.metric(1, "dorsal_spilled_bytes_total").await > 0.0);
    until_nothing_is_held(&pool, 0..2).await;
}

#[tokio::test]
async fn workers_write_the_rows_of_an_insert() {
    let (_pool, mut client) = pool(3, 100).await;
    let all = |table: &str| format!("SELECT * FROM {table} ORDER BY id");
    let expected = client.rows(&all("facts")).await;
    assert_eq!(client.rows("INSERT INTO copy SELECT * FROM facts").await, ["6000"]);
    assert_eq!(client.rows("INSERT OVERWRITE copy SELECT * FROM facts").await, ["6000"]);
    assert_eq!(client.rows(&all("copy")).await, expected);
    assert_eq!(client.rows("SELECT count(*) FROM copy WHERE k = 17").await, ["2"]);
    client
        .refuses(
            "INSERT INTO copy SELECT id, nullif(k, 5), hot, x, word FROM facts",
            "NULL is not allowed in a partition",
        )
        .await;
    assert_eq!(client.rows("SELECT count(*) FROM copy").await, ["6000"]);

    client.rows("CREATE TABLE paged WITH (partition_rows = 1000) AS SELECT * FROM facts").await;
    assert_eq!(client.rows(&all("paged")).await, expected);
    let sizes = "SELECT count(DISTINCT partition_key), max(row_count) FROM system.replicas WHERE table_name = 'paged'";
    assert_eq!(client.rows(sizes).await, ["6|1000"]);
}

fn counts(outcome: &Outcome) -> SubtaskCounts {
    let Ending::Succeeded { subtasks, .. } = &outcome.ending else { panic!("{outcome:?}") };
    assert_eq!((subtasks.completed, subtasks.by_worker.values().sum()), (subtasks.total, subtasks.total));
    subtasks.clone()
}

#[tokio::test]
async fn a_job_frees_the_exchanged_rows_of_statements_that_a_limit_has_stopped() {
    let (pool, mut client) = pool(3, 1).await;
    let pairs = "SELECT a.word, b.word AS other FROM facts a JOIN others b ON a.k = b.k LIMIT 1";
    let limited = (0..12).map(|n| format!("CREATE TEMPORARY TABLE first_{n} AS {pairs};"));
    let script = limited.collect::<String>()
        + "CREATE TEMPORARY TABLE later AS SELECT sum(k) AS k FROM facts;
           SELECT memory_bytes FROM system.jobs WHERE is_self";
    pool.job(0, "limits", &script).run().await.unwrap();
    let held = client.get(dorsal_protocol::flight::result("limits")).await.unwrap().remove(0);
    // The temporary tables take 8 kB, and each join exchanges 11,000 rows.
    assert!(held.parse::<u64>().unwrap() < 50_000, "{held}");
}

/// Its last stage gives far more than a client that does not read can be sent.
const WIDE_JOIN: &str = "SELECT a.id, b.id, repeat('x', 20000) FROM facts a JOIN others b ON a.k = b.k";

#[tokio::test]
async fn a_lost_worker_costs_only_the_outputs_that_it_had() {
    let (mut pool, mut client) = pool(3, 1).await;
    let pairs = |rows: Vec<String>| {
        rows.into_iter()
            .map(|row| row.trim_end_matches('x').to_owned())
            .collect::<std::collections::BTreeSet<_>>()
    };
    let expected = client.rows("SELECT a.id, b.id, '' FROM facts a JOIN others b ON a.k = b.k").await;
    let mut stream = client.stream(WIDE_JOIN).await;
    let mut batches = vec![stream.try_next().await.unwrap().unwrap()];
    pool.kill(2);
    batches.extend(stream.try_collect::<Vec<_>>().await.unwrap());
    let rows = lines(&batches);
    assert_eq!(rows.len(), expected.len());
    assert_eq!(pairs(rows), pairs(expected));
    // The worker had four of the twelve scans. A few of the join's subtasks may have ended and not been read.
    let lost = pool.metric(0, "dorsal_subtask_retries_total{cause=\"OutputLost\"}").await;
    assert!((4.0..12.0).contains(&lost), "{lost}");
    until_nothing_is_held(&pool, 0..2).await;
}

/// Each row goes to a random group, so parts of two runs would lose some rows and repeat others.
const RANDOM_GROUPS: &str = "SELECT count(*), count(DISTINCT id), sum(id) FROM (
    SELECT id, max(md5(repeat(word, 5000))) OVER (PARTITION BY floor(random() * 1000)) AS digest FROM facts) WHERE digest IS DISTINCT FROM ''";

#[tokio::test]
async fn after_a_stage_that_is_not_repeatable_all_its_readers_run_again() {
    let (mut pool, _client) = pool(3, 1).await;
    let job = pool.job(0, "random", RANDOM_GROUPS);
    let kill = async {
        eventually(async || (job.subtasks().completed > 8).then_some(())).await;
        pool.kill(2);
    };
    let (outcome, ()) = tokio::join!(job.run(), kill);
    assert!(counts(&outcome.unwrap()).retried > 2);
    let result = pool.client(0).await.get(dorsal_protocol::flight::result("random")).await.unwrap();
    assert_eq!(result, ["6000|6000|17997000"]);
}

/// The scans of `facts` end at once, and the join takes a while.
const SLOW_JOIN: &str = "SELECT count(*), count(DISTINCT md5(repeat(CAST(a.id + b.id AS VARCHAR), 4000))) > 0
    FROM facts a JOIN others b ON a.k = b.k WHERE a.id < extract(epoch FROM now())";

#[tokio::test]
async fn the_next_attempt_takes_over_the_finished_subtasks_of_the_same_snapshot() {
    let (mut pool, mut client) = pool(3, 1).await;
    let (pairs, snapshot) =
        (client.rows(JOIN).await[0].split('|').next().unwrap().to_owned(), pool.sequence());
    let first = pool.job(0, "join", SLOW_JOIN);
    let scanned = eventually(async || (first.subtasks().completed >= 12).then(|| first.subtasks()));
    let before = tokio::select! {
        counts = scanned => counts,
        _ = first.run() => panic!("the Job ended too soon"),
    };
    drop(first);
    pool.kill(0);
    pool.client(1).await.rows("INSERT INTO facts SELECT * FROM facts LIMIT 100").await;

    let outcome = pool.job(1, "join", SLOW_JOIN).run().await.unwrap();
    assert!(
        counts(&outcome).taken_over >= before.completed - before.by_worker["worker-0"],
        "{outcome:?} after {before:?}"
    );
    assert_eq!(outcome.snapshot, Some(snapshot));
    let result = pool.client(1).await.get(dorsal_protocol::flight::result("join")).await.unwrap();
    assert_eq!(result, [format!("{pairs}|true")]);
    until_nothing_is_held(&pool, 1..3).await;
}

#[tokio::test]
async fn a_resent_query_takes_over_only_what_fits_its_own_snapshot_unless_it_has_an_id() {
    for (id, rows) in [("", 6001), ("a-query", 6000)] {
        let (mut pool, client) = pool(3, 1).await;
        let sql =
            "SELECT id, repeat('x', 20000) FROM facts QUALIFY row_number() OVER (PARTITION BY k) % 9 > 0";
        let mut unread = client.with("x-dorsal-query-id", id).stream(sql).await;
        unread.try_next().await.unwrap();
        pool.kill(0);
        let mut client = pool.client(1).await.with("x-dorsal-query-id", id);
        client.rows("INSERT INTO facts (id, k) VALUES (-1, -1)").await;
        assert_eq!(client.rows(sql).await.len(), rows);
        let taken_over =
            client.rows("SELECT max(subtasks_taken_over) FROM system.jobs").await[0].parse::<u32>().unwrap();
        assert!(taken_over >= if id.is_empty() { 3 } else { 4 }, "{taken_over}");
    }
}

#[tokio::test]
async fn all_statements_of_a_script_have_one_now() {
    let (_pool, mut client) = pool(1, 1).await;
    let script = "CREATE TEMPORARY TABLE first AS SELECT now() AS time; SELECT count(*) FROM facts; SELECT time = now() FROM first";
    assert_eq!(client.rows(script).await, ["true"]);
}
