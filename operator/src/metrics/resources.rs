//! Turns the status of one pool, and of its tables and Jobs, into gauges. So Prometheus and kubectl agree.

use std::sync::Arc;

use dorsal_crds::conditions::{self, READY};
use dorsal_crds::{Backup, Job, PartitionTable, Phase, ScheduledJob, WorkerPool};
use dorsal_telemetry::{Scrape, jobs, zeroed};
use jiff::Timestamp;
use kube::ResourceExt;
use prometheus::Result;

use super::jobs::KIND;

const PHASES: [&str; 5] = ["Pending", "Running", "Succeeded", "Failed", "Cancelled"];
const WAITS: [&str; 14] = [
    "Queued",
    "WaitingForJobs",
    "WaitingForRuns",
    "DependencyCycle",
    "WaitingForTables",
    "WaitingForWorkers",
    "WaitingForSource",
    "WaitingForFiles",
    "WaitingForDestination",
    "WaitingForPython",
    "WaitingForPool",
    "PoolNotFound",
    "CoordinatorLost",
    "InvalidEdit",
];

/// Tables and Jobs may name a pool that has no resource.
#[derive(Default)]
pub(super) struct Pool {
    pub resource: Option<Arc<WorkerPool>>,
    pub tables: Vec<Arc<PartitionTable>>,
    pub jobs: Vec<Arc<Job>>,
    pub scheduled_jobs: Vec<Arc<ScheduledJob>>,
    pub backups: Vec<Arc<Backup>>,
}

impl Pool {
    pub fn add_to(&self, scrape: &Scrape, now: Timestamp) -> Result<()> {
        self.resource.iter().try_for_each(|pool| workers(pool, scrape))?;
        self.add_tables(scrape)?;
        self.add_scheduled_jobs(scrape)?;
        self.add_backups(scrape)?;
        self.add_jobs(scrape, now)
    }

    fn add_backups(&self, scrape: &Scrape) -> Result<()> {
        let gauges = |name, help| scrape.gauges(name, help, &["backup"]);
        let families = [
            gauges(
                "dorsal_backup_last_success_timestamp_seconds",
                "The time of the last good backup, or 0.",
            )?,
            gauges(
                "dorsal_backup_overdue_timestamp_seconds",
                "When that one counts as too old, or 0 for never.",
            )?,
            gauges("dorsal_backup_bytes", "Its size.")?,
        ];
        for backup in &self.backups {
            let status = backup.status.clone().unwrap_or_default();
            let (last, overdue) =
                (status.last_backup.as_ref(), status.overdue_time.map(|time| time.0.as_second()));
            let values =
                [last.map(|last| last.time.as_second()), overdue, last.map(|last| last.bytes.cast_signed())];
            for (family, value) in families.iter().zip(values) {
                family.with_label_values(&[backup.name_any()]).set(value.unwrap_or_default() as f64);
            }
        }
        Ok(())
    }

    fn add_scheduled_jobs(&self, scrape: &Scrape) -> Result<()> {
        let by_state =
            scrape.gauges("dorsal_scheduled_jobs", "ScheduledJobs, by how they are doing.", &["state"])?;
        let by_state = zeroed(by_state, &[&["OnSchedule", "Failing", "Behind", "Stalled", "Suspended"]])?;
        let gauges = |name, help| scrape.gauges(name, help, &["scheduled_job"]);
        let families = [
            gauges(
                "dorsal_scheduled_job_last_success_timestamp_seconds",
                "When a run last succeeded, or 0.",
            )?,
            gauges("dorsal_scheduled_job_next_run_timestamp_seconds", "When the next is due, or 0.")?,
        ];
        for scheduled in &self.scheduled_jobs {
            let status = scheduled.status.clone().unwrap_or_default();
            let state = match conditions::find(&status.conditions, READY).map(|ready| &*ready.reason) {
                Some("Suspended") => "Suspended",
                Some("InvalidSchedule" | "CannotCreateRun") => "Stalled",
                Some("MissedSchedule" | "WaitingForLastRun") => "Behind",
                _ if status.last_run.is_some_and(|run| run.phase == Phase::Failed) => "Failing",
                _ => "OnSchedule",
            };
            by_state.with_label_values(&[state]).inc();
            for (family, time) in
                families.iter().zip([status.last_successful_time, status.next_schedule_time])
            {
                family
                    .with_label_values(&[scheduled.name_any()])
                    .set(time.map_or(0, |time| time.0.as_second()) as f64);
            }
        }
        Ok(())
    }

