//! Passes the keys of one side of a join to the scan on the other side, where that saves work.
//!
//! A correlated subquery becomes a join with an aggregate of its whole table, though the outer query may want few of the
//! groups. If the outer keys all come from one small, filtered table, a semi join with that table drops the other rows
//! before they are aggregated. The small table is scanned twice.
//!
//! The same pays before a join with a side that is too large to broadcast, since fewer rows are then exchanged.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinConstraint, JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Join, LogicalPlan, LogicalPlanBuilder, ident};
use dorsal_exec::{is_preserved, needs_match, shown};

use super::columns::{column, origin};
use crate::estimate::{Estimator, Rows};
use crate::rules::{is_volatile, may_fail};
use crate::walk::position;

/// The most of the large table's keys that may be left.
const MOST_SHARE: f64 = 0.2;
/// A column is followed through this many operators at most.
const MOST_DEPTH: usize = 32;
const KEY: &str = "the passed key";

/// A filtered table, with a column that has every value of some key.
struct Source<'a> {
    plan: &'a LogicalPlan,
    column: usize,
    rows: Rows,
}

#[derive(Clone, Copy)]
pub(super) enum Saving {
    /// The groups of an aggregate or a window.
    Groups,
    /// The exchange of rows with a side that has at least this many.
    Exchange(f64),
}

pub(super) fn pass_keys(
    node: LogicalPlan,
    saving: Saving,
    estimator: &Estimator,
) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Join(join) = &node else { return Ok(Transformed::no(node)) };
    if join.null_aware || join.null_equality == NullEquality::NullEqualsNull {
        return Ok(Transformed::no(node));
    }
    let mut sides = [join.left.clone(), join.right.clone()];
    for (target, (left, right)) in itertools::iproduct!(0..2, &join.on) {
        let [own, other] = if target == 0 { [left, right] } else { [right, left] };
        let (from, to) = (node.inputs()[1 - target], node.inputs()[target]);
        if needs_match(join.join_type)[target]
            && let Some((at, other)) = position(own, to.schema()).zip(position(other, from.schema()))
            && let (path, leads_below_groups) = path_to_table(to, at)
            && leads_below_groups == matches!(saving, Saving::Groups)
            && let Some(most_rows) = most_source_rows(from, saving, estimator)?
            && let Some(source) = smallest_source(from, other, estimator, 0)?
            && source.rows.likely <= most_rows
            && let Some(thinned) = thinned(to, at, &path, &source, estimator)?
        {
            sides[target] = thinned.into();
        }
    }
    let [left, right] = sides;
    Ok(Transformed::yes(LogicalPlan::Join(Join { left, right, ..join.clone() })))
}

/// How large a source in the join's side `from` may be. `None` if there is nothing to save.
fn most_source_rows(from: &LogicalPlan, saving: Saving, estimator: &Estimator) -> Result<Option<f64>> {
    let Saving::Exchange(least_rows) = saving else { return Ok(Some(f64::INFINITY)) };
    let rows = estimator.of(from)?.rows.likely;
    // A source that is about as large as the side would only repeat the join.
    Ok((rows >= least_rows).then_some(rows / 2.0))
}

/// Whether the plan is one scan with filters and projections, which gives the same rows when it runs again.
fn is_filtered_table(plan: &LogicalPlan) -> bool {
    let is_other = |node: &LogicalPlan| match node {
        LogicalPlan::TableScan(scan) => Ok(scan.fetch.is_some()),
        LogicalPlan::Filter(_) | LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) => Ok(false),
        _ => Ok(true),
    };
    matches!(plan.exists(is_other), Ok(false)) && !is_volatile(plan)
}

