//! The scripts and downloads that pages have started, each under an id that its page chose.
//!
//! A run is independent of any HTTP request. So a run holds none of the browser's six connections, a repeated request
//! starts it only once, and a page that cancels a run still learns how it ended.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::fs::File;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::results::Summary;

/// The longest that a request waits for a run to end.
const WAIT: Duration = Duration::from_millis(250);
/// A run that no page has asked about for this long is cancelled. The limit is generous, because a page stops asking
/// while it shows a dialog.
const ABANDONED_AFTER: Duration = Duration::from_secs(90);

#[derive(Clone, Serialize)]
#[serde(tag = "state", rename_all = "camelCase")]
pub(super) enum State {
    /// `completed` and `total` count subtasks, and `rows` those of a download, or the changes that a watch has seen.
    Running {
        completed: u64,
        total: u64,
        rows: usize,
    },
    Answered {
        result: Summary,
    },
    /// The download's file is whole.
    Exported {
        rows: usize,
    },
    /// It is certain that nothing was written.
    Cancelled,
    Failed {
        error: String,
        pointer: Option<String>,
    },
}

impl State {
    pub fn is_running(&self) -> bool {
        matches!(self, Self::Running { .. })
    }
}

pub(super) struct Run {
    pub state: watch::Sender<State>,
    pub stop: CancellationToken,
    /// A download, until the browser fetches it.
    pub file: Mutex<Option<File>>,
    asked_about: Notify,
}

impl Run {
    fn new(state: State) -> Arc<Self> {
        let (stop, file, asked_about) = Default::default();
        Arc::new(Self { state: watch::Sender::new(state), stop, file, asked_about })
    }

    async fn until_ended(&self) {
        // The wait fails only if the sender is gone, and `self` holds the sender.
        let _ = self.state.subscribe().wait_for(|state| !state.is_running()).await;
    }

    async fn cancel_when_abandoned(&self) {
        while timeout(ABANDONED_AFTER, self.asked_about.notified()).await.is_ok() {}
        self.stop.cancel();
    }
}

/// All runs, by id. Ids are never forgotten, so a late request cannot start a write again. An ended run holds no rows.
#[derive(Default)]
pub(super) struct Runs {
    by_id: Mutex<HashMap<String, Arc<Run>>>,
    tasks: Mutex<JoinSet<()>>,
}

impl Runs {
    /// Does nothing if the id has been seen.
    pub fn start<F>(&self, id: &str, work: impl FnOnce(Arc<Run>) -> F)
    where
        F: Future<Output = State> + Send + 'static,
    {
        self.by_id.lock().entry(id.into()).or_insert_with(|| {
            let run = Run::new(State::Running { completed: 0, total: 0, rows: 0 });
            let (work, own, mut tasks) = (work(run.clone()), run.clone(), self.tasks.lock());
            while tasks.try_join_next().is_some() {}
            tasks.spawn(async move {
                tokio::join!(async { own.state.send_replace(work.await) }, own.cancel_when_abandoned());
                own.file.lock().take();
            });
            run
        });
    }

    /// Cancels the run. If its start request has not arrived yet, the run will never start.
    pub fn cancel(&self, id: &str) {
        self.find_or(id, State::Cancelled).stop.cancel();
    }

    /// Gives the runs' states as soon as any of them has ended, or else after a moment.
    pub async fn follow(&self, ids: &[String]) -> Vec<State> {
        let error = "The request did not reach `dorsal notebook`, so nothing ran. Try again.";
        let find = |id: &String| self.find_or(id, State::Failed { error: error.into(), pointer: None });
        let runs: Vec<_> = ids.iter().map(find).collect();
        runs.iter().for_each(|run| run.asked_about.notify_one());
        let mut ends: FuturesUnordered<_> = runs.iter().map(|run| run.until_ended()).collect();
        let _ = timeout(WAIT, ends.next()).await;
        runs.iter().map(|run| run.state.borrow().clone()).collect()
    }

    pub fn take_file(&self, id: &str) -> Option<File> {
        self.by_id.lock().get(id)?.file.lock().take()
    }

    /// Finds the run. An id that is new gets a run that has already ended in the state `unknown`, so it can never
    /// start.
    fn find_or(&self, id: &str, unknown: State) -> Arc<Run> {
        self.by_id.lock().entry(id.into()).or_insert_with(|| Run::new(unknown)).clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_run_is_cancelled_once_no_page_asks_about_it() {
        let (runs, ids) = (Runs::default(), ["a".to_owned()]);
        runs.start(&ids[0], |run| async move {
            run.stop.cancelled().await;
            State::Cancelled
        });
        for _ in 0..4 {
            tokio::time::sleep(ABANDONED_AFTER / 2).await;
            assert!(runs.follow(&ids).await[0].is_running());
        }
        tokio::time::sleep(ABANDONED_AFTER).await;
        assert!(matches!(runs.follow(&ids).await[0], State::Cancelled));
    }
}
