//! A load's subtask: turns one file into segments, on any worker. It commits nothing.

use std::sync::Arc;

use dorsal_cluster::{Call, Message, Replies, Router, Traffic};
use dorsal_error::{FailureKind, Result};
use dorsal_loader::{Found, OpenStore, Reader, StoreError, Stores, without_folder_values};
use dorsal_model::{JobId, ReadOptions, Share};
use dorsal_protocol::Caller;
use dorsal_runtime::{Disk, Executor, JobThreads, Usage, relay};
use dorsal_scheduler::Kind;
use dorsal_storage::{Room, Segment};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use crate::write::{SegmentWriters, WriteTarget};

/// Reads one file of a source, and uploads its rows as segments.
#[derive(Serialize, Deserialize)]
pub(crate) struct LoadFile {
    pub job: JobId,
    pub share: Share,
    pub target: WriteTarget,
    /// A guess at the rows of the load's earlier files.
    pub rows_before: u64,
    pub source: String,
    pub file: Found,
    pub options: ReadOptions,
    pub is_replacing: bool,
}

impl Call for LoadFile {
    type Reply = LoadReply;
    const METHOD: &'static str = "LoadFile";
    const TRAFFIC: Traffic = Traffic::Subtasks;
}

#[derive(Serialize, Deserialize)]
pub(crate) enum LoadReply {
    /// This many more rows have been read.
    Rows(u64),
    End(Written),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Written {
    pub segments: Vec<Arc<Segment>>,
    pub notes: Vec<String>,
    pub usage: Usage,
}

pub(crate) struct FileLoader {
    pub sources: Stores,
    pub disk: Disk,
    pub executor: Arc<Executor>,
    pub writers: SegmentWriters,
}

impl FileLoader {
    pub fn serve(self, router: &Router) -> Arc<Self> {
        let loader = Arc::new(self);
        router.streaming(&loader, |loader, request: Message<LoadFile>| async move {
            Ok(loader.load(request.body))
        });
        loader
    }

    pub(super) fn open(&self, source: &str) -> Result<OpenStore, StoreError> {
        let unknown = || {
            StoreError::Unreachable("it does not exist in the pool; see the WorkerPool's spec.sources".into())
        };
        self.sources.get(source).ok_or_else(unknown)?.open()
    }

    pub(super) fn reader(&self, options: &ReadOptions) -> Result<Reader> {
        let volume = self.disk.volume().clone();
        let reader =
            Reader::new(options, volume.scratch()).map_err(|cause| FailureKind::Invalid.because(cause))?;
        Ok(reader.with_room(move |bytes| {
            volume.files.check_room(bytes, Room::Ordinary).map_err(|cause| cause.to_string())
        }))
    }

    fn load(self: Arc<Self>, task: LoadFile) -> Replies<LoadFile> {
        tracing::info!(job = %task.job, file = without_folder_values(&task.file.name), "loading a file");
        let replies = relay(|replies| async move {
            let store = self.open(&task.source)?;
            if store.copies() {
                let bytes = task.file.bytes;
                self.disk.run(move |volume| volume.files.check_room(bytes, Room::Ordinary)).await?;
            }
            let file = store.fetch(&task.file, &self.disk.volume().scratch()).await?;
            let threads =
                self.executor.join(&task.job, task.share, Kind::Background, &Caller::jobs().as_owner());
            let written = threads.run(self.write(threads.clone(), task, file, replies.clone())).await?;
            let _ = replies.send(LoadReply::End(Written { usage: threads.take_usage(), ..written })).await;
            Ok(())
        });
        replies.map_ok(Message::from).boxed()
    }

    async fn write(
        self: Arc<Self>,
        threads: Arc<JobThreads>,
        task: LoadFile,
        file: std::fs::File,
        replies: mpsc::Sender<LoadReply>,
    ) -> Result<Written> {
        let table = task.target.table(task.rows_before)?;
        let mut rows = self.reader(&task.options)?.replacing(task.is_replacing).rows(
            &task.file.name,
            file,
            table.layout.clone(),
        )?;
        let mut untold = 0;
        let batches = stream::iter(&mut rows).err_into().inspect_ok(|batch| {
            untold += batch.num_rows() as u64;
            if replies.try_send(LoadReply::Rows(untold)).is_ok() {
                untold = 0;
            }
        });
        let segments = task.target.write(&table, batches.boxed(), &self.writers, threads).await?;
        // A Job's status shows the notes, so they must quote no value.
        let notes = rows.notes().iter().map(|note| without_folder_values(note)).collect();
        Ok(Written { segments, notes, usage: Usage::default() })
    }
}
