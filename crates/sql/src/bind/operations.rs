//! Intercepts each call and operator as soon as DataFusion has planned it and its operands' types are known.
//!
//! The operands are [coerced](crate::rules::coerce) at that point, so the rest of the query is planned with the right
//! types. If the operands do not suit the operation, the error names them and gives their position.

use std::collections::HashMap;
use std::ops::ControlFlow;

use arrow::compute::can_cast_types;
use arrow::datatypes::DataType;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion, TreeNodeRewriter};
use datafusion::common::{DFSchema, ScalarValue, SchemaError};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr, RawScalarExpr};
use datafusion::logical_expr::type_coercion::functions::fields_with_udf;
use datafusion::logical_expr::{
    Cast, Expr, ExprSchemable, Operator, TryCast, WindowFunctionDefinition, binary_expr, cast, lit,
};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, Spanned};
use datafusion::sql::sqlparser::tokenizer::Location;
use dorsal_error::place;
use dorsal_exec::functions::intervals::{MULTIPLY, is_elapsed};
use dorsal_exec::pace;
use dorsal_vector::type_name;
use itertools::Itertools;

use super::provider::Provider;
use crate::markers::{NEGATED, OPERATION, ZONED};
use crate::rules::{coerce, note_types};
use crate::syntax::{call, edit_expressions, error_at, last_name, name_of, start_of, taken};

/// The position in the SQL text where each column name last appears.
#[derive(Default)]
pub(super) struct Places(HashMap<String, Location>);

impl Places {
    /// Adds a position to `error`. DataFusion gives none for an ambiguous name, or for an unknown name in `GROUP BY` or
    /// `ORDER BY`.
    pub fn add_to(&self, error: DataFusionError) -> DataFusionError {
        let DataFusionError::SchemaError(cause, _) = error.find_root() else { return error };
        let (message, column) = match &**cause {
            SchemaError::FieldNotFound { field, .. }
                if error.diagnostic().is_none_or(|found| found.span.is_none()) =>
            {
                (cause.to_string(), field)
            }
            SchemaError::AmbiguousReference { field } if field.relation.is_none() => {
                (format!("several tables have a column {}; put a table's name before it", field.name), field)
            }
            _ => return error,
        };
        let start = self.0.get(&column.name).copied().unwrap_or(Location::empty());
        DataFusionError::Plan(message + &place(start.line, start.column))
    }
}

/// Wraps each operation that DataFusion has no hook for in a marker call, with its line and column, so that
/// [`Operations`] sees it.
pub(super) fn mark(sql: &mut ast::Statement, provider: &Provider) -> Result<Places> {
    use ast::Expr::*;
    let mut places = Places::default();
    let marked = edit_expressions(sql, |expr| {
        // DataFusion plans a list's items with no outer columns and no common table expressions in scope.
        if let Array(list) = expr
            && !list.elem.iter().all(|item| matches!(item, Value(_)))
        {
            *expr = call("make_array", std::mem::take(&mut list.elem));
        }
        let start = match expr {
            Function(function) => match check_clauses(function, provider) {
                Ok(()) => function.name.span().start,
                Err(error) => return ControlFlow::Break(error),
            },
            Case { .. }
            | Cast { .. }
            | InList { .. }
            | Between { .. }
            | Like { .. }
            | ILike { .. }
            | Array(_) => Location::empty(),
            UnaryOp { op: ast::UnaryOperator::Minus, expr: operand }
                if !matches!(**operand, Value(_) | Interval(_)) =>
            {
                *expr = call(NEGATED, [taken(operand)]);
                return ControlFlow::Continue(());
            }
            AtTimeZone { .. } => {
                *expr = call(ZONED, [taken(expr)]);
                return ControlFlow::Continue(());
            }
            other => {
                let name = match other {
                    Identifier(name) => Some(&*name),
                    CompoundIdentifier(parts) => parts.last(),
                    _ => None,
                };
                places.0.extend(
                    name.filter(|name| name.span.start.line > 0).map(|name| (name_of(name), name.span.start)),
                );
                return ControlFlow::Continue(());
            }
        };
        let number = |number: u64| ast::Expr::value(ast::Value::Number(number.to_string(), false));
        *expr = call(OPERATION, [taken(expr), number(start.line), number(start.column)]);
        ControlFlow::Continue(())
    });
    marked.break_value().map_or(Ok(places), Err)
}

