//! What a sort orders its rows by.

use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::FieldRef;
use datafusion::error::Result;
use dorsal_vector::{Chunk, Vector};

use crate::Order;
use crate::formula::Formulas;

type Evaluate = dyn Fn(&Chunk) -> Result<Vec<Vector>> + Send + Sync;

/// The keys are computed again when spilled rows are read back, so they must not be volatile.
#[derive(Clone)]
pub(crate) struct SortKeys {
    evaluate: Arc<Evaluate>,
    pub options: Arc<[SortOptions]>,
}

/// A chunk with the keys to sort it by.
#[derive(Clone)]
pub(crate) struct Keyed {
    pub rows: Chunk,
    pub keys: Chunk,
}

impl SortKeys {
    pub fn of_terms(orders: &[Order], fields: &[FieldRef]) -> Result<Self> {
        let options = orders.iter().map(Order::options);
        Ok(Self::of_formulas(
            Formulas::new(orders.iter().map(|order| &order.term), fields)?,
            options.collect(),
        ))
    }

    pub fn of_formulas(formulas: Formulas, options: Arc<[SortOptions]>) -> Self {
        Self { evaluate: Arc::new(move |chunk| formulas.evaluate(chunk)), options }
    }

    /// The keys are the chunk's own last columns, one for each of the options.
    pub fn of_last_columns(options: Arc<[SortOptions]>) -> Self {
        let count = options.len();
        Self {
            evaluate: Arc::new(move |chunk| Ok(chunk.columns[chunk.columns.len() - count..].to_vec())),
            options,
        }
    }

    pub fn add_to(&self, rows: Chunk) -> Result<Keyed> {
        Ok(Keyed { keys: Chunk { columns: (self.evaluate)(&rows)?, rows: rows.rows }, rows })
    }
}

impl Keyed {
    /// The memory that the rows hold, with any keys that had to be computed.
    pub fn bytes(&self) -> usize {
        let is_computed = |key: &&Vector| {
            !self.rows.columns.iter().any(|column| Arc::ptr_eq(column.values(), key.values()))
        };
        self.rows.bytes() + self.keys.columns.iter().filter(is_computed).map(Vector::bytes).sum::<usize>()
    }

    /// The further memory that sorting these rows takes: a copy of the rows, the encoded keys and the permutation.
    pub fn working_bytes(&self) -> usize {
        self.rows.flat_bytes() + self.keys.flat_bytes() + self.rows.rows * 36
    }
}
