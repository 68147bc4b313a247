//! One column of some rows.

use std::iter::repeat_n;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, UInt32Array, new_empty_array,
    new_null_array,
};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use arrow::compute::{FilterPredicate, concat, take};
use arrow::datatypes::{DataType, UInt32Type};

use crate::bits::ones_before;
use crate::sizes::{fixed_size, size_at, size_of_values, value_sizes};
use crate::texts::ShortTexts;
use crate::{CHUNK_BYTES, Result, bits_where};

/// Which value each row has.
#[derive(Clone, Debug, PartialEq)]
pub enum Index {
    /// Each row has the value at the row's own position.
    Flat,
    /// Where each value's rows end. No run is empty.
    Runs(ScalarBuffer<u32>),
    /// The position of each row's value. Some values may have no row.
    Codes(ScalarBuffer<u32>),
}

/// A column, as an array of values and an index that maps rows to values. NULL is stored as a value, and values may
/// repeat.
#[derive(Clone, Debug)]
pub struct Vector {
    pub(crate) values: ArrayRef,
    pub(crate) index: Index,
    /// See [`Self::stretches`].
    pub(crate) stretches: Option<ScalarBuffer<u32>>,
}

/// The rows of each run.
pub fn run_ranges(ends: &[u32]) -> impl Iterator<Item = Range<usize>> + Clone {
    ends.iter().scan(0, |start, &end| Some(std::mem::replace(start, end as usize)..end as usize))
}

/// The first run that has some of `rows`, and the ends of the runs within those rows.
fn sliced(ends: &[u32], rows: &Range<usize>) -> (usize, ScalarBuffer<u32>) {
    let first = ends.partition_point(|&end| end as usize <= rows.start);
    let last = ends.partition_point(|&end| (end as usize) < rows.end);
    (first, ends[first..=last].iter().map(|&end| end.min(rows.end as u32) - rows.start as u32).collect())
}

/// Whether each run has a row in `mask`, and the ends of those runs once the other rows are gone.
fn filtered(ends: &[u32], mask: &BooleanBuffer) -> (BooleanBuffer, ScalarBuffer<u32>) {
    let mut ends = ones_before(mask, ends);
    let start = |run: usize| run.checked_sub(1).map_or(0, |before| ends[before]);
    let is_left = BooleanBuffer::collect_bool(ends.len(), |run| start(run) < ends[run]);
    ends.dedup();
    ends.retain(|&end| end > 0);
    (is_left, ends.into())
}

impl Index {
    /// Expands `items`, which has one item for each value, to one item for each row.
    pub fn spread<T: Copy>(&self, items: Vec<T>) -> Vec<T> {
        match self {
            Self::Flat => items,
            Self::Codes(codes) => codes.iter().map(|&code| items[code as usize]).collect(),
            Self::Runs(ends) => {
                let mut rows = Vec::with_capacity(ends.last().map_or(0, |&end| end as usize));
                run_ranges(ends).zip(items).for_each(|(run, item)| rows.extend(repeat_n(item, run.len())));
                rows
            }
        }
    }

    /// As [`Self::spread`], for bits.
    pub fn spread_bits(&self, bits: BooleanBuffer) -> BooleanBuffer {
        match self {
            Self::Flat => bits,
            Self::Codes(codes) => {
                let bits: Vec<_> = bits.iter().collect();
                bits_where(codes, |code| bits[code as usize])
            }
            Self::Runs(ends) => {
                let mut rows = BooleanBufferBuilder::new(ends.last().map_or(0, |&end| end as usize));
                run_ranges(ends).zip(&bits).for_each(|(run, bit)| rows.append_n(run.len(), bit));
                rows.finish()
            }
        }
    }

    /// Those of `rows` whose value has its bit set. If `rows` are few, it looks at no others.
    pub fn narrow(&self, bits: BooleanBuffer, rows: &BooleanBuffer) -> BooleanBuffer {
        match self {
            Self::Codes(codes) if rows.count_set_bits() * 6 < rows.len() => {
                let mut words = vec![0_u64; rows.len().div_ceil(64)];
                for row in rows.set_indices() {
                    words[row / 64] |= u64::from(bits.value(codes[row] as usize)) << (row % 64);
                }
                BooleanBuffer::new(words.into(), 0, rows.len())
            }
            _ => rows & &self.spread_bits(bits),
        }
    }
}

impl From<ArrayRef> for Vector {
    fn from(values: ArrayRef) -> Self {
        Self::new(values, Index::Flat)
    }
}

impl Vector {
    pub fn new(values: ArrayRef, index: Index) -> Self {
        Self { values, index, stretches: None }
    }

