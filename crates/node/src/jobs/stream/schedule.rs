//! Decides when a stream in the mode `Update` computes a window that has changed.
//!
//! A change to a window that has been written is applied at once, and only to the groups that it touches. Any other
//! window becomes *pending*, and is computed whole when it closes or when the table is quiet.

use std::ops::Range;

use dorsal_storage::EventClock;

use super::windows::{Span, Windows};

/// Every batch's record lists the pending ranges.
const MOST_PENDING: usize = 32;
/// No zone's clock is this far ahead of UTC.
const DAY: i64 = 24 * 3_600_000_000_000;

pub(super) struct Schedule<'a> {
    pub windows: &'a Windows,
    /// The first window that may be written.
    pub first: i64,
    pub clock: EventClock,
    pub pending: Vec<Range<i64>>,
}

impl Schedule<'_> {
    /// The windows whose changes are applied at once. Rows that are only appended to an open window wait even if it has
    /// been written, or one pause in a feed would have each later commit compute a long window again.
    pub fn prompt(&self, is_live: bool, has_removals: bool) -> Range<i64> {
        let written = self.clock.closed_until.max(self.clock.flushed_until.filter(|_| has_removals));
        self.first..if is_live { i64::MAX } else { written.unwrap_or(i64::MIN) }
    }

    /// The windows that a segment's rows may have changed.
    pub fn touched(&self, span: Span) -> Range<i64> {
        let Range { start, end } =
            span.times.map_or(0..0, |(least, greatest)| self.windows.grid.touched(least, greatest));
        start.max(self.first)..end
    }

    pub fn postpone(&mut self, windows: Range<i64>) {
        self.pending.push(windows);
    }

    /// A time from the future gives way to the next rows' times. Otherwise one wrong row would close every window for years.
    pub fn note_arrivals(&mut self, added: impl Iterator<Item = Span>, now: i64) {
        if let Some(latest) = added.filter_map(|span| Some(span.times?.1)).max() {
            self.clock.newest = self.clock.newest.filter(|&newest| newest < now + DAY).max(Some(latest));
            self.clock.closed_until = self.clock.closed_until.min(self.windows.watermark(self.clock.newest));
        }
    }

    /// Takes out the pending windows to compute now, in order of time, and says whether more are due. `table` has the
    /// spans of the table's segments.
    pub fn take_due(
        &mut self,
        is_quiet: bool,
        table: impl FnOnce() -> Vec<Span>,
        most_rows: u64,
    ) -> (Vec<Range<i64>>, bool) {
        let (pending, watermark) = (self.tidy_pending(), self.windows.watermark(self.clock.newest));
        let due_until = if is_quiet { i64::MAX } else { watermark.unwrap_or(i64::MIN) };
        let from = pending.first().map(|first| first.start).filter(|&start| start < due_until);
        let is_pending =
            |span: &Span| pending.iter().any(|range| !common(range, &self.touched(*span)).is_empty());
        let stop = from.and_then(|_| {
            self.windows.stop(from, &table().into_iter().filter(is_pending).collect::<Vec<_>>(), most_rows)
        });
        let until = stop.map_or(due_until, |stop| stop.min(due_until));
        let part = |part| {
            pending
                .iter()
                .map(|range| common(range, &part))
                .filter(|range| !range.is_empty())
                .collect::<Vec<_>>()
        };
        let due = part(i64::MIN..until);
        self.pending = part(until..i64::MAX);
        let next = self.pending.first().map_or(i64::MAX, |next| next.start);
        self.clock.closed_until = watermark.map(|watermark| watermark.min(next));
        if is_quiet {
            self.clock.flushed_until = self.clock.flushed_until.max(due.last().map(|last| last.end));
        }
        (due, next < due_until)
    }

    /// Sorts and joins the pending ranges. If there are too many, the closest are joined with the windows between them.
    fn tidy_pending(&self) -> Vec<Range<i64>> {
        let mut all: Vec<_> =
            self.pending.iter().map(|range| common(range, &(self.first..i64::MAX))).collect();
        all.retain(|range| !range.is_empty());
        all.sort_unstable_by_key(|range| range.start);
        let join = |all: &mut Vec<Range<i64>>, gap: i64| {
            all.dedup_by(|next, last| {
                let is_near = next.start.saturating_sub(last.end) <= gap;
                last.end = if is_near { last.end.max(next.end) } else { last.end };
                is_near
            });
        };
        join(&mut all, 0);
        let mut gaps: Vec<_> = all.windows(2).map(|pair| pair[1].start.saturating_sub(pair[0].end)).collect();
        gaps.sort_unstable();
        if let Some(&gap) = gaps.iter().rev().nth(MOST_PENDING - 1) {
            join(&mut all, gap);
        }
        all
    }
}

