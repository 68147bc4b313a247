//! The rows of `system.jobs`: each coordinator's jobs, with what other workers know of them.

use std::collections::HashMap;

use dorsal_cluster::Membership;
use dorsal_error::Result;
use dorsal_model::JobId;
use dorsal_protocol::Caller;
use dorsal_runtime::JobLevel;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::registry::{JobSummary, ListJobs};

pub(super) async fn job_rows(membership: &Membership, asker: &JobId, caller: &Caller) -> Result<Vec<Value>> {
    let answers = membership.ask_all(&ListJobs).await?;
    let answers: Vec<_> =
        answers.iter().filter_map(|(peer, jobs)| Some((&peer.name, jobs.as_ref()?))).collect();
    let mut levels = HashMap::<_, Vec<_>>::new();
    for (name, here) in &answers {
        here.levels.iter().for_each(|level| levels.entry(&level.job).or_default().push((*name, level)));
    }
    let jobs = answers.iter().flat_map(|(name, here)| here.coordinated.iter().map(move |job| (*name, job)));
    let rows = jobs.filter(|(_, job)| job.origin.is_visible_to(caller)).map(|(coordinator, job)| {
        let levels = levels.get(&job.id).filter(|_| job.progress.end.is_none());
        row(coordinator, job, levels.map_or(&[], Vec::as_slice), asker)
    });
    Ok(rows.collect())
}

fn row(coordinator: &str, job: &JobSummary, levels: &[(&String, &JobLevel)], asker: &JobId) -> Value {
    let elsewhere = levels.iter().filter(|(worker, _)| *worker != coordinator);
    let usage = elsewhere.fold(job.usage, |usage, (_, level)| usage.and(level.usage));
    let progress = &job.progress;
    let still_queued = progress.is_queued.then(|| progress.end.map_or_else(Timestamp::now, |(_, time)| time));
    let queued_until = progress.admit_time.or(still_queued);
    json!({
        "id": job.id,
        "name": job.origin.job_name(),
        "kind": job.origin.kind(),
        "user_name": job.origin.owner(),
        "coordinator": coordinator,
        "priority": progress.share.priority,
        "parallelism": progress.share.parallelism,
        "level": levels.iter().map(|(_, level)| level.level).min(),
        "state": progress.end.map_or(json!(progress.phase()), |(state, _)| json!(state)),
        "start_time": job.start_time,
        "end_time": progress.end.map(|(_, time)| time),
        "cpu_seconds": usage.cpu.as_secs_f64(),
        "waiting_seconds": usage.waited.as_secs_f64(),
        "longest_slice_seconds": usage.longest_slice.as_secs_f64(),
        "subtasks_total": progress.subtasks.total,
        "subtasks_completed": progress.subtasks.completed,
        "subtasks_retried": progress.subtasks.retried,
        "is_self": job.id == *asker,
        "queued_seconds": queued_until.map_or(0.0, |until| until.duration_since(job.start_time).as_secs_f64()),
        "memory_bytes": levels.iter().map(|(_, level)| level.memory_bytes).sum::<u64>(),
        "peak_memory_bytes": usage.peak_memory_bytes,
        "spilled_bytes": usage.spilled_bytes,
        "subtasks_taken_over": progress.subtasks.taken_over,
    })
}