/// Refuses aggregate and window clauses on any other function, where DataFusion would silently ignore them.
fn check_clauses(call: &ast::Function, provider: &Provider) -> Result<()> {
    let name = last_name(&call.name);
    let is_sorted = matches!(&call.args, ast::FunctionArguments::List(list)
        if list.clauses.iter().any(|clause| matches!(clause, ast::FunctionArgumentClause::OrderBy(_))));
    if is_sorted && ["quantile_disc", "mode"].contains(&&*name) {
        return Err(error_at(
            &call.name,
            format_args!("{name} takes no ORDER BY; it counts from the least value"),
        ));
    }
    let has_list_clauses = matches!(&call.args, ast::FunctionArguments::List(list)
        if list.duplicate_treatment.is_some() || !list.clauses.is_empty());
    let has_clauses = has_list_clauses
        || call.filter.is_some()
        || call.over.is_some()
        || call.null_treatment.is_some()
        || !call.within_group.is_empty();
    if has_clauses && provider.takes_one_row(call) {
        let cause = format_args!(
            "{} is not an aggregate, so it takes no DISTINCT, ORDER BY, FILTER, OVER or the like",
            call.name
        );
        return Err(error_at(&call.name, cause));
    }
    Ok(())
}

#[derive(Debug)]
pub(super) struct Operations;

impl ExprPlanner for Operations {
    fn plan_scalar(&self, mut call: RawScalarExpr, input: &DFSchema) -> Result<PlannerResult<RawScalarExpr>> {
        let number = |at: usize| match call.args.get(at) {
            Some(&Expr::Literal(ScalarValue::Int64(Some(number)), _)) => number.unsigned_abs(),
            _ => 0,
        };
        let start = Location::new(number(1), number(2));
        Ok(match call.func.name() {
            OPERATION => PlannerResult::Planned(settle(call.args.swap_remove(0), input, start)?),
            NEGATED => {
                PlannerResult::Planned(settle(negated(call.args.swap_remove(0), input), input, start)?)
            }
            ZONED => PlannerResult::Planned(in_utc(call.args.swap_remove(0), input)),
            _ => PlannerResult::Original(call),
        })
    }

    fn plan_binary_op(&self, raw: RawBinaryExpr, input: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        let expr = match operator(&raw.op) {
            Some(operator) => binary_expr(raw.left, operator, raw.right),
            None if raw.op == BinaryOperator::PGExp => power(raw.left, raw.right, input)?,
            None => return Ok(PlannerResult::Original(raw)),
        };
        settle(expr, input, Location::empty()).map(PlannerResult::Planned)
    }
}

/// DataFusion does not negate the difference of two timestamps.
fn negated(value: Expr, input: &DFSchema) -> Expr {
    match value.get_type(input) {
        Ok(DataType::Duration(_)) => MULTIPLY.call([value, lit(-1_i64)]),
        _ => -value,
    }
}

/// Converts a zoned timestamp to UTC, in which Dorsal always displays instants and extracts their fields. DataFusion
/// would keep the original zone.
fn in_utc(time: Expr, input: &DFSchema) -> Expr {
    match time.get_type(input) {
        Ok(DataType::Timestamp(unit, Some(_))) => cast(time, DataType::Timestamp(unit, Some("UTC".into()))),
        _ => time,
    }
}

fn operator(written: &BinaryOperator) -> Option<Operator> {
    Some(match written {
        BinaryOperator::Plus => Operator::Plus,
        BinaryOperator::Minus => Operator::Minus,
        BinaryOperator::Multiply => Operator::Multiply,
        BinaryOperator::Divide => Operator::Divide,
        BinaryOperator::Modulo => Operator::Modulo,
        BinaryOperator::Eq => Operator::Eq,
        BinaryOperator::NotEq => Operator::NotEq,
        BinaryOperator::Lt => Operator::Lt,
        BinaryOperator::LtEq => Operator::LtEq,
        BinaryOperator::Gt => Operator::Gt,
        BinaryOperator::GtEq => Operator::GtEq,
        BinaryOperator::BitwiseAnd => Operator::BitwiseAnd,
        BinaryOperator::BitwiseOr => Operator::BitwiseOr,
        BinaryOperator::Xor => Operator::BitwiseXor,
        BinaryOperator::PGBitwiseShiftLeft => Operator::BitwiseShiftLeft,
        BinaryOperator::PGBitwiseShiftRight => Operator::BitwiseShiftRight,
        _ => return None,
    })
}

/// On two integers, `^` is a power in PostgreSQL and a bitwise XOR in DataFusion, so neither is assumed.
fn power(base: Expr, exponent: Expr, input: &DFSchema) -> Result<Expr> {
    let power = datafusion::functions::math::power().call(vec![base.clone(), exponent.clone()]);
    if [base, exponent].iter().all(|operand| operand.get_type(input).is_ok_and(|of| of.is_integer())) {
        return Err(located(
            "^ on two integers can mean two things; write power(a, b) or a XOR b",
            &power,
            Location::empty(),
        ));
    }
    Ok(power)
}

