//! Finds the runs and the repeated values in a flat column.

use std::hash::Hash;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array, make_comparator};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use arrow::compute::kernels::cmp::distinct;
use arrow::compute::take;
use arrow::datatypes::{DataType, Decimal128Type};
use foldhash::HashMap;

use crate::{Index, Result, Vector, ordinals};

/// A column is kept encoded only if it averages at least this many rows for each stored value.
const LEAST_REPEATS: usize = 16;
/// Ascending stretches are noted only if they average at least this many rows.
const LEAST_STRETCH: usize = 64;

/// For each value but the first, whether it differs from the one before. Floats compare by their bits.
pub fn changes(values: &dyn Array) -> Result<BooleanBuffer> {
    let Some(pairs) = values.len().checked_sub(1) else { return Ok(BooleanBuffer::new_unset(0)) };
    if values.data_type().is_nested() {
        let compare = make_comparator(values, values, Default::default())?;
        return Ok(BooleanBuffer::collect_bool(pairs, |at| compare(at, at + 1).is_ne()));
    }
    Ok(distinct(&values.slice(0, pairs), &values.slice(1, pairs))?.into_parts().0)
}

impl Vector {
    /// Chooses the encoding for a column that will be read many times: runs, a dictionary or flat.
    pub fn encode(values: ArrayRef) -> Result<Self> {
        let mut vector = Self::from(values).with_runs_of(LEAST_REPEATS)?;
        if vector.index != Index::Flat {
            return Ok(vector);
        }
        let (values, most) = (&vector.values, vector.rows() / LEAST_REPEATS);
        // Only wide types get a dictionary. Narrow values are as fast to process as their codes.
        let dictionary = match values.data_type() {
            DataType::Utf8 => dictionary(values.as_string::<i32>().iter(), most),
            DataType::Binary => dictionary(values.as_binary::<i32>().iter(), most),
            DataType::Decimal128(..) => dictionary(values.as_primitive::<Decimal128Type>().iter(), most),
            _ => None,
        };
        if let Some((firsts, codes)) = dictionary {
            return Ok(Self::new(
                take(values, &UInt32Array::from(firsts), None)?,
                Index::Codes(codes.into()),
            ));
        }
        vector.stretches = stretches(values);
        Ok(vector)
    }

    /// Run-length encodes a flat vector, if its runs average at least `length` rows.
    pub fn with_runs_of(self, length: usize) -> Result<Self> {
        const SAMPLE: usize = 256;
        let are_long = |changes: &BooleanBuffer| changes.count_set_bits() * length < changes.len();
        let rows = self.rows();
        if self.index != Index::Flat || !are_long(&changes(&self.values.slice(0, SAMPLE.min(rows)))?) {
            return Ok(self);
        }
        let changes = changes(&self.values)?;
        if !are_long(&changes) {
            return Ok(self);
        }
        let lasts: UInt32Array =
            changes.set_indices_u32().chain([rows as u32 - 1]).collect::<Vec<_>>().into();
        let ends = lasts.values().iter().map(|last| last + 1).collect();
        Ok(Self::new(take(&self.values, &lasts, None)?, Index::Runs(ends)))
    }

    /// Joins neighbouring runs of one value.
    pub fn with_longest_runs(self) -> Result<Self> {
        let Index::Runs(ends) = &self.index else { return Ok(self) };
        if ends.len() < 2 {
            return Ok(self);
        }
        let lasts: Vec<_> = changes(&self.values)?.set_indices_u32().chain([ends.len() as u32 - 1]).collect();
        let ends = lasts.iter().map(|&last| ends[last as usize]).collect();
        Ok(Self::new(take(&self.values, &UInt32Array::from(lasts), None)?, Index::Runs(ends)))
    }
}

/// See [`Vector::stretches`].
fn stretches(values: &dyn Array) -> Option<ScalarBuffer<u32>> {
    let keys = ordinals(values).filter(|keys| values.null_count() == 0 && !keys.is_empty())?;
    let descents = keys.windows(2).zip(1..).filter(|(pair, _)| pair[0] > pair[1]).map(|(_, row)| row);
    let most = keys.len() / LEAST_STRETCH + 1;
    let ends: Vec<_> = descents.take(most).chain([keys.len() as u32]).collect();
    (ends.len() <= most).then(|| ends.into())
}

/// The first row of each distinct value, and each row's code. `None` if there are over `most`.
fn dictionary<T: Hash + Eq>(values: impl Iterator<Item = T>, most: usize) -> Option<(Vec<u32>, Vec<u32>)> {
    let (mut known, mut firsts) = (HashMap::default(), Vec::new());
    let mut codes = Vec::with_capacity(values.size_hint().0);
    for (row, value) in values.enumerate() {
        codes.push(*known.entry(value).or_insert_with(|| {
            firsts.push(row as u32);
            firsts.len() as u32 - 1
        }));
        if firsts.len() > most {
            return None;
        }
    }
    Some((firsts, codes))
}
