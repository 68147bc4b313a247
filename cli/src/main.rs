//! The `dorsal` command: a client for pools, and a way to run Dorsal on one machine without a cluster.
//!
//! - `commands`, `shell` and `notebook` are the client's front ends. They reach a pool through `client`.
//! - `embedded` runs the worker's code in this process, for `dorsal run`, `serve`, `backup` and `restore`.
//! - `manifests` reads the files of `-f`, and `requests` is how a client passes them to `dorsal serve`.
//! - `arguments` prepares the command line for clap, `execute` runs a script for a terminal, and `output` formats
//!   results and errors.
//!
//! Invariant: the client never resends a script that may already have written.

mod arguments;
mod client;
mod commands;
mod embedded;
mod execute;
mod manifests;
mod notebook;
mod output;
mod requests;
mod shell;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser};

use crate::commands::{cancel, jobs, load, logs, resources, result, schema, sql, token, trigger, watch};

#[global_allocator]
static ALLOCATOR: dorsal_allocator::Allocator = dorsal_allocator::Allocator;

/// What a shell reports for a program that a closed pipe ended.
const CLOSED_PIPE: u8 = 141;

/// Runs SQL on partitioned time-series tables, in Kubernetes or on this machine.
#[derive(Parser)]
#[command(name = "dorsal", version)]
#[expect(clippy::large_enum_variant, reason = "there is only one")]
enum Command {
    /// Run manifests on this machine, with no cluster, and print each Job's result
    Run(embedded::RunArgs),
    /// Serve tables on this machine to Flight SQL clients
    Serve(embedded::ServeArgs),
    /// Back up a data folder to another folder or to S3, and print the backup's name
    Backup(embedded::BackupArgs),
    /// Fill a new data folder from a backup, or add one table from it
    Restore(embedded::RestoreArgs),
    /// Create or change resources on a running `dorsal serve`
    Apply(resources::ApplyArgs),
    /// List the resources of a running `dorsal serve`
    Get(resources::GetArgs),
    /// Delete resources from a running `dorsal serve`
    Delete(resources::DeleteArgs),
    /// Run a query or script; without one, read standard input or start a shell
    Sql(sql::SqlArgs),
    /// Serve a web notebook for the pool, on this machine only
    Notebook(notebook::NotebookArgs),
    /// Add the rows of CSV, JSON, Parquet, Feather and Excel files to a table, in one commit
    Load(load::LoadArgs),
    /// Print the rows that are added to a table and removed from it, as they commit
    Watch(watch::WatchArgs),
    /// Print a PartitionTable that would take a file's rows, to start from
    Schema(schema::SchemaArgs),
    /// Print the whole result of a Job
    Result(result::ResultArgs),
    /// Print what a Job's Python has printed, and the whole error if it failed
    Logs(logs::LogsArgs),
    /// List the running Jobs, queries and loads
    Jobs(jobs::JobsArgs),
    /// Stop running Jobs, queries or loads
    Cancel(cancel::CancelArgs),
    /// Run a ScheduledJob now, or for a time that it missed
    Trigger(trigger::TriggerArgs),
    /// Print a short-lived token for ADBC, JDBC or DORSAL_TOKEN
    Token(token::TokenArgs),
    /// Print the quick start's manifests, for `dorsal run -f -` or `kubectl apply -f -`
    Quickstart,
    /// Print a script that completes commands and flags, for a shell's start-up file
    Completions { shell: clap_complete::Shell },
}

impl Command {
    async fn run(self) -> Result<()> {
        match self {
            Self::Run(args) => embedded::run(args).await,
            Self::Serve(args) => embedded::serve(args).await,
            Self::Backup(args) => embedded::backup(args).await,
            Self::Restore(args) => embedded::restore(args).await,
            Self::Apply(args) => resources::apply(args).await,
            Self::Get(args) => resources::get(args).await,
            Self::Delete(args) => resources::delete(args).await,
            Self::Sql(args) => sql::run(args).await,
            Self::Notebook(args) => notebook::run(args).await,
            Self::Load(args) => load::run(args).await,
            Self::Watch(args) => watch::run(args).await,
            Self::Schema(args) => schema::run(args),
            Self::Result(args) => result::run(args).await,
            Self::Logs(args) => logs::run(args).await,
            Self::Jobs(args) => jobs::run(args).await,
            Self::Cancel(args) => cancel::run(args).await,
            Self::Trigger(args) => trigger::run(args).await,
            Self::Token(args) => token::run(args).await,
            Self::Quickstart => output::write(include_bytes!("../../examples/quickstart.yaml")),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "dorsal", &mut script);
                output::write(&script)
            }
        }
    }
}

fn main() -> ExitCode {
    let command = Command::parse_from(arguments::arrange(std::env::args_os().collect(), &Command::command()));
    let outcome = tokio::runtime::Runtime::new().context("cannot start threads").and_then(|runtime| {
        let outcome = runtime.block_on(command.run());
        // A thread may be stuck in a read, for example of a named pipe.
        runtime.shutdown_timeout(Duration::from_secs(5));
        outcome
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<output::Closed>() => ExitCode::from(CLOSED_PIPE),
        Err(error) => {
            output::report(&error);
            ExitCode::FAILURE
        }
    }
}
