//! What a backup keeps of a pool, apart from the files themselves. It has no history and no named snapshots.

use std::collections::BTreeMap;

use dorsal_model::{Checksum, JobId, TableSpec, Versions, ViewDefinition};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Catalog, Ended, Result, StoredFile, StoredStream, StoredView, TableDelta, sealed};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Image {
    /// The [origin](Catalog::origin) of the pool, which tells it from any other.
    pub pool: Option<Checksum>,
    pub sequence: u64,
    pub time: Timestamp,
    /// Each is its difference from nothing.
    pub tables: BTreeMap<String, TableDelta>,
    pub views: BTreeMap<String, StoredView>,
    /// What the resources said, so that a restore needs no manifest.
    pub declared_tables: BTreeMap<String, TableSpec>,
    pub declared_views: BTreeMap<String, ViewDefinition>,
    pub ended: BTreeMap<JobId, Ended>,
    pub streams: BTreeMap<String, StoredStream>,
    pub next_row_id: u64,
}

impl Image {
    /// It has nothing that only the resources say.
    pub fn of(catalog: &Catalog, time: Timestamp) -> Self {
        Self {
            pool: catalog.origin(),
            sequence: catalog.head().sequence,
            time,
            tables: catalog
                .tables()
                .map(|(name, table)| (name.clone(), TableDelta::between(None, table)))
                .collect(),
            views: catalog.views().map(|(name, view)| (name.clone(), view.clone())).collect(),
            declared_tables: BTreeMap::new(),
            declared_views: BTreeMap::new(),
            ended: catalog.ended().map(|(job, ended)| (job.clone(), ended.clone())).collect(),
            streams: catalog.streams().map(|(name, stream)| (name.clone(), stream.clone())).collect(),
            next_row_id: catalog.next_row_id(),
        }
    }

    /// A file may come several times.
    pub fn files(&self) -> impl Iterator<Item = &StoredFile> {
        let queued = self.streams.values().flat_map(StoredStream::segments);
        let segments = self.tables.values().flat_map(TableDelta::segments).chain(queued);
        segments
            .map(|segment| &segment.file)
            .chain(self.ended.values().flat_map(|ended| ended.outcome.ending.files()))
    }

    pub fn seal(&self) -> Vec<u8> {
        sealed::seal(Versions::CURRENT.format, self).1
    }

    /// Gives the image with its checksum. `what` names the bytes in an error.
    pub fn open(bytes: &[u8], what: &str) -> Result<(Self, Checksum)> {
        sealed::open(bytes, what).map(|opened| (opened.value, opened.checksum))
    }
}
