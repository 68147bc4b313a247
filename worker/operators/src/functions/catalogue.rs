//! Which aggregates Dorsal computes itself, and how each gets its value from a summary.

use arrow::datatypes::{ArrowPrimitiveType, DataType, Decimal128Type, Float64Type, Int64Type};
use datafusion::common::{ScalarValue, exec_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::AggregateFunction;
use dorsal_vector::has_ordinals;

use super::bag::{Bag, Distinct};
use super::kernel::{Factory, kernel};
use super::moments::{Covariation, Spread};
use super::summary::{Count, ExactSum, Extreme, FloatSum, Number, Summary, Weighted};

/// `input` is the type of the first argument. `None` leaves the call to DataFusion.
pub(super) fn find(call: &AggregateFunction, input: &DataType, output: &DataType) -> Result<Option<Factory>> {
    let (name, params) = (call.func.name(), &call.params);
    if let Some(factory) = of_pairs(name, output) {
        return if params.distinct { plan_err!("{name} does not take DISTINCT") } else { Ok(Some(factory)) };
    }
    let one = One { output, distinct: params.distinct };
    let is_float = matches!(input, DataType::Float32 | DataType::Float64);
    let is_decimal = matches!(input, DataType::Decimal128(..));
    let spread = |value: fn(&Spread) -> Option<f64>| one.float(value);
    Ok(Some(match name {
        "count" if !params.distinct => {
            kernel::<0, _, Int64Type>(output, |count: &Count| Ok(Some(count.0 as i64)))
        }
        // DataFusion counts 0 and -0 as two.
        "count" if is_float && params.args.len() == 1 => {
            one.of::<_, Int64Type>(|sum: &FloatSum| Ok(Some(sum.rows as i64)))
        }
        "sum" if is_float => one.float(|sum: &FloatSum| (sum.rows > 0).then_some(sum.sum)),
        "sum" if input.is_signed_integer() => {
            one.exact_sum::<Int64Type, Int64Type>(i64::MIN.into(), i64::MAX.into())
        }
        "sum" if input.is_unsigned_integer() => {
            one.exact_sum::<Decimal128Type, Decimal128Type>(0, u64::MAX.into())
        }
        "sum" if let &DataType::Decimal128(digits, _) = output => {
            let most = 10_i128.pow(digits.into()) - 1;
            one.exact_sum::<Decimal128Type, Decimal128Type>(-most, most)
        }
        "avg" if is_float => one.float(|sum: &FloatSum| (sum.rows > 0).then(|| sum.sum / sum.rows as f64)),
        "min" | "max" if is_float => extreme::<Float64Type>(name, output),
        "min" | "max" if has_ordinals(input) && !matches!(input, DataType::Time32(_)) => {
            extreme::<Int64Type>(name, output)
        }
        "var" => spread(|spread| spread.variance(1.0)),
        "var_pop" => spread(|spread| spread.variance(0.0)),
        "stddev" => spread(|spread| spread.variance(1.0).map(f64::sqrt)),
        "stddev_pop" => spread(|spread| spread.variance(0.0).map(f64::sqrt)),
        "median" if is_float => one.percentile(0.5),
        "percentile_cont"
            if (is_float || is_decimal)
                && let Some(fraction) = fraction(call) =>
        {
            match is_float {
                true => one.percentile(fraction),
                false => one.of::<_, Decimal128Type>(move |bag: &Bag<Decimal128Type>| {
                    let step = |low: i128, high: i128, share| (high.abs_diff(low) as f64 * share) as u128;
                    let between = |(low, high, share)| {
                        i128::saturating_add_unsigned(low, step(low, high, share)).min(high)
                    };
                    Ok(bag.around(fraction).map(between))
                }),
            }
        }
        _ => return Ok(None),
    }))
}

pub(super) fn of_pairs(name: &str, output: &DataType) -> Option<Factory> {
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

fn extreme<T: Number>(name: &str, output: &DataType) -> Factory {
    match name {
        "max" => kernel::<1, _, T>(output, |most: &Extreme<T, true>| Ok(most.0.map(T::value))),
        _ => kernel::<1, _, T>(output, |least: &Extreme<T, false>| Ok(least.0.map(T::value))),
    }
}

/// DataFusion has the error for one that is missing or out of range.
fn fraction(AggregateFunction { params, .. }: &AggregateFunction) -> Option<f64> {
    let &Expr::Literal(ScalarValue::Float64(Some(fraction @ 0.0..=1.0)), _) = params.args.get(1)? else {
        return None;
    };
    Some(if params.order_by.first().is_some_and(|sort| !sort.asc) { 1.0 - fraction } else { fraction })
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

    fn exact_sum<T: Number<Native: Into<i128>>, O: ArrowPrimitiveType<Native: TryFrom<i128>>>(
        &self,
        least: i128,
        most: i128,
    ) -> Factory {
        let output = self.output.clone();
        self.of::<_, O>(move |sum: &ExactSum<T>| match sum.sum.try_into() {
            _ if sum.rows == 0 => Ok(None),
            Ok(value) if sum.wraps == 0 && (least..=most).contains(&sum.sum) => Ok(Some(value)),
            _ => exec_err!(
                "overflow: a sum does not fit {output}; cast the values to DOUBLE or a wider DECIMAL"
            ),
        })
    }

    fn percentile(&self, fraction: f64) -> Factory {
        self.float(move |bag: &Bag<Float64Type>| {
            let (low, high, share) = bag.around(fraction)?;
            Some(if share == 0.0 || low == high { low } else { low * (1.0 - share) + high * share })
        })
    }
}
