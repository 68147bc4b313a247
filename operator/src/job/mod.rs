//! The Job controllers. One admits a pool's Jobs, and keeps each running one bound to a live worker.
//! The other does what can wait, so that it never delays a binding: it says why Jobs wait, and
//! deletes those that have expired. Every write is conditional, so they cannot undo each other.

mod admission;
mod capacity;

mod expiry;
mod snapshot;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use dorsal_crds::{Job, Phase};
use futures::future::{join, join_all, join3};
use jiff::Timestamp;
use kube::Resource;
use kube::runtime::events::EventType;
use tokio::time::{Instant, Sleep, sleep};

use self::admission::{Change, QUEUED};
use self::snapshot::Snapshot;
use crate::context::Context;
use crate::runtime::Key;
use crate::runtime::api::log_transition;
use crate::runtime::queue::{Recheck, sooner};

/// Each write comes back through the watch and brings another pass, which does the rest.
const WRITES_PER_PASS: usize = 16;
/// The time between passes of housekeeping in a busy pool.
const BUSY_PACE: Duration = Duration::from_millis(500);
const MAX_REST: Duration = Duration::from_millis(100);

pub async fn reconcile(context: Arc<Context>, key: Key) -> Result<Recheck> {
    let started = Instant::now();
    let plan = admission::decide(&snapshot(&context, &key), WRITES_PER_PASS, Timestamp::now());
    let writes = join_all(plan.moves.iter().map(|change| apply(&context, change, plan.is_busy)));
    join(writes, rest(started)).await.0.into_iter().collect::<Result<()>>()?;
    Ok(plan.recheck)
}

pub async fn housekeep(context: Arc<Context>, key: Key) -> Result<Recheck> {
    let (started, now, snapshot) = (Instant::now(), Timestamp::now(), snapshot(&context, &key));
    let plan = admission::decide(&snapshot, WRITES_PER_PASS, now);
    let (mut expired, next_expiry) = expiry::decide(&snapshot, now);
    drop(snapshot);
    expired.retain(|job| !is_awaited_by_its_schedule(&context, job));
    let (written, deleted, ()) = join3(
        join_all(plan.notes.iter().map(|change| apply(&context, change, plan.is_busy))),
        join_all(expired.iter().take(WRITES_PER_PASS).map(|job| delete(&context, job))),
        if plan.is_busy { sleep(BUSY_PACE) } else { rest(started) },
    )
    .await;
    written.into_iter().chain(deleted).collect::<Result<()>>()?;
    Ok(sooner(plan.recheck, next_expiry))
}

fn is_awaited_by_its_schedule(context: &Context, job: &Job) -> bool {
    let owner = job
        .spec
        .scheduled_by
        .as_ref()
        .and_then(|name| context.cache.scheduled_jobs.get(&Key::of(job).sibling(name)));
    owner.is_some_and(|owner| owner.as_run(job).is_some_and(|run| !owner.has_recorded(&run)))
}

fn snapshot(context: &Context, key: &Key) -> Snapshot {
    Snapshot {
        view: context.cache.view(key),
        jobs: context.cache.jobs.namespace(&key.namespace),
        schedules: context.cache.scheduled_jobs.namespace(&key.namespace),
        tables: context.cache.tables.namespace(&key.namespace),
    }
}

/// A pass reads every Job, and every change of one asks for a pass. Resting in proportion lets
/// changes share a pass, so that the work does not grow with the square of the Jobs.
fn rest(started: Instant) -> Sleep {
    sleep((started.elapsed() * 20).min(MAX_REST))
}

async fn apply(context: &Context, Change { job, status }: &Change, is_busy: bool) -> Result<()> {
    if !context.api.write_status(&context.cache.jobs, job, status).await? {
        return Ok(());
    }
    let before = job.status.clone().unwrap_or_default();
    let is_news =
        before.reason() != status.reason() || before.coordinator_instance != status.coordinator_instance;
    if !is_news || status.reason() == QUEUED {
        return Ok(());
    }
    let (type_, reason) = match (before.phase, status.phase, status.reason()) {
        (Phase::Pending, Phase::Running, _) => (EventType::Normal, "Bound"),
        (Phase::Running, _, "Running")
            if before.attempts == status.attempts && before.coordinator != status.coordinator =>
        {
            (EventType::Normal, "Moved")
        }
        (Phase::Running, _, "Running") if before.attempts == status.attempts => {
            (EventType::Normal, "Resumed")
        }
        (Phase::Running, _, "Running") => (EventType::Warning, "Rebound"),
        (Phase::Running, _, reason) | (_, Phase::Failed, reason) => (EventType::Warning, reason),
        (_, _, reason) => (EventType::Normal, reason),
    };
    // A Job that waits for workers or a source is tried every few seconds, and its workers count that in one Event.
    let is_retry = before.waiting_for.is_some_and(|wait| wait.tables.is_empty());
    // An Event costs the API server as much as the binding that it tells of.
    if (is_busy || is_retry) && type_ == EventType::Normal {
        log_transition(&job.object_ref(&()), reason, &status.message);
    } else {
        context.api.announce(&job.object_ref(&()), type_, reason, &status.message).await;
    }
    Ok(())
}

/// This spares a Job whose TTL has just been raised, and a new one of the same name.
async fn delete(context: &Context, job: &Job) -> Result<()> {
    if context.api.delete_unchanged(&context.cache.jobs, job).await? {
        log_transition(&job.object_ref(&()), "Expired", "deleted after its ttlSecondsAfterFinished");
    }
    Ok(())
}
