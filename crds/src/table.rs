//! The PartitionTable resource.

use std::collections::HashSet;

use dorsal_model::{
    Column, FormerColumns, HistoryLength, InvalidTable, Key, Level, Retention, Table, TableDefinition,
    TableSpec, resource_name, sql_name,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{pool, revision};

/// The label of the resources that only show a table made in SQL.
pub const MADE_IN_SQL: &str = "dorsal.dev/made-in-sql";

/// The table's columns and layout. Columns may be appended, widened, renamed and dropped, bounds and lists may be
/// appended, and key, replicationFactor, deletionPolicy, retention and history may change. Everything else is fixed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "dorsal.dev",
    version = "v1alpha1",
    kind = "PartitionTable",
    doc = "A table whose rows are divided into partitions and replicated over a pool's workers. \
           Its SQL name is the resource's name, with - read as _. By default deleting the resource keeps \
           the rows, and applying it again adopts them.",
    namespaced,
    status = "PartitionTableStatus",
    derive = "PartialEq",
    shortname = "ptable",
    category = "dorsal",
    selectable = ".spec.pool",
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].status"#
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].reason"#
    ),
    printcolumn(name = "Rows", type_ = "integer", json_path = ".status.rows"),
    printcolumn(name = "Partitions", type_ = "integer", json_path = ".status.partitions"),
    printcolumn(name = "Replication", type_ = "integer", json_path = ".spec.replicationFactor"),
    printcolumn(name = "Under-replicated", type_ = "integer", json_path = ".status.underReplicated"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Pool", type_ = "string", json_path = ".spec.pool", priority = "1"),
    printcolumn(name = "Unavailable", type_ = "integer", json_path = ".status.unavailable", priority = "1"),
    printcolumn(name = "Bytes", type_ = "integer", json_path = ".status.bytes", priority = "1"),
    printcolumn(name = "History", type_ = "integer", json_path = ".status.historyBytes", priority = "1"),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].message"#,
        priority = "1"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct PartitionTableSpec {
    /// The WorkerPool in this namespace that stores the rows. The pool named default is made
    /// when it is first needed.
    #[serde(default = "pool::default_name")]
    pub pool: String,
    /// The columns, in order. Nullable ones may be appended; earlier rows hold NULL there.
    #[schemars(length(min = 1, max = 1024))]
    pub columns: Vec<ColumnSpec>,
    /// The columns that the table has lost. To drop a column, take it out of columns and name it here. Its values
    /// can be read only as of an earlier time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(min = 1, max = 64)))]
    pub dropped_columns: Vec<String>,
    /// Up to three levels, of which at most one is a Hash. With none, the table is one partition.
    #[serde(default)]
    #[schemars(length(max = 3))]
    pub partition_by: Vec<Level>,
    /// For a table with no partitionBy and no key: a new partition starts after about this many rows, in their order of
    /// arrival. This spreads a table over the pool when no column suits.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1000, max = 1_000_000_000))]
    pub partition_rows: Option<u32>,
    /// The columns by which each file of a partition is sorted. Ties keep their order of arrival.
    #[serde(default)]
    #[schemars(length(max = 16), inner(length(min = 1, max = 64)))]
    pub sort_by: Vec<String>,
    /// With a key, the table has one row for each value of the key's columns, however often that is written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<Key>,
    /// How many workers hold each partition, from 1 to 5. Defaults to 2.
    #[serde(default = "default_replication_factor")]
    #[schemars(range(min = 1, max = pool::MAX_REPLICATION_FACTOR))]
    pub replication_factor: usize,
    /// What deleting this resource does to the rows. Retain keeps them, and applying the table
    /// again adopts them. Delete drops the table, which RESTORE TABLE can undo within its history. Defaults to Retain.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,
    /// Deletes old rows, soon after midnight in UTC and whenever such rows are written. By default
    /// all rows are kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention: Option<Retention>,
    /// For how long the table can be read as it was, and restored, such as 90m or 7d. Removed rows take space for that
    /// long. With 0s they go at once. Defaults to 24h.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 30))]
    pub history: Option<String>,
    /// Only the operator sets it, on a resource named TABLE.POOL that shows a table made in SQL. It is the user who made
    /// the table. Editing or deleting such a resource does nothing to the table.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_by: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    #[default]
    Retain,
    Delete,
}

fn default_replication_factor() -> usize {
    2
}

/// One column of the table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ColumnSpec {
    /// The column's name. In SQL, a name with capitals or spaces needs double quotes.
    #[schemars(length(min = 1, max = 64))]
    pub name: String,
    /// BOOLEAN, SMALLINT, INTEGER, BIGINT, REAL, DOUBLE, DECIMAL(p,s), VARCHAR, BYTEA, DATE, TIME,
    /// TIMESTAMP or TIMESTAMPTZ, in any letter case. Times have nanoseconds. A number's type may change to one
    /// that holds all its values.
    #[serde(rename = "type")]
    #[schemars(length(max = 32))]
    pub column_type: String,
    /// Whether the column may hold NULL. Defaults to true.
    #[serde(default = "default_nullable")]
    pub nullable: bool,
    /// The name that the column had before. The column keeps its place and its values.
    #[serde(rename = "renamedFrom", skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub renamed_from: Option<String>,
}

fn default_nullable() -> bool {
    true
}

