//! Decides which windows a batch closes, from the segments' least and greatest times alone.
//!
//! A batch takes in all that it has read before it closes any. So the order of partitions and
//! segments cannot make a row late: only a window that an earlier batch has written can.

use dorsal_model::{Scalar, Window};
use dorsal_storage::{EventClock, Segment};

pub(crate) struct Windows {
    pub column: String,
    pub size: i64,
    lateness: i64,
}

/// What the log knows of a segment's times.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub rows: u64,
    /// `None` if all are NULL.
    pub times: Option<(i64, i64)>,
    pub has_nulls: bool,
}

impl Span {
    pub fn of(segment: &Segment, column: usize) -> Self {
        let statistics = segment.columns.get(column);
        let times = match statistics.and_then(|statistics| statistics.range.as_ref()) {
            Some((Scalar::Int(least), Scalar::Int(greatest))) => Some((*least as i64, *greatest as i64)),
            _ => None,
        };
        Self {
            rows: segment.live_rows(),
            times,
            has_nulls: statistics.is_none_or(|statistics| statistics.nulls > 0),
        }
    }

    /// The span, given that it has no time after `latest`, or none at all.
    pub fn at_most(self, latest: Option<i64>) -> Self {
        let times = self.times.zip(latest).map(|((least, greatest), latest)| (least, greatest.min(latest)));
        Self { times, ..self }
    }

    pub fn has_rows_before(self, time: Option<i64>) -> bool {
        self.times.is_some_and(|(least, _)| Some(least) < time)
    }

    pub fn has_rows_from(self, time: Option<i64>) -> bool {
        self.times.is_some_and(|(_, greatest)| Some(greatest) >= time)
    }
}

impl Windows {
    pub fn of(window: &Window) -> Option<Self> {
        Some(Self {
            column: window.column.clone(),
            size: window.size_nanos()?,
            lateness: window.lateness_nanos()?,
        })
    }

    /// Gives the clock after a batch over these open segments, and whether more windows are due.
    /// It stops at a window's end once it has covered `most_rows`, so that a backfill commits as it goes.
    pub fn close(&self, clock: EventClock, open: &[Span], most_rows: u64) -> (EventClock, bool) {
        let mut ends: Vec<_> = open.iter().filter_map(|span| Some((span.times?.1, span.rows))).collect();
        ends.sort_unstable();
        let newest = ends.last().map(|&(end, _)| end).max(clock.newest);
        let due =
            newest.map(|newest| self.start(newest.saturating_sub(self.lateness))).max(clock.closed_until);
        let mut rows = 0;
        let enough =
            ends.into_iter().filter(|&(end, _)| Some(end) >= clock.closed_until).find(|(_, more)| {
                rows += more;
                rows >= most_rows
            });
        let closed_until =
            enough.map_or(due, |(end, _)| due.min(Some(self.start(end).saturating_add(self.size))));
        (EventClock { newest, closed_until }, closed_until < due)
    }

    fn start(&self, time: i64) -> i64 {
        time.saturating_sub(time.rem_euclid(self.size))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn closed(before: Option<i64>, open: &[(i64, i64)], most_rows: u64) -> (Option<i64>, bool) {
        let windows = Windows { column: "ts".into(), size: 60, lateness: 5 };
        let open: Vec<_> =
            open.iter().map(|&times| Span { rows: 10, times: Some(times), has_nulls: false }).collect();
        let (clock, is_partial) =
            windows.close(EventClock { newest: None, closed_until: before }, &open, most_rows);
        (clock.closed_until, is_partial)
    }

    #[test]
    fn a_window_closes_when_a_row_is_its_lateness_past_its_end() {
        assert_eq!(closed(None, &[(0, 64)], 100), (Some(0), false));
        assert_eq!(closed(None, &[(0, 65)], 100), (Some(60), false));
        assert_eq!(closed(None, &[(-200, -56)], 100), (Some(-120), false));
        assert_eq!(closed(Some(120), &[(0, 65)], 100), (Some(120), false));
        assert_eq!(closed(None, &[], 100), (None, false));
    }

    #[test]
    fn a_backfill_goes_forward_in_time_whatever_the_order_of_its_segments() {
        let open = [(600, 899), (0, 299), (300, 599), (0, 290)];
        assert_eq!(closed(None, &open, 20), (Some(300), true));
        assert_eq!(closed(Some(300), &open, 10), (Some(600), true));
        assert_eq!(closed(Some(600), &open, 10), (Some(840), false));
    }
}
