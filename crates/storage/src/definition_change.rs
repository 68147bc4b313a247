//! What one commit does to the tables and views themselves, as opposed to their rows.

use std::collections::BTreeSet;

use dorsal_model::{ColumnChange, HistoryLength, Key, TableDefinition, TableSettings, ViewDefinition};
use serde::{Deserialize, Serialize};

use crate::TableDelta;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum DefinitionChange {
    CreateTable {
        name: String,
        definition: TableDefinition,
        key: Option<Key>,
        settings: TableSettings,
        /// The load ids that it inherits from the table that it is a copy of.
        loads: BTreeSet<String>,
    },
    DropTable {
        name: String,
    },
    RenameTable {
        name: String,
        to: String,
    },
    ChangeColumn {
        name: String,
        change: ColumnChange,
    },
    /// With no settings, the table passes to the manifest that declares it.
    SetSettings {
        name: String,
        settings: Option<TableSettings>,
    },
    /// With no view, it drops the view.
    SetView {
        name: String,
        view: Option<StoredView>,
    },
    SetHistory {
        name: String,
        length: HistoryLength,
    },
    /// Replaces the table, if there is one, with an earlier state or with a copy from a backup.
    RestoreTable {
        name: String,
        restoration: Restoration,
    },
    /// Forgets the table's history. The same commit rewrites the files that still hold deleted rows.
    PurgeTable {
        name: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Restoration {
    /// How the restored table differs from the one that it replaces.
    pub table: TableDelta,
    /// Where it comes from, for `system.commits`.
    pub source: String,
    /// The job's snapshot, which keeps the files from being collected until the commit.
    pub snapshot: u64,
    /// The record that the table's history must still reach back to, if the files come from there.
    pub needs_history: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StoredView {
    pub definition: ViewDefinition,
    pub creator: String,
}

impl DefinitionChange {
    /// The name of the table or view, before the change.
    pub fn name(&self) -> &String {
        match self {
            Self::CreateTable { name, .. }
            | Self::DropTable { name }
            | Self::RenameTable { name, .. }
            | Self::ChangeColumn { name, .. }
            | Self::SetSettings { name, .. }
            | Self::SetView { name, .. }
            | Self::SetHistory { name, .. }
            | Self::RestoreTable { name, .. }
            | Self::PurgeTable { name } => name,
        }
    }

    /// For `system.commits`.
    pub(crate) fn summary(&self) -> String {
        match self {
            Self::CreateTable { name, .. } => format!("create table {name}"),
            Self::DropTable { name } => format!("drop table {name}"),
            Self::RenameTable { name, to } => format!("rename table {name} to {to}"),
            Self::ChangeColumn { name, change } => {
                let verb = match change {
                    ColumnChange::Add(_) => "add",
                    ColumnChange::Drop(_) => "drop",
                    ColumnChange::Rename { .. } => "rename",
                    ColumnChange::Widen(_) => "widen",
                };
                format!("{verb} column {name}.{}", change.column())
            }
            Self::SetSettings { name, .. } => format!("set options of {name}"),
            Self::SetView { name, view: Some(_) } => format!("create view {name}"),
            Self::SetView { name, view: None } => format!("drop view {name}"),
            Self::SetHistory { name, length } => format!("set history of {name} to {length}"),
            Self::RestoreTable { name, restoration } => {
                format!("restore table {name} to {}", restoration.source)
            }
            Self::PurgeTable { name } => format!("purge table {name}"),
        }
    }

    /// Every name whose meaning changes.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        let new = if let Self::RenameTable { to, .. } = self { Some(to) } else { None };
        [self.name()].into_iter().chain(new)
    }

    /// Whether it takes away the table of its name, or one of that table's columns.
    pub fn takes_a_name_away(&self) -> bool {
        matches!(
            self,
            Self::DropTable { .. }
                | Self::RenameTable { .. }
                | Self::ChangeColumn { change: ColumnChange::Drop(_) | ColumnChange::Rename { .. }, .. }
        )
    }

    /// The name that `table` had before `changes`. `None` if one of them has created it.
    pub fn former_name<'a>(changes: &'a [Self], table: &'a str) -> Option<&'a str> {
        changes.iter().rev().try_fold(table, |table, change| match change {
            Self::CreateTable { name, .. } if name == table => None,
            Self::RenameTable { name, to } if to == table => Some(name.as_str()),
            _ => Some(table),
        })
    }
}
