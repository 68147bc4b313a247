//! Turns `locf` and `interpolate` into window functions over the filled rows.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::expr::NullTreatment;
use datafusion::logical_expr::{
    Expr, LogicalPlan, LogicalPlanBuilder, WindowFrame, WindowFrameBound, WindowFrameUnits, cast, ident, when,
};
use dorsal_exec::functions::scalars::{INTERPOLATE, LOCF};

use super::Series;

/// The distinct calls in the nodes whose argument reads only the aggregate's columns.
pub(super) fn calls_in(nodes: &[&LogicalPlan], aggregate: &DFSchema) -> Result<Vec<Expr>> {
    let mut calls = Vec::new();
    let mut note = |part: &Expr| {
        let is_fill = matches!(LOCF.arguments(part).or(INTERPOLATE.arguments(part)), Some([_]));
        if is_fill
            && part.column_refs().into_iter().all(|column| aggregate.has_column(column))
            && !calls.contains(part)
        {
            calls.push(part.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    };
    for node in nodes {
        node.apply_expressions(|expr| expr.apply(&mut note))?;
    }
    Ok(calls)
}

/// Adds the window functions that `calls` need to `rows`, and returns each call's value in terms of those.
pub(super) fn add(rows: LogicalPlan, series: &Series, calls: &[Expr]) -> Result<(LogicalPlan, Vec<Expr>)> {
    let (mut windows, mut values) = (Vec::new(), Vec::new());
    // The nearest value that is not NULL, at or before the row, or at or after it.
    let mut nearest = |value: &Expr, is_later: bool| -> Result<Expr> {
        let mut call = series.over(if is_later { "first_value" } else { "last_value" }, value.clone())?;
        if is_later {
            let (start, end) =
                (WindowFrameBound::CurrentRow, WindowFrameBound::Following(ScalarValue::UInt64(None)));
            call.params.window_frame = WindowFrame::new_bounds(WindowFrameUnits::Rows, start, end);
        }
        call.params.null_treatment = Some(NullTreatment::IgnoreNulls);
        let name = format!("the nearest value {}", windows.len());
        windows.push(Expr::from(call).alias(&name));
        Ok(ident(name))
    };
    let double = |value: Expr| cast(value, DataType::Float64);
    for call in calls {
        if let Some([value]) = LOCF.arguments(call) {
            values.push(nearest(value, false)?);
        } else if let Some([value]) = INTERPOLATE.arguments(call) {
            let (value, now) = (double(value.clone()), cast(series.bin.clone(), DataType::Int64));
            let time = when(value.clone().is_not_null(), now.clone()).end()?;
            let (before, after, since, until) = (
                nearest(&value, false)?,
                nearest(&value, true)?,
                nearest(&time, false)?,
                nearest(&time, true)?,
            );
            let share = double(now - since.clone()) / double(until - since);
            values.push(
                when(value.clone().is_not_null(), value)
                    .otherwise(before.clone() + (after - before) * share)?,
            );
        }
    }
    Ok((
        if windows.is_empty() { rows } else { LogicalPlanBuilder::from(rows).window(windows)?.build()? },
        values,
    ))
}
