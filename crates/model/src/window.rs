//! A stream's windows, as users write them. Doc comments here become `kubectl explain`.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::WindowGrid;

const LENGTH_PATTERN: &str = "^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$";
const OFFSET_PATTERN: &str = "^-?([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$";
/// The query sees a row once for each window that it is in.
const MOST_WINDOWS_PER_ROW: i64 = 3600;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Window {
    /// The TIMESTAMP or TIMESTAMPTZ column that has each row's time. The query also gets the
    /// columns window_start and window_end.
    #[schemars(length(min = 1, max = 64))]
    pub column: String,
    /// The length of each window, such as 500ms, 1m or 1h30m.
    #[schemars(length(min = 2, max = 40), regex(pattern = LENGTH_PATTERN))]
    pub size: String,
    /// A window closes when a row arrives whose time is this far past the window's end. Defaults to 0s.
    #[serde(default = "no_lateness")]
    #[schemars(length(min = 2, max = 40), regex(pattern = LENGTH_PATTERN))]
    pub lateness: String,
    /// Open windows are written once the table has had no change for this long. Defaults to 5s.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 2, max = 40), regex(pattern = LENGTH_PATTERN))]
    pub idle: Option<String>,
    /// The time from one window's start to the next. Less than size gives overlapping windows, and more leaves gaps
    /// between them. Defaults to size.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 2, max = 40), regex(pattern = LENGTH_PATTERN))]
    pub slide: Option<String>,
    /// Windows are counted from this long after midnight on 1 January 1970, such as 9h30m or -7h. Defaults to 0s.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 2, max = 40), regex(pattern = OFFSET_PATTERN))]
    pub offset: Option<String>,
    /// The IANA zone whose clock the windows follow. A TIMESTAMP is taken to be in UTC. Defaults to UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: Option<String>,
    /// The query also sees the windows of this much time before each window that it writes, for lag, moving averages
    /// and ASOF JOIN. Defaults to 0s.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 2, max = 40), regex(pattern = LENGTH_PATTERN))]
    pub lookback: Option<String>,
}

fn no_lateness() -> String {
    "0s".into()
}

/// Each error is a message for the user.
impl Window {
    pub fn grid(&self) -> Result<WindowGrid, String> {
        let positive = |field, text| match nanos(field, text)? {
            ..=0 => Err(format!("stream.window.{field} must be longer than nothing")),
            length => Ok(length),
        };
        let (size, slide) =
            (positive("size", &self.size)?, positive("slide", self.slide.as_ref().unwrap_or(&self.size))?);
        let offset = nanos("offset", self.offset.as_deref().unwrap_or("0s"))?;
        let lookback = nanos("lookback", self.lookback.as_deref().unwrap_or("0s"))?;
        let grid = WindowGrid::new(size, slide, offset, self.time_zone.as_deref())?.looking_back(lookback);
        match grid.windows_per_row() {
            ..=MOST_WINDOWS_PER_ROW => Ok(grid),
            _ => Err(format!("stream.window.size may be {MOST_WINDOWS_PER_ROW} times its slide at most")),
        }
    }

    pub fn lateness_nanos(&self) -> Result<i64, String> {
        nanos("lateness", &self.lateness)
    }

    pub fn idle_time(&self) -> Result<Duration, String> {
        Ok(Duration::from_nanos(nanos("idle", self.idle.as_deref().unwrap_or("5s"))?.unsigned_abs()))
    }
}

fn nanos(field: &str, length: &str) -> Result<i64, String> {
    let duration =
        length.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    (duration.ok().and_then(|duration| duration.as_nanos().try_into().ok())).ok_or_else(|| {
        format!("stream.window.{field} is {length:?}; write a length such as 500ms, 1m or 1h30m")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_are_read_in_every_unit() {
        const SECOND: i64 = 1_000_000_000;
        let cases = [("500ms", SECOND / 2), ("0s", 0), ("1m", 60 * SECOND), ("-1h30m", -5400 * SECOND)];
        for (text, expected) in cases.into_iter().chain([("2d1s", 172_801 * SECOND), ("90s", 90 * SECOND)]) {
            assert_eq!(nanos("size", text), Ok(expected), "{text}");
        }
        assert!(nanos("size", "1mo").is_err());
    }
}
