//! A transaction's snapshot and uncommitted changes.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use dorsal_cluster::{CommitLog, Committer, Membership, Snapshot, StagedFiles};
use dorsal_error::{FailureKind, Result};
use dorsal_model::{Wait, resource_name};
use dorsal_runtime::MemoryLimits;
use dorsal_sql::{Engine, Script};
use dorsal_storage::{
    Catalog, DefinitionChange, HistoryChange, Partitions, Segment, StoredTable, StreamChange, TableChange,
};
use parking_lot::Mutex;

use crate::commit::{Changes, GroupQueue, ReadLog, TableWrite, Throttle};
use crate::outputs::{Ledger, OutputService, Start};
use crate::past::PastReader;
use crate::registry::RunningJob;
use crate::rows::RowFinder;
use crate::stage::StageRunner;
use crate::subtask::SegmentReader;
use crate::system::SystemTables;
use crate::tables::{KnownTable, TableRegistry, Tables, TablesAt};
use crate::write::{SegmentWriter, SegmentWriters, SmallWrite};

pub(super) const NO_PYTHON: &str = "the pool has no Python runner; set its spec.python.enabled";

/// Begins transactions. Only this module uses the fields, once `wiring` has filled them in.
pub(crate) struct Transactions {
    pub engine: Arc<Engine>,
    pub tables: TableRegistry,
    pub membership: Arc<Membership>,
    pub log: Arc<CommitLog>,
    pub committer: Arc<Committer>,
    pub groups: GroupQueue,
    pub throttle: Throttle,
    pub stages: StageRunner,
    pub outputs: Arc<OutputService>,
    pub segments: SegmentReader,
    pub writers: SegmentWriters,
    pub system: SystemTables,
    pub past: PastReader,
    pub limits: MemoryLimits,
    pub has_python: bool,
}

impl Transactions {
    pub fn begin(self: &Arc<Self>, job: Arc<RunningJob>, snapshot: Snapshot) -> Arc<Transaction> {
        Arc::new(Transaction::new(self.clone(), self.tables.current(), job, Arc::new(snapshot)))
    }

    /// Begins a transaction that only adds rows to one table, for a client. It reads nothing, so any snapshot will do,
    /// and if its rows are few they share their commit with other jobs' rows.
    ///
    /// `None` if this worker does not know the table, which another worker may have only just created.
    pub fn begin_append(self: &Arc<Self>, job: Arc<RunningJob>, table: &str) -> Option<Arc<Transaction>> {
        let (tables, snapshot) = (self.tables.current(), Arc::new(self.log.local_snapshot()));
        let is_known = tables.has_table(table, &snapshot.catalog);
        is_known.then(|| {
            Arc::new(Transaction {
                only_appends: true,
                ..Transaction::new(self.clone(), tables, job, snapshot)
            })
        })
    }

    /// Lets another job go on with a transaction. `suspended` stays as it is, in case that job fails.
    pub fn resume(self: &Arc<Self>, job: Arc<RunningJob>, suspended: &Suspended) -> Arc<Transaction> {
        let Suspended { tables, snapshot, start, staged, base, view, changes } = suspended.clone();
        let mut transaction = Transaction::new(self.clone(), tables, job, snapshot);
        transaction.writer.staged = staged;
        transaction.ledger.set_start(start);
        *transaction.state.get_mut() = State { base, view, changes, stream: None, small: None };
        Arc::new(transaction)
    }
}

pub(crate) struct Transaction {
    pub job: Arc<RunningJob>,
    pub writer: SegmentWriter,
    pub finder: RowFinder,
    pub ledger: Arc<Ledger>,
    pub(super) shared: Arc<Transactions>,
    pub(super) tables: Tables,
    pub(super) snapshot: Arc<Snapshot>,
    pub(super) only_appends: bool,
    pub(super) state: Mutex<State>,
}

pub(super) struct State {
    /// The snapshot with the definitions in `changes` applied, but not the writes.
    pub base: Catalog,
    /// The snapshot with all of `changes` applied.
    pub view: Catalog,
    pub changes: Changes,
    pub stream: Option<StreamChange>,
    /// The rows of a transaction that only appends, if they are few. They are in neither `view` nor `changes`.
    pub small: Option<SmallWrite>,
}

