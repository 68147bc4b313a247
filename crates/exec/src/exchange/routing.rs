//! Finds the partition of each row.

use std::hash::BuildHasher;

use arrow::datatypes::FieldRef;
use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use dorsal_storage::Layout;
use dorsal_vector::Chunk;
use foldhash::quality::FixedState;
use futures::TryStreamExt;

use super::partitioned::Partitioned;
use super::ranges::Bounds;
use super::writer::Writer;
use crate::formula::Formulas;
use crate::functions::assignment::{Fit, convert};
use crate::spill::{Resources, partitions_by_hash};
use crate::{Chunks, Routing};

/// It differs from the seeds with which operators spill, or the rows of one partition would all spill together.
const SEED: u64 = 0xe8c4;

/// A [`Routing`] that is ready to run.
pub struct Router(Way);

enum Way {
    Together,
    Hash(Formulas, u32),
    Range(Bounds),
    Table(Layout, u32),
}

impl Router {
    /// `bounds` are those of a routing by range.
    pub fn new(routing: &Routing, fields: &[FieldRef], bounds: &[Chunk]) -> Result<Self> {
        Ok(Self(match routing {
            Routing::Any => Way::Together,
            Routing::Hash { keys, partitions } => Way::Hash(Formulas::new(keys, fields)?, *partitions),
            Routing::Range(_) if bounds.is_empty() => Way::Together,
            Routing::Range(orders) => Way::Range(Bounds::new(orders, fields, bounds)?),
            Routing::Table { definition, .. } if definition.partition_by.is_empty() => Way::Together,
            Routing::Table { definition, partitions } => {
                let layout =
                    Layout::new(definition.clone()).map_err(|cause| internal_datafusion_err!("{cause}"))?;
                Way::Table(layout, *partitions)
            }
        }))
    }

    /// Reads all the rows, and keeps them in the memory or the spill space of `kept`.
    pub async fn deal(
        &self,
        mut chunks: Chunks,
        working: &Resources,
        kept: &Resources,
    ) -> Result<Partitioned> {
        let mut writer = Writer::new(working, kept);
        while let Some(chunk) = chunks.try_next().await? {
            let partitions = match &self.0 {
                Way::Together => {
                    writer.push_whole(chunk)?;
                    continue;
                }
                Way::Hash(keys, count) => {
                    partitions_by_hash(&keys.evaluate(&chunk)?, chunk.rows, SEED, *count)?
                }
                Way::Range(bounds) => bounds.partitions(&chunk)?,
                Way::Table(layout, count) => by_table(&chunk, layout, *count)?,
            };
            writer.push(chunk, partitions)?;
        }
        writer.finish()
    }
}

/// If the table would refuse a row, the whole chunk goes to one writer, which then names the row.
fn by_table(chunk: &Chunk, layout: &Layout, count: u32) -> Result<Vec<u32>> {
    let (mut partitions, mut columns) = (vec![0; chunk.rows], Vec::new());
    for (column, field) in chunk.columns.iter().zip(layout.schema().fields()) {
        let Ok(converted) = convert(&column.flat()?, field, Fit::Rounded) else { return Ok(partitions) };
        columns.push(converted);
    }
    for (key, rows) in layout.split(&columns).into_iter().flatten() {
        let partition = (FixedState::with_seed(SEED).hash_one(key) % u64::from(count)) as u32;
        rows.into_iter().for_each(|row| partitions[row as usize] = partition);
    }
    Ok(partitions)
}
