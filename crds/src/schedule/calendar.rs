//! The instants of a cron schedule in a time zone.
//!
//! The pattern is matched against the zone's wall clock, and each match then becomes one instant.

use chrono::NaiveDateTime;
use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::civil::{Date, DateTime};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use crate::fault::Fault;

pub struct Calendar {
    pattern: Cron,
    zone: TimeZone,
}

impl Calendar {
    pub(crate) fn new(schedule: &str, zone: Option<&str>) -> Result<Self, Fault> {
        // CronJob takes 5/15 for 5-59/15, and @midnight for @daily.
        let parser =
            CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true);
        let pattern = parser.build().parse(&schedule.replace("@midnight", "@daily"));
        let pattern = pattern.map_err(|cause| Fault::new("spec.schedule", cause))?;
        let zone = zone.map_or(Ok(TimeZone::UTC), TimeZone::get);
        let calendar = Self { pattern, zone: zone.map_err(|cause| Fault::new("spec.timeZone", cause))? };
        match calendar.next_after(Timestamp::UNIX_EPOCH) {
            Some(_) => Ok(calendar),
            None => Err(Fault::new("spec.schedule", "no such day ever comes")),
        }
    }

    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let mut wall = self.wall(time)?;
        loop {
            wall = self.pattern.find_next_occurrence(&wall, false).ok()?;
            if let Some(next) = Some(self.instant(civil(wall)?)?).filter(|next| *next > time) {
                return Some(next);
            }
        }
    }

    /// The last one that is not after `time`.
    pub fn latest(&self, time: Timestamp) -> Option<Timestamp> {
        let wall = self.pattern.find_previous_occurrence(&self.wall(time)?, true).ok()?;
        // In a repeated hour, later times on the clock have passed already.
        let onward = std::iter::successors(self.instant(civil(wall)?), |&found| self.next_after(found));
        onward.take_while(|found| *found <= time).last()
    }

    pub fn date(&self, time: Timestamp) -> Date {
        self.zone.to_datetime(time).date()
    }

    /// Reads a time as a user writes it. One with no offset is on the zone's clock.
    pub fn read(&self, text: &str) -> Option<Timestamp> {
        text.parse().ok().or_else(|| self.instant(text.parse().ok()?))
    }

    /// The same for the end of a span, where a date stands for all of its day.
    pub fn read_end(&self, text: &str) -> Option<Timestamp> {
        match Date::strptime("%F", text) {
            Ok(day) => self.instant(day.at(23, 59, 59, 0)),
            Err(_) => self.read(text),
        }
    }

    fn instant(&self, wall: DateTime) -> Option<Timestamp> {
        let candidates = self.zone.to_ambiguous_timestamp(wall);
        let first = candidates.earlier().ok()?;
        match self.zone.to_ambiguous_timestamp(wall).offset() {
            AmbiguousOffset::Gap { .. } => Some(self.zone.following(first).next()?.timestamp()),
            _ => Some(first),
        }
    }

    fn wall(&self, time: Timestamp) -> Option<NaiveDateTime> {
        let shifted = time.checked_add(SignedDuration::from(self.zone.to_offset(time))).ok()?;
        Some(chrono::DateTime::from_timestamp(shifted.as_second(), 0)?.naive_utc())
    }
}

fn civil(wall: NaiveDateTime) -> Option<DateTime> {
    Some(Offset::UTC.to_datetime(Timestamp::from_second(wall.and_utc().timestamp()).ok()?))
}
