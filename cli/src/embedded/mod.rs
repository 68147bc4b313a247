//! `dorsal run` and `dorsal serve`: the worker's own code as a pool of one, with no cluster.
//!
//! - `pool` starts the worker on the resources in the `store`, and `runner` starts Python. `attempt` runs one Job.
//! - `dorsal run` takes its `jobs` and `streams` to their end, and stops. `backups` has `dorsal backup` and
//!   `dorsal restore`.
//! - `dorsal serve` stays up. Its `controller` keeps the store's Jobs `running`, and `schedules` adds runs to them. Clients
//!   are let in by `directory` and `token`. They change the store through the `api`, and see the `statuses`.

mod api;
mod attempt;
mod backups;
mod controller;
mod directory;
mod jobs;
mod pool;
mod runner;
mod running;
mod schedules;
mod statuses;
mod store;
mod streams;
mod token;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use dorsal_crds::manifest::Manifest;
use tokio::net::TcpListener;

use self::api::Api;
pub use self::backups::{BackupArgs, RestoreArgs, backup, restore};
use self::controller::Controller;
use self::directory::LocalDirectory;
use self::jobs::Jobs;
use self::pool::{Duty, Machine, Pool};
use self::streams::Streams;
use crate::manifests::Manifests;
use crate::output::{self, Format};

#[derive(clap::Args)]
pub struct RunArgs {
    /// Manifests to run: files, folders, or - for standard input
    #[arg(short, long = "filename", value_name = "FILE", num_args = 1.., required = true)]
    files: Vec<PathBuf>,
    /// Keep the tables in this folder [default: a temporary one]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// How to print results
    #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t)]
    output: Format,
    /// Print only this Job's result. All Jobs still run
    #[arg(long, value_name = "NAME")]
    job: Option<String>,
    #[command(flatten)]
    machine: Machine,
}

#[derive(clap::Args)]
pub struct ServeArgs {
    /// Manifests to run: files, folders, or - for standard input
    #[arg(short, long = "filename", value_name = "FILE", num_args = 1..)]
    files: Vec<PathBuf>,
    /// The folder that holds the tables
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// Where to serve Flight SQL, without TLS. The token is DORSAL_TOKEN, or is made, kept in DIR and printed
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:50051")]
    listen: String,
    /// Let clients apply Python, loads, exports, backups, sources and destinations. With those, whoever has the token can reach your files
    #[arg(long)]
    allow_host_access: bool,
    /// Let queries define functions in Python, which runs as you. It needs python3 on the PATH, with pyarrow
    #[arg(long)]
    python: bool,
    #[command(flatten)]
    machine: Machine,
}

pub async fn run(args: RunArgs) -> Result<()> {
    args.output.check()?;
    let manifests = Manifests::read(&args.files)?;
    match &args.job {
        Some(name) => ensure!(manifests.job(name).is_some(), "--job {name}: the manifests have no such Job"),
        None => ensure!(
            args.output != Format::Parquet
                || manifests.jobs().filter(|job| job.spec.stream.is_none()).count() <= 1,
            "a Parquet file holds one result, and there are several Jobs; choose one with --job"
        ),
    }
    for resource in
        manifests.0.iter().filter(|resource| matches!(resource, Manifest::Scheduled(_) | Manifest::Backup(_)))
    {
        output::note(format_args!(
            "{} {}: only `dorsal serve` stays up to run it",
            resource.kind(),
            resource.name()
        ));
    }
    let temporary;
    let data = match &args.data {
        Some(data) => data,
        None => {
            temporary = tempfile::tempdir().context("cannot make a temporary folder")?;
            temporary.path()
        }
    };
    let work = async {
        let pool = Pool::start(data, &manifests, &args.machine, Duty::OnlyManifests).await?;
        let node = &pool.node;
        let (jobs, mut streams) =
            (Jobs::plan(node, &manifests, max_running(&pool)).await?, Streams::new(node.clone()));
        jobs.start_streams(&mut streams).await;
        let ran = match jobs.run(node, &mut streams, args.output, args.job.as_deref()).await {
            Ok(failed) => jobs.check(failed + streams.catch_up().await),
            Err(error) => Err(error),
        };
        if let Err(cause) = node.collect_garbage().await {
            output::note(format_args!("cannot delete unused files: {cause}"));
        }
        ran
    };
    tokio::select! {
        ended = work => ended,
        _ = tokio::signal::ctrl_c() => bail!("interrupted"),
    }
}

pub async fn serve(args: ServeArgs) -> Result<()> {
    let manifests = Manifests::read(&args.files)?;
    let listener =
        TcpListener::bind(&args.listen).await.with_context(|| format!("cannot listen on {}", args.listen))?;
    let duty = if args.python {
        Duty::AppliedAndPython
    } else {
        Duty::Applied { takes_python: args.allow_host_access }
    };
    let pool = Arc::new(Pool::start(&args.data, &manifests, &args.machine, duty).await?);
    for resource in manifests.0.into_iter().filter(|resource| pool::work_of(resource).is_some()) {
        let uid = if let Manifest::Job(job) = &resource {
            Some(attempt::identify(&pool.node, job).await.0.0)
        } else {
            None
        };
        pool.store.lock().pass(resource, uid)?;
    }
    let controller = Controller::new(pool.clone(), max_running(&pool));
    let serve = async {
        controller.until_streams_follow().await;
        let (token, user) = (
            announce(listener.local_addr()?, &args.data)?,
            directory::local_user(pool.settings.as_ref(), args.python),
        );
        let (pool, controller) = (pool.clone(), controller.clone());
        let node = pool.node.clone();
        let api = Arc::new(Api {
            pool,
            controller,
            allows_host_access: args.allow_host_access,
            turn: Default::default(),
        });
        let directory = Arc::new(LocalDirectory { token, user, api });
        Ok(dorsal_frontend::serve(node.backend(), node.certificates(), listener, directory).await?)
    };
    // All that was acknowledged is synced already, so any way of stopping is safe.
    tokio::select! {
        ended = serve => ended,
        never = controller.clone().run() => match never {},
        interrupted = tokio::signal::ctrl_c() => Ok(interrupted?),
    }
}

fn max_running(pool: &Pool) -> usize {
    let scheduler = pool.settings.as_ref().and_then(|settings| settings.scheduler.as_ref());
    scheduler.and_then(|scheduler| scheduler.max_running_jobs).map_or(usize::MAX, |most| most as usize)
}

/// Tells the user how to connect, and returns the token. A token that the user chose is not printed.
fn announce(address: SocketAddr, data: &Path) -> Result<String> {
    output::note(format_args!("serving Flight SQL at grpc://{address}"));
    let chosen = std::env::var("DORSAL_TOKEN").ok().map(|token| token.trim().to_owned());
    if let Some(token) = chosen.filter(|token| !token.is_empty()) {
        return Ok(token);
    }
    let token = token::kept_in(data)?;
    output::note(format_args!("export DORSAL_URL=grpc://{address} DORSAL_TOKEN={token}"));
    Ok(token)
}
