//! Evaluates a chunk in pieces, when the values for all its rows at once would be too large.

use datafusion::error::Result;
use dorsal_vector::{CHUNK_BYTES, Chunk};

use crate::functions::growth::TooLarge;
use crate::pace;

/// The most that one function may build for `chunk`. A single row cannot be split, so only the job's memory limits it.
pub(super) fn limit_for(chunk: &Chunk) -> Option<usize> {
    (chunk.rows > 1).then_some(2 * CHUNK_BYTES)
}

/// Calls `evaluate` on consecutive slices of `chunk`. It starts with the whole chunk, halves the length after each
/// [`TooLarge`], and tries a longer slice again after some have succeeded.
pub(super) fn in_pieces<T>(
    chunk: Chunk,
    evaluate: impl Fn(&Chunk) -> Result<T>,
) -> impl Iterator<Item = Result<T>> {
    const SUCCESSES_BEFORE_GROWING: usize = 8;
    let (mut start, mut length, mut successes) = (0, chunk.rows, 0);
    std::iter::from_fn(move || {
        while start < chunk.rows {
            let end = chunk.rows.min(start + length);
            let evaluated = match end - start == chunk.rows {
                true => evaluate(&chunk),
                false => pace::pause().and_then(|()| evaluate(&chunk.slice(start..end))),
            };
            if evaluated.as_ref().is_err_and(TooLarge::is_cause_of) && end - start > 1 {
                (length, successes) = ((end - start) / 2, 0);
                continue;
            }
            (start, successes) = (end, successes + 1);
            if successes % SUCCESSES_BEFORE_GROWING == 0 {
                length = chunk.rows.min(length * 2);
            }
            return Some(evaluated);
        }
        None
    })
}
