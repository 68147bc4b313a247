//! Starts jobs, and answers for them.

use std::sync::Arc;
use std::time::Duration;

use dorsal_cluster::Router;
use dorsal_model::{JobId, Owner, Share, SubtaskCounts};
use dorsal_protocol::{Caller, Client};
use dorsal_runtime::{Executor, JobThreads, Platform};
use dorsal_scheduler::Kind;
use dorsal_telemetry::Scrape;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::calls::{CancelJob, CancelTicket, GetPrinted, JobListing, ListJobs, Printed, SetShare};
use super::entries::{Entries, Entry, Progress};
use super::metrics::JobMetrics;
use super::origin::Origin;
use super::running::RunningJob;

pub(crate) struct JobRegistry {
    entries: Arc<Entries>,
    executor: Arc<Executor>,
    platform: Arc<dyn Platform>,
    metrics: Arc<JobMetrics>,
    max_snapshot_age: Duration,
}

impl JobRegistry {
    pub fn new(
        executor: Arc<Executor>,
        platform: Arc<dyn Platform>,
        max_snapshot_age: Duration,
        router: &Router,
    ) -> prometheus::Result<Arc<Self>> {
        let metrics = Arc::new(JobMetrics::new()?);
        let registry =
            Arc::new(Self { entries: Arc::default(), executor, platform, metrics, max_snapshot_age });
        router.immediate(&registry, |registry, CancelJob { job, caller }| {
            registry.entries.cancel(&job, &caller)
        });
        router.immediate(&registry, |registry, CancelTicket { user, tag }| {
            registry.entries.cancel_ticket(user, tag)
        });
        router.immediate(&registry, |registry, SetShare { job, share }| {
            registry.executor.set_share(&job, share)
        });
        router.immediate(&registry, |registry, GetPrinted { job }| {
            registry.entries.printed(&job).map(|(attempt_start, text)| Printed { attempt_start, text })
        });
        // The levels are read first, since that brings the meters up to date.
        router.immediate(&registry, |registry, ListJobs| JobListing {
            levels: registry.executor.job_levels(),
            coordinated: registry.entries.list(),
        });
        Ok(registry)
    }

    pub fn new_id(&self) -> JobId {
        JobId(self.platform.unique().to_string())
    }

    /// Starts an attempt at a Job resource.
    pub fn start_job(&self, id: JobId, name: String, share: Share) -> Arc<RunningJob> {
        self.start(id, Origin::Job(name), None, share)
    }

    pub fn start_for_client(&self, origin: fn(String) -> Origin, client: Client) -> Arc<RunningJob> {
        self.start(self.new_id(), origin(client.caller.name.clone()), Some(client.clone()), client.share)
    }

    /// Maintenance gets the least share of the threads.
    pub fn start_maintenance(&self, origin: Origin) -> Arc<RunningJob> {
        self.start_own(origin, Share { priority: 0, parallelism: 1 })
    }

    /// Starts a job that no user has asked for.
    pub fn start_own(&self, origin: Origin, share: Share) -> Arc<RunningJob> {
        self.start(self.new_id(), origin, None, share)
    }

    fn start(&self, id: JobId, origin: Origin, client: Option<Client>, share: Share) -> Arc<RunningJob> {
        let kind = if client.is_some() { Kind::Interactive } else { Kind::Background };
        let owner = match &client {
            Some(client) => client.caller.as_owner(),
            None => Owner { user: origin.owner().unwrap_or_default().into(), max_memory_bytes: None },
        };
        let threads = self.executor.join(&id, share, kind, &owner);
        let progress = Mutex::new(Progress { share, ..Progress::default() });
        let (start_time, meter, stop) = (Timestamp::now(), threads.meter.clone(), CancellationToken::new());
        let entry = Entry { id, origin, client, start_time, meter, progress, stop };
        Arc::new(RunningJob::new(
            entry,
            threads,
            self.entries.clone(),
            self.metrics.clone(),
            self.max_snapshot_age,
        ))
    }

    /// A share of the threads for planning alone, which is not listed as a job.
    pub fn planning_threads(&self, share: Share, kind: Kind, caller: &Caller) -> Arc<JobThreads> {
        self.executor.join(&self.new_id(), share, kind, &caller.as_owner())
    }

    /// Whether no Job, query or load is running.
    pub fn is_idle(&self) -> bool {
        self.entries.is_idle()
    }

    /// `job` is an id, a Job's name or the caller's own tag.
    pub fn subtasks(&self, job: &str, caller: &Caller) -> Option<SubtaskCounts> {
        self.entries.subtasks(job, caller)
    }

    pub fn add_metrics(&self, scrape: &Scrape) -> prometheus::Result<()> {
        let present =
            dorsal_telemetry::jobs::present(scrape, &Origin::INTERACTIVE_KINDS, &["Queued", "Running"])?;
        for (kind, progress) in self.entries.running_for_clients() {
            present.with_label_values(&[kind, progress.phase(), &progress.share.priority.to_string()]).inc();
        }
        self.metrics.add_to(scrape)
    }
}
