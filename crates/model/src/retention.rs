//! How long a table keeps its rows. Doc comments here become `kubectl explain`.

use jiff::civil::Date;
use jiff::tz::Offset;
use jiff::{Span, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Retention {
    /// A DATE, TIMESTAMP or TIMESTAMPTZ column. A row with NULL there is kept.
    #[schemars(length(min = 1, max = 64))]
    pub column: String,
    /// The whole days before today, in UTC, whose rows are kept. Older rows are deleted.
    #[schemars(range(min = 1, max = 36500))]
    pub days: u32,
}

impl Retention {
    pub fn first_day_kept(&self, now: Timestamp) -> Option<Date> {
        Offset::UTC.to_datetime(now).date().checked_sub(Span::new().try_days(self.days).ok()?).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_moves_at_midnight_in_utc() {
        let retention = Retention { column: "day".into(), days: 2 };
        let first = |now: &str| retention.first_day_kept(now.parse().unwrap()).unwrap().to_string();
        assert_eq!(first("2024-03-01T23:59:59Z"), "2024-02-28");
        assert_eq!(first("2024-03-02T00:00:00Z"), "2024-02-29");
    }
}