    /// `value` has one element.
    pub fn constant(value: ArrayRef, rows: usize) -> Self {
        match rows {
            0 => value.slice(0, 0).into(),
            _ => Self::new(value, Index::Runs(vec![rows as u32].into())),
        }
    }

    pub fn values(&self) -> &ArrayRef {
        &self.values
    }

    pub fn index(&self) -> &Index {
        &self.index
    }

    pub fn data_type(&self) -> &DataType {
        self.values.data_type()
    }

    pub fn rows(&self) -> usize {
        match &self.index {
            Index::Flat => self.values.len(),
            Index::Runs(ends) => ends.last().map_or(0, |&end| end as usize),
            Index::Codes(codes) => codes.len(),
        }
    }

    /// Whether it is known that all rows have the same value.
    pub fn is_constant(&self) -> bool {
        self.values.len() == 1
    }

    /// Where each stretch of ascending rows ends, if the vector is known to be flat, free of NULL, and made of a few such
    /// stretches. In a segment that is sorted by symbol and time, the times have one stretch for each symbol.
    pub fn stretches(&self) -> Option<&[u32]> {
        self.stretches.as_deref()
    }

    /// The bytes of its own rows, not of the larger buffers that it may be a slice of.
    pub fn bytes(&self) -> usize {
        let values = size_of_values(&self.values);
        match &self.index {
            Index::Flat => values,
            Index::Runs(index) | Index::Codes(index) => values + index.inner().len(),
        }
    }

    /// About the size of [`Self::flat`]. For a few values with many rows, it assumes that every row has the largest.
    pub fn flat_bytes(&self) -> usize {
        let (rows, values) = (self.rows(), self.values.len());
        match &self.index {
            _ if let Some(bytes) = fixed_size(self.data_type()) => bytes * rows,
            Index::Flat => size_of_values(&self.values),
            Index::Codes(codes) if values * 4 > rows => size_at(&self.values, codes) + rows * 4,
            _ => ((0..values).map(value_sizes(&self.values)).max().unwrap_or(0) + 4) * rows,
        }
    }

    /// The size of each row's value.
    pub(crate) fn row_bytes(&self) -> Vec<usize> {
        let size = value_sizes(&self.values);
        match &self.index {
            Index::Codes(codes) => codes.iter().map(|&code| size(code as usize)).collect(),
            index => index.spread((0..self.values.len()).map(size).collect()),
        }
    }

    /// Whether each stored value of this condition is true. There is one bit per encoded value, not per row.
    pub fn truth(&self) -> BooleanBuffer {
        let Some(values) = self.values.as_boolean_opt() else {
            // A bare NULL has the type `Null`, not `Boolean`.
            return BooleanBuffer::new_unset(self.values.len());
        };
        values.nulls().map_or_else(|| values.values().clone(), |nulls| values.values() & nulls.inner())
    }

    /// A value for each row.
    pub fn flat(&self) -> Result<ArrayRef> {
        let positions = match &self.index {
            Index::Flat => return Ok(self.values.clone()),
            index if let Some(bits) = self.values.as_boolean_opt() => {
                let values = index.spread_bits(bits.values().clone());
                return Ok(Arc::new(BooleanArray::new(values, self.validity().map(Into::into))));
            }
            Index::Codes(codes) => codes.clone(),
            Index::Runs(ends) => self.index.spread((0..ends.len() as u32).collect()).into(),
        };
        match self.values.as_string_opt().and_then(|texts| ShortTexts::of(texts, positions.len())) {
            Some(texts) => texts.take(&positions, self.validity().map(Into::into)),
            None => take(&self.values, &UInt32Array::new(positions, None), None),
        }
    }

    /// The rows that are not NULL, or `None` if that is all of them.
    pub fn validity(&self) -> Option<BooleanBuffer> {
        let nulls = self.values.logical_nulls().filter(|nulls| nulls.null_count() > 0)?;
        Some(self.index.spread_bits(nulls.into_inner()))
    }

    /// Copies no values.
    pub fn slice(&self, rows: Range<usize>) -> Self {
        match &self.index {
            _ if rows.is_empty() => self.values.slice(0, 0).into(),
            Index::Flat => Self {
                stretches: self.stretches().map(|ends| sliced(ends, &rows).1),
                ..self.values.slice(rows.start, rows.len()).into()
            },
            Index::Codes(codes) => {
                Self::new(self.values.clone(), Index::Codes(codes.slice(rows.start, rows.len())))
            }
            Index::Runs(ends) => {
                let (first, ends) = sliced(ends, &rows);
                Self::new(self.values.slice(first, ends.len()), Index::Runs(ends))
            }
        }
    }

