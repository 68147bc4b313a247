//! `ASOF JOIN`. The join sorts the right rows of one time group in memory, and streams the left rows past them.
//!
//! From earlier time groups, only each key's last row can still match, so memory does not grow with history. If a time
//! group's right rows do not fit, both sides are sorted on disk and merged.

use std::sync::Arc;

use arrow::array::make_comparator;
use arrow::compute::SortOptions;
use arrow::datatypes::Fields;
use datafusion::common::float_semantics::normalize_floats;
use datafusion::error::Result;
use dorsal_vector::{Chunk, Vector};
use futures::{StreamExt, TryStreamExt};

use super::as_of_index::SortedRight;
use super::nulls;
use crate::chunks::{Output, concat, generate, resumed};
use crate::formula::Formulas;
use crate::operator::{Needed, Operator, Run};
use crate::sort::{SortKeys, sort, sorted};
use crate::spill::{Resources, Spool, Spooled};
use crate::{AsOf, Chunks, Pipeline, Step, paced};

const PURPOSE: &str = "an as-of join";

pub(crate) struct AsOfJoin {
    inputs: [Pipeline; 2],
    /// Each side's keys, and then its time.
    keys: [Formulas; 2],
    right_fields: Fields,
    /// The right columns that later operators read.
    needed: Needed,
    plan: AsOf,
}

impl AsOfJoin {
    pub fn new(plan: &AsOf, steps: &[Step], needed: &Needed, inputs: [Pipeline; 2]) -> Result<Self> {
        let fields = |side: usize| steps[side].schema.fields();
        let keys =
            |side| Formulas::new(plan.on.iter().chain([&plan.times]).map(|pair| &pair[side]), fields(side));
        let needed = needed.among(fields(0).len()..fields(0).len() + fields(1).len());
        Ok(Self {
            inputs,
            keys: [keys(0)?, keys(1)?],
            right_fields: fields(1).clone(),
            needed,
            plan: plan.clone(),
        })
    }

    /// By key, and then by time in the join's direction.
    fn order(&self) -> Arc<[SortOptions]> {
        let time = SortOptions::default().with_descending(self.plan.forward);
        self.plan.on.iter().map(|_| SortOptions::default()).chain([time]).collect()
    }

    /// The right rows that can match, with their keys and time appended.
    fn right_rows(self: &Arc<Self>, run: &Run) -> Chunks {
        let join = self.clone();
        let rows = self.inputs[1].start(run).map(move |chunk| {
            let chunk = chunk?;
            let keys = join.keys[1].evaluate(&chunk)?;
            let valid = keys.iter().filter_map(Vector::validity).reduce(|all, one| &all & &one);
            let rows = join.needed.keep(chunk).with(keys);
            Ok(valid.map_or(Ok(rows.clone()), |valid| rows.filter(&valid))?)
        });
        rows.boxed()
    }

    fn joined(&self, left: Chunk, right: Option<&mut SortedRight>) -> Result<Chunk> {
        let columns = match right {
            Some(right) => right.matches(self.keys[0].evaluate(&left)?, &self.plan, &self.needed)?,
            None => {
                self.needed
                    .keep(Chunk { columns: nulls(&self.right_fields, left.rows), rows: left.rows })
                    .columns
            }
        };
        Ok(left.with(columns))
    }

    /// Joins one time group, and adds to `carried` the right rows that the next group needs.
    async fn join(
        &self,
        [mut left, mut right]: [Chunks; 2],
        resources: &Resources,
        mut carried: Option<&mut Spool>,
        output: &mut Output,
    ) -> Result<()> {
        let (keys, memory) = (SortKeys::of_last_columns(self.order()), resources.reserve_spillable(PURPOSE));
        let mut held = Vec::new();
        while let Some(chunk) = right.try_next().await? {
            // The chunk, and its flat copy in the index.
            let fits = memory.try_grow(chunk.bytes() + chunk.flat_bytes()).is_ok();
            held.push(keys.add_to(chunk)?);
            if !fits {
                drop(memory);
                let right =
                    sort(resumed(held.into_iter().map(|part| part.rows), right), keys, resources.clone());
                let left =
                    sort(left, SortKeys::of_formulas(self.keys[0].clone(), self.order()), resources.clone());
                return self.merge([paced(left), paced(right)], carried, output).await;
            }
        }
        let rows: Vec<_> = sorted(held, keys, resources.clone()).try_collect().await?;
        let mut index =
            (!rows.is_empty()).then(|| SortedRight::new(concat(rows)?, &self.plan)).transpose()?;
        while let Some(chunk) = left.try_next().await? {
            output.emit(self.joined(chunk, index.as_mut())?).await;
        }
        if let Some((carried, index)) = carried.as_mut().zip(index) {
            carried.push(index.last_rows()?)?;
        }
        Ok(())
    }

    /// Joins two sorted sides. Each right chunk answers the left rows that come before the next right chunk.
    async fn merge(
        &self,
        [mut left, mut right]: [Chunks; 2],
        mut carried: Option<&mut Spool>,
        output: &mut Output,
    ) -> Result<()> {
        let (mut next, mut waiting) = (right.try_next().await?, left.try_next().await?);
        while let Some(chunk) = next {
            next = right.try_next().await?;
            let mut index = SortedRight::new(chunk, &self.plan)?;
            while let Some(chunk) = waiting.take() {
                let count = next.as_ref().map_or(Ok(chunk.rows), |next| self.count_before(&chunk, next))?;
                if count > 0 {
                    output.emit(self.joined(chunk.slice(0..count), Some(&mut index))?).await;
                }
                if count < chunk.rows {
                    waiting = Some(chunk.slice(count..chunk.rows));
                    break;
                }
                waiting = left.try_next().await?;
            }
            carried.as_mut().map(|carried| carried.push(index.last_rows()?)).transpose()?;
        }
        Ok(())
    }

    /// How many of the sorted `left` rows cannot match the first row of `right`, or any row after it.
    fn count_before(&self, left: &Chunk, right: &Chunk) -> Result<usize> {
        let (order, mut comparators) = (self.order(), Vec::new());
        let firsts = &right.columns[right.columns.len() - order.len()..];
        for (key, first, options) in itertools::izip!(self.keys[0].evaluate(left)?, firsts, order.iter()) {
            let [key, first] =
                [key.flat()?, first.slice(0..1).flat()?].map(|values| normalize_floats(&values));
            comparators.push(make_comparator(&key, &first, *options)?);
        }
        let is_before = |&row: &usize| {
            let difference = comparators.iter().map(|compare| compare(row, 0)).find(|order| order.is_ne());
            difference.map_or(self.plan.strict, |order| order.is_lt())
        };
        Ok((0..left.rows).collect::<Vec<_>>().partition_point(is_before))
    }
}

impl Operator for AsOfJoin {
    fn run(self: Arc<Self>, run: Run) -> Chunks {
        generate(move |mut output| async move {
            let count = if self.plan.by_time_group { run.source.time_groups() } else { 1 };
            let mut earlier = Spooled::default();
            for time_group in 0..count {
                let run = if self.plan.by_time_group { run.in_time_group(time_group) } else { run.clone() };
                let right = paced(earlier.read().chain(self.right_rows(&run)).boxed());
                let mut carried = Spool::new(&run.resources, PURPOSE);
                let wanted = (time_group + 1 < count).then_some(&mut carried);
                self.join([self.inputs[0].start(&run), right], &run.resources, wanted, &mut output).await?;
                earlier = carried.take();
            }
            Ok(())
        })
    }
}
