//! One job's view of the tables: a snapshot, and on top of it the job's own writes.
//!
//! Nobody else sees those until [`Transaction::commit`], and then all at once.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use datafusion::error::Result as SqlResult;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::memory_pool::MemoryConsumer;
use dorsal_operators::pace;
use dorsal_planner::{Capacity, Host, MayMatch, ROW_NUMBER, Script, Stage, SystemTable};
use dorsal_storage::{
    BATCH_ROWS, Catalog, Commit, Draft, FileId, FileKind, Layout, Outcome, Room, Segment, StoredTable,
    TableChange,
};
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryFutureExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::registry::Running;
use super::writer::WriteBuffer;
use super::{Staged, dispatch};
use crate::commit::{Guard, Snapshot, Terms};
use crate::failure::Result;
use crate::system;
use crate::tables::{KnownTable, Tables, not_found};

/// A write that is short of memory makes smaller segments, down to this much for all of them.
const LEAST_BUFFER_BYTES: usize = 4 << 20;

pub(super) struct Transaction {
    pub job: Arc<Running>,
    pub staged: Staged,
    snapshot: Snapshot,
    tables: Tables,
    state: Mutex<State>,
}

struct State {
    /// The snapshot with `changes` applied.
    view: Catalog,
    changes: BTreeMap<String, TableChange>,
    guards: Vec<Guard>,
}

impl Transaction {
    pub fn begin(job: Arc<Running>, snapshot: Snapshot) -> Arc<Self> {
        let state = Mutex::new(State {
            view: snapshot.catalog.clone(),
            changes: BTreeMap::new(),
            guards: Vec::new(),
        });
        Arc::new(Self { staged: Staged::new(&job.worker), tables: job.worker.tables(), snapshot, job, state })
    }

    /// The table, if it exists and fits its stored rows.
    pub fn table(&self, name: &str) -> Result<&KnownTable> {
        let table = self.tables.get(name).ok_or_else(|| not_found(name))?;
        table.check_usable(&self.state.lock().view).map(|()| table)
    }

    /// The table's segments in the job's view, in the order that numbers them.
    pub fn segments(&self, table: &str) -> Vec<Arc<Segment>> {
        self.stored(table).iter().flat_map(StoredTable::segments).cloned().collect()
    }

    pub fn new_file(&self, kind: FileKind) -> FileId {
        FileId {
            base: self.snapshot.catalog.head().sequence,
            unique: self.job.worker.config.platform.unique(),
            kind,
        }
    }

    /// Runs all statements but the last, whose rows it gives. This and the rows must be polled on
    /// the job's threads.
    pub async fn execute(self: &Arc<Self>, script: Script) -> Result<SendableRecordBatchStream> {
        script.tables().iter().try_for_each(|name| self.table(name).map(drop))?;
        Ok(self.job.worker.engine.run_script(script, self.clone(), self.job.threads.memory.clone()).await?)
    }

    /// Stores the rows as segments, and counts them.
    pub async fn append(
        &self,
        name: &str,
        mut rows: impl Stream<Item = Result<RecordBatch>> + Unpin,
    ) -> Result<u64> {
        let table = self.table(name)?;
        let (mut buffer, mut added) = (WriteBuffer::new(name, table.layout.clone()), Vec::new());
        let memory =
            MemoryConsumer::new("write buffer").with_can_spill(true).register(&self.job.threads.memory);
        while let Some(batch) = rows.try_next().await? {
            for start in (0..batch.num_rows()).step_by(BATCH_ROWS) {
                buffer.push(&batch.slice(start, BATCH_ROWS.min(batch.num_rows() - start)))?;
                pace::checkpoint().await;
            }
            // As much again is needed to sort and encode it.
            let is_short = memory.try_resize(buffer.bytes * 2).is_err() && buffer.bytes >= LEAST_BUFFER_BYTES;
            if is_short || buffer.bytes >= self.job.worker.config.write_buffer_bytes() {
                added.extend(self.store(table, buffer.drain()).await?);
            }
        }
        added.extend(self.store(table, buffer.drain()).await?);

        // Only now, so that a statement never reads its own output.
        self.change(table, TableChange { added, ..TableChange::default() });
        Ok(buffer.rows)
    }

