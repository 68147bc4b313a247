//! The immutable files that workers copy to each other: segments, Jobs' results and pages of the timeline.
//!
//! No byte is stored or handed out without its checksum being checked.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use dorsal_model::{Checksum, WorkerId};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use crate::disk::{Disk, Found};
use crate::{FileId, FileKind, Result, Space, StorageError};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StoredFile {
    pub id: FileId,
    pub bytes: u64,
    pub checksum: Checksum,
    /// The workers that had synced the file when it was committed. Other workers may have fetched it since.
    pub holders: Vec<WorkerId>,
}

impl StoredFile {
    /// Describes a file that nobody holds yet.
    pub fn new(id: FileId, content: &[u8]) -> Self {
        Self { id, bytes: content.len() as u64, checksum: Checksum::of(content), holders: Vec::new() }
    }

    pub fn verify(&self, content: &[u8]) -> Result<()> {
        (Checksum::of(content) == self.checksum).then_some(()).ok_or(StorageError::BadChecksum(self.id))
    }
}

/// How much of the disk a file may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Room {
    /// The file may use any free space except the reserve.
    Ordinary,
    /// The file may also use most of the reserve, because writing it is the only way to free space. The rest of the
    /// reserve is for commit records.
    Reserve,
}

impl Room {
    fn must_leave(self, space: Space) -> u64 {
        let reserve = (space.total_bytes / 20).clamp(2 << 20, 1 << 30);
        if self == Self::Ordinary { reserve } else { reserve / 4 }
    }
}

#[derive(Debug)]
pub struct Files {
    disk: Arc<Disk>,
    present: RwLock<BTreeSet<FileId>>,
    set_aside: RwLock<BTreeSet<FileId>>,
    bytes_being_written: AtomicU64,
}

impl Files {
    pub(crate) fn open(disk: Arc<Disk>) -> Result<Self> {
        let ids = |names: Vec<String>| {
            RwLock::new(names.into_iter().filter_map(|name| name.try_into().ok()).collect())
        };
        let stored = FileKind::ALL.into_iter().map(|kind| disk.list(kind.folder_and_extension().0));
        Ok(Self {
            present: ids(stored.collect::<Result<Vec<_>>>()?.concat()),
            set_aside: ids(disk.list("damaged")?),
            bytes_being_written: AtomicU64::new(0),
            disk,
        })
    }

    pub fn has(&self, id: FileId) -> bool {
        self.present.read().contains(&id)
    }

    pub fn is_empty(&self) -> bool {
        self.present.read().is_empty()
    }

    pub fn present(&self) -> BTreeSet<FileId> {
        self.present.read().clone()
    }

    pub fn set_aside(&self) -> BTreeSet<FileId> {
        self.set_aside.read().clone()
    }

    /// The bytes that ordinary writes may still take.
    pub fn ordinary_room(&self) -> Result<u64> {
        let space = self.disk.space()?;
        Ok(space.free_bytes.saturating_sub(Room::Ordinary.must_leave(space)))
    }

    /// How much must be freed before a write of `bytes` leaves as much again as the reserve.
    pub fn shortage(&self, bytes: u64) -> Result<u64> {
        let space = self.disk.space()?;
        Ok((bytes + 2 * Room::Ordinary.must_leave(space)).saturating_sub(space.free_bytes))
    }

    pub fn check_room(&self, bytes: u64, room: Room) -> Result<()> {
        let (space, needed) =
            (self.disk.space()?, bytes.saturating_add(self.bytes_being_written.load(Ordering::Relaxed)));
        (space.free_bytes >= needed.saturating_add(room.must_leave(space)))
            .then_some(())
            .ok_or(StorageError::Full)
    }

    /// Returns once the file is synced.
    pub fn put(&self, file: &StoredFile, content: &[u8], room: Room) -> Result<()> {
        file.verify(content)?;
        self.bytes_being_written.fetch_add(file.bytes, Ordering::Relaxed);
        let written = self.check_room(0, room).and_then(|()| self.disk.write(&file.id.path(), content));
        self.bytes_being_written.fetch_sub(file.bytes, Ordering::Relaxed);
        written?;
        self.present.write().insert(file.id);
        Ok(())
    }

    /// A damaged copy is set aside, so that a good one can take its place.
    pub fn read(&self, file: &StoredFile) -> Result<Bytes> {
        match self.disk.read(&file.id.path())? {
            Found::Content(content) if file.verify(&content).is_ok() => return Ok(content.into()),
            Found::Nothing => _ = self.present.write().remove(&file.id),
            Found::Content(_) | Found::Unreadable => {
                self.set_aside.write().insert(file.id);
                if self.present.write().remove(&file.id) {
                    self.disk.set_aside(&file.id.path())?;
                }
            }
        }
        let is_damaged = self.set_aside.read().contains(&file.id);
        Err(if is_damaged { StorageError::BadChecksum(file.id) } else { StorageError::Missing(file.id) })
    }

    /// Deletes this worker's copy, and any damaged one.
    pub fn discard(&self, id: FileId) -> Result<()> {
        if self.set_aside.write().remove(&id) {
            self.disk.remove(&format!("damaged/{id}"))?;
        }
        let present = self.present.write().remove(&id);
        if present { self.disk.remove(&id.path()) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Volume;
    use crate::fixtures::new_id;

    #[test]
    fn a_damaged_copy_is_set_aside_and_can_be_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let files = Volume::open(folder.path()).unwrap().files;
        let file = StoredFile::new(new_id(), b"rows");
        assert!(matches!(files.read(&file), Err(StorageError::Missing(_))));
        assert!(matches!(files.put(&file, b"rowz", Room::Ordinary), Err(StorageError::BadChecksum(_))));

        files.put(&file, b"rows", Room::Ordinary).unwrap();
        std::fs::write(folder.path().join(file.id.path()), b"rowz").unwrap();
        for _ in 0..2 {
            assert!(matches!(files.read(&file), Err(StorageError::BadChecksum(_))));
        }
        assert!(!files.has(file.id));
        assert_eq!(std::fs::read(folder.path().join(format!("damaged/{}", file.id))).unwrap(), b"rowz");

        files.put(&file, b"rows", Room::Ordinary).unwrap();
        assert_eq!(files.read(&file).unwrap(), "rows");
    }

    #[test]
    fn an_id_cannot_name_another_path() {
        assert!(FileId::try_from("../volume.json".to_owned()).is_err());
    }
}
