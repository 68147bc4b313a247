//! Time buckets of a fixed width, on the clocks of a time zone.
//!
//! A bucket starts whenever the zone's clocks show a time on the grid, or jump over one. So a later time never has an
//! earlier bucket. When the clocks go back, an hour has its buckets twice, and a day is one bucket of 25 hours.

use arrow::array::timezone::Tz;
use chrono::{DateTime, Datelike, NaiveDate, NaiveTime, Offset, TimeZone};

use super::intervals::DAY_NANOS;

pub(super) const DAY: i64 = DAY_NANOS as i64;
const SECOND: i64 = 1_000_000_000;

#[derive(Clone, Copy)]
pub(super) enum Width {
    Months(i32),
    Nanos(i64),
}

/// All times are nanoseconds since 1970. A method gives `None` if a time is outside their range.
pub(super) struct Grid {
    pub width: Width,
    /// A local time at which a bucket starts.
    pub origin: i64,
    pub zone: Option<Tz>,
}

/// The number of months from the year zero.
pub(super) fn month_of(time: i64) -> i32 {
    let date = DateTime::from_timestamp_nanos(time);
    date.year() * 12 + date.month0() as i32
}

pub(super) fn start_of_month(month: i32) -> Option<i64> {
    let date = NaiveDate::from_ymd_opt(month.div_euclid(12), month.rem_euclid(12) as u32 + 1, 1)?;
    date.and_time(NaiveTime::MIN).and_utc().timestamp_nanos_opt()
}

impl Grid {
    /// The start of the bucket that holds `time`.
    pub fn floor(&self, time: i64) -> Option<i64> {
        if self.zone.is_none() {
            return self.local_floor(time);
        }
        let (offset, local) = (self.offset(time), self.local_floor(time)?);
        let mut start = local.checked_sub(offset)?;
        if self.offset(start) != offset {
            start = self.change_of_clocks(start, time);
        } else if self.least_width() < DAY {
            return Some(start);
        }
        let before = start.checked_sub(1)?;
        if self.local_floor(before)? < self.local_floor(start)? { Some(start) } else { self.floor(before) }
    }

    /// As [`Self::floor`]. It needs no division if `time` is in the bucket that starts at `known`, or in the one before.
    pub fn floor_near(&self, time: i64, known: Option<i64>) -> Option<i64> {
        match (self.width, known.filter(|_| self.zone.is_none())) {
            (Width::Nanos(width), Some(start)) if time.abs_diff(start) < width.unsigned_abs() => {
                start.checked_sub(if time < start { width } else { 0 })
            }
            _ => self.floor(time),
        }
    }

    /// The starts of the buckets that overlap the times from `from` up to, but not including, `to`, latest first.
    pub fn descending(&self, from: i64, to: i64) -> impl Iterator<Item = i64> {
        let before = move |end: i64, known| (end > from).then(|| self.floor_near(end - 1, known)).flatten();
        std::iter::successors(before(to, None), move |&start| before(start, Some(start)))
    }

    pub fn least_width(&self) -> i64 {
        match self.width {
            Width::Months(months) => (28 * DAY).saturating_mul(months.into()),
            Width::Nanos(nanos) => nanos,
        }
    }

    fn offset(&self, time: i64) -> i64 {
        let offset = |zone: &Tz| {
            zone.offset_from_utc_datetime(&DateTime::from_timestamp_nanos(time).naive_utc()).fix()
        };
        self.zone.as_ref().map_or(0, |zone| i64::from(offset(zone).local_minus_utc()) * SECOND)
    }

    /// The last local time on the grid that is not after the local time at `time`.
    fn local_floor(&self, time: i64) -> Option<i64> {
        let local = time.checked_add(self.offset(time))?;
        match self.width {
            Width::Nanos(width) => {
                let distance = local
                    .checked_sub(self.origin)
                    .unwrap_or_else(|| local.rem_euclid(width) - self.origin.rem_euclid(width));
                local.checked_sub(distance.rem_euclid(width))
            }
            Width::Months(width) => {
                start_of_month(month_of(local) - (month_of(local) - month_of(self.origin)).rem_euclid(width))
            }
        }
    }

    /// An instant at which the offset changes to that of `after`, given that `before` has another.
    fn change_of_clocks(&self, before: i64, after: i64) -> i64 {
        let (offset, mut before, mut after) =
            (self.offset(after), before.div_euclid(SECOND), after.div_euclid(SECOND));
        while after - before > 1 {
            let middle = before.midpoint(after);
            *(if self.offset(middle * SECOND) == offset { &mut after } else { &mut before }) = middle;
        }
        after * SECOND
    }
}
