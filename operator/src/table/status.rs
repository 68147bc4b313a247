//! Decides a table's status. A value that no worker has reported keeps its previous state, since a missing report does
//! not mean missing data.

use std::collections::BTreeMap;

use dorsal_crds::model::{KeyViolations, Table};
use dorsal_crds::{PartitionTable, PartitionTableStatus, TableWorker};
use jiff::Timestamp;

use super::census::{self, current};
use crate::runtime::readiness::Readiness;
use crate::view::PoolView;

pub fn decide(resource: &PartitionTable, view: &PoolView, now: Timestamp) -> PartitionTableStatus {
    let mut status = resource.status.clone().unwrap_or_default();
    status.observed_generation = resource.metadata.generation.unwrap_or_default();
    let readiness = match census::table_of(resource) {
        Err(invalid) => {
            Readiness::Stalled("InvalidSpec", format!("{invalid}; delete the table and apply it corrected"))
        }
        Ok(table) => {
            count(&mut status, &table, view);
            status.duplicate_rows = key_violations(&table, view).map(|found| found.duplicate_rows);
            readiness(&table, status.unavailable.unwrap_or_default(), view)
        }
    };
    readiness.write(&mut status.conditions, status.observed_generation, now);
    status
}

fn count(status: &mut PartitionTableStatus, table: &Table, view: &PoolView) {
    if let Some(census) = census::take(table, view) {
        status.rows = Some(census.rows);
        status.bytes = Some(census.bytes);
        status.history_bytes = Some(census.history_bytes);
        status.partitions = Some(census.partitions);
        status.under_replicated = Some(census.under_replicated);
        status.unavailable = Some(census.unavailable);
    } else if view.serving().next().is_none() {
        status.unavailable = status.partitions;
    }
    let mut workers: BTreeMap<_, _> =
        status.workers.drain(..).map(|worker| (worker.name.clone(), worker)).collect();
    for report in view.serving() {
        if let Some(account) = current(report, table) {
            let replicas = account.slots.iter().map(|slot| slot.held_partitions).sum();
            let bytes = account.slots.iter().map(|slot| slot.held_bytes).sum();
            workers.insert(report.name.clone(), TableWorker { name: report.name.clone(), replicas, bytes });
        }
    }
    if let Some(placement) = &view.placement {
        workers.retain(|name, _| placement.named(name).is_some());
    }
    status.workers = workers.into_values().collect();
}

fn key_violations(table: &Table, view: &PoolView) -> Option<KeyViolations> {
    view.serving().find_map(|report| current(report, table)?.key_violations)
}

fn readiness(table: &Table, unavailable: u64, view: &PoolView) -> Readiness {
    let (name, pool, needed) = (&table.name, &view.name, table.replication_factor);
    if table.dropping {
        return Readiness::Waiting(
            "Deleting",
            format!("waiting for the workers of pool {pool} to delete the rows"),
        );
    }
    let size = view.pool.as_ref().map(|resource| (resource.spec.workers as usize).max(view.workers.len()));
    if let Some(size) = size.filter(|&size| size < needed) {
        let fix = "raise the pool's spec.workers or lower replicationFactor";
        let message = format!("table {name} needs {needed} workers but pool {pool} has {size}; {fix}");
        return Readiness::Stalled("NotEnoughWorkers", message);
    }
    if let Some((reason, message)) = view.outage() {
        return Readiness::Waiting(reason, message);
    }
    if let Some(conflict) = view.serving().find_map(|report| current(report, table)?.conflict.as_ref()) {
        return Readiness::Stalled("Conflict", conflict.clone());
    }
    if view.serving().any(|report| current(report, table).is_none()) {
        return Readiness::Waiting("Propagating", "not every serving worker has seen this spec yet".into());
    }
    if view.serving().any(|report| current(report, table).is_some_and(|account| account.is_changing)) {
        return Readiness::Waiting(
            "ChangingColumns",
            "the workers have yet to commit the change of columns".into(),
        );
    }
    if unavailable > 0 {
        let message = format!(
            "no serving worker holds {unavailable} of its partitions; see `kubectl get dpool {pool} -o wide`"
        );
        return Readiness::Waiting("PartitionsUnavailable", message);
    }
    let serving = view.serving().count();
    if serving < needed {
        let message = format!("writes need {needed} workers, but pool {pool} has {serving} serving");
        return Readiness::Waiting("WaitingForWorkers", message);
    }
    if let Some((key, violations)) = table.key.as_ref().zip(key_violations(table, view)) {
        return Readiness::Stalled("DuplicateKeys", key.explain(name, violations));
    }
    if view.serving().any(|report| current(report, table).is_some_and(|account| account.is_key_pending)) {
        return Readiness::Waiting(
            "CheckingKey",
            "the new key takes effect once the rows have been checked".into(),
        );
    }
    let reach = table.definition.partition_by.iter().find_map(|level| Some(level.buckets? as usize * needed));
    Readiness::Ready(match reach.zip(size).filter(|(reach, size)| reach < size) {
        Some((reach, size)) => {
            format!("its buckets and replicationFactor let it use only {reach} of the {size} workers")
        }
        None => "it can be read and written".into(),
    })
}

