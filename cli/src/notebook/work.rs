//! What a run does: a cell's script, the writing of a result as a file to download, or the watching of a script's tables.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use dorsal_crds::model::SubtaskCounts;
use dorsal_protocol::WatchOptions;
use dorsal_sql::{Parameters, Script};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use tokio::fs::File;
use tokio::io::{AsyncSeekExt, AsyncWriteExt};

use super::results::{CachedResult, Results};
use super::runs::{Run, State};
use crate::client::{Answer, Cancelled, Session, Subscription};
use crate::output::{self, Format};

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub(super) enum Work {
    Script { sql: String },
    Watch { sql: String },
    Csv { result: String },
    Spreadsheet { result: String },
}

pub(super) struct Pool {
    pub session: Session,
    pub results: Results,
}

impl Pool {
    pub async fn perform(self: Arc<Self>, work: Work, run: Arc<Run>) -> State {
        let (ended, script) = match &work {
            Work::Script { sql } => (self.query(sql, &run).await, Some(sql)),
            Work::Watch { sql } => (self.watch(sql, &run).await, None),
            Work::Csv { result } => (self.export(result, Format::Csv, &run).await, None),
            Work::Spreadsheet { result } => (self.export(result, Format::Spreadsheet, &run).await, None),
        };
        ended.unwrap_or_else(|failure| {
            if failure.is::<Cancelled>() {
                return State::Cancelled;
            }
            let error = format!("{failure:#}");
            State::Failed { pointer: script.and_then(|sql| output::point_at(sql, &error)), error }
        })
    }

    async fn query(&self, sql: &str, run: &Run) -> Result<State> {
        let started = Instant::now();
        let show = |SubtaskCounts { completed, total, .. }| {
            run.state.send_replace(State::Running { completed, total, rows: 0 });
        };
        let read = |answer| CachedResult::read(sql.into(), answer);
        let held = self.session.run_until(sql, &run.stop, show, read).await?;
        let result = held.summary(started.elapsed());
        self.results.keep(held);
        Ok(State::Answered { result })
    }

    /// Counts the changes to the tables that a script reads, until the run is cancelled. The start of each subscription
    /// counts as a change, since the table may have changed just before it.
    async fn watch(&self, sql: &str, run: &Run) -> Result<State> {
        let script = Script::parse(sql, &Parameters::new())?;
        ensure!(!script.writes(), "a script that writes is not run again");
        ensure!(
            !script.tables().is_empty(),
            "this cell reads none of the pool's tables, so it has nothing to follow"
        );
        let count = |state: &mut State| {
            if let State::Running { rows, .. } = state {
                *rows += 1;
            }
        };
        let follow = async |table: String| -> Result<()> {
            let options = WatchOptions { table, positions_only: true, ..WatchOptions::default() };
            let mut subscription = Subscription::new(&self.session, options);
            loop {
                subscription.next().await?;
                run.state.send_modify(count);
            }
        };
        let tables: Vec<_> = script.tables().iter().cloned().map(follow).collect();
        run.stop.run_until_cancelled(try_join_all(tables)).await.transpose()?;
        Ok(State::Cancelled)
    }

    /// Writes a result to a file for download. A truncated result is queried again. The browser gets the file only once
    /// it is complete, so no download lacks rows.
    async fn export(&self, result: &str, format: Format, run: &Run) -> Result<State> {
        let held = self.results.get(result)?;
        let write = |answer| write_file(answer, format, run);
        if held.is_cut {
            ensure!(!held.has_written, "only some rows are kept, and a script that writes is not run again");
            return self.session.run_until(&held.sql, &run.stop, drop, write).await;
        }
        let batches = stream::iter(held.batches.clone()).map(Ok).boxed();
        let written = run.stop.run_until_cancelled(write(Answer { schema: held.schema.clone(), batches }));
        written.await.unwrap_or(Ok(State::Cancelled))
    }
}

async fn write_file(Answer { schema, batches }: Answer, format: Format, run: &Run) -> Result<State> {
    let no_room = || anyhow!("cannot write a file in {}; see TMPDIR", std::env::temp_dir().display());
    let (mut file, mut rows) = (File::from_std(tempfile::tempfile().with_context(no_room)?), 0);
    let counted = batches.inspect_ok(|batch| {
        rows += batch.num_rows();
        run.state.send_replace(State::Running { completed: 0, total: 0, rows });
    });
    let mut pieces = output::encode(format, schema, counted)?.boxed();
    while let Some(piece) = pieces.try_next().await? {
        file.write_all(&piece).await.with_context(no_room)?;
    }
    drop(pieces);
    file.flush().await.with_context(no_room)?;
    file.rewind().await?;
    *run.file.lock() = Some(file);
    Ok(State::Exported { rows })
}
