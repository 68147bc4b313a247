//! Guards the functions whose result can be far larger than their arguments, such as `repeat` and `generate_series`.
//!
//! Each call first [estimates] its result. If the caller has set a limit with [`at_most`], a larger call fails with
//! [`TooLarge`], and the caller tries again with fewer rows. Otherwise the call reserves the memory from its job.

mod estimates;

use std::cell::Cell;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Documentation, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature,
};
use dorsal_vector::CHUNK_BYTES;

use self::estimates::Estimate;
use crate::pace;

thread_local! {
    static LIMIT: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Runs `work`, in which no function may build more than `bytes`.
pub fn at_most<T>(bytes: Option<usize>, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<usize>);
    impl Drop for Restore {
        fn drop(&mut self) {
            LIMIT.set(self.0);
        }
    }
    let _restore = Restore(LIMIT.replace(bytes));
    work()
}

#[derive(Debug)]
pub(crate) struct TooLarge;

impl TooLarge {
    pub fn is_cause_of(error: &DataFusionError) -> bool {
        matches!(error.find_root(), DataFusionError::External(cause) if cause.is::<Self>())
    }
}

impl fmt::Display for TooLarge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the value is too large for a constant in this place")
    }
}

impl std::error::Error for TooLarge {}

/// Allows a value of this size to be built, for as long as the reservation is kept. The reservation also covers one
/// copy, since a builder doubles its buffer as it grows.
pub(crate) fn admit(bytes: usize, name: &str) -> Result<Option<MemoryReservation>> {
    match LIMIT.get() {
        Some(limit) if bytes > limit => Err(DataFusionError::External(Box::new(TooLarge))),
        None if bytes > CHUNK_BYTES => {
            let memory = pace::reservation(&format!("the result of {name}"));
            memory.map(|memory| memory.try_grow(bytes.saturating_mul(2)).map(|()| memory)).transpose()
        }
        _ => Ok(None),
    }
}

pub fn is_guarded(function: &str) -> bool {
    estimates::of(function).is_some()
}

/// Adds the guard to `function`, if it needs one.
pub(super) fn guarded(function: Arc<ScalarUDF>) -> Arc<ScalarUDF> {
    match estimates::of(function.name()) {
        Some(estimate) => Arc::new(Guarded { stock: function.inner().clone(), estimate }.into()),
        None => function,
    }
}

#[derive(Debug)]
struct Guarded {
    stock: Arc<dyn ScalarUDFImpl>,
    estimate: Estimate,
}

impl ScalarUDFImpl for Guarded {
    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let _memory = admit(estimates::total(self.estimate, &call.args, call.number_rows)?, self.name())?;
        self.stock.invoke_with_args(call)
    }

    fn name(&self) -> &str {
        self.stock.name()
    }

    fn aliases(&self) -> &[String] {
        self.stock.aliases()
    }

    fn signature(&self) -> &Signature {
        self.stock.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.stock.coerce_types(types)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.stock.return_type(types)
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        self.stock.return_field_from_args(call)
    }

    fn is_strict(&self) -> bool {
        self.stock.is_strict()
    }

    fn simplify(&self, arguments: Vec<Expr>, context: &SimplifyContext) -> Result<ExprSimplifyResult> {
        let mut simplified = self.stock.simplify(arguments, context)?;
        // `concat` builds a new call of itself when it merges constants.
        if let ExprSimplifyResult::Simplified(Expr::ScalarFunction(call)) = &mut simplified {
            call.func = guarded(call.func.clone());
        }
        Ok(simplified)
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.stock.documentation()
    }
}

impl PartialEq for Guarded {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for Guarded {}

impl Hash for Guarded {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.name().hash(hasher);
    }
}
