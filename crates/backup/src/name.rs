//! A backup's name, which is the second in which it began. So names sort by age.

use std::fmt;

use jiff::civil::DateTime;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

const FORMAT: &str = "%Y%m%dT%H%M%SZ";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name(pub(crate) Timestamp);

impl Name {
    /// A name that comes after `newest`, even if the clock has been set back.
    pub(crate) fn after(newest: Option<Self>, now: Timestamp) -> Self {
        let now = now - SignedDuration::from_nanos(now.subsec_nanosecond().into());
        Self(newest.map_or(now, |newest| now.max(newest.0 + SignedDuration::from_secs(1))))
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        Offset::UTC.to_timestamp(DateTime::strptime(FORMAT, text).ok()?).ok().map(Self)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.strftime(FORMAT).fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_name_is_later_than_the_newest() {
        let (now, newest) = ("2026-03-02T02:00:00.7Z".parse().unwrap(), Name::parse("20260302T020005Z"));
        assert_eq!(
            [None, newest].map(|newest| Name::after(newest, now).to_string()),
            ["20260302T020000Z", "20260302T020006Z"]
        );
    }
}
