//! Places an aggregate. It runs entirely in subtasks if no group spans subtasks. Otherwise subtasks compute partial
//! states, which other subtasks merge after an exchange, or the coordinator if the states are few.

use std::sync::Arc;

use arrow::datatypes::Field;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{Aggregate, Expr, FetchType, LogicalPlan, SortExpr};
use dorsal_exec::functions::Function;
use dorsal_exec::{Operation, Order, Step, Term};
use itertools::Itertools;

use super::fragment::Fragment;
use super::local::{has_subquery, is_band};
use super::reader::Reader;
use super::subtasks::MOST_ROWS;
use super::{Cut, Place, Placed, bind, holistic, together};
use crate::estimate::{Estimate, Rows};

/// An exchange by some of the keys cannot divide the groups that agree in those, so such groups must be few.
const MOST_UNDIVIDED_GROUPS: f64 = 4096.0;

impl Cut {
    pub(super) fn aggregate(
        &self,
        plan: &LogicalPlan,
        aggregate: &Aggregate,
        ancestors: &[&LogicalPlan],
        input: &Placed,
        groups: Rows,
    ) -> Result<Place> {
        let is_grouped = !aggregate.group_expr.is_empty();
        // For a DISTINCT with a small LIMIT, DataFusion's operator stops as soon as it has enough groups.
        let stops_early =
            aggregate.aggr_expr.is_empty() && ancestors.last().is_some_and(|parent| is_small_limit(parent));
        let is_own = is_grouped && !has_sets(aggregate) && !stops_early && !has_subquery(plan)?;
        let calls = aggregate.aggr_expr.iter().map(|expr| match expr.clone().unalias_nested().data {
            Expr::AggregateFunction(call) => {
                Ok((Function::new(&call, is_grouped, aggregate.input.schema())?, call))
            }
            other => internal_err!("{other} is not an aggregate"),
        });
        let (functions, calls): (Vec<_>, Vec<_>) = calls.try_collect::<_, Vec<_>, _>()?.into_iter().unzip();
        let takes_any_order = !functions.iter().any(Function::needs_order);
        if is_own
            && !takes_any_order
            && let Some(place) = self.in_order(aggregate, input, &functions, &calls)?
        {
            return Ok(place);
        }
        let fragment = input.fragment().filter(|_| takes_any_order);
        let grouped = fragment.and_then(|fragment| self.grouped(aggregate, fragment, input.estimate.rows));
        // The most rows that one group can have, and the memory for that group's values.
        let (group_rows, bytes) = match &grouped {
            Some((_, rows)) => (*rows, self.capacity.subtask_bytes),
            None => (input.estimate.rows.most, self.capacity.operator_bytes / 2),
        };
        if !has_sets(aggregate)
            && !has_subquery(plan)?
            && let Some(rewritten) = holistic::rewrite(aggregate, &calls, &input.estimate, group_rows, bytes)?
        {
            return Ok(self.place_above(&rewritten, &aggregate.input, input)?.place);
        }
        let whole = || -> Result<_> {
            let (keys, calls) = (
                bind(&aggregate.group_expr, &aggregate.input)?,
                bind(&aggregate.aggr_expr, &aggregate.input)?,
            );
            Ok(Operation::Aggregate { keys, calls, partial: false })
        };
        if let Some((grouped, _)) = grouped
            && let Some(whole) = grouped.then(whole()?, &aggregate.schema)
        {
            return Ok(whole.into());
        }
        if takes_any_order
            && (fragment.is_some() || !is_own && !has_subquery(plan)?)
            && let reader = Reader::of(plan, ancestors)
            && let Some(merge) = self.in_two_stages(aggregate, input, &functions, is_own, groups, reader)?
        {
            return Ok(merge);
        }
        if is_own && takes_any_order {
            return self.locally(
                whole()?,
                [(input.clone(), aggregate.input.schema().clone())],
                &aggregate.schema,
            );
        }
        let calls =
            functions.into_iter().zip(calls).map(|(function, call)| match function.needs_preparing() {
                true => {
                    let inputs = function.inputs.clone();
                    AggregateFunction::new_udf(
                        function.over_rows(),
                        inputs,
                        false,
                        call.params.filter,
                        vec![],
                        None,
                    )
                }
                false => call,
            });
        let local = LogicalPlan::Aggregate(with_calls(aggregate, calls));
        self.keep(&local, vec![input.clone()])
    }

    /// Places a plan that has been built on top of `base`, which has been placed already.
    fn place_above(&self, plan: &LogicalPlan, base: &LogicalPlan, placed: &Placed) -> Result<Placed> {
        if std::ptr::eq(plan, base) {
            return Ok(placed.clone());
        }
        let inputs = plan.inputs().into_iter().map(|input| self.place_above(input, base, placed));
        self.place_node(plan, &[], inputs.try_collect()?)
    }

