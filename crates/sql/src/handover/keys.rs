//! Passes the keys of a broadcast join to the scan on its other side, which then skips the segments that have none of them.

use std::collections::BTreeSet;

use arrow::array::RecordBatch;
use datafusion::logical_expr::Operator;
use dorsal_exec::{Operation, Step, is_preserved, needs_match, shown};
use dorsal_model::Scalar;
use dorsal_storage::scalar_at;

use crate::prune::Condition;
use crate::{Stage, Subtask};

/// A larger broadcast is likely to match rows in every segment.
const MOST_ROWS: usize = 16_384;
/// Of more distinct keys than this, only the least and the greatest are used.
const MOST_LISTED: usize = 256;

pub(super) fn prune_by_keys(stage: &mut Stage) {
    let mut conditions = Vec::new();
    if !stage.scans.is_empty() {
        find(&stage.plan.step, stage, &mut conditions);
    }
    if conditions.is_empty() {
        return;
    }
    let subtasks = stage.subtasks.iter().filter_map(|Subtask { slot, pieces }| {
        let (mut pieces, mut has_rows) = (pieces.clone(), vec![false; stage.scans.len()]);
        pieces.retain(|piece| {
            let mut own = conditions.iter().filter(|(scan, _)| *scan == piece.scan);
            own.all(|(scan, condition)| condition.may_match(&piece.segment, &stage.scans[*scan].layout))
        });
        pieces.iter().for_each(|piece| has_rows[piece.scan] = true);
        (!pieces.is_empty() && stage.plan.step.may_give_rows(&has_rows))
            .then_some(Subtask { slot: *slot, pieces })
    });
    stage.subtasks = subtasks.collect();
}

/// Adds what the joins in `step` require of the rows of each scan.
fn find(step: &Step, stage: &Stage, conditions: &mut Vec<(usize, Condition)>) {
    step.inputs.iter().for_each(|input| find(input, stage, conditions));
    let Operation::Join(join) = &step.operation else { return };
    for (large, pair) in itertools::iproduct!(0..2, &join.on) {
        if let Operation::Shared(at) = step.inputs[1 - large].operation
            && needs_match(join.kind)[large]
            && !join.nulls_equal
            && let Some((key, other)) = pair[large].as_column().zip(pair[1 - large].as_column())
            && let Some((scan, read)) = origin(&step.inputs[large], key)
            && let Some(condition) = among(stage.scans[scan].columns[read], &stage.broadcasts[at], other)
        {
            conditions.push((scan, condition));
        }
    }
}

/// The scan, and the column in it, that the step's column `at` copies. If the scan lost rows, the step would only lose
/// rows too. That is not so for an aggregate, whose other groups would get false totals, on which an expression can fail.
fn origin(step: &Step, at: usize) -> Option<(usize, usize)> {
    let width = |side: usize| step.inputs[side].schema.fields().len();
    let (input, at) = match &step.operation {
        Operation::Read(scan) => return Some((*scan, at)),
        Operation::Filter(_) => (0, at),
        Operation::Project(terms) => (0, terms[at].as_column()?),
        Operation::AsOf(_) if at < width(0) => (0, at),
        Operation::Join(join) => {
            let (side, at) = match shown(join.kind) {
                [true, true] if at >= width(0) => (1, at - width(0)),
                [is_left, _] => (usize::from(!is_left), at),
            };
            (at < width(side) && !is_preserved(join.kind)[1 - side]).then_some((side, at))?
        }
        _ => return None,
    };
    origin(&step.inputs[input], at)
}

/// The condition that the table's `column` has one of the values in the column `key` of `rows`.
fn among(column: usize, rows: &[RecordBatch], key: usize) -> Option<Condition> {
    if rows.iter().map(RecordBatch::num_rows).sum::<usize>() > MOST_ROWS {
        return None;
    }
    let mut values = BTreeSet::new();
    for keys in rows.iter().map(|batch| batch.column(key)) {
        for row in (0..keys.len()).filter(|&row| keys.is_valid(row)) {
            values.insert(scalar_at(keys, row)?);
        }
    }
    let compare = |operator, value: &Scalar<'_>| Condition::Compare {
        column,
        operator,
        value: value.clone().into_owned(),
    };
    Some(match values.len() {
        ..=MOST_LISTED => Condition::Any(values.iter().map(|value| compare(Operator::Eq, value)).collect()),
        _ => Condition::All(vec![
            compare(Operator::GtEq, values.first()?),
            compare(Operator::LtEq, values.last()?),
        ]),
    })
}
