//! Syncs a job's new files on enough workers before its commit, and deletes them if the job fails.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use dorsal_error::{FailureKind, Result};
use dorsal_model::Slot;
use dorsal_storage::{FileId, Room, StoredFile};
use futures::future::join_all;
use parking_lot::Mutex;

use super::calls::PutFiles;
use super::store::ReplicaStore;
use crate::membership::Pool;

/// A new file, which nobody holds yet.
pub struct Upload<'a> {
    pub file: &'a mut StoredFile,
    pub content: Bytes,
    pub slot: Slot,
}

/// The files that a job has uploaded and not committed. Dropping this deletes them, unless `keep` was called.
pub struct StagedFiles {
    files: Mutex<Vec<FileId>>,
    replicas: Arc<ReplicaStore>,
}

impl StagedFiles {
    pub fn new(replicas: Arc<ReplicaStore>) -> Self {
        Self { files: Mutex::default(), replicas }
    }

    /// Call this before any swap of the head that could commit the files.
    pub fn keep(&self) {
        self.files.lock().clear();
    }

    /// Takes on files that another worker has sent out for the job.
    pub fn adopt(&self, files: impl IntoIterator<Item = FileId>) {
        self.files.lock().extend(files);
    }

    /// Syncs each file on the first `copies` of its slot's workers that take it, and records them as its
    /// holders. If a worker is down, the next in the slot stands in. One call carries all of a worker's files.
    pub async fn upload(&self, uploads: &mut [Upload<'_>], copies: usize, room: Room) -> Result<()> {
        self.files.lock().extend(uploads.iter().map(|upload| upload.file.id));
        let (pool, mut failed, mut causes) = (self.replicas.membership.pool()?, Vec::new(), String::new());
        while let Some(least) = uploads.iter().map(|upload| upload.file.holders.len()).min()
            && least < copies
        {
            let shares = share_out(uploads, &pool, &failed, copies);
            if shares.is_empty() {
                let message =
                    format!("the rows must be stored on {copies} workers, but {least} took them{causes}");
                return Err(FailureKind::Unavailable.because(message));
            }
            let calls = shares.iter().map(|(&member, share)| {
                let files = share.iter().map(|&at| uploads[at].file.clone()).collect();
                let contents = match share[..] {
                    [only] => uploads[only].content.clone(),
                    _ => share.iter().map(|&at| &*uploads[at].content).collect::<Vec<_>>().concat().into(),
                };
                let peer = &pool.members[member];
                async move { self.replicas.membership.ask(peer, &PutFiles { files, room }, contents).await }
            });
            for (answer, (member, share)) in join_all(calls).await.into_iter().zip(shares) {
                match answer {
                    Ok(_) => share
                        .into_iter()
                        .for_each(|at| uploads[at].file.holders.push(pool.members[member].id.clone())),
                    Err(cause) => {
                        causes = format!("{causes}; {cause}");
                        failed.push(member);
                    }
                }
            }
        }
        Ok(())
    }
}

/// For each member that is next in line for any uploads, their positions.
fn share_out(
    uploads: &[Upload<'_>],
    pool: &Pool,
    failed: &[usize],
    copies: usize,
) -> BTreeMap<usize, Vec<usize>> {
    let mut shares = BTreeMap::<_, Vec<_>>::new();
    for (at, Upload { file, slot, .. }) in uploads.iter().enumerate() {
        let mut untried = pool.ranked(*slot);
        untried
            .retain(|member| !failed.contains(member) && !file.holders.contains(&pool.members[*member].id));
        untried.sort_by_cached_key(|&member| !pool.members[member].is_live());
        for member in untried.into_iter().take(copies - file.holders.len()) {
            shares.entry(member).or_default().push(at);
        }
    }
    shares
}

impl Drop for StagedFiles {
    fn drop(&mut self) {
        let files = std::mem::take(self.files.get_mut());
        if !files.is_empty() {
            // If the worker is stopping the files stay, until garbage collection finds them.
            let _ = self.replicas.discards.send(files);
        }
    }
}
