//! An uncertain count of rows or values.

use arrow::datatypes::FieldRef;

#[derive(Clone, Copy)]
pub(crate) struct Rows {
    pub likely: f64,
    /// The pessimistic estimate. It assumes that filters drop nothing, and that a join on keys returns no more rows
    /// than its larger side, unless more are likely.
    pub most: f64,
}

impl Rows {
    pub const UNKNOWN: Self = Self { likely: f64::INFINITY, most: f64::INFINITY };

    /// Arithmetic on unknown counts may give NaN, which stands for unknown too.
    pub fn new(likely: f64, most: f64) -> Self {
        if likely.is_nan() || most.is_nan() { Self::UNKNOWN } else { Self { likely, most: most.max(likely) } }
    }

    pub fn exactly(rows: usize) -> Self {
        Self::new(rows as f64, rows as f64)
    }

    /// After a condition that probably lets this share pass.
    pub fn times(self, share: f64) -> Self {
        Self::new((self.likely * share).max(self.likely.min(1.0)), self.most)
    }

    pub fn with(self, other: Self, combine: fn(f64, f64) -> f64) -> Self {
        Self::new(combine(self.likely, other.likely), combine(self.most, other.most))
    }

    pub fn limited(self, rows: Option<usize>) -> Self {
        rows.map_or(self, |rows| self.with(Self::exactly(rows), f64::min))
    }
}

/// A row's size in memory.
pub(crate) fn row_bytes<'a>(fields: impl IntoIterator<Item = &'a FieldRef>) -> usize {
    fields.into_iter().map(|field| field.data_type().primitive_width().unwrap_or(32)).sum::<usize>().max(8)
}
