//! Which partition a row belongs to, and which slot a partition belongs to.
//!
//! Keys and the bucket hash are part of the stored format: golden tests pin them.

use std::collections::HashMap;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::scalar::{EPOCH, NANOS_PER_DAY, civil};
use crate::{Column, ColumnType, Level, LevelType, Scalar, Slot, TimeUnit};

/// One part for each level: the value itself, or the number of its unit, bucket, range or list. In a table that is
/// [partitioned by rows](crate::TableDefinition::partition_rows), the only part is the partition's number.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PartitionKey(pub Vec<Scalar<'static>>);

/// A table's levels, checked and ready to apply.
#[derive(Debug)]
pub struct Partitioner {
    pub(crate) levels: Vec<Divider>,
}

#[derive(Debug)]
pub(crate) struct Divider {
    index: usize,
    column: Column,
    rule: Rule,
}

#[derive(Debug, PartialEq)]
enum Rule {
    Value,
    Calendar(TimeUnit, TimeZone),
    Hash(u32),
    Range(Vec<Scalar<'static>>),
    List(HashMap<Scalar<'static>, usize>),
}

/// A field of a level, and what is wrong with it.
type Fault = (&'static str, String);

impl Partitioner {
    /// The position in the table of each level's column.
    pub fn columns(&self) -> impl Iterator<Item = usize> {
        self.levels.iter().map(|level| level.index)
    }

    /// The key's part at `level` for a row with `value`, or `None` if no partition takes it.
    pub fn part<'a>(&self, level: usize, value: Scalar<'a>) -> Option<Scalar<'a>> {
        let Divider { column, rule, .. } = &self.levels[level];
        let number = match rule {
            Rule::Value => return Some(value),
            Rule::Calendar(unit, zone) => unit_number(&value, column.column_type, *unit, zone)?,
            Rule::Hash(buckets) => (hash(&value) % u64::from(*buckets)).into(),
            Rule::Range(bounds) => {
                let reached = bounds.partition_point(|bound| *bound <= value);
                (1..bounds.len()).contains(&reached).then(|| reached as i128 - 1)?
            }
            Rule::List(lists) => *lists.get(&value)? as i128,
        };
        Some(Scalar::Int(number))
    }

    /// Whether some value fits no partition.
    pub fn may_refuse(&self) -> bool {
        self.levels.iter().any(|level| !matches!(level.rule, Rule::Value | Rule::Hash(_)))
    }

    /// Whether the partition `key` can hold a row that has `value` in the column at `column`.
    pub fn may_hold(&self, key: &PartitionKey, column: usize, value: &Scalar<'_>) -> bool {
        let parts = self.levels.iter().zip(&key.0).enumerate();
        parts
            .filter(|&(at, (level, _))| level.index == column && self.is_stable(at))
            .all(|(level, (_, part))| self.part(level, value.clone()).as_ref() == Some(part))
    }

    /// Whether a value always maps to the same key part at `level`. That is not so for a time zone other than UTC,
    /// whose rules can change after rows are written.
    pub fn is_stable(&self, level: usize) -> bool {
        !matches!(&self.levels[level].rule, Rule::Calendar(_, zone) if *zone != TimeZone::UTC)
    }

    /// Whether `level` of this partitioner and `other_level` of `other` map equal values to equal key parts.
    pub fn divides_like(&self, level: usize, other: &Self, other_level: usize) -> bool {
        self.levels[level].rule == other.levels[other_level].rule
    }

    /// Bounds on a key's first part, given the least and the greatest value of its column. `None` is no bound.
    pub fn first_parts(&self, span: [Option<&Scalar<'static>>; 2]) -> [Option<Scalar<'static>>; 2] {
        let keeps_order = |level: &Divider| !matches!(level.rule, Rule::Hash(_) | Rule::List(_));
        let bounds = self
            .levels
            .first()
            .is_some_and(|level| self.is_stable(0) && (keeps_order(level) || span[0] == span[1]));
        span.map(|value| self.part(0, value.filter(|_| bounds)?.clone()))
    }

    /// The partition's slot in a pool of `slots`. Consecutive buckets or days get consecutive slots.
    pub fn slot(&self, key: &PartitionKey, slots: usize) -> Slot {
        let number = |part: &Scalar<'_>| match part {
            Scalar::Int(int) => int.rem_euclid(slots as i128) as u64,
            other => hash(other) % slots as u64,
        };
        let hashed = self.levels.iter().position(|level| matches!(level.rule, Rule::Hash(_)));
        let sum = match hashed {
            Some(level) => number(&key.0[level]),
            None => key.0.iter().map(number).sum(),
        };
        Slot((sum % slots as u64) as u32)
    }

    /// The key as users see it, such as `trade_date=2024-03-01/symbol=bucket 3`.
    pub fn display(&self, key: &PartitionKey) -> String {
        if self.levels.is_empty() {
            return match key.0[..] {
                [Scalar::Int(number)] => format!("part {number}"),
                _ => "all".into(),
            };
        }
        let parts = self.levels.iter().zip(&key.0).map(|(level, part)| {
            let text = level.display(part).unwrap_or_else(|| part.display(level.column.column_type));
            format!("{}={text}", level.column.name)
        });
        parts.collect::<Vec<_>>().join("/")
    }
}

impl Divider {
    pub(crate) fn new(level: &Level, columns: &[Column]) -> Result<Self, Fault> {
        let index = columns.iter().position(|column| column.name == level.column);
        let index = index.ok_or(("column", format!("the table has no column {:?}", level.column)))?;
        let column = columns[index].clone();
        for (field, set, owner) in [
            ("unit", level.unit.is_some(), LevelType::Value),
            ("buckets", level.buckets.is_some(), LevelType::Hash),
            ("bounds", level.bounds.is_some(), LevelType::Range),
            ("lists", level.lists.is_some(), LevelType::List),
        ] {
            if set && level.level_type != owner {
                return Err((field, format!("only a {owner:?} level has {field}")));
            }
        }
        if level.time_zone.is_some() && level.unit.is_none() {
            return Err(("timeZone", "timeZone needs a unit".into()));
        }
        let rule = match level.level_type {
            LevelType::Value => match level.unit {
                Some(unit) => calendar(unit, level.time_zone.as_deref(), &column)?,
                None => Rule::Value,
            },
            LevelType::Hash => match level.buckets {
                Some(buckets @ 1..) => Rule::Hash(buckets),
                _ => return Err(("buckets", "a Hash level needs at least one bucket".into())),
            },
            LevelType::Range => range(level.bounds.as_deref().unwrap_or_default(), &column)
                .map_err(|cause| ("bounds", cause))?,
            LevelType::List => {
                list(level.lists.as_deref().unwrap_or_default(), &column).map_err(|cause| ("lists", cause))?
            }
        };
        Ok(Self { index, column, rule })
    }

