//! Reads, restores and purges a table's past, and names snapshots, within a transaction.

use std::sync::Arc;

use dorsal_error::{Failure, FailureKind, Result};
use dorsal_model::{Moment, TableDefinition, TableSettings};
use dorsal_protocol::Right;
use dorsal_sql::{Holder, PastTable};
use dorsal_storage::{DefinitionChange, HistoryChange, Layout, Restoration, StoredTable, TableDelta};

use super::rights::Rights;
use super::state::Transaction;
use crate::past::PastState;

impl Transaction {
    /// The record that a Job's `asOf` refers to.
    pub(crate) async fn sequence_at(&self, moment: &Moment) -> Result<u64> {
        self.shared.past.sequence(moment).await
    }

    /// A declared table enters the commit log with its first write, and until then it is empty.
    async fn state_at(&self, name: &str, moment: &Moment) -> Result<PastState> {
        let mut state = self.shared.past.table(name, moment).await?;
        if state.table.is_none() && self.is_declared(name) {
            let table = self.table(name)?;
            let key = table.wanted_key.map(Arc::new);
            state.table =
                Some(StoredTable { key, ..StoredTable::new(Arc::new(table.layout.definition().clone())) });
        }
        Ok(state)
    }

    /// See [`dorsal_sql::Host::table_at`].
    pub(super) async fn past_table(&self, name: &str, moment: &Moment) -> Result<Option<PastTable>> {
        let is_view = self.tables.view(name, &self.catalog()).is_some();
        if is_view && self.shared.log.catalog().definition_at(name, moment).is_none() {
            return Ok(None);
        }
        let stored = self.state_at(name, moment).await?.table.ok_or_else(|| absent(name, moment))?;
        let layout = Layout::new(TableDefinition::clone(&stored.definition));
        Ok(Some(PastTable {
            layout: Arc::new(layout.map_err(|cause| Failure::table_conflict(name, &cause))?),
            stored,
        }))
    }

    /// Gives the number of rows that the table has afterwards.
    pub(super) async fn restore_table(&self, name: &str, moment: &Moment) -> Result<u64> {
        let rights = Rights::of(self.job.caller(), &self.tables, self.catalog())?;
        let PastState { table, in_history } = self.state_at(name, moment).await?;
        let mut table = table.ok_or_else(|| absent(name, moment))?;
        let present = rights.catalog.table(name);
        self.check_may_restore(name, &table, &rights)?;
        table.settings = match present {
            Some(present) => present.settings.as_deref().map(|settings| settings_for(settings, &table)),
            None if self.is_declared(name) => None,
            // A declared table comes back without its manifest, and SQL would not see it. A manifest can adopt it again.
            None => table.settings.or_else(|| Some(Arc::new(TableSettings::of(rights.caller.name.clone())))),
        };
        table.history = present.map_or(table.history, |present| present.history);
        let mut segments = Vec::new();
        for segment in table.segments().cloned().collect::<Vec<_>>() {
            segments.extend(
                Some(self.finder.without_hidden(&segment).await?).filter(|left| left.live_rows() > 0),
            );
        }
        let rows = segments.iter().map(|segment| segment.live_rows()).sum();
        table.partitions = segments.into();
        self.put_table(name, &table, moment.to_string(), in_history).map(|()| rows)
    }

    /// Makes `table` the table of this name. See [`Restoration`] for the other arguments.
    pub(crate) fn put_table(
        &self,
        name: &str,
        table: &StoredTable,
        source: String,
        needs_history: Option<u64>,
    ) -> Result<()> {
        let (table, snapshot) = (TableDelta::between(None, table), self.snapshot().head().sequence);
        let restoration = Restoration { table, source, snapshot, needs_history };
        self.redefine(DefinitionChange::RestoreTable { name: name.into(), restoration })?;
        // A write, even an empty one, has the commit stored on as many workers as the table asks for.
        let workers = self.workers()?;
        self.write_to(name)
            .into_iter()
            .filter(|write| write.table.replication_factor <= workers)
            .for_each(|write| self.keep(write));
        Ok(())
    }

