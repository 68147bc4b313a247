//! `dorsal run` and `dorsal serve`: the worker's own code as a pool of one, with no cluster.

mod attempt;
mod directory;
mod jobs;
mod manifests;
mod pool;
mod runner;
mod schedule_store;
mod schedules;
mod streams;
mod token;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use kube::ResourceExt;
use tokio::net::TcpListener;

use self::directory::LocalDirectory;
use self::jobs::Jobs;
use self::manifests::Manifests;
use self::pool::Machine;
use self::schedules::Schedules;
use self::streams::Streams;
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
                || manifests.jobs.iter().filter(|job| job.spec.stream.is_none()).count() <= 1,
            "a Parquet file holds one result, and there are several Jobs; choose one with --job"
        ),
    }
    for scheduled in &manifests.scheduled {
        output::note(format_args!(
            "ScheduledJob {}: only `dorsal serve` stays up to run it",
            scheduled.name_any()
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
        let (node, _runner) = pool::start(data, &manifests, &args.machine).await?;
        let (jobs, mut streams) = (Jobs::plan(&node, &manifests).await?, Streams::new(node.clone(), false));
        jobs.start_streams(&mut streams).await;
        let ran = match jobs.run(&node, &mut streams, args.output, args.job.as_deref()).await {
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
    let (node, _runner) = pool::start(&args.data, &manifests, &args.machine).await?;
    let (jobs, mut streams) = (Jobs::plan(&node, &manifests).await?, Streams::new(node.clone(), true));
    jobs.start_streams(&mut streams).await;
    let schedules = Arc::new(Schedules::open(node.clone(), &args.data, &manifests.scheduled)?);
    let token = announce(listener.local_addr()?, &args.data)?;
    let user = directory::local_user(&manifests);
    let directory = Arc::new(LocalDirectory {
        token,
        user,
        jobs: jobs.ids(),
        schedules: schedules.clone(),
        node: node.clone(),
    });

    let run_jobs = async {
        if let Err(error) =
            jobs.run(&node, &mut streams, Format::Table, None).await.and_then(|failed| jobs.check(failed))
        {
            output::report(&error);
        }
        jobs.delete_when_due(&node).await;
    };
    let run_jobs = async {
        run_jobs.await;
        std::future::pending().await
    };
    // All that was acknowledged is synced already, so any way of stopping is safe.
    tokio::select! {
        ended = dorsal_frontend::serve(node.backend(), node.certificates(), listener, directory) => Ok(ended?),
        () = run_jobs => Ok(()),
        never = schedules.follow() => match never {},
        interrupted = tokio::signal::ctrl_c() => Ok(interrupted?),
    }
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
