//! Variances and covariances, merged by the formula of Chan, Golub and LeVeque.
//!
//! Equal values have a variance of exactly zero, however the rows were split.

use arrow::datatypes::Float64Type;
use serde::{Deserialize, Serialize};

use super::summary::{Summary, total};

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Spread {
    pub rows: f64,
    pub mean: f64,
    /// The sum of the squared distances from the mean.
    pub squares: f64,
}

impl Spread {
    fn of(values: &[f64]) -> Self {
        let (rows, first) = (values.len() as f64, values[0]);
        let mean = first + total([values], |[value]| value - first) / rows;
        Self { rows, mean, squares: total([values], |[value]| (value - mean) * (value - mean)) }
    }

    /// `lost` is the degrees of freedom to subtract: 1 for a sample, and 0 for a population.
    pub fn variance(&self, lost: f64) -> Option<f64> {
        (self.rows > lost).then(|| self.squares / (self.rows - lost))
    }
}

impl Summary<1> for Spread {
    type Input = Float64Type;

    fn add(&mut self, [value]: [f64; 1]) {
        // `value * 0.0` is NaN for NaN and infinity, which correctly makes the variance NaN.
        self.merge(&Self { rows: 1.0, mean: value, squares: (value * 0.0).abs() });
    }

    fn add_all(&mut self, [values]: [&[f64]; 1], _: usize) {
        self.merge(&Self::of(values));
    }

    #[inline]
    fn merge(&mut self, other: &Self) {
        if self.rows == 0.0 {
            *self = *other;
        } else if other.rows > 0.0 {
            let (gap, share) = (other.mean - self.mean, other.rows / (self.rows + other.rows));
            self.squares += other.squares + gap * gap * self.rows * share;
            (self.mean, self.rows) = (self.mean + gap * share, self.rows + other.rows);
        }
    }
}

/// Summarises pairs `(y, x)`, in the argument order of SQL's regression functions.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Covariation {
    pub y: Spread,
    pub x: Spread,
    /// The sum of the products of the two distances from the means.
    pub products: f64,
}

impl Covariation {
    pub fn covariance(&self, lost: f64) -> Option<f64> {
        (self.x.rows > lost).then(|| self.products / (self.x.rows - lost))
    }

    pub fn correlation(&self) -> Option<f64> {
        let scale = self.x.squares.sqrt() * self.y.squares.sqrt();
        (scale != 0.0 && self.x.rows > 1.0).then(|| (self.products / scale).clamp(-1.0, 1.0))
    }

    pub fn slope(&self) -> Option<f64> {
        (self.x.squares != 0.0 && self.x.rows > 1.0).then(|| self.products / self.x.squares)
    }

    pub fn unless_empty(&self, value: f64) -> Option<f64> {
        (self.x.rows > 0.0).then_some(value)
    }
}

impl Summary<2> for Covariation {
    type Input = Float64Type;

    fn add(&mut self, [y, x]: [f64; 2]) {
        let mut one = Self { products: (y * 0.0 + x * 0.0).abs(), ..Self::default() };
        one.y.add([y]);
        one.x.add([x]);
        self.merge(&one);
    }

    fn add_all(&mut self, columns: [&[f64]; 2], _: usize) {
        let [y, x] = columns.map(Spread::of);
        self.merge(&Self { y, x, products: total(columns, |[a, b]| (a - y.mean) * (b - x.mean)) });
    }

    #[inline]
    fn merge(&mut self, other: &Self) {
        let pairs = self.x.rows * other.x.rows;
        self.products += other.products;
        if pairs > 0.0 {
            let gaps = (other.y.mean - self.y.mean) * (other.x.mean - self.x.mean);
            self.products += gaps * pairs / (self.x.rows + other.x.rows);
        }
        self.y.merge(&other.y);
        self.x.merge(&other.x);
    }
}
