//! Summaries: the state that an aggregate keeps for a set of rows.
//!
//! Summaries can be merged, and rows are never subtracted from them. So the same code serves groups, subtasks and
//! sliding frames, and a NaN or a huge value has no effect once it has left the frame.

use std::fmt::Debug;
use std::marker::PhantomData;

use arrow::datatypes::{
    ArrowNativeType, ArrowPrimitiveType, Decimal128Type, Float64Type, Int64Type, IntervalMonthDayNano,
    IntervalMonthDayNanoType,
};
use dorsal_vector::float_ordinal;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(super) type Native<T> = <T as ArrowPrimitiveType>::Native;

/// The state of an aggregate over rows of `N` non-NULL arguments.
pub(super) trait Summary<const N: usize>:
    Default + Serialize + DeserializeOwned + Send + Sync + 'static
{
    type Input: ArrowPrimitiveType;
    /// Whether the summary can grow in size as rows are added.
    const GROWS: bool = false;

    fn add(&mut self, row: [Native<Self::Input>; N]);

    fn add_all(&mut self, columns: [&[Native<Self::Input>]; N], rows: usize) {
        (0..rows).for_each(|row| self.add(columns.map(|column| column[row])));
    }

    fn merge(&mut self, other: &Self);

    fn heap_bytes(&self) -> usize {
        0
    }
}

/// A numeric type whose values map to keys with SQL's equality and ordering.
pub(super) trait Number: ArrowPrimitiveType + Debug + Send + Sync {
    type Key: ArrowNativeType + Ord + std::hash::Hash + Serialize + DeserializeOwned + Send + Sync;

    fn key(value: Self::Native) -> Self::Key;
    fn value(key: Self::Key) -> Self::Native;
}

macro_rules! own_keys {
    ($($number:ty),*) => {$(
        impl Number for $number {
            type Key = Self::Native;

            fn key(value: Self::Native) -> Self::Key {
                value
            }

            fn value(key: Self::Key) -> Self::Native {
                key
            }
        }
    )*};
}
own_keys!(Int64Type, Decimal128Type);

impl Number for Float64Type {
    type Key = i64;

    fn key(value: f64) -> i64 {
        float_ordinal(value)
    }

    fn value(key: i64) -> f64 {
        f64::from_bits(key.unsigned_abs() | u64::from(key < 0) << 63)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Count(pub u64);

impl Summary<0> for Count {
    type Input = Int64Type;

    fn add(&mut self, []: [i64; 0]) {
        self.0 += 1;
    }

    fn add_all(&mut self, []: [&[i64]; 0], rows: usize) {
        self.0 += rows as u64;
    }

    fn merge(&mut self, other: &Self) {
        self.0 += other.0;
    }
}

/// Sums in several independent lanes, which the CPU can add in parallel.
pub(super) fn total<const N: usize>(columns: [&[f64]; N], term: impl Fn([f64; N]) -> f64) -> f64 {
    const LANES: usize = 8;
    let (split, mut lanes) = (columns.map(<[f64]>::as_chunks::<LANES>), [0.0; LANES]);
    for at in 0..split[0].0.len() {
        let blocks = split.map(|(blocks, _)| &blocks[at]);
        (0..LANES).for_each(|lane| lanes[lane] += term(blocks.map(|block| block[lane])));
    }
    let rest = (0..split[0].1.len()).map(|at| term(split.map(|(_, rest)| rest[at])));
    lanes.into_iter().chain(rest).sum()
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct FloatSum {
    pub sum: f64,
    pub rows: u64,
}

impl Summary<1> for FloatSum {
    type Input = Float64Type;

    fn add(&mut self, [sum]: [f64; 1]) {
        self.merge(&Self { sum, rows: 1 });
    }

    fn add_all(&mut self, values: [&[f64]; 1], rows: usize) {
        self.merge(&Self { sum: total(values, |[value]| value), rows: rows as u64 });
    }

    fn merge(&mut self, other: &Self) {
        (self.sum, self.rows) = (self.sum + other.sum, self.rows + other.rows);
    }
}

/// As [`ExactSum`], in half the memory, which counts where the groups outgrow the processor's cache.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct IntegerSum {
    sum: i64,
    /// Twice the net number of times that `sum` has wrapped upwards, plus one if there is a row.
    marks: i64,
}

impl IntegerSum {
    pub fn total(&self) -> Option<i128> {
        (self.marks & 1 == 1).then(|| (i128::from(self.marks >> 1) << 64) + i128::from(self.sum))
    }
}

impl Summary<1> for IntegerSum {
    type Input = Int64Type;

    fn add(&mut self, [sum]: [i64; 1]) {
        self.merge(&Self { sum, marks: 1 });
    }

    fn add_all(&mut self, [values]: [&[i64]; 1], rows: usize) {
        let total: i128 = values.iter().map(|&value| i128::from(value)).sum();
        let sum = total as i64;
        let wraps = ((total - i128::from(sum)) >> 64) as i64;
        self.merge(&Self { sum, marks: wraps << 1 | i64::from(rows > 0) });
    }

    fn merge(&mut self, other: &Self) {
        let wrapped;
        (self.sum, wrapped) = self.sum.overflowing_add(other.sum);
        self.marks = (self.marks + (other.marks & !1)) | (other.marks & 1);
        if wrapped {
            self.marks += 2 * other.sum.signum();
        }
    }
}

/// An exact sum. Intermediate results cannot overflow, so the order of rows never decides whether a query fails.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub(super) struct ExactSum<T> {
    pub sum: i128,
    /// The number of times that `sum` has wrapped upwards, minus the number of times downwards.
    pub wraps: i64,
    pub rows: u64,
    input: PhantomData<T>,
}

impl<T> Default for ExactSum<T> {
    fn default() -> Self {
        Self { sum: 0, wraps: 0, rows: 0, input: PhantomData }
    }
}

impl<T: Number<Native: Into<i128>>> Summary<1> for ExactSum<T> {
    type Input = T;

