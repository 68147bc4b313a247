//! The rows that are sent to every subtask of a stage, while the coordinator holds them.

use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use dorsal_exec::build_bytes;
use dorsal_exec::spill::{Block, Resources, Spool, Spooled};
use futures::TryStreamExt;
use futures::future::try_join_all;

use super::keys::prune_by_keys;
use crate::{Capacity, Host, Stages};

/// A stage's broadcasts travel in one message.
const MOST_MESSAGE_BYTES: f64 = (320 << 20) as f64;

/// Whether each worker can be sent these rows, and can hold them in a hash table.
pub(crate) fn can_broadcast(rows: f64, bytes: f64, capacity: &Capacity) -> bool {
    bytes <= MOST_MESSAGE_BYTES
        && rows <= f64::from(u32::MAX)
        && bytes as usize + build_bytes(bytes as usize, rows as usize) <= capacity.operator_bytes
}

/// The broadcasts of all stages, in order. They count in the job's memory until this is dropped.
pub(crate) struct Broadcasts(Vec<(Spooled, SchemaRef)>);

impl Broadcasts {
    pub(crate) async fn read(inputs: Vec<SendableRecordBatchStream>, resources: &Resources) -> Result<Self> {
        try_join_all(inputs.into_iter().map(|input| store(input, resources))).await.map(Self)
    }

    pub(super) fn of(&self, stages: &Stages, at: usize) -> &[(Spooled, SchemaRef)] {
        let first: usize = stages.0[..at].iter().map(|stage| stage.broadcasts.len()).sum();
        &self.0[first..][..stages.0[at].broadcasts.len()]
    }

    /// The stages with their broadcasts, and without the segments that those cannot match. `None` if a stage's
    /// broadcasts are too large.
    pub(crate) fn given_to(&self, stages: &Stages, host: &dyn Host) -> Result<Option<Stages>> {
        let mut given = stages.clone();
        for (at, stage) in given.0.iter_mut().enumerate().filter(|(_, stage)| !stage.broadcasts.is_empty()) {
            let own = self.of(stages, at);
            let [rows, bytes] = [Spooled::rows, Spooled::bytes]
                .map(|size| own.iter().map(|(rows, _)| size(rows)).sum::<usize>() as f64);
            if !own.iter().flat_map(|(rows, _)| &rows.0).all(Block::is_in_memory)
                || !can_broadcast(rows, bytes, &host.capacity()?)
            {
                return Ok(None);
            }
            for (batches, (rows, schema)) in stage.broadcasts.iter_mut().zip(own) {
                *batches =
                    rows.0.iter().map(|block| Ok(block.read()?.to_batch(schema)?)).collect::<Result<_>>()?;
            }
            prune_by_keys(stage);
        }
        Ok(Some(given))
    }
}

async fn store(mut rows: SendableRecordBatchStream, resources: &Resources) -> Result<(Spooled, SchemaRef)> {
    let mut spool = Spool::new(resources, "the small side of a join");
    while let Some(batch) = rows.try_next().await? {
        spool.push(batch.into())?;
    }
    Ok((spool.take(), rows.schema()))
}
