//! What all parts of one run share: the random number generator, the clock, the API server's state and the event log.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use dorsal_model::{Column, ColumnType, Head, Keep, Key, Placement, Table};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

pub struct World {
    pub dice: Mutex<fastrand::Rng>,
    pub table: Table,
    /// A real folder, since the SQL engine wants one to spill into.
    pub scratch: PathBuf,
    pub wanted_workers: Mutex<usize>,
    pub head: Mutex<Register>,
    pub placement: Mutex<Option<Placement>>,
    /// The probability that a message is lost. The same probability applies to a message being very late.
    pub unreliability: Mutex<f64>,
    pub story: Mutex<Story>,
    start: Instant,
}

#[derive(Default)]
pub struct Story {
    pub lines: Vec<String>,
    pub counts: BTreeMap<&'static str, u64>,
    /// The first invariant that was seen to break.
    pub broken: Option<anyhow::Error>,
}

impl World {
    pub fn new(dice: fastrand::Rng, table: Table, workers: usize, scratch: PathBuf) -> Arc<Self> {
        let (head, placement, unreliability, story) = Default::default();
        let (dice, wanted_workers, start) = (dice.into(), workers.into(), Instant::now());
        Arc::new(Self { dice, table, scratch, wanted_workers, head, placement, unreliability, story, start })
    }

    pub fn now(&self) -> Timestamp {
        Timestamp::UNIX_EPOCH + self.start.elapsed()
    }

    pub fn chance(&self, probability: f64) -> bool {
        self.dice.lock().f64() < probability
    }

    pub fn number(&self, range: Range<u64>) -> u64 {
        self.dice.lock().u64(range)
    }

    pub fn choose<T>(&self, options: impl IntoIterator<Item = T>) -> Option<T> {
        let options: Vec<_> = options.into_iter().collect();
        self.dice.lock().choice(options)
    }

    pub fn millis(&self, range: Range<u64>) -> Duration {
        Duration::from_millis(self.number(range))
    }

    pub async fn pause(&self, millis: Range<u64>) {
        sleep(self.millis(millis)).await;
    }

    pub fn is_stormy(&self) -> bool {
        *self.unreliability.lock() > 0.0
    }

    pub fn mishap(&self) -> bool {
        let probability = *self.unreliability.lock();
        self.chance(probability)
    }

    pub fn count(&self, what: &'static str) {
        *self.story.lock().counts.entry(what).or_default() += 1;
    }

    pub fn tell(&self, what: &'static str, detail: impl std::fmt::Display) {
        self.count(what);
        self.story.lock().lines.push(format!("{:8.3} {what}: {detail}", self.start.elapsed().as_secs_f64()));
    }

    pub fn require(&self, holds: anyhow::Result<()>) {
        if let Err(broken) = holds {
            self.tell("invariants broken", &broken);
            self.story.lock().broken.get_or_insert(broken);
        }
    }

    /// The task ends with the run at the latest.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::runtime::Handle::current().spawn(task);
    }
}

#[derive(Default)]
pub struct Register {
    pub head: Head,
    pub swaps: u64,
}

/// `numbers`, and the other tables: those of the corrections and of the streams.
pub fn all_tables(numbers: &Table) -> [Table; 6] {
    let like = |name: &str| Table::new(name.into(), numbers.definition.clone(), numbers.replication_factor);
    let key = Some(Key { columns: vec!["batch".into(), "part".into()], keep: Keep::Last });
    let mut keyed = Table { key, ..like("keyed") };
    keyed.definition.columns.push(Column { name: "value".into(), ..numbers.definition.columns[0].clone() });
    let mut timed = keyed.definition.clone();
    timed.columns.push(Column { name: "ts".into(), column_type: ColumnType::Timestamp, nullable: false });
    let output = |name: &str| Table::new(name.into(), timed.clone(), numbers.replication_factor);
    [numbers.clone(), like("copies"), like("serial"), keyed, output("timed"), output("sums")]
}
