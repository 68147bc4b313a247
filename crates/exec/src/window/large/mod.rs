//! Evaluates window functions over one partition that does not fit in memory.
//!
//! The partition is on disk whole, and again for each call with only the columns that the call reads. Each call then
//! takes one of three ways:
//!
//! - An aggregate over the whole partition reads all rows once, and has one value.
//! - A rank needs only the `peers` at the edges of each chunk.
//! - Any other call runs in memory on one *slab* of chunks at a time, with enough of its neighbours for every frame. A
//!   frame with an unbounded end gets a `digest` of all the rows beyond.

mod digest;
mod peers;
mod slabs;

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::exec_err;
use datafusion::error::Result;
use datafusion::logical_expr::EmitTo;
use dorsal_vector::{CHUNK_BYTES, Chunk, Vector};

use self::slabs::Slabs;
use super::block::{Evaluator, Stretches};
use super::calls::{Way, WindowCall};
use super::frames::is_whole;
use super::picks::{Count, Counts};
use super::ranks;
use crate::aggregate::Call;
use crate::formula::Formulas;
use crate::groups::Groups;
use crate::operator::Needed;
use crate::spill::{Resources, Spool, Spooled};
use crate::{Chunks, pace};

const PURPOSE: &str = "the frames of a window function";

pub(super) struct LargePartition {
    whole: Spool,
    narrow: HashMap<Needed, Spool>,
}

impl LargePartition {
    pub fn new(calls: &[Arc<WindowCall>], resources: &Resources) -> Result<Self> {
        let narrow = calls.iter().map(|call| Ok((call.needed.clone(), Spool::on_disk(resources)?)));
        Ok(Self { whole: Spool::on_disk(resources)?, narrow: narrow.collect::<Result<_>>()? })
    }

    pub fn push(&mut self, chunk: Chunk) -> Result<()> {
        if chunk.rows > 0 {
            for (needed, spool) in &mut self.narrow {
                spool.push(needed.keep(chunk.clone()))?;
            }
            self.whole.push(chunk)?;
        }
        pace::pause()
    }

    /// Returns the partition's rows, and an evaluator for each call. A range of rows must not span two chunks.
    pub fn start(
        mut self,
        calls: &[Arc<WindowCall>],
        order_by: &Formulas,
        resources: &Resources,
    ) -> Result<(Chunks, Vec<Evaluator>)> {
        let narrow: HashMap<_, _> =
            self.narrow.iter_mut().map(|(needed, spool)| (needed, spool.take())).collect();
        let whole = self.whole.take();
        let Ok(rows) = u32::try_from(whole.rows()) else {
            return exec_err!("one partition of a window may have {} rows at most", u32::MAX);
        };
        let bounds = || Stretches::new(vec![0, rows]);
        let start = |call: &Arc<WindowCall>| {
            let narrow = narrow[&call.needed].clone();
            match &call.way {
                Way::Rank(rank) if rank.needs_peers() => peers::ranks(*rank, narrow, order_by.clone()),
                Way::Rank(rank) => Ok(rank.among(bounds(), bounds(), 0)),
                Way::Tile(Count::Constant(tiles)) => Ok(ranks::tiles(Counts::Constant(*tiles), bounds())),
                Way::Aggregate(aggregate) if is_whole(&call.over) => total(aggregate, &narrow, resources),
                _ => {
                    Slabs::start(call.clone(), narrow, order_by.clone(), CHUNK_BYTES / calls.len(), resources)
                }
            }
        };
        Ok((whole.read(), calls.iter().map(start).collect::<Result<_>>()?))
    }
}

fn total(call: &Call, rows: &Spooled, resources: &Resources) -> Result<Evaluator> {
    let (mut tally, memory) = (call.function.start()?, resources.reserve(PURPOSE));
    for block in &rows.0 {
        pace::pause()?;
        let (arguments, counted) = call.inputs.evaluate(&block.read()?)?;
        call.function.update(&mut tally, &arguments, &Groups::one(0, block.rows), counted)?;
        memory.try_resize(tally.size() * 2)?;
    }
    let value = tally.evaluate(EmitTo::All)?;
    Ok(Box::new(move |rows| Ok(Vector::constant(value.clone(), rows.len()))))
}

/// The number of rows before each chunk, followed by the number of all rows.
fn offsets(rows: &Spooled) -> Vec<usize> {
    let ends = rows.0.iter().scan(0, |end, block| {
        *end += block.rows;
        Some(*end)
    });
    [0].into_iter().chain(ends).collect()
}
