//! What a worker tells the operator when probed. It holds counts, and never a value from a table.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    Checksum, Head, KeyViolations, MAX_REPLICATION_FACTOR, RestoreState, Slot, TableSpec, Versions, WorkerId,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkerReport {
    pub id: WorkerId,
    /// The pod's name, which guards against an address that another pod has taken over.
    pub name: String,
    #[serde(default)]
    pub versions: Versions,
    /// The last record that this worker knows to be committed.
    pub head: Head,
    /// The checksum of its first record, which tells one pool's history from another's.
    pub origin: Option<Checksum>,
    /// The records that this worker holds but does not know to be committed.
    pub proposals: Vec<Head>,
    /// Whether the worker is in the placement and has caught up with the commit log, so that it can take jobs.
    pub serving: bool,
    /// The fingerprint of the certificates that it uses.
    pub tls: Option<Checksum>,
    /// The most recent files that the worker set aside as damaged, keyed by a counter that starts with the worker.
    pub damaged: BTreeMap<u64, String>,
    /// Why the worker cannot fetch its missing files. Set only while the failure lasts.
    pub stuck: Option<String>,
    /// Whether it is leaving, and has nothing left that the pool needs.
    pub emptied: bool,
    pub holdings: Holdings,
    /// The View resources that it knows, by SQL name.
    #[serde(default)]
    pub views: BTreeMap<String, ViewReport>,
    /// Present if the pool is to start from a backup.
    #[serde(default)]
    pub restore: Option<RestoreState>,
}

/// The fingerprint of the trusted CAs and the pool's certificate, both given as PEM.
pub fn tls_fingerprint(ca: &[u8], certificate: &[u8]) -> Checksum {
    Checksum::of(&[ca, certificate].concat())
}

impl WorkerReport {
    /// The report of a worker with an empty volume and no placement.
    pub fn new(id: WorkerId, name: String) -> Self {
        let (head, origin, proposals, serving, tls, damaged, stuck, emptied, holdings) = Default::default();
        Self {
            id,
            name,
            versions: Versions::CURRENT,
            head,
            origin,
            proposals,
            serving,
            tls,
            damaged,
            stuck,
            emptied,
            holdings,
            views: BTreeMap::new(),
            restore: None,
        }
    }
}

/// What a worker found in its last inventory, which compares its volume with the commit log and the placement.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Holdings {
    /// The log sequence number and the placement generation that the inventory used.
    pub sequence: u64,
    pub placement: u64,
    /// The number of files that the worker should hold but lacks.
    pub lacking: u64,
    /// For each slot in the pool that has files, the bytes that belong on its first holder, its second holder, and so
    /// on. This includes results, and tables that have no resource.
    pub slot_bytes: BTreeMap<Slot, [u64; MAX_REPLICATION_FACTOR]>,
    /// The highest replication factor of any stored table, and that table's name.
    pub most_copies: Option<(usize, String)>,
    /// The PartitionTables that it knows, by SQL name.
    pub tables: BTreeMap<String, TableReport>,
    /// The tables that SQL has made. Their reports have no revision.
    #[serde(default)]
    pub sql_tables: Arc<BTreeMap<String, TableReport>>,
    /// The specs of those tables. They are large, so only the pool's first live worker sends them.
    #[serde(default)]
    pub sql_specs: Option<Arc<BTreeMap<String, TableSpec>>>,
    #[serde(default)]
    pub sql_views: BTreeSet<String>,
    /// For the whole pool, one copy of each file. It includes dropped tables.
    #[serde(default)]
    pub history: HistorySize,
}

/// The files that no table has any longer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HistorySize {
    /// Those that go as the tables' history passes.
    pub unnamed_bytes: u64,
    /// Those that named snapshots keep.
    pub named_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ViewReport {
    /// The [`View::revision`](crate::View::revision) that this describes.
    pub revision: String,
    /// Why the view cannot be read, if it cannot.
    pub problem: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TableReport {
    /// The [`Table::revision`](crate::Table::revision) that this describes.
    pub revision: String,
    /// Why the resource does not fit the rows stored under its name, if it does not.
    pub conflict: Option<String>,
    /// Whether a commit has deleted the table's rows, as its deletionPolicy asked.
    pub dropped: bool,
    /// Whether the table does not have the resource's columns yet.
    #[serde(default)]
    pub is_changing: bool,
    /// Whether the table does not have the resource's key yet.
    #[serde(default)]
    pub is_key_pending: bool,
    /// Why, if this worker has checked the rows.
    #[serde(default)]
    pub key_violations: Option<KeyViolations>,
    /// The size of one copy of the files that only the table's history needs, without those of named snapshots.
    #[serde(default)]
    pub history_bytes: u64,
    /// Every slot in which the table has rows, whoever holds them.
    pub slots: Vec<SlotReport>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SlotReport {
    pub slot: Slot,
    pub partitions: u64,
    pub rows: u64,
    /// The size of one copy.
    pub bytes: u64,
    /// How many of the slot's partitions this worker holds completely.
    pub held_partitions: u64,
    pub held_bytes: u64,
}