    fn add_tables(&self, scrape: &Scrape) -> Result<()> {
        let gauges = |name, help| scrape.gauges(name, help, &["table"]);
        let families = [
            gauges("dorsal_table_rows", "Committed rows.")?,
            gauges("dorsal_table_bytes", "The size of one copy on disk.")?,
            gauges(
                "dorsal_table_history_bytes",
                "The size of one copy of what only the table's history needs.",
            )?,
            gauges("dorsal_table_partitions", "Partitions that have rows.")?,
            gauges("dorsal_table_under_replicated_partitions", "Partitions with too few replicas.")?,
            gauges("dorsal_table_unavailable_partitions", "Partitions that no answering worker holds.")?,
        ];
        for table in &self.tables {
            let seen = table.status.clone().unwrap_or_default();
            let counts = [
                seen.rows,
                seen.bytes,
                seen.history_bytes,
                seen.partitions,
                seen.under_replicated,
                seen.unavailable,
            ];
            for (family, count) in families.iter().zip(counts) {
                family.with_label_values(&[table.name_any()]).set(count.unwrap_or_default() as f64);
            }
        }
        Ok(())
    }

    fn add_jobs(&self, scrape: &Scrape, now: Timestamp) -> Result<()> {
        let by_reason = |name, help| zeroed(scrape.gauges(name, help, &["reason"])?, &[&WAITS]);
        let present = jobs::present(scrape, &[KIND], &PHASES)?;
        let waiting =
            by_reason("dorsal_jobs_waiting", "Jobs that are not moving, by the reason in their status.")?;
        let longest = by_reason("dorsal_job_longest_wait_seconds", "The age of the oldest of them.")?;
        for job in &self.jobs {
            present
                .with_label_values(&[KIND, &format!("{:?}", job.phase()), &job.spec.priority.to_string()])
                .inc();
            if let Some((reason, since)) = wait(job) {
                waiting.with_label_values(&[reason]).inc();
                let longest = longest.with_label_values(&[reason]);
                longest.set(longest.get().max(now.duration_since(since).as_secs_f64()));
            }
        }
        Ok(())
    }
}

/// Why the Job is waiting, and when it was created.
fn wait(job: &Job) -> Option<(&str, Timestamp)> {
    // In a busy pool, a Job may wait and even start before its status says that it is queued.
    let reason = job.status.as_ref().map(|status| status.reason()).filter(|reason| !reason.is_empty());
    let reason = reason.unwrap_or("Queued");
    (WAITS.contains(&reason) && !job.phase().is_final()).then_some((reason, job.creation_timestamp()?.0))
}

fn workers(pool: &WorkerPool, scrape: &Scrape) -> Result<()> {
    let status = pool.status.clone().unwrap_or_default();
    for (name, help, value) in [
        ("dorsal_pool_desired_workers", "The pool's spec.workers.", pool.spec.workers),
        ("dorsal_pool_serving_workers", "Workers that answer and can take jobs.", status.serving_workers),
        (
            "dorsal_pool_ready",
            "1 if the pool is Ready.",
            conditions::is_true(&status.conditions, READY).into(),
        ),
        ("dorsal_pool_suspended", "1 if spec.suspend is set.", pool.spec.is_suspended().into()),
    ] {
        scrape.gauge(name, help, value.into())?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{from_json, table};

    fn job(made: i64, reason: Option<&str>) -> Arc<Job> {
        let made = Timestamp::from_second(made).unwrap();
        let mut job: Job = from_json(json!({"metadata": {"creationTimestamp": made}, "spec": {"sql": ""}}));
        reason.inspect(|reason| job.status.get_or_insert_default().hold(reason, "", 1, made));
        job.into()
    }

    fn samples(jobs: Vec<Arc<Job>>) -> Vec<String> {
        let (pool, scrape) =
            (Pool { tables: vec![table(2).into()], jobs, ..Pool::default() }, Scrape::default());
        pool.add_to(&scrape, Timestamp::from_second(100).unwrap()).unwrap();
        scrape.text().unwrap().lines().filter(|line| !line.starts_with('#')).map(Into::into).collect()
    }

    #[test]
    fn jobs_change_values_and_add_no_series() {
        let busy = samples(vec![job(10, Some("Queued")), job(70, None), job(95, Some("WaitingForJobs"))]);
        assert_eq!(busy.len(), samples(Vec::new()).len());
        assert_eq!(
            busy.iter().filter(|line| !line.ends_with(" 0")).collect::<Vec<_>>(),
            [
                r#"dorsal_job_longest_wait_seconds{reason="Queued"} 90"#,
                r#"dorsal_job_longest_wait_seconds{reason="WaitingForJobs"} 5"#,
                r#"dorsal_jobs{kind="Job",phase="Pending",priority="4"} 3"#,
                r#"dorsal_jobs_waiting{reason="Queued"} 2"#,
                r#"dorsal_jobs_waiting{reason="WaitingForJobs"} 1"#,
            ]
        );
    }
}
