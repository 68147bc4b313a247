//! One call of an aggregate function, with the expressions that feed it.

use std::sync::Arc;

use arrow::array::BooleanArray;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::FieldRef;
use datafusion::error::Result;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::AggregateFunction;
use dorsal_vector::{Chunk, Index, Vector};

use crate::formula::{Formula, Formulas};
use crate::functions::Function;
use crate::term::scope;

/// An aggregate function with its inputs.
pub(crate) struct Call {
    pub function: Function,
    pub inputs: Filtered,
}

/// A call's arguments and its `FILTER`.
pub(crate) struct Filtered {
    arguments: Formulas,
    filter: Option<Formula>,
}

impl Call {
    pub fn new(call: &AggregateFunction, is_grouped: bool, fields: &[FieldRef]) -> Result<Self> {
        let (_, schema) = scope(&Expr::AggregateFunction(call.clone()), fields)?;
        let function = Function::new(call, is_grouped, &schema)?;
        Ok(Self { inputs: Filtered::new(&function.inputs, call.params.filter.as_deref(), fields)?, function })
    }
}

impl Filtered {
    pub fn new(arguments: &[Expr], filter: Option<&Expr>, fields: &[FieldRef]) -> Result<Self> {
        let filter = filter.map(|filter| Formula::condition(filter, fields)).transpose()?;
        Ok(Self { arguments: Formulas::of(arguments, fields)?, filter })
    }

    /// The arguments with the mask as a last column, so that they can be concatenated together.
    pub fn with_mask(&self, chunk: &Chunk) -> Result<Chunk> {
        let (columns, counted) = self.evaluate(chunk)?;
        let counted = BooleanArray::new(counted.unwrap_or_else(|| BooleanBuffer::new_set(chunk.rows)), None);
        Ok(Chunk { columns, rows: chunk.rows }.with([Vector::new(Arc::new(counted), Index::Flat)]))
    }

    /// Takes apart what [`Self::with_mask`] gave.
    pub fn without_mask(mut all: Chunk) -> (Vec<Vector>, Option<BooleanBuffer>) {
        let counted = all.columns.pop().map(|counted| counted.truth());
        (all.columns, counted.filter(|counted| counted.count_set_bits() < all.rows))
    }

    /// Returns the arguments, and a mask of the rows that pass the `FILTER` (`None` if all pass).
    pub fn evaluate(&self, chunk: &Chunk) -> Result<(Vec<Vector>, Option<BooleanBuffer>)> {
        let Some(filter) = &self.filter else { return Ok((self.arguments.evaluate(chunk)?, None)) };
        let condition = filter.evaluate(chunk)?;
        let counted = condition.index().spread_bits(condition.truth());
        // A filtered-out row must not fail the query. After an error, replace each such row with a row that passes the
        // filter, and try again.
        let arguments = self.arguments.evaluate(chunk).or_else(|_| {
            let Some(first) = counted.set_indices_u32().next() else {
                let null =
                    |argument: &Formula| arrow::array::new_null_array(&argument.data_type, chunk.rows).into();
                return Ok(self.arguments.iter().map(null).collect());
            };
            let rows = counted.iter().zip(0..).map(|(counts, row)| if counts { row } else { first });
            self.arguments.evaluate(&chunk.take(&rows.collect::<Vec<_>>().into())?)
        })?;
        Ok((arguments, Some(counted).filter(|counted| counted.count_set_bits() < chunk.rows)))
    }
}
