//! The Backup controller. It carries out the decisions of [`Backup::plan`](dorsal_crds::Backup::plan).

use std::sync::Arc;

use anyhow::Result;
use dorsal_crds::backup::Plan;
use jiff::Timestamp;

use crate::context::Context;
use crate::runtime::queue::{Recheck, time_until};
use crate::runtime::{Key, readiness};

pub async fn reconcile(context: Arc<Context>, key: Key) -> Result<Recheck> {
    let (api, cache, now) = (&context.api, &context.cache, Timestamp::now());
    let Some(backup) = cache.backups.get(&key).filter(|found| found.metadata.deletion_timestamp.is_none())
    else {
        return Ok(None);
    };
    let jobs = cache.jobs.namespace(&key.namespace);
    let runs: Vec<_> = jobs.values().map(Arc::as_ref).filter(|job| backup.owns(job)).collect();
    let Plan { start, status, delete } = backup.plan(&runs, now);

    if let Some(run) = start {
        api.create(&run).await?;
    }
    let before = backup.status.clone().unwrap_or_default();
    if before != status {
        if !api.write_status(&cache.backups, &backup, &status).await? {
            return Ok(None);
        }
        readiness::announce(api, &*backup, &before.conditions, &status.conditions).await;
    }
    for old in delete.iter().map(|name| &jobs[name]) {
        // Only a worker that sees a Job's deletion removes its result.
        if cache.view(&key.sibling(&old.spec.pool)).serving().next().is_some() || !old.was_bound() {
            api.delete(&cache.jobs, old, None).await?;
        }
    }
    Ok(status.next_schedule_time.and_then(|next| time_until(next.0, now)))
}
