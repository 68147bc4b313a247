//! What one commit does to the tables and views themselves, as opposed to their rows.

use std::collections::BTreeSet;

use dorsal_model::{ColumnChange, Key, TableDefinition, TableSettings, ViewDefinition};
use serde::{Deserialize, Serialize};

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
            | Self::SetView { name, .. } => name,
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
