//! Where a stream's windows start and end. A window is known by its start, and all times are nanoseconds since 1970.
//!
//! Windows are evenly spaced on the zone's clock, so a day has 23 or 25 hours when that clock changes. A bound that the
//! clock skips is the moment of the change, and a bound that it repeats is the first of the two. Windows that start every
//! hour or more often keep their length instead, or the repeated hour would all fall into one of them.

use std::ops::Range;

use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

const SECOND: i128 = 1_000_000_000;
const HOUR: i64 = 3_600_000_000_000;
/// Windows that keep their length are aligned with the zone's clock as it was at the start of 2024.
const ALIGNED_AT: Timestamp = Timestamp::constant(1_704_067_200, 0);

#[derive(Clone, Debug, PartialEq)]
pub struct WindowGrid {
    pub size: i64,
    pub slide: i64,
    /// A time on the grid's clock at which a window starts.
    pub offset: i64,
    pub lookback: i64,
    /// `None` if the grid's clock is UTC.
    zone: Option<TimeZone>,
}

impl WindowGrid {
    /// `size` and `slide` must be positive.
    pub fn new(size: i64, slide: i64, mut offset: i64, zone: Option<&str>) -> Result<Self, String> {
        let find = |name| {
            TimeZone::get(name).map_err(|_| {
                format!("stream.window.timeZone is {name:?}; write an IANA zone such as America/New_York")
            })
        };
        let mut zone = zone.map(find).transpose()?;
        if let Some(zone) = zone.take_if(|_| slide <= HOUR) {
            offset -= nanos(zone.to_offset(ALIGNED_AT)) as i64;
        }
        Ok(Self { size, slide, offset: offset.rem_euclid(slide), lookback: 0, zone })
    }

    pub fn looking_back(self, lookback: i64) -> Self {
        Self { lookback, ..self }
    }

    /// The zone whose clock changes move the bounds, if there is one.
    pub fn zone_name(&self) -> Option<&str> {
        self.zone.as_ref()?.iana_name()
    }

    /// The most windows that one row can be in.
    pub fn windows_per_row(&self) -> i64 {
        (self.size - 1) / self.slide + 1
    }

    /// The moment that is `shift` later on the grid's clock than the last start at or before `time`.
    pub fn bound(&self, time: i64, shift: i64) -> i64 {
        clamp(self.moment(self.last_mark(time, 0) + i128::from(shift)))
    }

    pub fn end(&self, start: i64) -> i64 {
        self.bound(start, self.size)
    }

    /// The first start at or after `time`.
    pub fn start_from(&self, time: i64) -> i64 {
        time.checked_sub(1).map_or(time, |before| self.bound(before, self.slide))
    }

    /// The first window that has not ended by `time`.
    pub fn first_open(&self, time: i64) -> i64 {
        clamp(self.moment(self.last_mark(time, self.size) + i128::from(self.slide - self.size)))
    }

    /// The first window that the query sees when it computes the window `start`.
    pub fn visible_from(&self, start: i64) -> i64 {
        if self.lookback == 0 { start } else { self.first_open(start.saturating_sub(self.lookback)) }
    }

    /// The windows whose output depends on the rows of the window `start`.
    pub fn dependants(&self, start: i64) -> Range<i64> {
        match self.lookback {
            0 => start..self.bound(start, self.slide),
            lookback => start..self.start_from(self.end(start).saturating_add(lookback)),
        }
    }

    /// The windows whose output may depend on rows with times from `least` to `greatest`.
    pub fn touched(&self, least: i64, greatest: i64) -> Range<i64> {
        self.first_open(least)..self.dependants(self.bound(greatest, 0)).end
    }

    /// The last reading of the clock up to `time` that is `shift` after some window's start.
    fn last_mark(&self, time: i64, shift: i64) -> i128 {
        let (time, slide) = (i128::from(time), i128::from(self.slide));
        let reading = time + self.zone.as_ref().map_or(0, |zone| nanos(zone.to_offset(timestamp(time))));
        let mut mark = reading - (reading - i128::from(self.offset) - i128::from(shift)).rem_euclid(slide);
        // In a repeated hour, the clock has shown later readings already.
        while self.moment(mark + slide) <= time {
            mark += slide;
        }
        mark
    }

