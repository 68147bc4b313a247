//! Finds the operators that need only the first or last few rows of each key, so that subtasks can drop the rest.

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::expr::NullTreatment;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Aggregate, BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, Window};
use dorsal_exec::{Leading, Term};
use dorsal_vector::has_ordinals;
use itertools::Itertools;

use super::reader::Reader;
use crate::preimage::ordinal;
use crate::rules::is_harmless;

/// The operator keeps this many values for each key, and scans them for each new leader.
const MOST_COUNT: usize = 128;

/// A [`Leading`] whose expressions are not bound yet.
struct Wanted {
    keys: Vec<Expr>,
    value: Expr,
    is_greatest: bool,
    count: usize,
    counted: Option<Expr>,
    only_at_ends: bool,
}

/// What may be dropped from the input of `node`, given its ancestors.
pub(super) fn rows_that_matter(node: &LogicalPlan, ancestors: &[&LogicalPlan]) -> Result<Option<Leading>> {
    let Some(Wanted { keys, value, is_greatest, count, counted, only_at_ends }) = wanted(node, ancestors)
    else {
        return Ok(None);
    };
    let input: &DFSchema = node.inputs()[0].schema();
    if !(1..=MOST_COUNT).contains(&count)
        || !has_ordinals(&value.get_type(input)?)
        || !keys.iter().chain([&value]).chain(&counted).all(|expr| is_harmless(expr, input))
    {
        return Ok(None);
    }
    let bind = |expr: &Expr| Term::bind(expr, input);
    let (keys, counted) = (keys.iter().map(bind).try_collect()?, counted.as_ref().map(bind).transpose()?);
    Ok(Some(Leading { keys, value: bind(&value)?, is_greatest, count, counted, only_at_ends }))
}

fn wanted(node: &LogicalPlan, ancestors: &[&LogicalPlan]) -> Option<Wanted> {
    // The groups and ranks that the reader drops come from only some of their rows, and their values, such as a sum of
    // zero, must do no harm.
    let reader = || Reader::of(node, ancestors).filter(Reader::is_harmless);
    match node {
        LogicalPlan::Window(window) => first_ranks(window, &reader()?),
        LogicalPlan::Aggregate(aggregate) if !matches!(aggregate.group_expr[..], [Expr::GroupingSet(_)]) => {
            let groups = reader().and_then(|reader| first_groups(aggregate, &reader));
            groups.or_else(|| first_rows(aggregate))
        }
        _ => None,
    }
}

/// As in `QUALIFY row_number() OVER (PARTITION BY symbol ORDER BY ts DESC) <= 3`.
fn first_ranks(window: &Window, reader: &Reader<'_>) -> Option<Wanted> {
    let (LogicalPlan::Filter(filter), [call]) = (reader.plan, &window.window_expr[..]) else { return None };
    let Expr::WindowFunction(call) = call.clone().unalias_nested().data else { return None };
    let rank = Some(window.input.schema().fields().len());
    let most = |condition: &Expr| {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else { return None };
        let bound = right
            .as_literal()
            .filter(|bound| bound.data_type().is_integer())?
            .cast_to(&DataType::Int64)
            .ok()?;
        let bound = usize::try_from(ordinal(&bound)?).ok();
        bound.filter(|_| {
            reader.source(left) == rank && matches!(op, Operator::Eq | Operator::Lt | Operator::LtEq)
        })
    };
    let count = split_conjunction(&filter.predicate).into_iter().find_map(most)?;
    let first = call.params.order_by.first()?;
    ["row_number", "rank", "dense_rank"].contains(&call.fun.name()).then(|| Wanted {
        keys: call.params.partition_by.clone(),
        value: first.expr.clone(),
        is_greatest: !first.asc,
        count,
        counted: None,
        only_at_ends: false,
    })
}

/// As in `GROUP BY minute ORDER BY minute DESC LIMIT 5`.
fn first_groups(aggregate: &Aggregate, reader: &Reader<'_>) -> Option<Wanted> {
    let LogicalPlan::Sort(sort) = reader.plan else { return None };
    let (first, count) = (sort.expr.first()?, sort.fetch?);
    let value = aggregate.group_expr.get(reader.source(&first.expr)?)?.clone();
    Some(Wanted {
        keys: Vec::new(),
        value,
        is_greatest: !first.asc,
        count,
        counted: None,
        only_at_ends: false,
    })
}

/// As in `DISTINCT ON (symbol) … ORDER BY symbol, ts DESC`, or `max(ts), last(price ORDER BY ts) … GROUP BY symbol`.
fn first_rows(aggregate: &Aggregate) -> Option<Wanted> {
    let mut filters = Vec::new();
    let ends = aggregate.aggr_expr.iter().map(|call| {
        let Expr::AggregateFunction(call) = call.clone().unalias_nested().data else { return None };
        filters.extend(call.params.filter.map(|filter| *filter));
        let is_last = match call.func.name() {
            "min" | "max" => return Some((call.params.args.first()?.clone(), call.func.name() == "max")),
            _ if call.params.null_treatment == Some(NullTreatment::IgnoreNulls) => return None,
            "first_value" => false,
            "last_value" => true,
            _ => return None,
        };
        // `DISTINCT ON` sorts by its keys first, which are equal within a group.
        let order =
            call.params.order_by.into_iter().find(|order| !aggregate.group_expr.contains(&order.expr))?;
        Some((order.expr, order.asc == is_last))
    });
    let (value, is_greatest) = ends.collect_vec().into_iter().all_equal_value().ok()??;
    let (keys, counted) = (aggregate.group_expr.clone(), conjunction(filters.into_iter().unique()));
    Some(Wanted { keys, value, is_greatest, count: 1, counted, only_at_ends: true })
}
