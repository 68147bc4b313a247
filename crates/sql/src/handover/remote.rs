//! Starts the stages of a plan, once the rows that are broadcast to them are known.
//!
//! The planner chooses a broadcast from an estimate. If the rows turn out to be too many, the subtasks only scan, and the
//! coordinator runs all the stages' operators, with joins that can spill. A fragment is correct for any grouping of its
//! subtasks' inputs, so it is also correct for one group of all.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use dorsal_exec::spill::{Resources, Spooled};
use dorsal_exec::{Chunks, Operation, Pipeline, Plan, Source, Step};
use dorsal_vector::Chunk;
use futures::{StreamExt, TryStreamExt};

use super::Inputs;
use super::broadcasts::Broadcasts;
use crate::{Host, Stage, Stages, Subtask};

pub(crate) struct Remote {
    pub host: Arc<dyn Host>,
    pub stages: Stages,
}

impl Remote {
    /// Returns `finish`, which reads the last stage's rows, compiled together with the source to run it on. `inputs` are
    /// the broadcasts of all stages, in order.
    pub(super) async fn start(
        &self,
        finish: &Step,
        inputs: Vec<SendableRecordBatchStream>,
        resources: &Resources,
    ) -> Result<(Pipeline, Arc<dyn Source>)> {
        let broadcasts = Broadcasts::read(inputs, resources).await?;
        let Some(stages) = broadcasts.given_to(&self.stages, &*self.host)? else {
            let mut gathered = Gathered { host: self.host.clone(), inputs: Vec::new() };
            let step = gathered.inline(finish, None, &self.stages, &broadcasts);
            return Ok((Pipeline::new(&step, &[])?, Arc::new(gathered)));
        };
        let shared =
            stages.last().broadcasts.iter().map(|rows| rows.iter().cloned().map(Chunk::from).collect());
        let finish = Pipeline::new(finish, &shared.collect::<Vec<_>>())?;
        let rows = self.host.clone().run(stages).inspect(move |_| {
            let _reserved = &broadcasts;
        });
        Ok((finish, Inputs::of([rows.boxed()])))
    }
}

/// The inputs of a plan that runs wholly on the coordinator.
struct Gathered {
    host: Arc<dyn Host>,
    inputs: Vec<Input>,
}

enum Input {
    /// A stage, and the position of one of its scans.
    Scan(Stage, usize),
    Stored(Spooled),
}

impl Gathered {
    /// `step` with the stages that it reads written out. It is a step of the stage at `at`, or else the finishing step.
    fn inline(&mut self, step: &Step, at: Option<usize>, stages: &Stages, broadcasts: &Broadcasts) -> Step {
        let own = at.unwrap_or(stages.0.len() - 1);
        let stage = &stages.0[own];
        let input = match step.operation {
            Operation::Read(input) if at.is_some() && stage.exchanges.is_empty() => {
                Input::Scan(stage.clone(), input)
            }
            Operation::Read(input) => {
                let read = if at.is_some() { stage.exchanges[input] } else { own };
                return self.inline(&stages.0[read].plan.step, Some(read), stages, broadcasts);
            }
            Operation::Shared(input) => Input::Stored(broadcasts.of(stages, own)[input].0.clone()),
            _ => {
                let inputs: Vec<_> =
                    step.inputs.iter().map(|input| self.inline(input, at, stages, broadcasts)).collect();
                return Step::new(step.operation.clone(), inputs, &step.schema);
            }
        };
        self.inputs.push(input);
        Step::read(self.inputs.len() - 1, &step.schema)
    }
}

impl Source for Gathered {
    fn read(&self, input: usize, schema: &SchemaRef, _: Option<u32>) -> Chunks {
        let (stage, scan) = match &self.inputs[input] {
            Input::Stored(rows) => return rows.clone().read(),
            Input::Scan(stage, scan) => (stage, *scan),
        };
        let subtasks = stage.subtasks.iter().flat_map(|Subtask { slot, pieces }| {
            let pieces = pieces.iter().filter(|piece| piece.scan == scan);
            pieces.map(|piece| Subtask { slot: *slot, pieces: vec![piece.clone()] })
        });
        let plan = Arc::new(Plan { step: Step::read(scan, schema), routing: None });
        let stage = Stage { plan, subtasks: subtasks.collect(), broadcasts: Vec::new(), ..stage.clone() };
        self.host.clone().run(Stages(vec![stage])).map_ok(Chunk::from).boxed()
    }
}
