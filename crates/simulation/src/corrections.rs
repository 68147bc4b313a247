//! Keyed writes, updates, merges and scripts that read before they write, with what each must leave behind.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Result, ensure};
use parking_lot::Mutex;

use crate::clients::{Clients, counts};
use crate::host::Life;

/// The batches of the table `keyed` that are upserted, and the one that counts.
const REGISTERS: u64 = 3;
const COUNTER: i64 = -1;
/// Each row of `serial` got the number of the rows before it. They show in the answer from this key on.
const SERIAL: i64 = 1000;

const READ: &str = "SELECT batch, min(value) + 1000000 * (count(*) - 1) FROM keyed GROUP BY batch
    UNION ALL SELECT 1000 + batch, count(*) FROM serial GROUP BY batch";

/// How many of some writes are known to have committed, and how many may have.
#[derive(Clone, Copy, Default)]
struct Tally {
    least: i64,
    most: i64,
}

#[derive(Clone, Default)]
pub struct Corrections {
    increments: Tally,
    serials: Tally,
    /// For each register, the values that it may have, and whether each one's write has been acknowledged.
    registers: BTreeMap<i64, BTreeMap<i64, bool>>,
    upserts: i64,
}

impl Corrections {
    /// `before` is what was known when the question was sent. A duplicate key adds a million to its value.
    fn check(&self, before: &Self, rows: &BTreeMap<i64, i64>) -> Result<()> {
        let counter = rows.get(&COUNTER).copied().unwrap_or(0);
        ensure!(
            (before.increments.least..=self.increments.most).contains(&counter),
            "the counter is {counter}"
        );
        let serials: Vec<_> = rows.range(SERIAL..).collect();
        ensure!(
            serials
                .iter()
                .zip(SERIAL..)
                .all(|(&(&number, &copies), expected)| number == expected && copies == 1),
            "scripts that ran one at a time could not have given {serials:?}"
        );
        ensure!(
            (before.serials.least..=self.serials.most).contains(&(serials.len() as i64)),
            "there are {serials:?}"
        );
        for (register, values) in &before.registers {
            let is_right = match rows.get(register) {
                Some(value) => {
                    values.contains_key(value) || (before.upserts + 1..=self.upserts).contains(value)
                }
                None => !values.values().any(|&is_acknowledged| is_acknowledged),
            };
            ensure!(is_right, "register {register} has {:?}, and not one of {values:?}", rows.get(register));
        }
        Ok(())
    }
}

/// The clients of these tables.
pub struct Correctors {
    pub clients: Clients,
    pub known: Mutex<Corrections>,
}

impl Correctors {
    pub async fn take_a_step(&self) {
        match self.clients.world.number(0..4) {
            0 => self.upsert().await,
            1 => {
                let merge = format!(
                    "MERGE INTO keyed USING (SELECT {COUNTER} AS id) s ON batch = id
                     WHEN MATCHED THEN UPDATE SET value = value + 1 WHEN NOT MATCHED THEN INSERT VALUES (id, 0, 1)"
                );
                let update = format!("UPDATE keyed SET value = value + 1 WHERE batch = {COUNTER}");
                let exists = self.known.lock().increments.least > 0;
                self.tally(if exists && self.clients.world.chance(0.5) { update } else { merge }, |known| {
                    &mut known.increments
                })
                .await;
            }
            2 => {
                self.tally("INSERT INTO serial SELECT count(*), count(*) % 2 FROM serial".into(), |known| {
                    &mut known.serials
                })
                .await
            }
            _ => _ = self.read_and_check().await,
        }
    }

    async fn tally(&self, sql: String, tally: fn(&mut Corrections) -> &mut Tally) {
        tally(&mut self.known.lock()).most += 1;
        match self.clients.write(sql).await {
            Some(true) => {
                tally(&mut self.known.lock()).least += 1;
                self.clients.world.count("scripts that read and wrote");
            }
            Some(false) => tally(&mut self.known.lock()).most -= 1,
            None => {}
        }
    }

    async fn upsert(&self) {
        let register = self.clients.world.number(0..REGISTERS) as i64;
        let (value, earlier) = {
            let known = &mut *self.known.lock();
            known.upserts += 1;
            let values = known.registers.entry(register).or_default();
            values.insert(known.upserts, false);
            (
                known.upserts,
                values.iter().filter(|(_, done)| **done).map(|(value, _)| *value).collect::<BTreeSet<_>>(),
            )
        };
        let answer = self.clients.write(format!("INSERT INTO keyed VALUES ({register}, 0, {value})")).await;
        let mut known = self.known.lock();
        let values = known.registers.entry(register).or_default();
        match answer {
            Some(true) => {
                values.retain(|value, _| !earlier.contains(value));
                values.insert(value, true);
                self.clients.world.count("keyed writes acknowledged");
            }
            Some(false) => _ = values.remove(&value),
            None => {}
        }
    }

    /// Returns whether there was an answer to check.
    pub async fn read_and_check(&self) -> bool {
        let before = self.known.lock().clone();
        let read = |life: Arc<Life>| async move { counts(life.node.query(READ.into()).await?).await };
        let Some(Ok(rows)) = self.clients.on_some_worker(read).await else { return false };
        self.clients.world.require(self.known.lock().check(&before, &rows));
        self.clients.world.tell("answers checked", rows.len());
        true
    }
}