    /// `predicate` is made from `mask`.
    pub(crate) fn filter(&self, mask: &BooleanBuffer, predicate: &FilterPredicate) -> Result<Self> {
        Ok(match &self.index {
            Index::Flat => Self {
                stretches: self.stretches().map(|ends| filtered(ends, mask).1),
                ..predicate.filter(&self.values)?.into()
            },
            Index::Codes(codes) => {
                let kept = predicate.filter(&UInt32Array::new(codes.clone(), None))?;
                Self::coded(self.values.clone(), kept.as_primitive::<UInt32Type>().values().clone())?
            }
            Index::Runs(ends) => {
                let (is_left, ends) = filtered(ends, mask);
                let values = arrow::compute::filter(&self.values, &BooleanArray::new(is_left, None))?;
                Self::new(values, Index::Runs(ends))
            }
        })
    }

    /// The rows at `positions`, none of which is NULL.
    pub fn take(&self, positions: &UInt32Array) -> Result<Self> {
        let rows = positions.values().iter();
        let codes = match &self.index {
            _ if self.is_constant() => return Ok(Self::constant(self.values.clone(), positions.len())),
            Index::Flat => positions.values().clone(),
            Index::Codes(codes) => rows.map(|&row| codes[row as usize]).collect(),
            Index::Runs(ends) => {
                let (mut run, mut within) = (0, 0..ends.first().copied().unwrap_or_default());
                let run_of = |&row: &u32| {
                    if !within.contains(&row) {
                        run = ends.partition_point(|&end| end <= row);
                        within = run.checked_sub(1).map_or(0, |before| ends[before])..ends[run];
                    }
                    run as u32
                };
                rows.map(run_of).collect()
            }
        };
        Self::coded(self.values.clone(), codes)
    }

    /// The rows at `positions`, and NULL where a position is NULL. The value stored under such a position must still be
    /// one of the rows.
    pub fn take_or_null(&self, positions: &UInt32Array) -> Result<Self> {
        let Some(nulls) = positions.nulls() else { return self.take(positions) };
        if self.index == Index::Flat && fixed_size(self.data_type()).is_some() {
            return take(&self.values, positions, None).map(Self::from);
        }
        let taken = self.take(&UInt32Array::new(positions.values().clone(), None))?;
        let (count, null) = (taken.values.len() as u32, new_null_array(self.data_type(), 1));
        let mut codes = taken.index.spread((0..count).collect());
        (!nulls.inner()).set_indices().for_each(|row| codes[row] = count);
        Self::coded(concat(&[&taken.values, &null])?, codes.into())
    }

    /// A slice that no longer refers to a dictionary with far more values than it has rows.
    pub(crate) fn compact_slice(&self, rows: Range<usize>) -> Result<Self> {
        match self.slice(rows) {
            Self { values, index: Index::Codes(codes), .. } => Self::coded(values, codes),
            other => Ok(other),
        }
    }

    /// Keeps the codes if there are far fewer values than rows, or if repeats would make the flat values very large.
    fn coded(values: ArrayRef, codes: ScalarBuffer<u32>) -> Result<Self> {
        let coded = Self::new(values, Index::Codes(codes));
        let is_large = || {
            fixed_size(coded.data_type()).is_none()
                && coded.rows() > 1
                && (2 * CHUNK_BYTES < coded.flat_bytes())
        };
        match coded.values.len() * 4 <= coded.rows() || is_large() {
            true => Ok(coded),
            false => coded.flat().map(Self::from),
        }
    }

    /// Puts the parts end to end.
    pub fn concat(parts: &[&Self], data_type: &DataType) -> Result<Self> {
        match parts {
            [] => return Ok(new_empty_array(data_type).into()),
            [only] => return Ok(Self::clone(only)),
            _ => {}
        }
        let values = |arrays: Vec<ArrayRef>| concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>());
        if parts.iter().any(|part| part.index == Index::Flat) {
            return Ok(values(parts.iter().map(|part| part.flat()).collect::<Result<_>>()?)?.into());
        }
        let all_runs = parts.iter().all(|part| matches!(part.index, Index::Runs(_)));
        let (mut index, mut rows, mut first) = (Vec::new(), 0, 0);
        for part in parts {
            let count = part.values.len() as u32;
            match &part.index {
                Index::Runs(ends) if all_runs => index.extend(ends.iter().map(|end| rows + end)),
                other => index.extend(other.spread((first..first + count).collect())),
            }
            (rows, first) = (rows + part.rows() as u32, first + count);
        }
        let values = values(parts.iter().map(|part| part.values.clone()).collect())?;
        match all_runs {
            true => Self::new(values, Index::Runs(index.into())).with_longest_runs(),
            false => Self::coded(values, index.into()),
        }
    }
}
