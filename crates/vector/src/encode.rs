//! Finds the runs and the repeated values in a flat column.

use std::hash::Hash;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array, make_comparator};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use arrow::compute::kernels::cmp::distinct;
use arrow::compute::take;
use arrow::datatypes::{DECIMAL64_MAX_PRECISION, DataType, Decimal128Type};
use foldhash::{HashMap, HashMapExt};

use crate::{Index, Result, Vector, ordinals, text_numbers};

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
        let values = &vector.values;
        if let Some((firsts, codes)) = dictionary(values) {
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

/// The first row of each distinct value, and each row's code. `None` if the values repeat too little, or are of a narrow
/// type, which is as fast to process as codes.
fn dictionary(values: &dyn Array) -> Option<(Vec<u32>, Vec<u32>)> {
    // Numbers of 64 bits are hashed and compared several times as fast as texts or wider numbers.
    let is_dense = values.null_count() == 0;
    match values.data_type() {
        DataType::Utf8 => {
            let texts = values.as_string::<i32>();
            match is_dense && texts.offsets().lengths().all(|length| length < size_of::<u128>()) {
                true => numbered(text_numbers(texts).map(|number| ((number >> 64) as u64, number as u64))),
                false => numbered(texts.iter()),
            }
        }
        DataType::Binary => numbered(values.as_binary::<i32>().iter()),
        &DataType::Decimal128(precision, _) => {
            let decimals = values.as_primitive::<Decimal128Type>();
            match is_dense && precision <= DECIMAL64_MAX_PRECISION {
                true => numbered(decimals.values().iter().map(|&value| value as i64)),
                false => numbered(decimals.iter()),
            }
        }
        _ => None,
    }
}

fn numbered<T: Hash + Eq>(values: impl ExactSizeIterator<Item = T>) -> Option<(Vec<u32>, Vec<u32>)> {
    let (most, mut firsts, mut codes) = (values.len() / LEAST_REPEATS, Vec::new(), vec![0; values.len()]);
    let mut known = HashMap::with_capacity(most + 1);
    for ((row, value), code) in (0..).zip(values).zip(&mut codes) {
        *code = match known.get(&value) {
            Some(&code) => code,
            None if firsts.len() == most => return None,
            None => {
                known.insert(value, firsts.len() as u32);
                firsts.push(row);
                firsts.len() as u32 - 1
            }
        };
    }
    Some((firsts, codes))
}
