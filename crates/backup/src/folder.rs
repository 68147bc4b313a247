//! Reads and writes the objects of a folder of backups.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_loader::{OpenStore, StoreError};
use dorsal_model::Checksum;
use dorsal_storage::{Image, StorageError, StoredFile};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};

use crate::name::Name;

pub(crate) const FILES: &str = "files";
pub(crate) const WHOLE: &str = "backups";
pub(crate) const PARTIAL: &str = "partial";

/// A store that cannot be reached gives the failure `Unavailable`. A backup that cannot be used gives `Invalid`.
pub struct Folder {
    place: OpenStore,
    store: Arc<dyn ObjectStore>,
    path: Path,
}

/// A file's name depends only on its content, so it is the same after a restore has given the file a new id.
pub(crate) fn file_name(file: &StoredFile) -> String {
    format!("{}.{}", file.checksum, file.id.kind.folder_and_extension().1)
}

pub(crate) fn image_name(name: Name) -> String {
    format!("{name}.json")
}

impl Folder {
    pub fn open(place: OpenStore, path: &str) -> Result<Self, StoreError> {
        let path = Path::parse(path).map_err(|cause| StoreError::Invalid(cause.to_string()))?;
        Ok(Self { store: place.writable()?, place, path })
    }

    fn at(&self, folder: &str, name: &str) -> Path {
        self.path.clone().join(folder).join(name)
    }

    fn failure(&self, action: &str, error: &object_store::Error) -> Failure {
        FailureKind::Unavailable.because(self.place.failure(action, error))
    }

    pub(crate) async fn get(&self, folder: &str, name: &str) -> Result<Option<Bytes>> {
        match async { self.store.get(&self.at(folder, name)).await?.bytes().await }.await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            read => read.map(Some).map_err(|error| self.failure("read", &error)),
        }
    }

    pub(crate) async fn put(&self, folder: &str, name: &str, content: Bytes) -> Result<()> {
        let written = self.store.put(&self.at(folder, name), content.into()).await;
        written.map(drop).map_err(|error| self.failure("write to", &error))
    }

    pub(crate) async fn delete(&self, folder: &str, names: impl IntoIterator<Item = String>) -> Result<()> {
        let paths: Vec<_> = names.into_iter().map(|name| Ok(self.at(folder, &name))).collect();
        let mut deleted = self.store.delete_stream(stream::iter(paths).boxed());
        while let Some(deleted) = deleted.next().await {
            match deleted {
                Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
                Err(error) => return Err(self.failure("delete from", &error)),
            }
        }
        Ok(())
    }

    /// The objects that are directly in `folder`, by name.
    pub(crate) async fn list(&self, folder: &str) -> Result<BTreeMap<String, ObjectMeta>> {
        let path = self.path.clone().join(folder);
        let listed: Vec<_> =
            self.store.list(Some(&path)).try_collect().await.map_err(|error| self.failure("list", &error))?;
        let named =
            listed.into_iter().filter_map(|object| Some((object.location.filename()?.to_owned(), object)));
        Ok(named.filter(|(name, object)| object.location == self.at(folder, name)).collect())
    }

    /// The images in [`WHOLE`] or [`PARTIAL`], oldest first.
    pub(crate) async fn images(&self, folder: &str) -> Result<BTreeMap<Name, ObjectMeta>> {
        let listed = self.list(folder).await?.into_iter();
        Ok(listed
            .filter_map(|(name, object)| Some((Name::parse(name.strip_suffix(".json")?)?, object)))
            .collect())
    }

    /// `None` if the image is damaged, or has gone.
    pub(crate) async fn image(&self, folder: &str, name: Name) -> Result<Option<(Image, Checksum)>> {
        let Some(bytes) = self.get(folder, &image_name(name)).await? else { return Ok(None) };
        match Image::open(&bytes, &format!("backup {name}")) {
            Err(StorageError::Damaged { .. }) => Ok(None),
            opened => opened.map(Some).map_err(|cause| Failure::refusal(cause.to_string())),
        }
    }
}
