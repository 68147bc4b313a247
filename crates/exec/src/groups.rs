//! The group that each row of a chunk belongs to.

use std::sync::{Arc, OnceLock};

use arrow::array::UInt64Array;
use dorsal_vector::{Index, Vector};

/// The groups of one chunk's rows.
pub(crate) struct Groups {
    pub index: Index,
    /// The group id at each position of `index`.
    pub ids: Vec<usize>,
    /// The number of groups so far, including the groups of earlier chunks.
    pub total: usize,
    by_row: OnceLock<Vec<usize>>,
}

impl Groups {
    pub fn new(index: Index, ids: Vec<usize>, total: usize) -> Self {
        Self { index, ids, total, by_row: OnceLock::new() }
    }

    /// All rows are in the group `id`, which is the last so far.
    pub fn one(id: usize, rows: usize) -> Self {
        Self::new(Index::Runs(vec![rows as u32].into()), vec![id], id + 1)
    }

    pub fn by_row(&self) -> &[usize] {
        match &self.index {
            Index::Flat => &self.ids,
            index => self.by_row.get_or_init(|| index.spread(self.ids.clone())),
        }
    }

    pub fn to_vector(&self) -> Vector {
        Vector::new(
            Arc::new(UInt64Array::from_iter_values(self.ids.iter().map(|&id| id as u64))),
            self.index.clone(),
        )
    }
}