    pub fn change(&self, table: &KnownTable, mut change: TableChange) {
        change.definition = Some(table.layout.definition().clone());
        let mut state = self.state.lock();
        state.view.change(&table.name, &change);
        let all = state.changes.entry(table.name.clone()).or_default();
        // A segment that this job both wrote and deleted is never named, and so is collected.
        all.added.retain(|segment| change.removed.remove(&segment.file.id).is_none());
        all.definition = change.definition;
        all.added.append(&mut change.added);
        all.removed.append(&mut change.removed);
    }

    /// The commit is to fail if another has added or removed a segment that `may_match`.
    pub fn guard(&self, table: &str, may_match: MayMatch) {
        self.state.lock().guards.push(Guard::new(&self.snapshot.catalog, table, may_match));
    }

    async fn store(&self, table: &KnownTable, drafts: Vec<Draft>) -> Result<Vec<Arc<Segment>>> {
        let stored = stream::iter(drafts).map(|draft| self.store_one(table, draft, Room::Ordinary));
        stored.buffered(self.job.threads.at_once() * 2).try_collect().await
    }

    pub async fn store_one(&self, table: &KnownTable, draft: Draft, room: Room) -> Result<Arc<Segment>> {
        let (worker, encode) =
            (&self.job.worker, draft.encode(self.new_file(FileKind::Segment), pace::checkpoint));
        let (mut segment, content) = self.job.threads.run(encode.err_into()).await?;
        let slot =
            table.layout.partitioner().slot(&segment.partition, worker.peers.pool()?.placement.slots.len());
        self.staged.store(worker, &mut segment.file, content, slot, table.replication_factor, room).await?;
        Ok(Arc::new(segment))
    }

    /// For a Job, gives the outcome that the chain holds, which may be another attempt's.
    pub async fn commit(&self, outcome: Option<Outcome>) -> Result<Option<Arc<Outcome>>> {
        let (tables, guards) = {
            let mut state = self.state.lock();
            (std::mem::take(&mut state.changes), std::mem::take(&mut state.guards))
        };
        let changed = || tables.keys().map(|name| &self.tables[name]);
        let terms = Terms {
            copies: changed().map(|table| table.replication_factor).max().unwrap_or_default(),
            drop_ids: changed().map(|table| (table.name.clone(), table.drop_id.clone())).collect(),
            guards,
        };
        let commit = Commit::new(self.job.id().clone(), tables, outcome);
        self.job.worker.commit(commit, terms, self.staged.take()).await
    }
}

#[async_trait]
impl Host for Transaction {
    fn table_names(&self) -> Vec<String> {
        self.tables.keys().cloned().collect()
    }

    fn layout(&self, table: &str) -> SqlResult<Option<Arc<Layout>>> {
        match self.tables.contains_key(table) {
            true => Ok(Some(self.table(table)?.layout.clone())),
            false => Ok(None),
        }
    }

    fn stored(&self, table: &str) -> Option<StoredTable> {
        self.state.lock().view.table(table).cloned()
    }

    fn capacity(&self) -> SqlResult<Capacity> {
        let (pool, config) = (self.job.worker.peers.pool()?, &self.job.worker.config);
        Ok(Capacity {
            slots: pool.placement.slots.len(),
            threads: config.threads * pool.members.len().max(1),
            subtask_bytes: config.subtask_bytes(),
        })
    }

    async fn system_table(&self, table: SystemTable) -> SqlResult<RecordBatch> {
        let view = self.state.lock().view.clone();
        Ok(system::rows(&self.job.worker, table, &view, self.job.id()).await?)
    }

    fn run(self: Arc<Self>, stage: Stage) -> BoxStream<'static, SqlResult<RecordBatch>> {
        let factors = stage.scans.iter().map(|scan| self.tables[&scan.name].replication_factor);
        let replication_factor = factors.min().unwrap_or(1);
        let numbered = stage.scans.iter().filter(|scan| scan.columns.contains(&ROW_NUMBER));
        let numbers = numbered
            .flat_map(|scan| self.segments(&scan.name).into_iter().map(|segment| segment.file.id).zip(0..));
        let numbers = numbers.collect();
        dispatch::run(self.job.clone(), stage, replication_factor, numbers).err_into().boxed()
    }

    async fn insert(&self, table: &str, rows: SendableRecordBatchStream) -> SqlResult<u64> {
        Ok(self.append(table, rows.err_into()).await?)
    }

    async fn delete(
        &self,
        table: &str,
        rows: SendableRecordBatchStream,
        may_match: MayMatch,
    ) -> SqlResult<u64> {
        Ok(self.delete_rows(table, rows, may_match).await?)
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Transaction({})", self.job.id())
    }
}
