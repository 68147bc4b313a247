//! Starts a pool of one on a folder. This plays the parts of the operator and the API server.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use dorsal_cluster::LocalHead;
use dorsal_crds::model::{Member, Placement, Source, Table};
use dorsal_loader::{Keys, Store};
use dorsal_node::{Config, Node};
use dorsal_storage::Volume;
use kube::ResourceExt;
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use super::Manifests;
use super::runner::Runner;
use crate::output;

const WORKER: &str = "local";

#[derive(clap::Args)]
pub struct Machine {
    /// A folder for Jobs to load from, in place of any source of that name in the manifests
    #[arg(long = "source", value_name = "NAME=DIR", value_parser = source)]
    sources: Vec<(String, PathBuf)>,
    /// A folder for Jobs to export to, in place of any destination of that name in the manifests
    #[arg(long = "destination", value_name = "NAME=DIR", value_parser = source)]
    destinations: Vec<(String, PathBuf)>,
    /// All the memory that it may use, such as 512MiB or 8GiB. Python may use as much again [default: half the machine's]
    #[arg(long, value_name = "SIZE", value_parser = memory)]
    memory: Option<u64>,
    /// How long a slice may run. It is for measuring what slicing costs
    #[arg(long, hide = true)]
    quantum_ms: Option<NonZero<u32>>,
}

fn source(text: &str) -> Result<(String, PathBuf), String> {
    match text.split_once('=') {
        Some((name, folder)) if Path::new(folder).is_dir() => Ok((name.into(), folder.into())),
        Some(_) => Err("there is no such folder".into()),
        None => Err("write it as NAME=DIR".into()),
    }
}

/// Claims and ConfigMaps exist only in a cluster.
fn stores(listed: impl Iterator<Item = Source>, folders: &[(String, PathBuf)]) -> BTreeMap<String, Store> {
    let buckets =
        listed.filter_map(|source| Some((source.name, Store::S3(source.s3?.into(), Keys::Environment))));
    buckets
        .chain(folders.iter().map(|(name, folder)| (name.clone(), Store::Folder(folder.clone()))))
        .collect()
}

fn memory(text: &str) -> Result<u64, String> {
    match text.parse::<ByteSize>()? {
        size if size >= ByteSize::mib(256) => Ok(size.as_u64()),
        _ => Err("it must be 256MiB or more".into()),
    }
}

/// Starts a node with the manifests' tables and all tables applied to this folder earlier. The caller must keep the
/// runner for as long as the node.
pub async fn start(
    data: &Path,
    manifests: &Manifests,
    machine: &Machine,
) -> Result<(Arc<Node>, Option<Runner>)> {
    for pool in &manifests.pools {
        output::note(format_args!("WorkerPool {}: this machine is one worker with no pod", pool.name_any()));
    }
    let volume = Arc::new(Volume::open(data).context("cannot open the data folder")?);
    let memory_bytes = machine.memory.map_or_else(memory_bytes, Ok)?;
    let scheduler = manifests.scheduler().cloned().unwrap_or_default();
    let threads = match scheduler.threads {
        Some(threads) => threads as usize,
        None => Config::default_threads(memory_bytes)?,
    };
    let runner = if manifests.need_python() { Some(Runner::start(memory_bytes).await?) } else { None };
    let pools = || manifests.pools.iter().map(|pool| pool.spec.clone());
    let config = Config {
        runner: runner.as_ref().map(Runner::socket),
        lend_idle_threads: scheduler.lend_idle_threads.unwrap_or_default(),
        share_by_user: scheduler.shares_by_user(),
        max_spill_bytes: scheduler.max_spill_bytes(),
        guards_process: true,
        quantum: machine
            .quantum_ms
            .map_or(Config::QUANTUM, |quantum| Duration::from_millis(quantum.get().into())),
        sources: stores(pools().flat_map(|pool| pool.sources).flatten(), &machine.sources),
        destinations: stores(
            pools().flat_map(|pool| pool.destinations).flatten().map(Source::from),
            &machine.destinations,
        ),
        ..Config::new(WORKER.into(), threads, memory_bytes)
    };
    let member = Member::new(volume.id.clone(), WORKER.into(), String::new());
    let node = Node::start(config, volume.clone(), Arc::new(LocalHead::open(volume)?))?;
    node.set_placement(Placement { generation: 1, members: vec![member], slots: vec![vec![0]] })?;

    let tables = manifests.tables.iter().map(|table| table.table()).collect::<Result<Vec<_>, _>>()?;
    node.define_tables(&tables).await?;
    let as_asked = |stored: Table| match tables.iter().find(|table| table.name == stored.name) {
        Some(asked) => Table { retention: asked.retention.clone(), key: asked.key.clone(), ..stored },
        None => stored,
    };
    node.set_tables(node.stored_tables().into_iter().map(as_asked));
    node.until_serving().await;
    node.expire_rows().await.context("cannot delete the rows that are past their retention")?;
    for (name, found) in node.apply_keys().await.context("cannot give the tables their keys")? {
        let key = tables.iter().find(|table| table.name == name).and_then(|table| table.key.as_ref());
        key.iter().for_each(|key| output::note(format_args!("table {name}: {}", key.explain(&name, found))));
    }
    Ok((Arc::new(node), runner))
}

/// Half of the machine's memory, or the container's limit if that is lower.
fn memory_bytes() -> Result<u64> {
    let system = System::new_with_specifics(
        RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()),
    )?;
    let container = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory);
    Ok(container.min(system.total_memory() / 2))
}
