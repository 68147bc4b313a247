//! The subtask of a backup or a restore: copies a few files between the pool and a folder of backups. It commits nothing.

use std::sync::Arc;

use dorsal_backup::{Folder, Transfer};
use dorsal_cluster::{Call, Message, ReplicaStore, Router, Traffic};
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_loader::{StoreError, Stores};
use dorsal_model::{JobId, Share, Slot};
use dorsal_protocol::Caller;
use dorsal_runtime::{Executor, JobThreads, Usage};
use dorsal_scheduler::Kind;
use dorsal_storage::{FileId, Room, StoredFile};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::write::SegmentWriters;

const FILES_AT_ONCE: usize = 8;

/// A folder of backups.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Place {
    /// The name of a source or a destination.
    pub store: String,
    pub path: String,
    /// Whether it must be a destination.
    pub is_written: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Copy {
    Send(Transfer),
    Fetch { backup: String, file: StoredFile, slot: Slot, copies: usize },
}

impl Copy {
    pub fn file(&self) -> &StoredFile {
        match self {
            Self::Send(Transfer { file, .. }) | Self::Fetch { file, .. } => file,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct CopyFiles {
    pub job: JobId,
    pub share: Share,
    /// The sequence number of the job's snapshot.
    pub base: u64,
    pub place: Place,
    pub files: Vec<Copy>,
}

impl Call for CopyFiles {
    type Reply = Copied;
    const METHOD: &'static str = "CopyFiles";
    const TRAFFIC: Traffic = Traffic::Subtasks;
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Copied {
    pub sent_bytes: u64,
    /// The pool's new files, each with the id that it has in the backup.
    pub fetched: Vec<(FileId, StoredFile)>,
    pub usage: Usage,
}

pub(crate) struct Copier {
    pub sources: Stores,
    pub destinations: Stores,
    pub executor: Arc<Executor>,
    pub replicas: Arc<ReplicaStore>,
    pub writers: SegmentWriters,
}

impl Copier {
    pub fn serve(self, router: &Router) -> Arc<Self> {
        let copier = Arc::new(self);
        router.unary(&copier, |copier, Message { body: task, .. }: Message<CopyFiles>| async move {
            let threads =
                copier.executor.join(&task.job, task.share, Kind::Background, &Caller::jobs().as_owner());
            let copied = threads.run(copier.copy(threads.clone(), task)).await?;
            Ok(Copied { usage: threads.take_usage(), ..copied })
        });
        copier
    }

    pub(super) fn open(&self, Place { store, path, is_written }: &Place) -> Result<Folder> {
        let found = self.sources.get(store).filter(|_| !is_written).or_else(|| self.destinations.get(store));
        let list = if *is_written { "spec.destinations" } else { "spec.sources and spec.destinations" };
        let unknown =
            || StoreError::Unreachable(format!("it does not exist in the pool; see the WorkerPool's {list}"));
        found.ok_or_else(unknown).and_then(|store| Folder::open(store.open()?, path)).map_err(|error| {
            match error {
                StoreError::Unreachable(cause) => FailureKind::Unavailable.because(cause),
                StoreError::Invalid(cause) | StoreError::NoMatch(cause) => Failure::refusal(cause),
            }
        })
    }

    async fn copy(self: Arc<Self>, threads: Arc<JobThreads>, task: CopyFiles) -> Result<Copied> {
        let (folder, memory) = (&self.open(&task.place)?, threads.reserve("the files of a backup"));
        // A file that is sent is also read back.
        memory.try_grow(2 * task.files.iter().map(|copy| copy.file().bytes as usize).sum::<usize>())?;
        let (writer, replicas) = (&self.writers.open(threads, task.base), &self.replicas);
        let copy = |copy: Copy| async move {
            Ok(match copy {
                Copy::Send(transfer) => {
                    (folder.send(&transfer, replicas.read_anywhere(&transfer.file)).await?, None)
                }
                Copy::Fetch { backup, file, slot, copies } => {
                    let content = folder.fetch(&backup, &file).await?;
                    (
                        0,
                        Some((
                            file.id,
                            writer.store_whole(file.id.kind, content, slot, copies, Room::Ordinary).await?,
                        )),
                    )
                }
            }) as Result<_>
        };
        let done: Vec<_> =
            stream::iter(task.files).map(copy).buffer_unordered(FILES_AT_ONCE).try_collect().await?;
        // If the coordinator never hears of the files, they are collected once its snapshot is let go.
        writer.staged.keep();
        let sent_bytes = done.iter().map(|(bytes, _)| bytes).sum();
        Ok(Copied {
            sent_bytes,
            fetched: done.into_iter().filter_map(|(_, file)| file).collect(),
            ..Copied::default()
        })
    }
}
