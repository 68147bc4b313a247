//! Runs a correlated subquery once for all the values that the outer query gives it.
//!
//! The distinct outer values are joined to the subquery's tables as *keys*, and each operator above then works
//! within each key: an aggregate also groups by it, and a `LIMIT` counts within it. The outer query is joined to the
//! result by those keys. This is the method of Neumann and Kemper, "Unnesting Arbitrary Queries" (2015).

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::alias::AliasGenerator;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, JoinType, NullEquality, internal_err, plan_err};
use datafusion::error::Result;
use datafusion::functions::core::coalesce;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    Aggregate, Distinct, Expr, ExprFunctionExt, ExprSchemable, FetchType, Join, Limit, LogicalPlan,
    LogicalPlanBuilder, Operator, SkipType, Union, WindowFrame, binary_expr, ident, lit,
};
use dorsal_exec::functions::row_number;

use super::has_subquery;
use super::nearest::Nearest;
use super::outer::{only_correlation, outer_columns, read_from_input};
use crate::rules::hoist::projected;
use crate::rules::keeping_names;
use crate::rules::volatile::is_volatile;

pub(super) struct PerValue<'a> {
    /// The outer query's rows.
    rows: &'a LogicalPlan,
    /// The outer columns that the subquery reads.
    outer: Vec<Column>,
    names: &'a AliasGenerator,
}

/// A plan, and its columns that hold the keys.
type Keyed = (LogicalPlan, Vec<Expr>);

/// The conditions that match keys pairwise. NULL matches NULL here.
pub(super) fn same(left: Vec<Expr>, right: Vec<Expr>) -> Vec<Expr> {
    left.into_iter()
        .zip(right)
        .map(|(left, right)| binary_expr(left, Operator::IsNotDistinctFrom, right))
        .collect()
}

impl<'a> PerValue<'a> {
    pub fn new(rows: &'a LogicalPlan, subquery: &LogicalPlan, names: &'a AliasGenerator) -> Result<Self> {
        let outer: Vec<_> = outer_columns(subquery).into_iter().collect();
        if let Some(column) = outer.iter().find(|column| !rows.schema().has_column(column)) {
            return plan_err!(
                "a subquery here cannot read {column}, which is neither grouped nor in the query just around it"
            );
        }
        // The outer rows are evaluated a second time to get the keys, and must not change.
        if is_volatile(rows) {
            return plan_err!(
                "this subquery cannot be run for rows that depend on random(); put those in a temporary table"
            );
        }
        Ok(Self { rows, outer, names })
    }

    pub fn columns(&self) -> Vec<Expr> {
        self.outer.iter().cloned().map(Expr::Column).collect()
    }

    /// Rewrites the subquery so that its only correlation is a filter that selects the outer row's key.
    pub fn as_plain_subquery(&self, subquery: &LogicalPlan) -> Result<LogicalPlan> {
        let (answers, keys) = self.run(subquery)?;
        let reference = |column: &Column| {
            let field = Expr::Column(column.clone()).to_field(self.rows.schema())?.1;
            Ok(Expr::OuterReferenceColumn(field, column.clone()))
        };
        let own = conjunction(same(keys, self.outer.iter().map(reference).collect::<Result<_>>()?));
        // The outer query may have a column of the same name.
        let columns = subquery
            .schema()
            .columns()
            .into_iter()
            .map(|column| Expr::Column(column).alias(self.names.next("answer")));
        projected(
            columns.collect(),
            LogicalPlanBuilder::from(answers).filter(own.expect("there is a key"))?.build()?,
        )
    }

    /// Rewrites `plan` to produce its rows for every key. The result has the plan's columns, followed by the keys under
    /// new names.
    pub fn run(&self, plan: &LogicalPlan) -> Result<Keyed> {
        let (keyed, keys) = self.keyed(plan)?;
        self.with_keys(plan.schema().columns().into_iter().map(Expr::Column).collect(), keys, keyed)
    }

