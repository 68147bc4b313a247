//! `dorsal cancel`: stops running jobs of any kind. One that cannot be stopped spares none of the others.

use std::collections::HashSet;

use anyhow::{Result, ensure};

use crate::client::{Cluster, TargetArgs};
use crate::output;

#[derive(clap::Args)]
pub struct CancelArgs {
    /// An id that `dorsal jobs` shows, or the name of a Job that has not ended
    #[arg(required = true, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    jobs: Vec<String>,
    #[command(flatten)]
    target: TargetArgs,
}

pub async fn run(CancelArgs { mut jobs, target }: CancelArgs) -> Result<()> {
    // A job that is named twice would be missing the second time.
    let mut seen = HashSet::new();
    jobs.retain(|job| seen.insert(job.clone()));

    let cluster = target.cluster().await?;
    let mut failed = 0;
    for job in &jobs {
        match cancel(&target, cluster.as_ref(), job).await {
            Ok(()) => output::note(format_args!("cancelled {job}")),
            Err(error) if jobs.len() == 1 => return Err(error),
            Err(error) => {
                output::report(&error.context(format!("cannot cancel {job}")));
                failed += 1;
            }
        }
    }
    ensure!(failed == 0, "{failed} of {} jobs could not be cancelled", jobs.len());
    Ok(())
}

async fn cancel(target: &TargetArgs, cluster: Option<&Cluster>, job: &str) -> Result<()> {
    match cluster {
        Some(cluster) if cluster.cancel_job(job).await? => Ok(()),
        _ => target.connect().await?.cancel(job).await,
    }
}
