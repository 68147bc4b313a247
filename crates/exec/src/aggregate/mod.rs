//! Hash aggregation. It looks up the group once per run or dictionary code, instead of once per row.
//!
//! When the table is full, a partial aggregate outputs its states and starts again. If it finds that keys hardly repeat,
//! it stops grouping, and outputs a state for each row. Any other aggregate deals its states into partitions by their
//! keys, and then merges one partition at a time.

mod call;
mod dense;
mod grouping;
mod table;
mod texts;

use std::sync::Arc;

use arrow::datatypes::FieldRef;
use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::logical_expr::Expr;
use dorsal_vector::Chunk;
use futures::TryStreamExt;

pub(crate) use self::call::{Call, Filtered};
pub(crate) use self::grouping::Grouping;
use self::table::Table;
pub(crate) use self::table::states_by_row;
use crate::chunks::{Output, generate};
use crate::formula::Formulas;
use crate::operator::{Operator, Run};
use crate::spill::{MOST_DEPTH, Partitioner, Resources, Spooled};
use crate::{Chunks, Pipeline, Term};

/// A larger table is slow even if it fits in memory: it misses the processor's cache, and takes long to rehash.
const MOST_GROUPS: usize = 440_000;
/// A partial aggregate stops grouping if this many rows, or more, have made nine groups for every ten rows.
const TRIAL_ROWS: usize = 64_000;
const PURPOSE: &str = "the groups of an aggregate";

pub(crate) struct Aggregate {
    input: Pipeline,
    keys: Formulas,
    calls: Vec<Call>,
    phase: Phase,
}

#[derive(Clone, Copy)]
struct Phase {
    /// Whether the input has states, rather than rows.
    takes_states: bool,
    /// Whether the output has states, rather than values.
    gives_states: bool,
}

const MERGE: Phase = Phase { takes_states: true, gives_states: false };

pub(crate) fn calls_of(terms: &[Term], is_grouped: bool, fields: &[FieldRef]) -> Result<Vec<Call>> {
    let calls = terms.iter().map(|call| match &call.0 {
        Expr::AggregateFunction(call) => Call::new(call, is_grouped, fields),
        other => internal_err!("{other} is not an aggregate"),
    });
    calls.collect()
}

impl Aggregate {
    pub fn new(
        input: Pipeline,
        keys: &[Term],
        calls: &[Term],
        partial: bool,
        fields: &[FieldRef],
    ) -> Result<Self> {
        let (calls, phase) = (
            calls_of(calls, !keys.is_empty(), fields)?,
            Phase { takes_states: false, gives_states: partial },
        );
        Ok(Self { input, keys: Formulas::new(keys, fields)?, calls, phase })
    }

    /// The same aggregate, for an input that has its keys and then its states.
    pub fn over_states(self) -> Self {
        Self { phase: Phase { takes_states: true, ..self.phase }, ..self }
    }

    /// The input has the columns `states`, of which `keys` are the first. The calls read the columns `rows`.
    pub fn merging(
        input: Pipeline,
        keys: &[Term],
        calls: &[Term],
        states: &[FieldRef],
        rows: &[FieldRef],
    ) -> Result<Self> {
        let calls = calls_of(calls, !keys.is_empty(), rows)?;
        Ok(Self { input, keys: Formulas::new(keys, states)?, calls, phase: MERGE })
    }

    /// Aggregates `chunks`, and returns the partitions of states that are left to merge if the groups did not fit.
    async fn pass(
        &self,
        mut chunks: Chunks,
        phase: Phase,
        depth: u32,
        resources: &Resources,
        output: &mut Output,
    ) -> Result<Vec<Spooled>> {
        let (memory, last_resort) = (resources.reserve_spillable(PURPOSE), resources.reserve(PURPOSE));
        let (mut table, mut overflow) = (Table::new(&self.keys, &self.calls)?, None);
        let mut rows = 0;
        while let Some(chunk) = chunks.try_next().await? {
            rows += chunk.rows;
            match (phase.takes_states, &mut overflow) {
                (true, Some(partitioner)) => self.deal(chunk, partitioner)?,
                (true, None) => table.add_states(&chunk, self.keys.len())?,
                _ => table.add_rows(&chunk, self.keys.evaluate(&chunk)?)?,
            }
            if phase.gives_states && rows >= TRIAL_ROWS && table.groups() * 10 > rows * 9 {
                output.emit(table.into_states()?).await;
                memory.free();
                return self.pass_by_row(chunks, output).await.map(|()| Vec::new());
            }
            // A table needs as much again to grow, or to be turned into columns.
            let bytes = table.bytes() * 2;
            if table.groups() <= MOST_GROUPS && memory.try_resize(bytes).is_ok() {
                continue;
            }
            if !phase.gives_states && overflow.is_none() && (table.groups() <= 1 || depth == MOST_DEPTH) {
                last_resort.try_resize(bytes.saturating_sub(memory.size()))?;
                continue;
            }
            let states = std::mem::replace(&mut table, Table::new(&self.keys, &self.calls)?).into_states()?;
            match phase.gives_states {
                true => output.emit(states).await,
                false => self.deal(
                    states,
                    overflow.get_or_insert_with(|| Partitioner::new(resources, PURPOSE, depth)),
                )?,
            }
            memory.free();
            last_resort.free();
        }
        let Some(mut partitioner) = overflow else {
            output.emit(if phase.gives_states { table.into_states() } else { table.into_values() }?).await;
            return Ok(Vec::new());
        };
        self.deal(table.into_states()?, &mut partitioner)?;
        partitioner.finish()
    }

    async fn pass_by_row(&self, mut chunks: Chunks, output: &mut Output) -> Result<()> {
        while let Some(chunk) = chunks.try_next().await? {
            match self.phase.takes_states {
                true => output.emit(chunk).await,
                false => output.emit(states_by_row(&self.calls, &chunk, self.keys.evaluate(&chunk)?)?).await,
            }
        }
        Ok(())
    }

    fn deal(&self, states: Chunk, partitioner: &mut Partitioner) -> Result<()> {
        states.pieces().try_for_each(|piece| {
            let piece = piece?;
            partitioner.push(&piece, &piece.columns[..self.keys.len()])
        })
    }
}

impl Operator for Aggregate {
    fn run(self: Arc<Self>, run: Run) -> Chunks {
        generate(move |mut output| async move {
            let mut left = vec![(self.input.start(&run), self.phase, 0)];
            while let Some((chunks, phase, depth)) = left.pop() {
                let partitions = self.pass(chunks, phase, depth, &run.resources, &mut output).await?;
                let partitions = partitions.into_iter().filter(|states| states.rows() > 0);
                left.extend(partitions.map(|states| (states.read(), MERGE, depth + 1)));
            }
            Ok(())
        })
    }
}
