//! Gap filling: `date_bin_gapfill` in a `GROUP BY`, with `locf` and `interpolate` above it.
//!
//! All of it becomes ordinary operators, so it runs in subtasks and spills as they do. Each group of the aggregate lists the
//! bins from its own up to the next of its series, and `unnest` makes those rows. Window functions then fill in the values.

mod bounds;
mod fills;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, JoinType, NullHandling, UnnestOptions, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{
    Aggregate, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, WindowFrame, ident, when,
};
use dorsal_exec::functions::Bucketing::{Bin, BinsBetween, GapFill};
use dorsal_exec::functions::scalars::{INTERPOLATE, LOCF};
use dorsal_exec::functions::window_function;
use itertools::Itertools;

use crate::rules::rewrite_expressions;

const BIN: &str = "the bin with rows";
const BINS: &str = "the bins";
const NEIGHBOURS: [&str; 2] = ["the bin before", "the bin after"];

pub(super) fn is_function(name: &str) -> bool {
    [GapFill.name(), LOCF.function_name(), INTERPOLATE.function_name()].contains(&name)
}

pub(super) fn check_none_left(node: &LogicalPlan) -> Result<()> {
    let refuse = |part: &Expr| match part {
        Expr::ScalarFunction(call) if call.name() == GapFill.name() => {
            plan_err!("date_bin_gapfill must be a key of a plain GROUP BY, whose other keys do not call it")
        }
        Expr::ScalarFunction(call) if is_function(call.name()) => {
            plan_err!(
                "{0} takes an aggregate of a query that groups by date_bin_gapfill, as in {0}(avg(x))",
                call.name()
            )
        }
        _ => Ok(TreeNodeRecursion::Continue),
    };
    node.apply_expressions(|expr| expr.apply(refuse)).map(drop)
}

/// The columns that tell one series from another, and the one that has the bin.
struct Series {
    keys: Vec<Expr>,
    bin: Expr,
}

impl Series {
    fn over(&self, function: &str, value: Expr) -> Result<WindowFunction> {
        let mut call = WindowFunction::new(window_function(function)?, vec![value]);
        (call.params.partition_by, call.params.order_by) =
            (self.keys.clone(), vec![self.bin.clone().sort(true, false)]);
        call.params.window_frame = WindowFrame::new(Some(true));
        Ok(call)
    }
}

/// If `node` is the select list of a query that fills gaps, fills them. `HAVING` and window functions see the filled rows.
pub(super) fn fill_below(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let is_between = |node: &LogicalPlan| matches!(node, LogicalPlan::Filter(_) | LogicalPlan::Window(_));
    let [mut below] = node.inputs()[..] else { return Ok(Transformed::no(node)) };
    let mut above = vec![&node];
    while is_between(below) {
        above.push(below);
        below = below.inputs()[0];
    }
    let LogicalPlan::Aggregate(aggregate) = below else { return Ok(Transformed::no(node)) };
    let calls =
        aggregate.group_expr.iter().cloned().enumerate().filter_map(|(at, key)| match key.unalias() {
            Expr::ScalarFunction(call) if call.name() == GapFill.name() => Some((at, call.args)),
            _ => None,
        });
    let Ok((at, arguments)) = calls.exactly_one() else { return Ok(Transformed::no(node)) };
    let fills = fills::calls_in(&above, &aggregate.schema)?;
    let (filled, values) =
        fills::add(with_all_bins(aggregate, at, &arguments)?, &series(below, aggregate, at), &fills)?;
    let replace = |part: Expr| match fills.iter().position(|fill| *fill == part) {
        Some(at) => Ok(Transformed::yes(values[at].clone())),
        None => Ok(Transformed::no(part)),
    };
    let rebuilt = above.into_iter().rev().try_fold(filled, |input, node| {
        let node = node.clone().map_children(|_| Ok(Transformed::yes(input.clone())))?.data;
        rewrite_expressions(node, replace)?.data.recompute_schema()
    });
    rebuilt.map(Transformed::yes)
}

/// `plan` starts with the aggregate's keys, of which the one at `at` is the bin.
fn series(plan: &LogicalPlan, aggregate: &Aggregate, at: usize) -> Series {
    let mut keys =
        plan.schema().columns().into_iter().take(aggregate.group_expr.len()).map(Expr::Column).collect_vec();
    Series { bin: keys.remove(at), keys }
}

/// The aggregate's columns, with a row for every bin of every series.
fn with_all_bins(aggregate: &Aggregate, at: usize, arguments: &[Expr]) -> Result<LogicalPlan> {
    let of = aggregate.group_expr[at].get_type(aggregate.input.schema())?;
    let [from, to] = bounds::of(&arguments[1], &aggregate.input, &of)?;
    let list = |from, to| {
        BinsBetween
            .function()
            .call([arguments[0].clone(), from, to].into_iter().chain(arguments[2..].to_vec()).collect())
            .alias(BINS)
    };
    let unnest = |plan: LogicalPlanBuilder| {
        plan.unnest_column_with_options(
            Column::from_name(BINS),
            UnnestOptions::new().with_null_handling(NullHandling::Drop),
        )
    };
    let mut keys = aggregate.group_expr.clone();
    keys[at] = Bin.function().call(arguments.into()).alias(BIN);
    let groups = LogicalPlan::Aggregate(Aggregate::try_new(
        aggregate.input.clone(),
        keys,
        aggregate.aggr_expr.clone(),
    )?);
    let (series, columns) =
        (series(&groups, aggregate, at), groups.schema().columns().into_iter().map(Expr::Column));
    let all = if series.keys.is_empty() {
        // The one series has its bins even if it has no rows.
        let bins = unnest(LogicalPlanBuilder::empty(true).project([list(from, to)])?)?;
        bins.join_on(groups, JoinType::Left, [ident(BINS).eq(ident(BIN))])?
    } else {
        let [before, after] = NEIGHBOURS.map(ident);
        let neighbours = ["lag", "lead"]
            .into_iter()
            .zip(NEIGHBOURS)
            .map(|(function, name)| Ok(Expr::from(series.over(function, ident(BIN))?).alias(name)));
        let from = when(before.is_null(), from).otherwise(ident(BIN))?;
        let to = when(after.clone().is_null(), to).otherwise(after)?;
        let rows = LogicalPlanBuilder::from(groups).window(neighbours.collect::<Result<Vec<_>>>()?)?;
        unnest(rows.project(columns.clone().chain([list(from, to)]))?)?
    };
    let outputs = columns.zip(aggregate.schema.columns()).enumerate().map(|(place, (value, name))| {
        let value = match place {
            _ if place == at => ident(BINS),
            _ if place < aggregate.group_expr.len() => return Ok(value),
            _ => when(ident(BINS).eq(ident(BIN)), value).end()?,
        };
        Ok(value.alias_qualified(name.relation, name.name))
    });
    all.project(outputs.collect::<Result<Vec<_>>>()?)?.build()
}