    fn display(&self, part: &Scalar<'_>) -> Option<String> {
        let Scalar::Int(number) = *part else { return None };
        let start = |nanos, format| Some(civil(nanos)?.strftime(format).to_string());
        match &self.rule {
            Rule::Value => None,
            Rule::Calendar(TimeUnit::Hour, _) => start(number * NANOS_PER_DAY / 24, "%FT%H"),
            Rule::Calendar(TimeUnit::Day, _) => start(number * NANOS_PER_DAY, "%F"),
            Rule::Calendar(TimeUnit::Month, _) => {
                Some(format!("{:04}-{:02}", number.div_euclid(12), number.rem_euclid(12) + 1))
            }
            Rule::Calendar(TimeUnit::Year, _) => Some(number.to_string()),
            Rule::Hash(_) => Some(format!("bucket {number}")),
            Rule::List(_) => Some(format!("list {number}")),
            Rule::Range(bounds) => {
                let bound = |at: i128| Some(bounds.get(at as usize)?.display(self.column.column_type));
                Some(format!("[{}, {})", bound(number)?, bound(number + 1)?))
            }
        }
    }
}

fn calendar(unit: TimeUnit, zone: Option<&str>, column: &Column) -> Result<Rule, Fault> {
    let refuse = |field, what| Err((field, format!("{what}, but {} is {}", column.name, column.column_type)));
    match column.column_type {
        ColumnType::Timestamp | ColumnType::TimestampTz => {}
        ColumnType::Date if unit == TimeUnit::Hour => return refuse("unit", "Hour needs a timestamp"),
        ColumnType::Date if zone.is_some() => return refuse("timeZone", "timeZone needs a timestamp"),
        ColumnType::Date => {}
        _ => return refuse("unit", "unit needs a date or a timestamp"),
    }
    let zone = zone.map_or(Ok(TimeZone::UTC), |name| {
        TimeZone::get(name).map_err(|_| ("timeZone", format!("{name:?} is not an IANA time zone")))
    })?;
    Ok(Rule::Calendar(unit, zone))
}

fn value_of(text: &str, column: &Column) -> Result<Scalar<'static>, String> {
    let Column { name, column_type, .. } = column;
    Scalar::parse(text, *column_type).ok_or_else(|| format!("{text:?} is not a {column_type}, as {name} is"))
}

fn range(bounds: &[String], column: &Column) -> Result<Rule, String> {
    if bounds.len() < 2 {
        return Err("a Range level needs at least two bounds".into());
    }
    let values = bounds.iter().map(|text| value_of(text, column)).collect::<Result<Vec<_>, _>>()?;
    match values.windows(2).position(|pair| pair[0] >= pair[1]) {
        Some(at) => Err(format!("bounds must ascend, but {:?} follows {:?}", bounds[at + 1], bounds[at])),
        None => Ok(Rule::Range(values)),
    }
}

fn list(lists: &[Vec<String>], column: &Column) -> Result<Rule, String> {
    if lists.is_empty() {
        return Err("a List level needs at least one list".into());
    }
    let mut numbers = HashMap::new();
    for (number, list) in lists.iter().enumerate() {
        for text in list {
            if *numbers.entry(value_of(text, column)?).or_insert(number) != number {
                return Err(format!("{text:?} is in two lists"));
            }
        }
    }
    Ok(Rule::List(numbers))
}