/// A transaction between two of a client's calls.
#[derive(Clone)]
pub(crate) struct Suspended {
    tables: Tables,
    snapshot: Arc<Snapshot>,
    start: Start,
    staged: Arc<StagedFiles>,
    base: Catalog,
    view: Catalog,
    changes: Changes,
}

impl Suspended {
    pub fn names(&self) -> TablesAt {
        self.tables.at(self.view.clone())
    }
}

impl Transaction {
    fn new(shared: Arc<Transactions>, tables: Tables, job: Arc<RunningJob>, snapshot: Arc<Snapshot>) -> Self {
        let (base, view) = (snapshot.catalog.clone(), snapshot.catalog.clone());
        let state = State { base, view, changes: Changes::default(), stream: None, small: None };
        let writer = shared.writers.open(job.threads.clone(), snapshot.catalog.head().sequence);
        let finder = RowFinder { segments: shared.segments.clone(), threads: job.threads.clone() };
        let start = Start { sequence: snapshot.catalog.head().sequence, now: shared.writers.platform.now() };
        let ledger = Ledger::new(shared.outputs.clone(), start);
        Self {
            job,
            writer,
            finder,
            ledger,
            shared,
            snapshot,
            tables,
            only_appends: false,
            state: Mutex::new(state),
        }
    }

    /// A new transaction of the same job, with no changes. It has the `newer` snapshot, or else the same one.
    pub fn again(&self, newer: Option<Snapshot>) -> Arc<Self> {
        let (is_same, snapshot) = (newer.is_none(), newer.map_or_else(|| self.snapshot.clone(), Arc::new));
        let again = Self::new(self.shared.clone(), self.tables.clone(), self.job.clone(), snapshot);
        if is_same {
            again.ledger.set_start(self.ledger.start());
        }
        Arc::new(again)
    }

    /// A transaction for queries only, which has this one's definitions but none of its writes.
    pub fn without_writes(&self) -> Arc<Self> {
        let (other, base) = (self.again(None), self.state.lock().base.clone());
        *other.state.lock() =
            State { view: base.clone(), base, changes: Changes::default(), stream: None, small: None };
        other
    }

    pub fn suspend(&self) -> Suspended {
        let (state, staged) = (self.state.lock(), self.writer.staged.clone());
        let (base, view, changes) = (state.base.clone(), state.view.clone(), state.changes.clone());
        Suspended {
            tables: self.tables.clone(),
            snapshot: self.snapshot.clone(),
            start: self.ledger.start(),
            staged,
            base,
            view,
            changes,
        }
    }

    pub fn reads(&self) -> ReadLog {
        self.state.lock().changes.reads.clone()
    }

    /// Makes the commit depend on what earlier jobs have read, too. Call it before the first read.
    pub fn inherit(&self, reads: ReadLog) {
        self.state.lock().changes.reads = reads;
    }

    /// The table, if it exists and fits its stored rows.
    pub fn table(&self, name: &str) -> Result<KnownTable> {
        self.tables.usable(name, &self.state.lock().view)
    }

    /// The tables and views that the job sees now.
    pub fn names(&self) -> TablesAt {
        self.tables.at(self.catalog())
    }

    /// The name that the table has in the snapshot, and whether the job has altered it. `None` if the job has created it.
    pub(super) fn origin_of(&self, table: &str) -> Option<(String, bool)> {
        let definitions = &self.state.lock().changes.definitions;
        let former = DefinitionChange::former_name(&definitions.0, table)?;
        Some((former.into(), definitions.names().any(|name| name == table)))
    }

    /// The tables without the transaction's changes.
    pub fn snapshot(&self) -> &Catalog {
        &self.snapshot.catalog
    }

    pub fn stored_table(&self, table: &str) -> Option<StoredTable> {
        self.state.lock().view.table(table).cloned()
    }

