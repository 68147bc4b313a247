//! Ensures that each clause in an aggregate or window call either takes effect or is refused.

use datafusion::common::plan_err;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment, WindowFunction};
use datafusion::logical_expr::{Expr, WindowFunctionDefinition};
use dorsal_exec::functions::{first_value, is_exponential};

pub(super) fn check_clauses(expr: Expr) -> Result<Transformed<Expr>> {
    match expr {
        Expr::AggregateFunction(mut call)
            if call.func.name() == "any_value" && !call.params.order_by.is_empty() =>
        {
            (call.func, call.params.null_treatment) = (first_value(), Some(NullTreatment::IgnoreNulls));
            Ok(Transformed::yes(Expr::AggregateFunction(call)))
        }
        Expr::AggregateFunction(AggregateFunction { func, params })
            if func.name() == "grouping"
                && (params.distinct || params.filter.is_some() || !params.order_by.is_empty()) =>
        {
            plan_err!("grouping takes no DISTINCT, ORDER BY or FILTER")
        }
        Expr::WindowFunction(ref call) => check_window(call).map(|()| Transformed::no(expr)),
        _ => Ok(Transformed::no(expr)),
    }
}

fn check_window(WindowFunction { fun, params }: &WindowFunction) -> Result<()> {
    let name = fun.name();
    let frame = &params.window_frame;
    if is_exponential(name) && !(frame.start_bound.is_unbounded() && frame.free_range()) {
        return plan_err!("{name} takes no frame, since all the earlier rows count; remove {}", frame.units);
    }
    let treats_nulls = match fun {
        WindowFunctionDefinition::AggregateUDF(function) => function.supports_null_handling_clause(),
        WindowFunctionDefinition::WindowUDF(_) if params.distinct => {
            return plan_err!("{name} does not take DISTINCT with OVER; only aggregates do");
        }
        _ => {
            matches!(name, "lag" | "lead" | "first_value" | "last_value" | "nth_value")
                || is_exponential(name)
        }
    };
    match params.null_treatment {
        Some(treatment) if !treats_nulls => plan_err!("{name} does not take {treatment}"),
        _ => Ok(()),
    }
}
