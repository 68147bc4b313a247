//! The list of running and ended jobs, and of cancelled tickets.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use dorsal_error::Result;
use dorsal_model::{JobId, LoadCounts, Share, SubtaskCounts};
use dorsal_protocol::{Caller, Client, TicketState};
use dorsal_runtime::{Meter, Usage};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::origin::Origin;

const ENDED_JOBS_KEPT: usize = 1000;
/// For each user.
const CANCELLED_TICKETS_KEPT: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum State {
    Succeeded,
    /// A Job whose attempt was handed back may go on in another.
    Failed,
    /// Stopped here before its end. A Job may go on in another attempt.
    Cancelled,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub share: Share,
    pub subtasks: SubtaskCounts,
    #[serde(skip)]
    pub load: Option<LoadCounts>,
    /// The end of what a mapReduce has printed.
    #[serde(skip)]
    pub printed: String,
    /// Whether it has read anything that an error could quote, beyond its own spec.
    #[serde(skip)]
    pub has_seen_rows: bool,

    /// Whether the log queues appends for this stream.
    #[serde(skip)]
    pub is_following: bool,
    /// Whether this attempt at a stream has committed a batch, or has found none to do.
    #[serde(skip)]
    pub has_advanced: bool,
    /// Whether a client's write has begun to commit, and is not known to have failed.
    #[serde(skip)]
    pub may_have_committed: bool,
    /// Whether a query is waiting for one of its user's other queries to end.
    pub is_queued: bool,
    /// When a query that had to wait left the queue.
    pub admit_time: Option<Timestamp>,
    pub end: Option<(State, Timestamp)>,
}

impl Progress {
    /// The state of a job that has not ended.
    pub fn phase(&self) -> &'static str {
        if self.is_queued { "Queued" } else { "Running" }
    }
}

/// A job as its coordinator sees it.
#[derive(Serialize, Deserialize)]
pub(crate) struct JobSummary {
    pub id: JobId,
    pub origin: Origin,
    pub start_time: Timestamp,
    pub progress: Progress,
    /// What it has used here, and what other workers have reported so far.
    pub usage: Usage,
}

pub(super) struct Entry {
    pub id: JobId,
    pub origin: Origin,
    pub client: Option<Client>,
    pub start_time: Timestamp,
    pub meter: Arc<Meter>,
    pub progress: Mutex<Progress>,
    pub stop: CancellationToken,
}

impl Entry {
    /// By its id, its Job's name, or the tag that this same caller has for it.
    fn answers_to(&self, wanted: &str, caller: &Caller) -> bool {
        self.id.0 == wanted
            || self.origin.job_name() == Some(wanted)
            || self.ticket() == Some((&caller.name, wanted))
    }

    /// The user and the tag of the ticket that it runs for.
    fn ticket(&self) -> Option<(&str, &str)> {
        let client = self.client.as_ref()?;
        Some((&client.caller.name, client.tag.as_deref()?))
    }

    pub fn summary(&self) -> JobSummary {
        JobSummary {
            id: self.id.clone(),
            origin: self.origin.clone(),
            start_time: self.start_time,
            progress: self.progress.lock().clone(),
            usage: self.meter.get(),
        }
    }
}

#[derive(Default)]
pub(super) struct Entries(Mutex<Lists>);

#[derive(Default)]
struct Lists {
    running: Vec<Arc<Entry>>,
    ended: VecDeque<Arc<Entry>>,
    /// The tags of each user's cancelled tickets, oldest first.
    cancelled: HashMap<String, VecDeque<String>>,
}

impl Lists {
    fn is_cancelled(&self, user: &str, tag: &str) -> bool {
        self.cancelled.get(user).is_some_and(|tags| tags.iter().any(|cancelled| cancelled == tag))
    }
}

impl Entries {
    /// A job for a cancelled ticket is stopped before it has done anything.
    pub fn add(&self, entry: Arc<Entry>) {
        let mut lists = self.0.lock();
        if entry.ticket().is_some_and(|(user, tag)| lists.is_cancelled(user, tag)) {
            entry.stop.cancel();
        }
        lists.running.push(entry);
    }

    /// Moves the job to the list of ended ones.
    pub fn retire(&self, ended: &Arc<Entry>) {
        let mut lists = self.0.lock();
        lists.running.retain(|entry| !Arc::ptr_eq(entry, ended));
        lists.ended.push_back(ended.clone());
        if lists.ended.len() > ENDED_JOBS_KEPT {
            lists.ended.pop_front();
        }
    }

    /// Maintenance does not count, since another worker takes it up.
    pub fn is_idle(&self) -> bool {
        self.0.lock().running.iter().all(|entry| entry.origin.is_maintenance())
    }

    /// The kind and progress of each query and load that has not ended.
    pub fn running_for_clients(&self) -> Vec<(&'static str, Progress)> {
        let entries = self.0.lock();
        let running = entries.running.iter().filter(|entry| entry.origin.user().is_some());
        running.map(|entry| (entry.origin.kind(), entry.progress.lock().clone())).collect()
    }

    pub fn list(&self) -> Vec<JobSummary> {
        let entries = self.0.lock();
        entries.ended.iter().chain(&entries.running).map(|entry| entry.summary()).collect()
    }

    /// When the Job's last attempt here began, and the end of what it has printed.
    pub fn printed(&self, job: &JobId) -> Option<(Timestamp, String)> {
        let entries = self.0.lock();
        let last = entries.ended.iter().chain(&entries.running).rfind(|entry| entry.id == *job)?;
        Some((last.start_time, last.progress.lock().printed.clone()))
    }

    /// Stops the running job that answers to `wanted`. `None` if there is none.
    pub fn cancel(&self, wanted: &str, caller: &Caller) -> Option<Result<()>> {
        let entry = self.find(wanted, caller)?;
        Some(entry.origin.check_may_be_stopped_by(caller).map(|()| entry.stop.cancel()))
    }

    /// Stops the jobs that run for the ticket, and those that will.
    pub fn cancel_ticket(&self, user: String, tag: String) -> TicketState {
        let (mut entries, mut state) = (self.0.lock(), TicketState::Stopped);
        for fetch in entries.ended.iter().chain(&entries.running) {
            if fetch.ticket() == Some((&user, &tag)) {
                fetch.stop.cancel();
                let progress = fetch.progress.lock();
                state = state.max(match progress.end {
                    None => TicketState::MayRun,
                    Some((State::Succeeded, _)) => TicketState::Succeeded,
                    Some(_) if progress.may_have_committed => TicketState::InDoubt,
                    Some(_) => TicketState::Stopped,
                });
            }
        }
        if !entries.is_cancelled(&user, &tag) {
            let tags = entries.cancelled.entry(user).or_default();
            tags.push_back(tag);
            if tags.len() > CANCELLED_TICKETS_KEPT {
                tags.pop_front();
            }
        }
        state
    }

    pub fn subtasks(&self, wanted: &str, caller: &Caller) -> Option<SubtaskCounts> {
        let entry = self.find(wanted, caller).filter(|entry| entry.origin.is_visible_to(caller))?;
        Some(entry.progress.lock().subtasks.clone())
    }

    fn find(&self, wanted: &str, caller: &Caller) -> Option<Arc<Entry>> {
        let is_wanted =
            |entry: &&Arc<Entry>| entry.answers_to(wanted, caller) && entry.progress.lock().end.is_none();
        self.0.lock().running.iter().rev().find(is_wanted).cloned()
    }
}
