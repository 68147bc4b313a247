//! Which aggregates Dorsal computes itself, and how each gets its value from a summary.

use std::ops::RangeInclusive;

use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal128Type, Float64Type, Int64Type, IntervalMonthDayNanoType,
};
use datafusion::common::{ScalarValue, exec_datafusion_err, plan_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::{AggregateFunction, AggregateFunctionParams};
use dorsal_vector::has_ordinals;

use super::bag::{Bag, Distinct, between};
use super::decimals;
use super::intervals::{self, Factor};
use super::kernel::{Factory, kernel};
use super::moments::{Covariation, Spread};
use super::product::Product;
use super::shape::Shape;
use super::summary::{
    Bits, Count, ExactSum, Extreme, FloatSum, IntegerSum, IntervalSum, Number, Summary, Weighted,
};

/// Finds Dorsal's implementation of `call`, if it has one. `input` is the type of the first argument.
pub(super) fn find(call: &AggregateFunction, input: &DataType, output: &DataType) -> Result<Option<Factory>> {
    let (name, params) = (call.func.name(), &call.params);
    if let Some(factory) = of_pairs(name, output) {
        return Ok((!params.distinct).then_some(factory));
    }
    let one = One { output, distinct: params.distinct };
    let is_float = matches!(input, DataType::Float32 | DataType::Float64);
    let is_duration = matches!(input, DataType::Duration(_));
    let spread = |value: fn(&Spread) -> Option<f64>| one.float(value);
    let shape = |value: fn(&Shape) -> Option<f64>| one.float(value);
    let product = |value: fn(&Product) -> Option<f64>| one.float(value);
    Ok(Some(match name {
        "count" if !params.distinct => {
            kernel::<0, _, Int64Type>(output, |count: &Count| Ok(Some(count.0 as i64)))
        }
        // DataFusion counts 0 and -0 as two distinct values.
        "count" if is_float && params.args.len() == 1 => {
            one.of::<_, Int64Type>(|sum: &FloatSum| Ok(Some(sum.rows as i64)))
        }
        "sum" if is_float => one.float(|sum: &FloatSum| (sum.rows > 0).then_some(sum.sum)),
        "sum" if input.is_signed_integer() || is_duration => one.integer_sum(),
        "sum" if input.is_unsigned_integer() => one.decimal_sum(0..=u64::MAX.into()),
        "sum" if let &DataType::Decimal128(digits, _) = output => {
            let most = 10_i128.pow(digits.into()) - 1;
            one.decimal_sum(-most..=most)
        }
        "avg" if is_float => mean(input, params.distinct),
        "avg" if is_duration => one.of::<_, Int64Type>(|sum: &ExactSum<Int64Type>| {
            Ok(sum.sum.checked_div(sum.rows.into()).map(|mean| mean as i64))
        }),
        "sum" | "avg" if *input == IntervalMonthDayNanoType::DATA_TYPE && !params.distinct => {
            let is_mean = name == "avg";
            kernel::<1, _, IntervalMonthDayNanoType>(output, move |sum: &IntervalSum| {
                let factor = Factor::Ratio(1, if is_mean { sum.rows.into() } else { 1 });
                (sum.rows > 0).then(|| intervals::scale(sum.parts, factor)).transpose()
            })
        }
        "min" | "max" if is_float => extreme::<Float64Type>(name, output),
        "min" | "max" if has_ordinals(input) && !matches!(input, DataType::Time32(_)) => {
            extreme::<Int64Type>(name, output)
        }
        decimals::MEAN => mean(input, params.distinct),
        "var" => spread(|spread| spread.variance(1.0)),
        "var_pop" => spread(|spread| spread.variance(0.0)),
        "stddev" => spread(|spread| spread.variance(1.0).map(f64::sqrt)),
        "stddev_pop" => spread(|spread| spread.variance(0.0).map(f64::sqrt)),
        _ if let Some(fraction) = percentile_of_floats(call, input) => one.percentile(fraction),
        "median" if is_duration => one.whole_percentile::<Int64Type>(0.5),
        "percentile_cont" if is_duration && let Some(fraction) = fraction(call) => {
            one.whole_percentile::<Int64Type>(fraction)
        }
        "quantile_disc" if let Some(fraction) = fraction_of(params) => match is_float {
            true => one.discrete::<Float64Type>(fraction),
            false => one.discrete::<Int64Type>(fraction),
        },
        "percentile_cont" | "quantile_disc" if is_duration || name == "quantile_disc" => {
            return plan_err!("the fraction of {name} must be a constant from 0 to 1");
        }
        "count_if" => one.integer_sum(),
        "sem" => spread(|spread| spread.variance(0.0).map(|variance| (variance / spread.rows).sqrt())),
        "skewness" => shape(Shape::skewness),
        "kurtosis" => shape(Shape::kurtosis),
        "kurtosis_pop" => shape(Shape::population_kurtosis),
        "product" => product(Product::value),
        "geomean" => product(Product::geometric_mean),
        "mad" => one.float(Bag::median_deviation),
        _ => return Ok(None),
    }))
}

/// `avg` of decimals if `input` is a decimal, and of floats otherwise.
pub(super) fn mean(input: &DataType, distinct: bool) -> Factory {
    let one = One { output: &DataType::Float64, distinct };
    let &DataType::Decimal128(_, scale) = input else {
        return one.float(|sum: &FloatSum| (sum.rows > 0).then(|| sum.sum / sum.rows as f64));
    };
    one.float(move |sum: &ExactSum<Decimal128Type>| {
        let wrapped = sum.wraps as f64 * 2_f64.powi(128) / 10_f64.powi(scale.into()) / sum.rows as f64;
        (sum.rows > 0).then(|| decimals::ratio(sum.sum, sum.rows.into(), -scale) + wrapped)
    })
}

fn of_pairs(name: &str, output: &DataType) -> Option<Factory> {
    let value: fn(&Covariation) -> Option<f64> = match name {
        "wavg" => {
            let mean = |sums: &Weighted| Ok((sums.weights != 0.0).then(|| sums.products / sums.weights));
            return Some(kernel::<2, _, Float64Type>(output, mean));
        }
        "covar_samp" => |pairs| pairs.covariance(1.0),
        "covar_pop" => |pairs| pairs.covariance(0.0),
        "corr" => Covariation::correlation,
        "regr_slope" => Covariation::slope,
        "regr_intercept" => |pairs| Some(pairs.y.mean - pairs.slope()? * pairs.x.mean),
        "regr_r2" => |pairs| pairs.slope().map(|_| pairs.correlation().map_or(1.0, |r| r * r)),
        "regr_avgx" => |pairs| pairs.unless_empty(pairs.x.mean),
        "regr_avgy" => |pairs| pairs.unless_empty(pairs.y.mean),
        "regr_sxx" => |pairs| pairs.unless_empty(pairs.x.squares),
        "regr_syy" => |pairs| pairs.unless_empty(pairs.y.squares),
        "regr_sxy" => |pairs| pairs.unless_empty(pairs.products),
        _ => return None,
    };
    Some(kernel::<2, _, Float64Type>(output, move |pairs: &Covariation| Ok(value(pairs))))
}

/// Bitwise and boolean aggregates, for sliding frames only. DataFusion's versions are faster for groups.
pub(super) fn bitwise(call: &AggregateFunction, output: &DataType) -> Option<Factory> {
    let operation = match call.func.name() {
        "bool_and" | "bit_and" => 0,
        "bool_or" | "bit_or" => 1,
        "bit_xor" if !call.params.distinct => 2,
        _ => return None,
    };
    let value = move |bits: &Bits| Ok(bits.0.map(|all| all[operation]));
    (output.is_signed_integer() || *output == DataType::Boolean)
        .then(|| kernel::<1, _, Int64Type>(output, value))
}

fn extreme<T: Number>(name: &str, output: &DataType) -> Factory {
    match name {
        "max" => kernel::<1, _, T>(output, |most: &Extreme<T, true>| Ok(most.0.map(T::value))),
        _ => kernel::<1, _, T>(output, |least: &Extreme<T, false>| Ok(least.0.map(T::value))),
    }
}

/// The fraction of `call`, if it is an exact percentile of floats. `input` is the type of the first argument.
pub fn percentile_of_floats(call: &AggregateFunction, input: &DataType) -> Option<f64> {
    match call.func.name() {
        _ if !matches!(input, DataType::Float32 | DataType::Float64) => None,
        "median" => Some(0.5),
        "percentile_cont" => fraction(call),
        _ => None,
    }
}

/// The second argument. `None` if it is missing or out of range.
fn fraction_of(params: &AggregateFunctionParams) -> Option<f64> {
    let &Expr::Literal(ScalarValue::Float64(Some(fraction @ 0.0..=1.0)), _) = params.args.get(1)? else {
        return None;
    };
    Some(fraction)
}

/// The fraction of a percentile that may have `WITHIN GROUP`, counted from the least value.
fn fraction(AggregateFunction { params, .. }: &AggregateFunction) -> Option<f64> {
    let is_descending = params.order_by.first().is_some_and(|sort| !sort.asc);
    fraction_of(params).map(|fraction| if is_descending { 1.0 - fraction } else { fraction })
}

/// A call with one argument.
struct One<'a> {
    output: &'a DataType,
    distinct: bool,
}

