//! Finds the group of a short text by its number, which is quicker than hashing and comparing its bytes.
//!
//! Like the array in `dense`, the map only remembers what the hash table has answered, so it can be given up at any time.

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::compute::take;
use datafusion::error::Result;
use dorsal_vector::{LONG_TEXT, text_numbers};
use foldhash::HashMap;

/// A number in parts, since the alignment of a `u128` would make each entry 32 bytes and not 20.
type Key = [u32; 4];

const UNKNOWN: usize = usize::MAX;

#[derive(Default)]
pub(super) struct TextGroups {
    groups: HashMap<Key, u32>,
    rows: usize,
}

impl TextGroups {
    /// Each row's group. `intern` gives the groups of texts that are new here. `None` if the keys do not suit the map.
    pub fn assign(
        &mut self,
        key: &ArrayRef,
        intern: impl FnOnce(&[ArrayRef]) -> Result<Vec<usize>>,
    ) -> Result<Option<Vec<usize>>> {
        /// If most of this many rows have been new, the map only adds to the work.
        const TRIAL_ROWS: usize = 1 << 18;
        let pays = self.rows < TRIAL_ROWS || self.groups.len() * 2 < self.rows;
        let Some(texts) = key.as_string_opt().filter(|_| pays) else { return Ok(None) };
        self.rows += texts.len();
        let mut numbers: Vec<_> = text_numbers(texts).collect();
        if numbers.contains(&LONG_TEXT) {
            return Ok(None);
        }
        if let Some(nulls) = texts.nulls() {
            // No text here has this number, so it is free to stand for NULL.
            (!nulls.inner()).set_indices().for_each(|row| numbers[row] = LONG_TEXT);
        }
        let key_of = |row: usize| -> Key { std::array::from_fn(|at| (numbers[row] >> (32 * at)) as u32) };
        let group = |row| self.groups.get(&key_of(row)).map_or(UNKNOWN, |&group| group as usize);
        let mut groups: Vec<_> = (0..texts.len()).map(group).collect();
        let new = UInt32Array::from_iter_values(
            (0..texts.len() as u32).filter(|&row| groups[row as usize] == UNKNOWN),
        );
        for (&row, group) in new.values().iter().zip(intern(&[take(key, &new, None)?])?) {
            groups[row as usize] = group;
            self.groups.insert(key_of(row as usize), group as u32);
        }
        Ok(Some(groups))
    }

    pub fn bytes(&self) -> usize {
        self.groups.capacity() * size_of::<(Key, u32)>()
    }
}
