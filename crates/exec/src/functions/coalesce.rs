//! Keeps nested calls of `coalesce` from doubling in size at each level.
//!
//! DataFusion rewrites `coalesce(a, b)` to `CASE WHEN a IS NOT NULL THEN a ELSE b END`, which has `a` twice. That is
//! faster for a small `a`. For a large `a` the call stays, and [guards](crate::guarded) keep it lazy.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Documentation, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature,
};

/// The functions that return their first argument that is not NULL.
pub const NAMES: [&str; 2] = ["coalesce", "nvl"];
/// The most nodes of an argument that may be copied.
const SMALL: usize = 32;

pub(super) fn without_blowup(function: Arc<ScalarUDF>) -> Arc<ScalarUDF> {
    if NAMES.contains(&function.name()) { Arc::new(Coalesce(function).into()) } else { function }
}

fn is_small(expr: &Expr) -> Result<bool> {
    let mut nodes = 0;
    let walk = expr.apply(|_| {
        nodes += 1;
        Ok(if nodes > SMALL { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    });
    Ok(walk? != TreeNodeRecursion::Stop)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Coalesce(Arc<ScalarUDF>);

impl ScalarUDFImpl for Coalesce {
    fn simplify(&self, arguments: Vec<Expr>, context: &SimplifyContext) -> Result<ExprSimplifyResult> {
        for copied in arguments.iter().rev().skip(1) {
            if !is_small(copied)? {
                return Ok(ExprSimplifyResult::Original(arguments));
            }
        }
        self.0.simplify(arguments, context)
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn aliases(&self) -> &[String] {
        self.0.aliases()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.0.coerce_types(types)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.0.return_type(types)
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        self.0.return_field_from_args(call)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        self.0.invoke_with_args(call)
    }

    fn conditional_arguments<'a>(&self, arguments: &'a [Expr]) -> Option<(Vec<&'a Expr>, Vec<&'a Expr>)> {
        self.0.conditional_arguments(arguments)
    }

    fn short_circuits(&self) -> bool {
        true
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.0.documentation()
    }
}
