//! Starts a pool of one on a folder. This plays the parts of the operator and the API server.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZero;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use dorsal_cluster::LocalHead;
use dorsal_crds::manifest::Manifest;
use dorsal_crds::model::{Member, Placement, Source, resource_name, sql_name};
use dorsal_crds::{DeletionPolicy, JobSpec, PartitionTable, WorkerPoolSpec, pool};
use dorsal_loader::{Keys, Store as Place, Stores};
use dorsal_node::{Config, Node};
use dorsal_storage::Volume;
use parking_lot::Mutex;
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use super::runner::Runner;
use super::store::Store;
use crate::manifests::Manifests;
use crate::output;

pub const WORKER: &str = "local";

#[derive(Clone, Default, clap::Args)]
pub struct Machine {
    /// A folder for Jobs to load from, in place of any source of that name in the manifests
    #[arg(long = "source", value_name = "NAME=DIR", value_parser = source)]
    sources: Vec<(String, Place)>,
    /// A folder for exports and backups, in place of any destination of that name in the manifests
    #[arg(long = "destination", value_name = "NAME=DIR", value_parser = source)]
    destinations: Vec<(String, Place)>,
    /// All the memory that it may use, such as 512MiB or 8GiB. Python may use as much again [default: half the machine's]
    #[arg(long, value_name = "SIZE", value_parser = memory)]
    memory: Option<u64>,
    /// How long a slice may run. It is for measuring what slicing costs
    #[arg(long, hide = true)]
    quantum_ms: Option<NonZero<u32>>,
    /// The fewest rows that are worth an exchange. It is for testing exchanges on small tables
    #[arg(long, hide = true, default_value_t = Config::EXCHANGE_ROWS)]
    exchange_rows: usize,
}

impl Machine {
    pub fn with_destination(name: String, place: Place) -> Self {
        Self { destinations: vec![(name, place)], ..Self::default() }
    }
}

fn source(text: &str) -> Result<(String, Place), String> {
    match text.split_once('=') {
        Some((name, folder)) if Path::new(folder).is_dir() => Ok((name.into(), Place::Folder(folder.into()))),
        Some(_) => Err("there is no such folder".into()),
        None => Err("write it as NAME=DIR".into()),
    }
}

/// Claims and ConfigMaps exist only in a cluster.
fn stores(listed: impl Iterator<Item = Source>, given: &[(String, Place)]) -> BTreeMap<String, Place> {
    let buckets =
        listed.filter_map(|source| Some((source.name, Place::S3(source.s3?.into(), Keys::Environment))));
    buckets.chain(given.iter().cloned()).collect()
}

fn memory(text: &str) -> Result<u64, String> {
    match text.parse::<ByteSize>()? {
        size if size >= ByteSize::mib(256) => Ok(size.as_u64()),
        _ => Err("it must be 256MiB or more".into()),
    }
}

/// The work that a resource can start.
pub fn work_of(resource: &Manifest) -> Option<&JobSpec> {
    match resource {
        Manifest::Job(job) => Some(&job.spec),
        Manifest::Scheduled(schedule) => Some(&schedule.spec.job_template.spec),
        _ => None,
    }
}

pub fn needs_python(resource: &Manifest) -> bool {
    let has_ended = matches!(resource, Manifest::Job(job) if job.phase().is_final());
    work_of(resource).is_some_and(|spec| spec.map_reduce.is_some() || has_python_functions(spec))
        && !has_ended
}

pub fn has_python_functions(JobSpec { sql, stream, export, .. }: &JobSpec) -> bool {
    let others = stream.iter().map(|stream| &stream.sql).chain(export.iter().map(|export| &export.sql));
    sql.iter().chain(others).any(|sql| dorsal_sql::defines_python(sql))
}

pub struct Pool {
    pub node: Arc<Node>,
    pub store: Mutex<Store>,
    /// The first WorkerPool's spec at the start. Most of it concerns pods, which embedded mode does not have.
    pub settings: Option<WorkerPoolSpec>,
    /// It is there if a Job may need it, and runs once one does.
    pub runner: Option<Runner>,
    machine: Machine,
    sources: Stores,
    destinations: Stores,
}

/// Which Jobs the process is going to run, beyond those of its manifests.
#[derive(Clone, Copy, PartialEq)]
pub enum Duty {
    OnlyManifests,
    Applied {
        takes_python: bool,
    },
    /// Queries may need Python too, at any time.
    AppliedAndPython,
}

