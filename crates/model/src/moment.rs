//! How users name an earlier state of a table.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

use crate::check_name;

/// What `AS OF` refers to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Moment {
    /// Just after the commit with this sequence number.
    Commit(u64),
    Time(Timestamp),
    /// The name of a snapshot.
    Snapshot(String),
}

/// A time without an offset is in UTC, and a date stands for its midnight.
impl FromStr for Moment {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        let (text, name) = (written.trim(), written.trim().to_ascii_lowercase());
        // A `DateTime` would overlook a zone in square brackets.
        let in_utc =
            || Offset::UTC.to_timestamp(text.parse::<DateTime>().ok().filter(|_| !text.contains('['))?).ok();
        if let Ok(sequence) = text.parse() {
            Ok(Self::Commit(sequence))
        } else if check_name(&name).is_ok() {
            Ok(Self::Snapshot(name))
        } else {
            text.parse().ok().or_else(in_utc).map(Self::Time).ok_or_else(|| {
                format!(
                    "{written:?} is neither a time such as 2026-03-02T09:30:00Z, nor a commit's sequence number, nor a \
                     snapshot's name"
                )
            })
        }
    }
}

impl Moment {
    /// The text that reads back as this moment.
    pub fn as_written(&self) -> String {
        match self {
            Self::Commit(sequence) => sequence.to_string(),
            Self::Time(time) => time.to_string(),
            Self::Snapshot(name) => name.clone(),
        }
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Commit(sequence) => write!(f, "commit {sequence}"),
            Self::Time(time) => time.fmt(f),
            Self::Snapshot(name) => write!(f, "snapshot {name}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_is_a_number_a_name_or_a_time() {
        let read = |text: &str| text.parse::<Moment>().map(|moment| moment.to_string()).ok();
        for (text, moment) in [
            ("42", "commit 42"),
            (" Month_End ", "snapshot month_end"),
            ("2026-03-02", "2026-03-02T00:00:00Z"),
            ("2026-03-02 09:30", "2026-03-02T09:30:00Z"),
            ("2026-03-02T09:30:00.5-05:00", "2026-03-02T14:30:00.5Z"),
            ("2026-03-02 09:30:00Z", "2026-03-02T09:30:00Z"),
        ] {
            assert_eq!(read(text).as_deref(), Some(moment), "{text}");
        }
        for text in ["", "-1", "1.5", "2026-13-01", "month end", "2026-03-02T09:30[America/New_York]"] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