/// The input to take at each step, and the column in it, down to a table. Also whether the way leads through an aggregate
/// or a window.
fn path_to_table(mut plan: &LogicalPlan, mut at: usize) -> (Vec<(usize, usize)>, bool) {
    let (mut path, mut leads_below_groups) = (Vec::new(), false);
    while !is_filtered_table(plan)
        && path.len() < MOST_DEPTH
        && let Some((input, column)) = origin(plan, at)
    {
        // A row that loses its partner comes out with NULLs, which a condition may not expect.
        if matches!(plan, LogicalPlan::Join(join) if shown(join.join_type) == [true; 2] && is_preserved(join.join_type)[1 - input])
        {
            break;
        }
        leads_below_groups |= matches!(plan, LogicalPlan::Aggregate(_) | LogicalPlan::Window(_));
        (plan, at) = (plan.inputs()[input], column);
        path.push((input, column));
    }
    (path, leads_below_groups)
}

fn smallest_source<'a>(
    plan: &'a LogicalPlan,
    at: usize,
    estimator: &Estimator,
    depth: usize,
) -> Result<Option<Source<'a>>> {
    if is_filtered_table(plan) {
        // A plan that may fail might never have run, if the other side of some join was empty.
        let fails = |node: &LogicalPlan| {
            Ok(node
                .inputs()
                .first()
                .is_some_and(|input| node.expressions().iter().any(|expr| may_fail(expr, input.schema()))))
        };
        return Ok((!plan.exists(fails)?).then_some(Source {
            plan,
            column: at,
            rows: estimator.of(plan)?.rows,
        }));
    }
    let Some((input, at)) = origin(plan, at).filter(|_| depth < MOST_DEPTH) else { return Ok(None) };
    let (inputs, mut candidates) = (plan.inputs(), vec![(input, at)]);
    // A row that must have a match has one of the other side's keys.
    if let LogicalPlan::Join(join) = plan
        && matches!(join.join_type, JoinType::Inner | JoinType::LeftSemi | JoinType::RightSemi)
    {
        let pairs = join.on.iter().filter_map(|(left, right)| {
            Some([position(left, inputs[0].schema())?, position(right, inputs[1].schema())?])
        });
        candidates
            .extend(pairs.filter(|pair| pair[input] == at).map(|pair| (1 - input, pair[1 - input])).take(1));
    }
    let mut sources = Vec::new();
    for (input, at) in candidates {
        sources.extend(smallest_source(inputs[input], at, estimator, depth + 1)?);
    }
    Ok(sources.into_iter().min_by(|a, b| a.rows.likely.total_cmp(&b.rows.likely)))
}

/// `plan` with a semi join at the end of `path`. `None` if that would not pay.
fn thinned(
    plan: &LogicalPlan,
    at: usize,
    path: &[(usize, usize)],
    source: &Source<'_>,
    estimator: &Estimator,
) -> Result<Option<LogicalPlan>> {
    if let [(input, at), rest @ ..] = path {
        let Some(thinned) = thinned(plan.inputs()[*input], *at, rest, source, estimator)? else {
            return Ok(None);
        };
        let (mut thinned, mut inputs) = (Some(thinned), 0..);
        let replace =
            |old| Ok(Transformed::yes(thinned.take_if(|_| inputs.next() == Some(*input)).unwrap_or(old)));
        return Ok(Some(plan.clone().map_children(replace)?.data));
    }
    let (target, key): (_, Expr) = (estimator.of(plan)?, column(plan, at));
    let keys = target.values(&key, plan.schema()).domain;
    if source.rows.likely > keys * MOST_SHARE || source.rows.most > target.rows.most || !keys.is_finite() {
        return Ok(None);
    }
    let passed =
        LogicalPlanBuilder::from(source.plan.clone())
            .project([column(source.plan, source.column).alias(KEY)])?;
    let (sides, on) = ((plan.clone().into(), passed.build()?.into()), vec![(key, ident(KEY))]);
    let equality = NullEquality::NullEqualsNothing;
    let semi =
        Join::try_new(sides.0, sides.1, on, None, JoinType::LeftSemi, JoinConstraint::On, equality, false)?;
    Ok(Some(LogicalPlan::Join(semi)))
}
