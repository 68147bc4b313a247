//! How the committer gets a commit whose content depends on the commits before it.

use async_trait::async_trait;
use dorsal_error::Result;
use dorsal_storage::{Catalog, Commit};

/// A job's writes, on their way into the log.
///
/// Which rows a write replaces, and where the rows that it deletes are by now, is known only once its place in the log
/// is. So the committer asks for the commit during its turn. It may drop either call if that takes too long.
#[async_trait]
pub trait Writes: Send + Sync + 'static {
    /// Does the work that `committed` calls for, so that later calls have only the commits after it to deal with.
    async fn catch_up(&self, committed: &Catalog) -> Result<()>;

    /// The commit that would follow `view`. That includes commits which may never happen.
    async fn commit_on(&self, view: &Catalog) -> Result<Commit>;

    /// Called before a swap that may commit the new files. From then on, only garbage collection may delete them.
    fn keep_files(&self);
}

/// A commit that is the same wherever it goes in the log, and has no new files.
#[async_trait]
impl Writes for Commit {
    async fn catch_up(&self, _: &Catalog) -> Result<()> {
        Ok(())
    }

    async fn commit_on(&self, _: &Catalog) -> Result<Commit> {
        Ok(self.clone())
    }

    fn keep_files(&self) {}
}
