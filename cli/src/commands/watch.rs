//! `dorsal watch`: prints a table's changes as they commit.

use anyhow::{Result, ensure};
use dorsal_protocol::WatchOptions;
use futures::{StreamExt, TryStreamExt, stream};

use crate::client::{Session, SessionArgs, Subscription};
use crate::output::{self, Format};

#[derive(clap::Args)]
pub struct WatchArgs {
    /// The table to follow
    table: String,
    /// Show only the rows that match this SQL condition
    #[arg(long = "where", value_name = "CONDITION")]
    filter: Option<String>,
    /// Resume after this position, which an earlier watch printed when it ended
    #[arg(long, value_name = "POSITION")]
    from: Option<String>,
    /// Begin with the rows that the table has
    #[arg(long, conflicts_with = "from")]
    snapshot: bool,
    /// How to print the rows: json, csv or spreadsheet
    #[arg(
        long,
        short,
        value_name = "FORMAT",
        value_enum,
        default_value = "json",
        hide_possible_values = true
    )]
    output: Format,
    #[command(flatten)]
    session: SessionArgs,
}

pub async fn run(args: WatchArgs) -> Result<()> {
    let WatchArgs { table, filter, from, snapshot, output: format, session } = args;
    ensure!(
        !matches!(format, Format::Table | Format::Parquet),
        "that format needs the end of the rows, and a watch has none; use json, csv or spreadsheet"
    );
    let (session, options) =
        (Session::new(session), WatchOptions { table, filter, from, snapshot, positions_only: false });
    let mut subscription = Subscription::new(&session, options);
    let ended = tokio::select! {
        ended = print(&mut subscription, format) => ended,
        interrupted = tokio::signal::ctrl_c() => Ok(interrupted?),
    };
    // If the reader has closed the pipe, the last rows may not have reached it.
    if let Some(position) =
        subscription.position().filter(|_| !ended.as_ref().is_err_and(|error| error.is::<output::Closed>()))
    {
        output::note(format_args!("resume with --from {position}"));
    }
    ended
}

async fn print(subscription: &mut Subscription<'_>, format: Format) -> Result<()> {
    let mut first = subscription.next().await?;
    if let Some(position) = subscription.position() {
        output::note(format_args!("watching from {position}"));
    }
    while first.is_empty() {
        first = subscription.next().await?;
    }
    let schema = first[0].schema();
    let later = stream::try_unfold(subscription, |subscription| async move {
        anyhow::Ok(Some((subscription.next().await?, subscription)))
    });
    let batches = stream::iter([Ok(first)]).chain(later).map_ok(|rows| stream::iter(rows).map(anyhow::Ok));
    output::print(format, schema, batches.try_flatten()).await
}