/// What the workers report about the table. The counts stay as they were while no worker answers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PartitionTableStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,
    /// Ready is true when the table can be read and written. Otherwise Reconciling or Stalled is.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The number of committed rows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<u64>,
    /// The size of one copy of the table on disk, in bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    /// The size of one copy of the files that only the table's history needs, in bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history_bytes: Option<u64>,
    /// The number of partitions that have rows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partitions: Option<u64>,
    /// Partitions with fewer replicas than replicationFactor. A silent worker's replicas count
    /// until the pool's repairAfterSeconds have passed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub under_replicated: Option<u64>,
    /// Partitions that no answering worker holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unavailable: Option<u64>,
    /// While duplicates keep the table from taking its key: the rows beyond the first of each key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duplicate_rows: Option<u64>,
    /// What each worker held when it last answered.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub workers: Vec<TableWorker>,
}

/// One worker's share of the table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TableWorker {
    /// The pod's name.
    pub name: String,
    /// The number of partitions of which it has a whole copy.
    pub replicas: u64,
    /// The size of its copies on disk, in bytes.
    pub bytes: u64,
}

impl PartitionTable {
    /// The resource for the table of this SQL name. If SQL has made the table, the resource's name has the pool's too, so
    /// it clashes with no manifest and with no other pool's table.
    pub fn describing(table: &str, pool: &str, spec: TableSpec) -> Self {
        let TableSpec { definition, key, replication_factor, retention, history, created_by } = spec;
        let TableDefinition { columns, partition_by, partition_rows, sort_by } = definition;
        let columns = columns.into_iter().map(|Column { name, column_type, nullable }| ColumnSpec {
            name,
            column_type: column_type.into(),
            nullable,
            renamed_from: None,
        });
        let mut resource = Self::new(
            &resource_name(table).unwrap_or_default(),
            PartitionTableSpec {
                pool: pool.into(),
                columns: columns.collect(),
                dropped_columns: Vec::new(),
                deletion_policy: DeletionPolicy::Retain,
                partition_by,
                partition_rows,
                sort_by,
                key,
                replication_factor,
                retention,
                history: (!history.is_default()).then(|| history.to_string()),
                created_by,
            },
        );
        if resource.is_made_in_sql() {
            resource.metadata.name = Some(format!("{}.{pool}", resource.name_any()));
            resource.labels_mut().insert(MADE_IN_SQL.into(), "true".into());
        }
        resource
    }

    /// Whether the resource only shows a table, and declares none.
    pub fn is_made_in_sql(&self) -> bool {
        self.spec.created_by.is_some()
    }

    pub fn sql_name(&self) -> String {
        sql_name(self.name_any().split('.').next().unwrap_or_default())
    }

    /// The table that this resource asks for, checked in full.
    pub fn table(&self) -> Result<Table, InvalidTable> {
        let columns = self.spec.columns.iter().enumerate().map(|(at, column)| {
            let column_type = (column.column_type.parse())
                .map_err(|cause| InvalidTable { field: format!("spec.columns[{at}].type"), cause })?;
            Ok(Column { name: column.name.clone(), column_type, nullable: column.nullable })
        });
        let definition = TableDefinition {
            columns: columns.collect::<Result<_, _>>()?,
            partition_by: self.spec.partition_by.clone(),
            partition_rows: self.spec.partition_rows,
            sort_by: self.spec.sort_by.clone(),
        };
        definition.partitioner()?;
        self.spec.retention.iter().try_for_each(|retention| definition.check_retention(retention))?;
        self.spec.key.iter().try_for_each(|key| definition.check_key(key))?;
        let history = self.spec.history.as_deref().map_or(Ok(HistoryLength::DEFAULT), str::parse);
        Ok(Table {
            history: history.map_err(|cause| InvalidTable { field: "spec.history".into(), cause })?,
            key: self.spec.key.clone(),
            name: self.sql_name(),
            former_columns: self.former_columns()?,
            uid: self.uid().unwrap_or_default(),
            dropping: self.metadata.deletion_timestamp.is_some()
                && self.spec.deletion_policy == DeletionPolicy::Delete,
            revision: self.revision(),
            definition,
            replication_factor: self.spec.replication_factor,
            retention: self.spec.retention.clone(),
        })
    }

    /// Changes with every edit of the spec, and when the resource is made anew.
    pub fn revision(&self) -> String {
        revision(&self.metadata)
    }

    /// A former name may have only one meaning, or the next worker to read the spec could take it for another column.
    fn former_columns(&self) -> Result<FormerColumns, InvalidTable> {
        let (columns, dropped) = (&self.spec.columns, self.spec.dropped_columns.clone());
        let renamed = columns.iter().filter_map(|column| Some((column.renamed_from.as_ref()?, &column.name)));
        let mut names: HashSet<_> = columns.iter().map(|column| &column.name).collect();
        if let Some(name) =
            renamed.clone().map(|(old, _)| old).chain(&dropped).find(|name| !names.insert(*name))
        {
            let cause =
                format!("{name:?} is named twice among the columns, their renamedFrom and droppedColumns");
            return Err(InvalidTable { field: "spec.columns".into(), cause });
        }
        Ok(FormerColumns { renamed: renamed.map(|(old, new)| (old.clone(), new.clone())).collect(), dropped })
    }
}