    /// The fragment with each group within one subtask, and the rows of its largest subtask. `None` if that is not
    /// possible, or would leave most of the work to one subtask.
    fn grouped(&self, aggregate: &Aggregate, fragment: &Fragment, rows: Rows) -> Option<(Fragment, f64)> {
        let Aggregate { group_expr, input, .. } = aggregate;
        if group_expr.is_empty() || has_sets(aggregate) {
            return None;
        }
        let columns = together::columns(group_expr, input.schema());
        // After a join, partial states are better: they leave a frequent key free to be split among subtasks.
        if fragment.is_hashed_by(&columns)
            && !(0..fragment.exchanges.len()).any(|at| fragment.step.may_split(at))
        {
            return Some((fragment.clone(), rows.most));
        }
        let grouped = fragment.grouped_by(&columns)?;
        let load = grouped.load(&self.capacity).filter(|load| load.is_balanced)?;
        Some((grouped, load.rows as f64))
    }

    /// The most partial states that the subtasks may give together.
    fn states(&self, fragment: &Fragment, input: &Placed, groups: Rows) -> f64 {
        let rows = input.estimate.rows;
        let subtasks = match fragment.reads_tables() {
            true => fragment.scans.iter().map(|scan| scan.partitions.len()).sum::<usize>() as f64,
            false => self.capacity.threads as f64 * 4.0,
        };
        // A filter is trusted, since an exchange of few states is not free.
        rows.likely.min(groups.most * subtasks.max(rows.most / MOST_ROWS as f64))
    }

    /// For calls such as `array_agg(x ORDER BY ts)` that all have one order: sorts the rows, and then takes them as they come.
    fn in_order(
        &self,
        aggregate: &Aggregate,
        input: &Placed,
        functions: &[Function],
        calls: &[AggregateFunction],
    ) -> Result<Option<Place>> {
        let (mut calls, mut orders, schema) = (calls.to_vec(), Vec::new(), aggregate.input.schema());
        for (call, _) in calls.iter_mut().zip(functions).filter(|(_, function)| function.needs_order()) {
            // The sort would evaluate its terms in rows that a `FILTER` excludes.
            let is_safe =
                |order: &SortExpr| order.expr.try_as_col().is_some() || call.params.filter.is_none();
            if call.params.distinct
                || !["array_agg", "string_agg"].contains(&call.func.name())
                || !call.params.order_by.iter().all(is_safe)
            {
                return Ok(None);
            }
            orders.push(std::mem::take(&mut call.params.order_by));
        }
        let Ok(order) = orders.into_iter().all_equal_value() else { return Ok(None) };
        let order = aggregate.group_expr.iter().map(|key| key.clone().sort(true, false)).chain(order);
        let sort = Operation::Sort(order.map(|order| Order::bind(&order, schema)).try_collect()?);
        let calls = calls.into_iter().map(Expr::AggregateFunction).collect_vec();
        let (keys, calls) = (bind(&aggregate.group_expr, &aggregate.input)?, bind(&calls, &aggregate.input)?);
        let together =
            self.together(input, &aggregate.group_expr, schema, |load| load.fits || load.is_balanced)?;
        let whole = Operation::Aggregate { keys, calls, partial: false };
        Ok(together
            .and_then(|fragment| fragment.then(sort, schema)?.then(whole, &aggregate.schema))
            .map(Place::from))
    }

