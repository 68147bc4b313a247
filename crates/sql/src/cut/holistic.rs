//! Rewrites holistic aggregates, whose state keeps a group's values, when one group's values might not fit in memory.
//!
//! An aggregate spills by dividing its groups, which does not help if one group is huge. So the values become groups
//! themselves. `count(DISTINCT x)` counts the groups of `GROUP BY x`. A percentile counts the rows of each value, finds
//! each value's position with a running sum, and picks the values on either side of the wanted position.
//!
//! Each set of values needs its own pass over the input. The passes' results are joined on the keys.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{JoinConstraint, JoinType, NullEquality, ScalarValue};
use datafusion::error::Result;
use datafusion::functions_aggregate::count::count;
use datafusion::functions_aggregate::min_max::{max, min};
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::expr::{AggregateFunction, WindowFunction};
use datafusion::logical_expr::{
    Aggregate, Expr, ExprFunctionExt, ExprSchemable, Join, LogicalPlan, Projection, Window, WindowFrame,
    WindowFrameBound, WindowFrameUnits, cast, ident, lit, when,
};
use dorsal_exec::functions::comparing::{CANONICAL_NAN, has_interval};
use dorsal_exec::functions::percentile_of_floats;
use itertools::Itertools;

use crate::estimate::Estimate;

/// About what a call's state takes for each value.
const DISTINCT_BYTES: f64 = 24.0;
const PERCENTILE_BYTES: f64 = 16.0;

/// The calls that one pass computes.
#[derive(PartialEq)]
enum Pass {
    Plain,
    Distinct { values: Vec<Expr>, filter: Option<Expr> },
    Percentile { value: Expr, filter: Option<Expr> },
}

impl Pass {
    fn of(call: &AggregateFunction, input: &LogicalPlan) -> Result<Self> {
        let (params, filter) = (&call.params, call.params.filter.as_deref().cloned());
        let values =
            params.args.iter().filter(|argument| argument.as_literal().is_none()).cloned().collect_vec();
        let types: Vec<_> = values.iter().map(|value| value.get_type(input.schema())).try_collect()?;
        let is_simple = !values.is_empty() && !types.iter().any(|of| of.is_nested() || has_interval(of));
        let ignores_order =
            params.order_by.is_empty() && !["array_agg", "string_agg"].contains(&call.func.name());
        Ok(match &values[..] {
            _ if params.distinct && is_simple && ignores_order => Self::Distinct { values, filter },
            [value] if !params.distinct && percentile_of_floats(call, &types[0]).is_some() => {
                Self::Percentile { value: value.clone(), filter }
            }
            _ => Self::Plain,
        })
    }

    /// The most that one call's state can take for a group of `rows`.
    fn most_bytes(&self, rows: f64, input: &LogicalPlan, estimate: &Estimate) -> f64 {
        match self {
            Self::Plain => 0.0,
            Self::Distinct { values, .. } => {
                DISTINCT_BYTES * rows.min(estimate.distinct(values, input.schema()).most)
            }
            Self::Percentile { .. } => PERCENTILE_BYTES * rows,
        }
    }
}

