//! The part of a plan that all of a stage's subtasks run, with the rows that are broadcast to them.

use arrow::array::RecordBatch;
use bytes::Bytes;
use dorsal_cluster::MAX_FRAME_BYTES;
use dorsal_error::{FailureKind, Result};
use dorsal_exec::exchange::Router;
use dorsal_exec::{Pipeline, Plan};
use dorsal_vector::{Chunk, ipc};
use prost::Message;

/// This leaves room in a message for the names of the segments.
const MAX_BYTES: usize = MAX_FRAME_BYTES / 4 * 3;

#[derive(Clone)]
pub(crate) struct Fragment {
    /// An encoded [`Plan`].
    pub plan: Bytes,
    pub broadcasts: Vec<Vec<RecordBatch>>,
    /// The size of the message that it came in, or 0 if it shares the coordinator's memory.
    pub received_bytes: usize,
}

#[derive(Message)]
struct Encoded {
    #[prost(bytes = "bytes", tag = "1")]
    plan: Bytes,
    /// A broadcast that has no rows is empty.
    #[prost(bytes = "bytes", repeated, tag = "2")]
    broadcasts: Vec<Bytes>,
}

impl Fragment {
    pub fn encode(&self) -> Result<Bytes> {
        let encode = |rows: &Vec<RecordBatch>| {
            rows.first().map_or(Ok(Bytes::new()), |first| ipc::encode(&first.schema(), rows))
        };
        let broadcasts = self.broadcasts.iter().map(encode).collect::<Result<_, _>>()?;
        let encoded = Encoded { plan: self.plan.clone(), broadcasts };
        if encoded.encoded_len() > MAX_BYTES {
            return Err(FailureKind::Invalid.because(format!(
                "the smaller side of a join has over {} MiB, which is too much to send to each worker; \
                 select fewer of its columns or rows",
                MAX_BYTES >> 20
            )));
        }
        Ok(encoded.encode_to_vec().into())
    }

    pub fn decode(bytes: Bytes) -> Result<Self> {
        let unreadable =
            |cause| FailureKind::Unavailable.because(format!("cannot read a peer's plan: {cause}"));
        let received_bytes = bytes.len();
        let Encoded { plan, broadcasts } = Encoded::decode(bytes).map_err(unreadable)?;
        let decode = |rows: Bytes| {
            if rows.is_empty() { Ok(Vec::new()) } else { ipc::decode(rows).map(|(_, rows)| rows) }
        };
        Ok(Self {
            plan,
            broadcasts: broadcasts.into_iter().map(decode).collect::<Result<_, _>>()?,
            received_bytes,
        })
    }

    /// There is a router if the rows are for another stage.
    pub fn compile(&self) -> Result<(Pipeline, Option<Router>)> {
        let shared = self.broadcasts.iter().map(|rows| rows.iter().cloned().map(Chunk::from).collect());
        let (shared, Plan { step, routing }) = (shared.collect::<Vec<Vec<_>>>(), Plan::decode(&self.plan)?);
        let router = routing.map(|routing| {
            Router::new(&routing, step.schema.fields(), shared.last().map_or(&[], |rows| rows))
        });
        Ok((Pipeline::new(&step, &shared)?, router.transpose()?))
    }
}
