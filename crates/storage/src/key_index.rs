//! Finds the rows that have equal keys.

use std::hash::BuildHasher;
use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, Rows, SortField};
use dorsal_vector::{Chunk, has_ordinals, ordinals};
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use itertools::Itertools;

use crate::{Layout, Result};

/// The keys of some rows, which it numbers in the order of their insertion. Keys are equal as they are in SQL, so 0
/// equals -0, and NaN equals NaN. A key has no NULL.
pub struct KeyIndex {
    converter: RowConverter,
    keys: Rows,
    /// The first row of each key.
    firsts: HashTable<u32>,
    hasher: RandomState,
    /// For each column that has ordinals, the range of those inserted.
    ranges: Vec<Option<RangeInclusive<i64>>>,
}

impl KeyIndex {
    pub fn new(layout: &Layout) -> Result<Self> {
        let types = layout.key_columns().iter().map(|&at| layout.schema().field(at).data_type());
        let fields =
            types.map(|of| SortField::new(if has_ordinals(of) { DataType::Int64 } else { of.clone() }));
        let converter = RowConverter::new(fields.collect())?;
        let (keys, ranges) = (converter.empty_rows(0, 0), vec![None; layout.key_columns().len()]);
        Ok(Self { converter, keys, firsts: HashTable::new(), hasher: RandomState::default(), ranges })
    }

    pub fn rows(&self) -> usize {
        self.keys.num_rows()
    }

    pub fn bytes(&self) -> usize {
        self.keys.size() + self.firsts.allocation_size()
    }

    /// Adds rows, given their key columns. Returns the numbers of those whose key an earlier row has.
    pub fn insert(&mut self, columns: &[ArrayRef]) -> Result<Vec<u32>> {
        for (range, column) in self.ranges.iter_mut().zip(columns) {
            let ends = range.iter().flat_map(|range| [*range.start(), *range.end()]);
            let Some(ordinals) = ordinals(column) else { continue };
            *range = ordinals.iter().copied().chain(ends).minmax().into_option().map(|(a, b)| a..=b);
        }
        let (first, Self { converter, keys, firsts, hasher, .. }) = (self.rows() as u32, self);
        converter.append(keys, &comparable(columns))?;
        let key = |&row: &u32| keys.row(row as usize).data();
        let hash = |row: &u32| hasher.hash_one(key(row));
        let rows = first..keys.num_rows() as u32;
        firsts.reserve(rows.len(), hash);
        let is_repeat = |row: &u32| match firsts.entry(hash(row), |other| key(other) == key(row), hash) {
            Entry::Occupied(_) => true,
            Entry::Vacant(place) => {
                place.insert(*row);
                false
            }
        };
        Ok(rows.filter(is_repeat).collect())
    }

    /// For each row of `keys` whose key is here: its position in `keys`, and the number of the first row with that key.
    pub fn find(&self, keys: &Chunk) -> Result<Vec<(u32, u32)>> {
        // Most rows are outside the range of the times or ids, and ruling those out costs far less than a lookup.
        let mut may_match = BooleanBuffer::new_set(keys.rows);
        for (column, range) in keys.columns.iter().zip(&self.ranges) {
            if let Some((ordinals, range)) = ordinals(column.values()).zip(range.as_ref()) {
                let is_within =
                    BooleanBuffer::collect_bool(ordinals.len(), |at| range.contains(&ordinals[at]));
                may_match = &may_match & &column.index().spread_bits(is_within);
            }
            if may_match.count_set_bits() == 0 {
                return Ok(Vec::new());
            }
        }
        let positions = UInt32Array::from_iter_values(may_match.set_indices_u32());
        let columns = keys.columns.iter().map(|column| column.take(&positions)?.flat());
        let sought = self.converter.convert_columns(&comparable(&columns.collect::<Result<Vec<_>, _>>()?))?;
        let found = positions.values().iter().zip(&sought).filter_map(|(&position, key)| {
            let is_equal = |&row: &u32| self.keys.row(row as usize) == key;
            Some((position, *self.firsts.find(self.hasher.hash_one(key.data()), is_equal)?))
        });
        Ok(found.collect())
    }
}

fn comparable(columns: &[ArrayRef]) -> Vec<ArrayRef> {
    let comparable = |column: &ArrayRef| match ordinals(column) {
        Some(ordinals) => Arc::new(Int64Array::new(ordinals, None)),
        None => column.clone(),
    };
    columns.iter().map(comparable).collect()
}
