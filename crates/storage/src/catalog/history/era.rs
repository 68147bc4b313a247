//! The rows and load ids that a table has lost or gained while its columns and its key stayed the same.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use dorsal_model::PartitionKey;
use roaring::{MultiOps, RoaringBitmap};
use rpds::{RedBlackTreeMapSync as Map, VectorSync};
use serde::{Deserialize, Serialize};

use crate::catalog::StoredTable;
use crate::{Archive, FileId, Hidden, LoadTrace, Mark, Point, Positions, Segment, TableChange};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Era {
    pub start: Point,
    #[serde(with = "by_file")]
    pub removed: RemovedRows,
    loads: VectorSync<LoadStep>,
    /// The last record that removed rows, and whether it left any of them [unlisted](Removal::is_unlisted).
    last_removal: (u64, bool),
}

type RemovedRows = Map<PartitionKey, Map<FileId, Removed>>;

/// The rows of one file that have left the table. The table may still have the file's other rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Removed {
    /// None of its rows is marked as deleted.
    pub segment: Arc<Segment>,
    pub removals: Removals,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum Removals {
    /// There is at least one, and the oldest comes first.
    Listed(VectorSync<Removal>),
    /// The file is an *archive*: all its rows have been removed, and a [column](crate::REMOVAL_COLUMN) says when.
    InFile { first: Point, last: Point },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Removal {
    pub at: Point,
    pub positions: Positions,
    /// Whether the record rewrote the file without saying which rows it left out. `positions` then has all rows that were
    /// live, and before `at` they stand in for every row of the partition in their range of ids.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unlisted: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct LoadStep {
    at: Point,
    added: BTreeSet<String>,
    forgotten: BTreeMap<String, Option<Arc<LoadTrace>>>,
}

impl Removed {
    /// The first and the last removal.
    pub fn span(&self) -> (Point, Point) {
        match &self.removals {
            Removals::Listed(all) => (all[0].at, all[all.len() - 1].at),
            Removals::InFile { first, last } => (*first, *last),
        }
    }

    pub fn rows(&self) -> u64 {
        match &self.removals {
            Removals::Listed(all) => all.iter().map(|removal| removal.positions.len()).sum(),
            Removals::InFile { .. } => self.segment.rows,
        }
    }

    /// If the last removal is unlisted, its record and the file's range of ids.
    pub fn unlisted(&self) -> Option<(Point, RangeInclusive<u64>)> {
        let Removals::Listed(all) = &self.removals else { return None };
        Some((all.last().filter(|last| last.is_unlisted)?.at, self.segment.id_range()?))
    }

    /// The segment with the rows that were removed after the record `sequence`.
    pub fn after(&self, sequence: u64) -> Arc<Segment> {
        match &self.removals {
            Removals::Listed(all) => {
                let later = all.iter().filter(|removal| removal.at.sequence > sequence);
                self.segment.only(&later.map(|removal| &*removal.positions).union())
            }
            Removals::InFile { first, .. } if first.sequence > sequence => self.segment.clone(),
            Removals::InFile { .. } => {
                let hidden = Some(Arc::new(Hidden { removed_until: Some(sequence), ids: Vec::new() }));
                Arc::new(Segment { hidden, ..Segment::clone(&self.segment) })
            }
        }
    }

    /// What is left without the removals up to `until`. An archive stays whole until its last removal goes.
    fn since(&self, until: Point) -> Option<Self> {
        let removals = match &self.removals {
            _ if self.span().1 <= until => return None,
            Removals::Listed(all) if all[0].at <= until => {
                Removals::Listed(all.iter().filter(|removal| removal.at > until).cloned().collect())
            }
            same => same.clone(),
        };
        Some(Self { segment: self.segment.clone(), removals })
    }
}

impl Era {
    pub fn new(start: Point) -> Self {
        Self { start, removed: Map::default(), loads: VectorSync::default(), last_removal: (0, false) }
    }

    pub fn all_removed(&self) -> impl Iterator<Item = &Removed> {
        self.removed.values().flat_map(Map::values)
    }

    /// The points at which [`Self::forget`] would drop something.
    pub fn expiries(&self) -> impl Iterator<Item = Point> {
        let firsts = self.all_removed().filter(|removed| matches!(removed.removals, Removals::Listed(_)));
        (self.all_removed().map(|removed| removed.span().1))
            .chain(firsts.map(|removed| removed.span().0))
            .chain(self.loads.iter().map(|step| step.at))
    }

    /// Notes what `change` takes from the table. If that could not be told apart from other removals later, it notes nothing
    /// and returns false, and the era must end.
    pub fn note(&mut self, table: &StoredTable, change: &TableChange, at: Point) -> bool {
        if at == self.start {
            return true;
        }
        let segments = change.shrunk_partitions().into_iter().flat_map(|key| table.partitions.of(key));
        let removals: Vec<_> =
            segments.filter_map(|segment| Some((segment, removal(segment, change, at)?))).collect();
        if let Some(has_unlisted) = removals.iter().map(|(_, removal)| removal.is_unlisted).max() {
            // Only a restore leaves segments whose ranges of ids overlap.
            let shares_ids = |segment: &Arc<Segment>| {
                let mut others =
                    table.partitions.of(&segment.partition).filter(|other| other.file.id != segment.file.id);
                segment.id_range().is_none_or(|ids| others.any(|other| other.may_have_ids(&ids)))
            };
            let shares_record = self.last_removal.0 == at.sequence && (has_unlisted || self.last_removal.1);
            if shares_record
                || removals.iter().any(|(segment, removal)| removal.is_unlisted && shares_ids(segment))
            {
                return false;
            }
            self.last_removal = (at.sequence, has_unlisted);
        }
        removals.into_iter().for_each(|(segment, removal)| self.add(segment, removal));
        if !change.loads.is_empty() || !change.forgotten_loads.is_empty() {
            let forgotten = change
                .forgotten_loads
                .iter()
                .filter_map(|id| Some((id.clone(), table.loads.get(id)?.clone())));
            self.loads.push_back_mut(LoadStep {
                at,
                added: change.loads.clone(),
                forgotten: forgotten.collect(),
            });
        }
        true
    }

    fn add(&mut self, segment: &Segment, removal: Removal) {
        let removed = match self.get(&segment.partition, segment.file.id) {
            Some(Removed { segment, removals: Removals::Listed(earlier) }) => {
                Removed { segment: segment.clone(), removals: Removals::Listed(earlier.push_back(removal)) }
            }
            _ => Removed {
                segment: Arc::new(Segment { deleted: Positions::default(), ..segment.clone() }),
                removals: Removals::Listed([removal].into_iter().collect()),
            },
        };
        set(&mut self.removed, &segment.partition, segment.file.id, Some(removed));
    }

    fn get(&self, partition: &PartitionKey, file: FileId) -> Option<&Removed> {
        self.removed.get(partition)?.get(&file)
    }

    /// The table at a mark within this era. `end` is the table at the era's end, or now.
    pub fn table_at(&self, end: &StoredTable, mark: Mark) -> StoredTable {
        let mut table = end.clone();
        for key in
            end.partitions.keys().chain(self.removed.keys().filter(|key| !end.partitions.contains_key(key)))
        {
            let segments = self.partition_at(end, key, mark);
            if !segments.iter().eq(end.partitions.of(key)) {
                table.partitions.set(key, segments.into_iter().collect());
            }
        }
        for step in self.loads.iter().rev().take_while(|step| step.at > mark.at) {
            step.added.iter().for_each(|id| _ = table.loads.remove_mut(id));
            step.forgotten.iter().for_each(|(id, trace)| table.loads.insert_mut(id.clone(), trace.clone()));
        }
        table
    }

    /// Each file comes once.
    pub fn partition_at(&self, end: &StoredTable, key: &PartitionKey, mark: Mark) -> Vec<Arc<Segment>> {
        let later = self
            .removed
            .get(key)
            .into_iter()
            .flat_map(Map::values)
            .filter(|removed| removed.span().1 > mark.at);
        let mut later: BTreeMap<_, _> = later.map(|removed| (removed.segment.file.id, removed)).collect();
        let unlisted: Vec<_> = later.values().filter_map(|removed| removed.unlisted()).collect();
        // `first_removal` tells the file with an unlisted removal, and older files, from the files that took its rows.
        let visible = |segment: Arc<Segment>, first_removal: Option<Point>| {
            let replaced = unlisted.iter().filter(|(at, _)| first_removal.is_none_or(|first| first > *at));
            hiding(segment, replaced.map(|(_, ids)| ids.clone()).chain([mark.next_row_id..=u64::MAX]))
        };
        let present = end.partitions.of(key).filter_map(|segment| match later.remove(&segment.file.id) {
            Some(removed) => {
                let deleted = &*segment.deleted & &*removed.after(mark.at.sequence).deleted;
                visible(Arc::new(Segment { deleted: deleted.into(), ..Segment::clone(segment) }), None)
            }
            None => visible(segment.clone(), None),
        });
        let mut segments: Vec<_> = present.collect();
        if !later.is_empty() {
            let gone = later
                .into_values()
                .filter_map(|removed| visible(removed.after(mark.at.sequence), Some(removed.span().0)));
            segments.extend(gone);
            segments.sort_by_key(|segment| segment.id_range().map(|ids| *ids.start()));
        }
        segments
    }

    /// Drops what only the states before `until` need. Returns the files that it releases.
    pub fn forget(&mut self, until: Point) -> Vec<FileId> {
        let old: Vec<_> = self.all_removed().filter(|removed| removed.span().0 <= until).cloned().collect();
        if self.loads.first().is_some_and(|step| step.at <= until) {
            self.loads = self.loads.iter().filter(|step| step.at > until).cloned().collect();
        }
        old.iter().filter_map(|removed| self.shorten(removed, until)).collect()
    }

    /// Returns the file if none of its removals is left.
    fn shorten(&mut self, removed: &Removed, until: Point) -> Option<FileId> {
        let (Segment { partition, file, .. }, left) = (&*removed.segment, removed.since(until));
        let freed = left.is_none().then_some(file.id);
        set(&mut self.removed, partition, file.id, left);
        freed
    }

    /// Whether the era still has all the removals that the archive has taken.
    pub fn can_take(&self, archive: &Archive) -> bool {
        let first = |file| self.get(&archive.partition, file).map(|removed| removed.span().0);
        archive.taken.iter().all(|(&file, span)| first(file) == Some(span.0))
    }

    /// Returns the files that it releases.
    pub fn take(&mut self, Archive { partition, taken, segment, .. }: &Archive) -> Vec<FileId> {
        let Some((first, last)) = taken.values().copied().reduce(crate::segment::span) else {
            return Vec::new();
        };
        let freed = taken
            .iter()
            .filter_map(|(&file, span)| self.shorten(&self.get(partition, file)?.clone(), span.1));
        let freed = freed.collect();
        let archive = Removed { segment: segment.clone(), removals: Removals::InFile { first, last } };
        set(&mut self.removed, partition, segment.file.id, Some(archive));
        freed
    }
}

fn removal(segment: &Segment, change: &TableChange, at: Point) -> Option<Removal> {
    let id = &segment.file.id;
    let (positions, is_unlisted): (RoaringBitmap, _) =
        match (change.deleted.get(id), change.rewritten.get(id)) {
            (Some(rows), _) => (&*rows.positions - &*segment.deleted, false),
            (None, Some(Some(positions))) => (&**positions - &*segment.deleted, false),
            (None, rewritten) if change.removed.contains_key(id) => {
                (segment.live_positions(), rewritten.is_some())
            }
            (None, _) => return None,
        };
    (!positions.is_empty()).then(|| Removal { at, positions: positions.into(), is_unlisted })
}

/// The segment without the rows that have these ids. `None` if that is known to leave no row.
fn hiding(segment: Arc<Segment>, ids: impl Iterator<Item = RangeInclusive<u64>>) -> Option<Arc<Segment>> {
    let ids: Vec<_> = ids.filter(|ids| segment.may_have_ids(ids)).collect();
    let Some(own) = segment.id_range().filter(|_| !ids.is_empty()) else { return Some(segment) };
    if ids.iter().any(|ids| ids.contains(own.start()) && ids.contains(own.end())) {
        return None;
    }
    let hidden =
        Hidden { ids, removed_until: segment.hidden.as_ref().and_then(|hidden| hidden.removed_until) };
    Some(Arc::new(Segment { hidden: Some(Arc::new(hidden)), ..Arc::unwrap_or_clone(segment) }))
}

fn set(all: &mut RemovedRows, partition: &PartitionKey, file: FileId, removed: Option<Removed>) {
    let files = all.get(partition).cloned().unwrap_or_default();
    match removed.map_or_else(|| files.remove(&file), |removed| files.insert(file, removed)) {
        files if files.is_empty() => _ = all.remove_mut(partition),
        files => all.insert_mut(partition.clone(), files),
    }
}

/// JSON has no key of a partition's type, and each entry names its partition anyway.
mod by_file {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::{Removed, RemovedRows, set};

    pub fn serialize<S: Serializer>(all: &RemovedRows, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(all.values().flat_map(|files| files.values()))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<RemovedRows, D::Error> {
        let mut all = RemovedRows::default();
        for removed in Vec::<Removed>::deserialize(from)? {
            let segment = removed.segment.clone();
            set(&mut all, &segment.partition, segment.file.id, Some(removed));
        }
        Ok(all)
    }
}
