//! `dorsal sql`: runs a script from the argument, a file or standard input, or starts the shell.

use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use dorsal_crds::model::Moment;
use dorsal_sql::MAX_SCRIPT_BYTES;
use tokio_util::sync::CancellationToken;

use super::reading::STANDARD_INPUT;
use crate::client::{Session, SessionArgs};
use crate::execute::execute;
use crate::output::Format;
use crate::shell;

#[derive(clap::Args)]
pub struct SqlArgs {
    /// One or more statements. They run as one transaction, and the last gives the result
    query: Option<String>,
    /// Read them from this file, or from standard input for -
    #[arg(long, short, conflicts_with = "query")]
    file: Option<PathBuf>,
    /// How to print the result
    #[arg(long, short, value_name = "FORMAT", value_enum, default_value_t)]
    output: Format,
    /// Read every table as it was at this time, at this commit's sequence number, or in this snapshot. A time with no offset is in UTC
    #[arg(long, value_name = "MOMENT")]
    as_of: Option<Moment>,
    #[command(flatten)]
    session: SessionArgs,
}

pub async fn run(SqlArgs { query, file, output, as_of, session }: SqlArgs) -> Result<()> {
    output.check()?;
    let session = Session::new(session).reading_as_of(as_of);
    let script = match (query, file) {
        (Some(query), _) => query.trim_start_matches('\u{feff}').into(),
        (None, None) if io::stdin().is_terminal() => {
            ensure!(output != Format::Parquet, "a Parquet file holds one result; give QUERY with -o parquet");
            return shell::run(&session, output).await;
        }
        (None, file) => read(&file.unwrap_or(STANDARD_INPUT.into()))?,
    };
    ensure!(
        !script.trim().is_empty(),
        "there is no SQL to run; give it as the argument, with -f or on standard input"
    );
    execute(&session, &script, output, &CancellationToken::new()).await.map(drop)
}

fn read(path: &Path) -> Result<String> {
    // UTF-16 takes up to twice the bytes, plus two for its byte-order mark.
    let (most, mut bytes) = (2 * MAX_SCRIPT_BYTES + 2, Vec::new());
    let (name, source): (_, io::Result<Box<dyn Read>>) = match path == STANDARD_INPUT {
        true => ("standard input".into(), Ok(Box::new(io::stdin()))),
        false => (path.to_string_lossy(), std::fs::File::open(path).map(|file| Box::new(file) as _)),
    };
    source
        .and_then(|source| source.take(most as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {name}"))?;
    ensure!(bytes.len() <= most, "{name} is over the limit of {MAX_SCRIPT_BYTES} bytes for a script");
    let (script, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_malformed, "{name} is not UTF-8; save it as that");
    Ok(script.into())
}
