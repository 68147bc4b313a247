//! A table's definition, its validity, and the ways in which it may change.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::partition::Divider;
use crate::{Column, ColumnType, HistoryLength, Key, Level, LevelType, Partitioner, Retention};

const LONGEST_TABLE_NAME: usize = 63;

/// The SQL name of the PartitionTable named `resource`.
pub fn sql_name(resource: &str) -> String {
    resource.replace('-', "_")
}

/// The SQL name of a table that a Job names by either of its names.
pub fn table_name(written: &str) -> String {
    sql_name(&written.to_ascii_lowercase())
}

/// The name of the PartitionTable that SQL calls `sql`, if a resource can have such a name.
pub fn resource_name(sql: &str) -> Option<String> {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
    let possible = sql.starts_with(|c: char| c.is_ascii_lowercase()) && sql.chars().all(allowed);
    possible.then(|| sql.replace('_', "-"))
}

/// Checks the name of a table or view that SQL makes. Jobs and resources must be able to name it too.
pub fn check_name(sql: &str) -> Result<(), String> {
    match resource_name(sql).is_some() && !sql.ends_with('_') && sql.len() <= LONGEST_TABLE_NAME {
        true => Ok(()),
        false => Err(format!(
            "a name has up to {LONGEST_TABLE_NAME} lower-case letters, digits and underscores, starts with a letter and \
             does not end in an underscore"
        )),
    }
}

/// A table as its PartitionTable asks for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Table {
    /// The SQL name.
    pub name: String,
    /// Tells this resource from any other that has had its name.
    pub uid: String,
    /// Changes whenever the resource is edited or recreated. A worker's report names the revision that it describes.
    pub revision: String,
    pub definition: TableDefinition,
    pub former_columns: FormerColumns,
    pub replication_factor: usize,
    pub retention: Option<Retention>,
    pub history: HistoryLength,
    /// The key that the table should have. The commit log says which key it has.
    pub key: Option<Key>,
    /// Whether the resource is being deleted, and its rows are to go with it.
    pub dropping: bool,
}

/// What a manifest says of the columns that its table had before.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FormerColumns {
    /// The new name for each old name.
    pub renamed: BTreeMap<String, String>,
    pub dropped: Vec<String>,
}

impl Table {
    /// A table that has no PartitionTable resource.
    pub fn new(name: String, definition: TableDefinition, replication_factor: usize) -> Self {
        let (uid, revision, former_columns, retention, history, key, dropping) = Default::default();
        Self {
            name,
            uid,
            revision,
            definition,
            former_columns,
            replication_factor,
            retention,
            history,
            key,
            dropping,
        }
    }
}

/// All that it takes to make a table again. As JSON it has the fields of a PartitionTable's spec.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TableSpec {
    #[serde(flatten)]
    pub definition: TableDefinition,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<Key>,
    pub replication_factor: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention: Option<Retention>,
    #[serde(default, skip_serializing_if = "HistoryLength::is_default")]
    pub history: HistoryLength,
    /// The user who made the table in SQL. `None` if a manifest declares it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_by: Option<String>,
}

/// The part of a table's spec that its stored rows depend on. Commits record it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TableDefinition {
    pub columns: Vec<Column>,
    pub partition_by: Vec<Level>,
    /// For a table with no levels: a write starts a new partition once the last one has this many rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partition_rows: Option<u32>,
    pub sort_by: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {cause}")]
pub struct InvalidTable {
    pub field: String,
    pub cause: String,
}

fn invalid(field: impl Into<String>, cause: impl Into<String>) -> InvalidTable {
    InvalidTable { field: field.into(), cause: cause.into() }
}

impl TableDefinition {
    pub fn check_retention(&self, Retention { column, .. }: &Retention) -> Result<(), InvalidTable> {
        use ColumnType::{Date, Timestamp, TimestampTz};
        match self.column_index(column).map(|at| self.columns[at].column_type) {
            Some(Date | Timestamp | TimestampTz) => Ok(()),
            _ => Err(invalid(
                "spec.retention",
                format!("the table has no DATE, TIMESTAMP or TIMESTAMPTZ column {column:?}"),
            )),
        }
    }

    pub fn check_key(&self, Key { columns, .. }: &Key) -> Result<(), InvalidTable> {
        let refuse = |cause| Err(invalid("spec.key.columns", cause));
        if self.partition_rows.is_some() {
            return refuse("a table that is partitioned by a number of rows cannot have a key".into());
        } else if !(1..=16).contains(&columns.len()) {
            return refuse("a key has from 1 to 16 columns".into());
        }
        for (at, name) in columns.iter().enumerate() {
            if self.column_index(name).is_none() {
                return refuse(format!("the table has no column {name:?}"));
            } else if columns[..at].contains(name) {
                return refuse(format!("{name:?} is listed twice"));
            }
        }
        match self.partition_by.iter().find(|level| !columns.contains(&level.column)) {
            Some(level) => refuse(format!(
                "the key must include the partition column {:?}, so that all rows of one key are in one partition",
                level.column
            )),
            None => Ok(()),
        }
    }

