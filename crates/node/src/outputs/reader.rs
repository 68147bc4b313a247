//! Gives a subtask its part of the rows of earlier stages.
//!
//! The rows come in the order of the subtasks that made them, wherever those ran. So an answer does not depend on who ran what.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use datafusion::execution::async_try_stream;
use dorsal_cluster::Replies;
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_exec::exchange::coalesced;
use dorsal_exec::{Chunks, Source, paced};
use dorsal_model::WorkerId;
use dorsal_sql::Work;
use dorsal_vector::{Chunk, ipc};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::calls::{FetchOutputs, OutputService, lost};
use super::names::{OutputKey, RunId};

/// Where the output of one subtask of an earlier stage is.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Producer {
    pub worker: WorkerId,
    pub key: OutputKey,
}

/// The rows of an exchange that one subtask reads.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Slice {
    pub partitions: Range<u32>,
    /// Each end is a producer's position, and a number of that producer's rows in the partitions.
    pub rows: Range<(usize, usize)>,
}

impl Slice {
    pub fn whole(partitions: Range<u32>) -> Self {
        Self { partitions, rows: (0, 0)..(usize::MAX, 0) }
    }

    pub fn rows_of(&self, producer: usize) -> Range<usize> {
        let [start, end] = [self.rows.start, self.rows.end].map(|(at, rows)| match at.cmp(&producer) {
            std::cmp::Ordering::Less => 0,
            std::cmp::Ordering::Equal => rows,
            std::cmp::Ordering::Greater => usize::MAX,
        });
        start..end
    }
}

#[derive(Clone)]
pub(crate) struct ExchangeReader {
    pub service: Arc<OutputService>,
    pub run: RunId,
    /// For each exchange, its producers. One that gave no rows is `None`.
    pub producers: Arc<[Vec<Option<Producer>>]>,
    pub slices: Arc<[Slice]>,
    pub work: Arc<Mutex<Work>>,
}

impl Source for ExchangeReader {
    fn read(&self, input: usize, _: &SchemaRef, _: Option<u32>) -> Chunks {
        let reader = self.clone();
        let chunks = async_try_stream(move |mut output| async move {
            let slice = &reader.slices[input];
            let producers = reader.producers[input].iter().enumerate();
            let wanted = producers.filter_map(|(at, producer)| Some((producer.as_ref()?, slice.rows_of(at))));
            let wanted: Vec<_> = wanted.filter(|(_, rows)| !rows.is_empty()).collect();
            let mut fetches = reader.fetches(&wanted, slice)?;
            for (producer, rows) in wanted {
                let mut chunks = match fetches.get_mut(&producer.worker) {
                    Some(fetch) => fetch.next_output().err_into().boxed(),
                    None => {
                        let kept = reader
                            .service
                            .store
                            .find(reader.run, producer.key)
                            .and_then(|kept| kept.partitions);
                        kept.ok_or_else(lost)?.0.read(slice.partitions.clone(), rows)
                    }
                };
                while let Some(chunk) = chunks.try_next().await? {
                    reader.work.lock().rows_received += chunk.rows as u64;
                    output.emit(chunk).await;
                }
            }
            Ok(())
        });
        coalesced(paced(chunks.boxed()))
    }

    fn may_have_rows(&self, input: usize) -> bool {
        !self.slices[input].partitions.is_empty()
    }
}

impl ExchangeReader {
    /// One call to each other worker that has some of the outputs.
    fn fetches(
        &self,
        wanted: &[(&Producer, Range<usize>)],
        slice: &Slice,
    ) -> Result<BTreeMap<WorkerId, Fetch>> {
        let (membership, mut by_worker) = (&self.service.membership, BTreeMap::<_, Vec<_>>::new());
        for (producer, rows) in wanted {
            by_worker.entry(&producer.worker).or_default().push((producer.key, rows.clone()));
        }
        let (pool, mut fetches) = (membership.pool()?, BTreeMap::new());
        for (worker, outputs) in by_worker {
            let peer =
                pool.members.iter().find(|peer| peer.id == *worker && peer.is_live()).ok_or_else(lost)?;
            if !peer.is_local() {
                let call = FetchOutputs { run: self.run, partitions: slice.partitions.clone(), outputs };
                let (replies, work) = (Some(membership.call(peer, &call, Bytes::new())), self.work.clone());
                fetches
                    .insert(worker.clone(), Fetch { replies, batches: VecDeque::new(), position: 0, work });
            }
        }
        Ok(fetches)
    }
}

struct Fetch {
    /// `None` once they have ended.
    replies: Option<Replies<FetchOutputs>>,
    batches: VecDeque<(usize, RecordBatch)>,
    /// That of the next output.
    position: usize,
    work: Arc<Mutex<Work>>,
}

impl Fetch {
    fn next_output(&mut self) -> impl futures::Stream<Item = Result<Chunk>> + Send {
        async_try_stream(move |mut output| async move {
            loop {
                self.fill().await.map_err(|cause| Failure { kind: FailureKind::OutputLost, ..cause })?;
                let Some((_, batch)) = self.batches.pop_front_if(|(position, _)| *position == self.position)
                else {
                    break;
                };
                output.emit(batch.into()).await;
            }
            self.position += 1;
            Ok(())
        })
    }

    async fn fill(&mut self) -> Result<()> {
        let Some(replies) = self.replies.as_mut().filter(|_| self.batches.is_empty()) else { return Ok(()) };
        let reply = replies.try_next().await?.ok_or_else(lost)?;
        if reply.body.is_empty() {
            // Read to the end, since dropping a call early resets its stream.
            replies.try_next().await?;
            self.replies = None;
            return Ok(());
        }
        self.work.lock().bytes_fetched += reply.payload.len() as u64;
        self.batches.extend(reply.body.into_iter().zip(ipc::decode(reply.payload)?.1));
        Ok(())
    }
}
