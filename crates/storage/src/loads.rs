//! What the commit log keeps about a load that had an id, so that a repeated load can tell whether the rows were
//! deleted.

use std::sync::Arc;

use dorsal_model::{ColumnChange, Scalar, TableDefinition};
use serde::{Deserialize, Serialize};

use crate::Segment;
use crate::segment::{overlap, span};

/// Only this many leading columns get a range, because every worker keeps each load's ranges in memory.
const MOST_COLUMNS: usize = 16;

type Range = (Scalar<'static>, Scalar<'static>);

/// A summary of a load's rows, which can prove that a segment holds none of them.
///
/// If compaction has mixed the load's rows with other rows of similar values, only a scan could tell them apart. Such a
/// segment is assumed to hold rows of the load.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LoadTrace {
    /// The [origins](Segment::origins) of the load's segments. `None` if the load had no rows.
    origins: Option<(u64, u64)>,
    /// For each column, the minimum and maximum over the load's rows, if known.
    ranges: Vec<Option<Range>>,
}

impl LoadTrace {
    pub fn of(segments: &[Arc<Segment>]) -> Self {
        let range = |column: usize| {
            let ranges = segments
                .iter()
                .map(|segment| segment.columns.get(column).filter(|stats| stats.nulls == 0)?.range.clone());
            ranges.collect::<Option<Vec<_>>>()?.into_iter().reduce(span)
        };
        let columns = segments.first().map_or(0, |segment| segment.columns.len().min(MOST_COLUMNS));
        Self { origins: Segment::origins_of(segments), ranges: (0..columns).map(range).collect() }
    }

    /// The trace in a table that had the definition `before`, and has gone through `change`.
    pub fn after(&self, change: &ColumnChange, before: &TableDefinition) -> Self {
        let mut new = self.clone();
        match (change, before.column_index(change.column()).filter(|&at| at < self.ranges.len())) {
            (ColumnChange::Drop(_), Some(at)) => _ = new.ranges.remove(at),
            (ColumnChange::Widen(_), Some(at)) => new.ranges[at] = None,
            _ => {}
        }
        new
    }

    /// The trace without its ranges, which are values from rows.
    pub(crate) fn without_values(&self) -> Self {
        Self { origins: self.origins, ranges: Vec::new() }
    }

    /// Whether the load had rows, and none of them can be in these segments.
    pub(crate) fn is_gone_from<'a>(&self, mut segments: impl Iterator<Item = &'a Arc<Segment>>) -> bool {
        let Some(origins) = &self.origins else { return false };
        !segments.any(|segment| {
            let mut ranges = self.ranges.iter().zip(&segment.columns);
            overlap(origins, &segment.origins())
                && ranges.all(|(own, stats)| {
                    own.as_ref().zip(stats.range.as_ref()).is_none_or(|(a, b)| overlap(a, b))
                })
        })
    }
}
