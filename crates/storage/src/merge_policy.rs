//! Decides which of a partition's segments compaction merges, and when.
//!
//! While a partition is being written, only many segments of similar size are merged, so that a row is rewritten a
//! few times at most. When writes stop, all neighbours that fit in one segment are merged. A merge that rewrites
//! many rows to absorb a few waits longer. Dropping deleted rows from a file counts as absorbing them.

use std::ops::Range;
use std::time::Duration;

use crate::{MAX_SEGMENT_ROWS, Partition, Segment};

const MANY: usize = 16;
const MOST: usize = 256;
/// Rewriting this many rows costs about as much as the commit does.
const FEW_ROWS: u64 = 16_384;
const SMALL_BYTES: u64 = 1 << 20;
const DELAY_PER_SEGMENT: Duration = Duration::from_millis(2);
const LONGEST_DELAY: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub struct SegmentSize {
    /// Without the deleted rows.
    pub rows: u64,
    pub deleted_rows: u64,
    pub bytes: u64,
}

impl SegmentSize {
    pub fn of(segment: &Segment) -> Self {
        let (rows, bytes) = (segment.live_rows(), segment.plain_bytes.max(segment.file.bytes));
        Self { rows, deleted_rows: segment.deleted.len(), bytes: (bytes * rows).div_ceil(segment.rows) }
    }
}

/// How long a write to this partition should wait, so that compaction can keep up.
pub fn write_delay(segments: &Partition) -> Duration {
    let unmerged = segments.iter().rev().take_while(|segment| segment.plain_bytes < SMALL_BYTES).count();
    (DELAY_PER_SEGMENT * unmerged.saturating_sub(MOST / 2) as u32).min(LONGEST_DELAY)
}

#[derive(Clone, Copy)]
pub struct MergePolicy {
    /// The largest size of a merged segment in memory.
    pub most_bytes: u64,
    pub settle: Duration,
}

impl MergePolicy {
    /// `quiet` is the time since the partition's rows last changed.
    pub fn due(&self, segments: &[SegmentSize], quiet: Duration) -> Vec<Range<usize>> {
        let (mut merges, mut start) = (Vec::new(), 0);
        while start < segments.len() {
            let end = start + self.fitting(&segments[start..]);
            merges
                .extend(self.longest_due_tail(&segments[start..end], quiet).map(|length| end - length..end));
            start = end;
        }
        merges
    }

    /// How many of the first segments fit in one merged segment. The answer is at least one.
    fn fitting(&self, segments: &[SegmentSize]) -> usize {
        let (mut rows, mut bytes) = (0, 0);
        let fits = |size: &&SegmentSize| {
            (rows, bytes) = (rows + size.rows, bytes + size.bytes);
            rows <= MAX_SEGMENT_ROWS as u64 && bytes <= self.most_bytes
        };
        segments.iter().take(MOST).take_while(fits).count().max(1)
    }

    fn longest_due_tail(&self, segments: &[SegmentSize], quiet: Duration) -> Option<usize> {
        let (mut rows, mut deleted, mut largest, mut longest) = (0, 0, 0, None);
        for (size, length) in segments.iter().rev().zip(1..) {
            (rows, deleted, largest) =
                (rows + size.rows, deleted + size.deleted_rows, largest.max(size.rows));
            // The rows that it rewrites for each that joins the largest segment, or is dropped.
            let Some(cost) = rows.checked_div(rows - largest + deleted) else { continue };
            let wait = self.settle * cost.clamp(1, 1 + largest / FEW_ROWS) as u32;
            if (length >= MANY && largest <= rows / 2) || deleted >= rows.max(FEW_ROWS) || quiet >= wait {
                longest = Some(length);
            }
        }
        longest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POLICY: MergePolicy = MergePolicy { most_bytes: 1 << 30, settle: Duration::from_secs(15) };

    fn due(rows: &[u64], quiet_seconds: u64) -> Vec<(usize, usize)> {
        let sizes: Vec<_> =
            rows.iter().map(|&rows| SegmentSize { rows, deleted_rows: 0, bytes: rows * 50 }).collect();
        POLICY
            .due(&sizes, Duration::from_secs(quiet_seconds))
            .into_iter()
            .map(|merge| (merge.start, merge.end))
            .collect()
    }

    #[test]
    fn a_few_segments_wait_for_quiet_and_a_large_one_waits_longer() {
        assert_eq!(due(&[10; 15], 14), []);
        assert_eq!(due(&[10; 15], 15), [(0, 15)]);
        assert_eq!(due(&[500_000, 10, 10], 15), [(1, 3)]);
        assert_eq!(due(&[500_000, 20], 400), []);
        assert_eq!(due(&[500_000, 20], 500), [(0, 2)]);
    }

    #[test]
    fn deleted_rows_leave_a_file_the_sooner_the_more_they_are() {
        let is_due = |deleted_rows, quiet_seconds| {
            let size = SegmentSize { rows: 500_000, deleted_rows, bytes: 1 << 20 };
            !POLICY.due(&[size], Duration::from_secs(quiet_seconds)).is_empty()
        };
        assert_eq!([is_due(0, 9999), is_due(1, 400), is_due(1, 500)], [false, false, true]);
        assert_eq!([is_due(250_000, 29), is_due(250_000, 30), is_due(500_000, 0)], [false, true, true]);
    }

    #[test]
    fn writes_wait_only_once_many_small_segments_have_piled_up() {
        let small = std::sync::Arc::new(crate::fixtures::encode(&[(Some(1), Some("a"))]).0);
        let delay = |count| write_delay(&std::iter::repeat_n(small.clone(), count).collect()).as_millis();
        assert_eq!([128, 228, 5000].map(delay), [0, 200, 2000]);
    }

    #[test]
    fn a_merged_segment_fits_its_limits() {
        assert_eq!(due(&[600_000, 600_000, 400_000, 100_000], 3600), [(1, 3)]);
        let wide = [SegmentSize { rows: 1, deleted_rows: 0, bytes: 600 << 20 }; 2];
        assert!(POLICY.due(&wide, Duration::MAX).is_empty());
    }

    #[test]
    fn endless_small_writes_leave_few_segments_and_rewrite_a_row_a_few_times() {
        let (mut segments, mut rewritten, mut most) = (Vec::new(), 0, 0);
        for _ in 0..20_000 {
            segments.push(10);
            for (start, end) in due(&segments, 0).into_iter().rev() {
                let rows = segments.drain(start..end).sum();
                segments.insert(start, rows);
                rewritten += rows;
            }
            most = most.max(segments.len());
        }
        assert!(most <= 32 && rewritten <= 8 * 200_000, "{most} segments, {rewritten} rows rewritten");
    }
}