    /// Plans partial and final aggregation. Subtasks group by the keys of all grouping sets together, and the
    /// coordinator builds each set from their states. With `is_own`, Dorsal's operator merges, and not DataFusion's,
    /// and it does so in subtasks if the states may be many.
    fn in_two_stages(
        &self,
        aggregate: &Aggregate,
        input: &Placed,
        functions: &[Function],
        is_own: bool,
        groups: Rows,
        reader: Option<Reader<'_>>,
    ) -> Result<Option<Place>> {
        if input.fragment().is_none() && !is_band(input) {
            return Ok(None);
        }
        let keys = match has_sets(aggregate) {
            true => grouping_set_to_exprlist(&aggregate.group_expr)?,
            false => aggregate.group_expr.iter().collect(),
        };
        if keys.is_empty() && has_sets(aggregate) {
            return Ok(None);
        }
        let named = aggregate.schema.iter().take(keys.len());
        let mut fields: Vec<_> = named.map(|(table, field)| (table.cloned(), field.clone())).collect();
        let mut calls = Vec::new();
        for function in functions {
            let mut states = Vec::new();
            for state in function.state_fields()? {
                let name = format!("state {} of the subtasks", fields.len());
                states.push(Expr::Column(Column::new_unqualified(&name)));
                fields.push((None, Arc::new(Field::new(name, state.data_type().clone(), true))));
            }
            calls.push(AggregateFunction::new_udf(
                function.clone().over_states(),
                states,
                false,
                None,
                vec![],
                None,
            ));
        }
        let states = Arc::new(DFSchema::new_with_metadata(fields, aggregate.schema.metadata().clone())?);
        let (terms, partials) =
            (bind(keys.iter().copied(), &aggregate.input)?, bind(&aggregate.aggr_expr, &aggregate.input)?);
        let operation = Operation::Aggregate { keys: terms, calls: partials.clone(), partial: true };
        if is_own && let Some(fragment) = input.fragment() {
            let Some(partial) = fragment.then(operation, &states) else { return Ok(None) };
            let most_states = self.states(fragment, input, groups);
            let keys = (0..keys.len()).map(|at| Term::column(states.field(at).name(), at)).collect_vec();
            let rows = aggregate.input.schema().inner().clone();
            let merge = Operation::Merge { keys: keys.clone(), calls: partials, rows };
            let shared = reader.and_then(|reader| keys_shared_with(&reader, aggregate, &input.estimate));
            let dealt_by =
                shared.map_or(keys.clone(), |shared| shared.iter().map(|&at| keys[at].clone()).collect());
            if self.is_large(most_states)
                && let Some(hashed) = partial.hashed(dealt_by, most_states)
                && let Some(merged) = hashed.then(merge.clone(), &aggregate.schema)
            {
                return Ok(Some(merged.into()));
            }
            let merge = Step::new(merge, [Step::read(0, states.inner())], aggregate.schema.inner());
            return Ok(Some(partial.close(self, Some((merge, &aggregate.schema)))?.into()));
        }

        let column = |key: Expr| {
            let at = keys.iter().position(|known| **known == key).expect("all keys are listed");
            Ok(Transformed::yes(Expr::from(states.qualified_field(at))))
        };
        let group_expr = aggregate.group_expr.iter().cloned().map(|key| match key {
            Expr::GroupingSet(_) => key.map_children(column),
            _ => column(key),
        });
        let partial = match input.fragment() {
            Some(fragment) => {
                fragment.then(operation, &states).map(|partial| partial.close(self, None)).transpose()?
            }
            None => {
                let place =
                    self.locally(operation, [(input.clone(), aggregate.input.schema().clone())], &states)?;
                Some(self.gather(input.at(place))?)
            }
        };
        let Some(partial) = partial else { return Ok(None) };
        let group_expr = group_expr.map_ok(|key| key.data).try_collect()?;
        let mut merge = with_calls(aggregate, calls);
        (merge.group_expr, merge.input) = (group_expr, Arc::new(partial));
        Ok(Some(LogicalPlan::Aggregate(merge).into()))
    }
}

/// The positions of the keys that the next aggregate groups by too, as that of a pivot does. After an exchange by only
/// those, it needs no exchange of its own. `None` if there are none, or if they may not divide the groups well.
fn keys_shared_with(reader: &Reader<'_>, aggregate: &Aggregate, input: &Estimate) -> Option<Vec<usize>> {
    let (LogicalPlan::Aggregate(next), keys) = (reader.plan, &aggregate.group_expr) else { return None };
    let (shared, others): (Vec<_>, Vec<_>) =
        (0..keys.len()).partition(|&at| next.group_expr.iter().any(|key| reader.source(key) == Some(at)));
    let undivided = input.distinct(others.iter().map(|&at| &keys[at]), aggregate.input.schema());
    (!shared.is_empty() && undivided.most <= MOST_UNDIVIDED_GROUPS).then_some(shared)
}

fn is_small_limit(plan: &LogicalPlan) -> bool {
    matches!(plan, LogicalPlan::Limit(limit) if matches!(limit.get_fetch_type(), Ok(FetchType::Literal(Some(..=100_000)))))
}

fn has_sets(aggregate: &Aggregate) -> bool {
    matches!(aggregate.group_expr[..], [Expr::GroupingSet(_)])
}

/// A copy of `aggregate` that runs `calls` under the original column names.
fn with_calls(aggregate: &Aggregate, calls: impl IntoIterator<Item = AggregateFunction>) -> Aggregate {
    let mut changed = aggregate.clone();
    let fields = aggregate.schema.fields();
    let named = calls.into_iter().zip(&fields[fields.len() - aggregate.aggr_expr.len()..]);
    changed.aggr_expr =
        named.map(|(call, field)| Expr::AggregateFunction(call).alias(field.name())).collect();
    changed
}
