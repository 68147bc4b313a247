//! The metrics of a worker's threads, memory, disk and certificate. Each other part adds its own.
//!
//! Every series exists from the start, and no label grows with jobs, users or partitions.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use dorsal_error::Failure;
use dorsal_exec::spill::SpillSpace;
use dorsal_runtime::{Disk, Executor, MemoryBudget, MemoryLimits};
use dorsal_storage::Space;
use dorsal_telemetry::Scrape;
use dorsal_telemetry::jobs::PRIORITIES;
use dorsal_tls::{Certificates, Tls};
use prometheus::Result;

/// A disk that hangs must not hide all other metrics.
const DISK_PATIENCE: Duration = Duration::from_secs(1);

pub(crate) struct ResourceGauges {
    pub executor: Arc<Executor>,
    pub threads: usize,
    pub budget: Arc<MemoryBudget>,
    pub limits: MemoryLimits,
    pub spill: Arc<SpillSpace>,
    pub disk: Disk,
    pub certificates: Certificates,
}

#[derive(Clone, Copy)]
pub(crate) struct DiskUse {
    space: Space,
    spill_limit_bytes: u64,
}

impl ResourceGauges {
    pub async fn free_space(&self) -> Option<DiskUse> {
        let spill = self.spill.clone();
        let read = self.disk.run(move |volume| {
            Ok::<_, Failure>(DiskUse { space: volume.space()?, spill_limit_bytes: spill.limit_bytes()? })
        });
        tokio::time::timeout(DISK_PATIENCE, read).await.ok()?.ok()
    }

    pub fn add_metrics(&self, space: Option<DiskUse>, scrape: &Scrape) -> Result<()> {
        self.threads(scrape)?;
        self.memory(scrape)?;
        self.disk_and_certificate(space, scrape)
    }

    fn threads(&self, scrape: &Scrape) -> Result<()> {
        scrape.gauge("dorsal_scheduler_threads", "The threads that run jobs.", self.threads as f64)?;
        let overruns = self.executor.counts.overruns.load(Relaxed);
        scrape.counter(
            "dorsal_scheduler_overruns_total",
            "Slices that ran so long that another thread took their place.",
            overruns,
        )?;
        let length =
            scrape.gauges("dorsal_scheduler_queued_jobs", "Jobs with work, by their level.", &["level"])?;
        let turns = scrape.counters("dorsal_scheduler_turns_total", "Turns taken at a level.", &["level"])?;
        let demotions = scrape.counters(
            "dorsal_scheduler_demotions_total",
            "Turns after which the job sank.",
            &["level"],
        )?;
        let cpu = scrape.counters(
            "dorsal_scheduler_cpu_seconds_total",
            "Time on the threads, by the job's level and priority.",
            &["level", "priority"],
        )?;
        for (at, (level, counts)) in PRIORITIES.into_iter().zip(self.executor.levels()).enumerate() {
            length.with_label_values(&[level]).set(counts.jobs as f64);
            turns.with_label_values(&[level]).inc_by(counts.turns as f64);
            demotions.with_label_values(&[level]).inc_by(counts.demotions as f64);
            // No job stands above its priority.
            for (priority, used) in PRIORITIES.into_iter().zip(counts.cpu).skip(at) {
                cpu.with_label_values(&[level, priority]).inc_by(used.as_secs_f64());
            }
        }
        Ok(())
    }

    fn memory(&self, scrape: &Scrape) -> Result<()> {
        let cache = &self.budget.cache;
        for (name, help, bytes) in [
            ("dorsal_memory_limit_bytes", "All the memory that the worker may use.", self.limits.total_bytes),
            (
                "dorsal_memory_budget_bytes",
                "The part that jobs and the cache share.",
                self.limits.budget_bytes() as u64,
            ),
            ("dorsal_memory_jobs_bytes", "What running jobs hold.", self.budget.reserved_bytes() as u64),
            ("dorsal_cache_bytes", "Decoded columns held in memory.", cache.bytes()),
        ] {
            scrape.gauge(name, help, bytes as f64)?;
        }
        for (name, help, count) in [
            ("dorsal_cache_hits_total", "Columns that a scan found in memory.", &cache.counts.hits),
            ("dorsal_cache_misses_total", "Columns that a scan read from a file.", &cache.counts.misses),
            ("dorsal_cache_evictions_total", "Columns dropped for lack of room.", &cache.counts.evictions),
        ] {
            scrape.counter(name, help, count.load(Relaxed))?;
        }
        let stopped = self.executor.counts.jobs_stopped_for_memory.load(Relaxed);
        scrape.counter(
            "dorsal_memory_stopped_jobs_total",
            "Jobs that were stopped to stay within the limit.",
            stopped,
        )?;
        scrape.gauge(
            "dorsal_spill_bytes",
            "The size of all spill files now.",
            self.spill.held_bytes() as f64,
        )?;
        let spilled = self.spill.written_bytes();
        scrape.counter("dorsal_spilled_bytes_total", "What jobs wrote to disk for lack of memory.", spilled)
    }

    fn disk_and_certificate(&self, space: Option<DiskUse>, scrape: &Scrape) -> Result<()> {
        let damaged = self.disk.volume().damaged().into_keys().next_back().unwrap_or_default();
        scrape.counter("dorsal_checksum_failures_total", "Damaged files that were set aside.", damaged)?;
        if let Some(DiskUse { space: Space { total_bytes, free_bytes }, spill_limit_bytes }) = space {
            scrape.gauge(
                "dorsal_spill_limit_bytes",
                "The most that spill files may take now.",
                spill_limit_bytes as f64,
            )?;
            scrape.gauge(
                "dorsal_volume_size_bytes",
                "The size of the volume's file system.",
                total_bytes as f64,
            )?;
            scrape.gauge("dorsal_volume_free_bytes", "What is free there.", free_bytes as f64)?;
        }
        if let Some((start, end)) = self.certificates.borrow().as_ref().and_then(Tls::validity) {
            scrape.gauge(
                "dorsal_certificate_expiry_timestamp_seconds",
                "When the certificate in use expires.",
                end as f64,
            )?;
            scrape.gauge(
                "dorsal_certificate_lifetime_seconds",
                "How long it is valid in all.",
                (end - start) as f64,
            )?;
        }
        Ok(())
    }
}