/// Hours and days count from 1970, months and years from year 0, all on the local clock.
fn unit_number(value: &Scalar<'_>, of: ColumnType, unit: TimeUnit, zone: &TimeZone) -> Option<i128> {
    let Scalar::Int(int) = *value else { return None };
    let nanos = if of == ColumnType::Date { int * NANOS_PER_DAY } else { int };
    let local = zone.to_datetime(Timestamp::from_nanosecond(nanos).ok()?);
    let days = || local.date().duration_since(EPOCH).as_hours() / 24;
    Some(match unit {
        TimeUnit::Hour => (days() * 24 + i64::from(local.hour())).into(),
        TimeUnit::Day => days().into(),
        TimeUnit::Month => i128::from(local.year()) * 12 + i128::from(local.month() - 1),
        TimeUnit::Year => local.year().into(),
    })
}

/// Integers of every width hash alike, so tables that differ only in width are co-located.
fn hash(value: &Scalar<'_>) -> u64 {
    match value {
        Scalar::Int(int) => xxh3_64(&int.to_le_bytes()),
        Scalar::Text(text) => xxh3_64(text.as_bytes()),
        Scalar::Bytes(bytes) => xxh3_64(bytes),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{InvalidTable, TableDefinition};

    fn partitioner(column_type: &str, mut level: Value) -> Result<Partitioner, InvalidTable> {
        level["column"] = json!("k");
        let definition: TableDefinition = serde_json::from_value(json!({
            "columns": [{"name": "k", "type": column_type, "nullable": true}],
            "partitionBy": [level],
            "sortBy": [],
        }))
        .unwrap();
        definition.partitioner()
    }

    fn key_of(column_type: &str, level: Value, value: &str) -> Option<String> {
        let partitioner = partitioner(column_type, level).unwrap();
        let value = Scalar::parse(value, column_type.parse().unwrap()).unwrap();
        Some(partitioner.display(&PartitionKey(vec![partitioner.part(0, value)?])))
    }

    #[test]
    fn the_bucket_hash_never_changes() {
        assert_eq!(hash(&Scalar::Text("AAPL".into())), 0xdfb0_aa5c_25cc_e8c5);
        assert_eq!(hash(&Scalar::Int(-42)), 0x1ae5_49c0_b84c_e953);
    }

    #[test]
    fn units_begin_on_the_local_clock() {
        let key = |unit| {
            let level = json!({"type": "Value", "unit": unit, "timeZone": "America/New_York"});
            key_of("TIMESTAMPTZ", level, "2024-01-01T03:30:00Z").unwrap()
        };
        assert_eq!(
            ["Hour", "Day", "Month", "Year"].map(key),
            ["k=2023-12-31T22", "k=2023-12-31", "k=2023-12", "k=2023"]
        );
    }

    #[test]
    fn times_before_1970_round_down() {
        let level = json!({"type": "Value", "unit": "Day"});
        assert_eq!(key_of("TIMESTAMP", level, "1969-12-31 23:59:59.5").unwrap(), "k=1969-12-31");
    }

    #[test]
    fn a_range_holds_its_low_bound_but_not_its_high_one() {
        let key = |value| key_of("INTEGER", json!({"type": "Range", "bounds": ["0", "100", "500"]}), value);
        assert_eq!(key("0").unwrap(), "k=[0, 100)");
        assert_eq!(key("100").unwrap(), "k=[100, 500)");
        assert_eq!((key("-1"), key("500")), (None, None));
    }

    #[test]
    fn a_value_in_no_list_has_no_partition() {
        let key = |value| key_of("VARCHAR", json!({"type": "List", "lists": [["A", "B"], ["C"]]}), value);
        assert_eq!((key("C").unwrap().as_str(), key("D")), ("k=list 1", None));
    }

    #[test]
    fn consecutive_days_get_consecutive_slots() {
        let days = partitioner("DATE", json!({"type": "Value"})).unwrap();
        let slots = [-1, 0, 1, 8].map(|day| days.slot(&PartitionKey(vec![Scalar::Int(day)]), 8).0);
        assert_eq!(slots, [7, 0, 1, 0]);
    }

    #[test]
    fn a_wrong_level_names_its_field() {
        for (column_type, level, field) in [
            ("INTEGER", json!({"type": "Range", "bounds": ["9", "10", "10"]}), "bounds"),
            ("INTEGER", json!({"type": "Range", "bounds": ["a", "b"]}), "bounds"),
            ("INTEGER", json!({"type": "List", "lists": [["1"], ["01"]]}), "lists"),
            ("INTEGER", json!({"type": "Value", "unit": "Day"}), "unit"),
            ("INTEGER", json!({"type": "Value", "buckets": 2}), "buckets"),
            ("INTEGER", json!({"type": "Hash"}), "buckets"),
            ("DATE", json!({"type": "Value", "unit": "Hour"}), "unit"),
            ("TIMESTAMP", json!({"type": "Value", "unit": "Day", "timeZone": "Mars"}), "timeZone"),
        ] {
            let error = partitioner(column_type, level).unwrap_err();
            assert_eq!(error.field, format!("spec.partitionBy[0].{field}"));
        }
    }
}
