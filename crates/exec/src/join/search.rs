//! Searches sorted values, quickly if each search ends near the last.

/// Counts the ascending `values` that are at most `most`. It is fastest when the count is slightly above `hint`.
pub(super) fn count_up_to(values: &[i64], most: i64, hint: usize) -> usize {
    const NEAR: usize = 8;
    if hint > 0 && values[hint - 1] > most {
        return values[..hint].partition_point(|&value| value <= most);
    }
    match values[hint..].first_chunk::<NEAR>() {
        Some(near) if near[NEAR - 1] > most => hint + near.iter().filter(|&&value| value <= most).count(),
        _ => hint + values[hint..].partition_point(|&value| value <= most),
    }
}
