//! Skewness and kurtosis, merged by the formulas of Pébay.

use arrow::datatypes::Float64Type;
use serde::{Deserialize, Serialize};

use super::moments::Spread;
use super::summary::Summary;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Shape {
    spread: Spread,
    /// The sums of the third and the fourth powers of the distances from the mean.
    cubes: f64,
    fourths: f64,
}

impl Shape {
    /// The number of rows and their variance. `None` for fewer than `least` rows, or if all are equal.
    fn scale(&self, least: f64) -> Option<(f64, f64)> {
        let Spread { rows, squares, .. } = self.spread;
        (rows >= least && squares != 0.0).then_some((rows, squares / rows))
    }

    /// With the correction for a sample, as are pandas' `skew` and `kurt`.
    pub fn skewness(&self) -> Option<f64> {
        let (n, variance) = self.scale(3.0)?;
        Some((n * (n - 1.0)).sqrt() / (n - 2.0) * self.cubes / n / variance.powf(1.5))
    }

    pub fn kurtosis(&self) -> Option<f64> {
        let (n, _) = self.scale(4.0)?;
        Some((n - 1.0) / ((n - 2.0) * (n - 3.0)) * ((n + 1.0) * self.population_kurtosis()? + 6.0))
    }

    pub fn population_kurtosis(&self) -> Option<f64> {
        self.scale(2.0).map(|(n, variance)| self.fourths / n / (variance * variance) - 3.0)
    }
}

impl Summary<1> for Shape {
    type Input = Float64Type;

    fn add(&mut self, value: [f64; 1]) {
        let mut one = Self::default();
        one.spread.add(value);
        self.merge(&one);
    }

    fn merge(&mut self, other: &Self) {
        let (ours, theirs) = (self.spread, other.spread);
        if ours.rows == 0.0 {
            *self = *other;
        } else if theirs.rows > 0.0 {
            let (rows, gap) = (ours.rows + theirs.rows, theirs.mean - ours.mean);
            let (a, b) = (ours.rows / rows, theirs.rows / rows);
            self.fourths += other.fourths
                + gap.powi(4) * rows * a * b * (a * a - a * b + b * b)
                + 6.0 * gap * gap * (a * a * theirs.squares + b * b * ours.squares)
                + 4.0 * gap * (a * other.cubes - b * self.cubes);
            self.cubes += other.cubes
                + gap.powi(3) * rows * a * b * (a - b)
                + 3.0 * gap * (a * theirs.squares - b * ours.squares);
            self.spread.merge(&theirs);
        }
    }
}
