//! Decides what a name stands for, given the resources and a catalog.
//!
//! A table hides a view of its name, and a declared view hides a view that SQL has made.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_model::{Moment, Table, TableDefinition, TableSpec, View, ViewDefinition};
use dorsal_sql::{Names, Script};
use dorsal_storage::{Catalog, Layout, StoredTable};

use super::known::KnownTable;

#[derive(Clone, Default)]
pub(crate) struct Declared {
    pub tables: Arc<BTreeMap<String, KnownTable>>,
    pub views: Arc<BTreeMap<String, View>>,
}

#[derive(Clone, Copy)]
pub(crate) enum Replication {
    /// Whatever a table asks for.
    AlwaysOne,
    /// For a table that does not say.
    Default(usize),
}

impl Replication {
    pub const USUAL: usize = 2;
}

/// The resources at one moment.
#[derive(Clone)]
pub(crate) struct Tables {
    declared: Declared,
    replication: Replication,
}

impl Tables {
    pub(super) fn new(declared: Declared, replication: Replication) -> Self {
        Self { declared, replication }
    }

    /// The tables as their resources ask for them.
    pub fn declared(&self) -> &BTreeMap<String, KnownTable> {
        &self.declared.tables
    }

    pub fn declared_views(&self) -> &BTreeMap<String, View> {
        &self.declared.views
    }

    /// Whether a table may ask for more replicas than the pool has workers.
    pub fn ignores_replication(&self) -> bool {
        matches!(self.replication, Replication::AlwaysOne)
    }

    /// How many replicas a table has that asks for this many.
    pub fn replicas(&self, asked: Option<usize>) -> usize {
        match self.replication {
            Replication::AlwaysOne => 1,
            Replication::Default(default) => asked.unwrap_or(default),
        }
    }

    /// The resource that the table belongs to. A resource that does not fit a table made in SQL leaves that table alone.
    pub fn owner(&self, name: &str, catalog: &Catalog) -> Option<&KnownTable> {
        let fits = |table: &&KnownTable| {
            let made = catalog.table(name).filter(|stored| stored.settings.is_some());
            made.is_none_or(|made| table.layout.definition().extends(&made.definition).is_ok())
        };
        self.declared.tables.get(name).filter(fits)
    }

    pub fn has_table(&self, name: &str, catalog: &Catalog) -> bool {
        self.declared.tables.contains_key(name)
            || catalog.table(name).is_some_and(|stored| stored.settings.is_some())
    }

    pub fn get(&self, name: &str, catalog: &Catalog) -> Option<KnownTable> {
        let stored = catalog.table(name);
        let table = match self.owner(name, catalog) {
            Some(declared) => declared.as_stored(catalog),
            None => self.made_in_sql(name, stored?)?,
        };
        let replication_factor = self.replicas(Some(table.replication_factor));
        Some(KnownTable { replication_factor, shape: stored.map_or(0, |stored| stored.shape), ..table })
    }

    fn made_in_sql(&self, name: &str, stored: &StoredTable) -> Option<KnownTable> {
        let settings = stored.settings.as_ref()?;
        let table = Table {
            retention: settings.retention.clone(),
            history: stored.history,
            key: stored.key.as_deref().cloned(),
            ..Table::new(
                name.into(),
                TableDefinition::clone(&stored.definition),
                self.replicas(settings.replication_factor),
            )
        };
        KnownTable::made_in_sql(table).ok()
    }

    /// The table, if it exists and fits its stored rows.
    pub fn usable(&self, name: &str, catalog: &Catalog) -> Result<KnownTable> {
        let table = self.get(name, catalog).ok_or_else(|| match self.view(name, catalog) {
            Some(_) => FailureKind::Invalid.because(format!("{name} is a view, and this takes a table")),
            None => Failure::no_such_table(name),
        })?;
        table.check_usable(catalog).map(|()| table)
    }

