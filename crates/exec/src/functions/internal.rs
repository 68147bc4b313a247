//! Scalar functions that are one small kernel. The planner's rules put most of them into a query.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, new_empty_array};
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use itertools::Itertools;

/// A function over arrays. Its result type is found by calling it on empty arrays.
#[derive(Clone, Copy, Debug)]
pub struct Internal {
    name: &'static str,
    /// Returns `None` if the function does not accept the arguments.
    kernel: Kernel,
    /// If set, the result column's name is the arguments' names joined by this text.
    infix: Option<&'static str>,
    makes_nulls: bool,
}

type Kernel = fn(&[ArrayRef]) -> Option<Result<ArrayRef>>;

impl Internal {
    pub(super) const fn new(name: &'static str, kernel: Kernel) -> Self {
        Self { name, kernel, infix: None, makes_nulls: false }
    }

    pub(super) const fn infix(self, text: &'static str) -> Self {
        Self { infix: Some(text), ..self }
    }

    /// Marks a function that can return NULL even when no argument is NULL.
    pub(super) const fn making_nulls(self) -> Self {
        Self { makes_nulls: true, ..self }
    }

    pub const fn function_name(self) -> &'static str {
        self.name
    }

    pub(super) fn udf(self) -> Arc<ScalarUDF> {
        Arc::new(self.into())
    }

    pub fn call(self, arguments: impl Into<Vec<Expr>>) -> Expr {
        Expr::ScalarFunction(ScalarFunction::new_udf(self.udf(), arguments.into()))
    }

    /// The arguments of `expr`, if it is a call of this function.
    pub fn arguments(self, expr: &Expr) -> Option<&[Expr]> {
        match expr {
            Expr::ScalarFunction(call) if call.name() == self.name => Some(&call.args),
            _ => None,
        }
    }

    fn apply(&self, arguments: &[ArrayRef]) -> Result<ArrayRef> {
        (self.kernel)(arguments).unwrap_or_else(|| plan_err!("{} does not take these arguments", self.name))
    }
}

impl ScalarUDFImpl for Internal {
    fn name(&self) -> &str {
        self.name
    }

    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        let mut names = arguments.iter().map(Expr::schema_name);
        Ok(match self.infix {
            Some(text) => names.join(text),
            None => format!("{}({})", self.name, names.join(",")),
        })
    }

    fn signature(&self) -> &Signature {
        static ANY: LazyLock<Signature> = LazyLock::new(|| Signature::variadic_any(Volatility::Immutable));
        &ANY
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(self.apply(&types.iter().map(new_empty_array).collect_vec())?.data_type().clone())
    }

    fn return_field_from_args(
        &self,
        ReturnFieldArgs { arg_fields, .. }: ReturnFieldArgs,
    ) -> Result<FieldRef> {
        let types = arg_fields.iter().map(|field| field.data_type().clone()).collect_vec();
        let is_nullable = self.makes_nulls || arg_fields.iter().any(|field| field.is_nullable());
        Ok(Arc::new(Field::new(self.name, self.return_type(&types)?, is_nullable)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let result = self.apply(&ColumnarValue::values_to_arrays(&call.args)?)?;
        match call.args.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_))) {
            true => ScalarValue::try_from_array(&result, 0).map(ColumnarValue::Scalar),
            false => Ok(result.into()),
        }
    }
}

impl PartialEq for Internal {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Internal {}

impl Hash for Internal {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.name.hash(hasher);
    }
}
