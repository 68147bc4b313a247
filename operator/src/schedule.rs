//! The ScheduledJob controller. It carries out [`plan`]'s decisions.
//!
//! It creates a run first and records the run in status second. If the operator dies in between, the next operator
//! finds the run by its name, since no run is deleted before status records it.

use std::sync::Arc;

use anyhow::Result;
use dorsal_crds::schedule::{Plan, plan};
use dorsal_crds::{Job, ScheduledJob, ScheduledJobStatus};
use jiff::Timestamp;
use kube::runtime::events::EventType;
use kube::{Resource, ResourceExt};
use serde_json::json;

use crate::context::Context;
use crate::runtime::Key;
use crate::runtime::queue::{Recheck, time_until};

pub async fn reconcile(context: Arc<Context>, key: Key) -> Result<Recheck> {
    let scheduled = context.cache.scheduled_jobs.get(&key);
    let Some(scheduled) = scheduled.filter(|found| found.metadata.deletion_timestamp.is_none()) else {
        return Ok(None);
    };
    let (api, jobs, now) = (&context.api, context.cache.jobs.namespace(&key.namespace), Timestamp::now());
    let runs: Vec<_> = jobs.values().filter_map(|job| scheduled.as_run(job)).collect();
    let Plan { start, cancel, delete, status, warning } = plan(&scheduled, &runs, now);

    for run in start {
        make(&context, &scheduled, &run, &status).await?;
    }
    if write_status(&context, &scheduled, &status).await?
        && let Some((reason, message)) = warning
    {
        api.announce(&scheduled.object_ref(&()), EventType::Warning, reason, &message).await;
    }
    for replaced in cancel.iter().map(|name| &jobs[name]).filter(|job| !job.spec.cancel) {
        api.merge(&context.cache.jobs, replaced, json!({"spec": {"cancel": true}})).await?;
    }
    for old in delete.iter().map(|name| &jobs[name]) {
        // Only a worker that sees a Job's deletion removes its result. So delete a Job that ran only while a worker is
        // serving.
        if context.cache.view(&key.sibling(&old.spec.pool)).serving().next().is_some() || !old.was_bound() {
            api.delete(&context.cache.jobs, old, None).await?;
        }
    }
    Ok(status.next_schedule_time.and_then(|next| time_until(next.0, now)))
}

async fn make(
    context: &Context,
    scheduled: &ScheduledJob,
    run: &Job,
    planned: &ScheduledJobStatus,
) -> Result<()> {
    match context.api.create(run).await {
        Ok(false) => {}
        Ok(true) => {
            let note = format!("made Job {}", run.name_any());
            context.api.announce(&scheduled.object_ref(&()), EventType::Normal, "RunCreated", &note).await;
        }
        Err(refusal) => {
            let mut status = ScheduledJobStatus {
                schedule: planned.schedule.clone(),
                schedule_since: planned.schedule_since.clone(),
                ..scheduled.status.clone().unwrap_or_default()
            };
            status.say(false, "CannotCreateRun", &format!("{refusal:#}"), scheduled, Timestamp::now());
            write_status(context, scheduled, &status).await?;
            return Err(refusal);
        }
    }
    Ok(())
}

/// Writes the status if it differs. Returns whether it wrote.
async fn write_status(
    context: &Context,
    scheduled: &ScheduledJob,
    status: &ScheduledJobStatus,
) -> Result<bool> {
    Ok(scheduled.status.as_ref() != Some(status)
        && context.api.write_status(&context.cache.scheduled_jobs, scheduled, status).await?)
}
