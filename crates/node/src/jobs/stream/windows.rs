//! A stream's windows, and what can be decided about them from the segments' least and greatest times alone.

use std::time::Duration;

use dorsal_model::{Window, WindowGrid};
use dorsal_storage::{EventClock, Segment, StoredTable, Writer};

pub(super) struct Windows {
    pub column: String,
    pub grid: WindowGrid,
    pub lateness: i64,
    pub idle: Duration,
}

/// What the log knows of a segment's times.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub rows: u64,
    /// `None` if all are NULL.
    pub times: Option<(i64, i64)>,
    pub has_nulls: bool,
}

impl Span {
    pub fn of(segment: &Segment, column: usize) -> Self {
        let has_nulls = segment.columns.get(column).is_none_or(|statistics| statistics.nulls > 0);
        Self { rows: segment.live_rows(), times: segment.times(column), has_nulls }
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
    pub fn of(window: &Window) -> Result<Self, String> {
        let (lateness, idle) = (window.lateness_nanos()?, window.idle_time()?);
        Ok(Self { column: window.column.clone(), grid: window.grid()?, lateness, idle })
    }

    /// The windows that start before this time have closed.
    pub fn watermark(&self, newest: Option<i64>) -> Option<i64> {
        newest.map(|newest| self.grid.first_open(newest.saturating_sub(self.lateness)))
    }

    /// The rows before this time are in no window from `start` on. Rows in the gap just before it are in none at all.
    pub fn late_before(&self, start: i64) -> i64 {
        start.min(self.grid.end(start.saturating_sub(1)))
    }

    /// The output of the windows that start before this time must stay as it is. Either it cannot be traced, or some of
    /// the rows that it was made of have gone with retention or with their table.
    pub fn kept_until(&self, writer: &Writer, source: Option<&StoredTable>) -> i64 {
        let expired = source.and_then(|source| source.expired.as_ref()?.times.get(&self.column).copied());
        let lost =
            expired.max(writer.dropped_until).map_or(i64::MIN, |time| self.grid.touched(time, time).end);
        self.grid.start_from(writer.floor.max(lost))
    }

    /// Where a batch that begins with the window `from` should stop, so that it covers about `most_rows`.
    pub fn stop(&self, from: Option<i64>, spans: &[Span], most_rows: u64) -> Option<i64> {
        let mut ends: Vec<_> = spans.iter().filter_map(|span| Some((span.times?.1, span.rows))).collect();
        ends.sort_unstable();
        let mut rows = 0;
        let (end, _) = ends.into_iter().filter(|&(end, _)| Some(end) >= from).find(|(_, more)| {
            rows += more;
            rows >= most_rows
        })?;
        Some(self.grid.start_from(end.saturating_add(1)))
    }

    /// For the mode `Append`: the clock after a batch over these open segments, and whether more windows are due.
    ///
    /// A batch takes in all that it has read before it closes any window. So the order of partitions and segments cannot
    /// make a row late: only a window that an earlier batch has written can.
    pub fn close(&self, clock: EventClock, open: &[Span], most_rows: u64) -> (EventClock, bool) {
        let newest = open.iter().filter_map(|span| Some(span.times?.1)).max().max(clock.newest);
        let due = self.watermark(newest).max(clock.closed_until);
        let closed_until =
            self.stop(clock.closed_until, open, most_rows).map_or(due, |stop| due.min(Some(stop)));
        (EventClock { newest, closed_until, flushed_until: None }, closed_until < due)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn closed(before: Option<i64>, open: &[(i64, i64)], most_rows: u64) -> (Option<i64>, bool) {
        let windows = Windows {
            column: "ts".into(),
            grid: WindowGrid::new(60, 60, 0, None).unwrap(),
            lateness: 5,
            idle: Duration::ZERO,
        };
        let open: Vec<_> =
            open.iter().map(|&times| Span { rows: 10, times: Some(times), has_nulls: false }).collect();
        let (clock, is_partial) =
            windows.close(EventClock { closed_until: before, ..EventClock::default() }, &open, most_rows);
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
