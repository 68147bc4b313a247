//! A long chain of `+`, `-` and `*` as one call, which the planner need not walk level by level.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{ScalarValue, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, Operator, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility, lit,
};
use itertools::Itertools;

use super::checked::{OPERATORS, compute};

pub fn is_link(operator: Operator) -> bool {
    OPERATORS.contains(&operator)
}

/// Applies each link to the result so far, from left to right. All operands must have one type, of integers or floats.
pub fn chain(first: Expr, links: Vec<(Operator, Expr)>) -> Expr {
    let signs = links.iter().map(|(operator, _)| operator).join("");
    function()
        .call([lit(signs), first].into_iter().chain(links.into_iter().map(|(_, operand)| operand)).collect())
}

pub(super) fn function() -> Arc<ScalarUDF> {
    static FUNCTION: LazyLock<Arc<ScalarUDF>> =
        LazyLock::new(|| Arc::new(Chain(Signature::variadic_any(Volatility::Immutable)).into()));
    FUNCTION.clone()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Chain(Signature);

impl ScalarUDFImpl for Chain {
    fn name(&self) -> &str {
        "checked_chain"
    }

    /// Names the result column as the plain operators would.
    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        let [Expr::Literal(ScalarValue::Utf8(Some(signs)), _), first, rest @ ..] = arguments else {
            return internal_err!("a chain begins with its signs");
        };
        let links = signs.chars().zip(rest);
        let links =
            links.format_with("", |(sign, operand), f| f(&format_args!(" {sign} {}", operand.schema_name())));
        Ok(format!("{}{links}", first.schema_name()))
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        types.get(1).cloned().map_or_else(|| internal_err!("a chain has no operand"), Ok)
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let types = call.arg_fields.iter().take(2).map(|field| field.data_type().clone()).collect_vec();
        let is_nullable = call.arg_fields.iter().any(|field| field.is_nullable());
        Ok(Arc::new(Field::new(self.name(), self.return_type(&types)?, is_nullable)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [signs, first, rest @ ..] = &call.args[..] else {
            return internal_err!("a chain has no operand");
        };
        let signs = match signs {
            ColumnarValue::Scalar(signs) => signs.to_string(),
            ColumnarValue::Array(none) if none.is_empty() => return Ok(first.clone()),
            ColumnarValue::Array(signs) => ScalarValue::try_from_array(signs, 0)?.to_string(),
        };
        signs.chars().zip(rest).try_fold(first.clone(), |so_far, (sign, operand)| {
            let operator = match sign {
                '+' => Operator::Plus,
                '-' => Operator::Minus,
                _ => Operator::Multiply,
            };
            compute(operator, &[so_far, operand.clone()])
        })
    }
}
