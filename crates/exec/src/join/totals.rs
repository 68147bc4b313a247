//! Aggregates a band join's matches for each row, with no pairs built. DolphinDB calls this a window join.
//!
//! If an aggregate's keys read one side of the join and its calls the other, each row of the keys' side needs only the
//! calls' states for its range of the other side. The aggregate then merges those states, so rows with equal keys still
//! form one group.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::UInt32Array;
use arrow::datatypes::Fields;
use datafusion::error::Result;
use dorsal_vector::{CHUNK_ROWS, Chunk, Vector};
use futures::StreamExt;
use itertools::Itertools;

use super::{HashJoin, nulls};
use crate::aggregate::{Aggregate, Call, Filtered, calls_of, states_by_row};
use crate::chunks::concat;
use crate::formula::Formulas;
use crate::functions::RangeStates;
use crate::operator::{Needed, Operator, Run};
use crate::{Band, Chunks, Join, Operation, Pipeline, Step, Term, pace, shown};

/// Whether the step is an aggregate that takes the matches of the join below it as ranges.
pub fn builds_no_pairs(step: &Step) -> bool {
    matches!(Totalling::of(step), Ok(Some(_)))
}

/// An aggregate above a band join, with its terms over the join's columns.
pub(crate) struct Totalling<'a> {
    pub step: &'a Step,
    join: &'a Join,
    keys: Vec<Term>,
    calls: Vec<Term>,
    partial: bool,
    totals: Arc<Totals>,
}

pub(super) struct Totals {
    /// The side that the calls read, which must be the build side.
    pub side: usize,
    calls: Vec<Call>,
    fields: [Fields; 2],
}

impl<'a> Totalling<'a> {
    pub fn of(aggregate: &'a Step) -> Result<Option<Self>> {
        let Operation::Aggregate { keys, calls, partial } = &aggregate.operation else { return Ok(None) };
        let (mut step, mut projections) = (&aggregate.inputs[0], Vec::new());
        while let Operation::Project(terms) = &step.operation
            && !terms.iter().any(Term::is_volatile)
        {
            projections.push(terms);
            step = &step.inputs[0];
        }
        let Operation::Join(join @ Join { band: Some(Band { is_whole_filter: true, .. }), .. }) =
            &step.operation
        else {
            return Ok(None);
        };
        let inlined = |terms: &[Term]| -> Result<Vec<_>> {
            terms
                .iter()
                .map(|term| projections.iter().try_fold(term.clone(), |term, below| term.through(below)))
                .collect()
        };
        let (keys, calls) = (inlined(keys)?, inlined(calls)?);
        let fields = [0, 1].map(|side| step.inputs[side].schema.fields().clone());
        let only_read = |terms: &[Term], side: usize| {
            terms.iter().all(|term| {
                !term.is_volatile()
                    && term.columns().iter().all(|&at| usize::from(at >= fields[0].len()) == side)
            })
        };
        let side = [1, 0].into_iter().find(|&side| only_read(&calls, side) && only_read(&keys, 1 - side));
        let Some(side) = side.filter(|_| shown(join.kind) == [true; 2] && !calls.is_empty()) else {
            return Ok(None);
        };
        let totals =
            Totals { side, calls: calls_of(&calls, !keys.is_empty(), step.schema.fields())?, fields };
        let suits = totals.calls.iter().all(|call| call.function.sums_up_ranges());
        Ok(suits.then(|| Self { step, join, keys, calls, partial: *partial, totals: Arc::new(totals) }))
    }

    /// `input` compiles a side of the join.
    pub fn compile(self, input: impl Fn(usize, Needed) -> Result<Pipeline>) -> Result<Aggregate> {
        let (needed, schema) = (
            Needed::NONE.and(self.keys.iter().chain(&self.calls).flat_map(Term::columns)),
            &self.step.schema,
        );
        let join =
            HashJoin::new(self.join, &self.step.inputs, &needed, input)?.with_totals(self.totals.clone());
        let (join, keys) =
            (Pipeline::of(Arc::new(join), schema.clone()), Formulas::new(&self.keys, schema.fields())?);
        let states = Pipeline::of(Arc::new(States { join, keys, totals: self.totals }), schema.clone());
        Ok(Aggregate::new(states, &self.keys, &self.calls, self.partial, schema.fields())?.over_states())
    }
}

impl Totals {
    /// One side's rows among the join's columns.
    fn padded(&self, side: usize, rows: Chunk) -> Chunk {
        let padding = Chunk { columns: nulls(&self.fields[1 - side], rows.rows), rows: rows.rows };
        if side == 0 { rows.with(padding.columns) } else { padding.with(rows.columns) }
    }

    /// Prepares each call for ranges of `order`, which lists build rows. `None` if an argument fails in some row, since that
    /// row may have no partner.
    pub fn prepare(&self, build: &Chunk, order: &[u32]) -> Result<Option<Vec<RangeStates>>> {
        let mut prepared = Vec::new();
        for call in &self.calls {
            let mut parts = Vec::new();
            for rows in order.chunks(CHUNK_ROWS) {
                pace::pause()?;
                let rows = self.padded(self.side, build.take(&UInt32Array::from(rows.to_vec()))?);
                let Ok(part) = call.inputs.with_mask(&rows) else { return Ok(None) };
                parts.push(part);
            }
            if parts.is_empty() {
                return Ok(None);
            }
            let (arguments, counted) = Filtered::without_mask(concat(parts)?);
            prepared.push(call.function.over_ranges(&arguments, counted, order.len())?);
        }
        Ok(Some(prepared))
    }

    /// The probe rows among the join's columns, followed by each call's state for their ranges.
    pub fn with_states(
        &self,
        rows: Chunk,
        ranges: &[Range<usize>],
        prepared: &[RangeStates],
    ) -> Result<Chunk> {
        let states: Vec<_> = prepared.iter().map(|states| states(ranges)).try_collect()?;
        Ok(self.padded(1 - self.side, rows).with(states.into_iter().map(Vector::from)))
    }
}

/// Gives the aggregate's keys and states. Where the join gives pairs or unmatched rows after all, each is a state of its own.
struct States {
    join: Pipeline,
    keys: Formulas,
    totals: Arc<Totals>,
}

impl Operator for States {
    fn run(self: Arc<Self>, run: Run) -> Chunks {
        let width = self.join.schema().fields().len();
        let states = self.join.start(&run).map(move |chunk| {
            let mut chunk = chunk?;
            let (states, keys) = (chunk.columns.split_off(width), self.keys.evaluate(&chunk)?);
            match states.is_empty() {
                true => states_by_row(&self.totals.calls, &chunk, keys),
                false => Ok(Chunk { columns: keys, rows: chunk.rows }.with(states)),
            }
        });
        states.boxed()
    }
}
