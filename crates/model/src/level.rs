//! One level of `partitionBy`, as users write it. Doc comments here become `kubectl explain`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One way of dividing the rows. A partition is the rows that agree at every level.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Level {
    /// The column whose value decides the partition. A row with NULL there fails its write.
    #[schemars(length(min = 1, max = 64))]
    pub column: String,
    /// Value makes a partition for each value, Hash for each bucket, Range for each pair of
    /// neighbouring bounds, and List for each list.
    #[serde(rename = "type")]
    pub level_type: LevelType,
    /// For Value on a date or timestamp: one partition for each Hour, Day, Month or Year.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unit: Option<TimeUnit>,
    /// For a unit on a timestamp: the IANA zone in which units begin. Defaults to UTC.
    /// A TIMESTAMP is then taken to be in UTC.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: Option<String>,
    /// For Hash: the number of buckets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 65536))]
    pub buckets: Option<u32>,
    /// For Range: ascending bounds, as quoted strings. Each partition holds [low, high).
    /// Bounds may be appended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 2, max = 1024), inner(length(max = 64)))]
    pub bounds: Option<Vec<String>>,
    /// For List: the values of each partition, as quoted strings. Lists may be appended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64), inner(length(min = 1, max = 256), inner(length(max = 64))))]
    pub lists: Option<Vec<Vec<String>>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum LevelType {
    Value,
    Hash,
    Range,
    List,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TimeUnit {
    Hour,
    Day,
    Month,
    Year,
}

/// The name of a time zone in the letter case that the API server insists on.
pub fn proper_zone_name(written: &str) -> Option<String> {
    Some(jiff::tz::TimeZone::get(written).ok()?.iana_name()?.into())
}

impl Level {
    /// A level that has none of the optional fields.
    pub fn new(column: String, level_type: LevelType) -> Self {
        Self { column, level_type, unit: None, time_zone: None, buckets: None, bounds: None, lists: None }
    }

    /// Whether every row that `earlier` places keeps its partition under this level.
    pub(crate) fn extends(&self, earlier: &Self) -> bool {
        fn appends<T: PartialEq>(now: &Option<Vec<T>>, before: &Option<Vec<T>>) -> bool {
            let (now, before) = (now.as_deref(), before.as_deref());
            now.unwrap_or_default().starts_with(before.unwrap_or_default())
        }
        let fixed = |level: &Self| Self { bounds: None, lists: None, ..level.clone() };
        fixed(self) == fixed(earlier)
            && appends(&self.bounds, &earlier.bounds)
            && appends(&self.lists, &earlier.lists)
    }
}
