//! Chooses the type that is reported to a client for each parameter.
//!
//! ADBC ignores the reported type, and sends each value in the value's own type. JDBC converts each value to the
//! reported type without a check: it drops the fraction for an integer type, and writes milliseconds into a time of any
//! unit. So each parameter gets the type that loses least, which is not always the type that its context suggests.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::TimeUnit::Millisecond;
use arrow::datatypes::{DataType, Field, Float64Type};
use datafusion::common::plan_err;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, FunctionArg, FunctionArgExpr};

use crate::bound_values::{number, text};
use crate::parameters::{frame_offsets, named_windows, own_window, parameter};
use crate::syntax::{NodeMut, edit};

/// The metadata key on the field of a [`Wanted::AnyNumber`]. A client that uses the reported types sends the key back
/// with the values.
const ANY_NUMBER: &str = "dorsal.dev/any-number";

enum Wanted {
    /// A `DOUBLE` that stands for an integer or a number with a fraction, whichever the client has.
    AnyNumber,
    Type(DataType),
}

impl Wanted {
    /// The type for a parameter that is compared with a value of type `other`, or stored in a column of that type.
    fn beside(other: &DataType) -> Self {
        Self::Type(match other {
            DataType::Int8 | DataType::Int16 | DataType::Int32 => return Self::AnyNumber,
            // JDBC fails on a decimal whose scale is not exactly the type's.
            DataType::Decimal128(digits, _) if u32::from(*digits) <= f64::DIGITS => return Self::AnyNumber,
            DataType::Float32 => DataType::Float64,
            other => in_milliseconds(other),
        })
    }

    /// For a parameter in arithmetic with a value of this type.
    fn operand(other: &DataType, operator: Operator) -> Self {
        let is_scaled = matches!(operator, Operator::Multiply | Operator::Divide)
            && matches!(other, DataType::Interval(_) | DataType::Duration(_));
        if other.is_integer() || is_scaled { Self::AnyNumber } else { Self::beside(other) }
    }
}

fn in_milliseconds(of: &DataType) -> DataType {
    match of {
        DataType::Timestamp(_, zone) => DataType::Timestamp(Millisecond, zone.clone()),
        DataType::Time32(_) | DataType::Time64(_) => DataType::Time32(Millisecond),
        DataType::List(item) => DataType::new_list(in_milliseconds(item.data_type()), true),
        other => other.clone(),
    }
}

/// The inferred types of the parameters `$1`, `$2` and so on. A parameter's first use decides its type.
#[derive(Default)]
pub(crate) struct ParameterTypes {
    wanted: HashMap<String, Wanted>,
    /// The parameters in an integer division, where it matters whether the client bound 2 or 2.0.
    divided: HashSet<String>,
}

impl ParameterTypes {
    pub fn field(&self, name: &str, number: usize) -> Field {
        let (id, field) = (format!("${number}"), |data_type| Field::new(name, data_type, true));
        match self.wanted.get(&id) {
            Some(Wanted::AnyNumber) if self.divided.contains(&id) => field(DataType::Float64),
            Some(Wanted::AnyNumber) => field(DataType::Float64)
                .with_metadata(HashMap::from([(ANY_NUMBER.to_owned(), "true".to_owned())])),
            Some(Wanted::Type(data_type)) => field(data_type.clone()),
            None => field(DataType::Utf8),
        }
    }

    /// Records each parameter in a position where the planner requires a constant, and replaces it with a dummy
    /// constant.
    pub fn take_out_constants(&mut self, statement: &mut Statement) {
        match statement {
            Statement::Statement(sql) => {
                let ControlFlow::Continue(()) = edit::<Infallible>(sql, |node| {
                    self.take_out_of(node);
                    ControlFlow::Continue(())
                });
            }
            Statement::Explain(explain) => self.take_out_constants(&mut explain.statement),
            _ => {}
        }
    }

    pub fn infer(&mut self, plan: &LogicalPlan) -> Result<()> {
        plan.apply_with_subqueries(|node| {
            node.apply_expressions(|expr| {
                if let (LogicalPlan::Limit(_), Expr::Placeholder(count)) = (node, expr) {
                    self.note(&count.id, Wanted::Type(DataType::Int64));
                }
                expr.apply(|expr| self.note_use(expr).map(|()| TreeNodeRecursion::Continue))
            })
        })?;
        Ok(())
    }

    /// Records `value`, if it is a bare parameter, as one that goes into a column of this type.
    pub fn note_stored(&mut self, value: &Expr, column: &DataType) {
        match value {
            Expr::Alias(alias) => self.note_stored(&alias.expr, column),
            Expr::Case(case) => {
                case.when_then_expr.iter().for_each(|(_, result)| self.note_stored(result, column))
            }
            Expr::Placeholder(parameter) => self.note(&parameter.id, Wanted::beside(column)),
            _ => {}
        }
    }