    fn check_may_restore(&self, name: &str, past: &StoredTable, rights: &Rights<'_>) -> Result<()> {
        let (catalog, cannot) = (&rights.catalog, |cause: String| {
            Err(Failure::refusal(format!("cannot restore table {name}: {cause}")))
        });
        if catalog.table(name).is_none() && !self.is_declared(name) {
            rights.check_is_free(name)?;
            return rights.check_is_own(name, past.settings.as_ref().map(|settings| &settings.creator));
        }
        rights.check_may_truncate(name)?;
        let present = self.table(name)?;
        if let Some((stream, writer)) = catalog.owners(name).first() {
            return cannot(format!(
                "the stream {stream} writes it; restore table {}, and the stream will follow",
                writer.source
            ));
        }
        let (now, then) = (present.layout.definition(), &*past.definition);
        if self.is_declared(name) && now.extends(then).is_err() {
            return cannot(format!(
                "its PartitionTable has other columns than it had then; copy the rows with SELECT … FROM {name} FOR SYSTEM_TIME AS OF …"
            ));
        }
        match catalog.stream_on(name).filter(|_| !self.is_declared(name) && now != then) {
            Some(stream) => cannot(format!(
                "it had other columns then, and the stream {stream} uses it; end the stream first"
            )),
            None => Ok(()),
        }
    }

    /// See [`dorsal_sql::Host::purge`].
    pub(super) fn purge_table(&self, name: &str) -> Result<Vec<Holder>> {
        self.job.caller().check(Right::Manage)?;
        let catalog = self.catalog();
        if catalog.table(name).is_none() && !catalog.remembers(name) {
            return self.table(name).map(|_| Vec::new());
        }
        self.redefine(DefinitionChange::PurgeTable { name: name.into() })?;
        let mut is_deleting = false;
        if catalog.table(name).is_some() {
            let mut write = self.write_to(name)?;
            is_deleting = write.deletes_rows();
            write.purge();
            self.keep(write);
        }
        let is_older = |sequence| is_deleting || catalog.may_have_lost_since(name, sequence);
        let snapshots = catalog.snapshots().filter(|(_, snapshot)| {
            is_older(snapshot.made.sequence)
                && catalog.names_of(name).any(|name| snapshot.tables.contains_key(name))
        });
        let streams = catalog
            .streams()
            .filter(|(_, stream)| stream.definition.table == name && stream.segments().next().is_some());
        let holder = |kind, name: &String| Holder { kind, name: name.clone() };
        let backups = catalog.backups().filter(|&(.., sequence)| is_older(sequence));
        let holders = (snapshots.map(|(name, _)| holder("snapshot", name)))
            .chain(backups.map(|(folder, name, _)| holder("backup", &format!("{folder}/{name}"))));
        Ok(holders.chain(streams.map(|(name, _)| holder("stream", name))).collect())
    }

    pub(super) async fn name_snapshot(&self, name: &str, moment: Option<Moment>) -> Result<()> {
        let caller = self.job.caller();
        caller.check(Right::Manage)?;
        let at = match moment {
            Some(moment) => Some(self.shared.past.kept_mark(&moment).await?),
            None if self.has_written() => {
                return Err(Failure::refusal(format!(
                    "snapshot {name} would lack what this transaction has written so far; make it before the writes, or after their commit"
                )));
            }
            None => None,
        };
        self.change_history(HistoryChange::CreateSnapshot { name: name.into(), creator: caller.name, at });
        Ok(())
    }

    pub(super) fn unname_snapshot(&self, name: &str, if_exists: bool) -> Result<()> {
        self.job.caller().check(Right::Manage)?;
        let is_committed = self.snapshot().snapshot_for(&Moment::Snapshot(name.into())).is_some();
        let exists =
            self.state.lock().changes.history.iter().fold(is_committed, |exists, change| match change {
                HistoryChange::CreateSnapshot { name: own, .. } => exists || own == name,
                HistoryChange::DropSnapshot { name: own } => exists && own != name,
                _ => exists,
            });
        match exists {
            true => self.change_history(HistoryChange::DropSnapshot { name: name.into() }),
            false if if_exists => {}
            false => return Err(FailureKind::NotFound.because(format!("snapshot {name} does not exist"))),
        }
        Ok(())
    }

    fn has_written(&self) -> bool {
        let changes = &self.state.lock().changes;
        !changes.writes.is_empty() || !changes.definitions.0.is_empty()
    }
}

/// The table keeps its present settings. Only if its retention names a column that it did not have does that go back too.
fn settings_for(present: &TableSettings, past: &StoredTable) -> Arc<TableSettings> {
    let retention = match &present.retention {
        Some(retention) if past.definition.check_retention(retention).is_err() => {
            past.settings.as_ref().and_then(|then| then.retention.clone())
        }
        fitting => fitting.clone(),
    };
    Arc::new(TableSettings { retention, ..present.clone() })
}

fn absent(table: &str, moment: &Moment) -> Failure {
    let message = format!("table {table} did not exist as of {moment}");
    FailureKind::NotFound.openly(message)
}
