//! Comparisons, `AND`, `OR` and `CASE`, which can often settle a whole run at once.

use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{and_kleene, concat, or_kleene};
use arrow::datatypes::{ArrowPrimitiveType, DataType, Date32Type, Float64Type, Int32Type};
use datafusion::common::{ScalarValue, internal_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::{self, ColumnarValue, Expr, Operator};
use datafusion::physical_expr_common::datum::apply_cmp;
use dorsal_vector::{Chunk, Index, Joint, Vector, bits_where, ordinals, run_ranges};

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
    if let Some(found) = seek(&left, operator, &right).or_else(|| scan(&left, operator, &right)) {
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

/// Compares floats, dates or 32-bit integers with a constant, about twice as fast as Arrow does.
fn scan(column: &Vector, operator: Operator, constant: &Vector) -> Option<Vector> {
    fn bits<T: ArrowPrimitiveType>(
        values: &dyn Array,
        operator: Operator,
        constant: &dyn Array,
    ) -> Option<BooleanBuffer> {
        let (values, constant) = (values.as_primitive::<T>().values(), constant.as_primitive::<T>().value(0));
        // A NaN is above every number, so the tests for "above" are negations. A NaN constant is left to Arrow.
        constant.partial_cmp(&constant)?;
        Some(match operator {
            Operator::Eq => bits_where(values, |value| value == constant),
            Operator::NotEq => bits_where(values, |value| value != constant),
            Operator::Lt => bits_where(values, |value| value < constant),
            Operator::LtEq => bits_where(values, |value| value <= constant),
            Operator::Gt => !&bits_where(values, |value| value <= constant),
            Operator::GtEq => !&bits_where(values, |value| value < constant),
            _ => return None,
        })
    }
    let (values, constant) = (column.values(), constant.values());
    let bits = match values.data_type() {
        other if other != constant.data_type() || constant.is_null(0) => return None,
        DataType::Float64 => bits::<Float64Type>(values, operator, constant),
        DataType::Date32 => bits::<Date32Type>(values, operator, constant),
        DataType::Int32 => bits::<Int32Type>(values, operator, constant),
        _ => None,
    }?;
    Some(Vector::new(Arc::new(BooleanArray::new(bits, values.nulls().cloned())), column.index().clone()))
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
