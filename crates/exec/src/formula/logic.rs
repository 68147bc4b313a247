//! Comparisons, `AND`, `OR` and `CASE`, which can often settle a whole run at once.

use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{and_kleene, concat, or_kleene};
use datafusion::common::{ScalarValue, internal_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::{self, ColumnarValue, Expr, Operator};
use datafusion::physical_expr_common::datum::apply_cmp;
use dorsal_vector::{Chunk, Index, Joint, Vector, ordinals, run_ranges};

use super::{Call, Node};

pub(crate) fn compare(left: Vector, operator: Operator, right: Vector) -> Result<Vector> {
    if let Some(swapped) = operator.swap().filter(|_| left.is_constant() && !right.is_constant()) {
        return compare(right, swapped, left);
    }
    if !right.is_constant() {
        let rows = left.rows();
        let Joint { index, values, combinations } = Joint::of(&[left, right], rows)?;
        let result = apply_cmp(operator, &values[0].clone().into(), &values[1].clone().into())?;
        return Ok(Vector::new(result.into_array(combinations)?, index));
    }
    if let Some(found) = seek(&left, operator, &right) {
        return Ok(found);
    }
    let constant = ColumnarValue::Scalar(ScalarValue::try_from_array(right.values(), 0)?);
    let result = apply_cmp(operator, &left.values().clone().into(), &constant)?;
    Ok(Vector::new(result.into_array(left.values().len())?, left.index().clone()))
}

/// Compares ascending values with a constant by two binary searches in each stretch.
fn seek(sorted: &Vector, operator: Operator, constant: &Vector) -> Option<Vector> {
    let stretches = sorted.stretches()?;
    if constant.values().is_null(0) || sorted.data_type() != constant.data_type() {
        return None;
    }
    let (values, sought) = (ordinals(sorted.values())?, ordinals(constant.values())?[0]);
    let [below, equal, above] = match operator {
        Operator::Eq => [false, true, false],
        Operator::NotEq => [true, false, true],
        Operator::Lt => [true, false, false],
        Operator::LtEq => [true, true, false],
        Operator::Gt => [false, false, true],
        Operator::GtEq => [false, true, true],
        _ => return None,
    };
    let mut runs = vec![(0, false)];
    for rows in run_ranges(stretches) {
        let ends = [|at, sought| at < sought, |at, sought| at <= sought]
            .map(|is_before| rows.start + values[rows.clone()].partition_point(|&at| is_before(at, sought)));
        runs.extend([(ends[0] as u32, below), (ends[1] as u32, equal), (rows.end as u32, above)]);
    }
    runs.dedup_by_key(|(end, _)| *end);
    let (ends, values): (Vec<_>, Vec<_>) = runs.into_iter().skip(1).unzip();
    Some(Vector::new(Arc::new(BooleanArray::from(values)), Index::Runs(ends.into())))
}

/// Evaluates `OR` if `settling` is true, and `AND` if it is false.
pub(super) fn connect(
    left: Vector,
    settling: bool,
    right: impl FnOnce() -> Result<Vector>,
) -> Result<Vector> {
    let not_boolean = || internal_datafusion_err!("AND and OR take booleans");
    let values = left.values().as_boolean_opt().ok_or_else(not_boolean)?;
    let count = |value| if value { values.true_count() } else { values.false_count() };
    if count(settling) == values.len() {
        return Ok(left);
    }
    if count(!settling) == values.len() {
        return right();
    }
    let rows = left.rows();
    let Joint { index, values, .. } = Joint::of(&[left, right()?], rows)?;
    let (left, right) = (values[0].as_boolean(), values[1].as_boolean_opt().ok_or_else(not_boolean)?);
    let both = if settling { or_kleene(left, right) } else { and_kleene(left, right) };
    Ok(Vector::new(Arc::new(both?), index))
}

pub(super) struct Case {
    branches: Vec<(Node, Node)>,
    otherwise: Node,
    whole: Call,
}

impl Case {
    pub fn new(case: &logical_expr::Case, whole: Call, node: impl Fn(&Expr) -> Result<Node>) -> Result<Self> {
        let branches = case.when_then_expr.iter().map(|(when, then)| Ok((node(when)?, node(then)?)));
        let otherwise = match &case.else_expr {
            Some(otherwise) => node(otherwise)?,
            None => Node::Constant(new_null_array(&whole.data_type()?, 1)),
        };
        Ok(Self { branches: branches.collect::<Result<_>>()?, otherwise, whole })
    }

    pub fn evaluate(&self, chunk: &Chunk) -> Result<Vector> {
        match self.shortcut(chunk)? {
            Some(result) if *result.data_type() == self.whole.data_type()? => Ok(result),
            _ => self.whole.evaluate(chunk),
        }
    }

    /// The fast path. It applies when all rows take the same branch, or when the rows split between the last `WHEN` and
    /// the `ELSE` and both results are encoded.
    fn shortcut(&self, chunk: &Chunk) -> Result<Option<Vector>> {
        for (at, (when, then)) in self.branches.iter().enumerate() {
            let condition = when.evaluate(chunk)?;
            let holds = condition.truth();
            match holds.count_set_bits() {
                0 => continue,
                all if all == holds.len() => return then.evaluate(chunk).map(Some),
                _ => {}
            }
            let is_free = |node: &Node| matches!(node, Node::Column(_) | Node::Constant(_));
            if at + 1 < self.branches.len() || !is_free(then) || !is_free(&self.otherwise) {
                return Ok(None);
            }
            let holds = condition.index().spread_bits(holds);
            return choose(&holds, &then.evaluate(chunk)?, &self.otherwise.evaluate(chunk)?);
        }
        self.otherwise.evaluate(chunk).map(Some)
    }
}

fn choose(holds: &BooleanBuffer, then: &Vector, otherwise: &Vector) -> Result<Option<Vector>> {
    if [then, otherwise].iter().any(|branch| *branch.index() == Index::Flat) {
        return Ok(None);
    }
    let values = concat(&[otherwise.values(), then.values()])?;
    let first = otherwise.values().len() as u32;
    let mut codes = otherwise.index().spread((0..first).collect());
    let chosen = then.index().spread((first..values.len() as u32).collect());
    holds.set_indices().for_each(|row| codes[row] = chosen[row]);
    Ok(Some(Vector::new(values, Index::Codes(codes.into()))))
}
