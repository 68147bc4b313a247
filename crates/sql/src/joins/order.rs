//! Takes a tree of inner joins apart, and puts it together again in the cheapest order.
//!
//! The tree's inputs are its *leaves*. Keys that its conditions make equal form a *class*, so that `a.x = b.x AND b.x =
//! c.x` also lets `a` join `c`.

use std::collections::HashSet;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, JoinConstraint, JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Expr, ExprSchemable, Join, LogicalPlan, Projection};
use itertools::Itertools;

use super::search::{Graph, Leaves, MOST_LEAVES, Tree};
use crate::estimate::Estimator;
use crate::rules::is_harmless;

pub(super) fn reorder(plan: LogicalPlan, estimator: &Estimator) -> Result<Transformed<LogicalPlan>> {
    plan.transform_down(|node| {
        let reordered = match Joins::of(&node) {
            Some(joins) => joins.reordered(&node, estimator)?,
            None => None,
        };
        Ok(reordered
            .map_or(Transformed::no(node), |plan| Transformed::new(plan, true, TreeNodeRecursion::Jump)))
    })
}

/// An inner join whose conditions give the same answer, and cannot fail, wherever they are evaluated.
fn movable(plan: &LogicalPlan) -> Option<&Join> {
    let LogicalPlan::Join(join @ Join { join_type: JoinType::Inner, .. }) = plan else { return None };
    let is_safe = |expr: &Expr| {
        let has_subquery = expr.exists(|part| Ok(matches!(part, Expr::ScalarSubquery(_)))).unwrap_or(true);
        is_harmless(expr, &join.schema) && !has_subquery
    };
    let mut conditions = join.on.iter().flat_map(|(left, right)| [left, right]).chain(&join.filter);
    (join.null_equality == NullEquality::NullEqualsNothing && conditions.all(is_safe)).then_some(join)
}

