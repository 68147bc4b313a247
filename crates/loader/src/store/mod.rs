//! Finds and opens the files of a pool's source. Nothing outside the source can be reached.

mod credentials;
mod delta;
mod folder;
mod listing;
mod memory;
mod named;
mod pattern;
mod s3;

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use dorsal_model::S3Source;
use object_store::ObjectStore;
use object_store::local::LocalFileSystem;
use serde::{Deserialize, Serialize};

pub use self::credentials::Keys;
pub use self::folder::files_in;
pub use self::memory::{Files, ReadFiles};
pub use self::named::Stores;
use self::pattern::Selector;
pub use self::pattern::{as_pattern_part, is_left_by_spark};
use self::s3::Bucket;
use crate::error::quoted;

const MAX_FILES: usize = 100_000;

const DELTA_LOG: &str = "_delta_log";

#[derive(Clone, Debug)]
pub enum Store {
    Folder(PathBuf),
    Memory(Arc<Files>),
    S3(Box<S3Source>, Keys),
}

pub enum OpenStore {
    Folder(PathBuf),
    Memory(Arc<Files>),
    S3(Box<Bucket>),
}

/// A file as it was listed. It is loaded only if it is still the same.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Found {
    /// Its path within the source.
    pub name: String,
    pub bytes: u64,
    version: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// The load is wrong, or its files are.
    #[error("{0}")]
    Invalid(String),
    /// A path matches no file.
    #[error("{0}")]
    NoMatch(String),
    /// It may work later, or from another worker.
    #[error("{0}")]
    Unreachable(String),
}

impl Store {
    pub fn open(&self) -> Result<OpenStore, StoreError> {
        match self {
            Self::Folder(root) => folder::root(root).map(OpenStore::Folder),
            Self::Memory(files) => Ok(OpenStore::Memory(files.clone())),
            Self::S3(source, keys) => Bucket::new(source, keys).map(|bucket| OpenStore::S3(bucket.into())),
        }
    }
}

impl OpenStore {
    /// Lists the files that `paths` match, in the order of the paths and then by name.
    pub async fn find(&self, paths: &[String]) -> Result<Vec<Found>, StoreError> {
        let (mut all, mut names) = (Vec::new(), BTreeSet::new());
        for path in paths {
            let mut found = self.select(path).await?;
            // Some servers answer for a folder as if it was an empty file.
            if found.iter().all(|file| file.bytes == 0) {
                let within = self.select_within(path).await?;
                found = if within.is_empty() { found } else { within };
            }
            if found.is_empty() {
                return Err(StoreError::NoMatch(format!("no file of the source matches {}", quoted(path))));
            }
            found.sort_by(|a, b| a.name.cmp(&b.name));
            all.extend(found.into_iter().filter(|file| names.insert(file.name.clone())));
            if all.len() > MAX_FILES {
                return Err(StoreError::Invalid(format!(
                    "a load may have {MAX_FILES} files at most; split it"
                )));
            }
        }
        match self {
            Self::Folder(root) => folder::each_once(root.clone(), all).await,
            Self::Memory(_) | Self::S3(_) => Ok(all),
        }
    }

    async fn select(&self, path: &str) -> Result<Vec<Found>, StoreError> {
        let selector = Selector::new(path)?;
        match self {
            Self::Folder(root) => folder::find(root.clone(), selector).await,
            Self::Memory(files) => files.find(&selector).await,
            Self::S3(bucket) => bucket.find(&selector).await,
        }
    }

    /// The files in the folders that `path` matches.
    async fn select_within(&self, path: &str) -> Result<Vec<Found>, StoreError> {
        match self.select(&format!("{path}/{DELTA_LOG}/*")).await?.is_empty() {
            true => self.select(&format!("{path}/**")).await,
            false => Err(delta_table(path)),
        }
    }

    /// The same place, for writing. Each file appears there whole or not at all.
    pub fn writable(&self) -> Result<Arc<dyn ObjectStore>, StoreError> {
        match self {
            Self::Folder(root) => match LocalFileSystem::new_with_prefix(root) {
                Ok(folder) => Ok(Arc::new(folder.with_fsync(true).with_automatic_cleanup(true))),
                Err(cause) => Err(StoreError::Unreachable(cause.to_string())),
            },
            Self::Memory(_) => Err(StoreError::Invalid("a ConfigMap cannot be written to".into())),
            Self::S3(bucket) => Ok(bucket.store.clone()),
        }
    }

    /// Words an error of the [`writable`](Self::writable) store for the user. `action` is like `write to`.
    pub fn failure(&self, action: &str, error: &object_store::Error) -> StoreError {
        match self {
            Self::S3(bucket) => bucket.failure(action, error),
            Self::Folder(_) | Self::Memory(_) => StoreError::Unreachable(error.to_string()),
        }
    }

    /// Whether [`Self::fetch`] copies the file to its scratch folder.
    pub fn copies(&self) -> bool {
        !matches!(self, Self::Folder(_))
    }

    pub async fn fetch(&self, file: &Found, scratch: &Path) -> Result<File, StoreError> {
        match self {
            Self::Folder(root) => folder::open(root, file).await,
            Self::Memory(files) => files.copy(file, scratch).await,
            Self::S3(bucket) => bucket.download(file, scratch).await,
        }
    }
}

fn delta_table(folder: &str) -> StoreError {
    let cause = "whose files also hold rows that it has deleted; export it as Parquet";
    let folder = if folder.is_empty() { "the source" } else { folder };
    StoreError::Invalid(format!("{folder} is a Delta table, {cause}"))
}

fn changed(file: &Found) -> StoreError {
    StoreError::Invalid(format!("{} has changed or gone since the load began", file.name))
}
