//! A `coalesce` that evaluates each operand only for the rows that are still NULL, so that the other rows cannot fail.

use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use arrow::compute::is_null;
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::{DataType, Schema};
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::PhysicalExpr;
use itertools::Itertools;

/// The operands have the same type.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct FirstKnown(pub Vec<Arc<dyn PhysicalExpr>>);

impl PhysicalExpr for FirstKnown {
    fn data_type(&self, input: &Schema) -> Result<DataType> {
        self.0[0].data_type(input)
    }

    fn nullable(&self, _: &Schema) -> Result<bool> {
        Ok(true)
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let rows = batch.num_rows();
        let mut known = new_null_array(&self.data_type(batch.schema_ref())?, rows);
        for operand in &self.0 {
            let open = is_null(&known)?;
            if open.true_count() > 0 {
                known = zip(&open, &operand.evaluate_selection(batch, &open)?.into_array(rows)?, &known)?;
            }
        }
        Ok(known.into())
    }

    fn children(&self) -> Vec<&Arc<dyn PhysicalExpr>> {
        self.0.iter().collect()
    }

    fn with_new_children(
        self: Arc<Self>,
        operands: Vec<Arc<dyn PhysicalExpr>>,
    ) -> Result<Arc<dyn PhysicalExpr>> {
        Ok(Arc::new(Self(operands)))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for FirstKnown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "coalesce({})", self.0.iter().join(", "))
    }
}
