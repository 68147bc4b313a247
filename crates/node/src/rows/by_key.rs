//! Finds the rows that have the same key as a job's new rows.
//!
//! The new rows' keys go into a hash table. It is probed with the segments whose ranges overlap theirs in every column
//! of the key. So a write costs little if the key has a time or a counter in it.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Field, Schema, UInt64Type};
use dorsal_error::Result;
use dorsal_model::PartitionKey;
use dorsal_sql::ROW_NUMBER;
use dorsal_storage::{KeyIndex, Layout, RowSet, Segment};
use dorsal_vector::{Chunk, Vector};
use futures::{Stream, TryStreamExt};

use super::RowFinder;

#[derive(Default)]
pub(crate) struct Collisions {
    /// The new rows whose key a new row in an earlier segment has.
    pub repeated: RowSet,
    /// The new rows whose key an old row has, and those old rows.
    pub new: RowSet,
    pub old: RowSet,
}

impl Collisions {
    pub fn is_empty(&self) -> bool {
        self.repeated.is_empty() && self.new.is_empty()
    }
}

/// The segments of one partition that may share a key.
struct Suspects {
    new: Vec<Arc<Segment>>,
    old: Vec<Arc<Segment>>,
}

impl RowFinder {
    /// No segment may have a key twice. `old` gives a partition's other segments.
    pub async fn collisions(
        &self,
        layout: &Arc<Layout>,
        new: Vec<Arc<Segment>>,
        old: impl Fn(&PartitionKey) -> Vec<Arc<Segment>>,
    ) -> Result<Collisions> {
        let suspects =
            by_partition(new).map(|(partition, new)| Suspects::among(new, old(&partition), layout));
        self.search_all(layout, suspects.filter(|suspects| !suspects.new.is_empty()).collect()).await
    }

    /// Whether a new row has the key of any other row, also within its own segment.
    pub async fn has_equal_keys(
        &self,
        layout: &Arc<Layout>,
        new: Vec<Arc<Segment>>,
        old: impl Fn(&PartitionKey) -> Vec<Arc<Segment>>,
    ) -> Result<bool> {
        let suspects = by_partition(new).map(|(partition, new)| Suspects { new, old: old(&partition) });
        Ok(!self.search_all(layout, suspects.collect()).await?.is_empty())
    }

    async fn search_all(&self, layout: &Arc<Layout>, suspects: Vec<Suspects>) -> Result<Collisions> {
        if suspects.is_empty() {
            return Ok(Collisions::default());
        }
        let (finder, layout) = (self.clone(), layout.clone());
        let search = async move {
            let mut found = Collisions::default();
            for suspects in suspects {
                finder.search(&layout, suspects, &mut found).await?;
            }
            Ok(found)
        };
        self.threads.run(search).await
    }

    /// Indexes as many of the new segments at a time as the job's memory allows.
    async fn search(
        &self,
        layout: &Layout,
        Suspects { new, old }: Suspects,
        found: &mut Collisions,
    ) -> Result<()> {
        let mut left = &new[..];
        while !left.is_empty() {
            let memory = self.threads.resources.reserve_spillable("the keys of the new rows");
            // The segment and the position of each row in the index.
            let (mut index, mut places, mut count) = (KeyIndex::new(layout)?, Vec::new(), 0);
            for segment in left {
                let mut chunks = self.keys(layout, segment);
                while let Some((keys, positions)) = chunks.try_next().await? {
                    places.extend(positions.into_iter().map(|position| (count, position)));
                    let keys = keys.columns.iter().map(Vector::flat).collect::<Result<Vec<_>, _>>()?;
                    for row in index.insert(&keys)? {
                        found.repeated.insert(segment, places[row as usize].1);
                    }
                }
                count += 1;
                let bytes = index.bytes() + size_of_val(&places[..]);
                // The next segment may double the index.
                if memory.try_resize(bytes * 2).is_err() {
                    memory.resize(bytes);
                    break;
                }
            }
            let (indexed, later) = left.split_at(count as usize);
            let probed =
                later.iter().map(|segment| (segment, true)).chain(old.iter().map(|segment| (segment, false)));
            for (segment, is_new) in probed.collect::<Vec<_>>() {
                if !overlaps_any(segment, indexed, layout) {
                    continue;
                }
                let mut chunks = self.keys(layout, segment);
                while let Some((keys, positions)) = chunks.try_next().await? {
                    for (at, row) in index.find(&keys)? {
                        let (position, (own_segment, own_position)): (_, (u32, _)) =
                            (positions[at as usize], places[row as usize]);
                        if is_new {
                            found.repeated.insert(segment, position);
                        } else {
                            found.old.insert(segment, position);
                            found.new.insert(&indexed[own_segment as usize], own_position);
                        }
                    }
                }
            }
            left = later;
        }
        Ok(())
    }

    /// The key columns of the segment's live rows, with the rows' positions.
    fn keys(
        &self,
        layout: &Layout,
        segment: &Arc<Segment>,
    ) -> impl Stream<Item = Result<(Chunk, Vec<u32>)>> + Unpin + use<> {
        let columns = layout.key_columns().iter().copied().chain([ROW_NUMBER]).collect();
        let fields = layout.key_columns().iter().map(|&at| layout.schema().field(at).clone());
        let fields: Vec<_> = fields.chain([Field::new("position", DataType::UInt64, false)]).collect();
        let chunks = self.segments.read(
            self.threads.clone(),
            std::slice::from_ref(segment),
            columns,
            &Arc::new(Schema::new(fields)),
        );
        chunks.err_into().and_then(|keys| std::future::ready(split_positions(keys)))
    }
}

fn by_partition(segments: Vec<Arc<Segment>>) -> impl Iterator<Item = (PartitionKey, Vec<Arc<Segment>>)> {
    let mut partitions = BTreeMap::<_, Vec<_>>::new();
    segments
        .into_iter()
        .for_each(|segment| partitions.entry(segment.partition.clone()).or_default().push(segment));
    partitions.into_iter()
}

fn split_positions(mut keys: Chunk) -> Result<(Chunk, Vec<u32>)> {
    let numbers = keys.columns.pop().expect("the positions come last").flat()?;
    Ok((keys, numbers.as_primitive::<UInt64Type>().values().iter().map(|&number| number as u32).collect()))
}

fn overlaps_any(segment: &Segment, others: &[Arc<Segment>], layout: &Layout) -> bool {
    others
        .iter()
        .any(|other| other.file.id != segment.file.id && segment.may_overlap(other, layout.key_columns()))
}

impl Suspects {
    fn among(new: Vec<Arc<Segment>>, mut old: Vec<Arc<Segment>>, layout: &Layout) -> Self {
        old.retain(|segment| segment.live_rows() > 0 && overlaps_any(segment, &new, layout));
        let is_suspect = |segment: &&Arc<Segment>| {
            overlaps_any(segment, &old, layout) || overlaps_any(segment, &new, layout)
        };
        Self { new: new.iter().filter(is_suspect).cloned().collect(), old }
    }
}
