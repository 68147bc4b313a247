//! Two tables, `a` and `b`, with the same columns.

use dorsal_model::Table;
use fastrand::Rng;
use serde_json::{Value, json};

use super::pick;
use crate::support::table;

const COLUMNS: &str = "id BIGINT, ts TIMESTAMP, day DATE, sym VARCHAR, k INTEGER, n BIGINT, x DOUBLE, f DOUBLE, tag VARCHAR, d DECIMAL(10,2)";

fn partitioning(random: &mut Rng) -> Value {
    let levels = [
        json!({"column": "day", "type": "Value"}),
        json!({"column": "ts", "type": "Value", "unit": "Day"}),
        json!({"column": "sym", "type": "Hash", "buckets": random.u32(1..6)}),
        json!({"column": "sym", "type": "Hash", "buckets": 3}),
        json!({"column": "sym", "type": "Value"}),
        json!({"column": "id", "type": "Hash", "buckets": 3}),
        json!({"column": "k", "type": "Range", "bounds": ["0", "1", "4", "50", "99"]}),
        json!({"column": "k", "type": "List", "lists": [["0", "5"], ["1", "2", "3", "4", "6"], ["77"]]}),
    ];
    let mut picked: Vec<_> = (0..pick(random, &[0, 1, 1, 2, 2, 2])).map(|_| pick(random, &levels)).collect();
    picked.dedup_by(|a, b| a["type"] == "Hash" && b["type"] == "Hash");
    picked.into()
}

pub fn tables(random: &mut Rng) -> [Table; 2] {
    let first = partitioning(random);
    let second = if random.u8(..3) == 0 { partitioning(random) } else { first.clone() };
    let orders: [&[&str]; 5] = [&[], &["sym", "ts"], &["sym", "ts"], &["ts"], &["tag", "f"]];
    [("a", first), ("b", second)].map(|(name, levels)| table(name, COLUMNS, levels, pick(random, &orders)))
}

/// `id` and `ts` are unique, and `sym` is skewed. `x` adds up exactly in any order, and `f` has the odd floats.
pub fn rows(random: &mut Rng, count: u32) -> String {
    let mut below =
        |most: u32| format!("((value + {}) * (value + 7) % 10007 % {most})", random.u32(..10_000));
    let (step, n, x, f, tag, k, sym, d) =
        (300_000 / count.max(1), below(40), below(999), below(9), below(5), below(7), below(64), below(30));
    format!(
        "SELECT id, ts, CAST(ts AS DATE) AS day, sym, k, n, x, f, tag, d FROM (SELECT value AS id,
           CAST(to_timestamp_seconds(1709251200 + value * {step}) AS TIMESTAMP) AS ts, 'S' || (64 / ({sym} + 1) % 9) AS sym,
           CAST({k} AS INTEGER) AS k, nullif({n}, 7) - 10 AS n, CASE WHEN {x} % 11 > 0 THEN {x} / 8.0 END AS x,
           CAST(CASE {f} WHEN 0 THEN 'NaN' WHEN 1 THEN '0' WHEN 2 THEN '-0' WHEN 3 THEN 'inf' WHEN 4 THEN '-1.5' WHEN 5 THEN '2' END AS DOUBLE) AS f,
           CASE {tag} WHEN 0 THEN 'odd' WHEN 1 THEN 'late' WHEN 2 THEN '' END AS tag, CAST(nullif({d}, 3) / 4.0 AS DECIMAL(10,2)) AS d
         FROM range(0, {count}))"
    )
}
