//! `AND` and `OR` that raise an error only for a row whose result no other operand decides.
//!
//! In `seq <> 0 AND 10 / seq > 1`, the first operand guards the second. The optimiser reorders operands, so their order
//! does not show which is the guard. Instead, a failed operand is retried on the rows that the other operands have left
//! undecided.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, RecordBatch};
use arrow::compute::{and_kleene, cast, concat, or_kleene};
use arrow::datatypes::{DataType, Schema};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, Operator};
use datafusion::physical_expr::expressions::BinaryExpr;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use itertools::Itertools;

use super::first_known::FirstKnown;
use crate::functions::coalesce;

type Operand = Arc<dyn PhysicalExpr>;

/// Replaces each chain of `AND` or `OR` in `expr` with a [`Connective`], and each `coalesce` with a [`FirstKnown`].
pub(super) fn honoured(expr: Operand) -> Result<Operand> {
    let replace = |expr: Operand| {
        if let Some(call) = expr.downcast_ref::<ScalarFunctionExpr>()
            && coalesce::NAMES.contains(&call.name())
        {
            return Ok(Transformed::yes(Arc::new(FirstKnown(call.args().to_vec())) as Operand));
        }
        let binary = expr.downcast_ref::<BinaryExpr>();
        let Some(binary) = binary.filter(|binary| matches!(binary.op(), Operator::And | Operator::Or)) else {
            return Ok(Transformed::no(expr));
        };
        let settling = *binary.op() == Operator::Or;
        let operands = [binary.left(), binary.right()].map(|side| match side.downcast_ref::<Connective>() {
            Some(chain) if chain.settling == settling => chain.operands.clone(),
            _ => vec![side.clone()],
        });
        Ok(Transformed::yes(Arc::new(Connective { operands: operands.concat(), settling }) as Operand))
    };
    expr.transform_up(replace).data()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Connective {
    operands: Vec<Operand>,
    /// The operand value that decides a row's result: true for `OR`, and false for `AND`.
    settling: bool,
}

impl Connective {
    /// The rows whose result is still undecided.
    fn open(&self, so_far: &BooleanArray) -> BooleanArray {
        let open = if self.settling { !so_far.values() } else { so_far.values().clone() };
        BooleanArray::new(so_far.nulls().map_or_else(|| open.clone(), |valid| &open | &!valid.inner()), None)
    }

    fn settle(&self, batch: &RecordBatch) -> Result<BooleanArray> {
        let rows = batch.num_rows();
        let (mut so_far, mut failure) = (BooleanArray::from(vec![!self.settling; rows]), None);
        // Each operand is paired with the number of open rows when it last failed. It is retried only once fewer rows
        // are open.
        let mut pending = self.operands.iter().map(|operand| (operand, usize::MAX)).collect_vec();
        loop {
            let open = self.open(&so_far);
            let count = open.true_count();
            if count == 0 || pending.is_empty() {
                return Ok(so_far);
            }
            let Some(next) = pending.iter().position(|&(_, failed_on)| count < failed_on) else { break };
            let (operand, _) = pending.remove(next);
            match operand.evaluate_selection(batch, &open) {
                Ok(values) => {
                    let values = cast(&values.into_array(rows)?, &DataType::Boolean)?;
                    let connect = if self.settling { or_kleene } else { and_kleene };
                    so_far = connect(&so_far, values.as_boolean())?;
                }
                Err(error) => {
                    pending.push((operand, count));
                    failure = Some(error);
                }
            }
        }
        // A guard that is NULL keeps an `AND` from being true, whatever the failed operand would give.
        let has_null_guard = !self.settling && so_far.null_count() > 0;
        match failure {
            Some(error) if !has_null_guard && (rows == 1 || pending.len() == 1) => Err(error),
            _ if rows == 1 => Ok(so_far),
            // Two failed operands may each guard the other in different rows.
            _ => {
                let first = self.settle(&batch.slice(0, rows / 2))?;
                let second = self.settle(&batch.slice(rows / 2, rows - rows / 2))?;
                Ok(concat(&[&first, &second])?.as_boolean().clone())
            }
        }
    }
}

impl PhysicalExpr for Connective {
    fn data_type(&self, _: &Schema) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn nullable(&self, _: &Schema) -> Result<bool> {
        Ok(true)
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        Ok(ColumnarValue::Array(Arc::new(self.settle(batch)?)))
    }

    fn children(&self) -> Vec<&Operand> {
        self.operands.iter().collect()
    }

    fn with_new_children(self: Arc<Self>, operands: Vec<Operand>) -> Result<Operand> {
        Ok(Arc::new(Self { operands, settling: self.settling }))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Connective {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({})", self.operands.iter().join(if self.settling { " OR " } else { " AND " }))
    }
}
