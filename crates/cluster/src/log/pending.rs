//! The requests that wait for a record, and the choice of those that go into the next one.

use std::sync::Arc;
use std::time::Duration;

use dorsal_error::{FailureKind, Result};
use dorsal_storage::{Catalog, Commit, Outcome};
use futures::future::join_all;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::batch::{Batch, Preconditions, Verdict};
use super::writes::Writes;
use crate::membership::Pool;

pub(super) struct Pending {
    pub request: AppendRequest,
    pub preconditions: Preconditions,
    pub answer: oneshot::Sender<Result<Answer>>,
}

pub(super) enum AppendRequest {
    /// With how long each of its calls may hold up the record.
    Commit(Arc<dyn Writes>, Duration),
    /// Any record after this one will do, since every record moves the horizon.
    RecordAfter(u64),
}

pub(super) enum Answer {
    /// For a Job, with the outcome that the log holds, which may be another attempt's.
    Decided(Option<Arc<Outcome>>),
    /// The writes took too long, and the record went ahead without them.
    TooSlow,
}

impl Pending {
    pub fn answer(self, answer: Result<Answer>) {
        // The job may have stopped waiting.
        let _ = self.answer.send(answer);
    }

    pub fn keep_files(&self) {
        if let AppendRequest::Commit(writes, _) = &self.request {
            writes.keep_files();
        }
    }

    /// The answer, if the request needs no record after `parent` or cannot have one.
    async fn answer_at(&self, parent: &Catalog, live_workers: usize) -> Option<Result<Answer>> {
        let copies = self.preconditions.copies;
        match &self.request {
            AppendRequest::RecordAfter(sequence) if *sequence < parent.head().sequence => {
                Some(Ok(Answer::Decided(None)))
            }
            _ if copies > live_workers => Some(Err(FailureKind::Unavailable.because(format!(
                "the commit must be stored on {copies} workers, but {live_workers} can be reached"
            )))),
            AppendRequest::RecordAfter(_) => None,
            AppendRequest::Commit(writes, patience) => {
                match timeout(*patience, writes.catch_up(parent)).await {
                    Ok(caught_up) => caught_up.err().map(Err),
                    Err(_) => Some(Ok(Answer::TooSlow)),
                }
            }
        }
    }
}

/// The content of a record.
pub(super) struct Selection {
    pub commits: Vec<Commit>,
    /// One for each request that waits for the record.
    pub outcomes: Vec<Option<Arc<Outcome>>>,
}

/// Answers the requests that need no record or cannot have one, and leaves the others waiting.
pub(super) async fn select(waiting: &mut Vec<Pending>, parent: &Catalog, pool: &Pool) -> Selection {
    waiting.retain(|pending| !pending.answer.is_closed());
    let live = pool.staying().filter(|peer| peer.is_live()).count();
    let answers = join_all(waiting.iter().map(|pending| pending.answer_at(parent, live))).await;
    let (mut batch, mut outcomes) = (Batch::on(parent, &pool.placement), Vec::new());
    for (pending, answer) in std::mem::take(waiting).into_iter().zip(answers) {
        let answer = match (answer, &pending.request) {
            (Some(answer), _) => answer,
            (None, AppendRequest::RecordAfter(_)) => {
                outcomes.push(None);
                waiting.push(pending);
                continue;
            }
            (None, AppendRequest::Commit(writes, patience)) => {
                let commit = timeout(*patience, writes.commit_on(&batch.view)).await;
                match commit.map(|commit| batch.offer(&commit?, &pending.preconditions)) {
                    Ok(Ok(Verdict::InRecord(outcome))) => {
                        outcomes.push(outcome);
                        waiting.push(pending);
                        continue;
                    }
                    Ok(Ok(Verdict::Ended(outcome))) => Ok(Answer::Decided(Some(outcome))),
                    Ok(Err(failure)) => Err(failure),
                    Err(_) => Ok(Answer::TooSlow),
                }
            }
        };
        pending.answer(answer);
    }
    Selection { commits: batch.commits, outcomes }
}
