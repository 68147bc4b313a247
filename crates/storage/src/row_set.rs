//! Some rows of some segments.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dorsal_model::PartitionKey;
use roaring::RoaringBitmap;

use crate::{FileId, Segment};

/// No segment in it has an empty set of positions.
#[derive(Clone, Debug, Default)]
pub struct RowSet(BTreeMap<FileId, (Arc<Segment>, RoaringBitmap)>);

impl RowSet {
    /// All rows of the segments that have not been deleted.
    pub fn of_all<'a>(segments: impl IntoIterator<Item = &'a Arc<Segment>>) -> Self {
        let mut rows = Self::default();
        segments.into_iter().for_each(|segment| rows.add(segment, segment.live_positions()));
        rows
    }

    fn positions_mut(&mut self, segment: &Arc<Segment>) -> &mut RoaringBitmap {
        &mut self.0.entry(segment.file.id).or_insert_with(|| (segment.clone(), RoaringBitmap::new())).1
    }

    /// Returns whether the row is new to the set.
    pub fn insert(&mut self, segment: &Arc<Segment>, position: u32) -> bool {
        self.positions_mut(segment).insert(position)
    }

    pub fn add(&mut self, segment: &Arc<Segment>, positions: RoaringBitmap) {
        if !positions.is_empty() {
            *self.positions_mut(segment) |= positions;
        }
    }

    pub fn append(&mut self, other: Self) {
        other.0.into_values().for_each(|(segment, positions)| self.add(&segment, positions));
    }

    pub fn of(&self, segment: &Segment) -> Option<&RoaringBitmap> {
        self.0.get(&segment.file.id).map(|(_, positions)| positions)
    }

    /// Takes out the rows of the segment's file. They come with the entry that the file had when they were added.
    pub fn take(&mut self, segment: &Segment) -> Option<(Arc<Segment>, RoaringBitmap)> {
        self.0.remove(&segment.file.id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Arc<Segment>, &RoaringBitmap)> {
        self.0.values().map(|(segment, positions)| (segment, positions))
    }

    pub fn partitions(&self) -> BTreeSet<&PartitionKey> {
        self.iter().map(|(segment, _)| &segment.partition).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> u64 {
        self.iter().map(|(_, positions)| positions.len()).sum()
    }
}
