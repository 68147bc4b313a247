//! Opens a backup, and refuses one that is partial or damaged.

use bytes::Bytes;
use dorsal_error::{Failure, Result};
use dorsal_model::Checksum;
use dorsal_storage::{Image, StoredFile};

use crate::folder::{FILES, Folder, PARTIAL, WHOLE, file_name};
use crate::name::Name;

const NAMES_SHOWN: usize = 5;

#[derive(Clone)]
pub struct Backup {
    pub name: Name,
    pub image: Image,
    /// Of the image.
    pub checksum: Checksum,
}

fn damaged(backup: &str, file: &StoredFile, cause: &str) -> Failure {
    Failure::refusal(format!("backup {backup} is damaged: {FILES}/{} {cause}", file_name(file)))
}

impl Folder {
    /// The backup of this name, or else the newest. If that one is damaged, no older one takes its place.
    pub async fn backup(&self, asked: Option<&str>) -> Result<Backup> {
        let is_asked = |name: &Name| asked.is_none_or(|asked| name.to_string() == asked);
        let whole: Vec<_> = self.images(WHOLE).await?.into_keys().rev().collect();
        let Some(&name) = whole.iter().find(|name| is_asked(name)) else {
            let newest: Vec<_> = whole.iter().take(NAMES_SHOWN).map(Name::to_string).collect();
            return Err(Failure::refusal(
                match (self.images(PARTIAL).await?.into_keys().rfind(is_asked), asked) {
                    (Some(name), _) => format!("backup {name} is partial: it has not been finished"),
                    (None, Some(asked)) if !whole.is_empty() => {
                        format!("there is no backup {asked}; the newest are {}", newest.join(", "))
                    }
                    (None, _) => {
                        format!("there is no backup in this folder, which would have {WHOLE}/ and {FILES}/")
                    }
                },
            ));
        };
        let opened = self.image(WHOLE, name).await?;
        let (image, checksum) = opened.ok_or_else(|| {
            Failure::refusal(format!("backup {name} is damaged: {WHOLE}/{name}.json has a bad checksum"))
        })?;
        Ok(Backup { name, image, checksum })
    }

    /// Fails if one of the backup's `files` is missing or cut short, before any is fetched.
    pub async fn check_has(&self, backup: Name, files: Vec<&StoredFile>) -> Result<()> {
        let listed = self.list(FILES).await?;
        files.into_iter().try_for_each(|file| match listed.get(&file_name(file)) {
            None => Err(damaged(&backup.to_string(), file, "is missing")),
            Some(object) if object.size != file.bytes => {
                Err(damaged(&backup.to_string(), file, "has another size"))
            }
            Some(_) => Ok(()),
        })
    }

    /// The file's content, verified.
    pub async fn fetch(&self, backup: &str, file: &StoredFile) -> Result<Bytes> {
        let content =
            self.get(FILES, &file_name(file)).await?.ok_or_else(|| damaged(backup, file, "is missing"))?;
        file.verify(&content).map(|()| content).map_err(|_| damaged(backup, file, "has a bad checksum"))
    }
}
