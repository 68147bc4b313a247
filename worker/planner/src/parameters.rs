//! Puts a script's parameters into its syntax tree as constants, so that none is ever read as SQL.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashSet};
use std::ops::ControlFlow;

use arrow::array::{Array, AsArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::TimeUnit::Nanosecond;
use arrow::datatypes::{DataType, IntervalUnit};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::sql::sqlparser::ast::{self, Expr, SelectItem, Statement as Sql, VisitMut, VisitorMut};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use dorsal_storage::type_name;
use serde_json::Value;

/// The values of a Job's `$name`.
pub type Parameters = BTreeMap<String, Value>;

/// What is to stand in the place of a parameter, such as `$day` or `$1`.
pub(crate) type Values<'a> = &'a dyn Fn(&str) -> Result<Expr>;

const MAX_LIST_ITEMS: usize = u16::MAX as usize;
const MAX_REPEATED_BYTES: usize = 4 << 20;

/// Each use of a parameter copies its value, so a short script could otherwise fill the memory.
pub(crate) fn limit_repeats(values: Values<'_>) -> impl Fn(&str) -> Result<Expr> {
    let (seen, repeated_bytes) = (RefCell::new(HashSet::new()), Cell::new(0));
    move |name| {
        let value = values(name)?;
        if !seen.borrow_mut().insert(name.to_owned()) {
            repeated_bytes.set(repeated_bytes.get() + value.to_string().len());
        }
        match repeated_bytes.get() <= MAX_REPEATED_BYTES {
            true => Ok(value),
            false => plan_err!(
                "the repeated uses of parameters come to over {} MiB; name {name} once, in a WITH",
                MAX_REPEATED_BYTES >> 20
            ),
        }
    }
}

pub(crate) fn bind(sql: &mut Sql, values: Values<'_>) -> Result<()> {
    sql.visit(&mut Binder(values)).break_value().map_or(Ok(()), Err)
}

struct Binder<'a>(Values<'a>);

impl VisitorMut for Binder<'_> {
    type Break = DataFusionError;

    /// A column is named as it was written. Otherwise its name would change with the values, and
    /// `SELECT $1, $2` would fail whenever the two were equal.
    fn pre_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<DataFusionError> {
        let stop_at_parameter =
            |part: &Expr| parameter(part).map_or(ControlFlow::Continue(()), |_| ControlFlow::Break(()));
        for item in &mut select.projection {
            if let SelectItem::UnnamedExpr(expr) = item
                && ast::visit_expressions(expr, stop_at_parameter).is_break()
            {
                let alias = ast::Ident::with_quote('"', expr.to_string());
                *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias };
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<DataFusionError> {
        match parameter(expr).map(self.0) {
            Some(Ok(constant)) => *expr = constant,
            Some(Err(error)) => return ControlFlow::Break(error),
            None => {}
        }
        ControlFlow::Continue(())
    }
}

fn parameter(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Value(ast::ValueWithSpan { value: ast::Value::Placeholder(name), .. }) => Some(name),
        _ => None,
    }
}

pub(crate) fn named(parameters: &Parameters, name: &str) -> Result<Expr> {
    Ok(match name.strip_prefix('$').and_then(|name| parameters.get(name)) {
        Some(Value::Null) => Expr::value(ast::Value::Null),
        Some(Value::Bool(boolean)) => Expr::value(ast::Value::Boolean(*boolean)),
        Some(Value::String(string)) => text(string.clone()),
        Some(Value::Number(number)) if number.is_i64() => {
            cast(number.to_string(), ast::DataType::BigInt(None))
        }
        Some(Value::Number(number)) => cast(number.to_string(), ast::DataType::DoublePrecision),
        _ => return plan_err!("{name} has no value; a Job sets it in spec.parameters"),
    })
}

/// A client's value, in the type that the client gave it.
pub(crate) fn constant(column: &dyn Array, row: usize) -> Result<Expr> {
    let as_type = |to: &DataType| {
        let exact = CastOptions { safe: false, ..CastOptions::default() };
        let too_far = |_| plan_datafusion_err!("a bound value is out of the range of {}", type_name(to));
        constant(&cast_with_options(&column.slice(row, 1), to, &exact).map_err(too_far)?, 0)
    };
    let written = || -> Result<String> {
        Ok(ArrayFormatter::try_new(column, &FormatOptions::new())?.value(row).try_to_string()?)
    };
    Ok(match column.data_type() {
        from if from.is_null() || column.is_null(row) => Expr::value(ast::Value::Null),
        DataType::Dictionary(_, values) => as_type(values)?,
        // Columns have nanoseconds, and a comparison with a coarser unit could round them.
        DataType::Timestamp(unit, zone) if *unit != Nanosecond => {
            as_type(&DataType::Timestamp(Nanosecond, zone.clone()))?
        }
        DataType::Time32(unit) | DataType::Time64(unit) if *unit != Nanosecond => {
            as_type(&DataType::Time64(Nanosecond))?
        }
        DataType::Duration(_) => as_type(&DataType::Interval(IntervalUnit::MonthDayNano))?,
        DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            as_type(&DataType::List(item.clone()))?
        }
        DataType::List(_) => {
            let items = column.as_list::<i32>().value(row);
            if items.len() > MAX_LIST_ITEMS || items.data_type().is_nested() {
                return plan_err!(
                    "a list that is bound may have {MAX_LIST_ITEMS} items at most, and no lists among them"
                );
            }
            let elem = (0..items.len()).map(|at| constant(&items, at)).collect::<Result<_>>()?;
            Expr::Array(ast::Array { elem, named: true })
        }
        DataType::Boolean => Expr::value(ast::Value::Boolean(column.as_boolean().value(row))),
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_) => {
            Expr::value(ast::Value::HexStringLiteral(written()?))
        }
        from if from.is_string() => text(written()?),
        from if from.is_integer() && written()?.parse::<i64>().is_ok() => {
            cast(written()?, ast::DataType::BigInt(None))
        }
        from if from.is_numeric() || from.is_temporal() => {
            let [value, to] = [written()?, from.to_string()].map(Token::SingleQuotedString);
            let call = vec![
                Token::make_word("arrow_cast", None),
                Token::LParen,
                value,
                Token::Comma,
                to,
                Token::RParen,
            ];
            Parser::new(&GenericDialect).with_tokens(call).parse_expr()?
        }
        other => return Err(plan_datafusion_err!("a parameter cannot have the type {other}")),
    })
}

fn text(text: String) -> Expr {
    Expr::value(ast::Value::SingleQuotedString(text))
}

/// A bare number would mean a column's position in `ORDER BY` and `GROUP BY`.
fn cast(number: String, data_type: ast::DataType) -> Expr {
    Expr::Cast { kind: ast::CastKind::Cast, expr: Box::new(text(number)), data_type, format: None }
}
