//! Keeps a plan from growing far beyond the text that it came from.
//!
//! A view or a `WITH` query is copied for each reference, and some rewrites copy an operand. Nested, each of those
//! doubles the plan at every level.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Expr, Filter, LogicalPlan, Projection};
use datafusion::optimizer::OptimizerConfig;
use dorsal_exec::pace;

use super::guards::may_fail;
use super::wrapped::Stock;

const MAX_OPERATORS: usize = 20_000;
/// More than the longest script can spell out.
const MAX_TERMS: usize = 1_000_000;
/// The simplifier may copy this many terms of one expression.
const MAX_COPIED_TERMS: usize = 100_000;
/// DataFusion's checks of a plan take twice as long for each level of subqueries within expressions.
const MAX_SUBQUERY_DEPTH: usize = 16;
/// A condition may always grow to this many terms on its way down.
const SMALL_TERMS: usize = 200;

/// Refuses a plan that is too large once all its views and `WITH` queries are written out.
pub(crate) fn check_size(plan: &LogicalPlan) -> Result<()> {
    let (mut operators, mut all_terms) = (0, 0);
    let walk = plan.apply_with_subqueries(|node| {
        operators += 1;
        node.apply_expressions(|expr| {
            all_terms += terms(expr);
            Ok(TreeNodeRecursion::Continue)
        })?;
        match (operators > MAX_OPERATORS, all_terms > MAX_TERMS) {
            (false, false) => pace::pause().map(|()| TreeNodeRecursion::Continue),
            (is_operators, _) => plan_err!(
                "the query has more than {} once each use of a view or a WITH query is written out; put shared parts \
                 in a temporary table",
                if is_operators { format!("{MAX_OPERATORS} steps") } else { format!("{MAX_TERMS} terms") }
            ),
        }
    });
    walk.and_then(|_| check_subquery_depth(plan, MAX_SUBQUERY_DEPTH))
}

fn check_subquery_depth(plan: &LogicalPlan, levels_left: usize) -> Result<()> {
    let check = |subquery: &LogicalPlan| match levels_left.checked_sub(1) {
        Some(left) => check_subquery_depth(subquery, left).map(|()| TreeNodeRecursion::Continue),
        None => plan_err!(
            "subqueries in expressions are nested more than {MAX_SUBQUERY_DEPTH} deep; write some as joins, or put \
             them in a temporary table"
        ),
    };
    plan.apply(|node| node.apply_subqueries(check)).map(drop)
}

fn terms(expr: &Expr) -> usize {
    let mut count = 0;
    let _ = expr.apply(|_| {
        count += 1;
        Ok(TreeNodeRecursion::Continue)
    });
    count
}

/// The terms of `expr` now, and about how many the simplifier could make of them. It writes out `BETWEEN`, a short `IN`
/// and a `CASE` of booleans with some operands twice.
fn terms_now_and_simplified(expr: &Expr) -> Result<(usize, usize)> {
    let is_boolean = |result: &Expr| matches!(result, Expr::Literal(ScalarValue::Boolean(_), _));
    let copied: Vec<&Expr> = match expr {
        Expr::Between(between) => vec![&between.expr],
        Expr::InList(list) if list.list.len() <= 3 => vec![&list.expr],
        Expr::Case(case) if case.when_then_expr.iter().take(3).any(|(_, then)| is_boolean(then)) => {
            case.when_then_expr.iter().take(3).map(|(when, _)| &**when).collect()
        }
        _ => Vec::new(),
    };
    let (mut now, mut simplified) = (1, 1_usize);
    expr.apply_children(|operand| {
        let (own, grown) = terms_now_and_simplified(operand)?;
        let copies = 1 + usize::from(copied.iter().any(|copied| std::ptr::eq(*copied, operand)));
        (now, simplified) = (now + own, simplified.saturating_add(grown.saturating_mul(copies)));
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok((now, simplified))
}

/// Wraps the simplifier, which cannot be interrupted within one expression.
pub(super) fn refuse_blowup(
    stock: &Stock,
    plan: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    plan.apply_expressions(|expr| match terms_now_and_simplified(expr)? {
        (now, simplified) if simplified > now * 2 + MAX_COPIED_TERMS => plan_err!(
            "an expression nests BETWEEN, IN, or CASE with a result of true or false, too deeply within its own operand; \
             compute the inner part in a subquery"
        ),
        _ => Ok(TreeNodeRecursion::Continue),
    })?;
    stock.rewrite(plan, config)
}

/// Wraps predicate pushdown. To move below a projection, a condition gets a copy of the projection's expression for each
/// column that it names. A conjunct stays above if that would make it large with repeated copies.
pub(super) fn push_down_unless_growing(
    stock: &Stock,
    plan: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    let (mut conjuncts, mut below) = (Vec::new(), &plan);
    while let LogicalPlan::Filter(filter) = below {
        conjuncts.splice(0..0, split_conjunction(&filter.predicate));
        below = &filter.input;
    }
    let LogicalPlan::Projection(projection) = below else { return stock.rewrite(plan, config) };
    if !conjuncts.iter().any(|conjunct| would_grow(conjunct, projection)) {
        return stock.rewrite(plan, config);
    }
    // A conjunct that may fail stays too, since its guard may be one that stays.
    let stays = |conjunct: &Expr| would_grow(conjunct, projection) || may_fail(conjunct, &projection.schema);
    let (held, free): (Vec<_>, Vec<_>) = conjuncts.into_iter().cloned().partition(stays);
    let Some((held, free)) = conjunction(held).zip(conjunction(free)) else {
        return Ok(Transformed::no(plan));
    };
    let pushed = stock.rewrite(LogicalPlan::Filter(Filter::new(free, Arc::new(below.clone()))), config)?.data;
    Ok(Transformed::yes(LogicalPlan::Filter(Filter::new(held, Arc::new(pushed)))))
}

fn would_grow(condition: &Expr, projection: &Projection) -> bool {
    let (mut named, mut repeated_terms) = (HashSet::new(), 0);
    let _ = condition.apply(|part| {
        if let Some(at) = part.try_as_col().and_then(|column| projection.schema.maybe_index_of_column(column))
            && !named.insert(at)
        {
            let source = &projection.expr[at];
            repeated_terms += terms(if let Expr::Alias(alias) = source { &alias.expr } else { source }) - 1;
        }
        Ok(TreeNodeRecursion::Continue)
    });
    repeated_terms > 0 && terms(condition) + repeated_terms > SMALL_TERMS
}
