//! One batch of a stream that has the mode `Update` and no windows, up to its commit. It must be polled on the job's threads.
//!
//! Each output row is traced to one source row. So the batch deletes the output of the removed rows, and computes that of
//! the added ones.

use std::sync::Arc;

use dorsal_error::Result;
use dorsal_model::Scalar;
use dorsal_storage::{Segment, StoredStream, StreamBatch, TraceStats};
use roaring::RoaringTreemap;

use super::query::StreamQuery;
use super::scope::Scope;
use crate::transaction::Transaction;

pub(super) async fn run(
    query: &StreamQuery,
    transaction: &Arc<Transaction>,
    stored: StoredStream,
    most_rows: u64,
) -> Result<StreamBatch> {
    let (mut changes, mut rows) = (Vec::new(), 0);
    for change in stored.unread.iter() {
        if rows >= most_rows && !stored.is_rebuilding {
            break;
        }
        rows += change.rows();
        changes.push(change);
    }
    // Going backwards, `removed` has the ids of the rows that later changes removed.
    let (finder, mut removed, mut added) = (&transaction.finder, RoaringTreemap::new(), Vec::new());
    for change in changes.iter().rev() {
        for segment in change.added.iter().rev() {
            let mut gone = ids_within(&removed, segment);
            added.push(segment.without(&finder.take_positions(segment, &mut gone).await?));
        }
        removed |= finder.live_ids(&change.removed).await?;
    }
    added.retain(|segment| segment.live_rows() > 0);
    added.reverse();

    let (writer, mut replaces_from) = (query.writer(transaction)?, None);
    if stored.is_rebuilding {
        // Up to the last id that has expired, only the rows that are still there can be computed again.
        let source = transaction.snapshot().table(&query.spec.definition.table);
        let expired = source.and_then(|source| source.expired.as_ref()?.row_id);
        let is_old =
            |segment: &&Arc<Segment>| segment.id_range().is_some_and(|ids| Some(*ids.start()) <= expired);
        removed |= finder.live_ids(&added.iter().filter(is_old).cloned().collect::<Vec<_>>()).await?;
        replaces_from = Some(expired.map_or(i64::MIN, |id| id.cast_signed() + 1).max(writer.floor));
    }
    let removed = Arc::new(removed);
    let may_be_stale = |stats: &TraceStats| match stats.traces.range {
        Some((Scalar::Int(least), Scalar::Int(greatest))) => {
            replaces_from.is_some() || removed.range_cardinality(least as u64..=greatest as u64) > 0
        }
        _ => false,
    };
    let ids = removed.clone();
    let is_stale =
        move |id: i64| replaces_from.is_some_and(|from| id >= from) || ids.contains(id.cast_unsigned());
    query.output(transaction).delete(writer.id, may_be_stale, move |id, _, _| Ok(is_stale(id))).await?;
    let written_rows = query.write(transaction, added.into(), &Scope::default()).await?;
    Ok(StreamBatch {
        version: stored.version,
        appends: changes.len(),
        written_rows,
        ..StreamBatch::default()
    })
}

fn ids_within(ids: &RoaringTreemap, segment: &Segment) -> RoaringTreemap {
    let mut range = RoaringTreemap::new();
    segment.id_range().into_iter().for_each(|own| _ = range.insert_range(own));
    range & ids
}
