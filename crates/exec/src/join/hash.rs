//! The hash join, for every join type. The build side is held in memory, and the probe side streams past it.
//!
//! The join reads both inputs alternately, and the first to end becomes the build side. A broadcast input is always the
//! build side, and is built once for all the subtasks on a worker. But the side that [totals](super::totals) read comes first.
//!
//! If the build side does not fit, both sides are partitioned by their keys, and each pair of partitions is joined alone.
//! Partitioning cannot divide rows that all have one key, or a join with no keys. Those are joined in blocks: each block
//! of the smaller side is built in turn, and the whole other side streams past it.

use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use dorsal_vector::Chunk;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::OnceCell;

use super::matcher::{BuildSide, Matcher, build_bytes};
use super::totals::Totals;
use crate::chunks::{Output, generate};
use crate::operator::{Needed, Operator, Run};
use crate::spill::{Block, MOST_DEPTH, Partitioner, Resources, Spool, Spooled};
use crate::{Chunks, Join, Operation, Pipeline, Step};

const PURPOSE: &str = "a join";

pub(crate) struct HashJoin {
    pub(super) inputs: [Pipeline; 2],
    matcher: Matcher,
    /// The broadcast side, if there is one. Its cell holds `None` if that side did not fit.
    broadcast: Option<(usize, OnceCell<Option<Built>>)>,
}

struct Built {
    build: BuildSide,
    _memory: MemoryReservation,
}

/// What came of reading both sides alternately.
enum Read {
    Fits(Box<Built>, Chunks),
    TooLarge([Chunks; 2]),
}

/// Two sides, or two partitions with the same keys.
struct Stored {
    sides: [Spooled; 2],
    /// How often the rows have been partitioned. It is `MOST_DEPTH` if partitioning again would not help.
    depth: u32,
}

impl HashJoin {
    pub fn new(
        join: &Join,
        inputs: &[Step],
        needed: &Needed,
        compile: impl Fn(usize, Needed) -> Result<Pipeline>,
    ) -> Result<Self> {
        let broadcast = inputs.iter().position(|input| matches!(input.operation, Operation::Shared(_)));
        let (matcher, inputs) = Matcher::new(join, inputs, needed, compile)?;
        Ok(Self { inputs, matcher, broadcast: broadcast.map(|side| (side, OnceCell::new())) })
    }

    /// Makes the join output states in place of pairs, where it can.
    pub(super) fn with_totals(mut self, totals: Arc<Totals>) -> Self {
        self.broadcast.take_if(|(side, _)| *side != totals.side);
        self.matcher.totals = Some(totals);
        self
    }

    /// The smaller side, unless the join must build a certain one.
    fn side_to_build(&self, is_right_smaller: bool) -> usize {
        self.matcher.totals.as_ref().map_or(is_right_smaller.into(), |totals| totals.side)
    }

    pub(super) async fn join(
        &self,
        inputs: [Chunks; 2],
        resources: &Resources,
        output: &mut Output,
    ) -> Result<()> {
        let inputs = match self.read_smaller(inputs, resources).await? {
            Read::Fits(built, probe) => return self.stream_past(&built.build, probe, output).await,
            Read::TooLarge(inputs) => inputs,
        };
        let mut left = self.store(inputs, 0, resources).await?;
        while let Some(Stored { sides, depth }) = left.pop() {
            let small = self.side_to_build(cost(&sides[1]) < cost(&sides[0]));
            if depth < MOST_DEPTH
                && resources.reserve_spillable(PURPOSE).try_grow(cost(&sides[small])).is_err()
            {
                left.extend(self.store(sides.map(Spooled::read), depth, resources).await?);
            } else {
                self.join_in_blocks(small, sides, resources, output).await?;
            }
        }
        Ok(())
    }

    /// Builds the chunks, if the job has the memory for that. `memory` already covers the chunks themselves.
    fn try_build(
        &self,
        side: usize,
        chunks: &mut Vec<Chunk>,
        memory: &MemoryReservation,
    ) -> Result<Option<Built>> {
        let bytes = chunks.iter().map(|chunk| build_bytes(chunk.flat_bytes(), chunk.rows)).sum();
        if memory.try_grow(bytes).is_err() {
            return Ok(None);
        }
        let build = self.matcher.build(side, std::mem::take(chunks))?;
        memory.resize(bytes);
        Ok(Some(Built { build, _memory: memory.split(bytes) }))
    }

    async fn read_smaller(&self, mut inputs: [Chunks; 2], resources: &Resources) -> Result<Read> {
        let (mut read, mut rows) = ([Vec::new(), Vec::new()], [0, 0]);
        // One reservation decides for both sides together, and is split between them afterwards.
        let both = resources.reserve_spillable(PURPOSE);
        let ended = loop {
            let behind = self.side_to_build(rows[1] < rows[0]);
            let Some(chunk) = inputs[behind].try_next().await? else { break Some(behind) };
            let (bytes, fits) = (chunk.bytes(), both.try_grow(chunk.bytes()).is_ok());
            rows[behind] += chunk.rows;
            read[behind].push(chunk);
            if !fits {
                both.grow(bytes);
                break None;
            }
        };
        let memory = read.each_ref().map(|chunks| both.split(chunks.iter().map(Chunk::bytes).sum()));
        let mut built = None;
        if let Some(side) = ended {
            inputs[side] = stream::empty().boxed();
            built = self.try_build(side, &mut read[side], &memory[side])?;
        }
        let mut sides = itertools::izip!(read, memory, inputs).map(|(begun, memory, rest)| {
            let begun = stream::iter(begun).inspect(move |chunk| memory.shrink(chunk.bytes()));
            begun.map(Ok).chain(rest).boxed()
        });
        let [left, right] = [(); 2].map(|()| sides.next().expect("there are two sides"));
        Ok(match built {
            Some(built) if built.build.side == 0 => Read::Fits(built.into(), right),
            Some(built) => Read::Fits(built.into(), left),
            None => Read::TooLarge([left, right]),
        })
    }

