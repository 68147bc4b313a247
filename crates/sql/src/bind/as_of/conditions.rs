//! Sorts the conditions of an `ASOF JOIN` into its equalities, its one match and its tolerance.

use std::ops::ControlFlow;

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::BinaryOperator::{self, And, Eq, Gt, GtEq, Lt, LtEq, Minus, Plus};
use datafusion::sql::sqlparser::ast::{Expr, JoinConstraint, JoinOperator, TableFactor, Value};

use crate::bind::scope::Scope;
use crate::markers::AS_OF;
use crate::syntax::{INNER_AS_OF, LEFT_AS_OF, binary, call, error_at, search_expressions};

const ADVICE: &str = "an ASOF JOIN takes equalities, one comparison of the two times such as t.ts >= q.ts, and perhaps a \
                      tolerance such as t.ts - q.ts <= INTERVAL '5 seconds'; put any other condition in WHERE or a subquery";

#[derive(Clone, Copy)]
struct Comparison<'a> {
    greater: &'a Expr,
    lesser: &'a Expr,
    strict: bool,
}

fn bare(expr: &Expr) -> &Expr {
    if let Expr::Nested(inner) = expr { bare(inner) } else { expr }
}

/// The other operand, if `expr` is `first op …`.
fn after<'a>(expr: &'a Expr, first: &Expr, wanted: &BinaryOperator) -> Option<&'a Expr> {
    let Expr::BinaryOp { left, op, right } = expr else { return None };
    (op == wanted && bare(left) == first).then(|| bare(right))
}

impl<'a> Comparison<'a> {
    fn new(greater: &'a Expr, lesser: &'a Expr, strict: bool) -> Self {
        Self { greater: bare(greater), lesser: bare(lesser), strict }
    }

    /// How far apart `self` lets the two times of `times` be, if it limits that.
    fn tolerance(self, times: Self) -> Option<&'a Expr> {
        let Self { greater: later, lesser: earlier, .. } = times;
        let of_difference = (after(self.lesser, later, &Minus) == Some(earlier)).then_some(self.greater);
        of_difference.or(after(self.lesser, later, &Minus).filter(|_| self.greater == earlier)).or(after(
            self.greater,
            earlier,
            &Plus,
        )
        .filter(|_| self.lesser == later))
    }
}

#[derive(Default)]
struct Conditions<'a> {
    equalities: Vec<&'a Expr>,
    comparisons: Vec<Comparison<'a>>,
}

impl<'a> Conditions<'a> {
    /// `None` if a part of `condition` is of another kind.
    fn add(&mut self, condition: &'a Expr) -> Option<()> {
        match bare(condition) {
            Expr::BinaryOp { left, op: And, right } => return self.add(left).and_then(|()| self.add(right)),
            equality @ Expr::BinaryOp { op: Eq, .. } => self.equalities.push(equality),
            Expr::BinaryOp { left, op: op @ (Gt | GtEq), right } => {
                self.comparisons.push(Comparison::new(left, right, *op == Gt))
            }
            Expr::BinaryOp { left, op: op @ (Lt | LtEq), right } => {
                self.comparisons.push(Comparison::new(right, left, *op == Lt))
            }
            Expr::Between { expr, negated: false, low, high } => {
                self.comparisons
                    .extend([Comparison::new(high, expr, false), Comparison::new(expr, low, false)]);
            }
            _ => return None,
        }
        Some(())
    }
}

/// Leaves only equalities in the join's `ON`, and puts the left time first in its `MATCH_CONDITION`. `had_using` says whether
/// the `ON` was made from a `USING`.
pub(in crate::bind) fn spell_out(
    operator: &mut JoinOperator,
    had_using: bool,
    right: &Scope,
    table: &TableFactor,
) -> Result<()> {
    if let JoinOperator::AsOf { match_condition, constraint } = operator {
        *operator = spelled_out(match_condition, constraint, had_using, right)
            .ok_or_else(|| error_at(table, ADVICE))?;
    }
    Ok(())
}

fn spelled_out(
    written: &Expr,
    constraint: &JoinConstraint,
    had_using: bool,
    right: &Scope,
) -> Option<JoinOperator> {
    let kind = if let Expr::Value(kind) = written { kind.clone().into_string() } else { None };
    let (is_in_on, is_inner) =
        (matches!(kind.as_deref(), Some(INNER_AS_OF | LEFT_AS_OF)), kind.as_deref() == Some(INNER_AS_OF));
    let mut all = Conditions::default();
    if !is_in_on {
        all.add(written).filter(|()| all.equalities.is_empty())?;
    }
    let candidates = if is_in_on { usize::MAX } else { all.comparisons.len() };
    if let JoinConstraint::On(on) = constraint {
        all.add(on)?;
    }
    // DuckDB takes the last column of `USING` for the time.
    if is_in_on
        && had_using
        && let Expr::BinaryOp { left, right, .. } = all.equalities.pop()?
    {
        all.comparisons.push(Comparison::new(left, right, false));
    }
    let reads_right = |expr: &Expr| {
        search_expressions(expr, |part| {
            right.column(part).map_or(ControlFlow::Continue(()), ControlFlow::Break)
        })
        .is_break()
    };
    let (times, tolerance) = match all.comparisons[..] {
        [times] => (times, None),
        [a, b] => [(a, b), (b, a)].into_iter().take(candidates).find_map(|(times, other)| {
            Some((times, Some((other.tolerance(times).filter(|width| !reads_right(width))?, other.strict))))
        })?,
        _ => return None,
    };
    let (mut left_time, op, right_time, towards) = match reads_right(times.greater) {
        false => (times.greater.clone(), if times.strict { Gt } else { GtEq }, times.lesser, Minus),
        true => (times.lesser.clone(), if times.strict { Lt } else { LtEq }, times.greater, Plus),
    };
    if is_inner || tolerance.is_some() {
        let flag = |value| Expr::value(Value::Boolean(value));
        let limit = tolerance
            .map(|(width, strict)| [binary(left_time.clone(), towards, width.clone()), flag(strict)]);
        left_time = call(AS_OF, [left_time, flag(is_inner)].into_iter().chain(limit.into_iter().flatten()));
    }
    let on = all.equalities.into_iter().cloned().reduce(|all, next| binary(all, And, next));
    let constraint = on.map_or(JoinConstraint::None, JoinConstraint::On);
    Some(JoinOperator::AsOf { match_condition: binary(left_time, op, right_time.clone()), constraint })
}