    pub fn all<'a>(&'a self, catalog: &'a Catalog) -> impl Iterator<Item = KnownTable> + 'a {
        let made = catalog.tables().filter(|(_, stored)| stored.settings.is_some()).map(|(name, _)| name);
        let names: BTreeSet<_> = self.declared.tables.keys().chain(made).collect();
        names.into_iter().filter_map(|name| self.get(name, catalog))
    }

    /// It has the replication factor that was asked for, even where that is ignored.
    pub fn spec(&self, name: &str, catalog: &Catalog) -> Result<TableSpec> {
        let Some(owner) = self.owner(name, catalog) else {
            let made = catalog.table(name).and_then(|stored| self.sql_spec(stored));
            return made
                .ok_or_else(|| self.usable(name, catalog).err().unwrap_or(Failure::no_such_table(name)));
        };
        let table = self.usable(name, catalog)?;
        Ok(TableSpec {
            definition: table.layout.definition().clone(),
            key: table.wanted_key,
            replication_factor: owner.replication_factor,
            retention: table.retention,
            history: owner.history,
            created_by: None,
        })
    }

    /// `None` unless SQL has made the table.
    pub fn sql_spec(&self, stored: &StoredTable) -> Option<TableSpec> {
        let settings = stored.settings.as_ref()?;
        let default = if self.ignores_replication() { Replication::USUAL } else { self.replicas(None) };
        Some(TableSpec {
            definition: TableDefinition::clone(&stored.definition),
            key: stored.key.as_deref().cloned(),
            replication_factor: settings.replication_factor.unwrap_or(default),
            retention: settings.retention.clone(),
            history: stored.history,
            created_by: Some(settings.creator.clone()),
        })
    }

    pub fn view(&self, name: &str, catalog: &Catalog) -> Option<ViewDefinition> {
        let declared = self.declared.views.get(name).map(|view| &view.definition);
        let view = declared.or_else(|| Some(&catalog.view(name)?.definition));
        view.filter(|_| !self.has_table(name, catalog)).cloned()
    }

    pub fn at(&self, catalog: Catalog) -> TablesAt {
        TablesAt { tables: self.clone(), catalog }
    }
}

/// The tables and views in one catalog.
pub(crate) struct TablesAt {
    tables: Tables,
    catalog: Catalog,
}

impl TablesAt {
    /// Fails if the script needs a table or view that the pool lacks. The error says where.
    pub fn check_needs<'a>(&self, script: &'a Script) -> Result<()> {
        let was_there = |name| script.moment().is_some() && self.catalog.remembers(name);
        let is_missing = |name: &&'a String| {
            !self.tables.has_table(name, &self.catalog) && self.view(name).is_none() && !was_there(*name)
        };
        script.tables().iter().find(is_missing).map_or(Ok(()), |name| {
            Err(FailureKind::NotFound.because(Failure::no_such_table(name).message + &script.place_of(name)))
        })
    }
}

impl Names for TablesAt {
    fn tables(&self) -> Vec<(String, SchemaRef)> {
        let staying = self.tables.all(&self.catalog).filter(|table| !table.dropping);
        staying.map(|table| (table.name, table.layout.schema().clone())).collect()
    }

    fn view_names(&self) -> Vec<String> {
        let all = self.tables.declared.views.keys().chain(self.catalog.views().map(|(name, _)| name));
        let visible: BTreeSet<_> = all.filter(|name| !self.tables.has_table(name, &self.catalog)).collect();
        visible.into_iter().cloned().collect()
    }

    fn view(&self, name: &str) -> Option<ViewDefinition> {
        self.tables.view(name, &self.catalog)
    }

    fn columns_at(&self, table: &str, moment: &Moment) -> Option<SchemaRef> {
        Some(Layout::new(self.catalog.definition_at(table, moment)?.clone()).ok()?.schema().clone())
    }

    fn layout(&self, table: &str) -> datafusion::error::Result<Option<Arc<Layout>>> {
        match self.tables.has_table(table, &self.catalog) {
            true => Ok(Some(self.tables.usable(table, &self.catalog)?.layout)),
            false => Ok(None),
        }
    }
}

impl fmt::Debug for TablesAt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TablesAt({})", self.catalog.head().sequence)
    }
}
