//! `NOT IN`, and an `IN` whose value is used. A NULL on either side makes "no match" unknown instead of false.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::BooleanArray;
use arrow::buffer::{BooleanBuffer, NullBuffer};
use datafusion::common::JoinType;
use datafusion::error::Result;
use dorsal_vector::{Chunk, Index, Vector};
use futures::{StreamExt, TryStreamExt};

use super::hash::HashJoin;
use crate::chunks::generate;
use crate::filter::select;
use crate::formula::Formula;
use crate::operator::{Needed, Operator, Run};
use crate::{Chunks, Join, Pipeline, Step, paced};

pub(crate) struct NullAwareJoin {
    /// An ordinary mark join. It outputs nothing until it has read the whole right side.
    marking: HashJoin,
    keys: [Formula; 2],
    is_anti: bool,
}

#[derive(Default)]
struct RightSide {
    has_rows: AtomicBool,
    has_null: AtomicBool,
}

impl NullAwareJoin {
    pub fn new(
        join: &Join,
        inputs: &[Step],
        compile: impl Fn(usize, Needed) -> Result<Pipeline>,
    ) -> Result<Self> {
        let key = |side: usize| Formula::new(&join.on[0][side].0, inputs[side].schema.fields());
        let marking = Join { kind: JoinType::LeftMark, null_aware: false, ..join.clone() };
        let marking = HashJoin::new(&marking, inputs, &Needed::ALL, compile)?;
        Ok(Self { marking, keys: [key(0)?, key(1)?], is_anti: join.kind == JoinType::LeftAnti })
    }

    /// Turns left rows with their marks into the join's output.
    fn finish(&self, mut chunk: Chunk, right: &RightSide) -> Result<Vec<Chunk>> {
        let mark = chunk.columns.pop().expect("the mark comes last");
        let matched = mark.index().spread_bits(mark.truth());
        let is_known = match self.keys[0].evaluate(&chunk)?.validity() {
            _ if right.has_null.load(Relaxed) => matched.clone(),
            Some(valid) if right.has_rows.load(Relaxed) => valid,
            _ => BooleanBuffer::new_set(chunk.rows),
        };
        if self.is_anti {
            return select(&chunk, &(&is_known & &!&matched));
        }
        let mark = BooleanArray::new(matched, Some(NullBuffer::new(is_known)));
        Ok(vec![chunk.with([Vector::new(Arc::new(mark), Index::Flat)])])
    }
}

impl Operator for NullAwareJoin {
    fn run(self: Arc<Self>, run: Run) -> Chunks {
        generate(move |mut output| async move {
            let [left, right] = self.marking.inputs.each_ref().map(|input| input.start(&run));
            let seen = Arc::<RightSide>::default();
            let (join, noted) = (self.clone(), seen.clone());
            let right = right.map(move |chunk| {
                let chunk = chunk?;
                let has_null = join.keys[1]
                    .evaluate(&chunk)?
                    .validity()
                    .is_some_and(|valid| valid.count_set_bits() < chunk.rows);
                noted.has_rows.store(true, Relaxed);
                noted.has_null.fetch_or(has_null, Relaxed);
                Ok(chunk)
            });
            let join = self.clone();
            let mut marked = paced(generate(move |mut marked| async move {
                join.marking.join([left, right.boxed()], &run.resources, &mut marked).await
            }));
            while let Some(chunk) = marked.try_next().await? {
                for chunk in self.finish(chunk, &seen)? {
                    output.emit(chunk).await;
                }
            }
            Ok(())
        })
    }
}
