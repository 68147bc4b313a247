//! The column statistics that the commit log stores for each segment.

use arrow::array::{Array, AsArray};
use arrow::compute::{max_string, min_string};
use dorsal_model::Scalar;
use dorsal_vector::ordinals;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::scalar_at;

/// Longer values are left out of statistics, which every worker keeps in memory.
const MAX_STATISTIC_BYTES: usize = 128;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ColumnStats {
    pub nulls: u64,
    /// The least and the greatest value, if known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub range: Option<(Scalar<'static>, Scalar<'static>)>,
}

impl ColumnStats {
    pub(crate) fn include(&mut self, column: &dyn Array) {
        self.nulls += column.null_count() as u64;
        let so_far: Option<(Scalar<'_>, Scalar<'_>)> = self.range.take();
        let earlier = so_far.into_iter().flat_map(|(least, greatest)| [least, greatest]);
        let range = extremes(column).into_iter().chain(earlier).minmax().into_option();
        self.range = range.map(|(least, greatest)| (least.into_owned(), greatest.into_owned()));
    }

    pub(crate) fn drop_long_range(&mut self) {
        let is_long = |value: &Scalar<'_>| match value {
            Scalar::Int(_) => false,
            Scalar::Text(text) => text.len() > MAX_STATISTIC_BYTES,
            Scalar::Bytes(bytes) => bytes.len() > MAX_STATISTIC_BYTES,
        };
        self.range.take_if(|(least, greatest)| is_long(least) || is_long(greatest));
    }
}

/// Returns a subset of the values that includes the minimum and the maximum.
fn extremes(column: &dyn Array) -> Vec<Scalar<'_>> {
    if let Some(texts) = column.as_string_opt::<i32>() {
        return [min_string(texts), max_string(texts)]
            .into_iter()
            .flatten()
            // The start of a long text is enough to show that it is too long, and orders the same among short texts.
            .map(|text| Scalar::Text(text[..text.ceil_char_boundary(MAX_STATISTIC_BYTES + 1)].into()))
            .collect();
    }
    if let Some(ordinals) = ordinals(column).filter(|_| column.null_count() == 0)
        && let Some(least) = ordinals.iter().copied().min()
        && let Some(greatest) = ordinals.iter().copied().max()
    {
        let rows = [least, greatest].map(|end| ordinals.iter().position(|&ordinal| ordinal == end));
        return rows.into_iter().filter_map(|row| scalar_at(column, row?)).collect();
    }
    (0..column.len()).filter_map(|row| scalar_at(column, row)).collect()
}

#[cfg(test)]
mod tests {
    use arrow::array::Float64Array;

    use super::*;

    #[test]
    fn a_nan_of_either_sign_is_the_greatest() {
        for nan in [f64::NAN, -f64::NAN] {
            let mut statistics = ColumnStats::default();
            statistics.include(&Float64Array::from(vec![2.0, nan, -1.0]));
            assert_eq!(statistics.range, Some((Scalar::float(-1.0), Scalar::float(f64::NAN))));
        }
    }
}
