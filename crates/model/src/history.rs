//! For how long a table's earlier states are kept.

use std::fmt;
use std::str::FromStr;

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use serde::{Deserialize, Serialize};

/// For how long a table's earlier states can be read. It is written like `24h` or `7d`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct HistoryLength {
    seconds: u32,
}

const HOUR: u32 = 3600;
const DAY: u32 = 24 * HOUR;

impl HistoryLength {
    pub const NONE: Self = Self { seconds: 0 };
    pub const DEFAULT: Self = Self { seconds: DAY };
    const LONGEST: Self = Self { seconds: 9999 * DAY };

    pub fn is_default(&self) -> bool {
        *self == Self::DEFAULT
    }

    /// The earliest time that is to be kept at `now`.
    pub fn start(self, now: Timestamp) -> Timestamp {
        now - SignedDuration::from_secs(self.seconds.into())
    }
}

impl Default for HistoryLength {
    fn default() -> Self {
        Self::DEFAULT
    }
}

impl FromStr for HistoryLength {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let length =
            text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
        let seconds = length.ok().filter(|length| length.subsec_nanos() == 0).map(|length| length.as_secs());
        let length = seconds.and_then(|seconds| seconds.try_into().ok()).map(|seconds| Self { seconds });
        (length.filter(|length| *length <= Self::LONGEST)).ok_or_else(|| {
            format!("{text:?} is not a length of time from 0s to 9999d, such as 90m, 24h or 7d")
        })
    }
}

impl fmt::Display for HistoryLength {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.seconds;
        if seconds <= DAY && seconds.is_multiple_of(HOUR) {
            return if seconds == 0 { f.write_str("0s") } else { write!(f, "{}h", seconds / HOUR) };
        }
        let parts = [
            (seconds / DAY, 'd'),
            (seconds % DAY / HOUR, 'h'),
            (seconds % HOUR / 60, 'm'),
            (seconds % 60, 's'),
        ];
        parts
            .into_iter()
            .filter(|(count, _)| *count > 0)
            .try_for_each(|(count, unit)| write!(f, "{count}{unit}"))
    }
}

impl From<HistoryLength> for String {
    fn from(length: HistoryLength) -> Self {
        length.to_string()
    }
}

impl TryFrom<String> for HistoryLength {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_length_is_shown_as_users_write_it() {
        let shown = |text: &str| text.parse::<HistoryLength>().map(String::from).ok();
        for (text, length) in
            [("0s", "0s"), ("1d", "24h"), ("168h", "7d"), ("90m", "1h30m"), ("2 days", "2d")]
        {
            assert_eq!(shown(text).as_deref(), Some(length));
        }
        assert_eq!(["", "7", "-1h", "1mo", "5ms", "10000d"].map(shown), [const { None }; 6]);
    }
}
