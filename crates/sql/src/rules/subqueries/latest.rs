//! Joins the outer rows themselves to a subquery that is nothing but a search for the [nearest](super::nearest) row.
//!
//! That is one as-of join. The [general way](super::per_value) would also find the distinct outer values before it, and
//! join the answers back after it.

use datafusion::common::alias::AliasGenerator;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    Expr, FetchType, LogicalPlan, LogicalPlanBuilder, SkipType, binary_expr, ident,
};

use super::has_subquery;
use super::nearest::{Nearest, sides};
use super::outer::outer_columns;
use crate::rules::is_harmless;
use crate::walk::position;

pub(super) struct Latest {
    /// Each outer row, followed by columns that are NULL if the subquery has no row for it.
    pub joined: LogicalPlan,
    /// The subquery's columns.
    pub values: Vec<Expr>,
    pub has_row: Expr,
}

/// The search, and for each column of `plan` the position of the selected expression that it copies.
fn search_in(plan: &LogicalPlan, is_limited: bool) -> Option<(Nearest<'_>, Vec<usize>)> {
    match plan {
        LogicalPlan::SubqueryAlias(named) => search_in(&named.input, is_limited),
        LogicalPlan::Limit(limit) => match (limit.get_skip_type().ok()?, limit.get_fetch_type().ok()?) {
            (SkipType::Literal(0), FetchType::Literal(Some(1))) => search_in(&limit.input, true),
            _ => None,
        },
        LogicalPlan::Projection(projection) => {
            let (nearest, below) = search_in(&projection.input, is_limited)?;
            let copied = |expr: &Expr| Some(below[position(expr, projection.input.schema())?]);
            Some((nearest, projection.expr.iter().map(copied).collect::<Option<_>>()?))
        }
        _ => Some((Nearest::of(plan).filter(|_| is_limited)?, (0..plan.schema().fields().len()).collect())),
    }
}

/// `None` if the subquery is of another kind.
pub(super) fn join(
    outer: &LogicalPlan,
    subquery: &LogicalPlan,
    names: &AliasGenerator,
) -> Result<Option<Latest>> {
    let Some((nearest, positions)) = search_in(subquery, false) else { return Ok(None) };
    let selected = nearest.selected.expressions();
    // These are evaluated before the join, and so also for rows that no outer row wants.
    let is_safe = |expr: &Expr| !expr.contains_outer() && is_harmless(expr, nearest.rows.schema());
    let reads_own_rows = outer_columns(outer).is_empty()
        && outer_columns(subquery).iter().all(|column| outer.schema().has_column(column));
    if !reads_own_rows || has_subquery(nearest.selected) || !selected.iter().all(is_safe) {
        return Ok(None);
    }
    // The subquery's table may have the same name as the outer one.
    let mut columns = Vec::new();
    let mut renamed = |expr: &Expr| {
        let name = names.next("nearest");
        columns.push(expr.clone().unalias().alias(&name));
        ident(name)
    };
    let (values, time) =
        (positions.into_iter().map(|at| renamed(&selected[at])).collect(), renamed(nearest.time));
    let equalities = nearest.equalities.iter().filter_map(|equality| sides(equality));
    let on =
        equalities.map(|(own, _, inner)| Ok(as_own(own)?.eq(renamed(inner)))).collect::<Result<Vec<_>>>()?;
    let condition = binary_expr(as_own(nearest.limit)?, nearest.operator, time.clone());
    let rows = nearest.candidates()?.project(columns)?.build()?;
    let joined =
        LogicalPlanBuilder::from(outer.clone()).asof_join_on(rows, conjunction(on), condition)?.build()?;
    Ok(Some(Latest { joined, values, has_row: time.is_not_null() }))
}

/// An expression of outer columns, as the outer query itself would have it.
fn as_own(expr: &Expr) -> Result<Expr> {
    let replace = |part| match part {
        Expr::OuterReferenceColumn(_, column) => Ok(Transformed::yes(Expr::Column(column))),
        other => Ok(Transformed::no(other)),
    };
    expr.clone().transform_up(replace).data()
}
