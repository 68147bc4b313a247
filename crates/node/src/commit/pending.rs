//! All that one commit writes, on its way into the log.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use dorsal_cluster::{Preconditions, Snapshot, StagedFiles, Writes};
use dorsal_error::{FailureKind, Result};
use dorsal_storage::{Catalog, Commit, HistoryChange, Reads, SerialOrder};
use parking_lot::Mutex;

use super::definitions::Definitions;
use super::reads::ReadLog;
use super::table_write::TableWrite;
use crate::rows::RowFinder;
use crate::tables::KnownTable;

/// What a job has read and written so far.
#[derive(Clone, Default)]
pub(crate) struct Changes {
    pub definitions: Definitions,
    /// They are in terms of the tables as `definitions` leave them.
    pub writes: BTreeMap<String, TableWrite>,
    pub history: Vec<HistoryChange>,
    pub reads: ReadLog,
}

pub(crate) struct PendingCommit {
    /// All of the commit but what `changes` has.
    pub outline: Commit,
    pub changes: Mutex<Changes>,
    pub finder: RowFinder,
    pub staged: Arc<StagedFiles>,
    /// It keeps the new files, and those that a rebase reads.
    pub snapshot: Arc<Snapshot>,
}

pub(super) fn preconditions<'a>(tables: impl Iterator<Item = &'a KnownTable> + Clone) -> Preconditions {
    Preconditions {
        copies: tables.clone().map(|table| table.replication_factor).max().unwrap_or_default(),
        drop_ids: tables.map(|table| (table.name.clone(), table.drop_id.clone())).collect(),
    }
}

impl PendingCommit {
    pub fn preconditions(&self) -> Preconditions {
        preconditions(self.changes.lock().writes.values().map(|write| &write.table))
    }

    async fn rebased(&self, onto: &Catalog) -> Result<BTreeMap<String, TableWrite>> {
        let (writes, defined) = {
            let Changes { definitions, writes, reads, .. } = &*self.changes.lock();
            (writes.clone(), definitions.applied_to(onto, &self.snapshot.catalog, reads)?)
        };
        let mut rebased = BTreeMap::new();
        for (name, write) in writes {
            rebased.insert(name, write.rebased(&defined, &self.finder).await?);
        }
        Ok(rebased)
    }

    /// Fails if no order of the jobs, one at a time, would have given what they have all seen.
    fn place_among(&self, view: &Catalog, writes: &BTreeMap<String, TableWrite>) -> Result<Option<Reads>> {
        let Changes { definitions, reads, .. } = &*self.changes.lock();
        let mut script = reads.dependencies(view);
        script.writes.extend(definitions.names().cloned());
        // Reads are known by a table's old name, and writes by its new one, so the two could not be matched below.
        if let Some(name) =
            definitions.names().find(|name| writes.get(*name).is_some_and(|write| write.is_crossed))
        {
            return Err(
                FailureKind::Conflict.because(format!("another job has changed the same rows of {name}"))
            );
        }
        let names = |is_wanted: fn(&TableWrite) -> bool| {
            writes.iter().filter(move |(_, write)| is_wanted(write)).map(|(name, _)| name.clone())
        };
        // A write that has lost all its rows to another job must still be checked.
        script.writes.extend(names(|write| write.changes_rows() || write.is_crossed));
        if script.reads.is_empty() || script.writes.is_empty() {
            return Ok(None);
        }
        script.contested.extend(names(|write| write.is_contested));
        for table in names(|write| write.is_crossed).filter(|table| script.reads.contains(table)) {
            script.changed_targets.insert(table);
            script.since = script.since.min(self.snapshot.catalog.head().sequence);
        }
        let overtaken_since = match view.footprints().order_of(&script) {
            SerialOrder::AtCommit => None,
            SerialOrder::AtSnapshot => Some(script.since),
            SerialOrder::Cycle => {
                let tables: Vec<_> =
                    script.changed.union(&script.changed_targets).map(String::as_str).collect();
                return Err(FailureKind::Conflict.because(format!(
                    "another job changed rows of {} that this one had read, and neither can count as the earlier",
                    tables.join(" and ")
                )));
            }
        };
        Ok(Some(Reads { tables: script.reads, overtaken_since }))
    }
}

#[async_trait]
impl Writes for PendingCommit {
    async fn catch_up(&self, committed: &Catalog) -> Result<()> {
        let writes = self.rebased(committed).await?;
        self.changes.lock().writes = writes;
        Ok(())
    }

    async fn commit_on(&self, view: &Catalog) -> Result<Commit> {
        let writes = self.rebased(view).await?;
        let tables = writes.iter().map(|(name, write)| (name.clone(), write.change())).collect();
        let reads = self.place_among(view, &writes)?;
        let Changes { definitions, history, .. } = &*self.changes.lock();
        Ok(Commit {
            definitions: definitions.0.clone(),
            tables,
            history: history.clone(),
            reads,
            ..self.outline.clone()
        })
    }

    fn keep_files(&self) {
        self.staged.keep();
    }
}