    /// The snapshot with the transaction's changes.
    pub(super) fn catalog(&self) -> Catalog {
        self.state.lock().view.clone()
    }

    /// What a Job must wait for, if any of these tables and views, or any that those views read, is not ready.
    pub fn missing_tables<'a>(&self, names: impl IntoIterator<Item = &'a String>) -> Result<Option<Wait>> {
        self.missing_among(names, false)
    }

    /// Like [`Self::missing_tables`]. A script that reads the past does not wait for a table that has been dropped.
    pub fn missing_for(&self, script: &Script) -> Result<Option<Wait>> {
        let tables = self.missing_among(script.tables(), script.moment().is_some())?;
        Ok(tables.or(self.missing_python().filter(|_| script.has_python())))
    }

    pub fn missing_python(&self) -> Option<Wait> {
        (!self.shared.has_python).then(|| Wait::Python(NO_PYTHON.into()))
    }

    fn missing_among<'a>(
        &self,
        names: impl IntoIterator<Item = &'a String>,
        reads_past: bool,
    ) -> Result<Option<Wait>> {
        let (mut left, mut seen, mut awaited) =
            (Vec::from_iter(names.into_iter().cloned()), BTreeSet::new(), Vec::new());
        left.reverse();
        while let Some(name) = left.pop() {
            if !seen.insert(name.clone()) {
                continue;
            } else if let Some(view) = self.tables.view(&name, &self.catalog()) {
                left.extend(Script::of_view(&view)?.tables().iter().cloned());
                continue;
            }
            let failure = match self.table(&name) {
                Ok(table) if !table.is_changing => continue,
                Ok(_) => {
                    FailureKind::Unavailable.because(format!("the columns of table {name} are changing"))
                }
                Err(_) if reads_past && self.snapshot().remembers(&name) => continue,
                Err(failure) => failure,
            };
            // No resource could ever have some names, so waiting for one would never end.
            awaited.push(resource_name(&name).ok_or(failure)?);
        }
        Ok((!awaited.is_empty()).then_some(Wait::Tables(awaited)))
    }

    /// The table's segments in the job's view, in the order that numbers them.
    pub fn segments(&self, table: &str) -> Vec<Arc<Segment>> {
        self.stored_table(table).iter().flat_map(StoredTable::segments).cloned().collect()
    }

    /// From here on, queries see only these segments in the table. The table itself does not change.
    pub fn narrow(&self, table: &str, partitions: Partitions) -> Result<()> {
        let definition = Some(self.table(table)?.layout.definition().clone());
        let view = &mut self.state.lock().view;
        view.change(table, &TableChange { definition, ..TableChange::default() });
        view.narrow(table, partitions);
        Ok(())
    }

    pub fn change_history(&self, change: HistoryChange) {
        self.state.lock().changes.history.push(change);
    }

    pub fn changes_history(&self) -> bool {
        !self.state.lock().changes.history.is_empty()
    }

    pub fn change_stream(&self, change: StreamChange) {
        self.state.lock().stream = Some(change);
    }

    /// The table with the key that the transaction's writes must keep to.
    pub fn target(&self, name: &str) -> Result<KnownTable> {
        let table = self.table(name)?;
        let State { base, view, .. } = &*self.state.lock();
        Ok(table.with_key(table.key_in(base))?.after_rows_in(view))
    }

    /// A copy of what the transaction does to the table so far. Changes to it count once it is passed to [`Self::keep`].
    pub fn write_to(&self, name: &str) -> Result<TableWrite> {
        let (target, state) = (self.target(name)?, self.state.lock());
        let Some(mut write) = state.changes.writes.get(name).cloned() else {
            return Ok(TableWrite::new(target, &state.base));
        };
        write.table.next_row = target.next_row;
        Ok(write)
    }

    pub fn keep(&self, write: TableWrite) {
        let (name, State { base, view, changes, .. }) = (write.table.name.clone(), &mut *self.state.lock());
        view.reset(&name, base);
        view.change(&name, &write.change());
        changes.writes.insert(name, write);
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Transaction({})", self.job.id())
    }
}
