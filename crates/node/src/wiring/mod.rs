//! Builds a worker's parts, from the bottom up, and hands each the others that it uses.

mod base;
mod execution;
mod jobs;
mod maintenance;
mod service;

use std::any::Any;
use std::sync::Arc;

use dorsal_cluster::HeadStore;
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_sql::Engine;
use dorsal_storage::Volume;
use dorsal_telemetry::Scrape;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::base::Base;
use self::execution::Execution;
use self::jobs::{bootstrap, job_runner};
use self::maintenance::Maintenance;
use self::service::service;
use crate::backup::Bootstrap;
use crate::config::Config;
use crate::jobs::{JobDeletions, JobRunner, ResultReader};
use crate::python::MapRunner;
use crate::service::Service;
use crate::status::{Heartbeat, Reporter, ResourceGauges};
use crate::system::ReplicaLister;

/// The parts that [`Node`](crate::Node) calls.
pub(crate) struct Parts {
    pub base: Base,
    pub execution: Execution,
    pub maintenance: Maintenance,
    pub jobs: Arc<JobRunner>,
    pub bootstrap: Arc<Bootstrap>,
    pub deletions: Arc<JobDeletions>,
    pub service: Arc<Service>,
    pub reporter: Reporter,
    pub gauges: ResourceGauges,
    /// Cancelled once the worker is about to stop.
    pub closing: CancellationToken,
    /// These only answer peers' calls. The router holds them weakly.
    _handlers: Vec<Arc<dyn Any + Send + Sync>>,
}

fn internal(error: impl ToString) -> Failure {
    FailureKind::Internal.because(error)
}

impl Parts {
    /// The parts' background loops are spawned in `tasks`.
    pub fn start(
        config: &Config,
        volume: Arc<Volume>,
        head: Arc<dyn HeadStore>,
        tasks: &mut JoinSet<()>,
    ) -> Result<Self> {
        let (base, closing) = (Base::start(config, volume.clone(), head, tasks)?, CancellationToken::new());
        let execution = Execution::new(config, &base, Arc::new(Engine::new()?), tasks).map_err(internal)?;
        let maintenance =
            Maintenance::start(config, &base, &execution, closing.clone(), tasks).map_err(internal)?;
        let Base {
            disk,
            budget,
            spill,
            executor,
            tls,
            router,
            membership,
            replicas,
            log,
            committer,
            tables,
            python,
        } = &base;
        let subtasks = &execution.subtasks;
        let Maintenance { inventory, repair, keys, views, .. } = &maintenance;

        let results =
            ResultReader { membership: membership.clone(), log: log.clone(), replicas: replicas.clone() };
        let bootstrap = Arc::new(bootstrap(config, &base, &execution));
        config.restore.iter().for_each(|from| _ = tasks.spawn(bootstrap.clone().run(from.clone())));
        let jobs = job_runner(config, &base, &execution, results.clone(), &bootstrap).map_err(internal)?;
        let service = service(config, &base, &execution, results, &bootstrap, &closing, tasks);
        let handlers: Vec<Arc<dyn Any + Send + Sync>> = vec![
            MapRunner::new(subtasks.clone(), python.clone(), router),
            ReplicaLister {
                membership: membership.clone(),
                tables: tables.clone(),
                budget: budget.clone(),
                disk: disk.clone(),
            }
            .serve(router),
            Heartbeat {
                membership: membership.clone(),
                log: log.clone(),
                subtasks: subtasks.clone(),
                budget: budget.clone(),
                threads: config.threads,
            }
            .serve(router),
        ];
        Ok(Self {
            deletions: JobDeletions::new(membership.clone(), log.clone(), committer.clone(), router),
            reporter: Reporter {
                name: config.name.clone(),
                volume,
                membership: membership.clone(),
                log: log.clone(),
                inventory: inventory.clone(),
                repair: repair.clone(),
                keys: keys.clone(),
                views: views.clone(),
                gate: bootstrap.gate.clone(),
                certificates: tls.subscribe(),
            },
            gauges: ResourceGauges {
                executor: executor.clone(),
                threads: config.threads,
                budget: budget.clone(),
                limits: config.limits(),
                spill: spill.clone(),
                disk: disk.clone(),
                certificates: tls.subscribe(),
            },
            jobs: Arc::new(jobs),
            service: Arc::new(service),
            _handlers: handlers,
            bootstrap,
            closing,
            base,
            execution,
            maintenance,
        })
    }

    /// Adds the metrics of every part that counts something.
    pub fn add_metrics(&self, scrape: &Scrape) -> prometheus::Result<()> {
        self.base.membership.add_metrics(scrape)?;
        self.base.committer.add_metrics(scrape)?;
        self.execution.transactions.throttle.add_metrics(scrape)?;
        self.execution.registry.add_metrics(scrape)?;
        self.execution.subtasks.add_metrics(scrape)?;
        self.base.python.add_metrics(scrape)?;
        self.execution.dispatcher.add_metrics(scrape)?;
        self.maintenance.repair.add_metrics(scrape)?;
        self.maintenance.inventory.add_metrics(scrape)?;
        self.jobs.streams.add_metrics(scrape)
    }
}