    fn add(&mut self, [value]: [T::Native; 1]) {
        self.merge(&Self { sum: value.into(), rows: 1, ..Self::default() });
    }

    fn merge(&mut self, other: &Self) {
        let wrapped;
        (self.sum, wrapped) = self.sum.overflowing_add(other.sum);
        if wrapped {
            self.wraps += other.sum.signum() as i64;
        }
        (self.wraps, self.rows) = (self.wraps + other.wraps, self.rows + other.rows);
    }
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub(super) struct Extreme<T: Number, const GREATEST: bool>(pub Option<T::Key>);

impl<T: Number, const GREATEST: bool> Default for Extreme<T, GREATEST> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Number, const GREATEST: bool> Summary<1> for Extreme<T, GREATEST> {
    type Input = T;

    fn add(&mut self, [value]: [T::Native; 1]) {
        self.merge(&Self(Some(T::key(value))));
    }

    fn add_all(&mut self, [values]: [&[T::Native]; 1], _: usize) {
        let keys = values.iter().map(|&value| T::key(value));
        self.merge(&Self(if GREATEST { keys.max() } else { keys.min() }));
    }

    fn merge(&mut self, other: &Self) {
        self.0 = match (self.0, other.0) {
            (Some(one), Some(other)) => Some(if GREATEST { one.max(other) } else { one.min(other) }),
            (one, other) => one.or(other),
        };
    }
}

/// The sums for a weighted mean.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Weighted {
    pub products: f64,
    pub weights: f64,
}

impl Summary<2> for Weighted {
    type Input = Float64Type;

    fn add(&mut self, [value, weight]: [f64; 2]) {
        self.merge(&Self { products: value * weight, weights: weight });
    }

    fn add_all(&mut self, columns: [&[f64]; 2], _: usize) {
        let products = total(columns, |[value, weight]| value * weight);
        self.merge(&Self { products, weights: total([columns[1]], |[weight]| weight) });
    }

    fn merge(&mut self, other: &Self) {
        (self.products, self.weights) = (self.products + other.products, self.weights + other.weights);
    }
}

/// Sums months, days and nanoseconds separately.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct IntervalSum {
    pub parts: [i128; 3],
    pub rows: u64,
}

impl Summary<1> for IntervalSum {
    type Input = IntervalMonthDayNanoType;

    fn add(&mut self, [value]: [IntervalMonthDayNano; 1]) {
        self.merge(&Self { parts: super::intervals::parts(value), rows: 1 });
    }

    fn merge(&mut self, other: &Self) {
        self.parts = std::array::from_fn(|at| self.parts[at] + other.parts[at]);
        self.rows += other.rows;
    }
}

/// The bitwise `AND`, `OR` and `XOR` of the values, in that order.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Bits(pub Option<[i64; 3]>);

impl Summary<1> for Bits {
    type Input = Int64Type;

    fn add(&mut self, [value]: [i64; 1]) {
        self.merge(&Self(Some([value; 3])));
    }

    fn merge(&mut self, other: &Self) {
        self.0 = match (self.0, other.0) {
            (Some(a), Some(b)) => Some([a[0] & b[0], a[1] | b[1], a[2] ^ b[2]]),
            (one, other) => one.or(other),
        };
    }
}
