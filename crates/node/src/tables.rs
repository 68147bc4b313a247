//! The tables that SQL can see: those that have a PartitionTable.
//!
//! Rows stored under a name outlive its resource. A resource adopts them if its definition is the
//! stored one or extends it.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_model::{InvalidTable, JobId, Key, PartitionKey, Placement, Retention, Slot, Table};
use dorsal_sql::Script;
use dorsal_storage::{Catalog, Layout, Partition};
use tokio::sync::watch;

pub(crate) type Tables = Arc<BTreeMap<String, KnownTable>>;

/// The latest list of tables. All clones share it.
#[derive(Clone, Default)]
pub(crate) struct TableRegistry(watch::Sender<Option<Tables>>);

impl TableRegistry {
    /// Invalid tables are left out.
    pub fn set(&self, tables: impl IntoIterator<Item = Table>) {
        let known =
            tables.into_iter().filter_map(|table| Some((table.name.clone(), KnownTable::new(table).ok()?)));
        self.0.send_replace(Some(Arc::new(known.collect())));
    }

    /// `None` until the pool's tables have been listed once.
    pub fn listed(&self) -> Option<Tables> {
        self.0.borrow().clone()
    }

    pub fn current(&self) -> Tables {
        self.listed().unwrap_or_default()
    }

    pub fn subscribe(&self) -> watch::Receiver<Option<Tables>> {
        self.0.subscribe()
    }
}

#[derive(Clone, Debug)]
pub(crate) struct KnownTable {
    pub name: String,
    pub revision: String,
    pub replication_factor: usize,
    /// It has a key only in a table that comes from [`Self::with_key`].
    pub layout: Arc<Layout>,
    pub retention: Option<Retention>,
    /// The key that the resource asks for.
    pub wanted_key: Option<Key>,
    /// The id of the commit that drops this resource's rows, if there ever is one.
    pub drop_id: JobId,
    pub dropping: bool,
}

impl KnownTable {
    pub fn new(table: Table) -> Result<Self, InvalidTable> {
        let Table { name, uid, revision, replication_factor, definition, retention, key, dropping } = table;
        let (layout, drop_id) = (Arc::new(Layout::new(definition)?), JobId(format!("drop-{name}-{uid}")));
        Ok(Self { name, revision, replication_factor, layout, retention, wanted_key: key, drop_id, dropping })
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

    /// Why the rows stored under its name are not its own.
    pub fn conflict(&self, catalog: &Catalog) -> Option<Failure> {
        if catalog.outcome(&self.drop_id).is_some() {
            return Some(Failure::no_such_table(&self.name));
        }
        let cause = self.layout.definition().extends(&catalog.table(&self.name)?.definition).err()?;
        Some(Failure::table_conflict(&self.name, &cause))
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

/// The name and the columns of each table that is not being dropped.
pub(crate) fn table_columns(tables: &Tables) -> Vec<(String, SchemaRef)> {
    let staying = tables.values().filter(|table| !table.dropping);
    staying.map(|table| (table.name.clone(), table.layout.schema().clone())).collect()
}

/// A table that the script names. If the pool lacks it, the error says where.
pub(crate) fn named_table<'a>(script: &Script, name: &str, tables: &'a Tables) -> Result<&'a KnownTable> {
    tables.get(name).ok_or_else(|| {
        FailureKind::NotFound.because(Failure::no_such_table(name).message + &script.place_of(name))
    })
}