    fn with_keys(&self, mut columns: Vec<Expr>, keys: Vec<Expr>, input: LogicalPlan) -> Result<Keyed> {
        let names: Vec<_> = keys.iter().map(|_| self.names.next("key")).collect();
        columns.extend(keys.into_iter().zip(&names).map(|(key, name)| key.alias(name)));
        Ok((projected(columns, input)?, names.into_iter().map(ident).collect()))
    }

    fn all_keys(&self) -> Result<Keyed> {
        let (plan, keys) = self.with_keys(Vec::new(), self.columns(), self.rows.clone())?;
        Ok((LogicalPlanBuilder::from(plan).distinct()?.build()?, keys))
    }

    /// Rebuilds `node` over keyed inputs, reading the keys in place of the outer columns.
    fn over(&self, node: &LogicalPlan, inputs: Vec<LogicalPlan>, keys: &[Expr]) -> Result<LogicalPlan> {
        let mut inputs = inputs.into_iter();
        let node = node.clone().map_children(|old| Ok(Transformed::yes(inputs.next().unwrap_or(old))))?.data;
        let sources: HashMap<_, _> =
            self.outer.iter().cloned().zip(keys.iter().filter_map(Expr::try_as_col).cloned()).collect();
        read_from_input(node, &sources)
    }

    /// `expr` with the keys in place of the outer columns. It must have no subquery.
    fn reading(&self, expr: &Expr, keys: &[Expr]) -> Result<Expr> {
        let replace = |part: Expr| match &part {
            Expr::OuterReferenceColumn(_, column)
                if let Some(at) = self.outer.iter().position(|own| own == column) =>
            {
                Ok(Transformed::yes(keys[at].clone()))
            }
            _ => Ok(Transformed::no(part)),
        };
        Ok(expr.clone().transform_up(replace)?.data)
    }

    /// Finds each key's nearest row with an as-of join.
    fn nearest(&self, nearest: &Nearest<'_>) -> Result<Keyed> {
        let (all, keys) = self.all_keys()?;
        let on = conjunction(
            nearest.equalities.iter().map(|one| self.reading(one, &keys)).collect::<Result<Vec<_>>>()?,
        );
        let rows = nearest.candidates()?.build()?;
        let condition =
            binary_expr(self.reading(nearest.limit, &keys)?, nearest.operator, nearest.time.clone());
        let joined = LogicalPlanBuilder::from(all).asof_join_on(rows, on, condition)?;
        let matched = joined.filter(nearest.time.clone().is_not_null())?.build()?;
        let LogicalPlan::Projection(selected) = self.over(nearest.selected, vec![matched], &keys)? else {
            return internal_err!("a projection has changed its kind");
        };
        self.with_keys(selected.expr, keys, Arc::unwrap_or_clone(selected.input))
    }

