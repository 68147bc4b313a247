//! Drops rows that cannot be among the first few of their key, as in "the latest row of each symbol".
//!
//! The operator remembers each key's best values so far, and passes on the rows that are at least as good. Where the
//! values ascend, it looks only at the ends of each key's rows.

use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use arrow::datatypes::FieldRef;
use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use dorsal_vector::{Chunk, Index, Joint, ordinals, run_ranges};
use futures::TryStreamExt;
use itertools::Itertools;

use crate::aggregate::Grouping;
use crate::chunks::generate;
use crate::formula::{Formula, Formulas};
use crate::operator::{Operator, Run};
use crate::{Chunks, Leading, Pipeline};

/// With more than this, the operator forgets all keys, which only makes it drop fewer rows.
const MOST_BYTES: usize = 16 << 20;

pub(crate) struct LeadingRows {
    input: Pipeline,
    keys: Formulas,
    value: Formula,
    counted: Option<Formula>,
    plan: Leading,
}

struct Leaders {
    grouping: Grouping,
    /// For each key, its best distinct scores from the best down. `i64::MIN` fills the places that are still free.
    scores: Vec<i64>,
}

impl LeadingRows {
    pub fn new(input: Pipeline, plan: &Leading, fields: &[FieldRef]) -> Result<Self> {
        Ok(Self {
            input,
            keys: Formulas::new(&plan.keys, fields)?,
            value: Formula::new(&plan.value.0, fields)?,
            counted: plan.counted.as_ref().map(|term| Formula::condition(&term.0, fields)).transpose()?,
            plan: plan.clone(),
        })
    }

    fn start(&self) -> Result<Leaders> {
        Ok(Leaders { grouping: Grouping::new(&self.keys)?, scores: Vec::new() })
    }

    /// Notes the chunk's values, and returns which rows may be among the leaders. Noting a row twice changes nothing.
    fn admit(&self, chunk: &Chunk, Leaders { grouping, scores }: &mut Leaders) -> Result<BooleanBuffer> {
        let (groups, places) = (grouping.assign(self.keys.evaluate(chunk)?, chunk.rows)?, self.plan.count);
        scores.resize(groups.total * places, i64::MIN);
        let (groups, values) = (groups.by_row(), self.value.evaluate(chunk)?);
        let ordinals =
            ordinals(&values.flat()?).ok_or_else(|| internal_datafusion_err!("a value has no order"))?;
        let flip = if self.plan.is_greatest { 0 } else { !0 };
        let note = |row: usize| {
            let (score, best) = (ordinals[row] ^ flip, &mut scores[groups[row] * places..][..places]);
            if score > best[places - 1] && !best.contains(&score) {
                let place = best.partition_point(|&better| better > score);
                best.copy_within(place..places - 1, place + 1);
                best[place] = score;
            }
        };
        let condition = self.counted.as_ref().map(|condition| condition.evaluate(chunk)).transpose()?;
        let holds = condition.map(|condition| condition.index().spread_bits(condition.truth()));
        match holds.into_iter().chain(values.validity()).reduce(|all, one| &all & &one) {
            Some(counted) => counted.set_indices().for_each(note),
            // Times mostly ascend, so the last rows raise the bar at once.
            None => (0..chunk.rows).rev().for_each(note),
        }
        let leads = |row: usize| ordinals[row] ^ flip >= scores[(groups[row] + 1) * places - 1];
        let leading = BooleanBuffer::collect_bool(chunk.rows, leads);
        Ok(values.validity().map_or(leading.clone(), |valid| &leading | &!&valid))
    }

    /// Divides the chunk into ranges that each have one key and ascending values, if the encodings show such ranges.
    fn ascending_ranges(&self, chunk: &Chunk) -> Result<Option<Vec<Range<usize>>>> {
        let Some(stretches) = self.value.rises_with().and_then(|at| chunk.columns[at].stretches()) else {
            return Ok(None);
        };
        let keys = self.keys.evaluate(chunk)?;
        if !keys.iter().all(|key| matches!(key.index(), Index::Runs(_))) {
            return Ok(None);
        }
        let Index::Runs(runs) = Joint::of(&keys, chunk.rows)?.index else { return Ok(None) };
        let ends: Vec<_> = stretches.iter().merge(runs.iter()).copied().dedup().collect();
        Ok(Some(run_ranges(&ends).collect()))
    }

    /// Looks at ever more rows at the best end of each range, until the innermost of them is no leader.
    fn leaders_at_ends(&self, chunk: &Chunk, leaders: &mut Leaders) -> Result<Option<Chunk>> {
        let Some(ranges) = self.ascending_ranges(chunk)? else { return Ok(None) };
        let mut reach = self.plan.count + 1;
        while reach * ranges.len() * 2 < chunk.rows {
            let (mut rows, mut innermost) = (Vec::new(), Vec::new());
            for range in &ranges {
                let count = reach.min(range.len());
                let (first, inner) = match self.plan.is_greatest {
                    true => (range.end - count, rows.len()),
                    false => (range.start, rows.len() + count - 1),
                };
                innermost.extend((count < range.len()).then_some(inner));
                rows.extend(first as u32..(first + count) as u32);
            }
            let ends = chunk.take(&rows.into())?;
            let leading = self.admit(&ends, leaders)?;
            if !innermost.into_iter().any(|row| leading.value(row)) {
                return Ok(Some(ends.filter(&leading)?));
            }
            reach *= 8;
        }
        Ok(None)
    }
}

impl Operator for LeadingRows {
    fn run(self: Arc<Self>, run: Run) -> Chunks {
        generate(move |mut output| async move {
            let (mut chunks, mut leaders) = (self.input.start(&run), self.start()?);
            let memory = run.resources.reserve_spillable("the first rows of each key");
            while let Some(chunk) = chunks.try_next().await? {
                let kept = match self.leaders_at_ends(&chunk, &mut leaders)? {
                    Some(kept) => kept,
                    None if self.plan.only_at_ends => chunk,
                    None => chunk.filter(&self.admit(&chunk, &mut leaders)?)?,
                };
                let bytes = leaders.grouping.bytes() + leaders.scores.capacity() * size_of::<i64>();
                if bytes > MOST_BYTES || memory.try_resize(bytes).is_err() {
                    leaders = self.start()?;
                    memory.free();
                }
                output.emit(kept).await;
            }
            Ok(())
        })
    }
}
