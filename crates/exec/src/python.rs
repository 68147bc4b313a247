//! A function that a script has defined in Python. Its definition travels within each plan that calls it.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::error::Result;
use datafusion::logical_expr::Expr;
use serde::{Deserialize, Serialize};

/// Runs the Python of one job on this worker.
pub trait Interpreter: Send + Sync {
    /// Gives a value of the function's type for each row. It blocks, and [pauses](crate::pace::pause) between the job's slices.
    fn call(&self, function: &PythonFunction, arguments: Vec<ArrayRef>) -> Result<ArrayRef>;
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PythonFunction {
    pub name: String,
    /// A module that defines a function of that name.
    pub python: Arc<str>,
    /// The type of the result, followed by those of the parameters.
    #[serde(with = "crate::schema_bytes")]
    pub types: SchemaRef,
    /// Whether each argument is a list with a group's values.
    pub takes_groups: bool,
}

impl PythonFunction {
    pub fn result_type(&self) -> &DataType {
        self.types.field(0).data_type()
    }
}

pub fn is_call(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarFunction(call) if call.func.inner().is::<PythonFunction>())
}
