//! The Dorsal worker, which connects a `dorsal-node` to Kubernetes.
//!
//! Kubernetes supplies the placement, the tables, the head, the users and the Jobs. Storage, queries and commits are
//! all in `dorsal-node`.
//!
//! - `api` calls the API server. `head`, `tables`, `directory` (users) and `config_maps` (a load's source) pass what it
//!   holds to the node.
//! - `jobs` starts an `attempt` for each Job that is bound to this worker. `progress` and `events` report on attempts,
//!   and `deletions` records deleted Jobs.
//! - `settings` has the flags, and `http` serves probes and metrics.
//!
//! Invariant: a missing resource is never a reason to delete data. Only an explicit deletion is.

mod api;
mod attempt;
mod config_maps;
mod deletions;
mod directory;
mod events;
mod head;
mod http;
mod jobs;
mod progress;
mod settings;
mod tables;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;
use dorsal_crds::pool;
use dorsal_node::Node;
use dorsal_storage::Volume;
use dorsal_telemetry::logs;
use k8s_openapi::api::core::v1::ConfigMap;
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::api::ApiServer;
use crate::directory::KubernetesDirectory;
use crate::events::Events;
use crate::head::ConfigMapHead;
use crate::settings::Settings;

/// For how long the Service may still send clients to a pod that is terminating.
const SERVICE_LAG: Duration = Duration::from_secs(1);
/// Within the pod's grace period of 30 s.
const LONGEST_STOP: Duration = Duration::from_secs(25);
const CERTIFICATE_CHECK: Duration = Duration::from_secs(1);

#[global_allocator]
static ALLOCATOR: dorsal_allocator::Allocator = dorsal_allocator::Allocator;

#[tokio::main]
async fn main() -> ExitCode {
    let settings = Settings::parse();
    settings.logging.start();
    logs::exit(run(settings).await)
}

async fn run(settings: Settings) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;

    let api = Arc::new(ApiServer::connect(&settings.namespace, &settings.pool, &settings.name).await?);
    let volume = Arc::new(Volume::open(&settings.data).context("cannot open the volume")?);
    let config = settings.node_config(&api)?;
    tracing::info!(id = %volume.id, threads = config.threads, memory_bytes = config.memory_bytes, "starting");
    let node = Arc::new(Node::start(config, volume, Arc::new(ConfigMapHead(api.clone())))?);
    let directory = Arc::new(KubernetesDirectory::new(api.clone(), settings.session_policy.clone()));
    let (events, (seen, running_jobs)) = (Arc::new(Events::new(api.clone())), watch::channel([].into()));
    let (sql, peers, metrics) =
        (listen(pool::SQL_PORT).await?, listen(pool::PEER_PORT).await?, listen(pool::METRICS_PORT).await?);

    tokio::select! {
        ended = dorsal_frontend::serve(node.backend(), node.certificates(), sql, directory) => Ok(ended?),
        ended = node.serve_peers(peers) => Ok(ended?),
        ended = http::serve(metrics, node.clone(), settings.metric_labels()) => ended,
        ended = follow_placement(&api, &node) => ended,
        ended = tables::follow(&api, &node, &events) => ended,
        ended = events.announce_reclamations(&node) => ended,
        ended = jobs::coordinate_bound_jobs(api.clone(), node.clone(), events.clone(), running_jobs) => ended,
        ended = deletions::follow(&api, &node, seen) => ended,
        ended = follow_certificates(&settings, &node) => ended,
        () = stop_in_good_order(&mut terminate, &node) => Ok(()),
    }
}

/// Waits for the signal to terminate, then lets running queries finish. Acknowledged writes are already synced and need
/// no wait. The operator moves the Jobs to other workers meanwhile.
async fn stop_in_good_order(terminate: &mut Signal, node: &Node) {
    terminate.recv().await;
    sleep(SERVICE_LAG).await;
    if timeout(LONGEST_STOP, node.close()).await.is_err() {
        tracing::warn!("stopping with jobs still running");
    }
}

async fn follow_certificates(settings: &Settings, node: &Node) -> Result<()> {
    let mut last_problem = None;
    loop {
        sleep(CERTIFICATE_CHECK).await;
        let problem = settings
            .read_tls()
            .and_then(|tls| Ok(node.set_tls(tls)?))
            .err()
            .map(|cause| format!("{cause:#}"));
        if let Some(cause) = problem.as_ref().filter(|_| problem != last_problem) {
            tracing::warn!(cause, "cannot load the new certificate");
        }
        last_problem = problem;
    }
}

async fn listen(port: u16) -> Result<TcpListener> {
    TcpListener::bind(&pool::every_address(port)[..])
        .await
        .with_context(|| format!("cannot listen on port {port}"))
}

/// Passes each new placement to the node. If the placement is deleted or unusable, the previous placement stays in
/// force.
async fn follow_placement(api: &ApiServer, node: &Node) -> Result<()> {
    let name = format!("metadata.name={}", pool::placement_name(&api.pool));
    let apply = |map: &ConfigMap| -> Result<()> { Ok(node.set_placement(pool::decode_placement(map)?)?) };
    api.follow(api::with_fields(&name), |maps: &api::Objects<ConfigMap>| {
        if let Err(cause) = maps.values().try_for_each(|map| apply(map)) {
            tracing::warn!(%cause, "cannot use the placement");
        }
    })
    .await
}
