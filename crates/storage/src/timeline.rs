//! When each record was committed, and which row ids had been given out by then.
//!
//! A busy pool makes over a million records a day, which is too many for a checkpoint. So the catalog holds only the
//! newest marks, and the older ones are in *pages*, which are files like any other.

use dorsal_model::{JobId, Moment, Versions};
use jiff::Timestamp;
use rpds::VectorSync;
use serde::{Deserialize, Serialize};

use crate::{FileId, Result, StoredFile, sealed};

/// A record's place in the log. Its time is never before that of its parent, whatever the workers' clocks say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "(u64, Timestamp)", from = "(u64, Timestamp)")]
pub struct Point {
    pub sequence: u64,
    pub time: Timestamp,
}

impl Point {
    /// A snapshot's name says nothing about a point, so no point is after it.
    pub fn is_after(self, moment: &Moment) -> bool {
        match moment {
            Moment::Commit(sequence) => self.sequence > *sequence,
            Moment::Time(time) => self.time > *time,
            Moment::Snapshot(_) => false,
        }
    }
}

impl From<(u64, Timestamp)> for Point {
    fn from((sequence, time): (u64, Timestamp)) -> Self {
        Self { sequence, time }
    }
}

impl From<Point> for (u64, Timestamp) {
    fn from(point: Point) -> Self {
        (point.sequence, point.time)
    }
}

/// The pool just after one record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mark {
    pub at: Point,
    /// Rows with this id or a higher one came later.
    #[serde(rename = "row")]
    pub next_row_id: u64,
}

/// Who changed what in one commit. It holds no value from a row.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CommitSummary {
    pub job: JobId,
    pub job_name: Option<String>,
    pub user: Option<String>,
    pub tables: Vec<String>,
    /// What it did besides adding and removing rows, such as `drop table trades`.
    pub changes: Vec<String>,
    pub rows_added: u64,
    pub rows_removed: u64,
}

/// The marks of consecutive records, and the commits among them that a user might want to undo.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Page {
    marks: VectorSync<Mark>,
    pub notable: VectorSync<(Point, CommitSummary)>,
}

impl Page {
    pub fn seal(&self) -> Vec<u8> {
        sealed::seal(Versions::CURRENT.format, self).1
    }

    pub fn open(bytes: &[u8]) -> Result<Self> {
        Ok(sealed::open(bytes, "a page of the timeline")?.value)
    }

    pub fn marks(&self) -> usize {
        self.marks.len()
    }

    /// The last mark that is not after `moment`.
    pub fn mark_at(&self, moment: &Moment) -> Option<Mark> {
        self.marks.iter().rev().find(|mark| !mark.at.is_after(moment)).copied()
    }

    /// The entry for this page once it is in `file`. `None` if it has no mark.
    pub fn stored_in(&self, file: StoredFile) -> Option<StoredPage> {
        let (first, last) = (self.marks.first()?.at, self.marks.last()?.at.sequence);
        Some(StoredPage { file, first, last, has_notable: !self.notable.is_empty() })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StoredPage {
    pub file: StoredFile,
    pub first: Point,
    /// The sequence number of its last mark.
    pub last: u64,
    pub has_notable: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Timeline {
    /// The oldest comes first.
    pub pages: VectorSync<StoredPage>,
    /// What follows the last page. Once the timeline has begun, this has the head's mark at least.
    pub recent: Page,
}

impl Timeline {
    pub fn first(&self) -> Option<Point> {
        self.starts().next()
    }

    pub fn last(&self) -> Option<Mark> {
        self.recent.marks.last().copied()
    }

    fn starts(&self) -> impl Iterator<Item = Point> {
        self.pages.iter().map(|page| page.first).chain(self.recent.marks.first().map(|mark| mark.at))
    }

    /// The page that has the mark for `moment`, unless `recent` has it or the timeline begins later.
    pub fn page_for(&self, moment: &Moment) -> Option<&StoredPage> {
        self.pages.get(self.starts().take_while(|start| !start.is_after(moment)).count().checked_sub(1)?)
    }

    /// The point of the record that follows the last mark.
    pub(crate) fn next_point(&self, sequence: u64, time: Timestamp) -> Point {
        Point { sequence, time: self.last().map_or(time, |last| last.at.time.max(time)) }
    }

    pub(crate) fn push(&mut self, mark: Mark, notable: impl IntoIterator<Item = CommitSummary>) {
        self.recent.marks.push_back_mut(mark);
        self.recent.notable.extend(notable.into_iter().map(|summary| (mark.at, summary)));
    }

    pub(crate) fn is_next(&self, page: &StoredPage) -> bool {
        self.recent.marks.first().is_some_and(|mark| mark.at == page.first)
    }

    /// The mark of the record that seals the page goes into `recent` after this.
    pub(crate) fn seal(&mut self, page: StoredPage) {
        let (Page { marks, notable }, last) = (&self.recent, page.last);
        self.recent = Page {
            marks: marks.iter().filter(|mark| mark.at.sequence > last).copied().collect(),
            notable: notable.iter().filter(|(at, _)| at.sequence > last).cloned().collect(),
        };
        self.pages.push_back_mut(page);
    }

    /// The last record of the last page that no time from `start` on needs.
    pub fn expired_until(&self, start: Timestamp) -> Option<u64> {
        let ends = self.pages.iter().zip(self.starts().skip(1));
        ends.take_while(|(_, next)| next.time <= start).last().map(|(page, _)| page.last)
    }

    /// Returns the files that it releases.
    pub(crate) fn trim(&mut self, until: u64) -> Vec<FileId> {
        let (gone, kept): (Vec<_>, Vec<_>) = self.pages.iter().cloned().partition(|page| page.last <= until);
        self.pages = kept.into_iter().collect();
        gone.into_iter().map(|page| page.file.id).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::new_id;

    fn second(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    /// Records 1 to 3 are in one page, 4 to 6 in another, and 7 is recent. Record n is from second 10n.
    fn timeline() -> Timeline {
        let mut timeline = Timeline::default();
        for sequence in 1..=7 {
            let at = timeline.next_point(sequence, second(sequence as i64 * 10));
            if sequence % 3 == 1 {
                timeline
                    .recent
                    .stored_in(StoredFile::new(new_id(), b""))
                    .into_iter()
                    .for_each(|page| timeline.seal(page));
            }
            timeline.push(Mark { at, next_row_id: 0 }, []);
        }
        timeline
    }

    #[test]
    fn a_time_between_two_pages_belongs_to_the_earlier() {
        let last = |at| timeline().page_for(&Moment::Time(second(at))).map(|page| page.last);
        assert_eq!([9, 10, 39, 40, 69, 70].map(last), [None, Some(3), Some(3), Some(6), Some(6), None]);
        assert_eq!([39, 40, 70].map(|at| timeline().expired_until(second(at))), [None, Some(3), Some(6)]);
    }

    #[test]
    fn a_slow_clock_does_not_turn_time_back() {
        assert_eq!(timeline().next_point(8, second(5)).time, second(70));
    }
}
