//! Runs blocking calls on the volume, away from the threads that serve the network and run jobs.

use std::sync::Arc;

use dorsal_error::{Failure, FailureKind, Result};
use dorsal_storage::Volume;
use tokio::sync::oneshot;

use crate::platform::Platform;

#[derive(Clone)]
pub struct Disk {
    volume: Arc<Volume>,
    platform: Arc<dyn Platform>,
}

impl Disk {
    pub fn new(volume: Arc<Volume>, platform: Arc<dyn Platform>) -> Self {
        Self { volume, platform }
    }

    /// For calls that read only what the volume keeps in memory.
    pub fn volume(&self) -> &Arc<Volume> {
        &self.volume
    }

    /// `io` runs to its end even if the returned future is dropped.
    pub async fn run<T, E>(&self, io: impl FnOnce(&Volume) -> Result<T, E> + Send + 'static) -> Result<T>
    where
        T: Send + 'static,
        E: Into<Failure> + Send + 'static,
    {
        let (volume, (done, outcome)) = (self.volume.clone(), oneshot::channel());
        self.platform
            .block(Box::new(move || {
                dorsal_allocator::trim();
                drop(done.send(io(&volume)));
            }))
            .await;
        outcome
            .await
            .map_err(|_| FailureKind::Unavailable.because("a disk operation broke off"))?
            .map_err(Into::into)
    }
}
