//! One table, as a job reads and writes it.

use std::sync::Arc;

use dorsal_error::{Failure, FailureKind, Result};
use dorsal_model::{
    ColumnChange, FormerColumns, HistoryLength, InvalidTable, JobId, Key, PartitionKey, Placement, Retention,
    Slot, Table, TableDefinition,
};
use dorsal_storage::{Catalog, Layout, Partition, StoredTable};

#[derive(Clone, Debug)]
pub(crate) struct KnownTable {
    pub name: String,
    pub revision: String,
    pub replication_factor: usize,
    /// It has a key only in a table that comes from [`Self::with_key`].
    pub layout: Arc<Layout>,
    /// The [shape](StoredTable::shape) that the layout belongs to.
    pub shape: u64,
    /// See [`StoredTable::next_row`]. It is set only in a table that is being written.
    pub next_row: u64,
    pub retention: Option<Retention>,
    /// What the resource asks for. The commit log says how long the history is.
    pub history: HistoryLength,
    /// The key that the resource asks for.
    pub wanted_key: Option<Key>,
    /// The id of the commit that drops this resource's rows, if there ever is one.
    pub drop_id: JobId,
    pub dropping: bool,
    /// Whether the resource asks for a change of columns that has yet to be committed. Until then, the table is as stored.
    pub is_changing: bool,
    pub former_columns: Arc<FormerColumns>,
}

impl KnownTable {
    pub fn new(table: Table) -> Result<Self, InvalidTable> {
        let Table {
            name,
            uid,
            revision,
            replication_factor,
            definition,
            former_columns,
            retention,
            history,
            key,
            dropping,
        } = table;
        Ok(Self {
            layout: Arc::new(Layout::new(definition)?),
            drop_id: JobId(format!("drop-{name}-{uid}")),
            former_columns: Arc::new(former_columns),
            wanted_key: key,
            shape: 0,
            next_row: 0,
            is_changing: false,
            name,
            revision,
            replication_factor,
            retention,
            history,
            dropping,
        })
    }

    /// No resource has this uid, so the deletion of an earlier resource of its name does not concern the table.
    pub fn made_in_sql(table: Table) -> Result<Self, InvalidTable> {
        Self::new(Table { uid: "sql".into(), ..table })
    }

    /// What must happen to the stored columns before this resource fits them, or why it never will.
    pub fn column_changes(&self, catalog: &Catalog) -> Result<Vec<ColumnChange>, InvalidTable> {
        let wanted = self.layout.definition();
        match catalog.table(&self.name) {
            Some(stored) if *stored.definition == *wanted => Ok(Vec::new()),
            Some(stored) if stored.settings.is_some() => {
                wanted.extends(&stored.definition).map(|()| Vec::new())
            }
            Some(stored) => wanted.changes_from(&stored.definition, &self.former_columns),
            None => Ok(Vec::new()),
        }
    }

    pub(super) fn as_stored(&self, catalog: &Catalog) -> Self {
        if self.column_changes(catalog).is_ok_and(|changes| !changes.is_empty())
            && let Some(stored) = catalog.table(&self.name)
            && let Ok(layout) = Layout::new(TableDefinition::clone(&stored.definition))
        {
            let (layout, wanted_key) = (Arc::new(layout), stored.key.as_deref().cloned());
            return Self {
                layout,
                wanted_key,
                retention: None,
                is_changing: true,
                former_columns: Arc::default(),
                ..self.clone()
            };
        }
        self.clone()
    }

    /// The key that a write must keep to. A table that has no rows takes its key with its first write.
    pub fn key_in<'a>(&'a self, catalog: &'a Catalog) -> Option<&'a Key> {
        match catalog.table(&self.name) {
            Some(stored) if stored.key.is_some() || !stored.partitions.is_empty() => stored.key.as_deref(),
            _ => self.wanted_key.as_ref(),
        }
    }

    pub fn is_key_pending(&self, catalog: &Catalog) -> bool {
        self.key_in(catalog) != self.wanted_key.as_ref()
    }

    pub fn with_key(&self, key: Option<&Key>) -> Result<Self> {
        if key == self.layout.key() {
            return Ok(self.clone());
        }
        let layout = Layout::with_key(self.layout.definition().clone(), key.cloned());
        let layout = layout.map_err(|cause| Failure::table_conflict(&self.name, &cause))?;
        Ok(Self { layout: Arc::new(layout), ..self.clone() })
    }

    /// The table with its next rows going after those that it has in `catalog`.
    pub fn after_rows_in(self, catalog: &Catalog) -> Self {
        Self { next_row: catalog.table(&self.name).map_or(0, StoredTable::next_row), ..self }
    }

    /// Fails if rows that were written for this table no longer fit the one of its name.
    pub fn check_shape(&self, catalog: &Catalog) -> Result<()> {
        match catalog.table(&self.name).map_or(0, |stored| stored.shape) == self.shape {
            true => Ok(()),
            false => Err(FailureKind::Conflict.because(format!(
                "table {} has been altered, replaced or dropped meanwhile, so nothing was written",
                self.name
            ))),
        }
    }

    /// Why the rows stored under its name are not its own.
    pub fn conflict(&self, catalog: &Catalog) -> Option<Failure> {
        if catalog.outcome(&self.drop_id).is_some() {
            return Some(Failure::no_such_table(&self.name));
        }
        Some(Failure::table_conflict(&self.name, &self.column_changes(catalog).err()?))
    }

    pub fn check_usable(&self, catalog: &Catalog) -> Result<()> {
        self.conflict(catalog)
            .or_else(|| self.dropping.then(|| Failure::no_such_table(&self.name)))
            .map_or(Ok(()), Err)
    }

    /// The table's partitions with their slots. There are none if the stored rows do not fit this definition.
    pub fn partitions<'a>(
        &'a self,
        catalog: &'a Catalog,
        placement: &'a Placement,
    ) -> impl Iterator<Item = (&'a PartitionKey, &'a Partition, Slot)> {
        let stored = catalog.table(&self.name).filter(|_| self.conflict(catalog).is_none());
        let slot = |key| self.layout.partitioner().slot(key, placement.slots.len());
        stored
            .into_iter()
            .flat_map(|stored| stored.partitions.iter())
            .map(move |(key, segments)| (key, segments, slot(key)))
    }
}
