//! Sorts distinct integers, and byte strings by way of integers, with pauses.

use arrow::row::Rows;
use datafusion::error::Result;

use crate::pace;

/// The standard sort is quicker for fewer items.
const LEAST_DEALT: usize = 256;
/// With more buckets, writing to them would miss the processor's cache.
const MOST_BUCKET_BITS: u32 = 11;
/// Up to this many ascending runs are quicker to merge.
const MOST_RUNS: usize = 16;

pub(super) fn sort(items: &mut [u128]) -> Result<()> {
    match items.windows(2).filter(|pair| pair[0] > pair[1]).take(MOST_RUNS).count() {
        0 => Ok(()),
        MOST_RUNS => by_leading_bits(items, &mut vec![0; items.len()]),
        _ => merge_sort(items),
    }
}

/// Sorts short blocks, and then ever longer ranges, each of which the standard sort recognises as a few sorted runs and
/// only merges.
pub(super) fn merge_sort<T: Ord>(items: &mut [T]) -> Result<()> {
    let mut width = 1 << 16;
    loop {
        for range in items.chunks_mut(width) {
            pace::pause()?;
            range.sort();
        }
        if width >= items.len() {
            return Ok(());
        }
        width *= 2;
    }
}

/// Deals the items into buckets that divide their range evenly, and sorts each bucket.
fn by_leading_bits(items: &mut [u128], spare: &mut [u128]) -> Result<()> {
    if items.len() < LEAST_DEALT {
        items.sort_unstable();
        return Ok(());
    }
    pace::pause()?;
    let (least, greatest) = items.iter().fold((u128::MAX, 0), |(a, b), &item| (a.min(item), b.max(item)));
    let bits = (items.len().ilog2() - 1).min(MOST_BUCKET_BITS);
    let shift = ((greatest - least).ilog2() + 1).saturating_sub(bits);
    let bucket = |item: u128| ((item - least) >> shift) as usize;
    let mut next = vec![0; (1 << bits) + 1];
    pace::in_steps(items.len(), |some| items[some].iter().for_each(|&item| next[bucket(item) + 1] += 1))?;
    (1..next.len()).for_each(|at| next[at] += next[at - 1]);
    let starts = next.clone();
    pace::in_steps(items.len(), |some| {
        for &item in &items[some] {
            let place = &mut next[bucket(item)];
            spare[*place] = item;
            *place += 1;
        }
    })?;
    for rows in starts.windows(2).map(|ends| ends[0]..ends[1]).filter(|rows| rows.len() > 1) {
        by_leading_bits(&mut spare[rows.clone()], &mut items[rows])?;
    }
    pace::in_steps(items.len(), |some| items[some.clone()].copy_from_slice(&spare[some]))
}

/// The positions of the rows in sort order. It sorts by the first bytes, and then each set of ties by the next ones.
pub(super) fn order_of(rows: &Rows) -> Result<Vec<u32>> {
    /// The rest of an item holds the row's position.
    const STEP: usize = 12;
    let bytes = |item: u128| rows.row(item as u32 as usize).data();
    let mut items: Vec<u128> = (0..rows.num_rows() as u128).collect();
    let mut ties = vec![(0..items.len(), 0)];
    while let Some((range, depth)) = ties.pop() {
        let (mut start, tied) = (range.start, &mut items[range]);
        pace::in_steps(tied.len(), |some| {
            for item in &mut tied[some] {
                let (rest, mut next) = (&bytes(*item)[depth..], u128::from(*item as u32).to_be_bytes());
                let length = rest.len().min(STEP);
                next[..length].copy_from_slice(&rest[..length]);
                *item = u128::from_be_bytes(next);
            }
        })?;
        sort(tied)?;
        for equal in tied.chunk_by(|a, b| a >> 32 == b >> 32) {
            // No encoded row is the beginning of another, so rows that tie either all end here or all go on.
            if equal.len() > 1 && bytes(equal[0]).len() > depth + STEP {
                ties.push((start..start + equal.len(), depth + STEP));
            }
            start += equal.len();
        }
    }
    Ok(items.into_iter().map(|item| item as u32).collect())
}
