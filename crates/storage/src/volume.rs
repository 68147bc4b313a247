//! A worker's data folder, and the identity that it gives the worker.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use dorsal_model::{Head, WorkerId};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::disk::Disk;
use crate::filesystem::{Folder, SCRATCH};
use crate::log_files::read_sealed;
use crate::{FileSystem, Files, LocalLog, LogRetention, Result, Space, sealed};

const IDENTITY: &str = "volume.json";
const HEAD: &str = "head.json";

#[derive(Serialize, Deserialize)]
struct Identity {
    id: WorkerId,
}

/// An open data folder. Only one process at a time can have it.
#[derive(Debug)]
pub struct Volume {
    pub id: WorkerId,
    pub files: Files,
    pub log: LocalLog,
    disk: Arc<Disk>,
}

fn read<T: DeserializeOwned>(disk: &Disk, name: &str) -> Result<Option<T>> {
    read_sealed(disk, name, |bytes, what| Ok(sealed::open(&bytes, what)?.value))
}

impl Volume {
    /// Opens the folder, and makes it a new, empty worker if it is not one yet.
    pub fn open(root: &Path) -> Result<Self> {
        Self::on(
            Arc::new(Folder::open(root)?),
            WorkerId(uuid::Uuid::new_v4().to_string()),
            LogRetention::default(),
        )
    }

    /// Opens a volume on `files`. If its id is missing or damaged, the volume takes `new_id` and keeps its data.
    pub fn on(files: Arc<dyn FileSystem>, new_id: WorkerId, retention: LogRetention) -> Result<Self> {
        let disk = Disk::open(files)?;
        let identity = match read(&disk, IDENTITY)? {
            Some(identity) => identity,
            None => {
                let identity = Identity { id: new_id };
                disk.write(IDENTITY, &sealed::seal(sealed::FIRST_FORMAT, &identity).1)?;
                identity
            }
        };
        let (files, log) = (Files::open(disk.clone())?, LocalLog::open(disk.clone(), retention)?);
        Ok(Self { id: identity.id, files, log, disk })
    }

    /// The most recent files that were set aside as damaged, keyed by a counter that starts when the volume is opened.
    pub fn damaged(&self) -> BTreeMap<u64, String> {
        self.disk.damaged()
    }

    pub fn space(&self) -> Result<Space> {
        self.disk.space()
    }

    /// A folder for temporary files, emptied at every start.
    pub fn scratch(&self) -> PathBuf {
        self.disk.path(SCRATCH)
    }

    /// Reads the pool's head, for a single-worker pool that stores the head on its own volume.
    pub fn read_head(&self) -> Result<Option<Head>> {
        read(&self.disk, HEAD)
    }

    pub fn write_head(&self, head: Head) -> Result<()> {
        self.disk.write(HEAD, &sealed::seal(sealed::FIRST_FORMAT, &head).1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::StorageError;

    #[test]
    fn the_id_belongs_to_the_folder() {
        let (first, second) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let id = |folder: &tempfile::TempDir| Volume::open(folder.path()).unwrap().id;
        assert_eq!(id(&first), id(&first));
        assert_ne!(id(&first), id(&second));
    }

    #[test]
    fn a_folder_in_use_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let _first = Volume::open(folder.path()).unwrap();
        assert!(matches!(Volume::open(folder.path()), Err(StorageError::InUse(_))));
    }
}
