//! The file system interface that a volume uses. The simulation implements it in memory.

use std::fmt::Debug;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use crate::error::At;
use crate::{Result, StorageError};

/// Every start empties this folder, so its name must not clash with a folder of the user's.
pub(crate) const SCRATCH: &str = "dorsal-scratch";
pub(crate) const FOLDERS: [&str; 8] =
    ["segments", "results", "timeline", "damaged", "checkpoints", "commits", "proposals", SCRATCH];

#[derive(Clone, Copy, Debug)]
pub struct Space {
    pub total_bytes: u64,
    pub free_bytes: u64,
}

/// Names are relative to the volume, whose folders already exist. A file's content survives a power cut only if the
/// file was synced, and its name survives only if its folder was synced.
pub trait FileSystem: Debug + Send + Sync + 'static {
    fn root(&self) -> &Path;
    fn read(&self, name: &str) -> io::Result<Vec<u8>>;
    fn create(&self, name: &str, bytes: &[u8]) -> io::Result<()>;
    /// Syncs a file or a folder.
    fn sync(&self, name: &str) -> io::Result<()>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    fn list(&self, folder: &str) -> io::Result<Vec<String>>;
    fn space(&self) -> io::Result<Space>;
}

/// A real folder, which only one process at a time can have.
#[derive(Debug)]
pub(crate) struct Folder {
    root: PathBuf,
    locked: File,
}

impl Folder {
    /// Locks the folder, creates missing subfolders, and deletes the temporary files that a crash left behind.
    pub fn open(root: &Path) -> Result<Self> {
        fs::create_dir_all(root).at(root)?;
        let locked = File::open(root).at(root)?;
        match locked.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(StorageError::InUse(root.to_owned())),
            Err(TryLockError::Error(cause)) => return Err(cause).at(root),
        }
        let scratch = root.join(SCRATCH);
        if scratch.exists() {
            fs::remove_dir_all(&scratch).at(&scratch)?;
        }
        for folder in FOLDERS.map(|folder| root.join(folder)) {
            fs::create_dir_all(&folder).at(&folder)?;
        }
        Ok(Self { root: root.to_owned(), locked })
    }
}

impl FileSystem for Folder {
    fn root(&self) -> &Path {
        &self.root
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        fs::read(self.root.join(name))
    }

    fn create(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        // Open to the group, since a pod may come back under another user with the same fsGroup.
        File::options().write(true).create_new(true).mode(0o660).open(self.root.join(name))?.write_all(bytes)
    }

    fn sync(&self, name: &str) -> io::Result<()> {
        File::open(self.root.join(name))?.sync_all()
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.root.join(from), self.root.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.root.join(name))
    }

    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        let entries = fs::read_dir(self.root.join(folder))?;
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn space(&self) -> io::Result<Space> {
        let disk = rustix::fs::fstatvfs(&self.locked)?;
        Ok(Space { total_bytes: disk.f_blocks * disk.f_frsize, free_bytes: disk.f_bavail * disk.f_frsize })
    }
}
