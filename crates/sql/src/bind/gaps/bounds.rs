//! Finds the span of time that a gap-filling query's `WHERE` allows.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::functions::core::{greatest, least};
use datafusion::logical_expr::Operator::{Eq, Gt, GtEq, Lt, LtEq};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Between, BinaryExpr, Expr, ExprSchemable, LogicalPlan, cast, lit};

use crate::markers::unmarked;

/// The time without the casts to `TIMESTAMP` that a comparison may have added.
fn bare(time: &Expr) -> Result<Expr> {
    match time.clone().transform_up(|part| Ok(unmarked(part)))?.data {
        Expr::Cast(cast) if matches!(cast.field.data_type(), DataType::Timestamp(..)) => bare(&cast.expr),
        other => Ok(other),
    }
}

/// The first time that `time` may have, and the first after that span, as values of the type `of`.
pub(super) fn of(time: &Expr, rows: &LogicalPlan, of: &DataType) -> Result<[Expr; 2]> {
    let conditions = if let LogicalPlan::Filter(filter) = rows {
        split_conjunction(&filter.predicate)
    } else {
        Vec::new()
    };
    let comparisons = conditions.into_iter().flat_map(|condition| match condition {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if let Some(swapped) = op.swap() => {
            vec![(left, *op, right), (right, swapped, left)]
        }
        Expr::Between(Between { expr, negated: false, low, high }) => {
            vec![(expr, GtEq, low), (expr, LtEq, high)]
        }
        _ => Vec::new(),
    });
    let (time, mut starts, mut ends) = (bare(time)?, Vec::new(), Vec::new());
    let [nanosecond, day] =
        [(0, 1), (1, 0)].map(|(days, nanos)| lit(ScalarValue::new_interval_mdn(0, days, nanos)));
    let step = if time.get_type(rows.schema())? == DataType::Date32 { day } else { nanosecond.clone() };
    for (own, op, limit) in comparisons {
        if bare(own)? != time || limit.any_column_refs() || limit.is_volatile() {
            continue;
        }
        let limit = cast(Expr::clone(limit), of.clone());
        match op {
            Gt => starts.push(limit.clone() + step.clone()),
            GtEq | Eq => starts.push(limit.clone()),
            _ => {}
        }
        match op {
            Lt => ends.push(limit),
            LtEq | Eq => ends.push(limit + nanosecond.clone()),
            _ => {}
        }
    }
    if starts.is_empty() || ends.is_empty() {
        let time = time.human_display();
        return plan_err!(
            "date_bin_gapfill needs a first and a last time in its query's WHERE, as in {time} >= '2024-03-01' AND {time} < '2024-03-02'"
        );
    }
    Ok([greatest().call(starts), least().call(ends)])
}
