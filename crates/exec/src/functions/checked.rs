//! Integer arithmetic that fails on overflow, where DataFusion's would wrap.

use std::sync::Arc;

use arrow::compute::kernels::numeric::{add, mul, neg, sub};
use arrow::datatypes::{DataType, Field, FieldRef};
use arrow::error::ArrowError;
use datafusion::common::exec_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{
    ColumnarValue, Expr, Operator, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use datafusion::physical_expr_common::datum::apply;

pub(super) const OPERATORS: [Operator; 3] = [Operator::Plus, Operator::Minus, Operator::Multiply];

/// The checked form of `operator`, for one or two integers of the same type. `None` unless it is `+`, `-` or `*`.
pub fn checked(operator: Operator) -> Option<ScalarUDF> {
    let signature = Signature::variadic_any(Volatility::Immutable);
    OPERATORS.contains(&operator).then(|| Checked { operator, signature }.into())
}

pub(super) fn all() -> impl Iterator<Item = Arc<ScalarUDF>> {
    OPERATORS.into_iter().filter_map(checked).map(Arc::new)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Checked {
    operator: Operator,
    signature: Signature,
}

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        match self.operator {
            Operator::Plus => "checked_add",
            Operator::Minus => "checked_subtract",
            _ => "checked_multiply",
        }
    }

    /// Names the result column as the plain operator would.
    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        Ok(match arguments {
            [only] => format!("(- {})", only.schema_name()),
            _ => itertools::join(arguments.iter().map(Expr::schema_name), &format!(" {} ", self.operator)),
        })
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn return_field_from_args(
        &self,
        ReturnFieldArgs { arg_fields, .. }: ReturnFieldArgs,
    ) -> Result<FieldRef> {
        let is_nullable = arg_fields.iter().any(|field| field.is_nullable());
        Ok(Arc::new(Field::new(self.name(), arg_fields[0].data_type().clone(), is_nullable)))
    }

    fn is_strict(&self) -> bool {
        true
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        compute(self.operator, &call.args)
    }
}

pub(super) fn compute(operator: Operator, operands: &[ColumnarValue]) -> Result<ColumnarValue> {
    let result = match (operands, operator) {
        ([left, right], Operator::Plus) => apply(left, right, add),
        ([left, right], Operator::Minus) => apply(left, right, sub),
        ([left, right], _) => apply(left, right, mul),
        (arguments, _) => apply(&arguments[0], &arguments[0], |only, _| neg(only.get().0)),
    };
    result.map_err(|error| match error.find_root() {
        DataFusionError::ArrowError(cause, _) if let ArrowError::ArithmeticOverflow(what) = &**cause => {
            exec_datafusion_err!("{what}; cast to a wider type first")
        }
        _ => error,
    })
}
