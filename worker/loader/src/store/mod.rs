//! Finds and opens the files of a pool's source. Nothing outside the source can be reached.

mod folder;
mod s3;

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use dorsal_model::S3Source;
use glob::{MatchOptions, Pattern};
use serde::{Deserialize, Serialize};

use self::s3::Bucket;
pub use self::s3::Keys;
use crate::error::quoted;

const MAX_FILES: usize = 100_000;

/// As a shell matches, so that the hidden folders of a mounted ConfigMap stay hidden.
const MATCHING: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

#[derive(Clone, Debug)]
pub enum Store {
    Folder(PathBuf),
    S3(S3Source, Keys),
}

pub enum OpenStore {
    Folder(PathBuf),
    S3(Bucket),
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
    /// It may work later, or from another worker.
    #[error("{0}")]
    Unreachable(String),
}

impl Store {
    pub fn open(&self) -> Result<OpenStore, StoreError> {
        match self {
            Self::Folder(root) => folder::root(root).map(OpenStore::Folder),
            Self::S3(source, keys) => Bucket::new(source, keys).map(OpenStore::S3),
        }
    }
}

impl OpenStore {
    /// In the order of the paths, and for each path by name.
    pub async fn find(&self, paths: &[String]) -> Result<Vec<Found>, StoreError> {
        let (mut all, mut names) = (Vec::new(), BTreeSet::new());
        for path in paths {
            let pattern = pattern(path)?;
            let mut found = match self {
                Self::Folder(root) => folder::find(root.clone(), pattern).await?,
                Self::S3(bucket) => bucket.find(&pattern).await?,
            };
            if found.is_empty() {
                return Err(StoreError::Invalid(format!("no file of the source matches {}", quoted(path))));
            }
            found.sort_by(|a, b| a.name.cmp(&b.name));
            all.extend(found.into_iter().filter(|file| names.insert(file.name.clone())));
            if all.len() > MAX_FILES {
                return Err(StoreError::Invalid(format!(
                    "a load may have {MAX_FILES} files at most; split it"
                )));
            }
        }
        Ok(all)
    }

    /// Whether [`Self::fetch`] copies the file to its scratch folder.
    pub fn copies(&self) -> bool {
        matches!(self, Self::S3(_))
    }

    pub async fn fetch(&self, file: &Found, scratch: &Path) -> Result<File, StoreError> {
        match self {
            Self::Folder(root) => folder::open(root, file).await,
            Self::S3(bucket) => bucket.download(file, scratch).await,
        }
    }
}

fn pattern(path: &str) -> Result<Pattern, StoreError> {
    let refuse = |cause: &str| StoreError::Invalid(format!("the path {} {cause}", quoted(path)));
    let parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    if path.starts_with('/') || parts.contains(&"..") {
        return Err(refuse("must be within the source, with no / at its start and no .."));
    }
    Pattern::new(&parts.join("/")).map_err(|error| refuse(&format!("is no valid pattern: {}", error.msg)))
}

fn changed(file: &Found) -> StoreError {
    StoreError::Invalid(format!("{} has changed or gone since the load began", file.name))
}
