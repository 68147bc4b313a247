//! Starts a stage's subtasks, once the rows that are broadcast to them are known.
//!
//! The planner chooses a broadcast from an estimate. If the rows turn out to be too many, the subtasks only scan, and the
//! coordinator runs the whole fragment, with joins that can spill. A fragment is correct for any grouping of its
//! subtasks' inputs, so it is also correct for one group of all.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use dorsal_exec::spill::{Block, Resources, Spool, Spooled};
use dorsal_exec::{Chunks, Operation, Pipeline, Source, Step, build_bytes};
use dorsal_vector::Chunk;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};

use super::Inputs;
use crate::{Capacity, Host, Stage, Subtask};

/// A broadcast travels in one message.
const MOST_BROADCAST_BYTES: f64 = (320 << 20) as f64;

/// Whether each worker can be sent these rows, and can hold them in a hash table.
pub(crate) fn can_broadcast(rows: f64, bytes: f64, capacity: &Capacity) -> bool {
    bytes <= MOST_BROADCAST_BYTES
        && rows <= f64::from(u32::MAX)
        && bytes as usize + build_bytes(bytes as usize, rows as usize) <= capacity.operator_bytes
}

pub(crate) struct Remote {
    pub host: Arc<dyn Host>,
    pub stage: Stage,
    pub fragment: Step,
}

impl Remote {
    /// Returns `finish`, which reads the fragment's rows, compiled together with the source to run it on.
    pub(super) async fn start(
        &self,
        finish: &Step,
        inputs: Vec<SendableRecordBatchStream>,
        resources: &Resources,
    ) -> Result<(Pipeline, Arc<dyn Source>)> {
        let schemas: Vec<_> = inputs.iter().map(|input| input.schema()).collect();
        let stored = try_join_all(inputs.into_iter().map(|input| store(input, resources))).await?;
        let [rows, bytes] =
            [Spooled::rows, Spooled::bytes].map(|size| stored.iter().map(size).sum::<usize>() as f64);
        if !stored.iter().flat_map(|rows| &rows.0).all(Block::is_in_memory)
            || !(stored.is_empty() || can_broadcast(rows, bytes, &self.host.capacity()?))
        {
            let source = Gathered { host: self.host.clone(), stage: self.stage.clone(), stored };
            return Ok((Pipeline::new(&self.on_coordinator(finish, true), &[])?, Arc::new(source)));
        }
        let shared = stored.iter().map(|rows| rows.0.iter().map(Block::read).collect::<Result<Vec<_>>>());
        let shared = shared.collect::<Result<Vec<_>>>()?;
        let broadcasts = shared.iter().zip(&schemas);
        let broadcasts =
            broadcasts.map(|(chunks, schema)| chunks.iter().map(|chunk| chunk.to_batch(schema)).collect());
        let stage = Stage { broadcasts: broadcasts.collect::<Result<_, _>>()?, ..self.stage.clone() };
        let rows = self.host.clone().run(stage).inspect(move |_| {
            let _reserved = &stored;
        });
        Ok((Pipeline::new(finish, &shared)?, Inputs::of([rows.boxed()])))
    }

    /// `step` with each broadcast as an input after the scans. In the finishing step, the fragment replaces its rows.
    fn on_coordinator(&self, step: &Step, is_finish: bool) -> Step {
        let operation = match step.operation {
            Operation::Read(_) if is_finish => return self.on_coordinator(&self.fragment, false),
            Operation::Shared(at) => Operation::Read(self.stage.scans.len() + at),
            _ => step.operation.clone(),
        };
        let inputs: Vec<_> = step.inputs.iter().map(|input| self.on_coordinator(input, is_finish)).collect();
        Step::new(operation, inputs, &step.schema)
    }
}

async fn store(mut rows: SendableRecordBatchStream, resources: &Resources) -> Result<Spooled> {
    let mut spool = Spool::new(resources, "the small side of a join");
    while let Some(batch) = rows.try_next().await? {
        spool.push(batch.into())?;
    }
    Ok(spool.take())
}

/// Each of the stage's scans, as a stage of its own, followed by the rows that were not broadcast.
struct Gathered {
    host: Arc<dyn Host>,
    stage: Stage,
    stored: Vec<Spooled>,
}

impl Source for Gathered {
    fn read(&self, input: usize, schema: &SchemaRef, _: Option<u32>) -> Chunks {
        if let Some(at) = input.checked_sub(self.stage.scans.len()) {
            return self.stored[at].clone().read();
        }
        let subtasks = self.stage.subtasks.iter().flat_map(|Subtask { slot, pieces }| {
            let pieces = pieces.iter().filter(|piece| piece.scan == input);
            pieces.map(|piece| Subtask { slot: *slot, pieces: vec![piece.clone()] })
        });
        match Step::new(Operation::Read(input), [], schema).encode() {
            Ok(fragment) => {
                let stage = Stage {
                    subtasks: subtasks.collect(),
                    fragment,
                    output: schema.clone(),
                    ..self.stage.clone()
                };
                self.host.clone().run(stage).map_ok(Chunk::from).boxed()
            }
            Err(error) => stream::iter([Err(error)]).boxed(),
        }
    }
}
