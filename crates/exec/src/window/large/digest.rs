//! A small stand-in for each chunk of a large partition, which gives one call the same results as the chunk would
//! wherever a frame covers the whole chunk.

use std::ops::Range;

use arrow::array::{ArrayRef, UInt32Array};
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::logical_expr::EmitTo;
use dorsal_vector::Chunk;

use crate::aggregate::Call;
use crate::chunks::concat;
use crate::functions::Kernel;
use crate::groups::Groups;
use crate::pace;
use crate::spill::Spooled;
use crate::window::calls::{Way, WindowCall};
use crate::window::picks::{self, Count};

pub(super) enum Digest {
    /// An aggregate's state for each chunk.
    States(Vec<ArrayRef>),
    /// The few rows of each chunk that the call could pick, and the number of such rows before each chunk.
    Rows(Chunk, Vec<usize>),
}

impl Digest {
    /// `None` if nothing smaller than the rows themselves would do.
    pub fn of(call: &WindowCall, rows: &Spooled, memory: &MemoryReservation) -> Result<Option<Self>> {
        let chunks = rows.0.iter().map(|block| pace::pause().and_then(|()| block.read()));
        let pick = |choose: &dyn Fn(&Chunk) -> Result<Vec<u32>>| {
            let (mut parts, mut offsets) = (Vec::new(), vec![0]);
            for chunk in chunks.clone() {
                let chunk = chunk?;
                let part = chunk.take(&UInt32Array::from(choose(&chunk)?))?;
                // A slab copies the digest.
                memory.try_grow(part.flat_bytes() * 3)?;
                offsets.push(offsets[parts.len()] + part.rows);
                parts.push(part);
            }
            Ok(Some(Self::Rows(concat(parts)?, offsets)))
        };
        match &call.way {
            Way::Nth(value, Count::Constant(n)) | Way::Shift { value, distance: Count::Constant(n), .. } => {
                pick(&|chunk| {
                    let valid = value.evaluate(chunk)?.validity().filter(|_| call.skips_nulls());
                    let mut rows: Vec<_> = valid.map_or_else(
                        || (0..chunk.rows as u32).collect(),
                        |valid| valid.set_indices_u32().collect(),
                    );
                    let n = (n.unsigned_abs() as usize).min(rows.len());
                    rows.drain(n..n.max(rows.len() - n));
                    Ok(rows)
                })
            }
            Way::Extreme(inputs, is_least) => pick(&|chunk| {
                let (arguments, counted) = inputs.evaluate(chunk)?;
                Ok(picks::extreme_row(&arguments, counted, *is_least)?.into_iter().collect())
            }),
            Way::Aggregate(call)
                if let Some(mut kernel) = call.function.frame_kernel().filter(|kernel| !kernel.grows()) =>
            {
                for (at, chunk) in chunks.enumerate() {
                    let chunk = chunk?;
                    let (arguments, counted) = call.inputs.evaluate(&chunk)?;
                    kernel.update(&arguments, &Groups::one(at, chunk.rows), counted)?;
                }
                kernel.state(EmitTo::All).map(|states| Some(Self::States(states)))
            }
            _ => Ok(None),
        }
    }

    /// The rows that stand in for these chunks.
    pub fn rows(&self, chunks: Range<usize>) -> Option<Chunk> {
        let Self::Rows(rows, offsets) = self else { return None };
        Some(rows.slice(offsets[chunks.start]..offsets[chunks.end]))
    }

    /// A kernel that adds the chunks before and after to every frame.
    pub fn kernel(&self, call: &Call, outside: &[Range<usize>; 2]) -> Result<Option<Box<dyn Kernel>>> {
        let (Self::States(states), Some(mut kernel)) = (self, call.function.frame_kernel()) else {
            return Ok(None);
        };
        for (group, chunks) in outside.iter().enumerate() {
            let states: Vec<_> = states.iter().map(|state| state.slice(chunks.start, chunks.len())).collect();
            kernel.merge_batch(&states, &vec![group; chunks.len()], 2)?;
        }
        Ok(Some(kernel))
    }
}
