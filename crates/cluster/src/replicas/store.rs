//! Stores and reads this worker's copies of files, and reads other workers' copies.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock, Weak};

use async_trait::async_trait;
use bytes::Bytes;
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_runtime::Disk;
use dorsal_storage::{FileId, Room, StorageError, StoredFile, Volume};
use futures::future::join_all;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};

use super::calls::{DiscardFiles, GetFile, HasFiles, PutFiles, VerifyFiles};
use crate::membership::{GetState, Membership, Peer};
use crate::rpc::{Message, Replies, Router};

pub struct ReplicaStore {
    pub(super) disk: Disk,
    pub(super) membership: Arc<Membership>,
    /// The surplus files that this worker is about to delete, and so must not confirm to others.
    pub(super) deleting: Mutex<BTreeSet<FileId>>,
    pub(super) discards: mpsc::UnboundedSender<Vec<FileId>>,
    changes: watch::Sender<()>,
    reclaimer: OnceLock<Weak<dyn Reclaimer>>,
}

/// Frees space on this worker's disk.
#[async_trait]
pub trait Reclaimer: Send + Sync + 'static {
    /// Returns once `bytes` more would fit, or nothing more can go.
    async fn make_room(&self, bytes: u64);
}

/// The files of failed jobs, on their way to [`ReplicaStore::discard_staged_files`].
pub struct DiscardQueue(mpsc::UnboundedReceiver<Vec<FileId>>);

impl ReplicaStore {
    pub fn new(disk: Disk, membership: Arc<Membership>, router: &Router) -> (Arc<Self>, DiscardQueue) {
        let (discards, queue) = mpsc::unbounded_channel();
        let store = Arc::new(Self {
            disk,
            membership,
            deleting: Mutex::default(),
            discards,
            changes: watch::Sender::new(()),
            reclaimer: OnceLock::new(),
        });
        router.unary(&store, |store, Message { body: PutFiles { files, room }, payload }| async move {
            store.put(files, payload, room).await
        });
        router.streaming(&store, |store, request: Message<GetFile>| async move {
            store.send(&request.body.file).await
        });
        router.immediate(&store, |store, HasFiles { files }| {
            files.into_iter().map(|file| store.has(file)).collect()
        });
        router.unary(&store, |store, request: Message<VerifyFiles>| async move {
            Ok(store.verify(request.body.files).await)
        });
        router.unary(&store, |store, request: Message<DiscardFiles>| async move {
            store.discard(request.body.files).await
        });
        (store, DiscardQueue(queue))
    }

    /// Changes when files are fetched, deleted or found damaged here. The files that a job uploads do not count, since
    /// they matter only from its commit on.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// From now on, a file is refused for lack of space only after `reclaimer` has done what it can.
    pub fn reclaim_with(&self, reclaimer: Weak<dyn Reclaimer>) {
        self.reclaimer.get_or_init(|| reclaimer);
    }

    async fn make_room(&self, bytes: u64) {
        if let Some(reclaimer) = self.reclaimer.get().and_then(Weak::upgrade) {
            reclaimer.make_room(bytes).await;
        }
    }

    async fn put_one(&self, file: StoredFile, content: Bytes, room: Room) -> Result<()> {
        let put = || {
            let (file, content) = (file.clone(), content.clone());
            self.disk.run(move |volume| Ok::<_, Failure>(volume.files.put(&file, &content, room)))
        };
        match put().await? {
            Err(StorageError::Full) => self.make_room(file.bytes).await,
            done => return Ok(done?),
        }
        Ok(put().await??)
    }

    pub fn has(&self, file: FileId) -> bool {
        self.disk.volume().files.has(file)
    }

    /// Deletes this worker's copies.
    pub async fn delete(&self, files: Vec<FileId>) -> Result<()> {
        let deleted = self.discard(files).await;
        self.changes.send_replace(());
        deleted
    }

    async fn discard(&self, files: Vec<FileId>) -> Result<()> {
        self.disk.run(|volume| files.into_iter().try_for_each(|file| volume.files.discard(file))).await
    }

    /// Has every worker delete the files of failed jobs. It never returns.
    pub async fn discard_staged_files(self: Arc<Self>, DiscardQueue(mut queue): DiscardQueue) {
        while let Some(files) = queue.recv().await {
            // Garbage collection finds those that a worker misses.
            let _ = self.membership.ask_all(&DiscardFiles { files }).await;
        }
    }

