//! `dorsal trigger`: makes one more run of a ScheduledJob, and prints its name.

use anyhow::{Context, Result, anyhow};
use dorsal_crds::{Job, ScheduledJob};
use jiff::Timestamp;
use kube::ResourceExt;

use crate::client::{self, TargetArgs};
use crate::output;

#[derive(clap::Args)]
pub struct TriggerArgs {
    /// The ScheduledJob
    #[arg(value_parser = client::name)]
    name: String,
    /// The run's $scheduled_time, such as 2024-03-02T06:00. With no offset it is in the
    /// ScheduledJob's timeZone [default: now]
    #[arg(long, visible_alias = "scheduled-time", value_name = "TIME")]
    time: Option<String>,
    #[command(flatten)]
    target: TargetArgs,
}

pub async fn run(TriggerArgs { name, time, target }: TriggerArgs) -> Result<()> {
    let run = match target.cluster().await? {
        None => target.connect().await?.trigger(&name, time.as_deref()).await?,
        Some(cluster) => {
            let job = job_for(&cluster.scheduled_job(&name).await?, time.as_deref())?;
            cluster.create_job(&job).await?;
            job.name_any()
        }
    };
    output::write(format!("{run}\n").as_bytes())
}

pub fn job_for(scheduled: &ScheduledJob, time: Option<&str>) -> Result<Job> {
    let calendar = scheduled.spec.calendar().map_err(|fault| anyhow!("{fault}"))?;
    let read = |text| {
        calendar.read(text).with_context(|| format!("{text:?} is not a time; write it as 2024-03-02T06:00"))
    };
    let time = time.map_or_else(|| Ok(Timestamp::now()), read)?;
    scheduled.triggered_run(time, uuid::Uuid::new_v4().as_fields().0).map_err(|fault| anyhow!("{fault}"))
}
