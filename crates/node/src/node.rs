//! A running worker, as its embedder sees it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use dorsal_cluster::{Frame, Frames, HeadStore};
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_model::{
    BackupSource, JobId, KeyViolations, Placement, Share, Table, TableDefinition, TableSpec, View,
    WorkerReport,
};
use dorsal_protocol::{Backend, Caller, Client, Rows, Statement};
use dorsal_scheduler::Kind;
use dorsal_storage::{Commit, Ended, Outcome, StoredTable, TableChange, Volume};
use dorsal_telemetry::Scrape;
use dorsal_tls::{Certificates, Tls};
use jiff::Timestamp;
use tokio::net::TcpListener;
use tokio::sync::{broadcast, watch};
use tokio::task::JoinSet;

use crate::backup::Restored;
use crate::config::Config;
use crate::jobs::{JobAttempt, JobDeletion, JobOrder, earlier_job};
use crate::maintenance::{Expired, Reclaimed};
use crate::tables::{KnownTable, Replication};
use crate::wiring::Parts;

/// Dropping it stops the worker. It serves once it has been given a placement and the tables.
pub struct Node {
    parts: Parts,
    _tasks: JoinSet<()>,
}

/// A stream that has not ended.
pub struct StreamState {
    pub job: JobId,
    /// Whether it will write nothing more until its table changes.
    pub is_idle: bool,
}

impl Node {
    /// Must be called within a Tokio runtime.
    pub fn start(config: Config, volume: Arc<Volume>, head: Arc<dyn HeadStore>) -> Result<Self> {
        let mut tasks = JoinSet::new();
        Ok(Self { parts: Parts::start(&config, volume, head, &mut tasks)?, _tasks: tasks })
    }

    pub fn set_placement(&self, placement: Placement) -> Result<()> {
        self.parts.base.membership.set_placement(placement)
    }

    /// New connections use this certificate. A certificate that cannot be used changes nothing.
    pub fn set_tls(&self, tls: Tls) -> Result<()> {
        if self.parts.base.tls.borrow().as_ref() != Some(&tls) {
            tls.check().map_err(|error| FailureKind::Invalid.because(format!("{error:?}")))?;
            self.parts.base.tls.send_replace(Some(tls));
        }
        Ok(())
    }

    /// The current certificate, for a front end.
    pub fn certificates(&self) -> Certificates {
        self.parts.base.tls.subscribe()
    }

    /// Sets all the tables and views that resources declare. Invalid tables are left out. Leaving a table out never
    /// deletes its rows.
    pub fn declare(&self, tables: impl IntoIterator<Item = Table>, views: impl IntoIterator<Item = View>) {
        self.parts.base.tables.set(tables, views);
    }

    /// Fails if a resource with this spec could never take the table that is stored under its name.
    pub fn check_fits(&self, table: Table) -> Result<()> {
        let name = table.name.clone();
        let changes =
            KnownTable::new(table).and_then(|table| table.column_changes(&self.parts.base.log.catalog()));
        changes.map(drop).map_err(|cause| Failure::table_conflict(&name, &cause))
    }

    /// Commits all that the declared tables ask for now, for an embedder that cannot wait: their deletion, their changed
    /// columns, and the definitions that otherwise their next write would commit.
    pub async fn settle_tables(&self) -> Result<()> {
        let (Parts { base, maintenance, .. }, id) = (&self.parts, self.parts.execution.registry.new_id());
        maintenance.garbage.drop_tables().await?;
        base.committer.retry_on_conflict(|| maintenance.declarations.apply_all()).await?;
        let (tables, catalog) = (base.tables.current(), base.log.catalog());
        let usable = tables.declared().values().filter(|table| table.check_usable(&catalog).is_ok());
        let changes = usable.filter_map(|table| {
            let definition = table.layout.definition();
            let is_new = catalog.table(&table.name).is_none_or(|stored| *stored.definition != *definition);
            is_new.then(|| {
                (
                    table.name.clone(),
                    TableChange { definition: Some(definition.clone()), ..Default::default() },
                )
            })
        });
        let commit = Commit::new(id, changes.collect(), None);
        if !commit.tables.is_empty() {
            base.committer.record(commit).await?;
            // Only a stored table can be given the length of its history.
            base.committer.retry_on_conflict(|| maintenance.declarations.apply_all()).await?;
        }
        Ok(())
    }

