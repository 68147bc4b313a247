//! Crash-safe file operations: after a power cut, a file is either complete or absent.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use rustix::io::Errno;

use crate::FileKind;
use crate::error::{At, Result};
use crate::filesystem::{FOLDERS, FileSystem, SCRATCH, Space};

const DAMAGE_REMEMBERED: usize = 16;

#[derive(Debug)]
pub(crate) struct Disk {
    files: Arc<dyn FileSystem>,
    writes: AtomicU64,
    damaged: Mutex<BTreeMap<u64, String>>,
}

pub(crate) enum Found {
    Content(Vec<u8>),
    Nothing,
    /// The disk cannot read its blocks.
    Unreadable,
}

impl Disk {
    /// Syncs every folder first. A crashed process may have left directory entries unsynced, and this process will
    /// treat all the files that it finds as durable.
    pub fn open(files: Arc<dyn FileSystem>) -> Result<Arc<Self>> {
        FOLDERS
            .iter()
            .chain(&[""])
            .try_for_each(|folder| files.sync(folder).at(&files.root().join(folder)))?;
        Ok(Arc::new(Self { files, writes: AtomicU64::new(0), damaged: Mutex::default() }))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.files.root().join(name)
    }

    pub fn read(&self, name: &str) -> Result<Found> {
        match self.files.read(name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Found::Nothing),
            Err(error) if Errno::from_io_error(&error) == Some(Errno::IO) => Ok(Found::Unreadable),
            other => other.map(Found::Content).at(&self.path(name)),
        }
    }

    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let draft = format!("{SCRATCH}/{}.draft", self.writes.fetch_add(1, Ordering::Relaxed));
        let synced = self.files.create(&draft, bytes).and_then(|()| self.files.sync(&draft));
        let written = synced.at(&self.path(name)).and_then(|()| self.rename(&draft, name));
        // The likeliest cause of a failure is a full disk, so free the space that the partial file takes.
        written.inspect_err(|_| drop(self.files.remove(&draft)))
    }

    pub fn rename(&self, from: &str, to: &str) -> Result<()> {
        let folder = to.rsplit_once('/').map_or("", |(folder, _)| folder);
        self.files.rename(from, to).and_then(|()| self.files.sync(folder)).at(&self.path(to))
    }

    /// Not synced: a file that comes back after a crash is only wasted space.
    pub fn remove(&self, name: &str) -> Result<()> {
        match self.files.remove(name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            other => other.at(&self.path(name)),
        }
    }

    pub fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.files.list(folder).at(&self.path(folder))
    }

    pub fn space(&self) -> Result<Space> {
        self.files.space().at(self.files.root())
    }

    /// Moves a damaged file to `damaged/`, to make way for a good copy. The file is kept because it may be the last
    /// copy.
    pub fn set_aside(&self, name: &str) -> Result<()> {
        let kept = FileKind::ALL
            .into_iter()
            .find_map(|kind| name.strip_prefix(kind.folder_and_extension().0)?.strip_prefix('/'))
            .unwrap_or(name);
        self.rename(name, &format!("damaged/{}", kept.replace('/', "-")))?;
        let mut damaged = self.damaged.lock();
        let number = damaged.last_key_value().map_or(1, |(last, _)| last + 1);
        damaged.insert(number, name.into());
        if damaged.len() > DAMAGE_REMEMBERED {
            damaged.pop_first();
        }
        Ok(())
    }

    pub fn damaged(&self) -> BTreeMap<u64, String> {
        self.damaged.lock().clone()
    }
}
