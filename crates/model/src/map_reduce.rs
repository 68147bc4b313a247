//! Python that runs beside the data. Doc comments here become `kubectl explain`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MapReduce {
    /// A query. map is called with its rows from each partition.
    #[schemars(length(max = 262144))]
    pub source: String,
    /// Columns of the source. All rows that are equal in them reach the same call of map, in the
    /// order of the table's sortBy, or of the source's ORDER BY if it has one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(min = 1, max = 64)))]
    pub keep_together: Vec<String>,
    /// A module that defines map(table), which gets a pyarrow.Table, and may define reduce(a, b) and
    /// final(value). The Job's parameters are in its global dict `parameters`.
    #[schemars(length(max = 262144))]
    pub python: String,
    /// Makes the Job run in rounds, at most this many. The module must then define initial(), and may define
    /// done(previous, current). map(table, value) gets the initial value, and later that of the round before.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100_000))]
    pub max_iterations: Option<u32>,
    /// A PartitionTable to which the final value, a table, is appended. Without it, that value is
    /// the Job's result.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub into: Option<String>,
    /// A SQL condition. The rows of into that match it are swapped for the new rows, which must all match it.
    /// It may use the Job's parameters.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 65536))]
    pub replace: Option<String>,
}
