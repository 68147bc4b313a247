//! What can be said of a plan without running it: whether it gives the same rows again, and where its input may be split.

use datafusion::common::JoinType;
use datafusion::logical_expr::Expr;

use crate::{Operation, Step, Term};

/// How far a second run of a step, on any worker and with any memory, gives what the first run gave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Repeats {
    /// A part of one run's output cannot be combined with the rest of another's.
    Nothing,
    /// The rows of each key stand for the same rows of the input, though their order may differ.
    Rows,
    RowsAndOrder,
}

impl Step {
    /// `input` is what holds for each of the source's inputs.
    pub fn repeats(&self, input: &impl Fn(usize) -> Repeats) -> Repeats {
        let below = self.inputs.iter().map(|step| step.repeats(input)).min().unwrap_or(Repeats::RowsAndOrder);
        if self.operation.terms().into_iter().any(Term::is_volatile) {
            return Repeats::Nothing;
        }
        match &self.operation {
            Operation::Read(at) => input(*at),
            Operation::Shared(_)
            | Operation::Filter(_)
            | Operation::Project(_)
            | Operation::Unnest(_)
            | Operation::Sort(_)
            | Operation::Union => below,
            // These order their output differently when they spill.
            Operation::Join(_) | Operation::Leading(_) | Operation::Aggregate { partial: true, .. } => {
                below.min(Repeats::Rows)
            }
            Operation::Aggregate { calls, .. } | Operation::Merge { calls, .. } => {
                let outputs = &self.schema.fields()[self.schema.fields().len() - calls.len()..];
                let is_exact = |(call, output): (&Term, &arrow::datatypes::FieldRef)| match &call.0 {
                    Expr::AggregateFunction(call) if call.func.name() == "sum" => {
                        !output.data_type().is_floating()
                    }
                    Expr::AggregateFunction(call) => ["count", "min", "max"].contains(&call.func.name()),
                    _ => false,
                };
                if calls.iter().zip(outputs).all(is_exact) {
                    below.min(Repeats::Rows)
                } else {
                    Repeats::Nothing
                }
            }
            // Among rows that tie, these go by the order of their input.
            _ if below < Repeats::RowsAndOrder => Repeats::Nothing,
            Operation::Top(..) | Operation::Limit(_) | Operation::Sample(_) => below,
            // A spilled frame may round its sums differently.
            Operation::Window(_)
                if self.schema.fields()[self.inputs[0].schema.fields().len()..]
                    .iter()
                    .any(|field| field.data_type().is_floating()) =>
            {
                Repeats::Nothing
            }
            Operation::Window(_) => below,
            Operation::AsOf(_) => Repeats::Rows,
        }
    }

    /// Whether the rows of one input may be divided among subtasks in any way, if each gets the other inputs whole.
    pub fn may_split(&self, input: usize) -> bool {
        let Some(side) = self.inputs.iter().position(|step| step.reads().contains(&input)) else {
            return matches!(self.operation, Operation::Read(at) if at == input);
        };
        let is_copied_alike = || self.inputs[1 - side].repeats(&|_| Repeats::Rows) > Repeats::Nothing;
        let allows = match &self.operation {
            Operation::Join(join) => !is_preserved(join.kind)[1 - side] && is_copied_alike(),
            Operation::AsOf(_) => side == 0 && is_copied_alike(),
            Operation::Aggregate { partial, .. } => *partial,
            // Whatever reads the subtasks' rows applies a limit again.
            Operation::Top(..) | Operation::Limit(_) | Operation::Leading(_) | Operation::Sample(_) => true,
            Operation::Filter(_) | Operation::Project(_) | Operation::Unnest(_) => true,
            _ => false,
        };
        allows && self.inputs[side].may_split(input)
    }
}

/// For each side of a join, whether the output has its columns.
pub fn shown(kind: JoinType) -> [bool; 2] {
    match kind {
        JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full => [true, true],
        JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark => [true, false],
        JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => [false, true],
    }
}

/// For each side of a join, whether the join must see the whole opposite side to decide what to output for a row.
pub fn is_preserved(kind: JoinType) -> [bool; 2] {
    match kind {
        JoinType::Inner => [false, false],
        JoinType::Left => [true, false],
        JoinType::Right => [false, true],
        other => shown(other),
    }
}

/// For each side of a join, whether dropping its rows that match nothing leaves the output as it is.
pub fn needs_match(kind: JoinType) -> [bool; 2] {
    let is_semi = matches!(kind, JoinType::LeftSemi | JoinType::RightSemi);
    is_preserved(kind).map(|is_preserved| is_semi || !is_preserved)
}
