//! Decides which merges are due in the partitions of one table whose first live holder is this worker.

use std::collections::BTreeMap;
use std::sync::Arc;

use dorsal_cluster::Pool;
use dorsal_model::PartitionKey;
use dorsal_storage::{Catalog, MergePolicy, Partition, Segment, SegmentSize};
use tokio::time::Instant;

use crate::tables::KnownTable;

/// Neighbouring segments of one partition, in their order.
pub(super) type Merge = Vec<Arc<Segment>>;

/// These bound one commit, which may borrow from the disks' reserve.
const MOST_MERGES: usize = 64;
const MOST_BYTES: u64 = 16 << 20;

/// Whether the partition has several segments, or deleted rows.
pub(super) fn is_untidy(segments: &Partition) -> bool {
    segments.len() > 1 || !segments[0].deleted.is_empty()
}

/// The untidy partitions of one table.
#[derive(Default)]
pub(super) struct MergeSchedule(BTreeMap<PartitionKey, Seen>);

#[derive(Clone, Copy)]
struct Seen {
    /// The number of rows and the highest id. An update changes only the id.
    rows: (u64, Option<u64>),
    since: Instant,
    next_try: Instant,
}

impl MergeSchedule {
    /// Tries no merge in these partitions before `until`.
    pub fn postpone(&mut self, partitions: &[PartitionKey], until: Instant) {
        self.0
            .iter_mut()
            .filter(|(key, _)| partitions.contains(key))
            .for_each(|(_, seen)| seen.next_try = until);
    }

    /// Gives the next schedule, and the merges to make now.
    pub fn advance(
        self,
        table: &KnownTable,
        catalog: &Catalog,
        pool: &Pool,
        policy: &MergePolicy,
        now: Instant,
    ) -> (Self, Vec<Merge>) {
        let (mut watched, mut merges, mut bytes) = (BTreeMap::new(), Vec::new(), 0);
        let partitions = catalog.table(&table.name).into_iter().flat_map(|stored| stored.partitions.iter());
        for (key, segments) in partitions.filter(|(_, segments)| is_untidy(segments)) {
            let slot = table.layout.partitioner().slot(key, pool.placement.slots.len());
            let first_live = pool.holders(slot, table.replication_factor).find(|holder| holder.is_live());
            if !first_live.is_some_and(|holder| holder.is_local()) {
                continue;
            }
            let sizes: Vec<_> = segments.iter().map(|segment| SegmentSize::of(segment)).collect();
            let last_id = segments.last().and_then(|last| last.id_range()).map(|ids| *ids.end());
            let rows = (sizes.iter().map(|size| size.rows).sum(), last_id);
            let mut seen = self.0.get(key).copied().unwrap_or(Seen { rows, since: now, next_try: now });
            if seen.rows != rows {
                (seen.rows, seen.since) = (rows, now);
            }
            watched.insert(key.clone(), seen);
            for due in policy.due(&sizes, now - seen.since).into_iter().filter(|_| seen.next_try <= now) {
                if merges.len() < MOST_MERGES && bytes < MOST_BYTES {
                    let merge: Merge = due.map(|at| segments[at].clone()).collect();
                    bytes += merge.iter().map(|segment| segment.file.bytes).sum::<u64>();
                    merges.push(merge);
                }
            }
        }
        (Self(watched), merges)
    }
}
