//! `dorsal backup` and `dorsal restore`, for a data folder that no other process has open.

use std::num::NonZero;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use bytesize::ByteSize;
use dorsal_crds::Job;
use dorsal_crds::model::{BackupSource, JobId, RestoreTable, S3Source, TakeBackup, Wait};
use dorsal_loader::{Keys, Store};
use dorsal_storage::{Ending, Outcome};
use serde_json::{Value, json};

use super::attempt::Attempt;
use super::pool::{Duty, Machine, Pool};
use crate::manifests::Manifests;
use crate::output;

#[derive(clap::Args)]
pub struct PlaceArgs {
    /// A folder, or s3://BUCKET/PATH with the keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY
    #[arg(value_name = "BACKUPS")]
    backups: String,
    /// The data folder
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// The S3 server's URL [default: Amazon's for the region]
    #[arg(long, value_name = "URL", env = "AWS_ENDPOINT_URL")]
    endpoint: Option<String>,
    /// The bucket's region [default: us-east-1]
    #[arg(long, env = "AWS_REGION")]
    region: Option<String>,
}

#[derive(clap::Args)]
pub struct BackupArgs {
    #[command(flatten)]
    place: PlaceArgs,
    /// Afterwards, delete all but this many of the newest backups
    #[arg(long, value_name = "COUNT")]
    keep_last: Option<NonZero<u32>>,
    /// Afterwards, delete the backups that are more than this many days old
    #[arg(long, value_name = "DAYS")]
    keep_days: Option<NonZero<u32>>,
}

#[derive(clap::Args)]
pub struct RestoreArgs {
    #[command(flatten)]
    place: PlaceArgs,
    /// The backup's name, such as 20260302T020000Z [default: the newest]
    #[arg(long, value_name = "NAME")]
    backup: Option<String>,
    /// Restore only this table. Without it, the data folder must be new
    #[arg(long, value_name = "NAME")]
    table: Option<String>,
    /// The name of the new table [default: the same]
    #[arg(long, value_name = "NAME", requires = "table")]
    into: Option<String>,
}

impl PlaceArgs {
    fn store(&self) -> Result<Store> {
        let Some(address) = self.backups.strip_prefix("s3://") else {
            ensure!(
                !self.backups.contains("://"),
                "{} is neither a folder nor s3://BUCKET/PATH",
                self.backups
            );
            return Ok(Store::Folder(self.backups.clone().into()));
        };
        for name in ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"] {
            ensure!(
                std::env::var_os(name).is_some(),
                "set {name} in the environment, to reach {}",
                self.backups
            );
        }
        let (bucket, prefix) = address.split_once('/').unwrap_or((address, ""));
        let source = S3Source {
            bucket: bucket.into(),
            prefix: Some(prefix.into()),
            endpoint: self.endpoint.clone(),
            region: self.region.clone(),
            // In embedded mode, any Secret stands for the environment.
            secret_name: Some(String::new()),
            ..S3Source::default()
        };
        Ok(Store::S3(source.into(), Keys::Environment))
    }

    /// The pool knows the backups' folder as a destination, by the name that the user has given.
    async fn start(&self) -> Result<Pool> {
        let machine = Machine::with_destination(self.backups.clone(), self.store()?);
        Pool::start(&self.data, &Manifests::default(), &machine, Duty::OnlyManifests).await
    }
}

pub async fn backup(BackupArgs { place, keep_last, keep_days }: BackupArgs) -> Result<()> {
    ensure!(place.data.join("volume.json").is_file(), "{} is not a data folder", place.data.display());
    let hint = "to back up a running `dorsal serve`, apply a Backup resource to it";
    let pool = place
        .start()
        .await
        .map_err(|error| if is_in_use(&error) { anyhow!("{error:#}; {hint}") } else { error })?;
    if let Store::Folder(folder) = place.store()? {
        std::fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
        check_is_outside(&folder, &place.data)?;
    }
    let [keep_last, keep_days] = [keep_last, keep_days].map(|limit| limit.map(NonZero::get));
    let work = TakeBackup { destination: place.backups, path: String::new(), keep_last, keep_days };
    let made = run(&pool, json!({"backup": work})).await?.backup.context("the Job has made no backup")?;
    output::note(format_args!(
        "it has {} with {}, of which {} were sent; {} deleted",
        output::count(made.files, "file"),
        ByteSize(made.bytes),
        ByteSize(made.sent_bytes),
        output::count(made.pruned, "older backup"),
    ));
    output::write(format!("{}\n", made.name).as_bytes())
}

pub async fn restore(RestoreArgs { place, backup, table, into }: RestoreArgs) -> Result<()> {
    let (pool, data) = (place.start().await?, place.data.display());
    let from = BackupSource { source: place.backups.clone(), path: String::new(), backup };
    let Some(table) = table else {
        let restored =
            pool.node.restore(from).await.with_context(|| format!("cannot restore into {data}"))?;
        let (tables, rows) = (output::count(restored.tables, "table"), output::count(restored.rows, "row"));
        output::note(format_args!("restored backup {} into {data}: {tables}, {rows}", restored.backup));
        return Ok(());
    };
    let into = into.unwrap_or_else(|| table.clone());
    run(&pool, json!({"restore": RestoreTable { from, table, into: into.clone() }})).await?;
    output::note(format_args!("restored table {into} in {data}"));
    Ok(())
}

fn is_in_use(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(dorsal_storage::StorageError::InUse(_)))
}

/// The data folder's own files would be taken for the backup's, and the reverse.
fn check_is_outside(backups: &Path, data: &Path) -> Result<()> {
    ensure!(
        !backups.canonicalize()?.starts_with(data.canonicalize()?),
        "the backups must be outside the data folder"
    );
    Ok(())
}

/// Runs a Job once, and leaves no trace of it that a later Job could adopt.
async fn run(pool: &Pool, mut spec: Value) -> Result<Outcome> {
    spec["parallelism"] = json!(dorsal_crds::model::Share::MOST.parallelism);
    let (job, id) =
        (Job::new("command-line", serde_json::from_value(spec)?), JobId(uuid::Uuid::new_v4().to_string()));
    let order = Attempt::new(&job, id).order;
    let ended = pool.node.coordinate(order.clone()).run().await;
    if ended.is_ok() {
        pool.node.delete_job(order.id, order.name).await;
    }
    match ended.as_deref() {
        Ok(Outcome { ending: Ending::Aborted { message, .. }, .. })
        | Err(Wait::Source(message) | Wait::Destination(message) | Wait::Workers(message)) => {
            Err(anyhow!("{message}"))
        }
        Ok(outcome) => Ok(outcome.clone()),
        Err(other) => Err(anyhow!("the Job waits for {other:?}")),
    }
}
