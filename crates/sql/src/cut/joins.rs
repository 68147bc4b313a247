//! Places joins. A join runs in subtasks if both sides are partitioned alike (a co-located join), if one side is small (a
//! broadcast join), or if both sides go through an exchange.

use datafusion::common::{DFSchemaRef, JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::{self, AsOfJoin, Expr, ExprSchemable, LogicalPlan, Operator};
use dorsal_exec::{AsOf, Join, Operation, Step, Term, is_preserved, shown};
use dorsal_vector::has_ordinals;

use super::fragment::Fragment;
use super::local::has_subquery;
use super::pairing::Pairing;
use super::time_groups::TimeGroups;
use super::{Cut, Place, Placed, band};
use crate::estimate::{Rows, row_bytes};
use crate::handover::can_broadcast;

/// A broadcast must fit even if it has this many times the rows that are likely.
const MARGIN: f64 = 4.0;
/// The largest side that may be broadcast to every worker, with its size estimated from its column types.
const MOST_BROADCAST_BYTES: f64 = (192 << 20) as f64;

impl Cut {
    pub(super) fn join(
        &self,
        plan: &LogicalPlan,
        join: &logical_expr::Join,
        mut sides: Vec<Placed>,
        rows: Rows,
    ) -> Result<Place> {
        let (inputs, kind) = ([join.left.schema(), join.right.schema()], join.join_type);
        let on = bind_pairs(plan, &join.on, inputs)?;
        let is_plain = matches!(kind, JoinType::LeftAnti | JoinType::LeftMark)
            && join.on.len() == 1
            && join.filter.is_none();
        let Some(on) = on.filter(|_| !join.null_aware || is_plain) else {
            drop_repeats(&mut sides, kind, join.filter.is_some());
            return self.keep(&with_named_keys(join.clone()), sides);
        };
        let filter =
            join.filter.as_ref().map(|filter| Term::bind(filter, &inputs[0].join(inputs[1])?)).transpose()?;
        let nulls_equal = join.null_equality == NullEquality::NullEqualsNull;
        let band = join.filter.as_ref().and_then(|filter| band::of(filter, inputs));
        let operator = Join { kind, on, filter, band, nulls_equal, null_aware: join.null_aware };
        let operation = Operation::Join(operator.clone());
        let mut pairing = Pairing { operation, kind, on: &join.on, inputs, output: &join.schema, sides };
        if !join.null_aware {
            if let Some(fragment) = self.in_subtasks(&pairing, None)? {
                return Ok(fragment.into());
            }
            // The coordinator would get all the matching rows, unless only their keys matter.
            let is_reduced =
                !self.is_large(rows.likely) && (shown(kind) == [true; 2] || join.filter.is_none());
            if !is_reduced && let Some(fragment) = self.exchanged(&pairing) {
                return Ok(fragment.into());
            }
            if !plan.expressions().iter().any(Expr::is_volatile)
                && let Some(plan) = self.reduced(&pairing, operator)?
            {
                return Ok(plan.into());
            }
            if let Some(fragment) = self.exchanged(&pairing) {
                return Ok(fragment.into());
            }
        }
        drop_repeats(&mut pairing.sides, kind, join.filter.is_some());
        self.on_coordinator(pairing)
    }

    pub(super) fn as_of(&self, plan: &LogicalPlan, join: &AsOfJoin, sides: Vec<Placed>) -> Result<Place> {
        let (inputs, condition) = ([join.left.schema(), join.right.schema()], &join.match_condition);
        let pairs: Vec<_> =
            join.on.iter().cloned().chain([(condition.left.clone(), condition.right.clone())]).collect();
        let time_type = condition.left.get_type(inputs[0])?;
        let Some(mut on) = bind_pairs(plan, &pairs, inputs)?.filter(|_| has_ordinals(&time_type)) else {
            return self.keep(plan, sides);
        };
        let times = on.pop().expect("the times come last");
        let forward = matches!(condition.op, Operator::Lt | Operator::LtEq);
        let stored = |side: usize| {
            let fragment =
                sides[side].fragment().filter(|fragment| fragment.scans.len() == 1 && !fragment.is_keyed)?;
            Some((side, (*fragment.stored.get(times[side].as_column()?)?)?))
        };
        let time_groups = stored(0).zip(stored(1)).filter(|_| !time_type.is_floating());
        let time_groups = time_groups.map(|times| TimeGroups { times: times.into(), forward });
        let strict = matches!(condition.op, Operator::Lt | Operator::Gt);
        let operation = Operation::AsOf(AsOf { on, times, forward, strict, by_time_group: false });
        let pairing =
            Pairing { operation, kind: JoinType::Left, on: &join.on, inputs, output: &join.schema, sides };
        match self.in_subtasks(&pairing, time_groups)?.or_else(|| self.exchanged(&pairing)) {
            Some(fragment) => Ok(fragment.into()),
            None => self.on_coordinator(pairing),
        }
    }

    /// A co-located join or a broadcast join, unless an exchange would be quicker.
    fn in_subtasks(
        &self,
        pairing: &Pairing<'_>,
        time_groups: Option<TimeGroups>,
    ) -> Result<Option<Fragment>> {
        let co_located = pairing
            .co_located(time_groups)
            .and_then(|fragment| Some((fragment.load(&self.capacity)?, fragment)));
        let is_hash = matches!(pairing.operation, Operation::Join(_));
        if co_located.as_ref().is_none_or(|(load, _)| !load.fits || !load.is_balanced || load.is_skewed)
            && let Some(small) = self.small_side(pairing).filter(|&side| !is_preserved(pairing.kind)[side])
            && (!self.is_slow_to_broadcast(pairing, small) || pairing.exchanged().is_none())
            && let Some(fragment) =
                self.broadcast(pairing, small, pairing.operation.clone(), pairing.output)?
        {
            let own =
                |source: Option<(usize, usize)>| source.filter(|&(side, _)| side != small).map(|(_, at)| at);
            return Ok(Some(fragment.moved(pairing.sources().into_iter().map(own).collect())));
        }
        Ok(co_located.map(|(load, fragment)| match load.is_skewed && is_hash {
            true => self.exchanged(pairing).unwrap_or(fragment),
            false => fragment,
        }))
    }

    fn exchanged(&self, pairing: &Pairing<'_>) -> Option<Fragment> {
        let rows = pairing.sides.iter().map(|side| side.estimate.rows.likely).sum();
        pairing.exchanged().filter(|_| self.is_large(rows))
    }

    /// One thread gathers a broadcast, and one on each worker builds its hash table, while the others wait. An exchange
    /// copies both sides, but on all threads.
    fn is_slow_to_broadcast(&self, pairing: &Pairing<'_>, small: usize) -> bool {
        let [small, large] = [small, 1 - small].map(|side| pairing.sides[side].estimate.rows.likely);
        self.is_large(small) && small * 2.0 * self.capacity.threads as f64 > small + large
    }

    /// The side that is small enough to broadcast to the subtasks of the opposite side, if any.
    fn small_side(&self, Pairing { sides, inputs, .. }: &Pairing<'_>) -> Option<usize> {
        let small = usize::from(sides[1].estimate.rows.likely <= sides[0].estimate.rows.likely);
        let (Rows { likely, most }, width) =
            (sides[small].estimate.rows, row_bytes(inputs[small].fields()) as f64);
        let rows = most.min(likely * MARGIN);
        let is_small =
            can_broadcast(rows, rows * width, &self.capacity) && rows * width <= MOST_BROADCAST_BYTES;
        (is_small && sides[1 - small].fragment().is_some()).then_some(small)
    }

    /// Adds a broadcast join to the large side's fragment. The caller must update the keys.
    fn broadcast(
        &self,
        pairing: &Pairing<'_>,
        small: usize,
        operation: Operation,
        output: &DFSchemaRef,
    ) -> Result<Option<Fragment>> {
        let Some(mut large) = pairing.sides[1 - small].fragment().cloned() else { return Ok(None) };
        let mut steps = vec![large.step.clone()];
        steps.insert(
            small,
            Step::new(Operation::Shared(large.broadcasts.len()), [], pairing.inputs[small].inner()),
        );
        large.broadcasts.push(self.gather(pairing.sides[small].clone())?);
        Ok(large.topped(operation, steps, output))
    }

    /// A semi-join reduction, for a join that preserves its small side. No single subtask can tell that a small-side
    /// row has no match. So subtasks return the large side's matching rows, and the coordinator runs the join on them.
    fn reduced(&self, pairing: &Pairing<'_>, join: Join) -> Result<Option<LogicalPlan>> {
        let small = self.small_side(pairing).filter(|&small| !is_preserved(pairing.kind)[1 - small]);
        let Some(small) = small else { return Ok(None) };
        let (large, has_filter) = (pairing.inputs[1 - small], join.filter.is_some());
        let semi = Operation::Join(Join { kind: [JoinType::RightSemi, JoinType::LeftSemi][small], ..join });
        let Some(mut matching) = self.broadcast(pairing, small, semi, large)? else { return Ok(None) };
        if !shown(pairing.kind)[1 - small] && !has_filter {
            matching = matching.then(distinct(large), large).unwrap_or(matching);
        }
        let mut steps = vec![Step::read(0, large.inner())];
        steps.insert(
            small,
            Step::new(Operation::Shared(matching.broadcasts.len() - 1), [], pairing.inputs[small].inner()),
        );
        let finish = Step::new(pairing.operation.clone(), steps, pairing.output.inner());
        matching.close(self, Some((finish, pairing.output))).map(Some)
    }

    fn on_coordinator(&self, pairing: Pairing<'_>) -> Result<Place> {
        self.locally(
            pairing.operation,
            pairing.sides.into_iter().zip(pairing.inputs.map(Clone::clone)),
            pairing.output,
        )
    }
}

/// Binds the join keys. `None` if the two keys of a pair differ in type, or the join still contains a subquery.
fn bind_pairs(
    plan: &LogicalPlan,
    pairs: &[(Expr, Expr)],
    [left, right]: [&DFSchemaRef; 2],
) -> Result<Option<Vec<[Term; 2]>>> {
    if has_subquery(plan)? {
        return Ok(None);
    }
    let bind = |(a, b): &(Expr, Expr)| {
        let terms = [Term::bind(a, left)?, Term::bind(b, right)?];
        Ok((a.get_type(left)? == b.get_type(right)?).then_some(terms))
    };
    pairs.iter().map(bind).collect()
}

/// Gives each computed key a unique alias. DataFusion turns the key into a column, whose default name could clash with
/// another column.
fn with_named_keys(mut join: logical_expr::Join) -> LogicalPlan {
    let keys = join.on.iter_mut().flat_map(|(left, right)| [left, right]).enumerate();
    for (at, key) in keys.filter(|(_, key)| !matches!(key, Expr::Column(_))) {
        *key = std::mem::take(key).alias(format!("the join's key {at}"));
    }
    LogicalPlan::Join(join)
}

fn distinct(schema: &DFSchemaRef) -> Operation {
    let keys: Vec<_> =
        schema.fields().iter().enumerate().map(|(at, field)| Term::column(field.name(), at)).collect();
    if keys.is_empty() {
        Operation::Limit(1)
    } else {
        Operation::Aggregate { keys, calls: Vec::new(), partial: true }
    }
}

/// Removes duplicates in the subtasks of a side where only the existence of a key matters, as in a semi join.
fn drop_repeats(sides: &mut [Placed], kind: JoinType, has_filter: bool) {
    for (side, _) in sides.iter_mut().zip(shown(kind)).filter(|(_, is_shown)| !is_shown && !has_filter) {
        if let Some(operation) = side.fragment().map(|fragment| distinct(&fragment.schema)) {
            side.thin(operation);
        }
    }
}
