//! The register that holds the head of a pool's commit log.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use dorsal_error::{FailureKind, Result};
use dorsal_model::Head;
use dorsal_storage::Volume;

/// Changes with every write of the head, and never returns to an earlier value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeadVersion(pub String);

/// A linearisable register. Each call must return in bounded time.
#[async_trait]
pub trait HeadStore: Send + Sync + 'static {
    /// A missing head is an error, never an empty log.
    async fn read(&self) -> Result<(Head, HeadVersion)>;

    /// Writes `head` if the register is still at `version`, and says whether it was.
    /// After an error the write may have happened, or may yet, unless its kind is `Forbidden`.
    async fn swap(&self, version: &HeadVersion, head: Head) -> Result<bool>;

    /// The least time between swaps, on average, for a register that others depend on too.
    fn least_interval(&self) -> Duration {
        Duration::ZERO
    }
}

/// The head of a pool of one, in a file beside its data. The volume's lock keeps other processes out.
pub struct LocalHead {
    volume: Arc<Volume>,
    head: Arc<parking_lot::Mutex<Head>>,
}

impl LocalHead {
    /// A file that is missing or behind is rebuilt from the volume's own log.
    pub fn open(volume: Arc<Volume>) -> Result<Self> {
        let committed = volume.log.head();
        let head =
            volume.read_head()?.filter(|head| head.sequence >= committed.sequence).unwrap_or(committed);
        Ok(Self { volume, head: Arc::new(head.into()) })
    }

    async fn locked<T: Send + 'static>(
        &self,
        act: impl FnOnce(&mut Head) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let head = self.head.clone();
        let done = tokio::task::spawn_blocking(move || act(&mut head.lock())).await;
        done.map_err(|error| FailureKind::Unavailable.because(error))?
    }
}

fn version_of(head: Head) -> HeadVersion {
    HeadVersion(head.sequence.to_string())
}

#[async_trait]
impl HeadStore for LocalHead {
    async fn read(&self) -> Result<(Head, HeadVersion)> {
        self.locked(|head| Ok((*head, version_of(*head)))).await
    }

    async fn swap(&self, version: &HeadVersion, next: Head) -> Result<bool> {
        let (volume, version) = (self.volume.clone(), version.clone());
        self.locked(move |head| {
            let unchanged = version_of(*head) == version;
            if unchanged {
                volume.write_head(next)?;
                *head = next;
            }
            Ok(unchanged)
        })
        .await
    }
}
