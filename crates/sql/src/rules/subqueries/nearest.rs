//! Recognises a subquery that asks for the nearest row in time, which an as-of join can answer:
//!
//! ```sql
//! SELECT bid FROM quotes q WHERE q.symbol = t.symbol AND q.ts <= t.ts ORDER BY q.ts DESC LIMIT 1
//! ```

use datafusion::error::Result;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator};
use dorsal_vector::has_ordinals;
use itertools::Itertools;

use super::outer::only_correlation;
use crate::rules::may_fail;

pub(super) struct Nearest<'a> {
    /// The projection that gives the subquery's columns.
    pub selected: &'a LogicalPlan,
    /// What the subquery's `WHERE` reads.
    pub rows: &'a LogicalPlan,
    /// The condition `limit operator time` compares an outer value with the column that the rows are sorted by.
    pub limit: &'a Expr,
    pub operator: Operator,
    pub time: &'a Expr,
    /// The conditions that equate an outer value with an inner one, and those that read nothing outer.
    pub equalities: Vec<&'a Expr>,
    others: Vec<&'a Expr>,
}

/// The outer operand, the operator and the inner operand, if the condition has one of each.
pub(super) fn sides(condition: &Expr) -> Option<(&Expr, Operator, &Expr)> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else { return None };
    let are_apart = |outer: &Expr, inner: &Expr| {
        !outer.any_column_refs() && inner.any_column_refs() && !inner.contains_outer()
    };
    match are_apart(left, right) {
        true => Some((left, *op, right)),
        false => are_apart(right, left).then_some((right, op.swap()?, left)),
    }
}

impl<'a> Nearest<'a> {
    /// `sorted` is the input of a `LIMIT 1`.
    pub fn of(sorted: &'a LogicalPlan) -> Option<Self> {
        let LogicalPlan::Sort(sort) = sorted else { return None };
        let (LogicalPlan::Projection(selected), [order]) = (&*sort.input, &sort.expr[..]) else {
            return None;
        };
        let mut sorted_by =
            &selected.expr[selected.schema.maybe_index_of_column(order.expr.try_as_col()?)?];
        while let Expr::Alias(alias) = sorted_by {
            sorted_by = &alias.expr;
        }
        let filter = only_correlation(&selected.input)?;
        let input = filter.input.schema();
        let (correlated, others): (Vec<_>, _) =
            split_conjunction(&filter.predicate).into_iter().partition(|part| part.contains_outer());
        let (equalities, rest): (Vec<_>, Vec<_>) = correlated.into_iter().partition(|part| {
            sides(part).is_some_and(|(_, op, inner)| {
                op == Operator::Eq && inner.get_type(input).is_ok_and(|of| !of.is_nested())
            })
        });
        let (limit, operator, time) = sides(rest.into_iter().exactly_one().ok()?)?;
        let starts_at_limit = match operator {
            Operator::Gt | Operator::GtEq => !order.asc,
            Operator::Lt | Operator::LtEq => order.asc,
            _ => false,
        };
        let is_sorted_by_time =
            time == sorted_by && time.try_as_col().is_some() && has_ordinals(&time.get_type(input).ok()?);
        (starts_at_limit && is_sorted_by_time && !may_fail(&filter.predicate, input)).then_some(Self {
            selected: &sort.input,
            rows: &filter.input,
            limit,
            operator,
            time,
            equalities,
            others,
        })
    }

    /// The rows that pass the conditions which read nothing outer.
    pub fn candidates(&self) -> Result<LogicalPlanBuilder> {
        let rows = LogicalPlanBuilder::from(self.rows.clone());
        self.others.iter().try_fold(rows, |rows, &condition| rows.filter(condition.clone()))
    }
}
