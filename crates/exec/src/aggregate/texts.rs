//! Finds the group of a short text by its number, which is quicker than hashing and comparing its bytes.
//!
//! Like the array in `dense`, this table only remembers what the hash table has answered, so it can be given up at any
//! time. It looks up a whole chunk one step at a time, so that the rows' cache misses overlap. A library's map would
//! wait for them one after another.

use std::hash::BuildHasher;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::compute::take;
use datafusion::error::Result;
use dorsal_vector::{LONG_TEXT, bits_where, text_numbers};
use foldhash::fast::RandomState;

const EMPTY: u32 = u32::MAX;

#[derive(Default)]
pub(super) struct TextGroups {
    /// The groups, each at its text's hash or in the next empty slot. At least half the slots are empty.
    slots: Vec<u32>,
    /// The number of each group's text. It means nothing for a group that is in no slot.
    numbers: Vec<u128>,
    hasher: RandomState,
    rows: usize,
}

impl TextGroups {
    /// Each row's group. `intern` gives the groups of texts that are new here. `None` if the keys do not suit the table.
    pub fn assign(
        &mut self,
        key: &ArrayRef,
        intern: impl FnOnce(&[ArrayRef]) -> Result<Vec<usize>>,
    ) -> Result<Option<Vec<usize>>> {
        /// If most of this many rows have been new, the table only adds to the work.
        const TRIAL_ROWS: usize = 1 << 18;
        let pays = self.rows < TRIAL_ROWS || self.numbers.len() * 2 < self.rows;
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
        self.make_room(texts.len());
        let mut groups = self.find(&numbers);
        let new =
            UInt32Array::from_iter_values(bits_where(&groups, |group| group == EMPTY).set_indices_u32());
        for (&row, group) in new.values().iter().zip(intern(&[take(key, &new, None)?])?) {
            groups[row as usize] = group as u32;
            self.numbers.resize(self.numbers.len().max(group + 1), 0);
            self.numbers[group] = numbers[row as usize];
            self.insert(group as u32);
        }
        Ok(Some(groups.into_iter().map(|group| group as usize).collect()))
    }

    pub fn bytes(&self) -> usize {
        self.slots.len() * size_of::<u32>() + self.numbers.capacity() * size_of::<u128>()
    }

    /// The group of each number, or `EMPTY`.
    fn find(&self, numbers: &[u128]) -> Vec<u32> {
        let mut groups: Vec<_> = numbers.iter().map(|&number| self.slots[self.home(number)]).collect();
        let is_other = |(&group, number)| self.numbers.get(group as usize).is_some_and(|own| own != number);
        let displaced: Vec<_> = groups.iter().zip(numbers).map(is_other).collect();
        for row in bits_where(&displaced, |is| is).set_indices() {
            groups[row] = self.slots[self.slot(numbers[row])];
        }
        groups
    }

    fn home(&self, number: u128) -> usize {
        self.hasher.hash_one(number) as usize & (self.slots.len() - 1)
    }

    /// The slot that has the number's group, or else the empty one where it belongs.
    fn slot(&self, number: u128) -> usize {
        let mut slot = self.home(number);
        while self.slots[slot] != EMPTY && self.numbers[self.slots[slot] as usize] != number {
            slot = (slot + 1) & (self.slots.len() - 1);
        }
        slot
    }

    fn insert(&mut self, group: u32) {
        let slot = self.slot(self.numbers[group as usize]);
        self.slots[slot] = group;
    }

    fn make_room(&mut self, more: usize) {
        let slots = ((self.numbers.len() + more) * 2).next_power_of_two();
        if slots > self.slots.len() {
            let old = std::mem::replace(&mut self.slots, vec![EMPTY; slots]);
            old.into_iter().filter(|&group| group != EMPTY).for_each(|group| self.insert(group));
        }
    }
}