#[cfg(test)]
mod tests {
    use dorsal_crds::model::{Slot, SlotReport};

    use super::*;
    use crate::fixtures::{edit_report, serving_pool, set_health, table, table_report};
    use crate::health::Health;

    /// Slot 0, which workers 0 and 1 should hold, has `partitions`; `worker` has `held` of them.
    fn hold(view: &mut PoolView, worker: u32, partitions: u64, held: u64) {
        let (rows, bytes) = (partitions * 10, partitions * 100);
        let slot = SlotReport {
            slot: Slot(0),
            partitions,
            rows,
            bytes,
            held_partitions: held,
            held_bytes: held * 100,
        };
        edit_report(view, worker, |report| {
            report.holdings.sequence = partitions;
            report.holdings.tables.insert("my_table".into(), table_report(None, vec![slot]));
        });
    }

    fn pool_holding(held: [u64; 3]) -> PoolView {
        let mut view = serving_pool(3);
        (0..).zip(held).for_each(|(worker, held)| hold(&mut view, worker, 4, held));
        view
    }

    /// The reason, rows, under-replicated and unavailable partitions.
    fn summary(table: &PartitionTable, view: &PoolView) -> (String, u64, u64, u64) {
        let status = decide(table, view, Timestamp::UNIX_EPOCH);
        let [rows, under, unavailable] =
            [status.rows, status.under_replicated, status.unavailable].map(Option::unwrap);
        (status.conditions[0].reason.clone(), rows, under, unavailable)
    }

    #[test]
    fn rows_count_once_however_many_hold_them() {
        assert_eq!(summary(&table(2), &pool_holding([4, 4, 0])), ("Serving".into(), 40, 0, 0));
    }

    #[test]
    fn missing_copies_are_counted_and_a_stand_in_makes_up_for_them() {
        assert_eq!(summary(&table(2), &pool_holding([4, 1, 0])), ("Serving".into(), 40, 3, 0));
        assert_eq!(summary(&table(2), &pool_holding([4, 1, 3])), ("Serving".into(), 40, 0, 0));
        assert_eq!(summary(&table(2), &pool_holding([1, 0, 0])), ("PartitionsUnavailable".into(), 40, 4, 3));
    }

    #[test]
    fn holders_that_were_asked_just_before_a_write_lack_nothing() {
        let mut view = pool_holding([4, 4, 0]);
        hold(&mut view, 2, 6, 0);
        assert_eq!(summary(&table(2), &view), ("Serving".into(), 60, 0, 0));
    }

    #[test]
    fn silent_workers_keep_their_replicas() {
        let (mut table, mut view) = (table(2), pool_holding([4, 4, 0]));
        table.status = Some(decide(&table, &view, Timestamp::UNIX_EPOCH));
        for (worker, reason, unavailable) in
            [(0, "Serving", 0), (1, "PartitionsUnavailable", 4), (2, "WaitingForPool", 4)]
        {
            set_health(&mut view, worker, Health::Down);
            assert_eq!(summary(&table, &view), (reason.into(), 40, 0, unavailable));
            assert_eq!(decide(&table, &view, Timestamp::UNIX_EPOCH).workers[0].replicas, 4);
        }
    }

    #[test]
    fn a_key_that_waits_is_explained_with_a_query() {
        let (mut keyed, mut view) = (table(2), pool_holding([4, 4, 0]));
        let columns = keyed.spec.columns.iter().map(|column| column.name.clone()).collect();
        keyed.spec.key = Some(dorsal_crds::model::Key { columns, keep: Default::default() });
        let mut status_with = |violations| {
            edit_report(&mut view, 0, |report| {
                let account = report.holdings.tables.get_mut("my_table").unwrap();
                (account.is_key_pending, account.key_violations) = (true, violations);
            });
            decide(&keyed, &view, Timestamp::UNIX_EPOCH)
        };
        assert_eq!(status_with(None).conditions[0].reason, "CheckingKey");
        let status = status_with(Some(KeyViolations { duplicate_rows: 7, null_rows: 0 }));
        assert_eq!((&*status.conditions[0].reason, status.duplicate_rows), ("DuplicateKeys", Some(7)));
        assert!(status.conditions[0].message.contains("FROM \"my_table\" GROUP BY"));
    }

    #[test]
    fn a_table_that_is_not_ready_says_why() {
        let reason =
            |table, view: &_| decide(&table, view, Timestamp::UNIX_EPOCH).conditions[0].reason.clone();
        let mut view = pool_holding([4, 4, 0]);
        assert_eq!(reason(table(4), &view), "NotEnoughWorkers");
        let mut edited = table(2);
        edited.metadata.generation = Some(2);
        assert_eq!(reason(edited.clone(), &view), "Propagating");
        edited.spec.sort_by.push("missing".into());
        assert_eq!(reason(edited, &view), "InvalidSpec");
        set_health(&mut view, 2, Health::Down);
        assert_eq!(reason(table(3), &view), "WaitingForWorkers");
        edit_report(&mut view, 1, |report| {
            drop(report.holdings.tables.insert("my_table".into(), table_report(Some("x"), vec![])))
        });
        assert_eq!(reason(table(2), &view), "Conflict");
    }
}