    /// Records the parameters that `expr` uses. The caller visits an operation before its operands.
    fn note_use(&mut self, expr: &Expr) -> Result<()> {
        match expr {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if op.is_numerical_operators() => {
                for (id, other) in [left, right].into_iter().filter_map(|operand| inferred(operand)) {
                    self.note(id, Wanted::operand(other, *op));
                }
                if *op == Operator::Divide {
                    expr.apply(|part| {
                        let whole = inferred(part).filter(|(_, other)| other.is_integer());
                        self.divided.extend(whole.map(|(id, _)| id.to_owned()));
                        Ok(TreeNodeRecursion::Continue)
                    })?;
                }
            }
            // A cast is how a user gives a parameter a type.
            Expr::Cast(cast) if let Expr::Placeholder(parameter) = &*cast.expr => {
                self.note(&parameter.id, Wanted::beside(cast.field.data_type()));
            }
            _ if let Some((id, other)) = inferred(expr) => self.note(id, Wanted::beside(other)),
            _ => {}
        }
        Ok(())
    }

    fn note(&mut self, id: &str, wanted: Wanted) {
        self.wanted.entry(id.into()).or_insert(wanted);
    }

    fn take_out(&mut self, expr: &mut ast::Expr, wanted: Wanted) -> bool {
        let Some(id) = parameter(expr) else { return false };
        self.note(id, wanted);
        *expr = number("1");
        true
    }

    /// Drops a window frame that has parameters. No result type depends on the frame, and no dummy constant is valid in
    /// every frame.
    fn take_out_frame(&mut self, window: &mut ast::WindowSpec) {
        let is_range =
            window.window_frame.as_ref().is_some_and(|frame| frame.units == ast::WindowFrameUnits::Range);
        let wanted = || if is_range { Wanted::AnyNumber } else { Wanted::Type(DataType::Int64) };
        let mut is_open = false;
        for offset in frame_offsets(window) {
            is_open |= self.take_out(offset, wanted());
        }
        window.window_frame.take_if(|_| is_open);
    }

    fn take_out_of(&mut self, node: NodeMut<'_>) {
        match node {
            NodeMut::EnterQuery(ast::Query {
                fetch: Some(ast::Fetch { quantity: Some(count), .. }), ..
            }) => {
                self.take_out(count, Wanted::Type(DataType::Int64));
            }
            NodeMut::EnterSelect(select) => {
                named_windows(select).for_each(|window| self.take_out_frame(window))
            }
            NodeMut::EnterExpr(expr) => self.take_out_of_expr(expr),
            _ => {}
        }
    }

    fn take_out_of_expr(&mut self, expr: &mut ast::Expr) {
        own_window(expr).into_iter().for_each(|window| self.take_out_frame(window));
        match expr {
            ast::Expr::Interval(ast::Interval { value, leading_field, .. }) => {
                let wanted =
                    if leading_field.is_some() { Wanted::AnyNumber } else { Wanted::Type(DataType::Utf8) };
                if self.take_out(value, wanted) {
                    **value = text("1".into());
                }
            }
            ast::Expr::Function(call) => {
                if let Some(count) = count_argument(call) {
                    self.take_out(count, Wanted::Type(DataType::Int64));
                }
            }
            _ => {}
        }
    }
}

/// The argument that counts rows, buckets or digits, in a call that has one.
fn count_argument(call: &mut ast::Function) -> Option<&mut ast::Expr> {
    let position = match &*call.name.to_string().to_ascii_lowercase() {
        "ntile" => 0,
        "lag" | "lead" | "nth_value" | "round" | "trunc" => 1,
        _ => return None,
    };
    let ast::FunctionArguments::List(list) = &mut call.args else { return None };
    match list.args.get_mut(position)? {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(count)) => Some(count),
        _ => None,
    }
}

/// A parameter's name, and the type that DataFusion inferred from its context.
fn inferred(expr: &Expr) -> Option<(&str, &DataType)> {
    let Expr::Placeholder(parameter) = expr else { return None };
    let data_type = parameter.field.as_ref()?.data_type();
    (!data_type.is_null()).then_some((&parameter.id, data_type))
}

/// Converts the values of a [`Wanted::AnyNumber`] parameter back to integers, if all of them are whole.
pub(crate) fn restore_integers(field: &Field, values: &ArrayRef) -> Result<ArrayRef> {
    let doubles =
        values.as_primitive_opt::<Float64Type>().filter(|_| field.metadata().contains_key(ANY_NUMBER));
    let Some(doubles) = doubles else { return Ok(Arc::clone(values)) };
    let rounded_integers = (1_u64 << f64::MANTISSA_DIGITS) as f64..=i64::MAX as f64;
    if doubles.iter().flatten().any(|value| rounded_integers.contains(&value.abs())) {
        return plan_err!(
            "the value of {0} is so large that the driver may have rounded it; write CAST({0} AS BIGINT) or CAST({0} AS DOUBLE)",
            field.name()
        );
    }
    match doubles
        .iter()
        .flatten()
        .all(|value| value.fract() == 0.0 && value.abs() < *rounded_integers.start())
    {
        true => Ok(cast(values, &DataType::Int64)?),
        false => Ok(Arc::clone(values)),
    }
}