    /// Partitions both sides, or stores them whole if the join has no keys.
    async fn store(&self, inputs: [Chunks; 2], depth: u32, resources: &Resources) -> Result<Vec<Stored>> {
        let mut stored = Vec::new();
        for (side, mut chunks) in inputs.into_iter().enumerate() {
            if self.matcher.has_keys() {
                let mut partitioner = Partitioner::on_disk(resources, PURPOSE, depth)?;
                while let Some(chunk) = chunks.try_next().await? {
                    partitioner.push(&chunk, &self.matcher.keys(side, &chunk)?)?;
                }
                stored.push(partitioner.finish()?);
            } else {
                let mut spool = Spool::on_disk(resources)?;
                while let Some(chunk) = chunks.try_next().await? {
                    spool.push(chunk)?;
                }
                stored.push(vec![spool.take()]);
            }
        }
        let (rights, lefts) = (stored.remove(1), stored.remove(0));
        let all_rows: usize = lefts.iter().chain(&rights).map(Spooled::rows).sum();
        let pairs = lefts.into_iter().zip(rights).map(|(left, right)| {
            let has_shrunk = (left.rows() + right.rows()) * 10 < all_rows * 9;
            Stored { sides: [left, right], depth: if has_shrunk { depth + 1 } else { MOST_DEPTH } }
        });
        Ok(pairs.collect())
    }

    /// Joins all of `probe` with a complete build side.
    async fn stream_past(&self, build: &BuildSide, mut probe: Chunks, output: &mut Output) -> Result<()> {
        let (matcher, probed) = (&self.matcher, 1 - build.side);
        if build.rows.rows == 0 && !matcher.gives_unmatched(probed) {
            return Ok(());
        }
        let mut held_matched = self.unmatched(build);
        while let Some(chunk) = probe.try_next().await? {
            if let Some(matched) = matcher.probe(chunk.clone(), build, &mut held_matched, output).await? {
                matcher.give_alone(probed, chunk, matched, output).await?;
            }
        }
        matcher.give_alone(build.side, build.rows.clone(), held_matched.into(), output).await
    }

    fn unmatched(&self, build: &BuildSide) -> Vec<bool> {
        vec![false; if self.matcher.tracks_matches(build.side) { build.rows.rows } else { 0 }]
    }

    async fn join_in_blocks(
        &self,
        small: usize,
        sides: [Spooled; 2],
        resources: &Resources,
        output: &mut Output,
    ) -> Result<()> {
        let (matcher, large, memory) =
            (&self.matcher, &sides[1 - small], resources.reserve_spillable(PURPOSE));
        // For each chunk of the large side, the rows that have matched in any block so far.
        let (mut matched, marks) = (vec![None::<BooleanBuffer>; large.0.len()], resources.reserve(PURPOSE));
        let mut rest = &sides[small].0[..];
        loop {
            memory.free();
            let fits = |block: &&Block| memory.try_grow(block_cost(block)).is_ok();
            let count = rest.iter().take_while(fits).count().max(1).min(rest.len());
            let (block, is_only) = (Spooled(rest[..count].to_vec()), count == sides[small].0.len());
            memory.resize(cost(&block));
            let build = matcher.build(small, block.read().try_collect().await?)?;
            if is_only {
                return self.stream_past(&build, large.clone().read(), output).await;
            }
            marks.try_resize(if matcher.tracks_matches(1 - small) { large.rows() / 8 } else { 0 })?;
            rest = &rest[count..];
            let (mut held_matched, mut chunks) = (self.unmatched(&build), large.clone().read());
            for so_far in &mut matched {
                let Some(chunk) = chunks.try_next().await? else { break };
                let now = matcher.probe(chunk.clone(), &build, &mut held_matched, output).await?;
                *so_far = so_far.take().into_iter().chain(now).reduce(|before, now| &before | &now);
                if let Some(in_any_block) = so_far.take_if(|_| rest.is_empty()) {
                    matcher.give_alone(1 - small, chunk, in_any_block, output).await?;
                }
            }
            matcher.give_alone(small, build.rows, held_matched.into(), output).await?;
            if rest.is_empty() {
                return Ok(());
            }
        }
    }
}

/// The memory to read and build these rows.
fn block_cost(block: &Block) -> usize {
    block.bytes + build_bytes(block.bytes, block.rows)
}

fn cost(rows: &Spooled) -> usize {
    rows.0.iter().map(block_cost).sum()
}

impl Operator for HashJoin {
    fn run(self: Arc<Self>, run: Run) -> Chunks {
        generate(move |mut output| async move {
            if let Some((side, cell)) = &self.broadcast {
                let build = async || {
                    let mut chunks = self.inputs[*side].start(&run).try_collect().await?;
                    self.try_build(*side, &mut chunks, &run.resources.reserve(PURPOSE))
                };
                if let Some(Built { build, .. }) = cell.get_or_try_init(build).await? {
                    return self.stream_past(build, self.inputs[1 - side].start(&run), &mut output).await;
                }
            }
            self.join(self.inputs.each_ref().map(|input| input.start(&run)), &run.resources, &mut output)
                .await
        })
    }
}
