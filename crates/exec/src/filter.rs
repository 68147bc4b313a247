//! Keeps the rows that pass a condition. Long ranges of passing rows are sliced out without a copy.

use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use arrow::datatypes::FieldRef;
use datafusion::error::Result;
use datafusion::logical_expr::utils::split_conjunction;
use dorsal_vector::{Chunk, Index};
use futures::TryStreamExt;

use crate::chunks::generate;
use crate::formula::{Formula, Formulas};
use crate::operator::{Needed, Operator, Run};
use crate::{Chunks, Pipeline, Term};

/// With more slices than this, one copy costs less than processing each slice downstream.
const MOST_SLICES: usize = 4;
/// When fewer than one row in this many still passes, the filter copies the passing rows and evaluates the remaining
/// conjuncts on the copy.
const SPARSE: usize = 16;

pub(crate) struct Filter {
    input: Pipeline,
    whole: Formula,
    conjuncts: Formulas,
    needed: Needed,
}

impl Filter {
    pub fn new(input: Pipeline, condition: &Term, fields: &[FieldRef], needed: Needed) -> Result<Self> {
        let conjuncts = Formulas::of(split_conjunction(&condition.0), fields)?;
        Ok(Self { input, whole: Formula::condition(&condition.0, fields)?, conjuncts, needed })
    }

    fn apply(&self, chunk: Chunk) -> Result<Vec<Chunk>> {
        // Evaluate the cheap conjuncts first: they read only run-length encoded or sorted columns.
        let mut conjuncts: Vec<_> = self.conjuncts.iter().collect();
        conjuncts.sort_by_key(|conjunct| {
            let mut columns = conjunct.columns.iter().map(|&at| &chunk.columns[at]);
            !columns.all(|column| matches!(column.index(), Index::Runs(_)) || column.stretches().is_some())
        });
        // A conjunct may fail on a row that another conjunct excludes, so retry with the whole condition.
        self.narrow(chunk.clone(), &conjuncts).or_else(|_| self.narrow(chunk, &[&self.whole]))
    }

    fn narrow(&self, mut chunk: Chunk, conjuncts: &[&Formula]) -> Result<Vec<Chunk>> {
        let mut passing = BooleanBuffer::new_set(chunk.rows);
        for (at, conjunct) in conjuncts.iter().enumerate() {
            let condition = conjunct.evaluate(&chunk)?;
            let holds = condition.truth();
            match holds.count_set_bits() {
                0 => return Ok(Vec::new()),
                all if all == holds.len() => continue,
                _ => passing = condition.index().narrow(holds, &passing),
            }
            match passing.count_set_bits() {
                0 => return Ok(Vec::new()),
                left if left * SPARSE < chunk.rows && at + 1 < conjuncts.len() => {
                    (chunk, passing) = (chunk.filter(&passing)?, BooleanBuffer::new_set(left));
                }
                _ => {}
            }
        }
        select(&self.needed.keep(chunk), &passing)
    }
}

/// The rows of `chunk` whose bits are set.
pub(crate) fn select(chunk: &Chunk, passing: &BooleanBuffer) -> Result<Vec<Chunk>> {
    let slices: Vec<_> = passing.set_slices().take(MOST_SLICES + 1).collect();
    Ok(match slices[..] {
        [(0, end)] if end == chunk.rows => vec![chunk.clone()],
        _ if slices.len() > MOST_SLICES || slices.iter().any(|(start, end)| end - start < SPARSE) => {
            vec![chunk.filter(passing)?]
        }
        _ => slices.into_iter().map(|(start, end)| chunk.slice(start..end)).collect(),
    })
}

impl Operator for Filter {
    fn run(self: Arc<Self>, run: Run) -> Chunks {
        generate(move |mut output| async move {
            let mut chunks = self.input.start(&run);
            while let Some(chunk) = chunks.try_next().await? {
                for kept in self.apply(chunk)? {
                    output.emit(kept).await;
                }
            }
            Ok(())
        })
    }
}
