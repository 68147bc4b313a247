//! Decides who may create, alter and drop a table or view.

use dorsal_error::{Failure, FailureKind, Result};
use dorsal_model::{TableSettings, resource_name};
use dorsal_protocol::{Caller, Right};
use dorsal_storage::Catalog;

use crate::tables::Tables;

pub(super) struct Rights<'a> {
    pub caller: Caller,
    pub tables: &'a Tables,
    pub catalog: Catalog,
}

impl<'a> Rights<'a> {
    /// Fails unless the caller may make tables at all.
    pub fn of(caller: Caller, tables: &'a Tables, catalog: Catalog) -> Result<Self> {
        caller.check(Right::Create).map(|()| Self { caller, tables, catalog })
    }

    /// Fails if a new table or view could not have the name.
    pub fn check_is_free(&self, name: &str) -> Result<()> {
        self.check_is_undeclared(name)?;
        let kind = match (self.catalog.table(name), self.catalog.view(name)) {
            (None, None) => return Ok(()),
            (Some(_), _) => "table",
            (None, Some(_)) => "view",
        };
        Err(FailureKind::AlreadyExists.because(format!("{kind} {name} exists already")))
    }

    /// The settings of a table that the caller may alter, replace or drop.
    pub fn own_table(&self, name: &str) -> Result<TableSettings> {
        if self.tables.owner(name, &self.catalog).is_some() {
            self.check_is_undeclared(name)?;
        }
        match self.catalog.table(name).map(|table| &table.settings) {
            Some(Some(settings)) => {
                self.check_is_own(name, Some(&settings.creator)).map(|()| TableSettings::clone(settings))
            }
            Some(None) => Err(retained(name)),
            None => {
                Err(self.tables.usable(name, &self.catalog).err().unwrap_or(Failure::no_such_table(name)))
            }
        }
    }

    /// The creator of a view that the caller may replace or drop.
    pub fn own_view(&self, name: &str) -> Result<String> {
        match self.catalog.view(name).filter(|_| !self.tables.declared_views().contains_key(name)) {
            Some(view) => self.check_is_own(name, Some(&view.creator)).map(|()| view.creator.clone()),
            None if self.tables.has_table(name, &self.catalog) => {
                Err(FailureKind::Invalid.because(format!("{name} is a table, and this takes a view")))
            }
            None => self
                .check_is_undeclared(name)
                .and(Err(FailureKind::NotFound.because(format!("view {name} does not exist")))),
        }
    }

    /// A declared table has no creator, so only a manager may empty it in this way, or restore it.
    pub fn check_may_truncate(&self, name: &str) -> Result<()> {
        let made = self.catalog.table(name).filter(|_| self.tables.owner(name, &self.catalog).is_none());
        self.check_is_own(name, made.and_then(|table| Some(&table.settings.as_ref()?.creator)))
    }

    pub fn check_is_own(&self, name: &str, creator: Option<&String>) -> Result<()> {
        let user = &self.caller.name;
        if creator == Some(user) || self.caller.rights.contains(&Right::Manage) {
            return Ok(());
        }
        Err(FailureKind::Forbidden.because(match creator {
            Some(creator) => format!(
                "{user} may not do this to {name}; only its creator, {creator}, and the pool's managers may"
            ),
            None => format!(
                "{user} may not do this to {name}, which a manifest declares; only the pool's managers may"
            ),
        }))
    }

    fn check_is_undeclared(&self, name: &str) -> Result<()> {
        let kind = if self.tables.declared().contains_key(name) {
            "PartitionTable"
        } else if self.catalog.table(name).is_some_and(|table| table.settings.is_none()) {
            return Err(retained(name));
        } else if self.tables.declared_views().contains_key(name) && self.catalog.table(name).is_none() {
            "View"
        } else {
            return Ok(());
        };
        Err(Failure::refusal(format!(
            "{name} belongs to the {kind} {}, so SQL cannot create, alter, replace or drop it; change its manifest",
            resource_name(name).unwrap_or_default()
        )))
    }
}

fn retained(name: &str) -> Failure {
    Failure::refusal(format!(
        "the pool retains the rows of the deleted PartitionTable {}, so SQL cannot use the name {name}; to free it, apply \
         that table with deletionPolicy: Delete and then delete it",
        resource_name(name).unwrap_or_default()
    ))
}
