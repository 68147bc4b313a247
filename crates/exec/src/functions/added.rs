//! Aggregates that are other names for DataFusion's, or variants of them.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::DataType;
use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::function::{AccumulatorArgs, AggregateFunctionSimplification};
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Expr, Signature, Volatility};

use super::decimals::MEAN;
use super::one_group::OneGroup;
use super::registry;

pub(super) fn with_short_name(function: Arc<AggregateUDF>) -> Arc<AggregateUDF> {
    match function.name() {
        "first_value" => Arc::new(AggregateUDF::clone(&function).with_aliases(["first"])),
        "last_value" => Arc::new(AggregateUDF::clone(&function).with_aliases(["last"])),
        _ => function,
    }
}

pub fn first_value() -> Arc<AggregateUDF> {
    with_short_name(first_value_udaf())
}

pub(super) fn aggregates() -> [Arc<AggregateUDF>; 2] {
    [true, false].map(|is_least| {
        Arc::new(ValueAt { is_least, signature: Signature::any(2, Volatility::Immutable) }.into())
    })
}

/// `arg_min` and `arg_max`: the first argument in the row where the second is least or greatest.
/// An `ORDER BY` in the call breaks ties.
#[derive(Debug, PartialEq, Eq, Hash)]
struct ValueAt {
    is_least: bool,
    signature: Signature,
}

impl AggregateUDFImpl for ValueAt {
    fn name(&self) -> &str {
        if self.is_least { "arg_min" } else { "arg_max" }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn simplify(&self) -> Option<AggregateFunctionSimplification> {
        let is_least = self.is_least;
        Some(Box::new(move |call, _| {
            let mut arguments = call.params.args;
            let present = arguments.iter().cloned().map(Expr::is_not_null);
            let filter =
                present.chain(call.params.filter.map(|filter| *filter)).reduce(Expr::and).map(Box::new);
            let key = arguments.pop().map(|key| key.sort(is_least, false));
            let order = key.into_iter().chain(call.params.order_by).collect();
            Ok(Expr::AggregateFunction(AggregateFunction::new_udf(
                first_value(),
                arguments,
                false,
                filter,
                order,
                None,
            )))
        }))
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        internal_err!("{} was not rewritten to first_value", self.name())
    }
}

/// Replaces `avg` of a `DECIMAL`. It divides the exact sum by the count.
pub fn decimal_mean() -> Arc<AggregateUDF> {
    static FUNCTION: LazyLock<Arc<AggregateUDF>> =
        LazyLock::new(|| Arc::new(DecimalMean(Signature::user_defined(Volatility::Immutable)).into()));
    FUNCTION.clone()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct DecimalMean(Signature);

impl AggregateUDFImpl for DecimalMean {
    fn name(&self) -> &str {
        MEAN
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        Ok(vec![
            types
                .first()
                .filter(|of| matches!(of, DataType::Decimal128(..)))
                .cloned()
                .unwrap_or(DataType::Float64),
        ])
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        OneGroup::start(&registry::mean(call.expr_fields[0].data_type(), call.is_distinct))
    }
}
