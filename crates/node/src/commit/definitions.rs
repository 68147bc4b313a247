//! The changes that a job makes to tables and views themselves, and whether they still hold at its commit.

use dorsal_error::{FailureKind, Result};
use dorsal_storage::{Catalog, DefinitionChange};
use jiff::Timestamp;

use super::reads::ReadLog;

/// Stands for the sequence number of the job's own record, which is not known before the commit.
pub(crate) const OWN_SHAPE: u64 = u64::MAX;

#[derive(Clone, Default)]
pub(crate) struct Definitions(pub Vec<DefinitionChange>);

impl Definitions {
    /// Adds a change, and applies it to the job's `catalogs`.
    pub fn push(&mut self, change: DefinitionChange, catalogs: [&mut Catalog; 2]) {
        for catalog in catalogs {
            catalog.define(&change, OWN_SHAPE, Timestamp::UNIX_EPOCH);
        }
        self.0.push(change);
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.0.iter().flat_map(DefinitionChange::names)
    }

    /// `now` with the changes applied. They were decided from `snapshot`, so they fail if another job has since changed what
    /// one of their names stands for.
    pub(super) fn applied_to(&self, now: &Catalog, snapshot: &Catalog, reads: &ReadLog) -> Result<Catalog> {
        let conflict =
            |name, what| Err(FailureKind::Conflict.because(format!("another job has {what} {name}")));
        if let Some(name) = self.names().find(|name| !now.defines_alike(snapshot, name)) {
            return conflict(name, "created, altered or dropped");
        }
        let mut defined = now.clone();
        for (at, change) in self.0.iter().enumerate() {
            let name = change.name();
            if now.stream_on(name).is_some() && snapshot.stream_on(name).is_none() {
                return conflict(name, "started a stream on table");
            }
            // The job may have copied the table. Rows that came after the copy must not vanish with the original.
            if let DefinitionChange::DropTable { .. } = change
                && DefinitionChange::former_name(&self.0[..at], name)
                    .is_some_and(|name| reads.is_outdated(name, now))
            {
                return conflict(name, "written rows that this job's copy would lose, to table");
            }
            defined.define(change, OWN_SHAPE, Timestamp::UNIX_EPOCH);
        }
        Ok(defined)
    }
}
