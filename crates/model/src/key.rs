//! A table's key: the columns by which two rows count as the same row.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Key {
    /// The key's columns. They must include every column of partitionBy, and may not hold NULL.
    #[schemars(length(min = 1, max = 16), inner(length(min = 1, max = 64)))]
    pub columns: Vec<String>,
    /// Which row stays when a key is written again: Last, the new one, or First, the old one. Defaults to Last.
    #[serde(default)]
    pub keep: Keep,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Keep {
    #[default]
    Last,
    First,
}

/// The rows that keep a table from taking a key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KeyViolations {
    /// The rows beyond the first of each key.
    pub duplicate_rows: u64,
    pub null_rows: u64,
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

impl Key {
    /// The name of the last column of [`Self::violations_query`].
    pub const COPIES: &str = "number of rows";

    /// A query for the keys that several rows have, or that have a NULL.
    pub fn violations_query(&self, table: &str) -> String {
        let columns = self.columns.iter().map(|name| quoted(name)).collect::<Vec<_>>().join(", ");
        format!(
            "SELECT {columns}, count(*) AS {} FROM {} GROUP BY {columns} HAVING count(*) > 1 OR {}",
            quoted(Self::COPIES),
            quoted(table),
            self.has_null_condition()
        )
    }

    /// Says why the table does not have the key yet.
    pub fn explain(&self, table: &str, KeyViolations { duplicate_rows, null_rows }: KeyViolations) -> String {
        format!(
            "the key waits: {duplicate_rows} rows repeat another row's key, and {null_rows} have NULL in it. Reads and \
             writes go on without the key. To find the rows, run: {}",
            self.violations_query(table)
        )
    }

    pub fn has_null_condition(&self) -> String {
        self.columns.iter().map(|name| quoted(name) + " IS NULL").collect::<Vec<_>>().join(" OR ")
    }
}
