//! Assigns a group id to each row.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{Field, Schema};
use datafusion::error::Result;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupClustering;
use dorsal_vector::{Joint, Vector};

use crate::formula::Formulas;
use crate::groups::Groups;

/// The least average run length at which it pays to look up the group once per run.
const USEFUL_RUN: usize = 3;

pub(super) struct Grouping {
    /// The keys seen so far. `None` if there is no `GROUP BY`.
    known: Option<Box<dyn GroupValues>>,
    pub total: usize,
}

impl Grouping {
    pub fn new(keys: &Formulas) -> Result<Self> {
        let fields: Vec<_> = keys.iter().map(|key| Field::new("", key.data_type.clone(), true)).collect();
        let known = (!keys.is_empty())
            .then(|| new_group_values(Arc::new(Schema::new(fields)), &GroupClustering::None));
        Ok(Self { known: known.transpose()?, total: 0 })
    }

    pub fn assign(&mut self, keys: Vec<Vector>, rows: usize) -> Result<Groups> {
        let Some(known) = &mut self.known else {
            self.total = 1;
            return Ok(Groups::one(0, rows));
        };
        let keys = keys.into_iter().map(|key| key.with_runs_of(USEFUL_RUN));
        let joint = Joint::of(&keys.collect::<Result<Vec<_>, _>>()?, rows)?;
        let ((values, positions), mut ids) = (joint.used()?, Vec::new());
        known.intern(&values, &mut ids)?;
        if let Some(positions) = positions {
            let mut all = vec![0; joint.combinations];
            positions.values().iter().zip(ids).for_each(|(&at, id)| all[at as usize] = id);
            ids = all;
        }
        self.total = known.len();
        Ok(Groups::new(joint.index, ids, self.total))
    }

    pub fn bytes(&self) -> usize {
        self.known.as_ref().map_or(0, |known| known.size())
    }

    pub fn into_keys(self) -> Result<Vec<ArrayRef>> {
        self.known.map_or(Ok(Vec::new()), |mut known| known.emit(datafusion::logical_expr::EmitTo::All))
    }
}
