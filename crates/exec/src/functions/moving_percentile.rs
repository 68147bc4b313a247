//! A percentile of a sliding frame, in time that grows with the logarithm of the frame's length.
//!
//! The rows of a stretch that is a few frames long are sorted once. A Fenwick tree over their ranks then counts the rows that
//! are in the frame, and finds the one at any place.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use datafusion::error::Result;
use dorsal_vector::{Vector, canonical_nans, float_ordinal};

use super::bag::between;
use super::inputs::Inputs;
use super::kernel::Slider;
use crate::pace;

/// The rank of a row that does not count.
const SKIPPED: u32 = u32::MAX;
const LEAST_LOOKAHEAD: usize = 64;

pub(super) fn slider(
    fraction: f64,
    output: DataType,
    arguments: &[Vector],
    counted: Option<BooleanBuffer>,
) -> Result<Slider> {
    let (inputs, mut stretch) = (Inputs::<1, Float64Type>::new(arguments, counted)?, Stretch::default());
    Ok(Box::new(move |frames| {
        let mut values = Vec::with_capacity(frames.len());
        for frame in frames {
            if frame.start < stretch.rows.start || frame.end > stretch.rows.end {
                pace::pause()?;
                let end = inputs.columns[0].len().min(frame.end + (frame.len() * 2).max(LEAST_LOOKAHEAD));
                stretch = Stretch::new(&inputs, frame.start..end);
            }
            stretch.move_to(frame.clone());
            values.push(stretch.percentile(fraction));
        }
        Ok(canonical_nans(&cast(&(Arc::new(Float64Array::from(values)) as ArrayRef), &output)?)?)
    }))
}

#[derive(Default)]
struct Stretch {
    rows: Range<usize>,
    /// Each row's place in `sorted`.
    ranks: Vec<u32>,
    sorted: Vec<f64>,
    /// Its length is a power of two, and its first item is unused.
    tree: Vec<u32>,
    frame: Range<usize>,
    count: u32,
}

impl Stretch {
    fn new(Inputs { columns: [values], counted }: &Inputs<1, Float64Type>, rows: Range<usize>) -> Self {
        let own = rows.clone().filter(|&row| counted.as_ref().is_none_or(|counted| counted.value(row)));
        let mut order: Vec<_> = own.map(|row| (float_ordinal(values[row]), row as u32)).collect();
        order.sort_unstable_by_key(|&(key, _)| key);
        let mut ranks = vec![SKIPPED; rows.len()];
        order.iter().zip(0..).for_each(|(&(_, row), rank)| ranks[row as usize - rows.start] = rank);
        let (tree, frame) = (vec![0; (order.len() + 1).next_power_of_two()], rows.start..rows.start);
        Self {
            rows,
            ranks,
            sorted: order.iter().map(|&(_, row)| values[row as usize]).collect(),
            tree,
            frame,
            count: 0,
        }
    }

    fn move_to(&mut self, frame: Range<usize>) {
        let old = std::mem::replace(&mut self.frame, frame.clone());
        for (from, without, change) in [(&old, &frame, -1), (&frame, &old, 1)] {
            self.change(from.start..from.end.min(without.start), change);
            self.change(from.start.max(without.end)..from.end, change);
        }
    }

    fn change(&mut self, rows: Range<usize>, change: i32) {
        for rank in rows.map(|row| self.ranks[row - self.rows.start]).filter(|&rank| rank != SKIPPED) {
            self.count = self.count.wrapping_add_signed(change);
            let mut at = rank as usize + 1;
            while let Some(count) = self.tree.get_mut(at) {
                *count = count.wrapping_add_signed(change);
                at += at & at.wrapping_neg();
            }
        }
    }

    /// The value that has `before` of the frame's values before it.
    fn at(&self, mut before: u32) -> f64 {
        let (mut rank, mut step) = (0, self.tree.len() / 2);
        while step > 0 {
            let passed = self.tree[rank + step];
            (rank, before) = std::hint::select_unpredictable(
                passed <= before,
                (rank + step, before.wrapping_sub(passed)),
                (rank, before),
            );
            step /= 2;
        }
        self.sorted[rank]
    }

    fn percentile(&self, fraction: f64) -> Option<f64> {
        let place = fraction * f64::from(self.count.checked_sub(1)?);
        let (before, low) = (place as u32, self.at(place as u32));
        let share = place - f64::from(before);
        Some(if share > 0.0 { between((low, self.at(before + 1), share)) } else { low })
    }
}
