//! Adds a backup to a folder. Its files may be sent from any number of places.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_model::Checksum;
use dorsal_storage::{Image, StoredFile};
use serde::{Deserialize, Serialize};

use crate::folder::{FILES, Folder, PARTIAL, WHOLE, file_name, image_name};
use crate::name::Name;

/// A backup that has been begun.
pub struct Writing {
    pub name: Name,
    /// The files that are not known to be in the folder and intact.
    pub transfers: Vec<Transfer>,
    /// The size of each of the backup's files, by name.
    sizes: BTreeMap<String, u64>,
    image: Bytes,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Transfer {
    pub file: StoredFile,
    /// Whether the folder has a file of this name and size, as after an attempt that was cut short.
    pub may_be_there: bool,
}

impl Writing {
    pub fn files(&self) -> u64 {
        self.sizes.len() as u64
    }

    pub fn bytes(&self) -> u64 {
        self.sizes.values().sum()
    }

    pub fn image_bytes(&self) -> u64 {
        self.image.len() as u64
    }
}

impl Folder {
    /// `restored_from` is the checksum of the image that the pool began with, if any.
    ///
    /// The newest backup must be the pool's own, or that one. Otherwise a new, empty pool with the old manifests would
    /// prune the very backups that it should have been restored from.
    pub async fn begin(&self, image: &Image, restored_from: Option<Checksum>) -> Result<Writing> {
        let (whole, mut verified) = (self.images(WHOLE).await?, (BTreeSet::new(), None));
        for (&name, object) in whole.iter().rev() {
            let Some((newest, checksum)) = self.image(WHOLE, name).await? else { continue };
            if newest.pool.is_some() && newest.pool != image.pool && restored_from != Some(checksum) {
                return Err(Failure::refusal(format!(
                    "the newest backup in this folder, {name}, is another pool's, and this pool was not restored from it; \
                     choose another path"
                )));
            }
            verified = (newest.files().map(file_name).collect(), Some(object.last_modified));
            break;
        }
        let (name, sealed) =
            (Name::after(whole.keys().last().copied(), image.time), Bytes::from(image.seal()));
        // This comes before the listing, so that nothing prunes a file that the backup counts on.
        self.put(PARTIAL, &image_name(name), sealed.clone()).await?;
        let (listed, files) = (self.list(FILES).await?, image.files().map(|file| (file_name(file), file)));
        let files: BTreeMap<_, _> = files.collect();
        let transfers = files.iter().filter_map(|(name, &file)| {
            let there = listed.get(name).filter(|object| object.size == file.bytes);
            let is_intact = verified.0.contains(name)
                && there.is_some_and(|object| Some(object.last_modified) <= verified.1);
            (!is_intact).then(|| Transfer { file: file.clone(), may_be_there: there.is_some() })
        });
        let transfers = transfers.collect();
        let sizes = files.into_iter().map(|(name, file)| (name, file.bytes)).collect();
        Ok(Writing { name, transfers, sizes, image: sealed })
    }

    /// Sends one file, unless a good copy is there, and reads it back. Returns how many bytes it sent.
    pub async fn send(
        &self,
        transfer: &Transfer,
        content: impl Future<Output = Result<Bytes>>,
    ) -> Result<u64> {
        let (Transfer { file, may_be_there }, name) = (transfer, file_name(&transfer.file));
        let is_there = async || {
            self.get(FILES, &name).await.map(|copy| copy.is_some_and(|copy| file.verify(&copy).is_ok()))
        };
        if *may_be_there && is_there().await? {
            return Ok(0);
        }
        self.put(FILES, &name, content.await?).await?;
        match is_there().await? {
            true => Ok(file.bytes),
            false => Err(FailureKind::Unavailable
                .because(format!("{FILES}/{name} did not read back as it was written"))),
        }
    }

    /// Call it once every transfer has been [sent](Self::send).
    pub async fn finish(&self, Writing { name, sizes, image, .. }: &Writing) -> Result<()> {
        let (listed, own) = (self.list(FILES).await?, image_name(*name));
        let lost = |what| {
            Err(FailureKind::Unavailable
                .because(format!("{what} went missing while backup {name} was written")))
        };
        if let Some((file, _)) =
            sizes.iter().find(|(file, size)| listed.get(*file).is_none_or(|object| object.size != **size))
        {
            return lost(format!("{FILES}/{file}"));
        }
        self.put(WHOLE, &own, image.clone()).await?;
        if self.get(WHOLE, &own).await?.as_ref() != Some(image) {
            return lost(format!("{WHOLE}/{own}"));
        }
        self.delete(PARTIAL, [own]).await
    }
}
