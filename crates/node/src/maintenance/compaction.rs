//! Compaction merges a partition's small segments. It also drops deleted rows from their files.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use dorsal_cluster::{CommitLog, Membership};
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_runtime::Disk;
use dorsal_storage::MergePolicy;
use tokio::time::{Instant, sleep};

use super::merge_schedule::{Merge, MergeSchedule, is_untidy};
use crate::registry::{JobRegistry, Origin};
use crate::tables::TableRegistry;
use crate::transaction::Transactions;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Compactor {
    pub registry: Arc<JobRegistry>,
    pub transactions: Arc<Transactions>,
    pub membership: Arc<Membership>,
    pub log: Arc<CommitLog>,
    pub disk: Disk,
    pub tables: TableRegistry,
    pub policy: MergePolicy,
}

impl Compactor {
    /// It merges only while `is_ready`, and never returns.
    pub async fn run(self, is_ready: impl Fn() -> bool) {
        let (mut schedules, mut rest) = (BTreeMap::<String, MergeSchedule>::new(), Duration::ZERO);
        loop {
            sleep(rest).await;
            rest = CHECK_INTERVAL.min(self.policy.settle);
            let (started, catalog) = (Instant::now(), self.log.catalog());
            let untidy = catalog.tables().filter(|(_, table)| table.partitions.values().any(is_untidy));
            let names: BTreeSet<_> = untidy.map(|(name, _)| name).collect();
            rest += started.elapsed() * 20;
            schedules.retain(|name, _| names.contains(name));
            for name in names.into_iter().filter(|_| is_ready()) {
                let schedule = schedules.entry(name.clone()).or_default();
                // A check visits every partition, so checks get only a small part of the time.
                let started = Instant::now();
                let merges = self.due_merges(name, schedule).await.unwrap_or_default();
                rest += started.elapsed() * 20;
                if merges.is_empty() {
                    continue;
                }
                let partitions: Vec<_> = merges.iter().map(|merge| merge[0].partition.clone()).collect();
                match self.compact(name, merges).await {
                    Ok(()) | Err(Failure { kind: FailureKind::Conflict, .. }) => {}
                    Err(cause) => {
                        tracing::warn!(table = name, %cause, "cannot compact yet");
                        schedule.postpone(&partitions, Instant::now() + self.policy.settle * 4);
                    }
                }
            }
        }
    }

    async fn due_merges(&self, name: &str, schedule: &mut MergeSchedule) -> Result<Vec<Merge>> {
        let (pool, tables, catalog) = (self.membership.pool()?, self.tables.current(), self.log.catalog());
        let Ok(table) = tables.usable(name, &catalog) else { return Ok(Vec::new()) };
        let (before, policy, now) = (std::mem::take(schedule), self.policy, Instant::now());
        let merges;
        (*schedule, merges) = self
            .disk
            .run(move |_| Ok::<_, Failure>(before.advance(&table, &catalog, &pool, &policy, now)))
            .await?;
        Ok(merges)
    }

    /// Commits the merges that can be made. A failure, such as damage, holds up no other merge.
    async fn compact(&self, table: &str, merges: Vec<Merge>) -> Result<()> {
        let job = self.registry.start_maintenance(Origin::Compaction);
        let transact = async {
            let transaction = self.transactions.begin(job.clone(), self.log.local_snapshot());
            let present: BTreeMap<_, _> =
                transaction.segments(table).into_iter().map(|segment| (segment.file.id, segment)).collect();
            // Rows are added only at a partition's end, so segments that are all still there are still neighbours.
            let current = |merge: Merge| {
                merge.iter().map(|segment| present.get(&segment.file.id).cloned()).collect::<Option<Merge>>()
            };
            let (mut write, mut outcome, mut has_merged) = (transaction.write_to(table)?, Ok(()), false);
            for old in merges.into_iter().filter_map(current).collect::<Vec<_>>() {
                let (merging, table, segments) = (transaction.clone(), table.to_owned(), old.clone());
                let new = job.run(async move { merging.rewrite(&table, &segments).await }).await;
                has_merged |= new.is_ok();
                outcome = outcome.and(new.map(|new| write.replace(old, new)));
            }
            if has_merged {
                transaction.keep(write);
                transaction.commit(None).await?;
            }
            outcome
        };
        job.end_with(transact.await)
    }
}
