//! Random scripts of writes and alterations give what a plain list of rows does, through compaction and restarts.

use std::time::Duration;

use fastrand::Rng;

use crate::support::Pool;

const TYPES: [&str; 4] = ["SMALLINT", "INTEGER", "BIGINT", "DECIMAL(24,2)"];

#[derive(Clone)]
struct Model {
    table: String,
    /// The columns after `id`, each with its place in [`TYPES`].
    columns: Vec<(String, usize)>,
    rows: Vec<(i64, Vec<Option<i64>>)>,
}

impl Model {
    /// Makes one change, and gives its SQL. `step` is new each time.
    fn change(&mut self, random: &mut Rng, step: i64) -> String {
        let (table, at, value) = (self.table.clone(), random.usize(..self.columns.len()), random.i64(0..4));
        let (column, kind) = self.columns[at].clone();
        let matches = |(_, values): &(i64, Vec<Option<i64>>)| values[at] == Some(value);
        match random.u8(..12) {
            0 => {
                self.columns.push((format!("c{step}"), 0));
                self.rows.iter_mut().for_each(|(_, values)| values.push(None));
                format!("ALTER TABLE {table} ADD COLUMN c{step} SMALLINT")
            }
            1 if self.columns.len() > 1 => {
                self.columns.remove(at);
                self.rows.iter_mut().for_each(|(_, values)| _ = values.remove(at));
                format!("ALTER TABLE {table} DROP COLUMN {column}")
            }
            2 => {
                self.columns[at].0 = format!("c{step}");
                format!("ALTER TABLE {table} RENAME COLUMN {column} TO c{step}")
            }
            3 => {
                self.columns[at].1 = random.usize(kind..TYPES.len());
                format!("ALTER TABLE {table} ALTER COLUMN {column} TYPE {}", TYPES[self.columns[at].1])
            }
            4 => {
                self.table = format!("t{step}");
                format!("ALTER TABLE {table} RENAME TO t{step}")
            }
            5 => {
                self.rows.retain(|row| !matches(row));
                format!("DELETE FROM {table} WHERE {column} = {value}")
            }
            6 => {
                self.rows
                    .iter_mut()
                    .filter(|row| matches(row))
                    .for_each(|(_, values)| values[at] = Some(3 - value));
                format!("UPDATE {table} SET {column} = {} WHERE {column} = {value}", 3 - value)
            }
            7 if value == 0 => {
                format!("CREATE OR REPLACE TABLE {table} WITH (key = id) AS SELECT * FROM {table}")
            }
            _ => {
                let rows = (0..3).map(|_| {
                    let (id, values) =
                        (random.i64(0..30), Vec::from_iter(self.columns.iter().map(|_| random.i64(0..4))));
                    self.rows.retain(|(old, _)| *old != id);
                    self.rows.push((id, values.iter().copied().map(Some).collect()));
                    format!("({id}{})", values.iter().map(|value| format!(", {value}")).collect::<String>())
                });
                format!("INSERT INTO {table} VALUES {}", rows.collect::<Vec<_>>().join(", "))
            }
        }
    }

    /// A query that prunes by a column, and its right answer.
    fn question(&self, random: &mut Rng) -> (String, Vec<String>) {
        let (at, least) = (random.usize(..self.columns.len()), random.i64(0..4));
        let columns: String =
            self.columns.iter().map(|(name, _)| format!(", CAST({name} AS BIGINT)")).collect();
        let sql = format!(
            "SELECT id{columns} FROM {} WHERE {} >= {least} ORDER BY id",
            self.table, self.columns[at].0
        );
        let mut rows: Vec<_> = self.rows.iter().filter(|(_, values)| values[at] >= Some(least)).collect();
        rows.sort();
        let text = |value: &Option<i64>| value.map_or("|NULL".into(), |value| format!("|{value}"));
        (
            sql,
            rows.iter()
                .map(|(id, values)| format!("{id}{}", values.iter().map(text).collect::<String>()))
                .collect(),
        )
    }
}

#[tokio::test]
async fn an_altered_table_has_the_rows_of_a_model() {
    let mut pool = Pool::configured(1, vec![], |config| config.settle = Duration::from_millis(20)).await;
    for seed in 0..3 {
        let (mut random, mut client, mut steps) =
            (Rng::with_seed(seed), pool.client(0).await, 1000 * seed as i64..);
        let mut model = Model {
            table: "t".into(),
            columns: ["a", "b", "c"].map(|name| (name.into(), 0)).into(),
            rows: Vec::new(),
        };
        client.rows("CREATE TABLE t (id INT, a SMALLINT, b SMALLINT, c SMALLINT) WITH (key = id, partition_by = hash(id, 2))").await;
        for _ in 0..40 {
            let script = (0..random.usize(1..5)).map(|_| model.change(&mut random, steps.next().unwrap()));
            let script = script.collect::<Vec<_>>().join(";");
            client.rows(&script).await;
            let (sql, expected) = model.question(&mut random);
            assert_eq!(client.rows(&sql).await, expected, "seed {seed}: {script}; {sql}");
        }
        // Enough records for a checkpoint, which the restart then reads.
        for n in (0..150).filter(|_| seed == 2) {
            client.rows(&format!("CREATE OR REPLACE VIEW v AS SELECT {n}")).await;
        }
        pool.kill(0);
        pool.boot(0).await;
        let (mut client, (sql, expected)) = (pool.client(0).await, model.question(&mut random));
        assert_eq!(client.rows(&sql).await, expected, "seed {seed}: {sql}");
        client.rows(&format!("DROP TABLE {}", model.table)).await;
    }
    assert!(!pool.files(0, "checkpoints").is_empty());
    assert_eq!(pool.client(0).await.rows("SELECT * FROM v").await, ["149"]);
}
