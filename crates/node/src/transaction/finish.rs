//! Commits a transaction.

use std::sync::Arc;

use dorsal_cluster::Writes;
use dorsal_error::{FailureKind, Result};
use dorsal_storage::{Commit, Outcome};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::state::Transaction;
use crate::commit::{Changes, PendingCommit, ReadLog};

/// Each rewrite holds a whole segment in memory.
const REWRITES_AT_ONCE: usize = 2;

impl Transaction {
    /// For a Job, gives the outcome that the log holds, which may be another attempt's.
    pub async fn commit(self: &Arc<Self>, outcome: Option<Outcome>) -> Result<Option<Arc<Outcome>>> {
        let pending = self.prepare(outcome).await?;
        self.shared.committer.commit(pending.clone(), pending.preconditions()).await
    }

    /// The commit goes on if the client leaves, so the job notes it first.
    pub async fn commit_for_client(self: &Arc<Self>) -> Result<()> {
        let (job, small) = (&self.job, self.state.lock().small.take());
        let answer = match small {
            Some(write) => {
                job.progress().may_have_committed = true;
                let share = job.progress().share;
                self.shared
                    .groups
                    .commit(job.id().clone(), job.caller().name, share, write, &self.shared.membership)
                    .await
            }
            None => {
                let pending = self.prepare(None).await?;
                job.progress().may_have_committed = true;
                self.shared.committer.commit(pending.clone(), pending.preconditions()).await.map(drop)
            }
        };
        if answer.as_ref().is_err_and(|failure| failure.kind != FailureKind::Unknown) {
            job.progress().may_have_committed = false;
        }
        answer
    }

    /// Does all that need not wait for the committer's turn.
    async fn prepare(self: &Arc<Self>, outcome: Option<Outcome>) -> Result<Arc<PendingCommit>> {
        let (Changes { definitions, mut writes, history, reads }, stream) = {
            let mut state = self.state.lock();
            (std::mem::take(&mut state.changes), state.stream.take())
        };
        for write in writes.values_mut() {
            let rewrites = stream::iter(write.worth_rewriting()).map({
                let (transaction, name) = (self.clone(), write.table.name.clone());
                move |old| {
                    let (transaction, name) = (transaction.clone(), name.clone());
                    let job = transaction.job.clone();
                    let rewrite = async move {
                        transaction.rewrite(&name, std::slice::from_ref(&old)).await.map(|new| (old, new))
                    };
                    async move { job.run(rewrite).await }
                }
            });
            let rewrites: Vec<_> = rewrites.buffered(REWRITES_AT_ONCE).try_collect().await?;
            rewrites.into_iter().for_each(|(old, new)| write.replace(vec![old], new));
            self.shared
                .throttle
                .wait(&self.shared.log.catalog(), &write.table.name, write.appended_partitions())
                .await;
        }
        // A stream reads its own queue, which no other job changes.
        let reads = if stream.is_some() { ReadLog::default() } else { reads };
        let pending = Arc::new(PendingCommit {
            outline: Commit {
                user: self.job.user(),
                stream,
                ..Commit::new(self.job.id().clone(), Default::default(), outcome)
            },
            changes: Mutex::new(Changes { definitions, writes, history, reads }),
            finder: self.finder.clone(),
            staged: self.writer.staged.clone(),
            snapshot: self.snapshot.clone(),
        });
        self.job.unless_cancelled(pending.catch_up(&self.shared.log.catalog())).await??;
        Ok(pending)
    }
}
