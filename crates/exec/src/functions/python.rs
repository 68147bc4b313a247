//! Lets SQL call a [function in Python](crate::python).

use std::sync::LazyLock;

use arrow::datatypes::DataType;
use datafusion::common::{internal_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::binary::comparison_coercion;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility};
use dorsal_vector::canonical_nans;

use crate::pace;
use crate::python::PythonFunction;

/// Whether a value may be passed with no `CAST`. A number that does not fit, or a text that cannot be read, is then an error.
fn may_pass(given: &DataType, wanted: &DataType) -> bool {
    match wanted {
        _ if given.is_null() || given.is_string() => true,
        _ if wanted.is_floating() => given.is_numeric(),
        _ if wanted.is_integer() => given.is_integer(),
        _ => {
            !wanted.is_string()
                && comparison_coercion(given, wanted).is_some_and(|both| both.equals_datatype(wanted))
        }
    }
}

impl ScalarUDFImpl for PythonFunction {
    fn name(&self) -> &str {
        &self.name
    }

    /// Nothing is known of the code, so no call is folded, or made while planning.
    fn signature(&self) -> &Signature {
        static VOLATILE: LazyLock<Signature> =
            LazyLock::new(|| Signature::user_defined(Volatility::Volatile));
        &VOLATILE
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        let wanted = self.types.fields()[1..].iter().map(|field| field.data_type().clone());
        let coerced = types.iter().zip(wanted.clone()).map(|(given, wanted)| match given {
            DataType::List(item) if self.takes_groups => {
                may_pass(item.data_type(), &wanted).then(|| DataType::new_list(wanted, true))
            }
            _ => (!self.takes_groups && may_pass(given, &wanted)).then_some(wanted),
        });
        match coerced.collect::<Option<Vec<_>>>() {
            Some(coerced) if types.len() == wanted.len() => Ok(coerced),
            _ => plan_err!("the arguments of {} do not fit its parameters", self.name),
        }
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result_type().clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arguments =
            call.args.iter().map(|argument| argument.to_array(call.number_rows)).collect::<Result<_>>()?;
        let interpreter = pace::interpreter()
            .ok_or_else(|| internal_datafusion_err!("{} was called outside a job", self.name))?;
        Ok(canonical_nans(&interpreter.call(self, arguments)?)?.into())
    }
}
