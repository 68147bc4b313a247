//! Measures the subtasks of a fragment, and turns a finished fragment into stages.

use std::sync::Arc;

use datafusion::common::{DFSchemaRef, internal_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use dorsal_exec::{Plan, Routing, Step};

use super::fragment::{Exchange, Fragment};
use super::{Cut, subtasks};
use crate::handover::{Handover, Remote};
use crate::{Capacity, Stage, Stages};

/// A partition of an exchange should have about this many rows, so that its hash table fits the processor's cache. Small
/// partitions cost little, since neighbours share a subtask.
const PARTITION_ROWS: f64 = 100_000.0;
const PARTITIONS_PER_THREAD: usize = 4;
const MOST_PARTITIONS: usize = 512;

/// The size of a keyed fragment's largest subtask, compared with the pool's capacity.
pub(super) struct Load {
    /// Whether the subtask's input fits in memory.
    pub fits: bool,
    /// Whether the subtask is small enough that other threads would not wait long for it.
    pub is_balanced: bool,
    /// Whether it is so large that an exchange would be quicker, though that copies all the rows.
    pub is_skewed: bool,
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
            is_skewed: largest >= capacity.exchange_rows
                && (largest > fair_share * 4 || (subtasks.len() == 1 && capacity.threads > 1)),
            fits: bytes.max().unwrap_or(0_usize) <= capacity.subtask_bytes,
            is_balanced: largest <= subtasks::MOST_ROWS.max(fair_share * 3 / 2),
        })
    }

    /// Builds the stages, and returns them with the plans of all their broadcasts. Unless `may_split`, a subtask of the last
    /// stage reads whole partitions of its tables.
    pub fn stages(&self, capacity: &Capacity, may_split: bool) -> Result<(Stages, Vec<LogicalPlan>)> {
        let (mut stages, mut broadcasts) = (Vec::new(), Vec::new());
        self.add_stages(None, may_split, capacity, &mut stages, &mut broadcasts)?;
        Ok((Stages(stages), broadcasts))
    }

    fn add_stages(
        &self,
        routing: Option<Routing>,
        may_split: bool,
        capacity: &Capacity,
        stages: &mut Vec<Stage>,
        broadcasts: &mut Vec<LogicalPlan>,
    ) -> Result<usize> {
        let rows = self.exchanges.iter().map(|exchange| exchange.rows).fold(0.0, f64::max);
        let least = capacity.threads * PARTITIONS_PER_THREAD;
        let count = ((rows / PARTITION_ROWS) as usize).clamp(least, least.max(MOST_PARTITIONS)) as u32;
        let mut exchanges = Vec::new();
        for Exchange { producer, routing, .. } in &self.exchanges {
            let mut routing = routing.clone();
            if let Routing::Hash { partitions, .. } = &mut routing {
                *partitions = count;
            }
            exchanges.push(producer.add_stages(Some(routing), true, capacity, stages, broadcasts)?);
        }
        let subtasks =
            if may_split { subtasks::of(self, capacity) } else { subtasks::unsplit(self, capacity.slots) };
        broadcasts.extend(self.broadcasts.iter().cloned());
        stages.push(Stage {
            plan: Arc::new(Plan { step: self.step.clone(), routing }),
            scans: self.scans.clone(),
            subtasks: subtasks.ok_or_else(|| internal_datafusion_err!("a subtask spans slots"))?.into(),
            exchanges,
            broadcasts: vec![Vec::new(); self.broadcasts.len()],
            work: Arc::default(),
        });
        Ok(stages.len() - 1)
    }

    /// Ends the fragment. Returns a plan node that runs the subtasks, and applies `finish` to their rows on the
    /// coordinator.
    pub fn close(self, cut: &Cut, finish: Option<(Step, &DFSchemaRef)>) -> Result<LogicalPlan> {
        let (stages, broadcasts) = self.stages(&cut.capacity, true)?;
        let (step, schema) = finish.unwrap_or((Step::read(0, &self.step.schema), &self.schema));
        let remote = Remote { host: cut.host.clone(), stages };
        Ok(Handover { remote: Some(remote.into()), step, resources: cut.host.resources().clone() }
            .into_plan(broadcasts, schema))
    }
}
