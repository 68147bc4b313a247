//! Products and geometric means.

use arrow::datatypes::Float64Type;
use serde::{Deserialize, Serialize};

use super::summary::Summary;

/// The product is `fraction` times two to the power of `exponent`. So it cannot overflow on the way, and the order of the
/// rows changes only its rounding.
#[derive(Serialize, Deserialize)]
pub(super) struct Product {
    fraction: f64,
    exponent: i64,
    rows: u64,
    has_negative: bool,
}

/// Two fractions within two to this power of one have a product that a `DOUBLE` can hold.
const STEP: i32 = 500;

impl Default for Product {
    fn default() -> Self {
        Self { fraction: 1.0, exponent: 0, rows: 0, has_negative: false }
    }
}

impl Product {
    pub fn value(&self) -> Option<f64> {
        let steps = self.exponent / i64::from(STEP);
        let factor = 2_f64.powi(STEP * steps.signum() as i32);
        (self.rows > 0).then(|| (0..steps.abs().min(4)).fold(self.fraction, |value, _| value * factor))
    }

    /// NaN if a value is negative.
    pub fn geometric_mean(&self) -> Option<f64> {
        let root = ((self.fraction.log2() + self.exponent as f64) / self.rows as f64).exp2();
        (self.rows > 0).then_some(if self.has_negative { f64::NAN } else { root })
    }

    fn rescale(&mut self) {
        let limit = 2_f64.powi(STEP);
        while self.fraction.is_finite()
            && self.fraction != 0.0
            && !(1.0 / limit..limit).contains(&self.fraction.abs())
        {
            let step = if self.fraction.abs() > 1.0 { STEP } else { -STEP };
            (self.fraction, self.exponent) =
                (self.fraction * 2_f64.powi(-step), self.exponent + i64::from(step));
        }
    }
}

impl Summary<1> for Product {
    type Input = Float64Type;

    fn add(&mut self, [value]: [f64; 1]) {
        let mut one = Self { fraction: value, exponent: 0, rows: 1, has_negative: value < 0.0 };
        one.rescale();
        self.merge(&one);
    }

    fn merge(&mut self, other: &Self) {
        (self.fraction, self.exponent) = (self.fraction * other.fraction, self.exponent + other.exponent);
        (self.rows, self.has_negative) = (self.rows + other.rows, self.has_negative || other.has_negative);
        self.rescale();
    }
}
