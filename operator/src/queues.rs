//! Each controller's queue of keys to reconcile.

use std::sync::Arc;

use dorsal_crds::pool::LABEL;
use kube::{Resource, ResourceExt};

use crate::runtime::Key;
use crate::runtime::queue::{PassMetrics, Queue};

#[derive(Clone)]
pub struct Queues {
    /// Keyed by pod.
    pub probe: Arc<Queue>,
    /// Keyed by Session.
    pub session: Arc<Queue>,
    /// Keyed by Backup.
    pub backup: Arc<Queue>,
    /// Keyed by ScheduledJob. The queues below are keyed by pool.
    pub schedule: Arc<Queue>,
    pub pool: Arc<Queue>,
    pub table: Arc<Queue>,
    pub job: Arc<Queue>,
    pub housekeeping: Arc<Queue>,
}

impl Queues {
    pub fn new(metrics: &PassMetrics) -> Self {
        Self {
            probe: Queue::new("probe", metrics),
            session: Queue::new("session", metrics),
            backup: Queue::new("backup", metrics),
            schedule: Queue::new("schedule", metrics),
            pool: Queue::new("pool", metrics),
            table: Queue::new("table", metrics),
            job: Queue::new("job", metrics),
            housekeeping: Queue::new("job_upkeep", metrics),
        }
    }

    /// Has every controller look at the pool again.
    pub fn wake(&self, pool: &Key) {
        self.table.wake(pool);
        self.wake_all_but_tables(pool);
    }

    pub fn wake_all_but_tables(&self, pool: &Key) {
        for queue in [&self.pool, &self.job, &self.housekeeping] {
            queue.wake(pool);
        }
    }

    /// The same, for the pool that a pod or a claim belongs to.
    pub fn wake_pool_of(&self, part: &impl Resource) {
        if let Some(pool) = part.labels().get(LABEL) {
            self.wake(&Key::of(part).sibling(pool));
        }
    }
}
