//! The places in a plan where Dorsal's operators take over from DataFusion's.

mod broadcasts;
mod keys;
mod logical;
mod physical;
mod remote;

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, async_try_stream};
use dorsal_exec::spill::Resources;
use dorsal_exec::{Chunks, Pipeline, Source, Step};
use dorsal_vector::Chunk;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

pub(crate) use self::broadcasts::{Broadcasts, can_broadcast};
pub(crate) use self::logical::HandoverPlanner;
pub(crate) use self::physical::HandoverExec;
pub(crate) use self::remote::Remote;

#[derive(Clone)]
pub(crate) struct Handover {
    /// If set, the node's inputs are broadcast to the subtasks, and `step` reads the subtasks' rows. Otherwise `step`
    /// reads the node's inputs.
    pub remote: Option<Arc<Remote>>,
    /// Runs on the coordinator.
    pub step: Step,
    pub resources: Resources,
}

type Batches = BoxStream<'static, Result<RecordBatch>>;

impl Handover {
    fn run(self: Arc<Self>, inputs: Vec<SendableRecordBatchStream>) -> Batches {
        let rows = async_try_stream(|mut output| async move {
            let (pipeline, source) = match &self.remote {
                Some(remote) => remote.start(&self.step, inputs, &self.resources).await?,
                None => {
                    (Pipeline::new(&self.step, &[])?, Inputs::of(inputs.into_iter().map(StreamExt::boxed)))
                }
            };
            let mut batches = pipeline.run(source, self.resources.clone());
            while let Some(batch) = batches.try_next().await? {
                output.emit(batch).await;
            }
            Ok(())
        });
        rows.boxed()
    }
}

struct Inputs(Vec<Mutex<Option<Batches>>>);

impl Inputs {
    fn of(inputs: impl IntoIterator<Item = Batches>) -> Arc<dyn Source> {
        Arc::new(Self(inputs.into_iter().map(Some).map(Mutex::new).collect()))
    }
}

impl Source for Inputs {
    fn read(&self, input: usize, _: &SchemaRef, _: Option<u32>) -> Chunks {
        self.0[input].lock().take().expect("each input is read once").map_ok(Chunk::from).boxed()
    }
}

impl fmt::Debug for Handover {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Handover: {}", self.step.operation)
    }
}
