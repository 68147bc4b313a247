//! Plans each View resource, so that its status can say whether it can be read.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use dorsal_cluster::CommitLog;
use dorsal_error::Failure;
use dorsal_model::{Share, View, ViewReport};
use dorsal_protocol::Caller;
use dorsal_scheduler::Kind;
use dorsal_sql::Engine;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::registry::JobRegistry;
use crate::tables::{TableRegistry, Tables};

const LEAST_REST: Duration = Duration::from_millis(500);

pub(crate) struct ViewChecker {
    pub engine: Arc<Engine>,
    pub registry: Arc<JobRegistry>,
    pub log: Arc<CommitLog>,
    pub tables: TableRegistry,
    pub reports: Mutex<BTreeMap<String, ViewReport>>,
}

impl ViewChecker {
    /// Any commit may have made or dropped a table that a view reads. It never returns.
    pub async fn run(self: Arc<Self>) {
        let (mut commits, mut resources) = (self.log.subscribe(), self.tables.subscribe());
        loop {
            let started = Instant::now();
            self.check_all().await;
            sleep(LEAST_REST.max(started.elapsed() * 100)).await;
            tokio::select! {
                biased;
                _ = resources.changed() => {}
                _ = commits.changed() => {}
            }
        }
    }

    pub async fn check_all(&self) {
        let (tables, mut reports) = (self.tables.current(), BTreeMap::new());
        for (name, view) in tables.declared_views() {
            let problem = self.problem(view.clone(), &tables).await;
            reports.insert(name.clone(), ViewReport { revision: view.revision.clone(), problem });
        }
        *self.reports.lock() = reports;
    }

    /// The plan meets no row, so its error can quote only definitions.
    async fn problem(&self, View { name, definition, .. }: View, tables: &Tables) -> Option<String> {
        let catalog = self.log.catalog();
        if tables.has_table(&name, &catalog) {
            return Some(format!(
                "the pool has a table {name}, which hides the view; give the view another name"
            ));
        }
        let (engine, names) = (self.engine.clone(), Arc::new(tables.at(catalog)));
        let threads = self.registry.planning_threads(Share::DEFAULT, Kind::Background, &Caller::jobs());
        let checked =
            threads.run(async move { Ok(engine.check_view(&name, &definition, names).await?) }).await;
        checked.err().as_ref().map(Failure::brief)
    }
}
