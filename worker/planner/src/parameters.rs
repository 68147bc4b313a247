//! A script's `$name` parameters.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{self, Statement as Sql};
use serde_json::Value;

/// The values of `$name`.
pub type Parameters = BTreeMap<String, Value>;

/// Puts each value into the syntax tree as a constant, so it is never read as SQL.
pub(crate) fn bind(sql: &mut Sql, parameters: &Parameters) -> Result<()> {
    let bound = ast::visit_expressions_mut(sql, |expression| {
        if let ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Placeholder(name), .. }) = expression
        {
            match name.strip_prefix('$').and_then(|name| parameters.get(name)).and_then(constant) {
                Some(constant) => *expression = constant,
                None => return ControlFlow::Break(name.clone()),
            }
        }
        ControlFlow::Continue(())
    });
    match bound {
        ControlFlow::Break(name) => plan_err!("{name} has no value; a Job sets it in spec.parameters"),
        ControlFlow::Continue(()) => Ok(()),
    }
}

fn constant(value: &Value) -> Option<ast::Expr> {
    let text = |text: String| ast::Expr::value(ast::Value::SingleQuotedString(text));
    Some(match value {
        Value::Null => ast::Expr::value(ast::Value::Null),
        Value::Bool(boolean) => ast::Expr::value(ast::Value::Boolean(*boolean)),
        Value::String(string) => text(string.clone()),
        // A bare number would mean a column's position in ORDER BY and GROUP BY.
        Value::Number(number) => ast::Expr::Cast {
            kind: ast::CastKind::Cast,
            expr: Box::new(text(number.to_string())),
            data_type: match number.is_i64() {
                true => ast::DataType::BigInt(None),
                false => ast::DataType::DoublePrecision,
            },
            format: None,
        },
        Value::Array(_) | Value::Object(_) => return None,
    })
}