    /// When the clock first shows this reading, or a later one.
    fn moment(&self, reading: i128) -> i128 {
        let Some(zone) = &self.zone else { return reading };
        match zone.to_ambiguous_timestamp(Offset::UTC.to_datetime(timestamp(reading))).offset() {
            AmbiguousOffset::Unambiguous { offset } | AmbiguousOffset::Fold { before: offset, .. } => {
                reading - nanos(offset)
            }
            AmbiguousOffset::Gap { before, after } => {
                (zone.following(timestamp(reading - nanos(after))).next())
                    .map_or(reading - nanos(before), |change| change.timestamp().as_nanosecond())
            }
        }
    }
}

fn nanos(offset: Offset) -> i128 {
    i128::from(offset.seconds()) * SECOND
}

fn timestamp(nanos: i128) -> Timestamp {
    Timestamp::from_nanosecond(nanos).expect("a few times the range of an i64 is within the calendar")
}

fn clamp(time: i128) -> i64 {
    time.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: i64 = HOUR / 60;

    fn at(time: &str) -> i64 {
        format!("{time}:00Z").parse::<Timestamp>().unwrap().as_nanosecond() as i64
    }

    fn grid(minutes: [i64; 3], zone: &str) -> WindowGrid {
        let [size, slide, offset] = minutes.map(|minutes| minutes * MINUTE);
        WindowGrid::new(size, slide, offset, Some(zone)).unwrap()
    }

    #[test]
    fn windows_follow_the_zones_clock_across_its_changes() {
        for (minutes, zone, [time, start, end]) in [
            (
                [1440, 1440, 0],
                "America/New_York",
                ["2024-03-10T12:00", "2024-03-10T05:00", "2024-03-11T04:00"],
            ),
            (
                [1440, 1440, -420],
                "America/New_York",
                ["2024-11-03T06:30", "2024-11-02T21:00", "2024-11-03T22:00"],
            ),
            (
                [390, 1440, 570],
                "America/New_York",
                ["2024-03-11T14:00", "2024-03-11T13:30", "2024-03-11T20:00"],
            ),
            (
                [1440, 1440, 150],
                "America/New_York",
                ["2024-03-10T07:10", "2024-03-10T07:00", "2024-03-11T06:30"],
            ),
            (
                [1440, 1440, 90],
                "America/New_York",
                ["2024-11-03T06:10", "2024-11-03T05:30", "2024-11-04T06:30"],
            ),
            ([60, 60, 0], "America/New_York", ["2024-11-03T06:10", "2024-11-03T06:00", "2024-11-03T07:00"]),
            ([60, 60, 0], "Asia/Kolkata", ["2024-06-01T06:10", "2024-06-01T05:30", "2024-06-01T06:30"]),
            ([1440, 1440, 0], "UTC", ["1969-12-31T06:10", "1969-12-31T00:00", "1970-01-01T00:00"]),
        ] {
            let grid = grid(minutes, zone);
            let found = grid.bound(at(time), 0);
            assert_eq!(
                [found, grid.first_open(at(time)), grid.end(found)],
                [at(start), at(start), at(end)],
                "{time}"
            );
        }
    }

    #[test]
    fn a_row_touches_the_windows_that_hold_it_and_those_that_look_back_at_them() {
        let touched = |grid: WindowGrid| {
            let Range { start, end } = grid.touched(21 * MINUTE, 21 * MINUTE);
            start / MINUTE..end / MINUTE
        };
        assert_eq!(touched(grid([5, 5, 0], "UTC")), 20..25);
        assert_eq!(touched(grid([15, 5, 0], "UTC")), 10..25);
        assert_eq!(touched(grid([5, 5, 0], "UTC").looking_back(6 * MINUTE)), 20..35);
        assert!(touched(grid([1, 5, 0], "UTC")).is_empty());
    }

    #[test]
    fn the_ends_of_time_do_not_overflow() {
        let grid = grid([1440, 1440, 0], "Asia/Tokyo").looking_back(HOUR);
        assert_eq!(grid.touched(i64::MIN, i64::MAX), i64::MIN..i64::MAX);
    }
}