fn settle(expr: Expr, input: &DFSchema, start: Location) -> Result<Expr> {
    pace::pause()?;
    let expr = coerce(expr, input)?.data;
    let mut operation = &expr;
    while let Expr::Alias(alias) = operation {
        operation = &alias.expr;
    }
    match mismatch(operation, input) {
        Some(cause) => Err(located(&cause, operation, start)),
        None => note_types(without_long_alias(expr), input),
    }
}

/// DataFusion names a call by a function's other name, such as `ifnull`, with an alias that spells out the operands with
/// their own aliases. Nested, that doubles in length at each level.
fn without_long_alias(expr: Expr) -> Expr {
    const LONG: usize = 2000;
    if matches!(&expr, Expr::Alias(alias) if alias.name.len() > LONG) { expr.unalias() } else { expr }
}

/// Says why the operands do not suit the operation. `None` if they do, or if their types are not known yet.
fn mismatch(expr: &Expr, input: &DFSchema) -> Option<String> {
    let fields = |operands: &[Expr]| {
        operands.iter().map(|operand| Some(operand.to_field(input).ok()?.1)).collect::<Option<Vec<_>>>()
    };
    let is_incoherent = || TypeCoercionRewriter::new(input).f_up(expr.clone()).is_err();
    let (name, is_wrong) = match expr {
        Expr::ScalarFunction(call) => {
            (call.name().into(), fields_with_udf(&fields(&call.args)?, &*call.func).is_err())
        }
        Expr::AggregateFunction(call) => {
            (call.func.name().into(), fields_with_udf(&fields(&call.params.args)?, &*call.func).is_err())
        }
        Expr::WindowFunction(call) => {
            let given = fields(&call.params.args)?;
            let wanted = match &call.fun {
                WindowFunctionDefinition::AggregateUDF(function) => fields_with_udf(&given, &**function),
                WindowFunctionDefinition::WindowUDF(function) => fields_with_udf(&given, &**function),
            };
            (call.fun.name().into(), wanted.is_err())
        }
        Expr::BinaryExpr(binary) => {
            use Operator::{BitwiseAnd, BitwiseOr, BitwiseShiftLeft, BitwiseShiftRight, BitwiseXor};
            let is_bitwise = matches!(
                binary.op,
                BitwiseAnd | BitwiseOr | BitwiseXor | BitwiseShiftLeft | BitwiseShiftRight
            );
            let has_fraction =
                |operand: &Expr| operand.get_type(input).is_ok_and(|of| of.is_floating() || of.is_decimal());
            let cuts_fraction = is_bitwise && (has_fraction(&binary.left) || has_fraction(&binary.right));
            (format!("the operator {}", binary.op), cuts_fraction || expr.get_type(input).is_err())
        }
        Expr::Cast(Cast { expr: value, field }) | Expr::TryCast(TryCast { expr: value, field }) => {
            let (from, to) = (value.get_type(input).ok()?, field.data_type());
            (format!("a cast to {}", type_name(to)), !from.is_nested() && !can_cast_types(&from, to))
        }
        Expr::Negative(value) => {
            let of = value.get_type(input).ok()?;
            ("a minus sign".into(), is_incoherent() || (of.is_temporal() && !is_elapsed(&of)))
        }
        Expr::Case(_) => ("CASE".into(), is_incoherent()),
        Expr::InList(_) => ("IN".into(), is_incoherent()),
        Expr::Between(_) => ("BETWEEN".into(), is_incoherent()),
        Expr::Like(_) => ("LIKE".into(), is_incoherent()),
        _ => return None,
    };
    if !is_wrong || expr.exists(|part| Ok(matches!(part, Expr::Placeholder(_)))).ok()? {
        return None;
    }
    let mut operands = Vec::new();
    match expr {
        Expr::AggregateFunction(call) => operands.extend(&call.params.args),
        Expr::WindowFunction(call) => operands.extend(&call.params.args),
        _ => {
            _ = expr.apply_children(|operand| {
                operands.push(operand);
                Ok(TreeNodeRecursion::Continue)
            })
        }
    }
    let described = |operand: &Expr| {
        Some(format!("{} ({})", operand.human_display(), type_name(&operand.get_type(input).ok()?)))
    };
    let operands: Vec<_> = operands.into_iter().map(described).collect::<Option<_>>()?;
    Some(match operands.is_empty() {
        true => format!("{name} needs an argument"),
        false => format!("{name} cannot take {}", operands.iter().join(" and ")),
    })
}

/// An error positioned at `start`, or at the first column in `expr` if `start` is empty.
fn located(cause: &str, expr: &Expr, start: Location) -> DataFusionError {
    let (line, column) = if start.line > 0 { (start.line, start.column) } else { start_of(expr) };
    DataFusionError::Plan(format!("{cause}{}", place(line, column)))
}
