//! Summaries that keep the values: for percentiles, and for `DISTINCT`.

use std::iter::repeat_n;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::summary::{Native, Number, Summary};

/// Prices and sizes repeat, so a count per value takes far less memory than a list. Past this many distinct values the
/// hash table would outgrow the CPU cache, so further values go into a list.
const MOST_COUNTED: usize = 1 << 16;
/// If fewer than one in eight of this many first values are repeats, counting would not pay, and the rest go into the list.
const TRIAL: usize = 2048;

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub(super) struct Bag<T: Number> {
    counted: HashMap<T::Key, u64>,
    listed: Vec<T::Key>,
    #[serde(skip)]
    repeats: usize,
}

impl<T: Number> Default for Bag<T> {
    fn default() -> Self {
        Self { counted: HashMap::default(), listed: Vec::new(), repeats: 0 }
    }
}

impl<T: Number> Bag<T> {
    fn put(&mut self, key: T::Key, copies: u64) {
        if copies == 1 && self.counted.len() >= TRIAL && self.repeats < TRIAL / 8 {
            self.listed.push(key);
        } else if let Some(count) = self.counted.get_mut(&key) {
            *count += copies;
            self.repeats += 1;
        } else if self.counted.len() < MOST_COUNTED || copies > 1 {
            self.counted.insert(key, copies);
        } else {
            self.listed.push(key);
        }
    }

    /// Returns the two values on either side of the percentile `fraction`, and the interpolation weight of the higher
    /// value.
    pub fn around(&self, fraction: f64) -> Option<(T::Native, T::Native, f64)> {
        let rows = self.counted.values().sum::<u64>() + self.listed.len() as u64;
        let place = fraction * rows.checked_sub(1)? as f64;
        // If most values are in the list, selecting two of them is faster than sorting.
        if rows <= 2 * self.listed.len() as u64 {
            let counted = self.counted.iter().flat_map(|(&key, &count)| repeat_n(key, count as usize));
            let mut all: Vec<_> = self.listed.iter().copied().chain(counted).collect();
            let (_, &mut low, higher) = all.select_nth_unstable(place as usize);
            let high = higher.iter().copied().min().filter(|_| place.fract() > 0.0).unwrap_or(low);
            return Some((T::value(low), T::value(high), place.fract()));
        }
        let counted = self.counted.iter().map(|(&key, &count)| (key, count)).sorted_unstable();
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

impl<T: Number> Summary<1> for Bag<T> {
    type Input = T;
    const GROWS: bool = true;

    fn add(&mut self, [value]: [T::Native; 1]) {
        self.put(T::key(value), 1);
    }

    fn merge(&mut self, other: &Self) {
        other.counted.iter().for_each(|(&key, &count)| self.put(key, count));
        self.listed.extend(&other.listed);
    }

    fn heap_bytes(&self) -> usize {
        self.counted.capacity() * (size_of::<(T::Key, u64)>() + 1)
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
