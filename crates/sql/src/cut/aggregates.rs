//! Places an aggregate. It runs entirely in subtasks if no group spans subtasks. Otherwise subtasks compute partial
//! states, which the coordinator merges.

use std::sync::Arc;

use arrow::datatypes::Field;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{Aggregate, Expr, FetchType, LogicalPlan};
use dorsal_exec::functions::Function;
use dorsal_exec::{Operation, Step, Term};
use itertools::Itertools;

use super::fragment::Fragment;
use super::local::has_subquery;
use super::{Cut, Placed, Rows, bind, holistic, keys};

impl Cut {
    pub(super) fn aggregate(
        &self,
        plan: &LogicalPlan,
        aggregate: &Aggregate,
        parent: Option<&LogicalPlan>,
        input: &Placed,
    ) -> Result<Placed> {
        let is_grouped = !aggregate.group_expr.is_empty();
        let rows = if is_grouped { input.rows.thinned() } else { Rows::exactly(1) };
        // For a DISTINCT with a small LIMIT, DataFusion's operator stops as soon as it has enough groups.
        let stops_early = aggregate.aggr_expr.is_empty() && parent.is_some_and(is_small_limit);
        let is_own = is_grouped && !has_sets(aggregate) && !stops_early && !has_subquery(plan)?;
        let calls = aggregate.aggr_expr.iter().map(|expr| match expr.clone().unalias_nested().data {
            Expr::AggregateFunction(call) => {
                Ok((Function::new(&call, is_grouped, aggregate.input.schema())?, call))
            }
            other => internal_err!("{other} is not an aggregate"),
        });
        let (functions, calls): (Vec<_>, Vec<_>) = calls.try_collect::<_, Vec<_>, _>()?.into_iter().unzip();
        let takes_any_order = !functions.iter().any(Function::needs_order);
        let fragment = input.fragment().filter(|_| takes_any_order);
        let grouped = fragment.and_then(|fragment| self.grouped(aggregate, fragment));
        // The most rows that one group can have, and the memory for that group's values.
        let (group_rows, bytes) = match &grouped {
            Some((_, rows)) => (*rows as f64, self.capacity.subtask_bytes),
            None => (input.rows.most, self.capacity.operator_bytes / 2),
        };
        if !has_sets(aggregate)
            && !has_subquery(plan)?
            && let Some(rewritten) = holistic::rewrite(aggregate, &calls, group_rows, bytes)?
        {
            return Ok(Placed { rows, ..self.place_above(&rewritten, &aggregate.input, input)? });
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
            return Ok(Placed::spread(whole, rows));
        }
        if let Some(fragment) = fragment
            && let Some(merge) = self.in_two_stages(aggregate, fragment, &functions, is_own)?
        {
            return Ok(Placed::gathered(merge, rows));
        }
        if is_own && takes_any_order {
            return self.locally(
                whole()?,
                [(input.clone(), aggregate.input.schema().clone())],
                &aggregate.schema,
                rows,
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
        self.keep(&local, vec![input.clone()], rows)
    }

    /// Places a plan that has been built on top of `base`, which has been placed already.
    fn place_above(&self, plan: &LogicalPlan, base: &LogicalPlan, placed: &Placed) -> Result<Placed> {
        if std::ptr::eq(plan, base) {
            return Ok(placed.clone());
        }
        let inputs = plan.inputs().into_iter().map(|input| self.place_above(input, base, placed));
        self.place_node(plan, None, inputs.try_collect()?)
    }

    /// The fragment with each group within one subtask, and the rows of its largest subtask. `None` if that is not
    /// possible, or would leave most of the work to one subtask.
    fn grouped(&self, aggregate: &Aggregate, fragment: &Fragment) -> Option<(Fragment, usize)> {
        let Aggregate { group_expr, input, .. } = aggregate;
        if group_expr.is_empty() || has_sets(aggregate) {
            return None;
        }
        let grouped = fragment
            .grouped_by(&group_expr.iter().filter_map(|key| keys::column(key, input.schema())).collect());
        let load = grouped.load(&self.capacity).filter(|load| load.is_balanced)?;
        Some((grouped, load.rows))
    }

    /// Plans partial and final aggregation. Subtasks group by the keys of all grouping sets together, and the
    /// coordinator builds each set from their states. With `is_own`, Dorsal's operator merges, and not DataFusion's.
    fn in_two_stages(
        &self,
        aggregate: &Aggregate,
        fragment: &Fragment,
        functions: &[Function],
        is_own: bool,
    ) -> Result<Option<LogicalPlan>> {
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
        let Some(partial) = fragment.then(operation, &states) else { return Ok(None) };
        if is_own {
            let keys = (0..keys.len()).map(|at| Term::column(states.field(at).name(), at)).collect();
            let merge =
                Operation::Merge { keys, calls: partials, rows: aggregate.input.schema().inner().clone() };
            let read = Step::new(Operation::Read(0), [], states.inner());
            return partial
                .close(self, Some((Step::new(merge, [read], aggregate.schema.inner()), &aggregate.schema)))
                .map(Some);
        }

        let column = |key: Expr| {
            let at = keys.iter().position(|known| **known == key).expect("all keys are listed");
            Ok(Transformed::yes(Expr::from(states.qualified_field(at))))
        };
        let group_expr = aggregate.group_expr.iter().cloned().map(|key| match key {
            Expr::GroupingSet(_) => key.map_children(column),
            _ => column(key),
        });
        let (group_expr, input) =
            (group_expr.map_ok(|key| key.data).try_collect()?, partial.close(self, None)?);
        let mut merge = with_calls(aggregate, calls);
        (merge.group_expr, merge.input) = (group_expr, Arc::new(input));
        Ok(Some(LogicalPlan::Aggregate(merge)))
    }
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
