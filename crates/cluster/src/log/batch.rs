//! Decides which waiting commits may go into the next record. It runs again for every head that a swap is tried on.

use std::sync::Arc;

use dorsal_error::{Failure, FailureKind, Result};
use dorsal_model::{JobId, Member, Placement, Versions};
use dorsal_storage::{
    Catalog, Commit, DefinitionChange, Ending, HistoryChange, Outcome, StoredFile, StreamStep, TableChange,
    TableDelta,
};
use jiff::Timestamp;

use super::streams;

/// What must hold for a commit to go into the log.
#[derive(Clone, Default)]
pub struct Preconditions {
    /// How many workers must sync its record: the largest replication factor among its tables.
    pub copies: usize,
    /// For each table that it writes, the commit that would have dropped it.
    pub drop_ids: Vec<(String, JobId)>,
}

/// The commits accepted so far on top of one head.
pub(super) struct Batch<'a> {
    placement: &'a Placement,
    /// The parent, with the changes of those commits.
    pub view: Catalog,
    parent: Catalog,
    pub commits: Vec<Commit>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    /// The log has ended this job already, and it must not commit again.
    Ended(Arc<Outcome>),
    /// Decided by this record, if its swap wins. For a Job, with the outcome that it would then have.
    InRecord(Option<Arc<Outcome>>),
}

impl<'a> Batch<'a> {
    pub fn on(parent: &Catalog, placement: &'a Placement) -> Self {
        Self { placement, view: parent.clone(), parent: parent.clone(), commits: Vec::new() }
    }

    /// Each of the commit's changes carries the definition that its rows were written under.
    pub fn offer(&mut self, commit: &Commit, preconditions: &Preconditions) -> Result<Verdict> {
        let is_deleted = |outcome: &Arc<Outcome>| outcome.ending == Ending::Deleted;
        match self.view.outcome(&commit.job) {
            None => {}
            // Only a deletion may follow another ending.
            Some(earlier) if commit.outcome.as_ref().is_some_and(is_deleted) && !is_deleted(earlier) => {}
            Some(earlier) if self.parent.outcome(&commit.job) == Some(earlier) => {
                return Ok(Verdict::Ended(earlier.clone()));
            }
            Some(earlier) => return Ok(Verdict::InRecord(Some(earlier.clone()))),
        }
        self.check_earlier_job(commit)?;
        new_files(commit).try_for_each(|file| self.check_is_kept(file))?;
        self.check_tables_exist(preconditions)?;
        streams::check(commit, &self.view)?;
        // No verdict depends on the time.
        let (mut defined, sequence, time) =
            (self.view.clone(), self.parent.head().sequence + 1, Timestamp::UNIX_EPOCH);
        let mut commit = commit.clone();
        for change in &mut commit.definitions {
            fit_restoration(change, &defined)?;
            defined.define(change, sequence, time);
        }
        check_loads(&commit, &defined)?;
        self.view.clone().check_history(&commit.history, &self.parent)?;
        let commit = fitted_to_followers(with_new_definitions_only(commit, &defined)?, &defined);
        let commit = self.fitted_to_format(commit, &defined);
        self.check_format(&commit)?;

        self.view.apply(&commit, &self.parent, time);
        let outcome = commit.outcome.clone();
        self.commits.push(commit);
        Ok(Verdict::InRecord(outcome))
    }

    /// The log takes up a new format only once every member can read it. Until then an upgrade can be rolled back.
    fn member_in_the_way(&self, format: u32) -> Option<&Member> {
        self.placement.member_behind(format).filter(|_| format > self.parent.format())
    }

    /// History needs the rows' ids, and tells who wrote them. A plain append can do without both during an upgrade.
    fn fitted_to_format(&self, mut commit: Commit, catalog: &Catalog) -> Commit {
        if self.member_in_the_way(Versions::CURRENT.format).is_some() {
            return Commit { user: None, ..commit };
        }
        for (name, change) in commit.tables.iter_mut().filter(|(_, change)| !change.dropped) {
            change.numbers_rows = catalog.table(name).is_none_or(|table| !table.has_row_ids);
        }
        commit
    }

