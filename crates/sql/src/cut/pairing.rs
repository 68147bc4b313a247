//! How a join maps its inputs' rows and columns to its output, which decides how its rows can meet in subtasks.

use std::collections::BTreeSet;

use datafusion::common::{DFSchemaRef, JoinType};
use datafusion::logical_expr::Expr;
use dorsal_exec::{AsOf, Join, Operation, is_preserved, shown};

use super::fragment::Fragment;
use super::keys::Key;
use super::time_groups::TimeGroups;
use super::{Placed, keys};

/// A hash join or an as-of join that is being placed.
pub(super) struct Pairing<'a> {
    pub operation: Operation,
    /// `Left` for an as-of join.
    pub kind: JoinType,
    pub on: &'a [(Expr, Expr)],
    pub inputs: [&'a DFSchemaRef; 2],
    pub output: &'a DFSchemaRef,
    pub sides: Vec<Placed>,
}

impl Pairing<'_> {
    /// For each output column except a mark column, the side and input column that it always equals. `None` for a
    /// column that an outer join may pad with NULL.
    pub fn sources(&self) -> Vec<Option<(usize, usize)>> {
        let columns = |side: usize| {
            let is_padded = is_preserved(self.kind)[1 - side];
            (0..self.inputs[side].fields().len()).map(move |at| (!is_padded).then_some((side, at)))
        };
        (0..2).filter(|&side| shown(self.kind)[side]).flat_map(columns).collect()
    }

    /// The join as a fragment in which all rows that could match share a subtask, by the tables' own partitioning. The
    /// caller must check that no subtask spans slots.
    pub fn co_located(&self, time_groups: Option<TimeGroups>) -> Option<Fragment> {
        let [left, right] = [0, 1].map(|side| self.sides[side].fragment().filter(|own| own.reads_tables()));
        let column = |expr, side: usize| keys::column(expr, self.inputs[side]);
        let equal: Vec<_> = self.on.iter().filter_map(|(a, b)| column(a, 0).zip(column(b, 1))).collect();
        let is_linked = |a: &Key, b: &Key| {
            equal.iter().any(|(left, right)| a.columns.contains(left) && b.columns.contains(right))
        };
        let mut operation = self.operation.clone();
        if let Operation::AsOf(join) = &mut operation {
            join.by_time_group = time_groups.is_some();
        }
        let mut both = self.joined([left?, right?], operation, is_linked)?;
        both.time_groups.extend(time_groups);
        Some(both)
    }

    /// The join as a fragment that reads both sides through exchanges. A side that is hashed by some of the join's keys
    /// already stays where it is.
    pub fn exchanged(&self) -> Option<Fragment> {
        let (Operation::Join(Join { on, .. }) | Operation::AsOf(AsOf { on, .. })) = &self.operation else {
            return None;
        };
        let sides = [self.sides[0].fragment()?, self.sides[1].fragment().filter(|_| !on.is_empty())?];
        // For each key that the side is hashed by, the pair of the join's keys that has it.
        let hashed_by = |side: usize| {
            let pair = |key: &Key| {
                on.iter().position(|pair| pair[side].as_column().is_some_and(|at| key.columns.contains(&at)))
            };
            let pairs = sides[side].keys.iter().map(pair).collect::<Option<Vec<_>>>();
            pairs.filter(|pairs| !sides[side].reads_tables() && !pairs.is_empty())
        };
        let pairs = hashed_by(0).or(hashed_by(1)).unwrap_or((0..on.len()).collect());
        let [left, right] = [0, 1].map(|side| match hashed_by(side).as_ref() == Some(&pairs) {
            true => Some(sides[side].clone()),
            false => {
                let keys = pairs.iter().map(|&pair| on[pair][side].clone()).collect();
                sides[side].hashed(keys, self.sides[side].estimate.rows.most)
            }
        });
        self.joined([&left?, &right?], self.operation.clone(), |_, _| true)
    }

    fn joined(
        &self,
        [left, right]: [&Fragment; 2],
        operation: Operation,
        is_linked: impl Fn(&Key, &Key) -> bool,
    ) -> Option<Fragment> {
        let sources = self.sources();
        let (both, right_step) = left.beside(right, |a, b| {
            let is_key = |&at: &usize| {
                sources[at].is_some_and(|(side, column)| [a, b][side].columns.contains(&column))
            };
            is_linked(a, b).then(|| (0..sources.len()).filter(is_key).collect::<BTreeSet<_>>())
        });
        Fragment { is_keyed: true, ..both }.topped(
            operation,
            vec![left.step.clone(), right_step],
            self.output,
        )
    }
}
