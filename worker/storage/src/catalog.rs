//! What the chain adds up to at one head. A clone is cheap and never changes: it is a snapshot.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dorsal_model::{Checksum, Head, JobId, PartitionKey, TableDefinition};
use jiff::{SignedDuration, Timestamp};
use rpds::{RedBlackTreeMapSync as Map, RedBlackTreeSetSync, VectorSync};
use serde::{Deserialize, Serialize};

use crate::{Ending, FileId, Outcome, Result, SealedRecord, Segment, TableChange, sealed};

/// How long a deletion keeps a coordinator that has slept through it from committing.
const DELETION_REMEMBERED: SignedDuration = SignedDuration::from_hours(7 * 24);
/// Looking for old deletions takes a walk over all Jobs, so it is done once in so many records.
const FORGET_INTERVAL: u64 = 256;

/// A partition's segments, in the order in which their rows arrived.
pub type Partition = VectorSync<Arc<Segment>>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "Checkpoint", from = "Checkpoint")]
pub struct Catalog {
    head: Head,
    origin: Option<Checksum>,
    horizon: u64,
    tables: Map<String, StoredTable>,
    ended: Map<JobId, Ended>,
    /// Files that only older snapshots name, by the record that removed them.
    retired: Map<u64, Arc<[FileId]>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StoredTable {
    pub definition: Arc<TableDefinition>,
    pub partitions: Map<PartitionKey, Partition>,
    /// The ids of all the loads that had one.
    pub loads: RedBlackTreeSetSync<String>,
}

/// A Job's outcome, and the record that holds it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ended {
    pub sequence: u64,
    pub time: Timestamp,
    pub outcome: Arc<Outcome>,
}

impl StoredTable {
    pub fn segments(&self) -> impl Iterator<Item = &Arc<Segment>> {
        self.partitions.values().flatten()
    }
}

impl Catalog {
    pub fn head(&self) -> Head {
        self.head
    }

    /// The checksum of the first record.
    pub fn origin(&self) -> Option<Checksum> {
        self.origin
    }

    /// See [`Record::horizon`](crate::Record::horizon).
    pub fn horizon(&self) -> u64 {
        self.horizon
    }

    /// Each file that a snapshot since the horizon may still read, with the horizon that frees it.
    pub fn retired(&self) -> impl Iterator<Item = (FileId, u64)> {
        self.retired.iter().flat_map(|(&sequence, files)| files.iter().map(move |&file| (file, sequence)))
    }

    pub fn seal(&self) -> Vec<u8> {
        sealed::seal(self).1
    }

    /// `what` names the bytes in an error.
    pub fn open(bytes: &[u8], what: &str) -> Result<Self> {
        Ok(sealed::open(bytes, what)?.1)
    }

    pub fn table(&self, name: &str) -> Option<&StoredTable> {
        self.tables.get(name)
    }

    pub fn tables(&self) -> impl Iterator<Item = (&String, &StoredTable)> {
        self.tables.iter()
    }

    pub fn outcome(&self, job: &JobId) -> Option<&Arc<Outcome>> {
        self.ended.get(job).map(|ended| &ended.outcome)
    }

    /// By its coordinator's clock.
    pub fn end_time(&self, job: &JobId) -> Option<Timestamp> {
        self.ended.get(job).map(|ended| ended.time)
    }

    pub fn ended(&self) -> impl Iterator<Item = (&JobId, &Ended)> {
        self.ended.iter()
    }

    /// Applies the record that follows the head.
    pub(crate) fn advance(&mut self, next: &SealedRecord) {
        let (record, sequence) = (next.record(), next.head().sequence);
        (self.head, self.horizon) = (next.head(), record.horizon);
        self.origin.get_or_insert(self.head.checksum);
        let mut retired = Vec::new();
        for commit in &record.commits {
            for (name, change) in &commit.tables {
                let dropped =
                    self.table(name).filter(|_| change.dropped).into_iter().flat_map(StoredTable::segments);
                retired.extend(dropped.map(|segment| segment.file.id).chain(change.removed.keys().copied()));
                self.change(name, change);
            }
            if let Some(outcome) = commit.outcome.clone() {
                retired.extend(
                    self.outcome(&commit.job)
                        .into_iter()
                        .flat_map(|earlier| earlier.ending.files())
                        .map(|file| file.id),
                );
                self.ended.insert_mut(commit.job.clone(), Ended { sequence, time: record.time, outcome });
            }
        }
        if !retired.is_empty() {
            self.retired.insert_mut(sequence, retired.into());
        }
        while let Some((&freed, _)) = self.retired.first().filter(|(at, _)| **at <= self.horizon) {
            self.retired.remove_mut(&freed);
        }
        if sequence.is_multiple_of(FORGET_INTERVAL) {
            self.forget_deletions(record.time);
        }
    }