/// A plan with the output of `aggregate`, if a group of `group_rows` rows could need more than `bytes`. It reads
/// `aggregate.input` itself, and not a copy.
pub(super) fn rewrite(
    aggregate: &Aggregate,
    calls: &[AggregateFunction],
    input: &Estimate,
    group_rows: f64,
    bytes: usize,
) -> Result<Option<LogicalPlan>> {
    let (mut passes, mut group_bytes) = (Vec::<(Pass, Vec<usize>)>::new(), 0.0);
    for (at, call) in calls.iter().enumerate() {
        let pass = Pass::of(call, &aggregate.input)?;
        group_bytes += pass.most_bytes(group_rows, &aggregate.input, input);
        match passes.iter_mut().find(|(known, _)| *known == pass) {
            Some((_, members)) => members.push(at),
            None => passes.push((pass, vec![at])),
        }
    }
    let reads_again = passes.len() > 1;
    if group_bytes <= bytes as f64 || (reads_again && !is_repeatable(aggregate)?) {
        return Ok(None);
    }
    let mut results = vec![Expr::default(); calls.len()];
    let mut joined = None::<(LogicalPlan, Vec<Expr>)>;
    for (number, (pass, members)) in passes.into_iter().enumerate() {
        let builder = Builder { aggregate, number };
        let own = members.iter().map(|&at| calls[at].clone()).collect_vec();
        let (plan, values) = match pass {
            Pass::Plain => builder.plain(own)?,
            Pass::Distinct { values, filter } => builder.distinct(own, &values, filter)?,
            Pass::Percentile { value, filter } => builder.percentile(&own, value, filter)?,
        };
        members.into_iter().zip(values).for_each(|(at, value)| results[at] = value);
        joined = Some(match joined {
            None => (plan, builder.keys()),
            Some((left, keys)) => {
                let (on, equal) =
                    (keys.iter().cloned().zip(builder.keys()).collect(), NullEquality::NullEqualsNull);
                let join = Join::try_new(
                    left.into(),
                    plan.into(),
                    on,
                    None,
                    JoinType::Inner,
                    JoinConstraint::On,
                    equal,
                    false,
                )?;
                (LogicalPlan::Join(join), keys)
            }
        });
    }
    let Some((plan, keys)) = joined else { return Ok(None) };
    let columns =
        keys.into_iter().chain(results).zip(aggregate.schema.iter()).map(|(value, (table, field))| {
            Ok(value.cast_to(field.data_type(), plan.schema())?.alias_qualified(table.cloned(), field.name()))
        });
    let columns = columns.collect::<Result<_>>()?;
    Ok(Some(LogicalPlan::Projection(Projection::try_new_with_schema(
        columns,
        plan.into(),
        aggregate.schema.clone(),
    )?)))
}

/// Whether every pass is sure to see the same rows and keys.
fn is_repeatable(aggregate: &Aggregate) -> Result<bool> {
    use LogicalPlan::{Filter, Join, Projection, SubqueryAlias, TableScan, Union, Unnest, Values};
    let walk = aggregate.input.apply_with_subqueries(|node| {
        let is_exact = match node {
            TableScan(scan) => scan.fetch.is_none(),
            LogicalPlan::Aggregate(distinct) => distinct.aggr_expr.is_empty(),
            other => matches!(
                other,
                Filter(_) | Join(_) | Projection(_) | SubqueryAlias(_) | Union(_) | Unnest(_) | Values(_)
            ),
        };
        let is_exact = is_exact && !node.expressions().iter().any(Expr::is_volatile);
        Ok(if is_exact { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Stop })
    })?;
    Ok(walk != TreeNodeRecursion::Stop && !aggregate.group_expr.iter().any(Expr::is_volatile))
}

/// Builds one pass. Each method returns a plan that has the columns [`Self::keys`], and each call's value in that plan.
struct Builder<'a> {
    aggregate: &'a Aggregate,
    number: usize,
}

type Built = (LogicalPlan, Vec<Expr>);