#[derive(Default)]
struct Joins<'a> {
    leaves: Vec<&'a LogicalPlan>,
    /// Each class's keys, with the leaf that each reads. No leaf has two keys in one class.
    classes: Vec<Vec<(usize, &'a Expr)>>,
    /// The other conditions, with the leaves that each reads.
    filters: Vec<(Leaves, &'a Expr)>,
}

impl<'a> Joins<'a> {
    /// `None` if the plan is no such tree, has too few or too many leaves, or has conditions that do not fit.
    fn of(plan: &'a LogicalPlan) -> Option<Self> {
        let (mut joins, mut found, mut left) = (Self::default(), Vec::new(), vec![plan]);
        movable(plan)?;
        while let Some(node) = left.pop() {
            let below = match node {
                LogicalPlan::Projection(top) if top.expr.iter().all(|expr| expr.try_as_col().is_some()) => {
                    &top.input
                }
                other => other,
            };
            match movable(below) {
                Some(join) => {
                    left.extend([&*join.right, &*join.left]);
                    found.push(join);
                }
                None => joins.leaves.push(node),
            }
        }
        // A name that a projection had dropped may stand for another column in another leaf.
        let all =
            joins.leaves.iter().try_fold(DFSchema::empty(), |all, leaf| all.join(leaf.schema())).ok()?;
        if !(3..=MOST_LEAVES).contains(&joins.leaves.len()) {
            return None;
        }
        for join in found {
            for (left, right) in &join.on {
                (left.get_type(&all).ok()? == right.get_type(&all).ok()?).then_some(())?;
                joins.equate([left, right])?;
            }
            for filter in join.filter.iter().flat_map(split_conjunction) {
                joins.filters.push((joins.read_by(filter)?, filter));
            }
        }
        Some(joins)
    }

    fn read_by(&self, expr: &Expr) -> Option<Leaves> {
        let leaf =
            |column| self.leaves.iter().positions(|leaf| leaf.schema().has_column(column)).exactly_one().ok();
        expr.column_refs().into_iter().try_fold(0, |leaves, column| Some(leaves | 1 << leaf(column)?))
    }

    fn equate(&mut self, keys: [&'a Expr; 2]) -> Option<()> {
        let mut class = Vec::new();
        for key in keys {
            let leaf = self.read_by(key).filter(|leaves| leaves.is_power_of_two())?.trailing_zeros() as usize;
            match self.classes.iter().position(|class| class.contains(&(leaf, key))) {
                Some(at) => class.extend(self.classes.remove(at)),
                None if class.contains(&(leaf, key)) => {}
                None => class.push((leaf, key)),
            }
        }
        class.iter().map(|(leaf, _)| leaf).all_unique().then(|| self.classes.push(class))
    }

    fn reordered(&self, root: &LogicalPlan, estimator: &Estimator) -> Result<Option<LogicalPlan>> {
        let estimates: Vec<_> = self.leaves.iter().map(|leaf| estimator.of(leaf)).try_collect()?;
        let values =
            |&(leaf, key): &(usize, &Expr)| (leaf, estimates[leaf].values(key, self.leaves[leaf].schema()));
        let graph = Graph {
            rows: estimates.iter().map(|estimate| estimate.rows).collect(),
            classes: self.classes.iter().map(|class| class.iter().map(values).collect()).collect(),
            filters: self.filters.iter().map(|(leaves, _)| *leaves).collect(),
        };
        let Some(tree) = graph.cheapest() else { return Ok(None) };
        let columns = root.schema().columns();
        let joined = self.build(&tree, &columns.iter().collect(), estimator)?;
        let columns = columns.into_iter().map(Expr::Column).collect();
        Ok(Some(LogicalPlan::Projection(Projection::try_new_with_schema(
            columns,
            joined.into(),
            root.schema().clone(),
        )?)))
    }

    /// The plan of `tree`, with only the columns in `wanted`.
    fn build(&self, tree: &Tree, wanted: &HashSet<&Column>, estimator: &Estimator) -> Result<LogicalPlan> {
        let plan = match tree {
            Tree::Leaf(at) => reorder(self.leaves[*at].clone(), estimator).data()?,
            Tree::Join(sides) => {
                let [left, right] = sides.each_ref().map(Tree::leaves);
                let key = |class: &[(usize, &'a Expr)], side: Leaves| {
                    class.iter().find(|(leaf, _)| side & 1 << leaf != 0).map(|(_, key)| *key)
                };
                let on = self
                    .classes
                    .iter()
                    .filter_map(|class| key(class, left).zip(key(class, right)))
                    .collect_vec();
                let is_in = |leaves: Leaves, side: Leaves| leaves & !side == 0;
                let is_applied_in =
                    |leaves: Leaves, side: Leaves| is_in(leaves, side) && !side.is_power_of_two();
                let filters = self.filters.iter().filter(|&&(leaves, _)| {
                    is_in(leaves, left | right)
                        && !is_applied_in(leaves, left)
                        && !is_applied_in(leaves, right)
                });
                let filters = filters.map(|(_, filter)| *filter).collect_vec();
                let conditions = on.iter().flat_map(|&(a, b)| [a, b]).chain(filters.iter().copied());
                let wanted = conditions.flat_map(Expr::column_refs).chain(wanted.iter().copied()).collect();
                LogicalPlan::Join(Join::try_new(
                    self.build(&sides[0], &wanted, estimator)?.into(),
                    self.build(&sides[1], &wanted, estimator)?.into(),
                    on.into_iter().map(|(a, b)| (a.clone(), b.clone())).collect(),
                    conjunction(filters.into_iter().cloned()),
                    JoinType::Inner,
                    JoinConstraint::On,
                    NullEquality::NullEqualsNothing,
                    false,
                )?)
            }
        };
        let positions = wanted.iter().filter_map(|column| plan.schema().maybe_index_of_column(column));
        let kept = positions.sorted().dedup().map(|at| super::columns::column(&plan, at)).collect_vec();
        match kept.len() == plan.schema().fields().len() {
            true => Ok(plan),
            false => Projection::try_new(kept, plan.into()).map(LogicalPlan::Projection),
        }
    }
}
