//! Segments by their partition. A clone is cheap.

use std::ops::Deref;
use std::sync::Arc;

use dorsal_model::PartitionKey;
use rpds::{RedBlackTreeMapSync as Map, VectorSync};
use serde::{Deserialize, Serialize};

use crate::{Segment, TableChange};

/// A partition's segments, in the order in which their rows arrived.
pub type Partition = VectorSync<Arc<Segment>>;

/// Segments by partition key. No partition is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Vec<Arc<Segment>>", from = "Vec<Arc<Segment>>")]
pub struct Partitions(Map<PartitionKey, Partition>);

impl Partitions {
    pub fn segments(&self) -> impl Iterator<Item = &Arc<Segment>> {
        self.0.values().flatten()
    }

    /// The segments of one partition, if it has any.
    pub fn of(&self, key: &PartitionKey) -> impl Iterator<Item = &Arc<Segment>> + use<'_> {
        self.0.get(key).into_iter().flatten()
    }

    pub fn map(&self, change: impl Fn(&Arc<Segment>) -> Arc<Segment>) -> Self {
        Self(
            self.0
                .iter()
                .map(|(key, segments)| (key.clone(), segments.iter().map(&change).collect()))
                .collect(),
        )
    }

    /// Replaces one partition. With no segments, it removes the partition.
    pub(crate) fn set(&mut self, key: &PartitionKey, segments: Partition) {
        if segments.is_empty() {
            self.0.remove_mut(key);
        } else {
            self.0.insert_mut(key.clone(), segments);
        }
    }

    /// The partitions that `other` lacks, or has with other segments.
    pub(crate) fn unlike<'a>(
        &'a self,
        other: &'a Self,
    ) -> impl Iterator<Item = (&'a PartitionKey, &'a Partition)> {
        self.0.iter().filter(|(key, segments)| other.0.get(key) != Some(segments))
    }

    /// Appends each segment to its partition.
    pub fn extend<'a>(&mut self, segments: impl IntoIterator<Item = &'a Arc<Segment>>) {
        for segment in segments {
            let earlier = self.0.get(&segment.partition).cloned().unwrap_or_default();
            self.0.insert_mut(segment.partition.clone(), earlier.push_back(segment.clone()));
        }
    }

    pub fn change(&mut self, change: &TableChange) {
        let mut unplaced = change.added_by_id();
        for key in change.shrunk_partitions() {
            let left: Partition = (self.of(key))
                .filter_map(|segment| match change.removed.contains_key(&segment.file.id) {
                    true => unplaced.remove(change.successors.get(&segment.file.id)?),
                    false if let Some(rows) = change.deleted.get(&segment.file.id) => {
                        Some(segment.without(&rows.positions))
                    }
                    false => Some(segment.clone()),
                })
                .collect();
            self.set(key, left);
        }
        self.extend(change.added.iter().filter(|segment| unplaced.contains_key(&segment.file.id)));
    }
}

impl Deref for Partitions {
    type Target = Map<PartitionKey, Partition>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl From<Vec<Arc<Segment>>> for Partitions {
    fn from(segments: Vec<Arc<Segment>>) -> Self {
        let mut partitions = Self::default();
        partitions.extend(&segments);
        partitions
    }
}

impl From<Partitions> for Vec<Arc<Segment>> {
    fn from(partitions: Partitions) -> Self {
        partitions.segments().cloned().collect()
    }
}
