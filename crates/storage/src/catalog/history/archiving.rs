//! Decides which removed rows are copied into an archive.
//!
//! A removed row at first stays in its file, which costs nothing while the table has that file too. Once compaction has
//! replaced the file, history would keep all of it for a few rows. An archive has only those rows.

use std::collections::BTreeSet;
use std::sync::Arc;

use dorsal_model::PartitionKey;

use super::era::{Removals, Removed};
use super::table::EraView;
use crate::catalog::{Catalog, StoredTable};
use crate::{MAX_SEGMENT_ROWS, Mark, Segment};

/// Each removal is in every checkpoint until it is archived.
const MANY_REMOVALS: usize = 64;
const MANY_FILES: usize = 16;
const MOST_FILES: usize = 1024;
const FEW_ROWS: u64 = 16_384;

/// The rows for one archive.
pub struct ArchivePlan {
    pub name: String,
    /// A state of the table that has the rows' columns.
    pub table: StoredTable,
    /// See [`Archive::era`](crate::Archive::era).
    pub era: u64,
    pub partition: PartitionKey,
    pub inputs: Vec<Removed>,
    /// The rows that this record or an earlier one removed are left out.
    pub floor: u64,
    /// If the one input has an unlisted removal, the segments that have the rows which stayed.
    pub survivors: Vec<Arc<Segment>>,
}

impl Catalog {
    /// `most_bytes` is the largest size of an archive in memory.
    pub fn archives_due(&self, most_bytes: u64) -> Vec<ArchivePlan> {
        let mut plans = Vec::new();
        for (name, past) in &self.history.tables {
            for view in past.eras(self.table(name)) {
                for (key, files) in &view.era.removed {
                    let (inputs, survivors) = match files
                        .values()
                        .find_map(|removed| Some((removed, removed.unlisted()?)))
                    {
                        // Until it is listed, no archive may mix the removals before it with those after it.
                        Some((removed, (at, ids))) => {
                            let mut after =
                                view.era.partition_at(view.table, key, Mark { at, next_row_id: u64::MAX });
                            after.retain(|segment| segment.may_have_ids(&ids));
                            (vec![removed.clone()], after)
                        }
                        None => {
                            (worth_archiving(view, key, files.values().collect(), most_bytes), Vec::new())
                        }
                    };
                    plans.extend((!inputs.is_empty()).then(|| ArchivePlan {
                        name: name.clone(),
                        table: view.table.clone(),
                        era: view.era.start.sequence,
                        partition: key.clone(),
                        floor: past.floor.sequence,
                        inputs,
                        survivors,
                    }));
                }
            }
        }
        plans
    }
}

fn worth_archiving(
    view: EraView<'_>,
    key: &PartitionKey,
    mut all: Vec<&Removed>,
    most_bytes: u64,
) -> Vec<Removed> {
    let in_table: BTreeSet<_> = view.table.partitions.of(key).map(|segment| segment.file.id).collect();
    let is_extra = |removed: &Removed| !in_table.contains(&removed.segment.file.id);
    let is_small = |removed: &Removed| is_extra(removed) && removed.segment.rows < FEW_ROWS;
    let is_due = |removed: &Removed| match &removed.removals {
        Removals::Listed(removals) => {
            removals.len() >= MANY_REMOVALS
                || (is_extra(removed) && removed.rows() * 4 < removed.segment.rows * 3)
        }
        Removals::InFile { .. } => false,
    };
    if !all.iter().any(|removed| is_due(removed))
        && all.iter().filter(|removed| is_small(removed)).count() < MANY_FILES
    {
        return Vec::new();
    }
    all.sort_by_cached_key(|removed| (!is_due(removed), removed.rows()));
    let (mut inputs, mut rows, mut bytes) = (Vec::new(), 0, 0);
    for removed in all {
        // An archive joins only one of about its size, so that a row is copied a few times at most.
        let is_peer = matches!(removed.removals, Removals::InFile { .. }) && removed.rows() <= 2 * rows;
        let size = removed.segment.plain_bytes / removed.segment.rows * removed.rows();
        let fits = rows + removed.rows() <= MAX_SEGMENT_ROWS as u64
            && bytes + size <= most_bytes
            && inputs.len() < MOST_FILES;
        if (is_due(removed) || is_small(removed) || is_peer) && (fits || inputs.is_empty()) {
            (rows, bytes) = (rows + removed.rows(), bytes + size);
            inputs.push(removed.clone());
        }
    }
    if let [only] = &inputs[..]
        && !is_due(only)
    {
        return Vec::new();
    }
    inputs.sort_by_key(|removed| removed.segment.id_range().map(|ids| *ids.start()));
    inputs
}
