//! Marker functions, which the binder wraps around expressions while DataFusion plans them. None of them ever runs.

use std::hash::Hash;
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::internal_err;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::{
    Cast, ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    TryCast, Volatility,
};
use dorsal_vector::type_name;

/// A marker that returns its operand, and whose name omits nothing. For a subquery, a hash is passed as a second
/// argument to make the name unique.
pub(crate) const SPELLED: &str = "spelled out";

/// A marker around a call or operator. The binder removes it, so it never reaches a
/// plan.
pub(crate) const OPERATION: &str = "an operation";

/// Like `OPERATION`, for an `AT TIME ZONE`.
pub(crate) const ZONED: &str = "in a time zone";

/// Like `OPERATION`, in place of a unary minus.
pub(crate) const NEGATED: &str = "a minus sign";

/// Around the left time of an `ASOF JOIN` that has a tolerance or drops unmatched rows.
pub(crate) const AS_OF: &str = "the time to match";

pub(crate) fn unmarked(expr: Expr) -> Transformed<Expr> {
    match expr {
        Expr::ScalarFunction(mut call) if call.name() == SPELLED => Transformed::yes(call.args.remove(0)),
        other => Transformed::no(other),
    }
}

/// The marker function with this name, if there is one.
pub(crate) fn marker(name: &str) -> Option<Arc<ScalarUDF>> {
    let name = [SPELLED, OPERATION, ZONED, NEGATED, AS_OF].into_iter().find(|marker| *marker == name)?;
    Some(Arc::new(Marker { name, signature: Signature::variadic_any(Volatility::Immutable) }.into()))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Marker {
    name: &'static str,
    signature: Signature,
}

impl ScalarUDFImpl for Marker {
    fn name(&self) -> &str {
        self.name
    }

    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        let operand = &arguments[0];
        let name = operand.schema_name();
        Ok(match operand {
            Expr::Cast(Cast { field, .. }) => format!("CAST({name} AS {})", type_name(field.data_type())),
            Expr::TryCast(TryCast { field, .. }) => {
                format!("TRY_CAST({name} AS {})", type_name(field.data_type()))
            }
            _ if let Some(number) = arguments.get(1) => format!("({name} #{})", number.human_display()),
            _ => format!("({name})"),
        })
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(call.arg_fields[0].clone())
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        internal_err!("a marker was left in the plan")
    }
}
