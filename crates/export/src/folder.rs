//! Replaces the files of a folder, in a store that can change only one file at a time.
//!
//! Few readers look for a marker such as `_SUCCESS`. So the new files wait under names that readers pass over, and while
//! they are moved into place, the folder has a file that no reader can parse.

use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, Result};

const SUCCESS: &str = "_SUCCESS";
const STAGING: &str = "_staging-";
const OBSTACLE: &str = "INCOMPLETE";
const PART: &str = "part-";
/// It is neither Parquet, nor UTF-8, nor CSV.
const UNREADABLE: &[u8] =
    b"\"An export is replacing this folder, or was stopped while it did. Run it again.\xff\n";
const MARK: &[u8] = b"Exported by Dorsal. The next export to this folder replaces all of its files.\n";
const CALLS_AT_ONCE: usize = 16;

pub(crate) struct Folder<'a> {
    pub store: &'a dyn ObjectStore,
    pub path: &'a Path,
    pub extension: &'static str,
    /// Tells this attempt's files from another's.
    pub attempt: &'a str,
}

impl Folder<'_> {
    pub fn staged(&self, number: usize) -> Path {
        self.path.clone().join(format!("{STAGING}{}", self.attempt)).join(number.to_string())
    }

    /// `partition` is a path of `key=value` folders.
    pub fn part(&self, partition: &str, number: usize) -> Result<Path> {
        Ok(Path::parse(format!("{}/{partition}/{PART}{number}.{}", self.path, self.extension))?)
    }

    async fn files(&self) -> Result<Vec<Path>> {
        self.store.list(Some(self.path)).map_ok(|file| file.location).try_collect().await
    }

    /// Whether every file in the folder is from an export, and so may be deleted.
    pub async fn is_replaceable(&self) -> Result<bool> {
        let (files, success) = (self.files().await?, self.path.clone().join(SUCCESS));
        let starts = |file: &Path, start| {
            file.prefix_match(self.path)
                .and_then(|mut parts| parts.next())
                .is_some_and(|part| part.as_ref().starts_with(start))
        };
        let is_marked = files.iter().any(|file| starts(file, OBSTACLE))
            || (files.contains(&success) && self.store.get(&success).await?.bytes().await? == MARK);
        let is_own = |file: &Path| {
            *file == success
                || starts(file, OBSTACLE)
                || file.filename().is_some_and(|name| name.starts_with(PART))
        };
        Ok(files.iter().all(|file| starts(file, STAGING) || (is_marked && is_own(file))))
    }

    /// Moves each staged file to its place in `parts`, and deletes all others.
    pub async fn publish(&self, parts: &[Path]) -> Result<()> {
        let obstacle = self.path.clone().join(format!("{OBSTACLE}-{}.{}", self.attempt, self.extension));
        self.store.put(&obstacle, UNREADABLE.into()).await?;
        let own = self.path.clone().join(format!("{STAGING}{}", self.attempt));
        let old =
            self.files().await?.into_iter().filter(|file| *file != obstacle && !file.prefix_matches(&own));
        self.store
            .delete_stream(stream::iter(Vec::from_iter(old)).map(Ok).boxed())
            .try_collect::<Vec<_>>()
            .await?;
        let moves: Vec<_> = (parts.iter().enumerate())
            .map(|(number, part)| async move { self.store.rename(&self.staged(number), part).await })
            .collect();
        stream::iter(moves).buffer_unordered(CALLS_AT_ONCE).try_collect::<()>().await?;
        self.store.put(&self.path.clone().join(SUCCESS), MARK.into()).await?;
        self.store.delete(&obstacle).await
    }
}
