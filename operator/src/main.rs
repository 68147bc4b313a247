//! The Dorsal operator. It runs the worker pools and decides where Jobs run. No row passes through it.
//!
//! - `watches` fills the `cache` with resources, and `probe` adds each worker's `health`. Both then wake the controllers'
//!   `queues`. `view` is a snapshot of one pool.
//! - `pool`, `table`, `job`, `schedule`, `backup` and `session` are the controllers, and `context` is what they are given.
//! - `runtime` has the work queue, the API calls and leader election.
//! - `settings` has the flags, `metrics` serves Prometheus, and `check` is what `helm test` runs.
//!
//! Invariant: a controller takes a snapshot, decides without IO and without reading a clock, and only then applies the
//! result.

mod backup;
mod cache;
mod check;
mod context;
#[cfg(test)]
mod fixtures;
mod health;
mod job;
mod metrics;
mod pool;
mod probe;
mod queues;
mod runtime;
mod schedule;
mod session;
mod settings;
mod table;
mod view;
mod watches;

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use clap::Parser;
use dorsal_crds::pool::{METRICS_PORT, every_address};
use dorsal_telemetry::logs::{self, Logging};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

use crate::cache::Cache;
use crate::context::Context;
use crate::metrics::Metrics;
use crate::probe::Prober;
use crate::queues::Queues;
use crate::runtime::api::ApiServer;
use crate::runtime::leader::Election;
use crate::settings::Settings;
use crate::watches::Watches;

/// Runs Dorsal's worker pools, and admits Jobs to them.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(flatten)]
    logging: Logging,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Be the operator
    Run(Box<Settings>),
    /// Check an installed operator, by running a Job on a pool that is made for it
    Check(check::Check),
}

#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    let Arguments { logging, command } = Arguments::parse();
    logging.start();
    logs::exit(match command {
        Command::Run(settings) => run(*settings).await,
        Command::Check(check) => check.run().await,
    })
}

async fn run(settings: Settings) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let addresses =
        settings.metrics_address.map_or(every_address(METRICS_PORT).into(), |address| vec![address]);
    let listener =
        TcpListener::bind(&*addresses).await.with_context(|| format!("cannot listen on {addresses:?}"))?;
    let config = kube::Config::infer().await.context("cannot find a cluster")?;
    let (api, metrics) = (ApiServer::connect(config, &settings.name)?, Arc::new(Metrics::new()?));
    let cache = Arc::new(Cache { makes_default_pool: settings.default_pool.is_some(), ..Cache::default() });
    let (context, queues) = (Arc::new(Context { settings, api, cache }), Queues::new(&metrics.passes));
    let election =
        Election::join(context.api.client(), &context.settings.lease, &context.settings.name).await?;

    let lead = async {
        election.won().await;
        tracing::info!("became the leader");
        metrics.leader.set(1);
        tokio::select! {
            lost = election.lost() => Err(lost),
            ended = operate(context.clone(), queues, metrics.clone()) => ended,
        }
    };
    let outcome = tokio::select! {
        ended = lead => ended,
        ended = metrics::serve(listener, metrics.clone(), context.cache.clone()) => ended,
        _ = terminate.recv() => Ok(()),
        _ = tokio::signal::ctrl_c() => Ok(()),
    };
    if let Err(error) = table::release_own_namespace(&context).await {
        tracing::warn!(%error, "cannot tell whether the operator's namespace is being deleted");
    }
    election.resign().await;
    outcome
}

/// Runs until one of its tasks panics.
async fn operate(context: Arc<Context>, queues: Queues, metrics: Arc<Metrics>) -> Result<()> {
    let mut tasks = JoinSet::new();
    Watches { context: context.clone(), queues: queues.clone(), metrics }.start(&mut tasks).await;
    let prober = Prober::new(context.cache.clone(), queues.clone());
    tasks.spawn(queues.probe.run(prober, probe::reconcile));
    // Workers that ran before this process did must get their chance to answer before they are judged.
    if !context.cache.pods.is_empty() {
        tokio::time::sleep(health::SILENCE).await;
    }
    tasks.spawn(queues.pool.run((context.clone(), pool::Memories::default()), pool::reconcile));
    tasks.spawn(queues.table.run(context.clone(), table::reconcile));
    tasks.spawn(queues.job.run(context.clone(), job::reconcile));
    tasks.spawn(queues.housekeeping.run(context.clone(), job::housekeep));
    tasks.spawn(queues.schedule.run(context.clone(), schedule::reconcile));
    tasks.spawn(queues.backup.run(context.clone(), backup::reconcile));
    tasks.spawn(queues.session.run(context.clone(), session::reconcile));
    tasks.join_next().await.transpose()?;
    anyhow::bail!("a controller or a watch ended")
}