    fn check_format(&self, commit: &Commit) -> Result<()> {
        let format = commit.format();
        match self.member_in_the_way(format) {
            None => Ok(()),
            Some(Member { name, versions: Versions { format: known, .. }, .. }) => {
                Err(FailureKind::Unavailable.because(format!(
                    "this needs storage format {format}, and waits for the upgrade of {name}, which reads only \
                     format {known}"
                )))
            }
        }
    }

    /// Two Jobs with one name and fingerprint may be under way at once. The loser adopts the winner's commit on its
    /// next try. An adoption in turn fails if the earlier Job has been deleted meanwhile, and its result with it.
    fn check_earlier_job(&self, commit: &Commit) -> Result<()> {
        let Some(outcome) = &commit.outcome else { return Ok(()) };
        let earlier = outcome.fingerprint.and_then(|work| self.view.earlier_job(&outcome.name, work));
        let is_in_order = match &outcome.adopted {
            Some(adopted) => earlier.is_some_and(|(id, _)| id == adopted),
            None => {
                commit.changed_names().next().is_none() || earlier.is_none_or(|(_, ended)| ended.had_started)
            }
        };
        match is_in_order {
            true => Ok(()),
            false => {
                Err(FailureKind::Conflict.because("another Job of its name has committed or gone meanwhile"))
            }
        }
    }

    fn check_is_kept(&self, file: &StoredFile) -> Result<()> {
        let cause = if file.id.base < self.view.horizon() {
            "its coordinator was out of touch for so long that its files may have been collected"
        } else if file.holders.iter().any(|holder| self.placement.member(holder).is_none()) {
            "a worker that took its rows has been replaced"
        } else {
            return Ok(());
        };
        Err(FailureKind::Conflict.because(cause))
    }

    fn check_tables_exist(&self, preconditions: &Preconditions) -> Result<()> {
        let dropped = preconditions.drop_ids.iter().find(|(_, id)| self.view.outcome(id).is_some());
        dropped.map_or(Ok(()), |(table, _)| Err(Failure::no_such_table(table)))
    }
}

/// A job gives the whole restored table. The record needs only its difference from the table that it replaces.
fn fit_restoration(change: &mut DefinitionChange, catalog: &Catalog) -> Result<()> {
    let DefinitionChange::RestoreTable { name, restoration } = change else { return Ok(()) };
    let is_forgotten = restoration.needs_history.is_some_and(|needed| needed < catalog.floor(name).sequence);
    if is_forgotten || restoration.snapshot < catalog.horizon() {
        return Err(
            FailureKind::Conflict.because("the files of the restored rows may have been collected meanwhile")
        );
    }
    if let Some(table) = restoration.table.applied_to(None) {
        restoration.table = TableDelta::between(catalog.table(name), &table);
    }
    Ok(())
}

/// The loser finds on its next try that it is a repeat.
fn check_loads(commit: &Commit, catalog: &Catalog) -> Result<()> {
    let repeats_an_id = |(name, change): (&String, &TableChange)| {
        let mut ids = change.loads.difference(&change.forgotten_loads);
        catalog.table(name).is_some_and(|table| ids.any(|id| table.loads.contains_key(id)))
    };
    match commit.tables.iter().any(repeats_an_id) {
        true => Err(FailureKind::Conflict.because("another load with its id was committed meanwhile")),
        false => Ok(()),
    }
}

/// Whether a table has followers is known only once the commit's place in the log is.
fn fitted_to_followers(mut commit: Commit, catalog: &Catalog) -> Commit {
    for (name, change) in commit.tables.iter_mut().filter(|(_, change)| !change.dropped) {
        if !catalog.is_followed(name) {
            (change.retracted, change.restated) = Default::default();
        }
    }
    commit
}

