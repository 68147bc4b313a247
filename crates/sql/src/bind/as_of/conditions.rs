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

const AMBIGUOUS: &str = "either comparison of this ASOF JOIN could be the one that finds the nearest time; put that one in \
                         MATCH_CONDITION (…) before ON, and leave the other, which is the tolerance";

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

    /// The other operand, if `self` limits the right time of `times` from the other side.
    fn limit(self, times: Self, is_forward: bool) -> Option<&'a Expr> {
        match is_forward {
            true => (self.lesser == times.greater).then_some(self.greater),
            false => (self.greater == times.lesser).then_some(self.lesser),
        }
    }
}

#[derive(Default)]
struct Conditions<'a> {
    equalities: Vec<&'a Expr>,
    comparisons: Vec<Comparison<'a>>,
    has_between: bool,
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
                self.has_between = true;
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
            .map_err(|cause| error_at(table, cause))?;
    }
    Ok(())
}

fn spelled_out(
    written: &Expr,
    constraint: &JoinConstraint,
    had_using: bool,
    right: &Scope,
) -> Result<JoinOperator, &'static str> {
    let kind = if let Expr::Value(kind) = written { kind.clone().into_string() } else { None };
    let (is_in_on, is_inner) =
        (matches!(kind.as_deref(), Some(INNER_AS_OF | LEFT_AS_OF)), kind.as_deref() == Some(INNER_AS_OF));
    let mut all = Conditions::default();
    if !is_in_on {
        all.add(written).filter(|()| all.equalities.is_empty()).ok_or(ADVICE)?;
    }
    let is_first_named = all.comparisons.len() == 1;
    if let JoinConstraint::On(on) = constraint {
        all.add(on).ok_or(ADVICE)?;
    }
    // DuckDB takes the last column of `USING` for the time.
    if is_in_on
        && had_using
        && let Expr::BinaryOp { left, right, .. } = all.equalities.pop().ok_or(ADVICE)?
    {
        all.comparisons.push(Comparison::new(left, right, false));
    }
    let reads_right = |expr: &Expr| {
        search_expressions(expr, |part| {
            right.column(part).map_or(ControlFlow::Continue(()), ControlFlow::Break)
        })
        .is_break()
    };
    // The farthest right time that `other` lets `times` match, and whether that time itself is too far.
    let by_width = |times: Comparison<'_>, other: Comparison<'_>| {
        let width = other.tolerance(times).filter(|width| !reads_right(width))?.clone();
        let limit = match reads_right(times.greater) {
            true => binary(times.lesser.clone(), Plus, width),
            false => binary(times.greater.clone(), Minus, width),
        };
        Some((limit, other.strict))
    };
    let by_limit = |times: Comparison<'_>, other: Comparison<'_>| {
        let limit = other.limit(times, reads_right(times.greater)).filter(|limit| !reads_right(limit))?;
        Some((limit.clone(), other.strict))
    };
    let (times, tolerance) = match all.comparisons[..] {
        [times] => (times, None),
        [a, b] if let Some(limit) = by_width(a, b) => (a, Some(limit)),
        [a, b] if is_first_named => (a, Some(by_limit(a, b).ok_or(ADVICE)?)),
        // In `t.ts + 5 >= q.ts AND q.ts >= t.ts`, the first may be a markout as well as a tolerance.
        [a, b] if by_limit(a, b).is_some() && reads_right(b.greater) && !all.has_between => {
            return Err(AMBIGUOUS);
        }
        [a, b] if let Some(limit) = by_width(b, a) => (b, Some(limit)),
        [a, b] if by_limit(a, b).is_some() => return Err(AMBIGUOUS),
        _ => return Err(ADVICE),
    };
    let (mut left_time, op, right_time) = match reads_right(times.greater) {
        false => (times.greater.clone(), if times.strict { Gt } else { GtEq }, times.lesser),
        true => (times.lesser.clone(), if times.strict { Lt } else { LtEq }, times.greater),
    };
    if is_inner || tolerance.is_some() {
        let flag = |value| Expr::value(Value::Boolean(value));
        let limit = tolerance.map(|(limit, strict)| [limit, flag(strict)]);
        left_time = call(AS_OF, [left_time, flag(is_inner)].into_iter().chain(limit.into_iter().flatten()));
    }
    let on = all.equalities.into_iter().cloned().reduce(|all, next| binary(all, And, next));
    let constraint = on.map_or(JoinConstraint::None, JoinConstraint::On);
    Ok(JoinOperator::AsOf { match_condition: binary(left_time, op, right_time.clone()), constraint })
}
