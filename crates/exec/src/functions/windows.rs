//! The names and types of SQL's window functions. The [window operator](crate::window) computes them.
//!
//! Ranks are `BIGINT`. DataFusion's ranks are unsigned, so subtracting them can wrap.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{internal_err, plan_err};
use datafusion::error::Result;
use datafusion::execution::FunctionRegistry;
use datafusion::logical_expr::binary::comparison_coercion;
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{PartitionEvaluator, Signature, Volatility, WindowUDF, WindowUDFImpl};

pub fn row_number() -> Arc<WindowUDF> {
    declare("row_number", Form::Rank, &[])
}

pub fn window_function(name: &str) -> Result<Arc<WindowUDF>> {
    super::registry().udwf(name)
}

pub(super) fn all() -> impl Iterator<Item = Arc<WindowUDF>> {
    let others = [
        declare("rank", Form::Rank, &[]),
        declare("dense_rank", Form::Rank, &[]),
        declare("percent_rank", Form::Share, &[]),
        declare("cume_dist", Form::Share, &[]),
        declare("ntile", Form::Tile, &[]),
        declare("lag", Form::Shift, &[]),
        declare("lead", Form::Shift, &[]),
        declare("first_value", Form::Edge, &["first"]),
        declare("last_value", Form::Edge, &["last"]),
        declare("nth_value", Form::Nth, &[]),
    ];
    others.into_iter().chain([row_number()])
}

fn declare(name: &'static str, form: Form, aliases: &[&str]) -> Arc<WindowUDF> {
    let mut signature = match form {
        Form::Rank | Form::Share => Signature::nullary(Volatility::Immutable),
        _ => Signature::user_defined(Volatility::Immutable),
    };
    if form == Form::Shift {
        signature.parameter_names = Some(["expr", "offset", "default"].map(String::from).into());
    }
    let aliases = aliases.iter().map(|&alias| alias.into()).collect();
    Arc::new(Declared { name, form, aliases, signature }.into())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Form {
    Rank,
    Share,
    Tile,
    Shift,
    Edge,
    Nth,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Declared {
    name: &'static str,
    form: Form,
    aliases: Vec<String>,
    signature: Signature,
}

/// `lag` and `lead` have the type of their value, unless that would drop the default's fraction or days.
fn shifted_type(value: &DataType, default: Option<&DataType>) -> DataType {
    let widens = |default: &&DataType| {
        value.is_null()
            || (value.is_integer() && default.is_numeric() && !default.is_integer())
            || matches!((value, default), (DataType::Duration(_), DataType::Interval(_)))
    };
    default
        .filter(widens)
        .and_then(|default| comparison_coercion(value, default))
        .unwrap_or_else(|| value.clone())
}

impl WindowUDFImpl for Declared {
    fn name(&self) -> &str {
        self.name
    }

    fn aliases(&self) -> &[String] {
        &self.aliases
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        let (name, is_count) = (self.name, |of: &DataType| of.is_integer() || of.is_null());
        match (self.form, types) {
            (Form::Tile, [count]) if is_count(count) => Ok(vec![DataType::Int64]),
            (Form::Edge | Form::Shift, [_]) => Ok(types.into()),
            (Form::Nth | Form::Shift, [value, count]) if is_count(count) => {
                Ok(vec![value.clone(), DataType::Int64])
            }
            (Form::Shift, [value, count, default]) if is_count(count) => {
                let both = shifted_type(value, Some(default));
                Ok(vec![both.clone(), DataType::Int64, both])
            }
            (Form::Tile, _) => plan_err!("write {name}(n), where n is an integer"),
            (Form::Nth, _) => plan_err!("write {name}(value, n), where n is an integer"),
            (Form::Shift, _) => plan_err!("write {name}(value [, n [, default]]), where n is an integer"),
            _ => plan_err!("write {name}(value)"),
        }
    }

    fn field(&self, call: WindowUDFFieldArgs) -> Result<FieldRef> {
        let argument = |at: usize| call.input_fields().get(at).map(|field| field.data_type());
        let data_type = match self.form {
            Form::Rank | Form::Tile => DataType::Int64,
            Form::Share => DataType::Float64,
            _ => shifted_type(argument(0).unwrap_or(&DataType::Null), argument(2)),
        };
        Ok(Arc::new(Field::new(call.name(), data_type, !matches!(self.form, Form::Rank | Form::Share))))
    }

    fn partition_evaluator(&self, _: PartitionEvaluatorArgs) -> Result<Box<dyn PartitionEvaluator>> {
        internal_err!("the cut has left {} to DataFusion", self.name)
    }
}