    fn keyed(&self, plan: &LogicalPlan) -> Result<Keyed> {
        if outer_columns(plan).is_empty() {
            let (all, keys) = self.all_keys()?;
            return Ok((LogicalPlanBuilder::from(plan.clone()).cross_join(all)?.build()?, keys));
        }
        match plan {
            LogicalPlan::Join(join) => return self.join(plan, join),
            LogicalPlan::Limit(limit) => return self.limit(limit),
            LogicalPlan::Union(union) => return self.union(union),
            LogicalPlan::Aggregate(totals)
                if totals.group_expr.is_empty()
                    && !has_subquery(plan)
                    && let Some(filter) = only_correlation(&totals.input) =>
            {
                let all = self.all_keys()?;
                let calls = totals.aggr_expr.iter().zip(totals.schema.fields());
                let calls =
                    calls.map(|(call, field)| Ok(self.reading(call, &all.1)?.unalias().alias(field.name())));
                let (calls, on) = (calls.collect::<Result<_>>()?, self.reading(&filter.predicate, &all.1)?);
                return self.totals(all, LogicalPlan::clone(&filter.input), vec![on], calls);
            }
            LogicalPlan::Aggregate(totals)
                if !matches!(totals.group_expr[..], [Expr::GroupingSet(_), ..]) => {}
            LogicalPlan::Projection(_)
            | LogicalPlan::Filter(_)
            | LogicalPlan::Sort(_)
            | LogicalPlan::Window(_)
            | LogicalPlan::Unnest(_)
            | LogicalPlan::SubqueryAlias(_)
            | LogicalPlan::Distinct(Distinct::All(_)) => {}
            _ => {
                return plan_err!(
                    "a subquery cannot read the outer query's columns within ROLLUP, DISTINCT ON, VALUES, LATERAL, ASOF JOIN or WITH RECURSIVE"
                );
            }
        }
        let (input, keys) = self.run(plan.inputs()[0])?;
        if let LogicalPlan::SubqueryAlias(named) = plan {
            let columns = named.input.schema().columns().into_iter().zip(plan.schema().columns());
            let columns = columns.map(|(old, new)| Expr::Column(old).alias_qualified(new.relation, new.name));
            return self.with_keys(columns.collect(), keys, input);
        }
        Ok(match self.over(plan, vec![input], &keys)? {
            LogicalPlan::Projection(projection) => {
                self.with_keys(projection.expr, keys, Arc::unwrap_or_clone(projection.input))?
            }
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate, keys)?,
            window @ LogicalPlan::Window(_) => {
                let partition = |mut part: Expr| {
                    let Expr::WindowFunction(call) = &mut part else { return Ok(Transformed::no(part)) };
                    call.params.partition_by.extend(keys.iter().cloned());
                    Ok(Transformed::yes(part))
                };
                (keeping_names(window, |call| call.transform_up(partition))?.data.recompute_schema()?, keys)
            }
            other => (other.recompute_schema()?, keys),
        })
    }

    fn aggregate(&self, aggregate: Aggregate, keys: Vec<Expr>) -> Result<Keyed> {
        let Aggregate { input, mut group_expr, aggr_expr, .. } = aggregate;
        if !group_expr.is_empty() {
            group_expr.extend(keys.iter().cloned());
            return Ok((LogicalPlan::Aggregate(Aggregate::try_new(input, group_expr, aggr_expr)?), keys));
        }
        let all = self.all_keys()?;
        let on = same(all.1.clone(), keys);
        self.totals(all, Arc::unwrap_or_clone(input), on, aggr_expr)
    }

    /// Aggregates the rows of `input` that each key matches.
    ///
    /// A key that has no rows must still get a result. A left join gives the key one padding row, and a `FILTER` hides
    /// that row from every call.
    fn totals(
        &self,
        (all, all_keys): Keyed,
        input: LogicalPlan,
        on: Vec<Expr>,
        aggr_expr: Vec<Expr>,
    ) -> Result<Keyed> {
        let is_row = self.names.next("is_row");
        let columns =
            input.schema().columns().into_iter().map(Expr::Column).chain([lit(true).alias(&is_row)]);
        let input = projected(columns.collect(), input)?;
        let input = LogicalPlanBuilder::from(all).join_on(input, JoinType::Left, on)?.build()?;
        let count_rows = |mut part: Expr| {
            let Expr::AggregateFunction(call) = &mut part else { return Ok(Transformed::no(part)) };
            let filter = call.params.filter.take().map(|filter| *filter);
            call.params.filter =
                conjunction([ident(&is_row).is_not_null()].into_iter().chain(filter)).map(Box::new);
            Ok(Transformed::yes(part))
        };
        let aggregate =
            LogicalPlan::Aggregate(Aggregate::try_new(input.into(), all_keys.clone(), aggr_expr)?);
        Ok((
            keeping_names(aggregate, |call| call.transform_up(count_rows))?.data.recompute_schema()?,
            all_keys,
        ))
    }

    fn limit(&self, limit: &Limit) -> Result<Keyed> {
        let (SkipType::Literal(skip), FetchType::Literal(fetch)) =
            (limit.get_skip_type()?, limit.get_fetch_type()?)
        else {
            return plan_err!(
                "in a subquery that reads the outer query's columns, LIMIT and OFFSET must be numbers"
            );
        };
        // Push the limit below operators that preserve order, because there may be a sort under them.
        if let LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) = &*limit.input {
            let limited = |input: LogicalPlan| {
                Ok(Transformed::yes(LogicalPlan::Limit(Limit { input: input.into(), ..limit.clone() })))
            };
            return self.keyed(&LogicalPlan::clone(&limit.input).map_children(limited)?.data);
        }
        if let (0, Some(1), Some(nearest)) = (skip, fetch, Nearest::of(&limit.input)) {
            return self.nearest(&nearest);
        }
        let (order, (input, keys)) = match &*limit.input {
            sort @ LogicalPlan::Sort(_) => {
                let (input, keys) = self.run(sort.inputs()[0])?;
                let LogicalPlan::Sort(sort) = self.over(sort, vec![input.clone()], &keys)? else {
                    return Ok((input, keys));
                };
                (sort.expr, (input, keys))
            }
            other => (Vec::new(), self.run(other)?),
        };
        let name = self.names.next("number");
        let number = Expr::from(WindowFunction::new(row_number(), Vec::new()))
            .partition_by(keys.clone())
            .order_by(order)
            .window_frame(WindowFrame::new(None))
            .build()?;
        let last = fetch.map_or(i64::MAX, |fetch| skip.saturating_add(fetch).try_into().unwrap_or(i64::MAX));
        let is_kept = ident(&name).gt(lit(skip as i64)).and(ident(&name).lt_eq(lit(last)));
        Ok((LogicalPlanBuilder::from(input).window([number.alias(name)])?.filter(is_kept)?.build()?, keys))
    }

    fn union(&self, union: &Union) -> Result<Keyed> {
        let sides = union.inputs.iter().map(|side| Ok(Arc::new(self.run(side)?.0))).collect::<Result<_>>()?;
        let all = LogicalPlan::Union(Union::try_new_with_loose_types(sides)?);
        let mut columns: Vec<_> = all.schema().columns().into_iter().map(Expr::Column).collect();
        let keys = columns.split_off(union.schema.fields().len());
        let named = columns
            .into_iter()
            .zip(union.schema.columns())
            .map(|(column, old)| column.alias_qualified(old.relation, old.name));
        self.with_keys(named.collect(), keys, all)
    }

    fn join(&self, plan: &LogicalPlan, join: &Join) -> Result<Keyed> {
        use JoinType::*;
        let is_free = |side: &LogicalPlan| outer_columns(side).is_empty();
        // A side needs no keys if it is uncorrelated, and the join does not preserve its unmatched rows.
        let only_keyed = match join.join_type {
            // This is an EXCEPT or an INTERSECT, whose duplicates must be counted within each key.
            _ if join.null_equality == NullEquality::NullEqualsNull => None,
            Inner | Left | LeftSemi | LeftAnti if is_free(&join.right) => Some(0),
            Inner | Right | RightSemi | RightAnti if is_free(&join.left) => Some(1),
            _ => None,
        };
        let mut sides = vec![LogicalPlan::clone(&join.left), LogicalPlan::clone(&join.right)];
        if let Some(at) = only_keyed {
            let keys;
            (sides[at], keys) = self.run(&sides[at])?;
            return Ok((self.over(plan, sides, &keys)?.recompute_schema()?, keys));
        }
        let ((left, left_keys), (right, right_keys)) = (self.run(&sides[0])?, self.run(&sides[1])?);
        let mut joined = self.over(plan, vec![left, right], &left_keys)?;
        if let LogicalPlan::Join(join) = &mut joined {
            match join.null_equality {
                NullEquality::NullEqualsNull => {
                    join.on.extend(left_keys.iter().cloned().zip(right_keys.iter().cloned()))
                }
                _ => {
                    join.filter = conjunction(
                        same(left_keys.clone(), right_keys.clone()).into_iter().chain(join.filter.take()),
                    )
                }
            }
        }
        let keys = match join.join_type {
            Right | RightSemi | RightAnti => right_keys,
            Full => left_keys
                .into_iter()
                .zip(right_keys)
                .map(|(left, right)| coalesce().call(vec![left, right]))
                .collect(),
            _ => left_keys,
        };
        Ok((joined.recompute_schema()?, keys))
    }
}