impl Pool {
    /// Starts a node with the manifests' tables and views, and all those that the folder has from earlier.
    pub async fn start(data: &Path, manifests: &Manifests, machine: &Machine, duty: Duty) -> Result<Self> {
        let volume = Arc::new(Volume::open(data).context("cannot open the data folder")?);
        let (mut store, mut first_pool) = (Store::open(data)?, None);
        for resource in manifests.0.iter().filter(|resource| work_of(resource).is_none()) {
            if let Manifest::Pool(pool) = resource {
                output::note(format_args!(
                    "WorkerPool {}: this machine is one worker with no pod",
                    resource.name()
                ));
                first_pool.get_or_insert(pool);
            }
            store.pass(resource.clone(), None)?;
        }
        let settings = first_pool.or(store.pools.values().next()).map(|pool| pool.spec.clone());
        let memory_bytes = machine.memory.map_or_else(memory_bytes, Ok)?;
        let starts_python = duty == Duty::AppliedAndPython
            || manifests.0.iter().any(needs_python)
            || (duty != Duty::OnlyManifests && store.all().any(|resource| needs_python(&resource)));
        let runner = (starts_python || duty == Duty::Applied { takes_python: true })
            .then(|| Runner::new(memory_bytes));
        let runner = runner.transpose()?;
        if let Some(runner) = runner.as_ref().filter(|_| starts_python) {
            runner.start().await?;
        }

        let config = Config {
            runner: runner.as_ref().map(Runner::socket),
            ..config(settings.as_ref(), machine, memory_bytes)?
        };
        let (sources, destinations) = (config.sources.clone(), config.destinations.clone());
        let member = Member::new(volume.id.clone(), WORKER.into(), String::new());
        let node = Arc::new(Node::start(config, volume.clone(), Arc::new(LocalHead::open(volume)?))?);
        node.set_placement(Placement { generation: 1, members: vec![member], slots: vec![vec![0]] })?;
        // The node catches up with its head only once it has been given tables, and only then does it know the stored ones.
        node.declare([], []);
        node.until_serving().await;
        ensure!(
            settings.as_ref().is_none_or(|pool| pool.restore.is_none()) || !node.is_blank(),
            "the WorkerPool has spec.restore, and the data folder is empty; fill it with `dorsal restore` first"
        );
        for resource in &manifests.0 {
            if let Manifest::Table(table) = resource {
                node.check_fits(table.table()?)?;
            }
        }
        remember_tables(&node, &mut store)?;
        store.save()?;

        let pool = Self {
            node,
            store: Mutex::new(store),
            settings,
            runner,
            machine: machine.clone(),
            sources,
            destinations,
        };
        pool.publish(&pool.store.lock());
        pool.settle().await?.values().for_each(output::note);
        Ok(pool)
    }

    /// Passes the store's tables, views, sources and destinations to the node.
    pub fn publish(&self, store: &Store) {
        let pools = || store.pools.values().map(|pool| pool.spec.clone());
        self.sources.set(stores(pools().flat_map(|pool| pool.sources).flatten(), &self.machine.sources));
        let destinations = pools().flat_map(|pool| pool.destinations).flatten().map(Source::from);
        self.destinations.set(stores(destinations, &self.machine.destinations));
        let tables = store.tables.values().filter_map(|table| table.table().ok());
        self.node.declare(tables, store.views.values().map(|view| view.view()));
    }

    /// Makes the stored tables what their resources ask for. Returns, by resource, why a key has to wait.
    pub async fn settle(&self) -> Result<BTreeMap<String, String>> {
        self.node.settle_tables().await?;
        self.forget_deleted_tables()?;
        self.node.expire_rows().await.context("cannot delete the rows that are past their retention")?;
        let waiting = self.node.apply_keys().await.context("cannot give the tables their keys")?;
        let store = self.store.lock();
        let notes = waiting.into_iter().filter_map(|(name, found)| {
            let resource = resource_name(&name)?;
            let note = format!(
                "table {name}: {}",
                store.tables.get(&resource)?.spec.key.as_ref()?.explain(&name, found)
            );
            Some((resource, note))
        });
        Ok(notes.collect())
    }

    /// A resource that is being deleted stays until its rows have gone, so that a restart finishes the deletion.
    fn forget_deleted_tables(&self) -> Result<()> {
        let mut store = self.store.lock();
        let deleted = store.tables.iter().filter(|(_, table)| table.metadata.deletion_timestamp.is_some());
        for (name, policy) in
            deleted.map(|(name, table)| (name.clone(), table.spec.deletion_policy)).collect::<Vec<_>>()
        {
            store.change(|store| {
                store.remove("PartitionTable", &name);
                store.deleted_tables.extend((policy == DeletionPolicy::Retain).then_some(name));
                Ok(())
            })?;
            self.publish(&store);
        }
        Ok(())
    }
}

fn config(settings: Option<&WorkerPoolSpec>, machine: &Machine, memory_bytes: u64) -> Result<Config> {
    let scheduler = settings.and_then(|pool| pool.scheduler.clone()).unwrap_or_default();
    let threads = match scheduler.threads {
        Some(threads) => threads as usize,
        None => Config::default_threads(memory_bytes)?,
    };
    Ok(Config {
        lend_idle_threads: scheduler.lend_idle_threads.unwrap_or_default(),
        share_by_user: scheduler.shares_by_user(),
        max_spill_bytes: scheduler.max_spill_bytes(),
        guards_process: true,
        has_one_replica: true,
        exchange_rows: machine.exchange_rows,
        quantum: machine
            .quantum_ms
            .map_or(Config::QUANTUM, |quantum| Duration::from_millis(quantum.get().into())),
        ..Config::new(WORKER.into(), threads, memory_bytes)
    })
}

/// A table whose manifest is not given this time keeps its columns, its key and its history, and has no retention.
fn remember_tables(node: &Node, store: &mut Store) -> Result<()> {
    let known: BTreeSet<_> =
        store.tables.keys().chain(&store.deleted_tables).map(|name| sql_name(name)).collect();
    for (name, spec) in node.stored_tables().into_iter().filter(|(name, _)| !known.contains(name)) {
        store.pass(Manifest::Table(PartitionTable::describing(&name, pool::DEFAULT, spec)), None)?;
    }
    Ok(())
}

/// Half of the machine's memory, or the container's limit if that is lower.
fn memory_bytes() -> Result<u64> {
    let system = System::new_with_specifics(
        RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()),
    )?;
    let container = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory);
    Ok(container.min(system.total_memory() / 2))
}
