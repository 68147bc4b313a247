//! Exponentially weighted statistics, as in pandas' `ewm(span, adjust=False)`, where `IGNORE NULLS` is `ignore_na`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array};
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type};
use datafusion::common::exec_err;
use datafusion::error::Result;
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{PartitionEvaluator, Signature, Volatility, WindowUDF, WindowUDFImpl};
use dorsal_vector::canonical_nans;

type Statistic = fn(&Fading) -> Option<f64>;

/// Each function's name, the number of its series, and its value.
const ALL: [(&str, usize, Statistic); 5] = [
    ("ema", 1, |fading| Some(fading.means[0])),
    ("ewm_var", 1, Fading::covariance),
    ("ewm_std", 1, |fading| fading.covariance().map(f64::sqrt)),
    ("ewm_cov", 2, Fading::covariance),
    ("ewm_corr", 2, Fading::correlation),
];

pub fn is_exponential(function: &str) -> bool {
    ALL.iter().any(|(name, ..)| *name == function)
}

pub(super) fn all() -> impl Iterator<Item = Arc<WindowUDF>> {
    let signature =
        |at: usize| Signature::uniform(ALL[at].1 + 1, vec![DataType::Float64], Volatility::Immutable);
    (0..ALL.len()).map(move |at| Arc::new(Declared { at, signature: signature(at) }.into()))
}

/// The weighted moments of two series, whose weights add up to one.
struct Fading {
    means: [f64; 2],
    variances: [f64; 2],
    products: f64,
    squared_weights: f64,
}

impl Fading {
    fn of(means: [f64; 2]) -> Self {
        Self { means, variances: [0.0; 2], products: 0.0, squared_weights: 1.0 }
    }

    fn add(&mut self, values: [f64; 2], past_weight: f64, weight: f64) {
        let (share, gaps) = (weight / (past_weight + weight), [0, 1].map(|at| values[at] - self.means[at]));
        let fade = |moment: f64, product: f64| (1.0 - share) * (moment + share * product);
        for at in (0..2).filter(|&at| gaps[at] != 0.0) {
            self.means[at] = (past_weight * self.means[at] + weight * values[at]) / (past_weight + weight);
        }
        self.variances = [0, 1].map(|at| fade(self.variances[at], gaps[at] * gaps[at]));
        self.products = fade(self.products, gaps[0] * gaps[1]);
        self.squared_weights = (1.0 - share).powi(2) * self.squared_weights + share * share;
    }

    /// With the correction for a sample.
    fn covariance(&self) -> Option<f64> {
        (self.squared_weights < 1.0).then(|| self.products / (1.0 - self.squared_weights))
    }

    fn correlation(&self) -> Option<f64> {
        let scale = self.variances[0].sqrt() * self.variances[1].sqrt();
        (scale != 0.0).then(|| (self.products / scale).clamp(-1.0, 1.0))
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Declared {
    at: usize,
    signature: Signature,
}

impl WindowUDFImpl for Declared {
    fn name(&self) -> &str {
        ALL[self.at].0
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn field(&self, arguments: WindowUDFFieldArgs) -> Result<FieldRef> {
        Ok(Arc::new(Field::new(arguments.name(), DataType::Float64, true)))
    }

    fn partition_evaluator(&self, call: PartitionEvaluatorArgs) -> Result<Box<dyn PartitionEvaluator>> {
        Ok(Box::new(Evaluator { at: self.at, fades_over_gaps: !call.ignore_nulls() }))
    }
}

#[derive(Debug)]
struct Evaluator {
    at: usize,
    fades_over_gaps: bool,
}

impl PartitionEvaluator for Evaluator {
    fn evaluate_all(&mut self, arguments: &[ArrayRef], _: usize) -> Result<ArrayRef> {
        let (name, series, statistic) = ALL[self.at];
        let [first, second, spans] =
            [0, series - 1, series].map(|at| arguments[at].as_primitive::<Float64Type>());
        let span = spans
            .iter()
            .next()
            .flatten()
            .filter(|&span| spans.null_count() == 0 && spans.values().iter().all(|&other| other == span));
        let Some(span @ 1.0..) = span else {
            return exec_err!("the span of {name} must be a constant of at least 1");
        };
        let (weight, mut fading, mut past_weight) = (2.0 / (span + 1.0), None::<Fading>, 1.0);
        let results = first.iter().zip(second).map(|(first, second)| {
            let values = first
                .zip(second)
                .map(<[f64; 2]>::from)
                .filter(|values| values.iter().all(|value| value.is_finite()));
            if values.is_some() || self.fades_over_gaps {
                past_weight *= 1.0 - weight;
            }
            if let Some(values) = values {
                match &mut fading {
                    Some(fading) => fading.add(values, past_weight, weight),
                    none => *none = Some(Fading::of(values)),
                }
                past_weight = 1.0;
            }
            fading.as_ref().and_then(statistic)
        });
        Ok(canonical_nans(&(Arc::new(results.collect::<Float64Array>()) as ArrayRef))?)
    }
}