    fn forget_deletions(&mut self, now: Timestamp) {
        for (job, ended) in &self.ended.clone() {
            if ended.outcome.ending == Ending::Deleted && now.duration_since(ended.time) > DELETION_REMEMBERED
            {
                self.ended.remove_mut(job);
            }
        }
    }

    /// Changes a table and leaves the head, which is how a job sees its own writes.
    /// The first change to a table carries its definition.
    pub fn change(&mut self, name: &str, change: &TableChange) {
        if change.dropped {
            self.tables.remove_mut(name);
            return;
        }
        if let Some(definition) = &change.definition {
            let (partitions, loads) = self
                .table(name)
                .map(|table| (table.partitions.clone(), table.loads.clone()))
                .unwrap_or_default();
            let definition = Arc::new(definition.clone());
            self.tables.insert_mut(name.into(), StoredTable { definition, partitions, loads });
        }
        let table = self.tables.get_mut(name).expect("a table is defined before it has segments");
        change.loads.iter().for_each(|id| table.loads.insert_mut(id.clone()));
        let mut unplaced = change.added_by_id();
        for key in change.removed.values().collect::<BTreeSet<_>>() {
            let segments = table.partitions.get(key).into_iter().flatten();
            let left: Partition = segments
                .filter_map(|segment| match change.removed.contains_key(&segment.file.id) {
                    true => unplaced.remove(change.successors.get(&segment.file.id)?),
                    false => Some(segment.clone()),
                })
                .collect();
            if left.is_empty() {
                table.partitions.remove_mut(key);
            } else {
                table.partitions.insert_mut(key.clone(), left);
            }
        }
        for segment in change.added.iter().filter(|segment| unplaced.contains_key(&segment.file.id)) {
            let segments = table.partitions.get(&segment.partition).cloned().unwrap_or_default();
            table.partitions.insert_mut(segment.partition.clone(), segments.push_back(segment.clone()));
        }
    }
}

/// A catalog as it is stored: each table as the one change that would make it.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Checkpoint {
    head: Head,
    origin: Option<Checksum>,
    horizon: u64,
    tables: BTreeMap<String, TableChange>,
    ended: BTreeMap<JobId, Ended>,
    retired: BTreeMap<u64, Arc<[FileId]>>,
}

impl From<Catalog> for Checkpoint {
    fn from(catalog: Catalog) -> Self {
        let whole = |table: &StoredTable| TableChange {
            definition: Some(TableDefinition::clone(&table.definition)),
            added: table.segments().cloned().collect(),
            loads: table.loads.iter().cloned().collect(),
            ..TableChange::default()
        };
        Self {
            head: catalog.head,
            origin: catalog.origin,
            horizon: catalog.horizon,
            retired: catalog.retired.iter().map(|(sequence, files)| (*sequence, files.clone())).collect(),
            tables: catalog.tables().map(|(name, table)| (name.clone(), whole(table))).collect(),
            ended: catalog.ended().map(|(job, ended)| (job.clone(), ended.clone())).collect(),
        }
    }
}

impl From<Checkpoint> for Catalog {
    fn from(Checkpoint { head, origin, horizon, tables, ended, retired }: Checkpoint) -> Self {
        let (ended, retired) = (ended.into_iter().collect(), retired.into_iter().collect());
        let mut catalog = Self { head, origin, horizon, ended, retired, ..Self::default() };
        for (name, change) in &tables {
            catalog.change(name, change);
        }
        catalog
    }
}
