//! The statements that create, alter, drop, restore and show the pool's tables, views and snapshots.
//!
//! - `read` takes such a statement apart, and refuses each clause that would have no effect. `options` reads its `WITH`.
//! - `text` prints a table or a view as the statement or the manifest that would make it again.

mod options;
mod read;
mod text;

use datafusion::sql::sqlparser::ast::{ColumnDef, DataType, Statement as Sql};
use dorsal_model::{TableOptions, ViewDefinition};

pub(crate) use self::read::{if_exists, read};
pub use self::text::{MANIFEST_COLUMN, STATEMENT_COLUMN};
pub(crate) use self::text::{holder_rows, table_manifest, table_statement, view_manifest, view_statement};
use crate::Action;
use crate::syntax::HistoryVerb;

#[derive(Clone, Debug)]
pub(crate) enum Definition {
    CreateTable(Box<TableStatement>),
    CreateView {
        name: String,
        definition: ViewDefinition,
        if_exists: IfExists,
    },
    /// `DROP` or `TRUNCATE`.
    Remove {
        names: Vec<String>,
        action: Action,
        if_exists: bool,
    },
    Alter {
        name: String,
        alterations: Vec<Alteration>,
        if_exists: bool,
    },
    Show {
        name: String,
        as_manifest: bool,
    },
    History {
        verb: HistoryVerb,
        /// A table or a snapshot.
        name: String,
        /// The query that gives it.
        moment: Option<Box<Sql>>,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct TableStatement {
    pub name: String,
    pub options: TableOptions,
    pub if_exists: IfExists,
    /// The columns that the statement lists, if any.
    pub columns: Vec<ColumnDef>,
    /// The statement as DataFusion can plan it: with its query and its columns' types, and nothing else.
    pub plain: Sql,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum IfExists {
    Fail,
    Keep,
    Replace,
}

/// One part of an `ALTER TABLE`.
#[derive(Clone, Debug)]
pub(crate) enum Alteration {
    AddColumn {
        column: ColumnDef,
        if_not_exists: bool,
    },
    DropColumn {
        name: String,
        if_exists: bool,
    },
    SetType {
        name: String,
        data_type: DataType,
    },
    AllowNull {
        name: String,
    },
    /// It needs neither the planner nor the table's columns.
    Other(Action),
}

impl Definition {
    pub fn gives_rows(&self) -> bool {
        matches!(self, Self::Show { .. } | Self::History { verb: HistoryVerb::Purge, .. })
    }

    /// The tables and views that must exist, apart from those in a query.
    pub fn needed(&self) -> &[String] {
        match self {
            Self::Remove { names, action: Action::Truncate, if_exists: false } => names,
            Self::Alter { name, if_exists: false, .. } | Self::Show { name, .. } => {
                std::slice::from_ref(name)
            }
            _ => &[],
        }
    }

    /// The names that exist afterwards, whether or not they did before.
    pub fn made(&self) -> Vec<&String> {
        match self {
            Self::CreateTable(table) => vec![&table.name],
            Self::CreateView { name, .. } | Self::History { verb: HistoryVerb::Restore, name, .. } => {
                vec![name]
            }
            Self::Alter { alterations, .. } => (alterations.iter())
                .filter_map(
                    |part| if let Alteration::Other(Action::Rename(to)) = part { Some(to) } else { None },
                )
                .collect(),
            Self::Remove { .. } | Self::Show { .. } | Self::History { .. } => Vec::new(),
        }
    }
}
