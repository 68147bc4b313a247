//! The join's index, which maps a key to the rows that have it.

use arrow::array::{ArrayRef, AsArray};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::row::{RowConverter, SortField};
use datafusion::common::float_semantics::normalize_floats;
use datafusion::error::Result;
use dorsal_vector::{CHUNK_ROWS, Joint, LONG_TEXT, Vector, ordinals, text_numbers};
use foldhash::HashMap;

use crate::pace;

/// The number of a key that no row has.
pub(super) const ABSENT: u32 = u32::MAX;

/// A list of more numbers would not stay in the processor's cache, as a bitmap does.
const MOST_LISTED: u64 = 1 << 16;

pub(super) struct KeyIndex {
    numbers: Numbers,
    nulls_equal: bool,
    /// For each key, the offset of its first entry in `rows`. Empty if every key has exactly one row.
    starts: Vec<u32>,
    rows: Vec<u32>,
}

/// Gives each distinct key a number, from zero up.
enum Numbers {
    /// With no key columns, all rows match.
    Single,
    /// The number of each integer from `least`, or `ABSENT`. One more entry stands for all other integers.
    Listed {
        least: i64,
        numbers: Vec<u32>,
    },
    /// A bitmap with a bit for each integer from `least`. Each word is paired with the number of set bits before it.
    Ranked {
        least: i64,
        words: Vec<(u64, u32)>,
    },
    Pairs(HashMap<(i64, i64), u32>),
    Encoded(RowConverter, HashMap<Box<[u8]>, u32>),
}

fn nulls(keys: &[ArrayRef]) -> Option<NullBuffer> {
    keys.iter().fold(None, |all, key| NullBuffer::union(all.as_ref(), key.logical_nulls().as_ref()))
}

/// Views one or two integer keys, or one text, as a pair. A single integer is used for both halves.
fn pairs(keys: &[ArrayRef]) -> Option<[ScalarBuffer<i64>; 2]> {
    match keys {
        [only] if let Some(texts) = only.as_string_opt() => {
            let (low, high): (Vec<_>, Vec<_>) =
                text_numbers(texts).map(|number| (number as i64, (number >> 64) as i64)).unzip();
            Some([low.into(), high.into()])
        }
        [only] => ordinals(only).map(|only| [only.clone(), only]),
        [first, second] => Some([ordinals(first)?, ordinals(second)?]),
        _ => None,
    }
}

/// All long texts have the same pair, so they can be looked up but cannot be in the index.
fn has_long_text(key: &ArrayRef) -> bool {
    key.as_string_opt().is_some_and(|texts| text_numbers(texts).any(|number| number == LONG_TEXT))
}

/// The keys in slices of [`CHUNK_ROWS`]. There are no slices if there are no key columns.
fn slices(keys: &[ArrayRef]) -> impl Iterator<Item = Vec<ArrayRef>> {
    let rows = keys.first().map_or(0, |key| key.len());
    let slice =
        move |start: usize| keys.iter().map(|key| key.slice(start, CHUNK_ROWS.min(rows - start))).collect();
    (0..rows).step_by(CHUNK_ROWS).map(slice)
}

impl Numbers {
    fn new(keys: &[ArrayRef], nulls_equal: bool) -> Result<(Self, usize)> {
        if keys.is_empty() {
            return Ok((Self::Single, 1));
        }
        let Some([first, second]) = (!nulls_equal && !has_long_text(&keys[0])).then(|| pairs(keys)).flatten()
        else {
            let fields = keys.iter().map(|key| SortField::new(key.data_type().clone()));
            let (converter, mut known) = (RowConverter::new(fields.collect())?, HashMap::default());
            for some in slices(keys) {
                pace::pause()?;
                for row in
                    &converter.convert_columns(&some.iter().map(normalize_floats).collect::<Vec<_>>())?
                {
                    if !known.contains_key(row.data()) {
                        known.insert(row.data().into(), known.len() as u32);
                    }
                }
            }
            let count = known.len();
            return Ok((Self::Encoded(converter, known), count));
        };
        let (least, greatest) =
            first.iter().fold((i64::MAX, i64::MIN), |(a, b), &key| (a.min(key), b.max(key)));
        let length = greatest.abs_diff(least) / 64 + 1;
        let is_one_integer = keys.len() == 1 && keys[0].data_type().is_primitive();
        if is_one_integer && greatest.abs_diff(least) < MOST_LISTED {
            let (mut numbers, mut count) = (vec![ABSENT; greatest.abs_diff(least) as usize + 2], 0);
            pace::in_steps(first.len(), |rows| {
                for key in &first[rows] {
                    let number = &mut numbers[key.abs_diff(least) as usize];
                    if *number == ABSENT {
                        (*number, count) = (count, count + 1);
                    }
                }
            })?;
            return Ok((Self::Listed { least, numbers }, count as usize));
        } else if is_one_integer && length <= first.len() as u64 * 16 + 4096 {
            let (mut words, mut count) = (vec![(0_u64, 0); length as usize], 0);
            pace::in_steps(first.len(), |rows| {
                for at in first[rows].iter().map(|key| key.abs_diff(least)) {
                    words[at as usize / 64].0 |= 1 << (at % 64);
                }
            })?;
            for (bits, before) in &mut words {
                (*before, count) = (count, count + bits.count_ones());
            }
            return Ok((Self::Ranked { least, words }, count as usize));
        }
        let mut known = HashMap::with_capacity_and_hasher(first.len(), Default::default());
        pace::in_steps(first.len(), |rows| {
            for row in rows {
                let next = known.len() as u32;
                known.entry((first[row], second[row])).or_insert(next);
            }
        })?;
        let count = known.len();
        Ok((Self::Pairs(known), count))
    }