    /// Copies a file to this worker from the first of `sources` that has a good copy.
    pub async fn fetch(&self, file: &StoredFile, sources: Vec<Arc<Peer>>) -> Result<()> {
        // Checked first, so that a full disk costs no traffic.
        let bytes = file.bytes;
        let check = || self.disk.run(move |volume| volume.files.check_room(bytes, Room::Ordinary));
        if check().await.is_err() {
            self.make_room(bytes).await;
            check().await?;
        }
        self.put_one(file.clone(), self.read_from(file, sources).await?, Room::Ordinary).await?;
        self.changes.send_replace(());
        Ok(())
    }

    async fn send(&self, file: &StoredFile) -> Result<Replies<GetFile>> {
        let content = match self.read_local(file).await {
            Err(failure) if failure.kind != FailureKind::Damaged && !self.has(file.id) => None,
            read => Some(read?),
        };
        Ok(stream::iter(content).map(|content| Ok(Message::new((), content))).boxed())
    }

    async fn verify(&self, files: Vec<StoredFile>) -> Vec<bool> {
        let mut verdicts = Vec::new();
        for file in files {
            let is_staying = !self.deleting.lock().contains(&file.id);
            verdicts.push(is_staying && self.read_local(&file).await.is_ok());
        }
        verdicts
    }

    /// Syncs a job's new files, whose contents come end to end.
    pub(crate) async fn put(&self, files: Vec<StoredFile>, mut contents: Bytes, room: Room) -> Result<()> {
        self.membership.check_is_staying()?;
        let puts = files.into_iter().map(|file| {
            // A file that is cut short fails its checksum.
            let content = contents.split_to(contents.len().min(file.bytes as usize));
            self.put_one(file, content, room)
        });
        join_all(puts).await.into_iter().collect::<Result<()>>()?;
        // Checked again, so that a worker which has reported itself empty has refused every later file. The file is not
        // deleted here: this call may be a late repeat, for a file of which this worker now has the only copy.
        self.membership.check_is_staying()
    }

    /// This worker's own copy, verified.
    pub async fn read_local(&self, file: &StoredFile) -> Result<Bytes> {
        let (file, changed) = (file.clone(), self.changes.clone());
        // The change is announced from inside the read, which goes on even if its caller is dropped.
        let read = move |volume: &Volume| {
            let held = volume.files.has(file.id);
            volume.files.read(&file).inspect_err(|cause| {
                if held {
                    tracing::warn!(file = %file.id, %cause, "cannot read a file");
                    changed.send_replace(());
                }
            })
        };
        self.disk.run(read).await
    }

    /// The first good copy on any live member.
    pub async fn read_anywhere(&self, file: &StoredFile) -> Result<Bytes> {
        let pool = self.membership.pool()?;
        let mut members = pool.members.clone();
        members.sort_by_key(|peer| (!peer.is_local(), !file.holders.contains(&peer.id)));
        match self.read_from(file, members.clone()).await {
            Err(Failure { kind: FailureKind::Damaged, .. }) => {}
            other => return other,
        }
        // The good copy may have moved to a member that was asked before, or that is not known here yet.
        let states = self.membership.ask_all(&GetState).await?;
        if states
            .iter()
            .any(|(_, state)| state.is_none_or(|state| state.placement > pool.placement.generation))
        {
            return Err(no_copy_in_reach(file));
        }
        self.read_from(file, members).await
    }

    /// The failure is `Damaged` only if all of `members` have answered.
    async fn read_from(&self, file: &StoredFile, members: Vec<Arc<Peer>>) -> Result<Bytes> {
        let (mut is_damaged, mut are_all_heard) = (false, true);
        for peer in members {
            if !peer.is_live() {
                are_all_heard = false;
                continue;
            }
            match self
                .membership
                .call(&peer, &GetFile { file: file.clone() }, Bytes::new())
                .try_collect::<Vec<_>>()
                .await
                .as_deref()
            {
                Ok([copy]) if file.verify(&copy.payload).is_ok() => return Ok(copy.payload.clone()),
                Ok([]) => {}
                Err(Failure { kind: FailureKind::Damaged, .. }) => is_damaged = true,
                _ => are_all_heard = false,
            }
        }
        Err(match is_damaged && are_all_heard {
            true => FailureKind::Damaged.because(format!("every copy of {} has a bad checksum", file.id)),
            false => no_copy_in_reach(file),
        })
    }
}

fn no_copy_in_reach(file: &StoredFile) -> Failure {
    FailureKind::Unavailable.because(format!("no worker that answers has a good copy of {}", file.id))
}
