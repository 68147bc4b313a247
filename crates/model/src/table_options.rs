//! The options of `CREATE TABLE`, and the layout that a table gets for those that are left out.

use serde::{Deserialize, Serialize};

use crate::{
    Column, ColumnType, HistoryLength, InvalidTable, Key, Level, LevelType, Retention, TableDefinition,
};

/// A table of a few million rows then has work for a dozen threads, and each subtask is still worth sending.
const PARTITION_ROWS: u32 = 250_000;
const LEAST_BUCKETS: usize = 8;
const BUCKETS_PER_WORKER: usize = 4;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TableOptions {
    pub partition_by: Option<Vec<Level>>,
    pub partition_rows: Option<u32>,
    pub sort_by: Vec<String>,
    pub key: Option<Key>,
    pub replication_factor: Option<usize>,
    pub retention: Option<Retention>,
    pub history: HistoryLength,
}

/// What the commit log keeps for a table that SQL has made, since no resource says it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TableSettings {
    pub creator: String,
    /// `None` stands for two replicas, or one for as long as the pool has one worker.
    pub replication_factor: Option<usize>,
    pub retention: Option<Retention>,
}

impl TableSettings {
    pub fn of(creator: String) -> Self {
        Self { creator, replication_factor: None, retention: None }
    }
}

impl TableOptions {
    /// The checked definition. If the options name no partitioning, the table gets one that spreads it over `workers`.
    pub fn definition(&self, columns: Vec<Column>, workers: usize) -> Result<TableDefinition, InvalidTable> {
        let (partition_by, partition_rows) = match (&self.partition_by, self.partition_rows, &self.key) {
            (None, None, Some(key)) => (Vec::from_iter(hashed_key(key, &columns, workers)), None),
            (None, None, None) => (Vec::new(), Some(PARTITION_ROWS)),
            (levels, rows, _) => (levels.clone().unwrap_or_default(), rows),
        };
        let definition =
            TableDefinition { columns, partition_by, partition_rows, sort_by: self.sort_by.clone() };
        definition.check_limits()?;
        self.key.iter().try_for_each(|key| definition.check_key(key))?;
        definition.partitioner()?;
        self.retention.iter().try_for_each(|retention| definition.check_retention(retention))?;
        Ok(definition)
    }
}

/// All rows of one key must share a partition. A time is the last choice, because queries rarely ask for one exact time.
fn hashed_key(key: &Key, columns: &[Column], workers: usize) -> Option<Level> {
    use ColumnType::{Boolean, Date, Time, Timestamp, TimestampTz};
    let known = key.columns.iter().filter_map(|name| columns.iter().find(|column| column.name == *name));
    let column = known.min_by_key(|column| match column.column_type {
        Boolean => 2,
        Date | Time | Timestamp | TimestampTz => 1,
        _ => 0,
    })?;
    let buckets = LEAST_BUCKETS.max(workers * BUCKETS_PER_WORKER) as u32;
    Some(Level { buckets: Some(buckets), ..Level::new(column.name.clone(), LevelType::Hash) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layout(options: TableOptions) -> (Vec<Level>, Option<u32>) {
        let column = |name: &str, column_type| Column { name: name.into(), column_type, nullable: true };
        let columns = vec![column("ts", ColumnType::Timestamp), column("symbol", ColumnType::Varchar)];
        let definition = options.definition(columns, 3).unwrap();
        (definition.partition_by, definition.partition_rows)
    }

    #[test]
    fn a_table_is_divided_by_arrival_unless_it_has_a_key_or_asks_for_one_partition() {
        assert_eq!(layout(TableOptions::default()), (vec![], Some(PARTITION_ROWS)));
        assert_eq!(layout(TableOptions { partition_by: Some(vec![]), ..Default::default() }), (vec![], None));
        let key = Some(Key { columns: vec!["ts".into(), "symbol".into()], keep: Default::default() });
        let hashed = Level { buckets: Some(12), ..Level::new("symbol".into(), LevelType::Hash) };
        assert_eq!(layout(TableOptions { key, ..Default::default() }), (vec![hashed], None));
    }
}
