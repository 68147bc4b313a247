//! `dorsal jobs`: the columns of `system.jobs` that show who has the threads.

use anyhow::Result;

use crate::client::TargetArgs;
use crate::output::{self, Format};

#[derive(clap::Args)]
pub struct JobsArgs {
    /// Also list the jobs that have ended, of which each worker remembers 1,000
    #[arg(long)]
    all: bool,
    /// How to print the list
    #[arg(long, short, value_name = "FORMAT", value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    target: TargetArgs,
}

const OTHER_JOBS: &str = "
    SELECT id, name, kind, user_name, state, priority, level, parallelism,
        round(cpu_seconds, 3) AS cpu_seconds, round(waiting_seconds, 3) AS waiting_seconds,
        memory_bytes / 1048576 AS memory_mib, spilled_bytes / 1048576 AS spilled_mib,
        date_trunc('second', started) AS start_time
    FROM (SELECT *, start_time AS started FROM system.jobs)
    WHERE NOT is_self";

pub async fn run(args: JobsArgs) -> Result<()> {
    args.output.check()?;
    let running = if args.all { "" } else { "AND end_time IS NULL" };
    let mut connection = args.target.connect().await?;
    let answer = connection.query(format!("{OTHER_JOBS} {running} ORDER BY started, id")).await?;
    output::print(args.output, answer.schema, answer.batches).await
}