pub(super) fn common(a: &Range<i64>, b: &Range<i64>) -> Range<i64> {
    a.start.max(b.start)..a.end.min(b.end)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use dorsal_model::WindowGrid;

    use super::*;

    fn minutes() -> Windows {
        Windows {
            column: "ts".into(),
            grid: WindowGrid::new(60, 60, 0, None).unwrap(),
            lateness: 5,
            idle: Duration::ZERO,
        }
    }

    /// Appends segments of ten rows, and gives the bounds of the windows that are due.
    fn append(schedule: &mut Schedule<'_>, times: &[(i64, i64)], is_quiet: bool) -> (Vec<(i64, i64)>, bool) {
        let spans: Vec<_> =
            times.iter().map(|&times| Span { rows: 10, times: Some(times), has_nulls: false }).collect();
        spans.iter().for_each(|&span| schedule.postpone(schedule.touched(span)));
        schedule.note_arrivals(spans.iter().copied(), 0);
        let (due, is_partial) = schedule.take_due(is_quiet, || spans, 20);
        (due.into_iter().map(|range| (range.start, range.end)).collect(), is_partial)
    }

    fn empty(windows: &Windows) -> Schedule<'_> {
        Schedule { windows, first: i64::MIN, clock: EventClock::default(), pending: Vec::new() }
    }

    #[test]
    fn an_open_window_waits_for_its_lateness_or_for_quiet() {
        let windows = minutes();
        let mut schedule = empty(&windows);
        assert_eq!(append(&mut schedule, &[(0, 64)], false), (vec![], false));
        assert_eq!(append(&mut schedule, &[(65, 65)], false), (vec![(0, 60)], false));
        assert_eq!(append(&mut schedule, &[], true), (vec![(60, 120)], false));
        assert_eq!([false, true].map(|has_removals| schedule.prompt(false, has_removals).end), [60, 120]);
    }

    #[test]
    fn a_backlog_goes_forward_in_time_and_in_steps() {
        let windows = minutes();
        let mut schedule = empty(&windows);
        assert_eq!(append(&mut schedule, &[(600, 899), (0, 299), (0, 290)], false), (vec![(0, 300)], true));
        assert_eq!(schedule.clock.closed_until, Some(600));
        assert_eq!(append(&mut schedule, &[], false), (vec![(600, 840)], false));
    }

    #[test]
    fn a_row_from_the_future_closes_no_window_after_the_next_row() {
        let windows = minutes();
        let mut schedule = empty(&windows);
        append(&mut schedule, &[(DAY * 9, DAY * 9)], false);
        assert_eq!(append(&mut schedule, &[(10, 20)], false), (vec![], false));
    }

    #[test]
    fn scattered_windows_stay_pending_in_few_ranges() {
        let windows = minutes();
        let starts = || (0..500).map(|at| at * at * 120);
        let schedule =
            Schedule { pending: starts().map(|start| start..start + 60).collect(), ..empty(&windows) };
        let pending = schedule.tidy_pending();
        assert_eq!(pending.len(), MOST_PENDING);
        assert!(starts().all(|start| pending.iter().any(|range| range.contains(&start))));
    }
}
