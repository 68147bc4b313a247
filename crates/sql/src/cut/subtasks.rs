//! Divides the segments that a fragment scans among subtasks.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use dorsal_exec::{Operation, Step};
use dorsal_storage::Segment;
use dorsal_vector::CHUNK_ROWS;

use super::fragment::Fragment;
use crate::estimate::row_bytes;
use crate::{Capacity, Piece, Subtask, TableView};

/// The limits on a subtask of a fragment that may be split anywhere. [`Measure`] defines how bytes are counted.
pub(super) const MOST_ROWS: usize = 1 << 20;
const MOST_BYTES: usize = 16 << 20;

pub(super) fn scanned_row_bytes(scan: &TableView) -> usize {
    row_bytes(scan.columns.iter().filter_map(|&column| scan.layout.schema().fields().get(column)))
}

/// The fragment's subtasks, without any that cannot produce rows. `None` if a subtask would need partitions of several
/// slots.
pub(super) fn of(fragment: &Fragment, capacity: &Capacity) -> Option<Vec<Subtask>> {
    divide(fragment, capacity.slots, Some(Measure::of(&fragment.step, capacity)))
}

/// Like `of`, but never splits a partition.
pub(super) fn unsplit(fragment: &Fragment, slots: usize) -> Option<Vec<Subtask>> {
    divide(fragment, slots, None)
}

/// How a subtask's bytes are counted, and their limit.
#[derive(Clone, Copy)]
struct Measure {
    /// Whether to count the rows' size in memory, rather than the size of the files.
    is_plain: bool,
    most: usize,
}

impl Measure {
    /// A subtask's output is buffered whole, and a plain scan may output everything that it reads. About four outputs
    /// per running subtask can be in transit to the reader, so a plain scan gets a quarter of the budget.
    fn of(step: &Step, capacity: &Capacity) -> Self {
        match is_plain_scan(step) {
            true => Self { is_plain: true, most: (capacity.subtask_bytes / 4).clamp(1, MOST_BYTES) },
            false => Self { is_plain: false, most: MOST_BYTES },
        }
    }

    fn bytes(self, segment: &Segment, scan: &TableView) -> usize {
        match self.is_plain {
            true => {
                segment.plain_bytes as usize * scanned_row_bytes(scan)
                    / row_bytes(scan.layout.schema().fields())
            }
            false => segment.file.bytes as usize,
        }
    }
}

pub(super) fn is_plain_scan(step: &Step) -> bool {
    use Operation::{Filter, Project, Read, Union};
    matches!(step.operation, Read(_) | Filter(_) | Project(_) | Union)
        && step.inputs.iter().all(is_plain_scan)
}

fn divide(fragment: &Fragment, slots: usize, split_by: Option<Measure>) -> Option<Vec<Subtask>> {
    let (mut subtasks, mut keyed) = (Vec::new(), BTreeMap::new());
    for (scan, view) in fragment.scans.iter().enumerate() {
        let piece =
            |segment: &Arc<Segment>, rows| Piece { scan, segment: segment.clone(), rows, time_group: 0 };
        for segments in &view.partitions {
            let partition = &segments[0].partition;
            let slot = view.layout.partitioner().slot(partition, slots);
            let whole = segments.iter().map(|segment| piece(segment, 0..segment.rows as usize));
            if fragment.is_keyed {
                let key: Vec<_> = fragment.keys.iter().map(|key| &partition.0[key.levels[scan]]).collect();
                let subtask = keyed.entry(key).or_insert(Subtask { slot, pieces: Vec::new() });
                if subtask.slot != slot {
                    return None;
                }
                subtask.pieces.extend(whole);
            } else if let Some(measure) = split_by {
                let sizes =
                    segments.iter().map(|segment| (segment.rows as usize, measure.bytes(segment, view)));
                let parts = split(sizes, measure.most);
                let pieces = |part: Vec<_>| {
                    part.into_iter().map(|(at, rows): (usize, _)| piece(&segments[at], rows)).collect()
                };
                subtasks.extend(parts.into_iter().map(|part| Subtask { slot, pieces: pieces(part) }));
            } else {
                subtasks.push(Subtask { slot, pieces: whole.collect() });
            }
        }
    }
    if fragment.is_keyed {
        subtasks.extend(keyed.into_values());
        // Largest first, so that the last subtask to finish is small.
        subtasks.sort_by_cached_key(|subtask| Reverse(subtask.rows()));
    }
    // Only a join can lack the rows of one side, or have time groups, and a join of two scans is keyed.
    subtasks.retain_mut(|subtask| {
        if !fragment.is_keyed {
            return true;
        }
        let mut has_rows = vec![false; fragment.scans.len()];
        subtask.pieces.iter().for_each(|piece| has_rows[piece.scan] = true);
        fragment.time_groups.iter().for_each(|time_groups| time_groups.assign(&mut subtask.pieces));
        fragment.step.may_give_rows(&has_rows)
    });
    Some(subtasks)
}

/// Splits a partition, given each segment's rows and bytes. Returns each subtask's segment indices and row ranges.
fn split(
    segments: impl IntoIterator<Item = (usize, usize)>,
    most_bytes: usize,
) -> Vec<Vec<(usize, Range<usize>)>> {
    let (mut parts, mut in_last) = (Vec::<Vec<_>>::new(), (0, 0));
    for (at, (rows, bytes)) in segments.into_iter().enumerate() {
        in_last = (in_last.0 + rows, in_last.1 + bytes);
        if let Some(last) = parts.last_mut().filter(|_| in_last.0 <= MOST_ROWS && in_last.1 <= most_bytes) {
            last.push((at, 0..rows));
            continue;
        }
        let step = rows
            .div_ceil(rows.div_ceil(MOST_ROWS).max(bytes.div_ceil(most_bytes)))
            .next_multiple_of(CHUNK_ROWS);
        parts.extend((0..rows).step_by(step).map(|start| vec![(at, start..rows.min(start + step))]));
        in_last = (rows, bytes);
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_segments_share_a_subtask_and_a_large_one_makes_several() {
        let (rows, half) = (MOST_ROWS, (MOST_ROWS / 2).next_multiple_of(CHUNK_ROWS));
        let expected = [
            vec![(0, 0..1), (1, 0..rows - 1)],
            vec![(2, 0..rows)],
            vec![(3, 0..half)],
            vec![(3, half..rows)],
            vec![(4, 0..1), (5, 0..1)],
        ];
        assert_eq!(
            split([(1, 1), (rows - 1, 1), (rows, 1), (rows, 2 * MOST_BYTES), (1, 1), (1, 1)], MOST_BYTES),
            expected
        );
    }
}
