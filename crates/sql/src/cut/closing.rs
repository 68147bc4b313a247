//! Measures the subtasks of a fragment, and turns a finished fragment into a stage.

use std::sync::Arc;

use datafusion::common::{DFSchemaRef, internal_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use dorsal_exec::{Operation, Step};

use super::fragment::Fragment;
use super::{Cut, subtasks};
use crate::handover::{Handover, Remote};
use crate::{Capacity, Stage, Subtask};

/// The size of a keyed fragment's largest subtask, compared with the pool's capacity.
pub(super) struct Load {
    /// Whether the subtask's input fits in memory.
    pub fits: bool,
    /// Whether the subtask is small enough that other threads would not wait long for it.
    pub is_balanced: bool,
    pub rows: usize,
}

impl Fragment {
    /// Measures the largest subtask. `None` if a subtask would need partitions of several slots.
    pub fn load(&self, capacity: &Capacity) -> Option<Load> {
        let subtasks = subtasks::of(self, capacity)?;
        let widths: Vec<_> = self.scans.iter().map(|scan| subtasks::scanned_row_bytes(scan)).collect();
        let bytes = subtasks
            .iter()
            .map(|subtask| subtask.pieces.iter().map(|piece| piece.rows.len() * widths[piece.scan]).sum());
        let rows = || subtasks.iter().map(|subtask| subtask.rows());
        let fair_share = rows().sum::<usize>() / capacity.threads;
        let largest = rows().max().unwrap_or(0);
        Some(Load {
            rows: largest,
            fits: bytes.max().unwrap_or(0_usize) <= capacity.subtask_bytes,
            is_balanced: largest <= subtasks::MOST_ROWS.max(fair_share * 3 / 2),
        })
    }

    /// Builds the stage. Its broadcasts are left empty, because they have not run yet.
    pub fn stage(&self, subtasks: Vec<Subtask>) -> Result<Stage> {
        Ok(Stage {
            subtasks: subtasks.into(),
            scans: self.scans.clone(),
            fragment: self.step.encode()?,
            broadcasts: Vec::new(),
            output: self.step.schema.clone(),
            work: Arc::default(),
        })
    }

    /// Ends the fragment. Returns a plan node that runs the subtasks, and applies `finish` to their rows on the
    /// coordinator.
    pub fn close(self, cut: &Cut, finish: Option<(Step, &DFSchemaRef)>) -> Result<LogicalPlan> {
        let subtasks = subtasks::of(&self, &cut.capacity);
        let stage = self.stage(subtasks.ok_or_else(|| internal_datafusion_err!("a subtask spans slots"))?)?;
        let (step, schema) =
            finish.unwrap_or((Step::new(Operation::Read(0), [], &stage.output), &self.schema));
        let remote = Remote { host: cut.host.clone(), stage, fragment: self.step };
        Ok(Handover { remote: Some(remote), step, resources: cut.host.resources().clone() }
            .into_plan(self.broadcasts, schema))
    }
}
