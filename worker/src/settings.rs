//! What the operator tells a worker through its pod.

use std::collections::HashMap;
use std::num::NonZero;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use dorsal_crds::model::Source;
use dorsal_crds::pool;
use dorsal_loader::{Files, Keys, Store, Stores};
use dorsal_node::Config;
use dorsal_telemetry::logs::Logging;
use dorsal_tls::Tls;

use crate::api::ApiServer;
use crate::config_maps::ConfigMapFiles;

/// A Dorsal worker. The operator starts these; to run on one machine, use `dorsal serve`.
#[derive(clap::Parser)]
#[command(version)]
pub struct Settings {
    /// The pod's name
    #[arg(long, env = "DORSAL_NAME")]
    pub name: String,
    /// The pool's namespace
    #[arg(long, env = "DORSAL_NAMESPACE")]
    pub namespace: String,
    /// The WorkerPool's name
    #[arg(long, env = "DORSAL_POOL")]
    pub pool: String,
    /// Where the volume is mounted
    #[arg(long, env = "DORSAL_DATA")]
    pub data: PathBuf,
    /// A folder with ca.crt, tls.crt and tls.key
    #[arg(long, env = "DORSAL_TLS")]
    tls: PathBuf,
    /// Executor threads [default: the whole cores in the container's CPU limit or else the node's, as far as the memory goes]
    #[arg(long, env = "DORSAL_THREADS")]
    threads: Option<NonZero<usize>>,
    /// Give threads that no job may take to jobs beyond their parallelism
    #[arg(long, env = "DORSAL_LEND_IDLE_THREADS")]
    lend_idle_threads: bool,
    /// Give the users of one priority equal shares of the threads, instead of its jobs
    #[arg(long, env = "DORSAL_SHARE_BY_USER")]
    share_by_user: bool,
    /// The most that jobs may spill at once [default: half of the volume's free space]
    #[arg(long, env = "DORSAL_MAX_SPILL_BYTES")]
    max_spill_bytes: Option<u64>,
    /// All the memory that the worker may use
    #[arg(long, env = "DORSAL_MEMORY_BYTES")]
    memory_bytes: u64,
    /// The pool's sources, as JSON
    #[arg(long, env = "DORSAL_SOURCES", default_value = "[]")]
    sources: String,
    /// The pool's destinations, as JSON
    #[arg(long, env = "DORSAL_DESTINATIONS", default_value = "[]")]
    destinations: String,
    /// The backup that an empty pool starts from, as JSON
    #[arg(long, env = "DORSAL_RESTORE")]
    restore: Option<String>,
    /// The name of the admission policy that checks Sessions, and of its binding
    #[arg(long, env = "DORSAL_SESSION_POLICY")]
    pub session_policy: String,
    /// The name of the Python runner's abstract socket, if the pod has one
    #[arg(long, env = "DORSAL_RUNNER")]
    runner: Option<String>,
    #[command(flatten)]
    pub logging: Logging,
}

impl Settings {
    /// Workers label their own series, so that dashboards do not depend on how they are scraped.
    pub fn metric_labels(&self) -> HashMap<String, String> {
        let mut labels = dorsal_telemetry::pool_labels(&self.namespace, &self.pool);
        labels.insert("worker".into(), self.name.clone());
        labels
    }

    pub fn read_tls(&self) -> Result<Tls> {
        // Kubernetes updates a Secret's files by swapping one symlink. Resolve it once, so that all three files come
        // from the same version.
        let folder = self.tls.join(pool::CA_KEY).canonicalize().context("cannot find the certificates")?;
        let read = |name| {
            let path = folder.with_file_name(name);
            std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))
        };
        Ok(Tls {
            ca: read(pool::CA_KEY)?,
            certificate: read("tls.crt")?,
            key: read("tls.key")?,
            server_name: pool::server_name(&self.namespace, &self.pool),
        })
    }

    pub fn node_config(&self, api: &ApiServer) -> Result<Config> {
        let threads = self
            .threads
            .map_or_else(|| Config::default_threads(self.memory_bytes), |threads| Ok(threads.get()))?;
        let config = Config::new(self.name.clone(), threads, self.memory_bytes);
        let (tls, sources) = (Some(self.read_tls()?), stores(&self.sources, pool::SOURCES_FOLDER, api)?);
        let destinations = stores(&self.destinations, pool::DESTINATIONS_FOLDER, api)?;
        let runner = self.runner.as_ref().map(|name| format!("\0{name}").into());
        let restore = self
            .restore
            .as_deref()
            .map(serde_json::from_str)
            .transpose()
            .context("cannot read DORSAL_RESTORE")?;
        let Self { lend_idle_threads, share_by_user, max_spill_bytes, .. } = *self;
        Ok(Config {
            lend_idle_threads,
            share_by_user,
            max_spill_bytes,
            guards_process: true,
            tls,
            sources,
            destinations,
            restore,
            runner,
            ..config
        })
    }
}

/// `listed` has the sources or the destinations, each of which is mounted in `folder`.
fn stores(listed: &str, folder: &str, api: &ApiServer) -> Result<Stores> {
    let sources: Vec<Source> =
        serde_json::from_str(listed).with_context(|| format!("cannot read the list for {folder}"))?;
    let stores = sources.into_iter().map(|Source { name, s3, config_map, .. }| {
        let folder = Path::new(folder).join(&name);
        let store = match (s3, config_map) {
            (Some(bucket), _) => Store::S3(bucket.into(), Keys::Folder(folder)),
            (_, Some(map)) => Store::Memory(Files::new(ConfigMapFiles { maps: api.of(), name: map.name })),
            _ => Store::Folder(folder),
        };
        (name, store)
    });
    Ok(stores.collect())
}
