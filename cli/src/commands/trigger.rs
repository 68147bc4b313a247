//! `dorsal trigger`: makes one more run of a ScheduledJob, or a backfill, and prints the first run's name.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use dorsal_crds::Phase;
use dorsal_crds::schedule::{Trigger, TriggerRequest, TriggerStatus};
use jiff::Timestamp;
use kube::ResourceExt;
use tokio::time::sleep;

use crate::client::{self, TargetArgs};
use crate::output;

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// How many looks at the status may fail in a row, as while a server restarts.
const MOST_FAILURES: u32 = 60;

#[derive(clap::Args)]
pub struct TriggerArgs {
    /// The ScheduledJob
    #[arg(value_parser = client::name)]
    name: String,
    /// The run's $scheduled_time, such as 2024-03-02T06:00. With no offset it is in the
    /// ScheduledJob's timeZone [default: now]
    #[arg(long, visible_alias = "scheduled-time", value_name = "TIME", conflicts_with = "from")]
    time: Option<String>,
    /// Backfill: make a run for each time of the schedule from this one, each when the one before has succeeded
    #[arg(long, value_name = "TIME", requires = "to")]
    from: Option<String>,
    /// The backfill's last time. A date stands for all of its day
    #[arg(long, value_name = "TIME", requires = "from")]
    to: Option<String>,
    /// Show the progress until the last run has ended, and fail if a run fails. The runs go on if you stop waiting
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    target: TargetArgs,
}

pub async fn run(TriggerArgs { name, time, from, to, wait, target }: TriggerArgs) -> Result<()> {
    let request = TriggerRequest { time, span: from.zip(to) };
    let first = match target.cluster().await? {
        None => target.connect().await?.trigger(&name, &request).await?,
        Some(cluster) => {
            let job = cluster.scheduled_job(&name).await?.trigger(&request, Timestamp::now(), random());
            let job = job.map_err(|cause| anyhow!(cause))?;
            cluster.create_job(&job).await?;
            job.name_any()
        }
    };
    output::write(format!("{first}\n").as_bytes())?;
    if wait { follow(&target, &name, &first).await } else { Ok(()) }
}

pub fn random() -> u32 {
    uuid::Uuid::new_v4().as_fields().0
}

async fn follow(target: &TargetArgs, name: &str, id: &str) -> Result<()> {
    let (mut shown, mut failures) = (None, 0);
    loop {
        let status = match look(target, name, id).await {
            Ok(status) => status,
            Err(error) if failures == MOST_FAILURES => {
                return Err(error).context("cannot follow the runs, which may go on");
            }
            Err(_) => {
                failures += 1;
                sleep(POLL_INTERVAL).await;
                continue;
            }
        };
        failures = 0;
        let TriggerStatus { trigger: Trigger { number, total, until, .. }, run, time, phase, message } =
            &status;
        let (time, until) = (time.0, until.0);
        let line = format!("run {number} of {total}, {run} for {time}: {:?}", phase.unwrap_or_default());
        match phase {
            Some(Phase::Failed | Phase::Cancelled) if *total == 1 => bail!("{line}: {message}"),
            Some(Phase::Failed | Phase::Cancelled) => {
                bail!(
                    "{line}: {message}\nto go on from there, run `dorsal trigger {name} --from {time} --to {until}`"
                )
            }
            _ if shown.as_ref() == Some(&status) => {}
            _ if message.is_empty() => output::note(line),
            _ => output::note(format_args!("{line}: {message}")),
        }
        if status.has_ended() {
            return Ok(());
        }
        shown = Some(status);
        sleep(POLL_INTERVAL).await;
    }
}

async fn look(target: &TargetArgs, name: &str, id: &str) -> Result<TriggerStatus> {
    let status = match target.cluster().await? {
        None => target.connect().await?.schedule_status(name).await?,
        Some(cluster) => cluster.scheduled_job(name).await?.status.unwrap_or_default(),
    };
    let found = status.triggers.into_iter().find(|status| status.trigger.id == id);
    found.with_context(|| {
        format!("the status of ScheduledJob {name} does not list {id}; is the operator running?")
    })
}