impl Builder<'_> {
    /// Names are unique across the passes, which are joined.
    fn name(&self, role: &str, at: usize) -> String {
        format!("{role} {at} of pass {}", self.number)
    }

    fn columns(&self, role: &str, count: usize) -> Vec<Expr> {
        (0..count).map(|at| ident(self.name(role, at))).collect()
    }

    fn keys(&self) -> Vec<Expr> {
        self.columns("key", self.aggregate.group_expr.len())
    }

    fn named(&self, role: &str, exprs: impl IntoIterator<Item = Expr>) -> Vec<Expr> {
        exprs.into_iter().enumerate().map(|(at, expr)| expr.unalias().alias(self.name(role, at))).collect()
    }

    /// Groups the input by the keys, and by `values` too.
    fn first_level(&self, values: Vec<Expr>, calls: Vec<Expr>) -> Result<LogicalPlan> {
        let keys =
            [self.named("key", self.aggregate.group_expr.clone()), self.named("value", values)].concat();
        Aggregate::try_new(self.aggregate.input.clone(), keys, calls).map(LogicalPlan::Aggregate)
    }

    fn second_level(&self, input: LogicalPlan, calls: Vec<Expr>) -> Result<LogicalPlan> {
        Aggregate::try_new(Arc::new(input), self.keys(), self.named("result", calls))
            .map(LogicalPlan::Aggregate)
    }

    fn plain(&self, calls: Vec<AggregateFunction>) -> Result<Built> {
        let results = self.columns("result", calls.len());
        Ok((
            self.first_level(
                Vec::new(),
                self.named("result", calls.into_iter().map(Expr::AggregateFunction)),
            )?,
            results,
        ))
    }

    fn distinct(
        &self,
        calls: Vec<AggregateFunction>,
        values: &[Expr],
        filter: Option<Expr>,
    ) -> Result<Built> {
        let (columns, results) =
            (self.columns("value", values.len() + 1), self.columns("result", calls.len()));
        let mut grouped: Vec<_> =
            values.iter().map(|value| filtered(value.clone(), &filter)).try_collect()?;
        // A row that the filter rejects must still make its group exist.
        grouped.extend(filter.clone().map(Expr::is_true));
        let calls = calls.into_iter().map(|mut call| {
            let varying = call.params.args.iter_mut().filter(|argument| argument.as_literal().is_none());
            varying.zip(&columns).for_each(|(argument, column)| *argument = column.clone());
            call.params.distinct = false;
            call.params.filter = filter.as_ref().map(|_| columns[values.len()].clone().into());
            Expr::AggregateFunction(call)
        });
        Ok((self.second_level(self.first_level(grouped, Vec::new())?, calls.collect())?, results))
    }

    fn percentile(&self, calls: &[AggregateFunction], value: Expr, filter: Option<Expr>) -> Result<Built> {
        let value = filtered(value.cast_to(&DataType::Float64, self.aggregate.input.schema())?, &filter)?;
        let counts = self.first_level(vec![value.clone()], self.named("rows", [count(value)]))?;
        let [value, rows] = ["value", "rows"].map(|role| ident(self.name(role, 0)));
        let rows_up_to = |end| {
            let start = WindowFrameBound::Preceding(ScalarValue::UInt64(None));
            Expr::from(WindowFunction::new(sum_udaf(), vec![rows.clone()]))
                .partition_by(self.keys())
                .order_by(vec![value.clone().sort(true, false)])
                .window_frame(WindowFrame::new_bounds(WindowFrameUnits::Rows, start, end))
                .build()
        };
        let sums = [
            rows_up_to(WindowFrameBound::CurrentRow)?,
            rows_up_to(WindowFrameBound::Following(ScalarValue::UInt64(None)))?,
        ];
        let positions = LogicalPlan::Window(Window::try_new(self.named("sum", sums), counts.into())?);
        let [up_to, all] = [0, 1].map(|at| cast(ident(self.name("sum", at)), DataType::Float64));

        let (mut picks, mut results) = (Vec::new(), Vec::new());
        for call in calls {
            // Rows are numbered from 0, so this value's last row has the number `up_to - 1`.
            let place = lit(ScalarValue::Float64(percentile_of_floats(call, &DataType::Float64)))
                * (all.clone() - lit(1.0));
            let [low, high, share] = [0, 1, 2].map(|at| ident(self.name("result", picks.len() + at)));
            picks.extend([
                min(value.clone()).filter(up_to.clone().gt(place.clone())).build()?,
                min(value.clone()).filter((up_to.clone() - lit(1.0)).gt_eq(place.clone())).build()?,
                max(place % lit(1.0)),
            ]);
            let between =
                CANONICAL_NAN.call([low.clone() * (lit(1.0) - share.clone()) + high.clone() * share.clone()]);
            results.push(when(share.eq(lit(0.0)).or(low.clone().eq(high)), low).otherwise(between)?);
        }
        Ok((self.second_level(positions, picks)?, results))
    }
}

/// NULL in the rows that the filter rejects, where the value must not be evaluated.
fn filtered(value: Expr, filter: &Option<Expr>) -> Result<Expr> {
    filter.clone().map_or(Ok(value.clone()), |filter| when(filter, value).end())
}