fn with_new_definitions_only(mut commit: Commit, catalog: &Catalog) -> Result<Commit> {
    for (table, change) in &mut commit.tables {
        let (Some(current), Some(written)) = (catalog.table(table), &change.definition) else {
            continue;
        };
        match current.definition.extends(written) {
            // A resource that never adopted the rows does not take them with it.
            _ if change.dropped && written.extends(&current.definition).is_err() => {
                *change = Default::default()
            }
            Ok(()) => change.definition = None,
            Err(_) => written
                .extends(&current.definition)
                .map_err(|cause| Failure::table_conflict(table, &cause))?,
        }
    }
    Ok(commit)
}

fn new_files(commit: &Commit) -> impl Iterator<Item = &StoredFile> {
    let open = commit.stream.iter().filter_map(|change| match &change.step {
        StreamStep::Batch(batch) => Some(&batch.open),
        StreamStep::Start { .. } | StreamStep::Configure(_) => None,
    });
    let segments =
        commit.tables.values().chain(open).flat_map(|change| &change.added).map(|segment| &segment.file);
    let own = commit.outcome.iter().filter(|outcome| outcome.adopted.is_none());
    // The files of an earlier state are older than the job's snapshot, and copies from a backup are not.
    let copied = commit.definitions.iter().filter_map(|change| match change {
        DefinitionChange::RestoreTable { restoration, .. } => {
            let files = restoration.table.segments().map(|segment| &segment.file);
            Some(files.filter(|file| file.id.base >= restoration.snapshot))
        }
        _ => None,
    });
    (segments.chain(own.flat_map(|outcome| outcome.ending.files())))
        .chain(copied.flatten())
        .chain(commit.history.iter().flat_map(HistoryChange::new_files))
}

#[cfg(test)]
mod tests {
    use dorsal_model::{Column, ColumnType, TableDefinition};

    use super::*;

    static NOBODY: Placement = Placement { generation: 0, members: Vec::new(), slots: Vec::new() };

    fn write(job: &str, columns: &[&str]) -> Commit {
        let column =
            |name: &&str| Column { name: (*name).into(), column_type: ColumnType::BigInt, nullable: true };
        let columns = columns.iter().map(column).collect();
        let definition = Some(TableDefinition { columns, ..Default::default() });
        let tables = [("t".into(), TableChange { definition, ..Default::default() })].into();
        Commit::new(JobId(job.into()), tables, None)
    }

    #[test]
    fn a_definition_is_recorded_only_when_it_grows() {
        let mut batch = Batch::on(&Catalog::default(), &NOBODY);
        for commit in
            [write("new", &["a"]), write("same", &["a"]), write("wider", &["a", "b"]), write("old", &["a"])]
        {
            batch.offer(&commit, &Preconditions::default()).unwrap();
        }
        assert!(
            batch
                .offer(&write("other", &["a", "c"]), &Preconditions::default())
                .unwrap_err()
                .message
                .contains("spec.columns")
        );
        let recorded: Vec<_> =
            batch.commits.iter().map(|commit| commit.tables["t"].definition.is_some()).collect();
        assert_eq!(recorded, [true, false, true, false]);
    }

    #[test]
    fn a_job_ends_once_within_a_record() {
        let ending = |reason: &str| {
            let outcome = Outcome::new("job".into(), Ending::aborted(reason, ""));
            Commit { outcome: Some(Arc::new(outcome)), ..write("job", &["a"]) }
        };
        let mut batch = Batch::on(&Catalog::default(), &NOBODY);
        batch.offer(&ending("First"), &Preconditions::default()).unwrap();
        assert_eq!(
            batch.offer(&ending("Second"), &Preconditions::default()),
            Ok(Verdict::InRecord(ending("First").outcome))
        );
        assert_eq!(batch.commits.len(), 1);
    }
}
