//! Estimates the share of rows that pass a condition. Values are taken to be spread evenly, and columns to be unrelated.

use std::collections::BTreeMap;

use datafusion::common::DFSchema;
use datafusion::logical_expr::utils::{split_binary, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};

use super::values::number;
use super::{Estimate, LIKELY_SHARE, Rows};
use crate::preimage::ordinal;

/// The share of rows that have one given text, or match a pattern.
const TEXT_SHARE: f64 = 0.1;
/// A table of at most this many rows is taken for a list of names, each of which it has once.
const MOST_NAMES: f64 = 100.0;
/// `AND`s and `OR`s that alternate more often than this are taken for unknown.
const MOST_DEPTH: usize = 4;

pub(super) fn filtered(input: &Estimate, condition: &Expr, schema: &DFSchema) -> Estimate {
    let judge = Judge { input, schema };
    let (share, ranges) = judge.all(condition, 0);
    let mut columns = input.columns.to_vec();
    for (at, (range, share)) in ranges {
        let values = &mut columns[at];
        (values.range, values.distinct) = (Some(range), values.distinct.times(share));
    }
    let rows: Rows = input.rows.times(share);
    Estimate { rows, columns: columns.into() }
}

struct Judge<'a> {
    input: &'a Estimate,
    schema: &'a DFSchema,
}

/// For a column's position, the range that is left of it, and that range's share of the former one.
type Ranges = BTreeMap<usize, ([f64; 2], f64)>;

impl Judge<'_> {
    /// The bounds on one column are judged together, since they are anything but unrelated.
    fn all(&self, condition: &Expr, depth: usize) -> (f64, Ranges) {
        let (mut share, mut ranges) = (1.0, Ranges::new());
        for conjunct in split_conjunction(condition) {
            let Some((at, whole, bounds)) = self.bounds(conjunct) else {
                share *= self.one(conjunct, depth);
                continue;
            };
            let (range, share) = ranges.entry(at).or_insert((whole, 1.0));
            *range = [range[0].max(bounds[0]), range[1].min(bounds[1])];
            let least = 1.0 / self.input.column(at).domain.max(1.0);
            *share = if whole[0] < whole[1] { (range[1] - range[0]) / (whole[1] - whole[0]) } else { 1.0 }
                .max(least)
                .min(1.0);
        }
        (ranges.values().fold(share, |all, (_, share)| all * share), ranges)
    }

    /// If the condition compares a column with a constant: the column, its range, and the range that passes.
    fn bounds(&self, condition: &Expr) -> Option<(usize, [f64; 2], [f64; 2])> {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else { return None };
        let (at, constant) = (self.schema.maybe_index_of_column(left.try_as_col()?)?, right.as_literal()?);
        let value = number(ordinal(constant)?, &constant.data_type());
        let bounds = match op {
            Operator::Lt | Operator::LtEq => [f64::NEG_INFINITY, value],
            Operator::Gt | Operator::GtEq => [value, f64::INFINITY],
            _ => return None,
        };
        Some((at, self.input.columns.get(at)?.range?, bounds))
    }

    fn one(&self, condition: &Expr, depth: usize) -> f64 {
        let unless =
            |is_negated: bool, share: f64| if is_negated { 1.0 - share.min(0.9) } else { share.min(1.0) };
        match condition {
            Expr::BinaryExpr(BinaryExpr { op: Operator::Or, .. }) if depth < MOST_DEPTH => {
                let branches = split_binary(condition, Operator::Or).into_iter();
                branches.map(|branch| self.all(branch, depth + 1).0).sum::<f64>().min(1.0)
            }
            Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::Eq | Operator::NotEq), .. }) => {
                unless(*op == Operator::NotEq, self.equal(left))
            }
            Expr::InList(list) => unless(list.negated, self.equal(&list.expr) * list.list.len() as f64),
            Expr::Like(like) => unless(like.negated, TEXT_SHARE),
            Expr::ScalarFunction(call) if ["starts_with", "ends_with", "contains"].contains(&call.name()) => {
                TEXT_SHARE
            }
            Expr::IsNotNull(_) | Expr::Not(_) => 0.9,
            _ => LIKELY_SHARE,
        }
    }

    /// The share of rows in which `expr` has one given value.
    fn equal(&self, expr: &Expr) -> f64 {
        let values = self.input.values(expr, self.schema);
        match values.range {
            Some(_) => 1.0 / values.distinct.likely.max(1.0),
            None if values.domain <= MOST_NAMES => 1.0 / values.domain.max(1.0),
            None => TEXT_SHARE,
        }
    }
}