    /// Checks the sizes that the schema of a PartitionTable allows, for a definition that comes from SQL.
    pub fn check_limits(&self) -> Result<(), InvalidTable> {
        let has_characters = |text: &String, least| (least..=64).contains(&text.chars().count());
        if let Some(Column { name, .. }) = self.columns.iter().find(|column| !has_characters(&column.name, 1))
        {
            return Err(invalid(
                "spec.columns",
                format!("a name has from 1 to 64 characters, unlike {name:?}"),
            ));
        }
        let fits = |values: &Vec<String>, most| {
            (1..=most).contains(&values.len()) && values.iter().all(|value| has_characters(value, 0))
        };
        let level_fits = |Level { buckets, bounds, lists, .. }: &Level| {
            buckets.is_none_or(|buckets| buckets <= 65_536)
                && bounds.iter().all(|bounds| fits(bounds, 1024))
                && lists.iter().all(|lists| lists.len() <= 64 && lists.iter().all(|list| fits(list, 256)))
        };
        let rules = [
            ((1..=1024).contains(&self.columns.len()), "spec.columns", "a table has from 1 to 1,024 columns"),
            (self.partition_by.len() <= 3, "spec.partitionBy", "a table has up to three levels"),
            (self.sort_by.len() <= 16, "spec.sortBy", "a table is sorted by up to 16 columns"),
            (
                self.partition_by.iter().all(level_fits),
                "spec.partitionBy",
                "a level has up to 65,536 buckets, 1,024 bounds, or 64 lists of 256 values, and a value up to 64 characters",
            ),
        ];
        rules
            .into_iter()
            .find(|(holds, ..)| !holds)
            .map_or(Ok(()), |(_, field, rule)| Err(invalid(field, rule)))
    }

    pub fn column_index(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name)
    }

    /// Checks the whole definition, and prepares its levels for use.
    pub fn partitioner(&self) -> Result<Partitioner, InvalidTable> {
        let mut names = HashSet::with_capacity(self.columns.len());
        for (at, Column { name, .. }) in self.columns.iter().enumerate() {
            if !names.insert(name) {
                return Err(invalid(format!("spec.columns[{at}].name"), format!("{name:?} is used twice")));
            }
        }
        if let Some(name) = self.sort_by.iter().find(|name| self.column_index(name).is_none()) {
            return Err(invalid("spec.sortBy", format!("the table has no column {name:?}")));
        }
        if self.partition_by.iter().filter(|level| level.level_type == LevelType::Hash).count() > 1 {
            return Err(invalid("spec.partitionBy", "at most one level may be a Hash"));
        }
        if self.partition_rows.is_some() && !self.partition_by.is_empty() {
            return Err(invalid(
                "spec.partitionRows",
                "a table is partitioned by rows or by levels, and not by both",
            ));
        }
        let levels = self.partition_by.iter().enumerate().map(|(at, level)| {
            Divider::new(level, &self.columns)
                .map_err(|(field, cause)| invalid(format!("spec.partitionBy[{at}].{field}"), cause))
        });
        Ok(Partitioner { levels: levels.collect::<Result<_, _>>()? })
    }

    /// Checks that rows stored under the definition `earlier` are still valid under this definition.
    pub fn extends(&self, earlier: &Self) -> Result<(), InvalidTable> {
        let appended = self.columns.strip_prefix(earlier.columns.as_slice());
        if !appended.is_some_and(|columns| columns.iter().all(|column| column.nullable)) {
            return Err(invalid("spec.columns", "new columns go at the end, and must be nullable"));
        }
        if self.sort_by != earlier.sort_by {
            return Err(invalid("spec.sortBy", "it cannot change"));
        }
        if self.partition_rows != earlier.partition_rows {
            return Err(invalid("spec.partitionRows", "it cannot change"));
        }
        let mut levels = self.partition_by.iter().zip(&earlier.partition_by);
        if self.partition_by.len() != earlier.partition_by.len()
            || !levels.all(|(now, before)| now.extends(before))
        {
            return Err(invalid("spec.partitionBy", "the only change allowed is to append bounds or lists"));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn definition(columns: &[(&str, bool)], bounds: &[&str]) -> TableDefinition {
        let columns: Vec<_> = columns
            .iter()
            .map(|(name, nullable)| json!({"name": name, "type": "INTEGER", "nullable": nullable}))
            .collect();
        let levels = json!([{"column": "a", "type": "Range", "bounds": bounds}]);
        serde_json::from_value(json!({"columns": columns, "partitionBy": levels, "sortBy": []})).unwrap()
    }

    #[test]
    fn only_appending_keeps_stored_rows_valid() {
        let stored = definition(&[("a", true)], &["0", "9"]);
        let refused = |changed: TableDefinition| changed.extends(&stored).err().map(|error| error.field);
        assert_eq!(refused(definition(&[("a", true), ("b", true)], &["0", "9", "20"])), None);
        assert_eq!(refused(definition(&[("a", true), ("b", false)], &["0", "9"])).unwrap(), "spec.columns");
        assert_eq!(refused(definition(&[("b", true), ("a", true)], &["0", "9"])).unwrap(), "spec.columns");
        assert_eq!(refused(definition(&[("a", true)], &["0", "5", "9"])).unwrap(), "spec.partitionBy");
    }

    #[test]
    fn only_some_sql_names_can_be_resources() {
        assert_eq!(resource_name("daily_bars2").unwrap(), "daily-bars2");
        assert_eq!((resource_name("Trades"), resource_name("a.csv")), (None, None));
    }
}