impl One<'_> {
    fn of<S: Summary<1, Input: Number>, O: ArrowPrimitiveType>(
        &self,
        finish: impl Fn(&S) -> Result<Option<O::Native>> + Clone + Send + Sync + 'static,
    ) -> Factory {
        match self.distinct {
            true => kernel::<1, _, O>(self.output, move |distinct: &Distinct<S>| finish(&distinct.summary)),
            false => kernel::<1, S, O>(self.output, finish),
        }
    }

    fn float<S: Summary<1, Input: Number>>(
        &self,
        value: impl Fn(&S) -> Option<f64> + Clone + Send + Sync + 'static,
    ) -> Factory {
        self.of::<S, Float64Type>(move |summary| Ok(value(summary)))
    }

    fn integer_sum(&self) -> Factory {
        let overflow = self.overflow();
        self.of::<_, Int64Type>(move |sum: &IntegerSum| {
            sum.total().map(|total| total.try_into().map_err(|_| overflow())).transpose()
        })
    }

    fn decimal_sum(&self, allowed: RangeInclusive<i128>) -> Factory {
        let overflow = self.overflow();
        self.of::<_, Decimal128Type>(move |sum: &ExactSum<Decimal128Type>| match sum.rows {
            0 => Ok(None),
            _ if sum.wraps == 0 && allowed.contains(&sum.sum) => Ok(Some(sum.sum)),
            _ => Err(overflow()),
        })
    }

    /// Makes the error for a sum that does not fit the output's type.
    fn overflow(&self) -> impl Fn() -> DataFusionError + Clone + use<> {
        let advice = match self.output {
            DataType::Duration(_) => "an elapsed time of 292 years; cast the values to INTERVAL".into(),
            DataType::Decimal128(digits, scale) => {
                format!("DECIMAL({digits},{scale}); cast the values to DOUBLE or a wider DECIMAL")
            }
            _ => String::from("BIGINT; cast the values to DOUBLE or DECIMAL"),
        };
        move || exec_datafusion_err!("overflow: a sum does not fit {advice}")
    }

    /// A percentile of values that are stored as integers.
    fn whole_percentile<T: Number<Native: Into<i128> + TryFrom<i128>>>(&self, fraction: f64) -> Factory {
        self.of::<_, T>(move |bag: &Bag<T>| {
            Ok(bag.around(fraction).and_then(|(low, high, share)| {
                let (low, high): (i128, i128) = (low.into(), high.into());
                let step = (high.abs_diff(low) as f64 * share) as u128;
                low.saturating_add_unsigned(step).min(high).try_into().ok()
            }))
        })
    }

    fn percentile(&self, fraction: f64) -> Factory {
        self.float(move |bag: &Bag<Float64Type>| bag.around(fraction).map(between))
    }

    fn discrete<T: Number>(&self, fraction: f64) -> Factory {
        self.of::<_, T>(move |bag: &Bag<T>| Ok(bag.discrete(fraction)))
    }
}
