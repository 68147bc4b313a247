//! Every earlier state reads as it did when it was the present, whatever has happened since.

use fastrand::Rng;

use super::{busy_pool, commit};

const CREATE: &str = "CREATE TABLE t (day BIGINT, id BIGINT, n BIGINT) WITH (partition_by = day, sort_by = n";

fn change(random: &mut Rng, step: usize, earlier: &[(u64, Vec<String>)]) -> String {
    let (start, few) = (random.i64(0..60), random.i64(2..7));
    let rows = format!(
        "(day, id, n) SELECT value % 2, value, {step} FROM range({start}, {})",
        start + random.i64(1..25)
    );
    match random.u8(..20) {
        0 => "TRUNCATE t".into(),
        1 => format!("INSERT OVERWRITE t {rows}"),
        2 => format!("ALTER TABLE t ADD COLUMN c{step} INTEGER; UPDATE t SET c{step} = id WHERE id % 3 = 0"),
        3 => format!("CREATE SNAPSHOT s{step}"),
        4 | 5 if !earlier.is_empty() => {
            format!("RESTORE TABLE t TO {}", earlier[random.usize(..earlier.len())].0)
        }
        6 => format!("DELETE FROM t WHERE day = {}", start % 2),
        7..=9 => format!("DELETE FROM t WHERE id % {few} = 0"),
        10 => format!("DELETE FROM t WHERE id = {start}"),
        11..=13 => format!("UPDATE t SET n = -{step} WHERE id % {few} = 1"),
        _ => format!("INSERT INTO t {rows}"),
    }
}

async fn check(seed: u64, key: &str) {
    let (mut random, (mut pool, _)) = (Rng::with_seed(seed), busy_pool(Vec::new()).await);
    let (mut client, mut states) = (pool.client(0).await, Vec::<(u64, Vec<String>)>::new());
    client.rows(&format!("{CREATE}{key})")).await;
    let read = |moment: String| format!("SELECT * FROM t {moment} ORDER BY day, id, n");
    for step in 0..60 {
        let sql = change(&mut random, step, &states);
        let sequence = commit(&pool, &mut client, &sql).await;
        let rows = client.rows(&read(String::new())).await;
        if let Some(restored) = sql.strip_prefix("RESTORE TABLE t TO ") {
            let then = states.iter().find(|(sequence, _)| sequence.to_string() == restored).unwrap();
            assert_eq!(rows, then.1, "seed {seed}: {sql}");
        }
        states.push((sequence, rows));
        let (sequence, rows) = &states[random.usize(..states.len())];
        assert_eq!(
            client.rows(&read(format!("FOR SYSTEM_TIME AS OF {sequence}"))).await,
            *rows,
            "seed {seed}, after {sql}"
        );
    }
    // The new disk gets a checkpoint, or records, and then every file from the other worker.
    pool.wipe(0);
    pool.boot(0).await;
    crate::support::eventually(async || pool.node(0).is_ready().then_some(())).await;
    pool.kill(1);
    let mut client = pool.client(0).await;
    for (sequence, rows) in &states {
        assert_eq!(
            client.rows(&read(format!("FOR SYSTEM_TIME AS OF {sequence}"))).await,
            *rows,
            "seed {seed}, commit {sequence}"
        );
    }
}

#[tokio::test]
async fn without_a_key() {
    check(1, "").await;
}

#[tokio::test]
async fn with_a_key() {
    check(2, ", key = (day, id)").await;
}
