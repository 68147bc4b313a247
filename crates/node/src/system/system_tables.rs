//! Makes each `system` table from the commit log and from calls to all workers.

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
use dorsal_storage::Catalog;
use serde_json::{Value, json};

use super::commits::commit_rows;
use super::history::{backup_rows, history_rows, snapshot_rows};
use super::jobs::job_rows;
use super::replicas::replica_rows;
use crate::past::PastReader;
use crate::tables::TableRegistry;

pub(crate) struct SystemTables {
    pub membership: Arc<Membership>,
    pub log: Arc<CommitLog>,
    pub disk: Disk,
    pub tables: TableRegistry,
    pub past: PastReader,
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
            SystemTable::Backups => backup_rows(snapshot),
            SystemTable::Commits => commit_rows(&self.log, &self.disk, &self.past, snapshot).await?,
            SystemTable::History => history_rows(snapshot, self.platform.now()),
            SystemTable::Snapshots => snapshot_rows(snapshot),
            SystemTable::Jobs => job_rows(&self.membership, asker, caller).await?,
            SystemTable::Replicas => replica_rows(&self.membership, &self.tables.current(), snapshot).await?,
            SystemTable::Streams => self.streams(snapshot),
            SystemTable::Workers => self.workers().await?,
        };
        Ok(batch(table.schema(), &rows)?)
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
