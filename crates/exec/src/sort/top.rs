//! Top-N, for `ORDER BY … LIMIT`. One comparison with the worst row kept so far rejects most rows.
//!
//! If the rows to keep do not fit in memory, all rows are sorted on disk.

use std::sync::Arc;

use arrow::array::UInt32Array;
use arrow::compute::SortOptions;
use arrow::datatypes::FieldRef;
use datafusion::error::Result;
use datafusion::logical_expr::Operator::{GtEq, LtEq};
use dorsal_vector::Vector;
use futures::TryStreamExt;

use super::keys::{Keyed, SortKeys};
use super::permutation;
use super::sorter::sort;
use crate::chunks::{concat, emit_all, first_rows, generate, resumed};
use crate::formula::compare;
use crate::operator::{Operator, Run};
use crate::{Chunks, Order, Pipeline, paced};

pub(crate) struct Top {
    input: Pipeline,
    keys: SortKeys,
    limit: usize,
}

impl Top {
    pub fn new(input: Pipeline, orders: &[Order], limit: usize, fields: &[FieldRef]) -> Result<Self> {
        Ok(Self { input, keys: SortKeys::of_terms(orders, fields)?, limit })
    }

    /// The rows of `part` whose first key does not sort after the first key of the last row in `best`.
    fn contenders(&self, part: Keyed, best: &Keyed) -> Result<Option<Keyed>> {
        let (key, rows) = (&part.keys.columns[0], part.rows.rows);
        let worst = best.keys.columns[0].slice(self.limit - 1..self.limit).flat()?;
        if worst.logical_null_count() > 0 || worst.data_type().is_nested() {
            return Ok(Some(part));
        }
        let SortOptions { descending, nulls_first } = self.keys.options[0];
        let contends =
            compare(key.clone(), if descending { GtEq } else { LtEq }, Vector::constant(worst, rows))?;
        let mut kept = contends.index().spread_bits(contends.truth());
        if nulls_first && let Some(valid) = key.validity() {
            kept |= &!&valid;
        }
        if kept.count_set_bits() == 0 {
            return Ok(None);
        }
        Ok(Some(Keyed { rows: part.rows.filter(&kept)?, keys: part.keys.filter(&kept)? }))
    }

    fn best(&self, held: Vec<Keyed>) -> Result<Keyed> {
        let keys: Vec<_> = held.iter().map(|part| &part.keys.columns[..]).collect();
        let order = UInt32Array::from(permutation::first(self.limit, &keys, &self.keys.options)?);
        let (rows, keys): (Vec<_>, Vec<_>) = held.into_iter().map(|part| (part.rows, part.keys)).unzip();
        Ok(Keyed { rows: concat(rows)?.take(&order)?, keys: concat(keys)?.take(&order)? })
    }
}

impl Operator for Top {
    fn run(self: Arc<Self>, run: Run) -> Chunks {
        generate(move |mut output| async move {
            let (mut chunks, memory) = (self.input.start(&run), run.resources.reserve_spillable("a sort"));
            // Once `has_chosen` is set, `held[0]` holds the best rows so far.
            let (mut held, mut rows, mut has_chosen) = (Vec::new(), 0, false);
            while self.limit > 0
                && let Some(chunk) = chunks.try_next().await?
            {
                let part = self.keys.add_to(chunk)?;
                let Some(part) = (if has_chosen { self.contenders(part, &held[0])? } else { Some(part) })
                else {
                    continue;
                };
                let fits = memory.try_grow(part.bytes() + part.working_bytes()).is_ok();
                rows += part.rows.rows;
                held.push(part);
                if rows / 2 >= self.limit {
                    (held, rows, has_chosen) = (vec![self.best(held)?], self.limit, true);
                    memory.resize(held[0].bytes() + held[0].working_bytes());
                } else if !fits {
                    drop(memory);
                    let all = paced(resumed(held.into_iter().map(|part| part.rows), chunks));
                    let sorted = sort(all, self.keys.clone(), run.resources);
                    return emit_all(first_rows(sorted, self.limit), &mut output).await;
                }
            }
            if !held.is_empty() {
                output.emit(self.best(held)?.rows).await;
            }
            Ok(())
        })
    }
}
