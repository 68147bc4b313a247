//! A source that is a folder: a mounted claim or ConfigMap, or one on the user's machine.

use std::fmt::Display;
use std::fs::File;
use std::path::{Path, PathBuf};

use glob::Pattern;

use super::{Found, MATCHING, MAX_FILES, StoreError, changed};

fn unreadable(path: impl AsRef<Path>, cause: impl Display) -> StoreError {
    StoreError::Unreachable(format!("cannot read {}: {cause}", path.as_ref().display()))
}

pub(super) fn root(path: &Path) -> Result<PathBuf, StoreError> {
    path.canonicalize().map_err(|cause| unreadable(path, cause))
}

pub(super) async fn find(root: PathBuf, pattern: Pattern) -> Result<Vec<Found>, StoreError> {
    let walk = move || {
        let whole = format!("{}/{pattern}", Pattern::escape(&root.to_string_lossy()));
        let mut found = Vec::new();
        for path in glob::glob_with(&whole, MATCHING).map_err(|cause| unreadable(&root, cause))? {
            let path = path.map_err(|error| unreadable(error.path(), error.error()))?;
            let name = path.strip_prefix(&root).unwrap_or(&path).to_string_lossy().into_owned();
            let metadata = within(&root, &name)?.metadata().map_err(|cause| unreadable(&name, cause))?;
            // The walk lets a pattern that begins with a dot reach the folder above.
            if metadata.is_file() && !name.split('/').any(|part| matches!(part, "." | "..")) {
                found.push(Found { name, bytes: metadata.len(), version: None });
            }
            if found.len() > MAX_FILES {
                break;
            }
        }
        Ok(found)
    };
    tokio::task::spawn_blocking(walk).await.map_err(|cause| unreadable("the source", cause))?
}

pub(super) async fn open(root: &Path, file: &Found) -> Result<File, StoreError> {
    let opened = tokio::fs::File::open(within(root, &file.name)?)
        .await
        .map_err(|cause| unreadable(&file.name, cause))?;
    match opened.metadata().await.map_err(|cause| unreadable(&file.name, cause))?.len() == file.bytes {
        true => Ok(opened.into_std().await),
        false => Err(changed(file)),
    }
}

/// A link could lead to the worker's own keys, which an error would then quote.
fn within(root: &Path, name: &str) -> Result<PathBuf, StoreError> {
    match root.join(name).canonicalize() {
        Ok(real) if real.starts_with(root) => Ok(real),
        Ok(_) => Err(StoreError::Invalid(format!("{name} is a link that leads out of the source"))),
        Err(cause) => Err(StoreError::Invalid(format!("cannot read {name}: {cause}"))),
    }
}