    fn find(&self, keys: &[ArrayRef], rows: usize) -> Result<Vec<u32>> {
        let pairs = || pairs(keys).expect("both sides' keys have the same types");
        Ok(match self {
            Self::Single => vec![0; rows],
            Self::Listed { least, numbers } => {
                // Whether a key is in range is often a matter of chance, so a branch would be slow.
                let (least, numbers, last) = (*least, &numbers[..], numbers.len() - 1);
                pairs()[0].iter().map(|key| numbers[last.min(key.wrapping_sub(least) as usize)]).collect()
            }
            Self::Ranked { least, words } => {
                let rank = |key: &i64| {
                    let at = key.wrapping_sub(*least).cast_unsigned();
                    let (bits, before) = words.get((at / 64) as usize).copied().unwrap_or_default();
                    let up_to = bits << (63 - at % 64);
                    if up_to >> 63 == 1 { before + up_to.count_ones() - 1 } else { ABSENT }
                };
                pairs()[0].iter().map(rank).collect()
            }
            Self::Pairs(known) => {
                let [first, second] = pairs();
                let keys = first.iter().copied().zip(second.iter().copied());
                keys.map(|key| known.get(&key).copied().unwrap_or(ABSENT)).collect()
            }
            Self::Encoded(converter, known) => {
                let encoded =
                    converter.convert_columns(&keys.iter().map(normalize_floats).collect::<Vec<_>>())?;
                encoded.iter().map(|row| known.get(row.data()).copied().unwrap_or(ABSENT)).collect()
            }
        })
    }
}

impl KeyIndex {
    /// The index's approximate memory per row, excluding the keys themselves.
    pub const ROW_BYTES: usize = 48;

    pub fn new(keys: &[Vector], rows: usize, nulls_equal: bool) -> Result<Self> {
        // An encoding may have values that no row uses, so only flat keys can show that each key has exactly one row.
        let joint = Some(Joint::of(keys, rows)?).filter(|joint| joint.combinations < rows);
        let joint = joint.map_or_else(|| Joint::flat(keys, rows), Ok)?;
        let (numbers, count) = Numbers::new(&joint.values, nulls_equal)?;
        let mut index = Self { numbers, nulls_equal, starts: Vec::new(), rows: vec![0; rows] };
        let mut numbers = Vec::with_capacity(joint.combinations);
        for some in slices(&joint.values) {
            pace::pause()?;
            numbers.extend(index.numbers.find(&some, some[0].len())?);
        }
        numbers.resize(joint.combinations, 0);
        let numbers = joint.index.spread(numbers);
        let valid = nulls(&joint.values).filter(|nulls| !nulls_equal && nulls.null_count() > 0);
        let valid = valid.map(|valid| joint.index.spread_bits(valid.into_inner()));
        if count == rows && valid.is_none() {
            pace::in_steps(rows, |some| some.for_each(|row| index.rows[numbers[row] as usize] = row as u32))?;
            return Ok(index);
        }
        // Skip NULL keys: the arbitrary value stored under a NULL also gets a number, which may be a real key's.
        let is_counted = |row: &usize| valid.as_ref().is_none_or(|valid| valid.value(*row));
        let mut starts = vec![0; count + 1];
        pace::in_steps(rows, |some| {
            some.filter(is_counted).for_each(|row| starts[numbers[row] as usize] += 1)
        })?;
        (1..=count).for_each(|number| starts[number] += starts[number - 1]);
        pace::in_steps(rows, |some| {
            for row in some.map(|from_end| rows - 1 - from_end).filter(is_counted) {
                let start = &mut starts[numbers[row] as usize];
                *start -= 1;
                index.rows[*start as usize] = row as u32;
            }
        })?;
        Ok(Self { starts, ..index })
    }

    /// Returns the number of each row's key, or `ABSENT`.
    pub fn find(&self, keys: &[ArrayRef], rows: usize) -> Result<Vec<u32>> {
        let mut numbers = self.numbers.find(keys, rows)?;
        if let Some(nulls) = nulls(keys).filter(|_| !self.nulls_equal) {
            (!nulls.inner()).set_indices().for_each(|row| numbers[row] = ABSENT);
        }
        Ok(numbers)
    }

    /// The number of distinct keys. Some may have no rows.
    pub fn count(&self) -> usize {
        if self.is_unique() { self.rows.len() } else { self.starts.len() - 1 }
    }

    pub fn is_unique(&self) -> bool {
        self.starts.is_empty()
    }

    /// Replaces each number with its key's one row. Requires that the keys are unique, and that no number is `ABSENT`.
    pub fn only_rows(&self, mut numbers: Vec<u32>) -> Vec<u32> {
        // The other kinds number the keys in the order of their rows.
        if matches!(self.numbers, Numbers::Ranked { .. }) {
            numbers.iter_mut().for_each(|number| *number = self.rows[*number as usize]);
        }
        numbers
    }

    #[inline]
    pub fn rows_of(&self, number: u32) -> &[u32] {
        let at = number as usize;
        match number {
            ABSENT => &[],
            _ if self.is_unique() => &self.rows[at..=at],
            _ => &self.rows[self.starts[at] as usize..self.starts[at + 1] as usize],
        }
    }
}
