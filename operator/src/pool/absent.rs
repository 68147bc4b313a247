//! What to do about a pool that does not exist: clean up after it, and make it if it is the default
//! and the namespace has never had one.

use std::time::{Duration, Instant};

use anyhow::Result;
use dorsal_crds::WorkerPool;

use super::{Memory, reviewers};
use crate::context::Context;
use crate::runtime::Key;
use crate::runtime::queue::Recheck;
use crate::view::Absence;

/// A user's own default pool may be further down the file that is being applied.
const APPLY_GRACE: Duration = Duration::from_secs(2);

pub(super) async fn reconcile(context: &Context, key: &Key, memory: &mut Memory) -> Result<Recheck> {
    let view = context.cache.view(key);
    if memory.pool_uid.is_some() && view.workers.is_empty() {
        reviewers::list(context).await?;
        *memory = Memory::default();
    }
    let is_due = view.absence == Some(Absence::MadeWhenNeeded) && is_needed(context, key);
    let Some(spec) = context.settings.default_pool.as_ref().filter(|_| is_due) else {
        memory.needed_since = None;
        return Ok(None);
    };
    let left = APPLY_GRACE.saturating_sub(memory.needed_since.get_or_insert_with(Instant::now).elapsed());
    if !left.is_zero() {
        return Ok(Some(left));
    }
    let mut pool = WorkerPool::new(&key.name, spec.clone());
    pool.metadata.namespace = Some(key.namespace.clone());
    if context.api.create(&pool).await? {
        tracing::info!(pool = %key, "made the default pool");
    }
    Ok(None)
}

fn is_needed(context: &Context, key: &Key) -> bool {
    let (tables, jobs) =
        (context.cache.tables.namespace(&key.namespace), context.cache.jobs.namespace(&key.namespace));
    let mut declared = tables.values().filter(|table| !table.is_made_in_sql());
    declared.any(|table| table.spec.pool == key.name && table.metadata.deletion_timestamp.is_none())
        || context.cache.views.namespace(&key.namespace).values().any(|view| view.spec.pool == key.name)
        || jobs.values().any(|job| job.spec.pool == key.name && !job.phase().is_final())
}
