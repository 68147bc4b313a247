//! Makes each `system` table from the commit log and from calls to all workers.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use dorsal_cluster::{CommitLog, GetState, Membership};
use dorsal_error::Result;
use dorsal_model::JobId;
use dorsal_protocol::Caller;
use dorsal_runtime::{Disk, Platform};
use dorsal_sql::SystemTable;
use dorsal_storage::{Catalog, Commit, Ending, SealedRecord, StorageError, Volume};
use serde_json::{Value, json};

use super::jobs::job_rows;
use super::replicas::replica_rows;
use crate::tables::TableRegistry;

pub(crate) struct SystemTables {
    pub membership: Arc<Membership>,
    pub log: Arc<CommitLog>,
    pub disk: Disk,
    pub tables: TableRegistry,
    pub platform: Arc<dyn Platform>,
}

impl SystemTables {
    /// `asker` is the job that reads the table.
    pub async fn rows(
        &self,
        table: SystemTable,
        snapshot: &Catalog,
        asker: &JobId,
        caller: &Caller,
    ) -> Result<RecordBatch> {
        let rows = match table {
            SystemTable::Commits => self.commits(snapshot).await?,
            SystemTable::Jobs => job_rows(&self.membership, asker, caller).await?,
            SystemTable::Replicas => replica_rows(&self.membership, &self.tables.current(), snapshot).await?,
            SystemTable::Streams => self.streams(snapshot),
            SystemTable::Workers => self.workers().await?,
        };
        Ok(batch(table.schema(), &rows)?)
    }

    /// Users look here to learn whether a write happened, so a record is never just left out.
    async fn commits(&self, snapshot: &Catalog) -> Result<Vec<Value>> {
        let last = snapshot.head().sequence;
        let read = move |volume: &Volume| {
            let mut rows = Vec::new();
            for sequence in *volume.log.kept().start()..=last {
                match volume.log.record(sequence)? {
                    Some(record) => rows.extend(
                        record.record().commits.iter().flat_map(|commit| commit_rows(&record, commit)),
                    ),
                    None if volume.log.kept().contains(&sequence) => {
                        return Err(StorageError::NoRecord(sequence));
                    }
                    None => {}
                }
            }
            Ok(rows)
        };
        match self.disk.run(read).await {
            Err(_) if self.log.fill_history().await.is_ok() => self.disk.run(read).await,
            listed => listed,
        }
    }

    fn streams(&self, snapshot: &Catalog) -> Vec<Value> {
        let rows = snapshot.streams().map(|(name, stream)| {
            let progress = stream.progress(self.platform.now());
            json!({
                "name": name,
                "job_id": stream.job,
                "table_name": stream.definition.table,
                "into_table": stream.definition.into,
                "mode": progress.mode,
                "is_suspended": progress.suspended,
                "is_rebuilding": progress.rebuilding,
                "batches": progress.batches,
                "read_rows": progress.read_rows,
                "written_rows": progress.written_rows,
                "late_rows": progress.late_rows,
                "lag_rows": progress.lag_rows,
                "lag_seconds": progress.lag_seconds,
                "closed_until": progress.closed_until,
            })
        });
        rows.collect()
    }

    async fn workers(&self) -> Result<Vec<Value>> {
        let answers = self.membership.ask_all(&GetState).await?;
        let rows = answers.into_iter().map(|(peer, state)| {
            json!({
                "name": peer.name,
                "id": peer.id,
                "address": peer.address,
                "state": if state.is_some() { "Up" } else { "Down" },
                "threads": state.map(|state| state.threads),
                "subtasks": state.map(|state| state.load),
                "cached_bytes": state.map(|state| state.cached_bytes),
                "job_bytes": state.map(|state| state.job_bytes),
                "sequence": state.map(|state| state.head.sequence),
            })
        });
        Ok(rows.collect())
    }
}

fn batch(schema: SchemaRef, rows: &[Value]) -> Result<RecordBatch, ArrowError> {
    let mut decoder =
        arrow::json::ReaderBuilder::new(schema.clone()).with_strict_mode(true).build_decoder()?;
    decoder.serialize(rows)?;
    Ok(decoder.flush()?.unwrap_or_else(|| RecordBatch::new_empty(schema)))
}

/// Jobs that shared a commit get a row each. The first has all the segments.
fn commit_rows(record: &SealedRecord, commit: &Commit) -> Vec<Value> {
    let whole = commit_row(record, commit);
    let shares = commit.shared_by.iter().enumerate().map(|(at, (job, rows))| {
        let mut row = whole.clone();
        (row["job_id"], row["rows_added"]) = (json!(job), json!(rows));
        for column in ["segments_added", "segments_removed", "bytes_added"].into_iter().filter(|_| at > 0) {
            row[column] = json!(0);
        }
        row
    });
    if commit.shared_by.is_empty() { vec![whole] } else { shares.collect() }
}

fn commit_row(record: &SealedRecord, commit: &Commit) -> Value {
    let added = || commit.tables.values().flat_map(|change| &change.added);
    let outcome = match commit.outcome.as_ref().map(|outcome| &outcome.ending) {
        None | Some(Ending::Succeeded { .. }) => "Committed",
        Some(Ending::Aborted { .. }) => "Aborted",
        Some(Ending::Deleted) => "Deleted",
    };
    json!({
        "sequence": record.head().sequence,
        "commit_time": record.record().time,
        "job_id": commit.job,
        "job_name": commit.outcome.as_ref().map(|outcome| &outcome.name).or(commit.stream.as_ref().map(|stream| &stream.name)),
        "outcome": outcome,
        "tables": Vec::from_iter(commit.changed_names().map(String::as_str).collect::<BTreeSet<_>>()).join(","),
        "rows_added": added().map(|segment| segment.rows).sum::<u64>(),
        "segments_added": added().count(),
        "segments_removed": commit.tables.values().map(|change| change.removed.len()).sum::<usize>(),
        "bytes_added": added().map(|segment| segment.file.bytes).sum::<u64>(),
    })
}
