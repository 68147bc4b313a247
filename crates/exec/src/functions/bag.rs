//! Summaries that keep the values: for percentiles, and for `DISTINCT`.

use std::iter::repeat_n;

use arrow::datatypes::Float64Type;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::summary::{Native, Number, Summary};

/// Prices and sizes repeat, so a count per value takes far less memory than a list. Past this many distinct values the
/// hash table would outgrow the CPU cache, so further values go into a list.
const MOST_COUNTED: usize = 1 << 16;
/// A list of this length becomes counts, if at least one in eight of its values is a repeat. A shorter list is cheaper
/// than any hash table.
const TRIAL: usize = 2048;

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub(super) struct Bag<T: Number> {
    counted: Option<Box<HashMap<T::Key, u64>>>,
    #[serde(with = "as_bytes")]
    listed: Vec<T::Key>,
}

/// Copies a list whole, which is far quicker than writing each value in as few bytes as it needs.
mod as_bytes {
    use arrow::buffer::Buffer;
    use arrow::datatypes::{ArrowNativeType, ToByteSlice};
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<T: ArrowNativeType, S: Serializer>(list: &[T], to: S) -> Result<S::Ok, S::Error> {
        to.serialize_bytes(list.to_byte_slice())
    }

    pub fn deserialize<'a, T: ArrowNativeType, D: Deserializer<'a>>(from: D) -> Result<Vec<T>, D::Error> {
        Ok(Buffer::from(<&[u8]>::deserialize(from)?).typed_data().to_vec())
    }
}

impl<T: Number> Default for Bag<T> {
    fn default() -> Self {
        Self { counted: None, listed: Vec::new() }
    }
}

impl<T: Number> Bag<T> {
    /// Only a bag that counts may be given several copies.
    #[inline]
    fn put(&mut self, key: T::Key, copies: u64) {
        let Some(counted) = &mut self.counted else {
            self.listed.push(key);
            if self.listed.len() == TRIAL {
                self.try_counting();
            }
            return;
        };
        if let Some(count) = counted.get_mut(&key) {
            *count += copies;
        } else if counted.len() < MOST_COUNTED || copies > 1 {
            counted.insert(key, copies);
        } else {
            self.listed.push(key);
        }
    }

    #[cold]
    fn try_counting(&mut self) {
        let mut counted = HashMap::default();
        self.listed.iter().for_each(|&key| *counted.entry(key).or_default() += 1);
        if counted.len() <= TRIAL - TRIAL / 8 {
            (self.counted, self.listed) = (Some(Box::new(counted)), Vec::new());
        }
    }

    fn counts(&self) -> impl Iterator<Item = (T::Key, u64)> {
        self.counted.iter().flat_map(|counted| counted.iter()).map(|(&key, &count)| (key, count))
    }

    /// Returns the two values on either side of the percentile `fraction`, and the interpolation weight of the higher
    /// value.
    pub fn around(&self, fraction: f64) -> Option<(T::Native, T::Native, f64)> {
        self.at(|rows| fraction * (rows - 1.0))
    }

    /// The first value that has at least `fraction` of the rows at or before it.
    pub fn discrete(&self, fraction: f64) -> Option<T::Native> {
        // The float nearest to 0.55 is a little more than that, and must still mean 55 rows of 100.
        let fraction = fraction * (1.0 - 2.0 * f64::EPSILON);
        self.at(|rows| (fraction * rows).ceil().max(1.0) - 1.0).map(|(low, ..)| low)
    }

    /// As [`Self::around`], for the place that `choose` finds from the number of rows.
    fn at(&self, choose: impl Fn(f64) -> f64) -> Option<(T::Native, T::Native, f64)> {
        let rows = self.counts().map(|(_, count)| count).sum::<u64>() + self.listed.len() as u64;
        let place = (rows > 0).then(|| choose(rows as f64))?;
        // If most values are in the list, selecting two of them is faster than sorting.
        if rows <= 2 * self.listed.len() as u64 {
            let counted = self.counts().flat_map(|(key, count)| repeat_n(key, count as usize));
            let mut all: Vec<_> = self.listed.iter().copied().chain(counted).collect();
            let (_, &mut low, higher) = all.select_nth_unstable(place as usize);
            let high = higher.iter().copied().min().filter(|_| place.fract() > 0.0).unwrap_or(low);
            return Some((T::value(low), T::value(high), place.fract()));
        }
        let counted = self.counts().sorted_unstable();
        let listed = self.listed.iter().copied().sorted_unstable().map(|key| (key, 1));
        let mut ranked = counted.merge(listed).scan(0, |end, (key, count)| {
            *end += count;
            Some((T::value(key), *end))
        });
        let (low, end) = ranked.find(|&(_, end)| end > place as u64)?;
        let high = ranked.next().filter(|_| end <= place.ceil() as u64).map_or(low, |(high, _)| high);
        Some((low, high, place.fract()))
    }
}

/// Interpolates what [`Bag::around`] gave.
pub(super) fn between((low, high, share): (f64, f64, f64)) -> f64 {
    if share == 0.0 || low == high { low } else { low * (1.0 - share) + high * share }
}

impl Bag<Float64Type> {
    /// The median of the distances from the median.
    pub fn median_deviation(&self) -> Option<f64> {
        let median = between(self.around(0.5)?);
        let distance = |key: i64| Float64Type::key((Float64Type::value(key) - median).abs());
        let mut counted = HashMap::default();
        self.counts().for_each(|(key, count)| *counted.entry(distance(key)).or_default() += count);
        let listed = self.listed.iter().copied().map(distance).collect();
        Self { counted: Some(Box::new(counted)), listed }.around(0.5).map(between)
    }
}

impl<T: Number> Summary<1> for Bag<T> {
    type Input = T;
    const GROWS: bool = true;

    fn add(&mut self, [value]: [T::Native; 1]) {
        self.put(T::key(value), 1);
    }

    fn merge(&mut self, other: &Self) {
        if other.counted.is_some() {
            self.counted.get_or_insert_default();
        }
        other.counts().for_each(|(key, count)| self.put(key, count));
        self.listed.extend(&other.listed);
    }

    fn heap_bytes(&self) -> usize {
        self.counted.as_ref().map_or(0, |counted| counted.capacity()) * (size_of::<(T::Key, u64)>() + 1)
            + self.listed.capacity() * size_of::<T::Key>()
    }
}

type Key<S> = <<S as Summary<1>>::Input as Number>::Key;

/// Summarises each distinct value once. Only the values are sent between workers.
#[derive(Default, Serialize, Deserialize)]
#[serde(bound = "")]
pub(super) struct Distinct<S: Summary<1, Input: Number>> {
    /// In order of arrival, so that a sum of floats rounds the same way each time.
    values: Vec<Key<S>>,
    #[serde(skip)]
    seen: HashSet<Key<S>>,
    #[serde(skip)]
    pub summary: S,
}

impl<S: Summary<1, Input: Number>> Summary<1> for Distinct<S> {
    type Input = S::Input;
    const GROWS: bool = true;

    fn add(&mut self, [value]: [Native<S::Input>; 1]) {
        let key = S::Input::key(value);
        if !self.seen.contains(&key) {
            self.seen.insert(key);
            self.values.push(key);
            self.summary.add([value]);
        }
    }

    fn merge(&mut self, other: &Self) {
        other.values.iter().for_each(|&key| self.add([S::Input::value(key)]));
    }

    fn heap_bytes(&self) -> usize {
        (self.values.capacity() + self.seen.capacity()) * size_of::<Key<S>>() + self.summary.heap_bytes()
    }
}
