//! Follows rows into the segments that have taken the place of theirs.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Field, Int64Type, Schema, UInt64Type};
use dorsal_error::{FailureKind, Result};
use dorsal_sql::{ROW_ID, ROW_NUMBER};
use dorsal_storage::{Partitions, RowSet, Segment};
use futures::TryStreamExt;
use roaring::{RoaringBitmap, RoaringTreemap};

use super::RowFinder;

/// What has become of some rows.
#[derive(Default)]
pub(crate) struct Followed {
    /// Where those that are still in the table are now.
    pub found: RowSet,
    /// Those that have been deleted from a segment that is still there.
    deleted: RowSet,
    /// The ids of the other rows that have gone.
    vanished: RoaringTreemap,
}

impl Followed {
    pub fn has_lost_rows(&self) -> bool {
        !self.deleted.is_empty() || !self.vanished.is_empty()
    }
}

impl RowFinder {
    /// Finds `rows` among the segments `now`. It reads files only for the rows whose segments have been rewritten.
    pub async fn follow(&self, mut rows: RowSet, now: &Partitions) -> Result<Followed> {
        let mut followed = Followed::default();
        let partitions: Vec<_> = rows.partitions().into_iter().cloned().collect();
        let segments = || partitions.iter().flat_map(|partition| now.of(partition));
        for segment in segments() {
            let Some((before, positions)) = rows.take(segment) else { continue };
            followed.deleted.add(&before, &positions & &*segment.deleted);
            followed.found.add(segment, positions - &*segment.deleted);
        }
        for partition in rows.partitions() {
            let moved = rows.iter().filter(|(segment, _)| segment.partition == *partition);
            let mut ids = self.ids(moved).await?;
            for segment in now.of(partition) {
                followed.found.add(segment, self.take_positions(segment, &mut ids).await?);
            }
            followed.vanished |= ids;
        }
        Ok(followed)
    }

    /// The positions in `segment` of the rows that have been lost.
    pub async fn lost_positions(&self, followed: &Followed, segment: &Arc<Segment>) -> Result<RoaringBitmap> {
        let mut ids = self.ids(followed.deleted.iter()).await? | &followed.vanished;
        self.take_positions(segment, &mut ids).await
    }

    /// The same rows, with the hidden ones marked as deleted, as a table's present segments must have them.
    pub async fn without_hidden(&self, segment: &Arc<Segment>) -> Result<Arc<Segment>> {
        if segment.hidden.is_none() {
            return Ok(segment.clone());
        }
        let shown =
            self.fold(segment, RoaringBitmap::new(), |shown, position, _| _ = shown.insert(position)).await?;
        Ok(Segment { hidden: None, ..Segment::clone(segment) }.only(&shown))
    }

    /// The ids of the segments' live rows.
    pub async fn live_ids(&self, segments: &[Arc<Segment>]) -> Result<RoaringTreemap> {
        let mut all = RoaringTreemap::new();
        for segment in segments {
            all = self.fold(segment, all, |ids, _, id| _ = ids.insert(id)).await?;
        }
        Ok(all)
    }

    async fn ids(
        &self,
        rows: impl Iterator<Item = (&Arc<Segment>, &RoaringBitmap)>,
    ) -> Result<RoaringTreemap> {
        let mut all = RoaringTreemap::new();
        for (segment, positions) in rows.collect::<Vec<_>>() {
            if segment.row_ids.is_none() {
                return Err(FailureKind::Conflict.because("the rows were rewritten before they had ids"));
            }
            let positions = positions.clone();
            let add = move |ids: &mut RoaringTreemap, position, id| {
                _ = positions.contains(position) && ids.insert(id)
            };
            all = self.fold(segment, all, add).await?;
        }
        Ok(all)
    }

    /// Finds the segment's live rows that have one of `ids`, and takes those out of `ids`.
    pub async fn take_positions(
        &self,
        segment: &Arc<Segment>,
        ids: &mut RoaringTreemap,
    ) -> Result<RoaringBitmap> {
        let before = |id: u64| id.checked_sub(1).map_or(0, |last| ids.rank(last));
        if segment.id_range().is_none_or(|range| ids.rank(*range.end()) == before(*range.start())) {
            return Ok(RoaringBitmap::new());
        }
        let take = |(ids, positions): &mut (RoaringTreemap, RoaringBitmap), position, id| {
            _ = ids.remove(id) && positions.insert(position)
        };
        let positions;
        (*ids, positions) = self.fold(segment, (std::mem::take(ids), RoaringBitmap::new()), take).await?;
        Ok(positions)
    }

    /// Visits the position and the id of each live row.
    async fn fold<T: Send + 'static>(
        &self,
        segment: &Arc<Segment>,
        mut state: T,
        visit: impl Fn(&mut T, u32, u64) + Send + 'static,
    ) -> Result<T> {
        let fields = [("position", DataType::UInt64), ("id", DataType::Int64)];
        let schema = Arc::new(Schema::new(fields.map(|(name, of)| Field::new(name, of, false)).to_vec()));
        let mut chunks = self.segments.read(
            self.threads.clone(),
            std::slice::from_ref(segment),
            vec![ROW_NUMBER, ROW_ID],
            &schema,
        );
        let visit_all = async move {
            while let Some(chunk) = chunks.try_next().await? {
                let (positions, ids) = (chunk.columns[0].flat()?, chunk.columns[1].flat()?);
                let positions = positions.as_primitive::<UInt64Type>().values();
                for (&position, &id) in positions.iter().zip(ids.as_primitive::<Int64Type>().values()) {
                    visit(&mut state, position as u32, id.cast_unsigned());
                }
            }
            Ok(state)
        };
        self.threads.run(visit_all).await
    }
}
