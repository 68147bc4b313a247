//! Filters skip the partitions and segments that they rule out, and never a row that matches.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{Client, Pool, table};

const COLUMNS: &str = "id BIGINT, ts TIMESTAMP, tz TIMESTAMPTZ, day DATE, k INTEGER, x DOUBLE, r REAL";

fn by_day(column: &str) -> Value {
    json!([{"column": column, "type": "Value", "unit": "Day"}])
}

/// `times` is a query with the columns `id` and `ts`.
fn insert(table: &str, times: &str) -> String {
    format!("INSERT INTO {table} SELECT id, ts, ts, CAST(ts AS DATE), id, id, id FROM ({times})")
}

/// Noon and midnight of each of ten days from 2024-03-01, with an id for each day.
const TEN_DAYS: &str =
    "SELECT value / 2 AS id, to_timestamp_seconds(1709251200 + value * 43200) AS ts FROM range(0, 20)";

async fn partitions_read(client: &mut Client, statement: &str) -> usize {
    let plan = client.rows(&format!("EXPLAIN {statement}")).await.remove(1);
    plan.split_once("partitions=").map_or(0, |(_, rest)| rest.split(',').next().unwrap().parse().unwrap())
}

#[tokio::test]
async fn an_expression_that_keeps_a_columns_order_reads_only_its_days() {
    let pool = Pool::start(2, vec![table("t", COLUMNS, by_day("ts"), &[])]).await;
    let mut client = pool.client(0).await;
    client.rows(&insert("t", TEN_DAYS)).await;
    client.rows(&insert("t", "SELECT 99 AS id, now() AS ts")).await;
    let mut wrong = Vec::new();
    for (condition, days) in [
        ("ts > now() - INTERVAL '1 day'", 1),
        ("tz > now() - INTERVAL '1 day'", 1),
        ("day > now() - INTERVAL '2 days'", 1),
        ("ts >= current_date - INTERVAL '1 day'", 1),
        ("ts < current_date - 7", 10),
        ("now() - ts < INTERVAL '1 day'", 1),
        ("now() - tz > INTERVAL '1 day'", 10),
        ("ts - TIMESTAMP '2024-03-01' <= INTERVAL '36 hours'", 2),
        ("CAST(ts AS DATE) = '2024-03-04'", 1),
        ("tz::DATE = DATE '2024-03-04'", 1),
        ("CAST(ts AS DATE) <> '2024-03-04'", 10),
        ("CAST(ts AS DATE) BETWEEN '2024-03-04' AND '2024-03-06'", 3),
        ("CAST(ts AS DATE) NOT BETWEEN '2024-03-04' AND '2024-03-06'", 8),
        ("CAST(ts AS DATE) IN ('2024-03-01', '2024-03-03', '2024-03-05', '2024-03-09')", 4),
        ("to_date(ts) = '2024-03-04'", 1),
        ("date_trunc('day', ts) < '2024-03-03'", 2),
        ("date_trunc('day', ts) < now() - INTERVAL '7 days'", 10),
        ("date_trunc('day', tz) > '2024-03-09'", 2),
        ("date_trunc('week', ts) = '2024-03-04'", 7),
        ("date_trunc('day', ts) = '2024-03-03 12:00:00'", 0),
        ("date_bin('1 day', ts) = '2024-03-03'", 1),
        ("date_bin('6 hours', ts, TIMESTAMP '2001-01-01 01:00:00') <= '2024-03-02 07:00:00'", 2),
        ("ts + INTERVAL '1 hour' > '2024-03-10 00:30:00'", 2),
        ("CAST(ts - INTERVAL '1 day' AS DATE) = '2024-03-01'", 1),
        ("day = TIMESTAMP '2024-03-02 00:00:00'", 1),
        ("day < TIMESTAMP '2024-03-02 12:00:00'", 2),
        ("day + INTERVAL '1 day' = '2024-03-02'", 1),
        ("ts < TIMESTAMPTZ '2024-03-02 01:00:00+05:00'", 1),
        ("CAST(tz AT TIME ZONE 'Asia/Tokyo' AS DATE) = '2024-03-04'", 1),
        ("CAST(tz AT TIME ZONE 'America/New_York' AS DATE) = '2024-03-03'", 2),
        ("extract(year FROM tz) = 2024", 10),
        ("to_unixtime(ts) < 1709337600", 1),
        ("ts BETWEEN '2024-03-10' AND '9999-12-31'", 2),
        ("now() - ts < INTERVAL '400 years'", 11),
        ("ts + INTERVAL '200 years' > '1700-01-01'", 11),
        ("k < 1.5", 2),
        ("x > 8.5", 2),
        ("x = CAST('NaN' AS DOUBLE)", 0),
        ("extract(epoch FROM now() - ts) < 3600", 1),
        ("r <= 0.1", 1),
    ] {
        for statement in ["SELECT * FROM t", "DELETE FROM t"] {
            let read = partitions_read(&mut client, &format!("{statement} WHERE {condition}")).await;
            wrong.extend(
                (read != days).then(|| format!("{statement} WHERE {condition} reads {read}, not {days}")),
            );
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    let list: Vec<_> = (0..100).map(|at| format!("DATE '2024-03-02' - {at}")).collect();
    let long = format!("SELECT * FROM t WHERE CAST(ts AS DATE) IN ({})", list.join(", "));
    assert_eq!(partitions_read(&mut client, &long).await, 2);
}

#[tokio::test]
async fn times_that_a_months_end_or_a_change_of_clocks_puts_out_of_order_are_found() {
    let pool =
        Pool::start(2, vec![table("t", COLUMNS, json!([{"column": "id", "type": "Value"}]), &[])]).await;
    let mut client = pool.client(0).await;
    // Noon from January 28 to 31 and the midnights after, then each half hour from 04:30 UTC on November 3.
    let seconds =
        "CASE WHEN value < 8 THEN 1706443200 + value * 43200 ELSE 1730608200 + (value - 8) * 1800 END";
    let times = format!("SELECT value AS id, to_timestamp_seconds({seconds}) AS ts FROM range(0, 14)");
    client.rows(&insert("t", &times)).await;
    for (condition, ids) in [
        ("ts + INTERVAL '1 month' = '2024-02-29 12:00:00'", "2 4 6"),
        ("ts + INTERVAL '1 month' = '2024-02-29 00:00:00'", "1 3 5"),
        ("tz AT TIME ZONE 'America/New_York' = '2024-11-03 01:00:00'", "9 11"),
        ("tz AT TIME ZONE 'America/New_York' = '2024-11-03 01:30:00'", "10 12"),
    ] {
        let found = client.rows(&format!("SELECT id FROM t WHERE {condition} ORDER BY id")).await;
        assert_eq!(found.join(" "), ids, "{condition}");
    }
}

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

/// In nanoseconds. It is near 1970, the end of a month, or a night in which clocks were set back.
fn instant(random: &mut Rng) -> i64 {
    let anchors = [0, -2_208_988_800, -86_400 * 335, 1_706_572_800, 1_730_613_600, 1_289_097_060];
    let second = anchors[random.usize(..anchors.len())]
        + random.i64(-3..3) * [86_400, 21_600, 1800][random.usize(..3)];
    second * 1_000_000_000 + [0, 0, -1, 1, 500_000_000][random.usize(..5)]
}

fn timestamp(random: &mut Rng) -> String {
    format!("arrow_cast({}, 'Timestamp(ns)')", instant(random))
}

fn float(random: &mut Rng) -> String {
    let value = pick(random, &["NaN", "NaN", "inf", "0", "0.1", "1.5", "2"]);
    format!("({}CAST('{value}' AS DOUBLE))", pick(random, &["", "-"]))
}

/// An expression of one time, with `@` in that time's place.
fn function_of_time(random: &mut Rng) -> String {
    let mut function = "@".to_owned();
    for _ in 0..random.usize(..3) {
        let outer = pick(
            random,
            &[
                "CAST(# AS DATE)",
                "CAST(# AS TIMESTAMP)",
                "CAST(# AS TIMESTAMP(0))",
                "CAST(# AS TIMESTAMPTZ)",
                "date_trunc('second', #)",
                "date_trunc('hour', #)",
                "date_trunc('day', #)",
                "date_trunc('week', #)",
                "date_trunc('month', #)",
                "date_bin('7 hours', CAST(# AS TIMESTAMP))",
                "date_bin('1 month', CAST(# AS TIMESTAMP))",
                "(# + INTERVAL '1 month')",
                "(# - INTERVAL '1 day 1 hour')",
                "(CAST(# AS TIMESTAMPTZ) AT TIME ZONE 'America/St_Johns')",
                "(CAST(# AS TIMESTAMP) AT TIME ZONE 'America/New_York')",
                "to_local_time(#)",
            ],
        );
        function = outer.replace('#', &function);
    }
    let last = pick(
        random,
        &[
            "#",
            "#",
            "#",
            "CAST(# AS DATE)",
            "to_unixtime(#)",
            "extract(year FROM #)",
            "extract(epoch FROM #)",
            "extract(day FROM #)",
            "(TIMESTAMP '2000-01-01' - CAST(# AS TIMESTAMP))",
        ],
    );
    last.replace('#', &function)
}

fn condition(random: &mut Rng) -> String {
    let (operand, [a, b]) = match random.u8(..8) {
        0 => (pick(random, &["x", "r", "-x"]).to_owned(), [(); 2].map(|()| float(random))),
        1 => (
            pick(random, &["k", "id"]).to_owned(),
            [(); 2].map(|()| format!("{:?}", f64::from(random.i8(-9..9)) / 2.0)),
        ),
        _ => {
            let function = function_of_time(random);
            let constants = [(); 2].map(|()| function.replace('@', &timestamp(random)));
            (function.replace('@', pick(random, &["ts", "ts", "tz", "CAST(day AS TIMESTAMP)"])), constants)
        }
    };
    match random.u8(..8) {
        0 => format!("{operand} {}BETWEEN {a} AND {b}", pick(random, &["", "NOT "])),
        1 => format!("{operand} IN ({a}, {b})"),
        2 => format!("{a} {} {operand}", pick(random, &["<", ">="])),
        _ => format!("{operand} {} {a}", pick(random, &["=", "=", "<>", "<", "<=", ">", ">="])),
    }
}

/// An aggregate's `FILTER` sees every row, so it gives the answer without pruning.
#[tokio::test]
async fn pruning_never_changes_an_answer() {
    let layouts = [by_day("ts"), by_day("tz"), json!([{"column": "k", "type": "Hash", "buckets": 3}])];
    let (mut answered, mut pruned, mut wrong) = (0, 0, Vec::new());
    for (seed, layout) in (0..).zip(layouts) {
        let random = &mut Rng::with_seed(seed);
        let pool = Pool::start(2, vec![table("t", COLUMNS, layout, &[])]).await;
        let mut client = pool.client(0).await;
        for _ in 0..6 {
            let row = |_| {
                let (ts, k, x) = (timestamp(random), random.i8(-4..4), float(random));
                format!("({k}, {ts}, {ts}, CAST({ts} AS DATE), {k}, {x}, CAST({x} AS REAL))")
            };
            let rows: Vec<_> = (0..8).map(row).collect();
            client.rows(&format!("INSERT INTO t VALUES {}", rows.join(", "))).await;
        }
        let all = partitions_read(&mut client, "SELECT * FROM t").await;
        for _ in 0..50 {
            let condition = condition(random);
            let Ok(right) =
                client.try_rows(&format!("SELECT count(*) FILTER (WHERE {condition}) FROM t")).await
            else {
                continue;
            };
            let query = format!("SELECT count(*) FROM t WHERE {condition}");
            let got = client.rows(&query).await;
            wrong
                .extend((got != right).then(|| format!("seed {seed}: {query} gives {got:?}, not {right:?}")));
            answered += 1;
            pruned += usize::from(partitions_read(&mut client, &query).await < all);
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(answered > 120 && pruned > 70, "{answered} were answered, and {pruned} pruned");
}
