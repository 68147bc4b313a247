//! Which changes wake which controllers.

use std::sync::Arc;

use dorsal_crds::pool::{LABEL, head_name};
use dorsal_crds::{Job, PartitionTable, ScheduledJob, Session, View};
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::{Resource, ResourceExt};
use tokio::task::JoinSet;

use crate::context::Context;
use crate::metrics::Metrics;
use crate::queues::Queues;
use crate::runtime::Key;
use crate::runtime::api::ApiServer;
use crate::runtime::watch::{Observer, Watch};

pub struct Watches {
    pub context: Arc<Context>,
    pub queues: Queues,
    pub metrics: Arc<Metrics>,
}

impl Observer for Watches {
    fn api(&self) -> &ApiServer {
        &self.context.api
    }
}

impl Watches {
    /// Starts every watch, and returns once each has listed its objects.
    pub async fn start(self, tasks: &mut JoinSet<()>) {
        let scopes = self.context.settings.scopes();
        let mut watch = Watch { observer: Arc::new(self), scopes, tasks, listed: Vec::new() };
        watch.add(None, |all| &all.context.cache.pools, |all, pool| all.queues.wake(&Key::of(pool)));
        watch.add(None, |all| &all.context.cache.tables, Self::table_changed);
        watch.add(None, |all| &all.context.cache.views, Self::view_changed);
        watch.add(None, |all| &all.context.cache.jobs, Self::job_changed);
        watch.add(None, |all| &all.context.cache.scheduled_jobs, Self::scheduled_job_changed);
        watch.add(
            None,
            |all| &all.context.cache.backups,
            |all, backup| all.queues.backup.wake(&Key::of(backup)),
        );
        watch.add(None, |all| &all.context.cache.sessions, Self::session_changed);
        watch.add(Some(LABEL), |all| &all.context.cache.claims, Self::part_changed);
        watch.add(Some(LABEL), |all| &all.context.cache.config_maps, Self::config_map_changed);
        watch.add(Some(LABEL), |all| &all.context.cache.pods, Self::pod_changed);
        futures::future::join_all(watch.listed).await;
    }

    fn part_changed(&self, part: &impl Resource) {
        self.queues.wake_pool_of(part);
    }

    /// Each commit changes a head. That must not cost a pass over all the pool's tables, whose statuses come from reports.
    fn config_map_changed(&self, map: &ConfigMap) {
        let Some(pool) = map.labels().get(LABEL).map(|pool| Key::of(map).sibling(pool)) else { return };
        if map.name_any() == head_name(&pool.name) && self.context.cache.pools.get(&pool).is_some() {
            self.queues.wake_all_but_tables(&pool);
        } else {
            self.queues.wake(&pool);
        }
    }

    fn pod_changed(&self, pod: &Pod) {
        self.queues.probe.wake(&Key::of(pod));
        self.part_changed(pod);
    }

    fn table_changed(&self, table: &PartitionTable) {
        self.queues.wake(&Key::of(table).sibling(&table.spec.pool));
    }

    fn view_changed(&self, view: &View) {
        self.queues.wake(&Key::of(view).sibling(&view.spec.pool));
    }

    fn session_changed(&self, session: &Session) {
        self.queues.session.wake(&Key::of(session));
    }

    fn scheduled_job_changed(&self, scheduled: &ScheduledJob) {
        let key = Key::of(scheduled);
        self.queues.schedule.wake(&key);
        // Other schedules' runs may be waiting for this status, and so may a run that has expired.
        self.wake_jobs_of_all_pools(&key);
    }

    fn wake_jobs_of_all_pools(&self, neighbour: &Key) {
        for pool in self.context.cache.pools.namespace(&neighbour.namespace).keys() {
            self.queues.job.wake(&neighbour.sibling(pool));
            self.queues.housekeeping.wake(&neighbour.sibling(pool));
        }
    }

    fn job_changed(&self, job: &Job) {
        let exists = self
            .context
            .cache
            .jobs
            .get(&Key::of(job))
            .is_some_and(|cached| cached.metadata.uid == job.metadata.uid);
        if let Err(error) = self.metrics.jobs.observe(job, exists) {
            tracing::warn!(%error, "cannot count a Job");
        }
        if let Some(scheduled) = &job.spec.scheduled_by {
            self.queues.schedule.wake(&Key::of(job).sibling(scheduled));
        }
        for owner in job.owner_references().iter().filter(|owner| owner.kind == "Backup") {
            self.queues.backup.wake(&Key::of(job).sibling(&owner.name));
        }
        let own = Key::of(job).sibling(&job.spec.pool);
        if self.context.cache.pools.get(&own).is_none() {
            self.queues.wake(&own);
        }
        // A Job in any pool of the namespace may name this Job in its `after`.
        self.wake_jobs_of_all_pools(&own);
    }
}
