//! The times for which a ScheduledJob has succeeded. They outlast its runs, for the ScheduledJobs that are after it.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Calendar;

/// Past this many ranges, the oldest are forgotten.
const MOST_RANGES: usize = 100;

/// Times of the schedule that follow each other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TimeRange {
    /// The first time.
    pub from: Time,
    /// The last time.
    pub to: Time,
}

impl TimeRange {
    pub fn overlaps(&self, from: Timestamp, to: Timestamp) -> bool {
        self.from.0 <= to && from <= self.to.0
    }
}

pub(super) fn remember(
    ranges: &mut Vec<TimeRange>,
    times: impl Iterator<Item = Timestamp>,
    calendar: &Calendar,
) {
    ranges.extend(times.map(|time| TimeRange { from: Time(time), to: Time(time) }));
    ranges.sort_by_key(|range| range.from.0);
    ranges.dedup_by(|next, last| {
        let is_joined = calendar.next_after(last.to.0).is_some_and(|following| next.from.0 <= following);
        if is_joined {
            last.to.0 = last.to.0.max(next.to.0);
        }
        is_joined
    });
    ranges.drain(..ranges.len().saturating_sub(MOST_RANGES));
}
