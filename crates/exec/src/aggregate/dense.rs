//! Finds a row's group in an array, with no hashing, while the keys have few possible values.
//!
//! Each key becomes a digit: an integer by its distance from the least, and an encoded column by numbering its few
//! values. The digits together index the array. The array only remembers what the hash table has answered, so it can be
//! emptied or given up at any time.

use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::error::Result;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupClustering;
use dorsal_vector::{Index, Vector, ordinals};

/// A larger array would miss the processor's cache as often as the hash table.
const MOST_PLACES: u64 = 1 << 20;
const UNKNOWN: u32 = u32::MAX;

/// A hash table that numbers the combinations of values of these types.
pub(super) fn numbering<'a>(types: impl Iterator<Item = &'a DataType>) -> Result<Box<dyn GroupValues>> {
    let fields: Vec<_> = types.map(|of| Field::new("", of.clone(), true)).collect();
    new_group_values(Arc::new(Schema::new(fields)), &GroupClustering::None)
}

#[derive(Default)]
pub(super) struct DenseGroups {
    digits: Vec<Digit>,
    /// The group at each place.
    groups: Vec<u32>,
}

#[derive(Default)]
struct Digit {
    /// For a key that is not an integer.
    numbers: Option<Box<dyn GroupValues>>,
    least: i64,
    base: u64,
}

impl Digit {
    /// An integer for each of the key's stored values. `None` if that would take hashing every row.
    fn numbers(&mut self, key: &Vector) -> Result<Option<ScalarBuffer<i64>>> {
        if key.data_type().is_signed_integer() || *key.data_type() == DataType::Date32 {
            return Ok(ordinals(key.values()).filter(|_| key.values().null_count() == 0));
        } else if *key.index() == Index::Flat {
            return Ok(None);
        }
        let known = match &mut self.numbers {
            Some(known) => known,
            none => none.insert(numbering([key.data_type()].into_iter())?),
        };
        let mut numbers = Vec::new();
        known.intern(std::slice::from_ref(key.values()), &mut numbers)?;
        Ok(Some(numbers.into_iter().map(|number| number as i64).collect()))
    }

    /// Makes room for the numbers, with some to spare. Returns whether the digit has changed.
    fn cover(&mut self, numbers: &[i64]) -> bool {
        let (mut least, mut greatest) =
            numbers.iter().fold((i64::MAX, i64::MIN), |(a, b), &n| (a.min(n), b.max(n)));
        if self.base > 0 {
            let last = self.least.saturating_add_unsigned(self.base - 1);
            if self.least <= least && greatest <= last {
                return false;
            }
            let spare = (self.base / 4) as i64;
            least = if least < self.least { least.saturating_sub(spare) } else { self.least };
            greatest = if greatest > last { greatest.saturating_add(spare) } else { last };
        }
        (self.least, self.base) = (least, greatest.abs_diff(least).saturating_add(1));
        true
    }
}

impl DenseGroups {
    /// Each row's group. `intern` gives the groups of keys that are new here. After `None`, this must not be used again.
    pub fn assign(
        &mut self,
        keys: &[Vector],
        intern: impl FnOnce(&[ArrayRef]) -> Result<Vec<usize>>,
    ) -> Result<Option<Vec<usize>>> {
        let Some(places) = self.places(keys)? else { return Ok(None) };
        let mut firsts = Vec::new();
        for (&place, row) in places.iter().zip(0..) {
            let group = &mut self.groups[place as usize];
            if *group == UNKNOWN {
                *group = 0;
                firsts.push(row);
            }
        }
        if !firsts.is_empty() {
            let firsts = UInt32Array::from(firsts);
            let new = keys.iter().map(|key| key.take(&firsts)?.flat()).collect::<Result<Vec<_>, _>>()?;
            for (&row, group) in firsts.values().iter().zip(intern(&new)?) {
                self.groups[places[row as usize] as usize] = group as u32;
            }
        }
        Ok(Some(places.into_iter().map(|place| self.groups[place as usize] as usize).collect()))
    }

    fn places(&mut self, keys: &[Vector]) -> Result<Option<Vec<u32>>> {
        self.digits.resize_with(keys.len(), Digit::default);
        let (mut places, mut unit, mut has_changed) = (Vec::new(), 1_u64, false);
        for (digit, key) in self.digits.iter_mut().zip(keys) {
            let Some(numbers) = digit.numbers(key)? else { return Ok(None) };
            has_changed |= digit.cover(&numbers);
            if unit.saturating_mul(digit.base) > MOST_PLACES {
                return Ok(None);
            }
            let (least, step) = (digit.least, unit as u32);
            let steps = numbers.iter().map(|number| number.wrapping_sub(least) as u32 * step);
            let steps = key.index().spread(steps.collect());
            match places.is_empty() {
                true => places = steps,
                false => places.iter_mut().zip(steps).for_each(|(place, step)| *place += step),
            }
            unit *= digit.base;
        }
        if has_changed {
            self.groups = vec![UNKNOWN; unit as usize];
        }
        Ok(Some(places))
    }

    pub fn bytes(&self) -> usize {
        let numbers = self.digits.iter().filter_map(|digit| digit.numbers.as_ref());
        self.groups.len() * size_of::<u32>() + numbers.map(|known| known.size()).sum::<usize>()
    }
}
