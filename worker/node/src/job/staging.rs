//! Syncs a job's new files on enough workers before its commit, and takes them back if it fails.

use std::sync::Arc;

use bytes::Bytes;
use dorsal_model::Slot;
use dorsal_storage::{FileId, Room, StoredFile};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use crate::FailureKind;
use crate::failure::Result;
use crate::peers::{Peer, Request};
use crate::worker::Worker;

/// Files that no commit will ever name.
pub(crate) struct Unwanted(Vec<FileId>);

/// The files that a job has sent out. Dropping it deletes them, unless they are to be kept.
pub(crate) struct Staged {
    files: Mutex<Vec<FileId>>,
    unwanted: mpsc::UnboundedSender<Unwanted>,
}

impl Staged {
    pub fn new(worker: &Worker) -> Self {
        Self { files: Mutex::default(), unwanted: worker.unwanted.clone() }
    }

    /// Must come before any swap that could commit the files.
    pub fn keep(&self) {
        self.files.lock().clear();
    }

    /// Takes on files that another worker has sent out for the job.
    pub(super) fn adopt(&self, files: impl IntoIterator<Item = FileId>) {
        self.files.lock().extend(files);
    }

    pub(super) fn take(&self) -> Self {
        Self { files: Mutex::new(std::mem::take(&mut self.files.lock())), unwanted: self.unwanted.clone() }
    }

    /// Syncs the file on the first `copies` of the slot's workers that take it, and records them as its
    /// holders. So the next one stands in for one that is down.
    pub(super) async fn store(
        &self,
        worker: &Arc<Worker>,
        file: &mut StoredFile,
        content: Bytes,
        slot: Slot,
        copies: usize,
        room: Room,
    ) -> Result<()> {
        self.files.lock().push(file.id);
        let pool = worker.peers.pool()?;
        let mut candidates: Vec<_> =
            pool.ranked(slot).into_iter().map(|at| pool.members[at].clone()).collect();
        candidates.sort_by_key(|peer| !peer.is_live());
        let put = |peer: Arc<Peer>| {
            let (request, content) = (Request::Put(file.clone(), room), content.clone());
            async move { worker.ask(&peer, request, content).await.map(|_| peer.id.clone()) }
        };
        let mut candidates = candidates.into_iter();
        let mut calls: FuturesUnordered<_> = candidates.by_ref().take(copies).map(put).collect();
        let (mut holders, mut causes) = (Vec::new(), String::new());
        while let Some(answer) = calls.next().await {
            match answer {
                Ok(holder) => holders.push(holder),
                Err(cause) => {
                    causes = format!("{causes}; {cause}");
                    calls.extend(candidates.next().map(put));
                }
            }
        }
        if holders.len() < copies {
            let message = format!(
                "the rows must be stored on {copies} workers, but {} took them{causes}",
                holders.len()
            );
            return Err(FailureKind::Unavailable.because(message));
        }
        file.holders = holders;
        Ok(())
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        let files = std::mem::take(self.files.get_mut());
        if !files.is_empty() {
            // If the worker is stopping they stay, which wastes space and nothing more.
            let _ = self.unwanted.send(Unwanted(files));
        }
    }
}

pub(crate) async fn discard_unwanted(worker: Arc<Worker>, mut queue: mpsc::UnboundedReceiver<Unwanted>) {
    while let Some(Unwanted(files)) = queue.recv().await {
        let _ = worker.ask_all::<()>(|| Request::Discard(files.clone())).await;
    }
}
