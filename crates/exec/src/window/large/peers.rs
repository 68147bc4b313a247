//! Ranks in a large partition. A peer group may span any number of chunks, so a first pass finds where groups begin.

use datafusion::error::Result;
use dorsal_vector::Chunk;

use super::offsets;
use crate::formula::Formulas;
use crate::pace;
use crate::spill::Spooled;
use crate::window::block::{Evaluator, Stretches, starts_after};
use crate::window::ranks::Rank;

/// Reads chunks in order, and gives the rows of each that begin a peer group, counted from the partition's start.
fn peer_starts(rows: Spooled, order_by: Formulas) -> impl Iterator<Item = Result<Vec<u32>>> + Send {
    let mut last = None;
    offsets(&rows).into_iter().zip(rows.0).map(move |(offset, block)| {
        pace::pause()?;
        let keys = Chunk { columns: order_by.evaluate(&block.read()?)?, rows: block.rows };
        Ok(starts_after(&keys, &mut last)?.into_iter().map(|start| offset as u32 + start).collect())
    })
}

pub(super) fn ranks(rank: Rank, rows: Spooled, order_by: Formulas) -> Result<Evaluator> {
    let (offsets, total) = (offsets(&rows), rows.rows() as u32);
    let firsts = peer_starts(rows.clone(), order_by.clone()).map(|starts| Ok(starts?.first().copied()));
    let firsts: Vec<_> = firsts.filter_map(Result::transpose).collect::<Result<_>>()?;
    let mut chunks = peer_starts(rows, order_by).zip(offsets.into_iter().skip(1));
    // The start of the peer group that is open at the end of the current chunk, and the number of groups before it.
    let (mut open, mut earlier_peers) = (None, 0);
    let mut current = None::<(Evaluator, usize)>;
    Ok(Box::new(move |rows| {
        if current.as_ref().is_none_or(|(_, end)| rows.start >= *end) {
            let (starts, end) = chunks.next().expect("the rows are within the partition");
            let mut bounds: Vec<_> = open.into_iter().chain(starts?).collect();
            let before = earlier_peers;
            (open, earlier_peers) = (bounds.last().copied(), before + bounds.len() - 1);
            let later = firsts.partition_point(|&first| (first as usize) < end);
            bounds.push(firsts.get(later).copied().unwrap_or(total));
            current = Some((rank.among(Stretches::new(vec![0, total]), Stretches::new(bounds), before), end));
        }
        current.as_mut().expect("it has just been set").0(rows)
    }))
}
