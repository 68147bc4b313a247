//! A table as its coordinator knows it, for a subtask on any worker to write to.

use std::sync::Arc;

use arrow::array::RecordBatch;
use dorsal_error::{FailureKind, Result};
use dorsal_model::{Key, Table, TableDefinition};
use dorsal_runtime::JobThreads;
use dorsal_storage::Segment;
use futures::Stream;
use serde::{Deserialize, Serialize};

use super::table_writer::TableWriter;
use super::writer::SegmentWriters;
use crate::tables::KnownTable;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct WriteTarget {
    /// The sequence number of the job's snapshot.
    base: u64,
    table: String,
    definition: TableDefinition,
    key: Option<Key>,
    replication_factor: usize,
    /// See [`KnownTable::next_row`].
    next_row: u64,
}

impl WriteTarget {
    pub fn of(table: &KnownTable, base: u64) -> Self {
        Self {
            base,
            table: table.name.clone(),
            definition: table.layout.definition().clone(),
            key: table.layout.key().cloned(),
            replication_factor: table.replication_factor,
            next_row: table.next_row,
        }
    }

    /// The table for a subtask whose rows come after this many of the same write.
    pub fn table(&self, rows_before: u64) -> Result<KnownTable> {
        let table =
            KnownTable::new(Table::new(self.table.clone(), self.definition.clone(), self.replication_factor));
        let table =
            table.map_err(|cause| FailureKind::Unavailable.because(cause))?.with_key(self.key.as_ref())?;
        Ok(KnownTable { next_row: self.next_row + rows_before, ..table })
    }

    /// Uploads the rows as segments of `table`, for the coordinator to commit. It must be polled on the job's threads.
    pub async fn write(
        &self,
        table: &KnownTable,
        rows: impl Stream<Item = Result<RecordBatch>> + Unpin,
        writers: &SegmentWriters,
        threads: Arc<JobThreads>,
    ) -> Result<Vec<Arc<Segment>>> {
        let writer = writers.open(threads, self.base);
        let segments = TableWriter::new(&writer, table).push_all(rows).await?.finish().await?;
        // If the coordinator never hears of the files, they are collected once its snapshot is let go.
        writer.staged.keep();
        Ok(segments)
    }
}
