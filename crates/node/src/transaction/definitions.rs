//! Creates, alters and drops tables and views within a transaction.
//!
//! A commit applies its definitions before its writes. So each definition also carries the job's earlier writes over to
//! the table's new name or columns.

use dorsal_error::{Failure, Result};
use dorsal_model::{ColumnChange, InvalidTable, Table, TableSettings};
use dorsal_sql::{Action, NewTable};
use dorsal_storage::{DefinitionChange, RowSet, StoredView};

use super::rights::Rights;
use super::state::{State, Transaction};
use crate::commit::OWN_SHAPE;
use crate::tables::KnownTable;

/// A table that has been checked, and does not exist yet.
pub(crate) struct Creation {
    /// What its first rows are written for.
    pub table: KnownTable,
    changes: Vec<DefinitionChange>,
}

impl Transaction {
    pub(crate) fn plan_creation(&self, new: &NewTable) -> Result<Creation> {
        let (rights, name, options) = (self.rights()?, new.name.clone(), &new.options);
        let replaced = rights.catalog.table(&name).filter(|_| new.may_replace);
        let (creator, mut changes) = match replaced {
            Some(_) => {
                (rights.own_table(&name)?.creator, vec![DefinitionChange::DropTable { name: name.clone() }])
            }
            None => (rights.check_is_free(&name).map(|()| rights.caller.name.clone())?, Vec::new()),
        };
        changes.iter().try_for_each(|change| self.check_no_stream(change))?;
        let invalid = |cause| in_sql_words(&name, cause);
        let definition = options.definition(new.columns.clone(), self.workers()?).map_err(invalid)?;
        let settings = TableSettings {
            creator,
            replication_factor: options.replication_factor,
            retention: options.retention.clone(),
        };
        self.check_replication(&settings)?;

        let table =
            Table::new(name.clone(), definition.clone(), self.tables.replicas(settings.replication_factor));
        let table = KnownTable::made_in_sql(table).map_err(invalid)?.with_key(options.key.as_ref())?;
        let loads =
            replaced.filter(|_| new.is_copy).into_iter().flat_map(|old| old.loads.keys()).cloned().collect();
        changes.push(DefinitionChange::CreateTable {
            name,
            definition,
            key: options.key.clone(),
            settings,
            loads,
        });
        changes.extend(
            (!options.history.is_default())
                .then(|| DefinitionChange::SetHistory { name: new.name.clone(), length: options.history }),
        );
        Ok(Creation { table: KnownTable { shape: OWN_SHAPE, ..table }, changes })
    }

    pub(crate) fn create(&self, creation: &Creation) -> Result<()> {
        creation.changes.iter().try_for_each(|change| self.redefine(change.clone()))
    }

    /// Whether a resource declares the table.
    pub(crate) fn is_declared(&self, table: &str) -> bool {
        self.tables.owner(table, &self.catalog()).is_some()
    }

    /// Runs one step of a user's statement.
    pub(super) fn perform(&self, name: &str, action: Action) -> Result<()> {
        let (rights, name) = (self.rights()?, name.to_owned());
        let change = match action {
            Action::CreateView { definition, may_replace } => {
                let creator = match may_replace && rights.catalog.view(&name).is_some() {
                    true => rights.own_view(&name)?,
                    false => rights.check_is_free(&name).map(|()| rights.caller.name.clone())?,
                };
                DefinitionChange::SetView { name, view: Some(StoredView { definition, creator }) }
            }
            Action::DropView => {
                rights.own_view(&name).map(|_| DefinitionChange::SetView { name, view: None })?
            }
            Action::DropTable => rights.own_table(&name).map(|_| DefinitionChange::DropTable { name })?,
            Action::Truncate => return self.truncate(&name, &rights),
            Action::Rename(to) => {
                rights.own_table(&name)?;
                rights.check_is_free(&to).map(|()| DefinitionChange::RenameTable { name, to })?
            }
            Action::ChangeColumn(change) => {
                rights.own_table(&name)?;
                check_column_change(&self.table(&name)?, &change)?;
                DefinitionChange::ChangeColumn { name, change }
            }
            Action::SetReplicationFactor(replication_factor) => {
                let settings = TableSettings { replication_factor, ..rights.own_table(&name)? };
                self.check_replication(&settings)?;
                DefinitionChange::SetSettings { name, settings: Some(settings) }
            }
            Action::SetHistory(length) => {
                rights.own_table(&name).map(|_| DefinitionChange::SetHistory { name, length })?
            }
            Action::SetRetention(retention) => {
                let (settings, table) =
                    (TableSettings { retention, ..rights.own_table(&name)? }, self.table(&name)?);
                let checked = settings
                    .retention
                    .iter()
                    .try_for_each(|kept| table.layout.definition().check_retention(kept));
                checked.map_err(|cause| in_sql_words(&name, cause))?;
                DefinitionChange::SetSettings { name, settings: Some(settings) }
            }
        };
        self.check_no_stream(&change)?;
        self.redefine(change)
    }

