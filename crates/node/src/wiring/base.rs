//! Builds the parts that hold the machine's resources and know the pool.

use std::sync::Arc;

use dorsal_cluster::{CommitLog, Committer, HeadStore, Membership, ReplicaStore, Router, send_heartbeats};
use dorsal_error::Result;
use dorsal_exec::spill::SpillSpace;
use dorsal_runtime::{Disk, Executor, ExecutorOptions, MemoryBudget};
use dorsal_storage::Volume;
use dorsal_tls::Tls;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::internal;
use crate::config::Config;
use crate::python::{Functions, PythonRunner};
use crate::tables::TableRegistry;

/// The machine's resources, and the pool.
pub(crate) struct Base {
    pub(super) disk: Disk,
    pub(super) budget: Arc<MemoryBudget>,
    pub(super) spill: Arc<SpillSpace>,
    pub executor: Arc<Executor>,
    pub(super) python: PythonRunner,
    pub tls: watch::Sender<Option<Tls>>,
    pub router: Arc<Router>,
    pub membership: Arc<Membership>,
    pub(super) replicas: Arc<ReplicaStore>,
    pub log: Arc<CommitLog>,
    pub committer: Arc<Committer>,
    pub tables: TableRegistry,
}

impl Base {
    pub(super) fn start(
        config: &Config,
        volume: Arc<Volume>,
        head: Arc<dyn HeadStore>,
        tasks: &mut JoinSet<()>,
    ) -> Result<Self> {
        let (disk, limits) = (Disk::new(volume.clone(), config.platform.clone()), config.limits());
        let (router, tls) = (Router::new(volume.id.clone()), watch::Sender::new(config.tls.clone()));
        let files = volume.clone();
        let spill = SpillSpace::new(volume.scratch(), config.max_spill_bytes, move || {
            Ok(files.files.ordinary_room()?)
        });
        let membership = Membership::new(volume, router.clone(), config.network.clone(), tls.subscribe())
            .map_err(internal)?;
        let (replicas, discards) = ReplicaStore::new(disk.clone(), membership.clone(), &router);
        let log = CommitLog::new(config.name.clone(), disk.clone(), membership.clone(), head, &router);
        let (committer, commits) =
            Committer::new(log.clone(), membership.clone(), disk.clone(), config.platform.clone(), &router)
                .map_err(internal)?;
        let python = PythonRunner::new(config.runner.clone(), config.platform.clone()).map_err(internal)?;
        let runner = python.clone();
        let options = ExecutorOptions {
            interpreters: Some(Box::new(move |job, resources| {
                Functions::new(runner.clone(), job, resources)
            })),
            threads: config.threads,
            lend_idle_threads: config.lend_idle_threads,
            share_by_user: config.share_by_user,
            guards_process: config.guards_process,
            quantum: config.quantum,
            limits,
            has_threads: config.platform.has_threads(),
        };
        let (budget, tables) = (
            MemoryBudget::new(limits.budget_bytes()),
            TableRegistry::new(membership.clone(), config.has_one_replica),
        );
        let executor = Executor::start(options, budget.clone(), spill.clone()).map_err(internal)?;

        let known = tables.clone();
        tasks.spawn(send_heartbeats(membership.clone()));
        tasks.spawn(log.clone().follow(move || known.is_listed()));
        tasks.spawn(committer.clone().run(commits));
        tasks.spawn(replicas.clone().discard_staged_files(discards));
        Ok(Self {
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
        })
    }
}
