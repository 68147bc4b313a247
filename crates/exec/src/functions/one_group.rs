//! Runs one of Dorsal's kernels as DataFusion's accumulator for a single group.

use std::fmt;

use arrow::array::{ArrayRef, new_empty_array};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{Accumulator, EmitTo};
use dorsal_vector::Vector;
use parking_lot::Mutex;

use super::kernel::{Factory, Kernel, STATE};
use crate::groups::Groups;

/// A kernel for an aggregate with no `GROUP BY`. The lock exists only to make the type `Sync`.
pub(super) struct OneGroup(Mutex<Box<dyn Kernel>>);

impl OneGroup {
    pub fn start(factory: &Factory) -> Result<Box<dyn Accumulator>> {
        let mut kernel = factory();
        kernel.merge_batch(&[new_empty_array(&STATE)], &[], 1)?;
        Ok(Box::new(Self(Mutex::new(kernel))))
    }
}

impl Accumulator for OneGroup {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let Some(rows) = values.first().map(|first| first.len()).filter(|&rows| rows > 0) else {
            return Ok(());
        };
        let arguments: Vec<_> = values.iter().cloned().map(Vector::from).collect();
        self.0.get_mut().update(&arguments, &Groups::one(0, rows), None)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.0.get_mut().merge_batch(states, &vec![0; states[0].len()], 1)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&self.0.get_mut().evaluate(EmitTo::All)?, 0)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.0
            .get_mut()
            .state(EmitTo::All)?
            .iter()
            .map(|state| ScalarValue::try_from_array(state, 0))
            .collect()
    }

    fn size(&self) -> usize {
        self.0.lock().size()
    }
}

impl fmt::Debug for OneGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("OneGroup")
    }
}