    /// What this worker's log knows of each table that belongs to a manifest. That is all but its retention and replicas.
    pub fn stored_tables(&self) -> Vec<(String, TableSpec)> {
        let snapshot = self.parts.base.log.catalog();
        let declared = snapshot.tables().filter(|(_, stored)| stored.settings.is_none());
        let spec = |stored: &StoredTable| TableSpec {
            definition: TableDefinition::clone(&stored.definition),
            key: stored.key.as_deref().cloned(),
            history: stored.history,
            replication_factor: Replication::USUAL,
            retention: None,
            created_by: None,
        };
        declared.map(|(name, stored)| (name.clone(), spec(stored))).collect()
    }

    /// The Jobs that have ended in this worker's log, oldest first.
    pub fn ended_jobs(&self, is_wanted: impl Fn(&JobId, &Outcome) -> bool) -> Vec<(JobId, Ended)> {
        let snapshot = self.parts.base.log.catalog();
        let mut ended: Vec<_> =
            snapshot.ended().filter(|(id, ended)| is_wanted(id, &ended.outcome)).collect();
        ended.sort_by_key(|(_, ended)| (ended.sequence, ended.time));
        ended.into_iter().map(|(id, ended)| (id.clone(), ended.clone())).collect()
    }

    /// The streams that have not ended, by name.
    pub fn streams(&self) -> BTreeMap<String, StreamState> {
        let snapshot = self.parts.base.log.catalog();
        let streams = snapshot.streams();
        streams
            .map(|(name, stream)| {
                (name.clone(), StreamState { job: stream.job.clone(), is_idle: stream.is_idle() })
            })
            .collect()
    }

    /// It changes with each commit.
    pub fn commits(&self) -> watch::Receiver<u64> {
        self.parts.base.log.subscribe()
    }

    /// Whether it serves, and has fetched what it missed while it was away.
    pub fn is_ready(&self) -> bool {
        self.parts.maintenance.repair.progress().has_caught_up && !self.parts.closing.is_cancelled()
    }

