//! The names and types of the aggregates that DataFusion lacks. The [registry](super::registry) computes most of them.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{internal_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, DistinctHandling, Signature, Volatility,
};

use super::frequencies::Frequencies;
use super::time_weighted::TimeWeighted;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Form {
    /// From a number to a `DOUBLE`.
    Number,
    Weighted,
    Count,
    /// From a value and a fraction to one of the values.
    Quantile,
    Mode,
    Entropy,
    TimeWeighted,
}

pub(super) fn all() -> impl Iterator<Item = Arc<AggregateUDF>> {
    let numbers = ["product", "geomean", "skewness", "kurtosis", "kurtosis_pop", "sem", "mad"]
        .map(|name| (name, Form::Number));
    let others = [
        ("wavg", Form::Weighted),
        ("count_if", Form::Count),
        ("quantile_disc", Form::Quantile),
        ("mode", Form::Mode),
        ("entropy", Form::Entropy),
        ("twavg", Form::TimeWeighted),
    ];
    let signature = Signature::user_defined(Volatility::Immutable);
    numbers
        .into_iter()
        .chain(others)
        .map(move |(name, form)| Arc::new(Declared { name, form, signature: signature.clone() }.into()))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Declared {
    name: &'static str,
    form: Form,
    signature: Signature,
}

impl AggregateUDFImpl for Declared {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        use DataType::{Boolean, Date32, Duration, Float64, Int64, Interval, Null, Timestamp};
        let is_number = |of: &DataType| of.is_numeric() || of.is_null();
        let is_whole =
            |of: &DataType| of.is_signed_integer() || matches!(of, Date32 | Timestamp(..) | Duration(_));
        Ok(match (self.form, types) {
            (Form::Number, [value]) if is_number(value) => vec![Float64],
            (Form::Weighted, [_, _]) if types.iter().all(|of| is_number(of) || of.is_string()) => {
                vec![Float64; 2]
            }
            (Form::Count, [Boolean | Null]) => vec![Boolean],
            (Form::Quantile, [value, fraction]) if is_number(fraction) && is_whole(value) => {
                vec![value.clone(), Float64]
            }
            (Form::Quantile, [_, _]) if types.iter().all(is_number) => vec![Float64; 2],
            (Form::Mode | Form::Entropy, [Null]) => vec![Int64],
            (Form::Mode | Form::Entropy, [value]) if !value.is_nested() && !matches!(value, Interval(_)) => {
                types.into()
            }
            (Form::TimeWeighted, [value, time]) if is_number(value) && is_whole(time) => {
                vec![Float64, time.clone()]
            }
            _ => return plan_err!("{} does not take these arguments", self.name),
        })
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(match self.form {
            Form::Count => DataType::Int64,
            Form::Quantile | Form::Mode => types[0].clone(),
            _ => DataType::Float64,
        })
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn distinct_handling(&self) -> DistinctHandling {
        DistinctHandling::Unsupported
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let second = if self.form == Form::TimeWeighted { DataType::Int64 } else { DataType::UInt64 };
        let list =
            |(at, of)| Field::new_list(format!("{}[{at}]", call.name), Field::new_list_field(of, true), true);
        Ok([call.input_fields[0].data_type().clone(), second]
            .into_iter()
            .enumerate()
            .map(list)
            .map(Arc::new)
            .collect())
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        match self.form {
            Form::Mode | Form::Entropy => {
                Ok(Frequencies::start(call.expr_fields[0].data_type(), self.form == Form::Mode))
            }
            Form::TimeWeighted => Ok(Box::new(TimeWeighted::default())),
            _ => internal_err!("the cut has left {} to DataFusion", self.name),
        }
    }
}
