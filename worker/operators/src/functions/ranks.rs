//! Ranks as `BIGINT`. DataFusion's are unsigned, so that the difference of two can wrap.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::error::Result;
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{PartitionEvaluator, Signature, WindowUDF, WindowUDFImpl};

pub fn row_number() -> Arc<WindowUDF> {
    signed(row_number_udwf())
}

/// Other functions are given back as they are.
pub(super) fn signed(function: Arc<WindowUDF>) -> Arc<WindowUDF> {
    match function.name() {
        "row_number" | "rank" | "dense_rank" | "ntile" => Arc::new(Signed(function).into()),
        _ => function,
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Signed<T>(T);

impl WindowUDFImpl for Signed<Arc<WindowUDF>> {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn field(&self, arguments: WindowUDFFieldArgs) -> Result<FieldRef> {
        Ok(Arc::new(Field::clone(&*self.0.field(arguments)?).with_data_type(DataType::Int64)))
    }

    fn partition_evaluator(&self, arguments: PartitionEvaluatorArgs) -> Result<Box<dyn PartitionEvaluator>> {
        Ok(Box::new(Signed(self.0.partition_evaluator_factory(arguments)?)))
    }
}

impl PartitionEvaluator for Signed<Box<dyn PartitionEvaluator>> {
    fn include_rank(&self) -> bool {
        self.0.include_rank()
    }

    fn evaluate_all(&mut self, values: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        Ok(cast(&self.0.evaluate_all(values, rows)?, &DataType::Int64)?)
    }

    fn evaluate_all_with_rank(&self, rows: usize, ranks: &[Range<usize>]) -> Result<ArrayRef> {
        Ok(cast(&self.0.evaluate_all_with_rank(rows, ranks)?, &DataType::Int64)?)
    }
}