    /// Adds a change that has been checked.
    pub(crate) fn redefine(&self, change: DefinitionChange) -> Result<()> {
        let State { base, view, changes, .. } = &mut *self.state.lock();
        changes.definitions.push(change.clone(), [base, view]);
        let (name, column_change) = match &change {
            DefinitionChange::RenameTable { to, .. } => (to, None),
            DefinitionChange::ChangeColumn { name, change } => (name, Some(change)),
            other => (other.name(), None),
        };
        if let Some(mut write) = changes.writes.remove(change.name())
            && !matches!(change, DefinitionChange::RestoreTable { .. })
            && let Some(table) = base.table(name).and_then(|_| self.tables.get(name, base))
        {
            write.carry_over(table.with_key(table.key_in(base))?, column_change, base);
            view.reset(name, base);
            view.change(name, &write.change());
            changes.writes.insert(name.clone(), write);
        }
        Ok(())
    }

    /// Like a `DELETE`, it takes the rows of the snapshot, and streams follow it.
    fn truncate(&self, name: &str, rights: &Rights<'_>) -> Result<()> {
        let mut write = self.write_to(name)?;
        rights.check_may_truncate(name)?;
        write.delete(RowSet::of_all(&self.segments(name)));
        write.forget_loads();
        self.keep(write);
        Ok(())
    }

    fn rights(&self) -> Result<Rights<'_>> {
        Rights::of(self.job.caller(), &self.tables, self.catalog())
    }

    pub(super) fn workers(&self) -> Result<usize> {
        Ok(self.shared.membership.pool()?.staying().count())
    }

    fn check_replication(&self, settings: &TableSettings) -> Result<()> {
        let workers = self.workers()?;
        match settings
            .replication_factor
            .filter(|&asked| asked > workers && !self.tables.ignores_replication())
        {
            Some(asked) => Err(Failure::refusal(format!(
                "replication_factor is {asked}, but the pool's number of workers is {workers}"
            ))),
            None => Ok(()),
        }
    }

    /// A stream would fail on a name that has gone, and would take a copy of its table for new rows.
    fn check_no_stream(&self, change: &DefinitionChange) -> Result<()> {
        let name = change.name();
        match self.snapshot().stream_on(name).filter(|_| change.takes_a_name_away()) {
            Some(stream) => Err(Failure::refusal(format!(
                "the stream {stream} reads or writes table {name}, so the table cannot be replaced, and neither it nor a \
                 column can be dropped or renamed; end the stream first"
            ))),
            None => Ok(()),
        }
    }
}

fn check_column_change(table: &KnownTable, change: &ColumnChange) -> Result<()> {
    let name = &table.name;
    let key = table.wanted_key.iter().flat_map(|key| &key.columns);
    if let ColumnChange::Drop(column) = change
        && key.chain(table.retention.iter().map(|retention| &retention.column)).any(|used| used == column)
    {
        return Err(Failure::refusal(format!(
            "cannot alter table {name}: its key or its retention needs the column {column:?}"
        )));
    }
    let changed = table.layout.definition().changed(change);
    let changed = changed.map_err(|cause| Failure::refusal(format!("cannot alter table {name}: {cause}")))?;
    changed.check_limits().map_err(|cause| in_sql_words(name, cause))
}

/// Names the option of `CREATE TABLE` in place of the manifest's field.
fn in_sql_words(table: &str, InvalidTable { field, cause }: InvalidTable) -> Failure {
    let options = [
        ("spec.partitionBy", "partition_by"),
        ("spec.partitionRows", "partition_rows"),
        ("spec.sortBy", "sort_by"),
        ("spec.key", "key"),
        ("spec.retention", "retention_column"),
    ];
    let option = options.into_iter().find(|(prefix, _)| field.starts_with(prefix));
    Failure::refusal(format!("table {table}, {}: {cause}", option.map_or("columns", |(_, option)| option)))
}