    /// Turns new clients away, and returns once no job runs here.
    pub async fn close(&self) {
        self.parts.closing.cancel();
        // A job's last message is still on its way when the job ends.
        let mut was_idle = false;
        while !(std::mem::replace(&mut was_idle, self.parts.execution.registry.is_idle()) && was_idle) {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    /// Deletes the rows that are past their table's retention or its history now, for an embedder that cannot wait.
    pub async fn expire_rows(&self) -> Result<()> {
        let maintenance = &self.parts.maintenance;
        maintenance.retention.expire_rows().await.and(maintenance.history.tidy().await)
    }

    /// Gives the tables their keys now, for an embedder that cannot wait. Returns those whose rows stand in the way.
    pub async fn apply_keys(&self) -> Result<Vec<(String, KeyViolations)>> {
        let keys = &self.parts.maintenance.keys;
        keys.apply_keys().await?;
        let tables = self.parts.base.tables.current();
        Ok(tables.declared().keys().filter_map(|name| Some((name.clone(), keys.violations(name)?))).collect())
    }

    /// Tells of each deletion that this worker makes for a table's retention.
    pub fn expiries(&self) -> broadcast::Receiver<Expired> {
        self.parts.maintenance.retention.expiries.subscribe()
    }

    /// Tells of each time that this worker gives up history because its disk is nearly full.
    pub fn reclamations(&self) -> broadcast::Receiver<Reclaimed> {
        self.parts.maintenance.reclaimer.notices.subscribe()
    }

    /// Deletes the unused files now, for an embedder that will not stay until that happens by itself.
    pub async fn collect_garbage(&self) -> Result<()> {
        self.parts.maintenance.garbage.collect_now().await
    }

    /// Fills an empty pool from a backup now, for an embedder that cannot wait.
    pub async fn restore(&self, from: BackupSource) -> Result<Restored> {
        self.parts.bootstrap.restore(from).await
    }

    /// Whether the pool has no table and no view, now or in its history.
    pub fn is_blank(&self) -> bool {
        self.parts.base.log.catalog().is_blank()
    }

    pub async fn until_serving(&self) {
        // The sender is the worker's own, so it outlives this wait.
        let _ = self.parts.base.log.serving().wait_for(|serving| *serving).await;
    }

    /// Returns only if it cannot serve.
    pub async fn serve_peers(&self, listener: TcpListener) -> Result<()> {
        dorsal_cluster::serve_peers(self.parts.base.router.clone(), self.certificates(), listener).await
    }

    /// Answers a peer's call that has come by some other [`Link`](dorsal_cluster::Link).
    pub fn answer(&self, request: Frame) -> Frames {
        self.parts.base.router.answer(request)
    }

    /// Runs a script for the embedder itself, who may do anything.
    pub async fn query(&self, sql: String) -> Result<Rows> {
        let client = Client::local(Caller::owner(&self.parts.service.name));
        self.parts.service.query(client, Statement { sql, arguments: None }).await
    }

    /// What a front end, such as `dorsal_frontend::serve`, needs in order to serve clients.
    pub fn backend(&self) -> Arc<dyn Backend> {
        self.parts.service.clone()
    }

    /// Makes this worker the coordinator of one attempt.
    pub fn coordinate(&self, order: JobOrder) -> JobAttempt {
        self.parts.jobs.start(order)
    }

    /// When the log ended the job, by its coordinator's clock.
    pub fn end_time(&self, job: &JobId) -> Option<Timestamp> {
        self.parts.base.log.catalog().end_time(job)
    }

    /// Removes the result of a Job that a user has deleted, and keeps its attempts from committing.
    /// It tries until that is done, here or by another worker.
    pub async fn delete_job(&self, job: JobId, name: String) {
        self.deletion(job, name).record_if(async { true }).await;
    }

    /// The same in two steps, for a Job that may have been deleted with its namespace or CRD, and not by a user.
    pub fn deletion(&self, job: JobId, name: String) -> JobDeletion {
        self.parts.deletions.begin(job, name)
    }

    /// The Job whose commit this one would adopt, in place of writing again.
    pub async fn earlier_job(&self, order: &JobOrder) -> Option<JobId> {
        let (earlier, _) = earlier_job(&self.parts.base.log.catalog(), order)?;
        let threads =
            self.parts.execution.registry.planning_threads(Share::DEFAULT, Kind::Background, &Caller::jobs());
        let order = order.clone();
        threads.run(async move { order.writes() }).await.unwrap_or(false).then_some(earlier)
    }

    /// The whole result of a Job that succeeded. `name` is for messages.
    pub async fn result(&self, job: &JobId, name: &str) -> Result<Rows> {
        self.parts.service.job_result(job, name).await
    }

    pub fn report(&self) -> WorkerReport {
        self.parts.reporter.report()
    }

    /// A report that has every commit so far, for an embedder that cannot wait.
    pub async fn fresh_report(&self) -> Result<WorkerReport> {
        let maintenance = &self.parts.maintenance;
        maintenance.views.check_all().await;
        maintenance.inventory.latest.send_replace(Arc::new(maintenance.inventory.take().await?));
        Ok(self.report())
    }

    /// In Prometheus' text format, with `labels` on every series.
    pub async fn metrics(&self, labels: HashMap<String, String>) -> Result<String> {
        let space = self.parts.gauges.free_space().await;
        let text = Scrape::of_process(labels).and_then(|scrape| {
            self.parts.add_metrics(&scrape)?;
            self.parts.gauges.add_metrics(space, &scrape)?;
            scrape.text()
        });
        text.map_err(|error| FailureKind::Internal.because(error))
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.parts.base.executor.stop();
    }
}
